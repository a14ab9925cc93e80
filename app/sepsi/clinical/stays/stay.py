"""Hospital stays, and which stay each measurement belongs to."""

from collections.abc import Sequence
from typing import Literal

import msgspec
import numpy as np

from sepsi.clinical.arrays import Bools, Ints, look_up, run_starts
from sepsi.clinical.record.facts import Move
from sepsi.clinical.record.links import is_pushed
from sepsi.clinical.record.measurements import DAY, HOUR, Measurements, hour_of, key_of
from sepsi.clinical.tables import load_table

COMORBIDITIES = {
    group: tuple(prefixes)
    for group, prefixes in load_table("sepsi.clinical", "comorbidities").items()
}
BEFORE_ADMISSION = DAY  # how early a measurement that names the stay may be
YEAR = 365.25 * DAY
TIME_BITS = 40  # lets (index, time) pairs sort as one integer
_NEVER = 2 ** (TIME_BITS - 2)


class FlagPeriod(msgspec.Struct, frozen=True, gc=False):
    name: str
    start: int
    end: int | None = None


class Stay(msgspec.Struct, frozen=True, gc=False):
    """A root Encounter with everything that is part of it."""

    id: str
    patient: str
    start: int
    end: int | None = None
    age: float | None = None  # years at the start
    sex: Literal["female", "male"] | None = None
    parts: tuple[str, ...] = ()  # ids of its other Encounters
    merged_patients: tuple[str, ...] = ()  # ids that were merged into `patient`
    comorbidities: tuple[tuple[str, int], ...] = ()  # group, and the time it became known
    dated: bool = True  # false when times count from the start, as in PhysioNet files
    moves: tuple[Move, ...] = ()  # in order, none overlapping, and each with a start
    flags: tuple[FlagPeriod, ...] = ()  # by name and then in order
    unread: bool = False  # its Encounter could not be read
    held_until: int | None = None  # its contact has ended, and the next is awaited until then

    @property
    def patients(self) -> tuple[str, ...]:
        return (self.patient, *self.merged_patients) if self.patient else ()

    @property
    def pushed_patients(self) -> tuple[str, ...]:
        """A feed's ids for a patient whom a server tells of too."""
        if not self.merged_patients or is_pushed(self.patient):
            return ()
        return tuple(filter(is_pushed, self.merged_patients))


def position_of(index: Ints, time: Ints) -> Ints:
    """A stay's or a patient's index and a time, as one number that sorts by both."""
    position: Ints = (index.astype(np.int64, copy=False) << TIME_BITS) + time
    return position


def assign(stays: Sequence[Stay], measurements: Measurements) -> Ints:
    """The index of each measurement's stay, or -1.

    A measurement joins the stay that it names, if that is the same patient's and the time fits.
    Otherwise it joins the patient's most recently started stay that covers its time.
    """
    if not stays or not len(measurements):
        return np.full(len(measurements), -1)
    people: dict[int, int] = {}
    encounters: dict[int, int] = {}
    person_of_stay = np.empty(len(stays), np.int64)
    for index, stay in enumerate(stays):
        person_of_stay[index] = person = people.setdefault(key_of(stay.patient), index)
        for merged in stay.merged_patients:
            people[key_of(merged)] = person
        for name in (stay.id, *stay.parts):
            encounters[key_of(name)] = index
    start = np.array([stay.start for stay in stays])
    end = np.array([_NEVER if stay.end is None else stay.end for stay in stays])

    # Neighbouring measurements mostly share their references: look each run up once.
    runs = run_starts(measurements.patient, measurements.encounter)
    lengths = np.diff(runs, append=len(measurements))
    people_of_runs = look_up(people, measurements.patient[runs], -1)
    named = look_up(encounters, measurements.encounter[runs], -1)
    named[person_of_stay[named] != people_of_runs] = -1

    time = measurements.time
    owner = np.repeat(named, lengths)
    unplaced = np.flatnonzero(
        (owner < 0)
        | (time < np.repeat(start[named] - BEFORE_ADMISSION, lengths))
        | (time > np.repeat(hour_of(end[named]) * HOUR, lengths))
    )
    their_people = people_of_runs[np.searchsorted(runs, unplaced, side="right") - 1]
    owner[unplaced] = _covering(person_of_stay, start, end, their_people, time[unplaced])
    if pushed := [key_of(name) for stay in stays for name in stay.pushed_patients]:
        owner[_copies(measurements, owner, np.isin(measurements.patient, pushed))] = -1
    return owner


def _copies(measurements: Measurements, owner: Ints, pushed: Bools) -> Bools:
    """A feed's values that the server has too, for the same minute. The server's count."""
    slot = (((owner << 8) + measurements.signal) << TIME_BITS - 8) + measurements.time // 60
    return pushed & (measurements.signal > 0) & np.isin(slot, slot[~pushed])


def _covering(person_of_stay: Ints, start: Ints, end: Ints, person: Ints, time: Ints) -> Ints:
    begun = position_of(person_of_stay, start)
    order = np.argsort(begun, kind="stable")
    candidate = np.searchsorted(begun[order], position_of(person, time), side="right") - 1
    owner = np.full(len(time), -1)
    pending = np.arange(len(time))
    while len(pending):
        stay = order[candidate]
        possible = (candidate >= 0) & (person_of_stay[stay] == person[pending])
        covers = possible & (time[pending] <= end[stay])
        owner[pending[covers]] = stay[covers]
        again = possible & ~covers
        pending, candidate = pending[again], candidate[again] - 1
    return owner
