"""Has a source's stays read again when the site file's rules for reading have changed."""

import msgspec
import structlog

from sepsi.clinical.record.measurements import key_of
from sepsi.clinical.site_rules import SiteRules
from sepsi.monitor.record.roster import Roster
from sepsi.site import Site
from sepsi.store.database import Connection
from sepsi.store.record.sources import SourceState, save_source

log = structlog.get_logger(__name__)

# The rest, such as thresholds, is applied to stored values and needs no new reading.
_READING = (*SiteRules.__struct_fields__, "timezone", "triage")


def adopt_site(
    connection: Connection, roster: Roster, state: SourceState, site: Site
) -> SourceState:
    """A patient without a cursor is read from the start, by whichever cycle gets that far."""
    rules = msgspec.json.encode({name: getattr(site, name) for name in _READING}, order="sorted")
    digest = key_of(rules.decode())
    if digest == state.site_digest:
        return state
    if roster.cursors:
        log.info("site_changed", source=state.name, patients=len(roster.cursors))
    state = state._replace(site_digest=digest)
    with connection.transaction():
        roster.forget_cursors(connection, set(roster.cursors))
        save_source(connection, state)
    return state
