"""The features of the `sepsi_plus` models that sites trained or calibrated with release 0.1.0.

They are levels, trends and recent testing over the last 72 hours. None tells how long the
patient has been in.
"""

from collections.abc import Iterator
from functools import cache, partial

import numpy as np

from sepsi.clinical.arrays import Floats
from sepsi.clinical.hours import Hours
from sepsi.risk.features.feature import Feature
from sepsi.risk.features.paper import demographics
from sepsi.risk.features.recent import MEMORY, Events, Recent

UP, DOWN, EITHER = 1, -1, 0
NORMAL = 36.8  # °C
COOL = 36.5  # °C; below this, a lower temperature is the worse one

# For each signal: the direction in which it raises the risk, and its windows in hours.
WINDOWS: dict[str, tuple[int, dict[str, tuple[int, ...]]]] = {
    "heart_rate": (UP, {"mean": (6, 24), "max": (6, 24)}),
    "respiratory_rate": (UP, {"mean": (6, 24), "min": (6, 24), "max": (6, 48)}),
    "temperature": (UP, {"mean": (6, 24), "min": (6, 24), "max": (6, 12, 24, 48)}),
    "systolic_bp": (DOWN, {"mean": (6, 24), "min": (6, 24)}),
    "mean_bp": (DOWN, {"mean": (6, 24), "min": (6, 48)}),
    "diastolic_bp": (EITHER, {"mean": (12,), "min": (24,)}),
    "spo2": (EITHER, {"mean": (6,), "min": (24,)}),
    "lactate": (UP, {"max": (24,)}),
    "wbc": (EITHER, {"max": (24,)}),
    "glucose": (EITHER, {"max": (24,)}),
    "potassium": (EITHER, {"min": (24,)}),
    "ph": (EITHER, {"min": (24,)}),
    "paco2": (EITHER, {"max": (24,)}),
    "gcs": (DOWN, {"min": (24,)}),
    "pf_ratio": (DOWN, {"min": (24,)}),
}
# Only the latest value of these is used.
LEVELS = (
    *("base_excess", "bicarbonate", "sao2", "pao2", "ast", "alkaline_phosphatase", "bilirubin"),
    *("bun", "creatinine", "calcium", "ionised_calcium", "chloride", "magnesium", "phosphate"),
    *("troponin_i", "hematocrit", "hemoglobin", "platelets", "ptt", "fibrinogen", "inr"),
    *("crp", "bands", "oxygen_flow"),
)
DRIFTING = ("heart_rate", "respiratory_rate", "temperature", "systolic_bp", "mean_bp", "spo2")
CHANGING = (
    *("lactate", "wbc", "platelets", "hemoglobin", "bun", "creatinine", "glucose", "potassium"),
    *("calcium", "phosphate", "magnesium", "gcs"),
)
# Tests that are ordered for a reason, or whose timing tells of one.
ORDERED = ("lactate", "paco2", "ast", "bilirubin", "sao2", "troponin_i", "calcium", "ptt", "wbc")
REPEATED = {"glucose": 24, "platelets": 24, "calcium": 24, "hematocrit": 24, "creatinine": 24}
REPEATED |= {"lactate": 8, "temperature": 24, "systolic_bp": 24}
LABORATORY = (
    *("lactate", "ph", "paco2", "sao2", "base_excess", "bicarbonate", "ast", "bilirubin", "bun"),
    *("creatinine", "calcium", "magnesium", "phosphate", "potassium", "glucose", "hematocrit"),
    *("wbc", "platelets", "ptt", "fibrinogen", "troponin_i"),
)
# Where a sign turns abnormal, and the further change that counts as much again. These stand in for
# the bedside scores, which also use what the public data lack and so mean more in a hospital.
ABNORMAL = (
    *(("temperature", 38, 0.5), ("temperature", 36, -1), ("heart_rate", 90, 20)),
    *(("respiratory_rate", 20, 5), ("systolic_bp", 100, -10), ("wbc", 12, 6), ("wbc", 4, -2)),
)
VASOACTIVE = (
    *("norepinephrine", "epinephrine", "dopamine", "dobutamine", "phenylephrine", "milrinone"),
    "vasopressin",
)
STATISTIC = {"mean": "average", "min": "lowest", "max": "highest"}


def plus_features(hours: Hours) -> Iterator[Feature]:
    recent = Recent(hours)
    yield from demographics(hours)
    for group in (_levels, _trends, _combinations, _ventilation, _testing, _support):
        yield from group(recent)


def _levels(hours: Recent) -> Iterator[Feature]:
    def over(signal: str, span: int, statistic: str) -> Floats:
        values: Floats = getattr(hours.window(signal, span), statistic)
        return values

    for signal, (direction, statistics) in WINDOWS.items():
        yield Feature(signal, signal, partial(hours.last, signal), direction)
        for statistic, spans in statistics.items():
            for span in spans:
                values = partial(over, signal, span, statistic)
                says = f"{STATISTIC[statistic]} {{value}} in {span} h"
                yield Feature(f"{signal}_{statistic}_{span}h", signal, values, direction, says)
    for signal in LEVELS:
        yield Feature(signal, signal, partial(hours.last, signal))
    celsius = partial(hours.last, "temperature")
    yield Feature("temperature_when_low", "temperature", lambda: np.minimum(celsius(), COOL), DOWN)
    yield Feature("temperature_from_normal", "temperature", lambda: np.abs(celsius() - NORMAL), UP)


def _trends(hours: Recent) -> Iterator[Feature]:
    def drift(signal: str) -> Floats:
        return hours.window(signal, 6).mean - hours.window(signal, MEMORY).mean

    def departure(signal: str) -> Floats:
        return hours.last(signal) - hours.window(signal, 24).mean

    def spread(signal: str) -> Floats:
        return hours.window(signal, 24).std

    def change(signal: str) -> Floats:
        return _or_none(hours, signal, hours.previous(signal, MEMORY))

    def from_extreme(signal: str, statistic: str) -> Floats:
        return _or_none(hours, signal, getattr(hours.window(signal, MEMORY), statistic))

    for signal in DRIFTING:
        rises, says = WINDOWS[signal][0] == UP, "6 h average {change} on the 3-day average"
        yield Feature(f"{signal}_drift", signal, partial(drift, signal), rises, says)
    for signal in ("systolic_bp", "mean_bp"):
        says = "{change} on its 24 h average"
        yield Feature(f"{signal}_departure", signal, partial(departure, signal), says=says)
        says = "varying by {value} over 24 h"
        yield Feature(f"{signal}_std_24h", signal, partial(spread, signal), says=says)
    for signal in CHANGING:
        says = "{change} on the previous result"
        yield Feature(f"{signal}_change", signal, partial(change, signal), says=says)
    for signal, statistic in (("wbc", "min"), ("bun", "min"), ("platelets", "max")):
        values = partial(from_extreme, signal, statistic)
        yield Feature(f"{signal}_from_{statistic}", signal, values, says="{change} within 3 days")


def _or_none(hours: Recent, signal: str, earlier: Floats) -> Floats:
    """A first result has not changed. Were that missing, it would mark the stay's first day."""
    latest = hours.last(signal)
    return latest - np.where(np.isnan(earlier), latest, earlier)


def _combinations(hours: Recent) -> Iterator[Feature]:
    last, about = hours.last, "combined_signs"

    @cache
    def excess() -> Floats:
        return np.array([(last(signal) - edge) / step for signal, edge, step in ABNORMAL])

    def shock_index() -> Floats:
        return last("heart_rate") / last("systolic_bp")

    def strain() -> Floats:
        return last("heart_rate") * last("respiratory_rate") / last("systolic_bp")

    def width() -> Floats:
        return last("systolic_bp") - last("diastolic_bp")

    def ratio(above: str, below: str) -> Floats:
        return last(above) / np.maximum(last(below), 0.01)

    says = "{number} abnormal among temperature, pulse, breathing, pressure and white cells"
    yield Feature("abnormal_signs", about, lambda: 1.0 * (excess() > 0).sum(axis=0), UP, says)
    says = "{number} points from normal"
    yield Feature("derangement", about, lambda: points(*excess(), most=3), UP, says)
    says = "{number} points from normal over the last 6 h"
    yield Feature("severity", about, lambda: _severity(hours), UP, says)
    says = "{number} points from platelets, bilirubin, creatinine and mean pressure"
    yield Feature("organ_dysfunction", "organ_dysfunction", lambda: _organs(hours), UP, says)
    yield Feature("shock_index", "heart_rate", shock_index, UP, "shock index {number}")
    yield Feature("breathing_by_shock_index", "respiratory_rate", strain, UP)
    yield Feature("pulse_pressure", "diastolic_bp", width, says="pulse pressure {value}")
    for above, below, words in (
        ("hematocrit", "hemoglobin", "haemoglobin"),
        ("wbc", "platelets", "platelets"),
        ("bun", "creatinine", "creatinine"),
    ):
        says = f"ratio to {words} {{number}}"
        yield Feature(f"{above}_to_{below}", above, partial(ratio, above, below), says=says)


def _organs(hours: Recent) -> Floats:
    return points(
        (150 - hours.last("platelets")) / 40,
        np.log2(np.maximum(hours.last("bilirubin"), 1)),
        hours.last("creatinine") - 1,
        (75 - hours.last("mean_bp")) / 10,
    )


def _severity(hours: Recent) -> Floats:
    """An early-warning score without steps, on averages, so that one odd reading counts little."""
    return points(
        (hours.window("heart_rate", 6).mean - 80) / 15,
        (hours.window("respiratory_rate", 6).mean - 17) / 4,
        (hours.window("temperature", 12).max - 37.2) / 0.5,
        (36.2 - hours.window("temperature", 6).min) / 0.5,
        (80 - hours.window("mean_bp", 6).mean) / 10,
        (hours.last("wbc") - 10) / 5,
        (hours.last("bun") - 18) / 20,
    )


def points(*parts: Floats, most: float = 4) -> Floats:
    """A part that is missing or below 0 adds nothing."""
    total: Floats = np.minimum(np.fmax(parts, 0), most).sum(axis=0)
    return total


def _ventilation(hours: Recent) -> Iterator[Feature]:
    def lasted(span: int, size: int) -> Floats:
        return size * hours.ventilation.blocks(span, size)

    def since() -> Floats:
        return hours.ventilation.hours_since

    @cache
    def on_it(signal: str) -> Floats:
        """In the public data, that these are charted at all means a ventilator."""
        return np.where(since() < MEMORY, hours.last(signal), np.nan)

    def weaned() -> Floats:
        return on_it("fio2") - hours.window("fio2", MEMORY).max

    def ratio() -> Floats:
        return hours.window("spo2", 6).mean / on_it("fio2")

    for span, size in ((12, 4), (24, 8), (48, 8), (MEMORY, 12)):
        values, says = partial(lasted, span, size), f"for about {{number}} of the last {span} h"
        yield Feature(f"ventilation_{span}h", "ventilation", values, UP, says, charting=True)
    says = "last charted about {number} h ago"
    yield Feature("ventilation_age", "ventilation", since, DOWN, says, charting=True)
    yield Feature("fio2", "fio2", lambda: on_it("fio2"))
    yield Feature("fio2_from_max", "fio2", weaned, says="{change} within 3 days")
    yield Feature("spo2_to_fio2", "fio2", ratio, says="SpO2/FiO2 {number}")
    yield Feature("etco2", "etco2", lambda: on_it("etco2"))


def _testing(hours: Recent) -> Iterator[Feature]:
    """What clinicians chose to measure, and when, carries their concern."""
    charting = partial(Feature, charting=True)

    @cache
    def gases() -> Events:
        return Events(
            hours, hours.charted("ph") | hours.charted("paco2") | hours.charted("lactate")
        )

    def drawn(span: int, size: int) -> Floats:
        return gases().blocks(span, size)

    def kinds(span: int) -> Floats:
        tests: Floats = np.sum([hours.age(name) < span for name in LABORATORY], axis=0, dtype=float)
        return tests

    def count(signal: str, span: int) -> Floats:
        return hours.window(signal, span).count.astype(float)

    def share(signal: str, beside: str) -> Floats:
        return count(signal, 12) / np.maximum(count(beside, 12), 1)

    for span, size in ((24, 8), (MEMORY, 12)):
        says = f"drawn in {{number}} of the last {span // size} periods of {size} h"
        yield charting(f"blood_gases_{span}h", "blood_gases", partial(drawn, span, size), says=says)
    for span in (3, 6, 12):
        says = f"{{number}} kinds in the last {span} h"
        yield charting(f"tests_{span}h", "laboratory_tests", partial(kinds, span), says=says)
    for signal in (*ORDERED, "temperature"):
        # No age: it runs to the end of the hour, and would contradict the time shown beside it.
        says = "its timing also counts"
        yield charting(f"{signal}_age", signal, partial(hours.age, signal), says=says)
    for signal, span in REPEATED.items():
        says = f"measured in {{number}} of the last {span} h"
        yield charting(f"{signal}_count_{span}h", signal, partial(count, signal, span), says=says)
    for signal, beside in (("temperature", "heart_rate"), ("diastolic_bp", "systolic_bp")):
        says = "how often it is measured counts"
        yield charting(f"{signal}_share", signal, partial(share, signal, beside), says=says)


def _support(hours: Recent) -> Iterator[Feature]:
    """Missing, and not 0, in data that lack them, so that the card lists them as never seen."""

    def urine() -> Floats:
        return hours.window("urine_output", 6).sum

    def drugs() -> Floats:
        running = np.sum([hours.window(drug, 6).count > 0 for drug in VASOACTIVE], axis=0)
        return np.where(running > 0, running, np.nan)

    yield Feature("urine_output_6h", "urine_output", urine, DOWN, "{value} in 6 h")
    yield Feature("urine_24h", "urine_24h", lambda: hours.last("urine_24h", within=12), DOWN)
    yield Feature("vasoactive_drugs", "vasoactive_drugs", drugs, UP, "{number} in the last 6 h")
