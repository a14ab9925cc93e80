"""Labels the stays that were discharged, under every definition of sepsis."""

from collections.abc import Sequence
from dataclasses import replace

import structlog

from sepsi.clinical.infection.care import Sources
from sepsi.clinical.infection.definitions import label_stays
from sepsi.clinical.infection.label import DEFINITIONS, Histories
from sepsi.clinical.record.measurements import key_of
from sepsi.clinical.record.subsets import of_patients
from sepsi.clinical.stays.stay import BEFORE_ADMISSION
from sepsi.monitor.record.roster import Roster
from sepsi.runtime.parallel import batches
from sepsi.site import Site
from sepsi.store.database import Connection, Unreachable
from sepsi.store.history.labels import save_labels, with_current_labels
from sepsi.store.history.summaries import outdate_summaries
from sepsi.store.record.events import has_events, load_events
from sepsi.store.record.measurements import load_measurements
from sepsi.store.record.roster import MonitoredStay
from sepsi.store.record.sources import TreatmentState

log = structlog.get_logger(__name__)

_PATIENTS_AT_A_TIME = 200


def label_discharged(
    connection: Connection,
    roster: Roster,
    site: Site,
    synced: Sequence[MonitoredStay],
    treatment: TreatmentState,
) -> None:
    """Those of the stays just read that have no labels, or outdated ones."""
    discharged = [each for each in synced if each.state == "discharged"]
    current = with_current_labels(connection, [e.pk for e in discharged]) if discharged else set()
    patients = sorted({each.stay.patient for each in discharged if each.pk not in current})
    if not patients:
        return
    outdate_summaries(connection, [each.pk for each in discharged if each.pk not in current])
    # What the source records is judged by all its monitored patients, since few have a culture.
    # What it has stopped letting us read may be missing from any stay.
    withheld = treatment.seen - treatment.known
    sources = Sources(
        *(
            care not in withheld and has_events(connection, roster.source, roster.by_patient, kinds)
            for care, kinds in (("doses", ["medication_order", "dose"]), ("cultures", ["culture"]))
        )
    )
    for some in batches(patients, _PATIENTS_AT_A_TIME):
        try:
            _label(connection, roster, site, some, sources)
        except Unreachable:
            raise
        except Exception:  # a label must never cost a cycle its health
            log.exception("labelling_failed", source=roster.source)


def _label(
    connection: Connection, roster: Roster, site: Site, patients: Sequence[str], sources: Sources
) -> None:
    """A patient's open stays are among them, so that they keep their own values and events."""
    monitored = [each for name in patients for each in roster.by_patient[name]]
    stays = [each.stay for each in monitored]
    since = {
        name: stay.start - BEFORE_ADMISSION
        for stay in sorted(stays, key=lambda each: -each.start)
        for name in stay.patients
    }
    keyed = {key_of(name): time for name, time in since.items()}
    records = replace(
        of_patients(roster.records, roster.directory, set(patients)),
        events={each.id: each for each in load_events(connection, roster.source, since)},
    )
    measurements = load_measurements(connection, roster.source, keyed)
    histories = Histories(stays, measurements, records, site, sources)
    save_labels(
        connection,
        [
            (each.pk, definition, label)
            for definition in DEFINITIONS
            for each, label in zip(
                monitored, label_stays(histories, definition, site.zone), strict=True
            )
            if each.state == "discharged"
        ],
    )
