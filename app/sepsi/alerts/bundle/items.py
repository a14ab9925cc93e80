"""Fills in a bundle's items from the chart. Nothing at a time depends on what came after it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from sepsi.alerts.bundle.chart import Chart
from sepsi.alerts.bundle.clock import Bundle, Clock, Item, ItemName
from sepsi.alerts.bundle.guidelines import Guideline
from sepsi.clinical.infection.care import Antimicrobial
from sepsi.clinical.infection.fluids import Fluid
from sepsi.clinical.record.measurements import DAY, HOUR

_SAME_DOSE = 2 * HOUR


def fill_in(
    chart: Chart,
    clock: Clock,
    guideline: Guideline,
    now: int,
    not_indicated: Mapping[ItemName, int] | None = None,
) -> Bundle:
    """`not_indicated` has the times at which a clinician marked items so."""
    marks = not_indicated or {}
    found = _Items(chart, guideline, clock.start, clock.until(now), marks.get("fluids")).all()
    return Bundle(clock, guideline.name, [_settled(each, clock, now, marks) for each in found])


def _settled(item: Item, clock: Clock, now: int, marks: Mapping[ItemName, int]) -> Item:
    if item.name in marks and item.state != "done":
        return item._replace(state="not_indicated", late=False)
    if item.state == "due" and item.due is not None:
        if clock.until(now) > item.due:
            return item._replace(state="overdue")
        if clock.until(now) < now:
            return item._replace(state="not_needed", note="The clock stopped first")
    return item


def _judged(
    name: ItemName, due: int, done: int | None, known: bool, note: str, ordered: int | None = None
) -> Item:
    if done is not None:
        return Item(name, "done", due, done, done > due, note=note)
    if not known:
        return Item(name, "unknown", due, None, False, ordered, "Sepsi cannot read this")
    return Item(name, "due", due, None, False, ordered, note)


@dataclass
class _Items:
    chart: Chart
    rules: Guideline
    start: int
    until: int
    fluids_declined: int | None

    def all(self) -> list[Item]:
        after = self.reassess() if self.rules.reassess_within else self.repeat_lactate()
        first = [self.lactate(), self.cultures(), self.antibiotics(), self.fluids()]
        return [*first, after, self.vasopressors()]

    # What the patient needs

    @cached_property
    def _last_need(self) -> int:
        return min(self.until, self.start + self.rules.needs_within)

    @cached_property
    def _lactates(self) -> list[tuple[int, float]]:
        """From the first that counts: the latest before the start, or else the next."""
        since = self.start - self.rules.lactate_before
        taken = [each for each in self.chart.lactates if since <= each[0] <= self.until]
        latest = max((time for time, _ in taken if time <= self.start), default=since)
        return [each for each in taken if each[0] >= latest]

    @cached_property
    def _pressures(self) -> list[tuple[int, bool]]:
        taken = [each for each in self.chart.pressures if each[0] <= self.until]
        latest = max((time for time, _ in taken if time <= self.start), default=self.start)
        since = min(latest, self.start - self.rules.hypotension_before)
        return [each for each in taken if each[0] >= since]

    @cached_property
    def _shock(self) -> int | None:
        """When hypotension or a high lactate first asked for fluid."""
        high = [time for time, value in self._lactates if value >= self.rules.high_lactate]
        times = [time for time, low in self._pressures if low] + high
        return min((max(t, self.start) for t in times if t <= self._last_need), default=None)

    @cached_property
    def _vasopressor(self) -> int | None:
        runs = self.chart.vasopressors
        return next(
            (since for since, end in runs if since <= self.until and end >= self.start), None
        )

    @cached_property
    def _due(self) -> int:
        """Of lactate, cultures and antibiotics."""
        due, sooner = self.start + self.rules.within, self.rules.within_shock
        shock = [max(t, self.start) for t in (self._shock, self._vasopressor) if t is not None]
        return min(due, min(shock) + sooner) if shock and sooner else due

    # Lactate

    def lactate(self) -> Item:
        done, note = None, ""
        if self._lactates:
            done, note = self._lactates[0][0], f"{self._lactates[0][1]:.1f} mmol/L"
        ordered = self._first(self.chart.care.lactate_orders, self.rules.lactate_before)
        return _judged("lactate", self._due, done, True, note, ordered)

    def repeat_lactate(self) -> Item:
        rules = self.rules
        if not self._lactates:
            return Item("repeat_lactate", "unknown", note="Depends on the first lactate")
        early = [each for each in self._lactates if each[0] <= self._last_need]
        over = [t for t, value in early or self._lactates[:1] if value > rules.raised_lactate]
        if not over:
            note = f"Lactate is not over {rules.raised_lactate:g}"
            return Item("repeat_lactate", "not_needed", note=note)
        due = max(
            over[0] + rules.repeat_after_sample,
            max(over[0], self.start) + HOUR,
            self.start + rules.second_stage,
        )
        for time, value in self._lactates:
            if time >= over[0] + rules.same_sample:
                return _judged("repeat_lactate", due, time, True, f"{value:.1f} mmol/L")
        orders = [t for t in self.chart.care.lactate_orders if over[0] < t <= self.until]
        return _judged("repeat_lactate", due, None, True, "", min(orders, default=None))

    # Cultures and antibiotics

    def cultures(self) -> Item:
        blood = [each for each in self.chart.care.cultures if each.specimen == "blood"]
        taken = self._first([c.time for c in blood if c.taken], self.rules.cultures_before)
        ordered = self._first([c.time for c in blood], self.rules.cultures_before)
        item = _judged("cultures", self._due, taken, self.chart.known.cultures, "", ordered)
        # Nobody could take them before a course that was under way long before the start.
        first = self._doses[0].time if self._doses else None
        if taken and first and self.start - self.rules.needs_within <= first < taken:
            return item._replace(late=True, note="Taken after the antibiotics")
        return item

    @cached_property
    def _doses(self) -> list[Antimicrobial]:
        """Those that treat sepsis: by injection, and no cover for an operation."""
        given = [
            each
            for each in self.chart.care.doses
            if each.time <= self.until and each.product.parenteral and not each.product.prophylactic
        ]
        return [
            each
            for each in given
            if (each.end or each.time) >= self.start - self.rules.antibiotics_before
            and (each.time >= self.start or not each.product.surgical or _is_course(each, given))
        ]

    def antibiotics(self) -> Item:
        care, known = self.chart.care, self.chart.known.doses
        if self._doses:
            first = self._doses[0]
            drug = first.product.drug
            note = f"Already on {drug}" if first.time < self.start else drug.capitalize()
            return _judged("antibiotics", self._due, first.time, known, note)
        before = self.rules.antibiotics_before
        orders = [
            each.known
            for each in care.orders
            if each.product.parenteral
            and not each.product.prophylactic
            and (each.end is None or each.end >= self.start)
        ]
        known = known and self._first(self.chart.nameless_doses, before) is None
        other = self._first([each.time for each in care.doses], before)
        note = "" if other is None else "Only oral or prophylactic doses so far"
        return _judged("antibiotics", self._due, None, known, note, self._first(orders, before))

    # The circulation

    @cached_property
    def _weight(self) -> float | None:
        return next((kg for time, kg in reversed(self.chart.weights) if time <= self.until), None)

    @cached_property
    def _boluses(self) -> list[Fluid]:
        given, long_ago = (
            self.chart.care.boluses(self._weight),
            self.start - self.rules.resuscitated_before,
        )
        earlier = [each for each in given if long_ago <= each.start <= self.start]
        since = self.start - self.rules.fluids_before
        if self._completing(earlier):
            since = long_ago
        return [each for each in given if since <= each.start <= self.until]

    @cached_property
    def _last_bolus(self) -> Fluid | None:
        return self._completing(self._boluses)

    def _completing(self, boluses: list[Fluid]) -> Fluid | None:
        """The one that brings the volume to what is asked."""
        total = 0.0
        for each in boluses:
            if each.volume and (each.per_kg or self._weight):
                total += each.volume / (1 if each.per_kg else self._weight or 1)
            if round(total, 6) >= self.rules.enough * self.rules.ml_per_kg:
                return each
        return None

    def _end_of(self, bolus: Fluid) -> int:
        return bolus.end or bolus.start + self.rules.bolus_lasts

    def fluids(self) -> Item:
        rules, weight = self.rules, self._weight
        if self._shock is None:
            if self._lactates and self._pressures:
                note = f"No hypotension, and lactate under {rules.high_lactate:g}"
                return Item("fluids", "not_needed", note=note)
            awaited = "lactate" if self._pressures else "blood pressure"
            return Item("fluids", "unknown", note=f"Depends on the {awaited}")
        begin_by = self._shock + rules.fluids_begun_within
        asked = "10 to 20" if rules.reassess_within else f"{rules.ml_per_kg:g}"
        if not self._boluses:
            volume = f", at least {rules.ml_per_kg * weight:,.0f} mL" if weight else ""
            return _judged(
                "fluids", begin_by, None, self.chart.known.fluids, f"{asked} mL/kg{volume}"
            )
        volumes = [each.millilitres(weight) for each in self._boluses]
        given = sum(filter(None, volumes))
        note = f"{given:,.0f} of {rules.ml_per_kg * weight:,.0f} mL" if weight else f"{asked} mL/kg"
        last = self._last_bolus
        due = self._shock + rules.fluids_within
        item = _judged("fluids", due, last and last.start, self.chart.known.fluids, note)
        if not last and (not weight or None in volumes):
            lacking = "a bolus has no volume" if weight else "the weight is not recorded"
            begun = f"{given:,.0f} mL so far" if given else "Begun"
            item = item._replace(state="unknown", note=f"{begun}; {lacking}")
        return item._replace(late=item.late or self._boluses[0].start > begin_by)

    def reassess(self) -> Item:
        """A child's pulse or pressure, taken again after the first bolus."""
        fluids = self.fluids()
        if self._shock is None or not self._boluses:
            if fluids.state == "not_needed" or self.fluids_declined:
                return Item("reassess", "not_needed", note="No bolus")
            return Item("reassess", "unknown", note="Follows the bolus")
        bolus = self._last_bolus or self._boluses[0]
        due = max(self._end_of(bolus), self.start) + (self.rules.reassess_within or 0)
        times = [*self.chart.pulses, *(time for time, _ in self.chart.pressures)]
        after = [t for t in times if t > bolus.start and (bolus.end or 0) <= t <= self.until]
        note = "Pulse or pressure after the bolus"
        return _judged("reassess", due, min(after, default=None), True, note)

    def vasopressors(self) -> Item:
        given, low = self._vasopressor, self._still_low(self._vasopressor or self.until)
        if low is None:
            if given is not None:
                return Item("vasopressors", "done", done=given)
            if not self._pressures:
                return Item("vasopressors", "unknown", note="Depends on the blood pressure")
            note = "If the pressure stays low" if self._pressures[-1][1] else "No hypotension"
            return Item("vasopressors", "not_needed", note=note)
        due = max(low + self.rules.vasopressors_within, self.start + self.rules.second_stage)
        return _judged("vasopressors", due, given, self.chart.known.doses, "Pressure stayed low")

    def _still_low(self, until: int) -> int | None:
        """The first low pressure once fluid has had its chance, if none was normal since."""
        if self._shock is None:
            return None
        tried = [self._shock + self.rules.fluids_tried_for, self.fluids_declined]
        tried.append(self._last_bolus and self._end_of(self._last_bolus))
        since, first = max(min(filter(None, tried)), self.start), None
        for time, low in self._pressures:
            if since <= time <= until:
                first = (first or time) if low else None
        return first if first and first <= self._shock + self.rules.needs_within else None

    def _first(self, times: Sequence[int], before: int) -> int | None:
        return min((t for t in times if self.start - before <= t <= self.until), default=None)


def _is_course(dose: Antimicrobial, given: list[Antimicrobial]) -> bool:
    return any(
        each.product.drug == dose.product.drug and _SAME_DOSE < abs(each.time - dose.time) <= DAY
        for each in given
    )
