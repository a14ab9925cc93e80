"""What is ordered, taken and given during a stay, with delays and misses. All of it is invented."""

from collections.abc import Iterator
from operator import itemgetter
from random import Random
from typing import Any, NamedTuple

from sepsi.simulator import care_resources as care
from sepsi.simulator import resources
from sepsi.simulator.charting import BLOOD_GAS, Chart, Entries
from sepsi.simulator.elements import DAY, HOUR, Resource
from sepsi.simulator.stay import Sepsis, Stay

_MINUTE = 60
_INFECTED_SHARE = 0.15  # of the other stays: treated for an infection that harms no organ
_Unordered = Iterator[tuple[float, Resource]]


class Drug(NamedTuple):
    name: str
    milligrams: float
    every: float  # hours


_BROAD = (Drug("Piperacillin-tazobactam", 4500, 6), Drug("Meropenem", 1000, 8))
_CEFTRIAXONE, _CEFAZOLIN = Drug("Ceftriaxone", 2000, 24), Drug("Cefazolin", 2000, 8)


class Treatment:
    def __init__(self, stay: Stay) -> None:
        self._stay, self._random = stay, stay.random("treatment")
        self._about: dict[str, Any] = {"patient": stay.patient, "encounter": stay.encounter}

    def entries(self) -> Entries:
        stay = self._stay
        planned = [*self._routine(), *(self._for_sepsis(stay.sepsis) if stay.sepsis else ())]
        return iter(sorted((e for e in planned if e[0] <= stay.discharged), key=itemgetter(0)))

    def _routine(self) -> _Unordered:
        stay, random = self._stay, self._random
        soon = stay.admitted + random.uniform(0.5, 3) * HOUR
        yield (
            soon,
            care.dose("Paracetamol", 15 * min(stay.weight // 1, 66), soon, "PO", **self._about),
        )
        if random.random() < 0.2:
            yield soon, care.report("MRSA screen culture", soon, **self._about)
        if random.random() < 0.3:  # maintenance, which is no bolus
            end = soon + 12 * HOUR
            yield end, care.fluid(min(1000, 30 * stay.weight // 1), soon, end, **self._about)
        if stay.sepsis:
            return
        if random.random() < _INFECTED_SHARE:
            yield from self._culture(random.choice(("Urine culture", "Blood culture")), soon, 0.2)
            yield from self._course(_CEFTRIAXONE, soon, soon + _delay(random, 70), days=3)
        elif stay.ward(soon).startswith("surgical") and stay.age >= 18:
            yield from self._course(_CEFAZOLIN, soon, soon + _delay(random, 120), days=0)

    def _for_sepsis(self, sepsis: Sepsis) -> _Unordered:
        stay, random = self._stay, self._random
        hours = random.uniform(-6, -1) if random.random() < 0.85 else random.uniform(2, 9)
        noticed = max(sepsis.noticed or sepsis.peak + hours * HOUR, stay.admitted)
        first_dose = noticed + _delay(random, 40)
        yield from self._course(
            random.choice(_BROAD), noticed + 5 * _MINUTE, first_dose + 5 * _MINUTE, 5
        )
        if (chance := random.random()) < 0.93:
            ordered = noticed if chance < 0.8 else first_dose + _delay(random, 30)
            yield from self._culture("Blood culture", ordered, 0.4)
        if random.random() < 0.9:
            drawn = noticed + _delay(random, 15)
            yield noticed, care.order("Lactate", noticed, **self._about)
            yield from Chart(stay).results(BLOOD_GAS[:1], drawn, _delay(random, 12), random)
        start = noticed + _delay(random, 25)
        bags = -(-30 * stay.weight // 1000) if random.random() < 0.7 else 1
        for _ in range(int(bags)):
            end = start + random.uniform(25, 45) * _MINUTE
            yield start + _delay(random, 4), care.fluid(1000, start, end, **self._about)
            start = end + _delay(random, 8)
        if random.random() < 0.75:  # coders miss some
            yield stay.discharged, resources.condition("A41.9", stay.discharged, **self._about)

    def _culture(self, test: str, ordered: float, grows: float) -> _Unordered:
        taken = ordered + _delay(self._random, 12)
        specimen = care.specimen(test.split()[0], taken, patient=self._stay.patient)
        details = self._about | {"specimen": specimen["id"]}
        registered, reported = taken + _delay(self._random, 10), taken + 2 * DAY
        result = "Escherichia coli" if self._random.random() < grows else "No growth"
        yield ordered, care.order(test, ordered, **self._about)
        yield taken, specimen
        yield registered, care.report(test, taken, **details)
        yield reported, care.report(test, taken, result, reported, **details)

    def _course(self, drug: Drug, ordered: float, first: float, days: int) -> _Unordered:
        """Nurses chart a dose some minutes after giving it, and now and then withhold one."""
        stay, random = self._stay, self._random
        amount = round(drug.milligrams * min(stay.weight / 40, 1), -1)
        yield ordered, care.medication_order(drug.name, ordered, **self._about)
        for number in range(int(days * 24 / drug.every) + 1):
            time = first + number * drug.every * HOUR
            status = "not-done" if number and random.random() < 0.03 else "completed"
            given = care.dose(drug.name, amount, time, status=status, **self._about)
            yield time + _delay(random, 4), given


def _delay(random: Random, median_minutes: float) -> float:
    return round(median_minutes * _MINUTE * random.lognormvariate(0, 0.6))
