"""Whom a pull can leave out, on a server where each patient costs requests of their own."""

from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np

from sepsi.clinical.record.facts import Move
from sepsi.clinical.record.links import is_pushed
from sepsi.clinical.record.measurements import HOUR, key_of
from sepsi.clinical.signals import SIGNALS, VITAL_SIGNS
from sepsi.clinical.stays.stay import Stay
from sepsi.monitor.record.roster import AFTER_DISCHARGE, Roster
from sepsi.store.database import Connection
from sepsi.store.record.measurements import load_measurements

_DISCHARGED_EVERY = 6 * HOUR
_LAST_HOURS = 2 * HOUR  # of being monitored, in which a discharged patient is not left out
_SERVER_LAG = 30 * 60  # a server may show a move or a discharge this much later than the feed
# A feed that goes without vital signs for longer, of anyone or of one patient, may have lost them.
_ANY_VITAL_SIGN_WITHIN, _OWN_VITAL_SIGN_WITHIN = HOUR, 6 * HOUR

_Visits = set[tuple[str, str, tuple[Move, ...]]]


def lately_read_since_discharge(roster: Roster, now: int) -> set[str]:
    """No alert can be raised for them, so their late results can wait."""

    def can_wait(name: str, stay: Stay) -> bool:
        if stay.end is None or name not in roster.cursors:
            return False
        read_since = max(stay.end + _SERVER_LAG, now - _DISCHARGED_EVERY)
        is_leaving = now >= stay.end + AFTER_DISCHARGE - _LAST_HOURS
        return roster.cursors[name].pulled_at > read_since and not is_leaving

    return {
        name
        for name, own in roster.by_patient.items()
        if all(can_wait(name, each.stay) for each in own)
    }


@dataclass
class CompleteFeed:
    """A feed that, by the hospital's word, carries all that its server has."""

    _visits: dict[str, tuple[_Visits, int]] = field(default_factory=dict)  # and since when

    def followed(self, connection: Connection, roster: Roster, now: int) -> set[str]:
        """The server's ids for the patients whose results evidently come by the feed."""
        stays = [each.stay for each in roster.live]
        if not (charted := _lately_charted(connection, roster.source, stays, now)):
            return set()

        def is_followed(stay: Stay) -> bool:
            own = stay.pushed_patients
            return bool(own) and (stay.end is not None or not charted.isdisjoint(own))

        return {
            name
            for name, own in roster.by_patient.items()
            if not is_pushed(name) and all(is_followed(each.stay) for each in own)
        }

    def unmoved(self, roster: Roster, followed: set[str], now: int) -> set[str]:
        """Those whose contacts the server has had time to bring in line with the feed's.

        The others have to be asked after, since a stay's ward and its end are the server's.
        """
        self._note_visits(roster, now)

        def agrees(name: str) -> bool:
            visits, since = self._visits.get(roster.directory.survivor(name), (set(), now))
            is_open = any(each.stay.end is None for each in roster.by_patient[name])
            has_had_time = (roster.listed_at or 0) > since + _SERVER_LAG
            return has_had_time and is_open == any(state == "open" for _, state, _ in visits)

        return set(filter(agrees, followed))

    def _note_visits(self, roster: Roster, now: int) -> None:
        told: defaultdict[str, _Visits] = defaultdict(set)
        for each in roster.records.contacts.values():
            if is_pushed(each.id):
                told[roster.directory.survivor(each.patient)].add((each.id, each.state, each.moves))
        before = self._visits
        self._visits = {
            name: before[name] if name in before and before[name][0] == visits else (visits, now)
            for name, visits in told.items()
        }


def _lately_charted(connection: Connection, source: str, stays: list[Stay], now: int) -> set[str]:
    names = {key_of(name): name for stay in stays for name in stay.pushed_patients}
    since = now - _OWN_VITAL_SIGN_WITHIN
    values = load_measurements(connection, source, dict.fromkeys(names, since))
    is_vital_sign = np.isin(values.signal, [SIGNALS[name].id for name in VITAL_SIGNS])
    values = values[is_vital_sign & (values.time >= since) & (values.time <= now)]
    if not (values.time >= now - _ANY_VITAL_SIGN_WITHIN).any():
        return set()
    return {names[key] for key in np.unique(values.patient).tolist()}
