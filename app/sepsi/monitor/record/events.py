"""Stores a batch's events, and keeps each patient's suspected infection in step with them."""

from collections.abc import Iterable, Sequence

from sepsi.clinical.infection.care import CareReader
from sepsi.clinical.infection.suspicion import FLAG, suspicion_flags
from sepsi.clinical.record.facts import Event, Records
from sepsi.monitor.record.roster import Roster
from sepsi.sources.batch import Batch
from sepsi.store.database import Connection
from sepsi.store.record.events import events_named, load_events, save_events, withdraw_events


def store_events(
    connection: Connection, roster: Roster, events: Iterable[Event], deleted: Sequence[str]
) -> list[Event]:
    """Returns the monitored patients' events among them, and the versions that those replace.

    One that is about someone else may have been moved from a patient of ours.
    """
    resolved = list(map(roster.directory.resolve_event, events))
    replaced = events_named(connection, roster.source, [*(e.id for e in resolved), *deleted])
    ours = [each for each in resolved if each.patient in roster.by_patient]
    others = [each.id for each in resolved if each.patient not in roster.by_patient]
    save_events(connection, roster.source, ours)
    withdraw_events(connection, roster.source, [*others, *deleted])
    return [*ours, *(each for each in replaced if each.patient in roster.by_patient)]


def suspicion_changes(
    connection: Connection, roster: Roster, reader: CareReader, changed: Iterable[Event]
) -> Batch | None:
    """What to tell the roster, which then marks the hours to score again."""
    named = {each.patient for each in changed if reader.bears_on_infection(each)}
    stays = [monitored.stay for name in named for monitored in roster.by_patient[name]]
    if not stays:
        return None
    patients, first = {name for s in stays for name in s.patients}, min(s.start for s in stays)
    events = load_events(connection, roster.source, patients)
    flags = suspicion_flags(events, roster.directory, reader)
    wanted = {each for each in flags if (each.abatement or 0) > first}
    known = {
        each
        for each in roster.records.diagnoses.values()
        if each.flag == FLAG and each.patient in patients
    }
    if wanted == known:
        return None
    return Batch(
        Records(diagnoses={each.id: each for each in wanted - known}), withdrawn=[*known - wanted]
    )
