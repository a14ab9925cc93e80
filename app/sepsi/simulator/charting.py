"""What nurses and the laboratory record during a stay. Invented: no evidence of accuracy."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from random import Random
from typing import Any

from sepsi.simulator import resources
from sepsi.simulator.elements import HOUR, Resource
from sepsi.simulator.stay import EMERGENCY, ICU, Stay

Entries = Iterator[tuple[float, Resource]]  # in the order in which they reach the server


@dataclass(frozen=True)
class Measure:
    code: str
    unit: str
    well: float
    septic: float
    noise: float  # relative standard deviation
    digits: int = 0
    other_unit: tuple[str, float, float, int] | None = None  # unit, factor, offset, digits
    child_factor: float = 1.0  # at two years of age, fading by eighteen
    ceiling: float = float("inf")


HEART_RATE = Measure("8867-4", "/min", 76, 128, 0.05, child_factor=1.45)
BREATHING = Measure("9279-1", "/min", 15.5, 29, 0.07, child_factor=1.7)
TEMPERATURE = Measure("8310-5", "Cel", 36.8, 39.3, 0.005, 1, ("[degF]", 1.8, 32, 1))
SPO2 = Measure("59408-5", "%", 97.5, 91, 0.008, ceiling=100)
SYSTOLIC = Measure("8480-6", "mm[Hg]", 126, 84, 0.04, child_factor=0.78)
DIASTOLIC = Measure("8462-4", "mm[Hg]", 75, 46, 0.05, child_factor=0.78)
GCS = Measure("9269-2", "{score}", 15, 13, 0)
OXYGEN_FLOW = Measure("3151-8", "L/min", 0, 6, 0)
FIO2 = Measure("3150-0", "%", 21, 50, 0)
URINE_PER_KG_HOUR = Measure("9187-6", "mL", 1.0, 0.25, 0.15, 2)
BLOOD_TESTS = (
    Measure("6690-2", "10*3/uL", 7.5, 19, 0.12, 1, ("10*9/L", 1, 0, 1)),  # leukocytes
    Measure("777-3", "10*3/uL", 255, 95, 0.1, 0, ("10*9/L", 1, 0, 0)),  # platelets
    Measure("2160-0", "mg/dL", 0.85, 2.4, 0.08, 2, ("umol/L", 88.4, 0, 0), 0.4),  # creatinine
    Measure("1975-2", "mg/dL", 0.6, 2.1, 0.12, 1, ("umol/L", 17.1, 0, 0)),  # bilirubin
    Measure("1988-5", "mg/L", 8, 210, 0.2, 0, ("mg/dL", 0.1, 0, 1)),  # C-reactive protein
)
BLOOD_GAS = (
    Measure("2524-7", "mmol/L", 1.1, 4.8, 0.1, 1, ("mg/dL", 9.01, 0, 0)),  # lactate
    Measure("2703-7", "mm[Hg]", 95, 74, 0.04, 0, ("kPa", 0.13332, 0, 1)),  # PaO2
    Measure("2019-8", "mm[Hg]", 40, 30, 0.04, 0, ("kPa", 0.13332, 0, 1)),  # PaCO2
)
_COMORBIDITIES = ("I10", "E11.9", "I50.9", "J44.9", "N18.3", "C34.9", "K74.6", "I48.9", "E66.9")
_UNWELL = 0.35  # the severity at which staff notice and chart more


class Chart:
    """The record of one stay, as several independent streams."""

    def __init__(self, stay: Stay) -> None:
        self._stay = stay
        self._about: dict[str, Any] = {"patient": stay.patient, "encounter": stay.encounter}

    def streams(self) -> list[Entries]:
        return [self._admission(), self._vitals(), self._labs(), self._gases(), self._infusions()]

    def _admission(self) -> Entries:
        stay, random = self._stay, self._stay.random("admission")
        for code in random.sample(_COMORBIDITIES, random.randint(0, int(stay.age // 22))):
            recorded = stay.admitted - random.uniform(60, 1500) * 24 * HOUR
            yield stay.admitted, resources.condition(code, recorded, patient=stay.patient)
        factor, unit = random.choices([(1, "kg"), (2.20462, "[lb_av]")], [4, 1])[0]
        weight = round(stay.weight * factor, 1)
        yield (
            stay.admitted,
            resources.observation("29463-7", weight, unit, stay.admitted, **self._about),
        )

    def _vitals(self) -> Entries:
        stay, random = self._stay, self._stay.random("vitals")
        routine, previous = random.choice((4, 6, 8)), stay.admitted
        for time in self._rounds(random, lambda t: self._hours(t, 1, 1, routine, emergency=2)):
            for measure in (HEART_RATE, BREATHING, TEMPERATURE, SPO2):
                yield time, self._observe(measure, time, random)
            pressures = [self._value(measure, time, random) for measure in (SYSTOLIC, DIASTOLIC)]
            yield time, resources.blood_pressure(pressures[0], pressures[1], time, **self._about)
            in_icu, unwell = stay.ward(time) == ICU, stay.severity(time) > _UNWELL
            if unwell or time == stay.admitted or random.random() < 0.3:
                yield time, self._observe(GCS, time, random, category="survey")
            if in_icu or unwell or stay.severity(previous):  # until a last 0 is charted
                yield time, self._observe(FIO2 if in_icu else OXYGEN_FLOW, time, random)
            if in_icu and time > previous:
                hourly = self._value(URINE_PER_KG_HOUR, time, random) * stay.weight
                volume = round(hourly * (time - previous) / HOUR)
                yield time, resources.observation("9187-6", volume, "mL", time, **self._about)
            previous = time

    def _labs(self) -> Entries:
        random = self._stay.random("labs")
        for time in self._rounds(random, lambda t: self._hours(t, 6, 12, 24, emergency=24)):
            yield from self.results(BLOOD_TESTS, time, random.uniform(0.75, 3) * HOUR, random)

    def _gases(self) -> Entries:
        stay, random = self._stay, self._stay.random("gases")
        for time in self._rounds(random, lambda t: self._hours(t, 3, 8, 24, emergency=24)):
            if stay.ward(time) == ICU or stay.severity(time) > _UNWELL:
                yield from self.results(BLOOD_GAS, time, random.uniform(5, 20) * 60, random)

    def _infusions(self) -> Entries:
        """Norepinephrine, as a new administration at each change of rate."""
        sepsis, random = self._stay.sepsis, self._stay.random("infusions")
        if sepsis is None or not sepsis.shock:
            return
        start = max(self._stay.admitted, sepsis.icu_transfer)
        while (severity := sepsis.severity(start)) > 0.6:
            rate = round(random.uniform(0.12, 0.25) * severity**3, 2)
            end = start + random.uniform(3, 6) * HOUR
            yield start, resources.infusion(rate, "ug/kg/min", start, **self._about)
            yield end, resources.infusion(rate, "ug/kg/min", start, end, **self._about)
            start = end

    def _hours(self, time: float, unwell: int, icu: int, routine: int, *, emergency: int) -> int:
        """The hours between two measurements."""
        if self._stay.severity(time) > _UNWELL:
            return unwell
        return {ICU: icu, EMERGENCY: emergency}.get(self._stay.ward(time), routine)

    def _rounds(self, random: Random, hours_between: Callable[[float], int]) -> Iterator[float]:
        yield (time := self._stay.admitted)
        waited = 0
        while (time := time + random.uniform(0.9, 1.1) * HOUR) < self._stay.discharged:
            waited += 1
            if waited >= hours_between(time):
                waited = 0
                yield time

    def results(
        self, measures: tuple[Measure, ...], drawn: float, delay: float, random: Random
    ) -> Entries:
        issued = drawn + delay
        for measure in measures:
            yield (
                issued,
                self._observe(measure, drawn, random, category="laboratory", issued=issued),
            )

    def _value(self, measure: Measure, time: float, random: Random) -> float:
        value = measure.well + (measure.septic - measure.well) * self._stay.severity(time)
        youth = max(0.0, 18 - self._stay.age) / 16
        value *= (1 + (measure.child_factor - 1) * youth) * random.gauss(1, measure.noise)
        return round(min(measure.ceiling, max(0.0, value)), measure.digits or None)

    def _observe(self, measure: Measure, time: float, random: Random, **details: Any) -> Resource:
        value, unit = self._value(measure, time, random), measure.unit
        if measure.other_unit and random.random() < 0.3:
            unit, factor, offset, digits = measure.other_unit
            value = round(value * factor + offset, digits or None)
        return resources.observation(measure.code, value, unit, time, **self._about, **details)
