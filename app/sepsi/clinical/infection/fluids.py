"""Resuscitation fluid, with its volume. The rules are in data/care.toml."""

from typing import NamedTuple

from sepsi.clinical.intake.drugs import is_another_route
from sepsi.clinical.record.facts import Event
from sepsi.clinical.record.measurements import HOUR
from sepsi.clinical.tables import load_table

_RULES = load_table("sepsi.clinical", "care")["fluids"]


class Fluid(NamedTuple):
    start: int
    end: int | None
    volume: float | None  # mL; None if the record does not say
    rate: float | None  # mL an hour
    per_kg: bool = False  # both are for each kilogram

    def millilitres(self, weight: float | None) -> float | None:
        if self.volume is None or not self.per_kg:
            return self.volume
        return self.volume * weight if weight else None

    def is_bolus(self, weight: float | None) -> bool:
        """Neither maintenance nor a flush."""
        if self.per_kg:
            return self.rate is None or self.rate > _RULES["ml_per_kg_an_hour"]
        if self.volume is not None and self.volume <= _RULES["flush_ml"]:
            return False
        for_weight = _RULES["ml_per_kg_an_hour"] * (weight or float("inf"))
        return self.rate is None or self.rate > min(_RULES["ml_an_hour"], for_weight)


def fluid_of(event: Event, start: int) -> Fluid | None:
    if is_another_route(event.route):
        return None
    volume, volume_per_kg = _converted(event.amount, event.unit, timed=False)
    rate, rate_per_kg = _converted(event.rate, event.rate_unit, timed=True)
    hours = (event.end - start) / HOUR if event.end is not None and event.end > start else None
    if volume is None:
        return Fluid(start, event.end, rate * hours if rate and hours else None, rate, rate_per_kg)
    if rate is None or rate_per_kg != volume_per_kg:
        rate = volume / hours if hours else None
    return Fluid(start, event.end, volume, rate, volume_per_kg)


def _converted(value: float | None, unit: str, timed: bool) -> tuple[float | None, bool]:
    """In mL or mL an hour, and whether that is for each kilogram."""
    top, *under = (part.strip() for part in unit.lower().split("/"))
    times = [_RULES["hours"].get(part) for part in under if part != "kg"]
    factor = _RULES["millilitres"].get(top.removesuffix("s"))
    if value is None or value < 0 or factor is None or len(times) != timed or None in times:
        return None, False
    return value * factor / (times[0] if timed else 1), "kg" in under
