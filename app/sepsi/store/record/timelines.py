"""Rebuilds a stored stay from its measurements, to explain or to chart it."""

import numpy as np

from sepsi.clinical.record.measurements import hour_of, key_of
from sepsi.clinical.samples import Samples
from sepsi.clinical.signals import INPUTS
from sepsi.clinical.stays.stay import BEFORE_ADMISSION, Stay, assign
from sepsi.clinical.timeline import Timeline
from sepsi.store.database import Connection
from sepsi.store.history.kept_stays import KeptStay, with_siblings
from sepsi.store.record.measurements import load_measurements
from sepsi.store.record.roster import stay_with_siblings


def stored_samples(
    connection: Connection, source: str, pk: int, first_hour: int, last_hour: int
) -> dict[str, Samples]:
    """Each input that the stay has, at its own times, up to the last hour."""
    return samples_of(stored_timeline(connection, source, pk, first_hour, last_hour))


def kept_samples(connection: Connection, kept: KeptStay, end: int) -> dict[str, Samples]:
    """Of a whole stay, live or archived."""
    return samples_of(kept_timeline(connection, kept, end)[0])


def kept_timeline(connection: Connection, kept: KeptStay, end: int) -> tuple[Timeline, list[Stay]]:
    """With the patient's other stays."""
    found, measurements = with_siblings(connection, [kept])
    owner = assign([each.stay for each in found], measurements)
    owner = np.where(owner == [each.pk for each in found].index(kept.pk), 0, -1)
    first, last = np.array([[hour_of(min(kept.stay.start, end))], [hour_of(end)]])
    others = [each.stay for each in found if each.pk != kept.pk]
    return Timeline([kept.stay], measurements, owner, first, last), others


def samples_of(timeline: Timeline) -> dict[str, Samples]:
    found = {name: timeline.samples(name) for name in INPUTS}
    found = {name: samples[~np.isnan(samples.value)] for name, samples in found.items()}
    return {name: samples for name, samples in found.items() if len(samples)}


def stored_timeline(
    connection: Connection, source: str, pk: int, first_hour: int, last_hour: int
) -> Timeline:
    stay, *siblings = stay_with_siblings(connection, pk)
    since = dict.fromkeys(map(key_of, stay.patients), stay.start - BEFORE_ADMISSION)
    measurements = load_measurements(connection, source, since)
    owner = np.where(assign([stay, *siblings], measurements) == 0, 0, -1)
    first = min(max(hour_of(stay.start), first_hour), last_hour)
    return Timeline([stay], measurements, owner, np.array([first]), np.array([last_hour]))
