"""A simulated hospital that writes its records to a store as time passes."""

import heapq
import itertools
from collections.abc import Callable, Iterator
from dataclasses import replace
from random import Random

from sepsi.runtime.clock import to_iso
from sepsi.simulator import resources
from sepsi.simulator.charting import Chart, Entries
from sepsi.simulator.elements import DAY, HOUR
from sepsi.simulator.stay import CHILDREN, EMERGENCY, ICU, Sepsis, Stay, plan_moves
from sepsi.simulator.store import ResourceStore
from sepsi.simulator.treatment import Treatment

CENSUS_ID = "inpatients"  # of the Group and the List that hold the present patients
_WARDS = {  # id: name, v3 RoleCode
    EMERGENCY: ("Emergency", "ER"),
    ICU: ("Intensive care", "ICU"),
    CHILDREN: ("Children's ward", "PEDU"),
    "medical-a": ("Medical A", "HU"),
    "medical-b": ("Medical B", "HU"),
    "surgical-a": ("Surgical A", "HU"),
    "surgical-b": ("Surgical B", "HU"),
}
# Hours from the first moment to the worst of the illness, for the first patients.
_OPENING_PEAKS = (-12, -6, -2, 9, 14, 22)
# And to when someone acts, for two of them, so that the first page shows care that is due.
_OPENING_ORDERS = {1: 0.1, 2: 1.5}
# Of those who are about to leave: the days that they have stayed, and whether they had sepsis.
LEAVERS = ((6, True), (2, False), (6, True))
_FIRST_LEAVER = 9001
_SEPSIS_SHARE = 0.08
_CHILD_SHARE = 0.08
_KEPT_AFTER_DISCHARGE = 4 * DAY

_Process = Iterator[float]  # acts, then yields the time at which it acts next


class Hospital:
    """Holds up to `beds` patients. The same seed and first moment give the same records."""

    def __init__(
        self, store: ResourceStore, beds: int = 60, seed: int = 0, history_hours: float = 48
    ) -> None:
        self.stays: dict[str, Stay] = {}  # of the present patients, by Encounter id
        self._store, self._beds, self._seed = store, beds, seed
        self._history = history_hours * HOUR
        self._agenda: list[tuple[float, int, _Process]] = []
        self._order = itertools.count()
        self._numbers = itertools.count(1)
        self._taken_beds: set[str] = set()
        self._opened = False

    def advance(self, now: float) -> None:
        """Write everything that happens up to `now`. The first call also writes the history."""
        if not self._opened:
            self._open(now)
        census = list(self.stays)
        while self._agenda and self._agenda[0][0] <= now:
            self._resume(heapq.heappop(self._agenda)[2])
        if census != list(self.stays):
            patients = [stay.patient for stay in self.stays.values()]
            self._store.put(
                resources.group(CENSUS_ID, patients), resources.patient_list(CENSUS_ID, patients)
            )

    def add_leavers(self, now: float, may_leave: Callable[[], bool]) -> None:
        """Whole stays, beside the `beds`, that are kept open until a monitor has seen them."""
        for number, (days, septic) in enumerate(LEAVERS, _FIRST_LEAVER):
            random, admitted = Random(f"{self._seed}/leaver/{number}"), now - days * DAY
            peak = admitted + random.uniform(18, 30) * HOUR
            sepsis = (
                Sepsis.peaking_at(peak, random, shock=number == _FIRST_LEAVER) if septic else None
            )
            stay = replace(self._plan(number, admitted, now, sepsis, random), discharged=now)
            self._resume(self._stay(stay, may_leave))

    def _open(self, now: float) -> None:
        self._opened = True
        for id, (name, role) in _WARDS.items():
            self._store.put(resources.location(id, name, role=role))
        for slot in range(self._beds):
            self._resume(self._admissions(slot, now))

    def _resume(self, process: _Process) -> None:
        if (time := next(process, None)) is not None:
            heapq.heappush(self._agenda, (time, next(self._order), process))

    def _admissions(self, slot: int, opening: float) -> _Process:
        """One patient after another."""
        random = Random(f"{self._seed}/slot/{slot}")
        admitted = opening - self._history * random.uniform(0.05, 1)
        discharged = opening + random.uniform(2 * HOUR, 5 * DAY)
        sepsis = None
        if slot < len(_OPENING_PEAKS):
            admitted = opening - self._history * random.uniform(0.8, 1)
            sepsis = Sepsis.peaking_at(opening + _OPENING_PEAKS[slot] * HOUR, random, shock=True)
            if slot in _OPENING_ORDERS:
                sepsis = replace(sepsis, noticed=opening + _OPENING_ORDERS[slot] * HOUR)
        while True:
            yield admitted
            stay = self._plan(next(self._numbers), admitted, discharged, sepsis, random)
            yield from self._stay(stay)
            admitted = stay.discharged + random.uniform(1, 8) * HOUR
            discharged = admitted + random.triangular(1, 9, 2.5) * DAY
            sepsis = None
            if random.random() < _SEPSIS_SHARE:
                peak = admitted + random.uniform(6, 72) * HOUR
                sepsis = Sepsis.peaking_at(peak, random, shock=random.random() < 0.6)

    def _plan(
        self, serial: int, admitted: float, discharged: float, sepsis: Sepsis | None, random: Random
    ) -> Stay:
        number = f"{serial:04}"
        child = sepsis is None and random.random() < _CHILD_SHARE
        age = random.uniform(2, 16) if child else random.triangular(20, 95, 72)
        if sepsis:
            discharged = sepsis.recovered + random.uniform(1, 2) * DAY
        return Stay(
            seed=f"{self._seed}/stay/{number}",
            patient=f"demo-{number}",
            encounter=f"stay-{number}",
            age=age,
            weight=3 * age + 7 if child else random.triangular(48, 120, 74),
            discharged=discharged,
            moves=plan_moves(admitted, discharged, sepsis, random, child=child),
            sepsis=sepsis,
        )

    def _stay(self, stay: Stay, may_leave: Callable[[], bool] = lambda: True) -> _Process:
        self.stays[stay.encounter] = stay
        self._store.put(
            resources.patient(
                stay.patient,
                birth_date=to_iso(stay.admitted - stay.age * 365.25 * DAY)[:10],
                gender=stay.random("gender").choice(("female", "male")),
                name=stay.patient.replace("demo-", "Demo "),
            )
        )
        for entries in (*Chart(stay).streams(), Treatment(stay).entries()):
            self._resume(self._publish(entries))
        yield from self._movements(stay, may_leave)
        del self.stays[stay.encounter]
        self._resume(self._forget(stay))

    def _movements(self, stay: Stay, may_leave: Callable[[], bool]) -> _Process:
        past: list[tuple[str, float, float | None]] = []
        departures = [time for time, _ in stay.moves[1:]] + [stay.discharged]
        for (arrived, ward), left in zip(stay.moves, departures, strict=True):
            bed = self._take_bed(ward)
            places = [*past, (bed, arrived, None)]
            self._store.put(
                resources.encounter(stay.encounter, stay.patient, stay.admitted, locations=places)
            )
            if ward == EMERGENCY:
                self._put_emergency_visit(stay, bed, None)
            yield left
            if ward == EMERGENCY:
                self._put_emergency_visit(stay, bed, left)
            self._taken_beds.remove(bed)
            past.append((bed, arrived, left))
        later = itertools.count(stay.discharged, 60)
        while not may_leave():
            yield next(later)
        self._store.put(
            resources.encounter(
                stay.encounter, stay.patient, stay.admitted, stay.discharged, locations=past
            )
        )

    def _put_emergency_visit(self, stay: Stay, bed: str, end: float | None) -> None:
        visit = resources.encounter(
            f"{stay.encounter}-emergency",
            stay.patient,
            stay.admitted,
            end,
            class_code="EMER",
            locations=[(bed, stay.admitted, end)],
            part_of=stay.encounter,
        )
        self._store.put(visit)

    def _take_bed(self, ward: str) -> str:
        """The ward's first free bed; a full ward opens another."""
        number = next(n for n in itertools.count(1) if f"{ward}-{n}" not in self._taken_beds)
        bed = f"{ward}-{number}"
        self._taken_beds.add(bed)
        if self._store.get("Location", bed) is None:
            self._store.put(resources.location(bed, f"Bed {number}", kind="bd", part_of=ward))
        return bed

    def _publish(self, entries: Entries) -> _Process:
        for time, resource in entries:
            yield time
            self._store.put(resource)

    def _forget(self, stay: Stay) -> _Process:
        yield stay.discharged + _KEPT_AFTER_DISCHARGE
        self._store.forget(stay.patient)
