"""The features of `sepsi_plus`: levels, trends and recent testing over the last 72 hours.

None tells how long the patient has been in. Routine charting is counted over a day at most, so a
well patient looks the same on every day after the first.
"""

from collections.abc import Iterator

import numpy as np

from sepsi.clinical.arrays import Floats
from sepsi.clinical.hours import Hours
from sepsi.clinical.signals import INFUSIONS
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
_STATISTIC = {"mean": "average", "min": "lowest", "max": "highest"}


def plus_features(hours: Hours) -> Iterator[Feature]:
    recent = Recent(hours)
    yield from demographics(hours)
    for group in (_levels, _trends, _combinations, _ventilation, _testing, _support):
        yield from group(recent)


def _levels(hours: Recent) -> Iterator[Feature]:
    for signal, (direction, statistics) in WINDOWS.items():
        yield Feature(signal, signal, hours.last(signal), direction)
        for statistic, spans in statistics.items():
            for span in spans:
                values = getattr(hours.window(signal, span), statistic)
                says = f"{_STATISTIC[statistic]} {{value}} in {span} h"
                yield Feature(f"{signal}_{statistic}_{span}h", signal, values, direction, says)
    for signal in LEVELS:
        yield Feature(signal, signal, hours.last(signal))
    cold = np.minimum(hours.last("temperature"), COOL)
    yield Feature("temperature_when_low", "temperature", cold, DOWN)
    off_normal = np.abs(hours.last("temperature") - NORMAL)
    yield Feature("temperature_from_normal", "temperature", off_normal, UP)


def _trends(hours: Recent) -> Iterator[Feature]:
    for signal in DRIFTING:
        drift = hours.window(signal, 6).mean - hours.window(signal, MEMORY).mean
        says = "6 h average {change} on the 3-day average"
        yield Feature(f"{signal}_drift", signal, drift, WINDOWS[signal][0] == UP, says)
    for signal in ("systolic_bp", "mean_bp"):
        day = hours.window(signal, 24)
        says = "{change} on its 24 h average"
        yield Feature(f"{signal}_departure", signal, hours.last(signal) - day.mean, says=says)
        yield Feature(f"{signal}_std_24h", signal, day.std, says="varying by {value} over 24 h")
    for signal in CHANGING:
        change = _or_none(hours, signal, hours.previous(signal, MEMORY))
        yield Feature(f"{signal}_change", signal, change, says="{change} on the previous result")
    for signal, statistic in (("wbc", "min"), ("bun", "min"), ("platelets", "max")):
        change = _or_none(hours, signal, getattr(hours.window(signal, MEMORY), statistic))
        yield Feature(f"{signal}_from_{statistic}", signal, change, says="{change} within 3 days")


def _or_none(hours: Recent, signal: str, earlier: Floats) -> Floats:
    """A first result has not changed. Were that missing, it would mark the stay's first day."""
    latest = hours.last(signal)
    return latest - np.where(np.isnan(earlier), latest, earlier)


def _combinations(hours: Recent) -> Iterator[Feature]:
    excess = np.array([(hours.last(signal) - edge) / step for signal, edge, step in ABNORMAL])
    says = "{number} abnormal among temperature, pulse, breathing, pressure and white cells"
    yield Feature("abnormal_signs", "combined_signs", 1.0 * (excess > 0).sum(axis=0), UP, says)
    derangement, says = _points(*excess, most=3), "{number} points from normal"
    yield Feature("derangement", "combined_signs", derangement, UP, says)
    says = "{number} points from normal over the last 6 h"
    yield Feature("severity", "combined_signs", _severity(hours), UP, says)
    organs = _points(
        (150 - hours.last("platelets")) / 40,
        np.log2(np.maximum(hours.last("bilirubin"), 1)),
        hours.last("creatinine") - 1,
        (75 - hours.last("mean_bp")) / 10,
    )
    says = "{number} points from platelets, bilirubin, creatinine and mean pressure"
    yield Feature("organ_dysfunction", "organ_dysfunction", organs, UP, says)
    pulse, systolic = hours.last("heart_rate"), hours.last("systolic_bp")
    yield Feature("shock_index", "heart_rate", pulse / systolic, UP, "shock index {number}")
    strain = pulse * hours.last("respiratory_rate") / systolic
    yield Feature("breathing_by_shock_index", "respiratory_rate", strain, UP)
    width = systolic - hours.last("diastolic_bp")
    yield Feature("pulse_pressure", "diastolic_bp", width, says="pulse pressure {value}")
    for above, below, words in (
        ("hematocrit", "hemoglobin", "haemoglobin"),
        ("wbc", "platelets", "platelets"),
        ("bun", "creatinine", "creatinine"),
    ):
        ratio = hours.last(above) / np.maximum(hours.last(below), 0.01)
        yield Feature(f"{above}_to_{below}", above, ratio, says=f"ratio to {words} {{number}}")


def _severity(hours: Recent) -> Floats:
    """An early-warning score without steps, on averages, so that one odd reading counts little."""
    return _points(
        (hours.window("heart_rate", 6).mean - 80) / 15,
        (hours.window("respiratory_rate", 6).mean - 17) / 4,
        (hours.window("temperature", 12).max - 37.2) / 0.5,
        (36.2 - hours.window("temperature", 6).min) / 0.5,
        (80 - hours.window("mean_bp", 6).mean) / 10,
        (hours.last("wbc") - 10) / 5,
        (hours.last("bun") - 18) / 20,
    )


def _points(*parts: Floats, most: float = 4) -> Floats:
    """A part that is missing or below 0 adds nothing."""
    total: Floats = np.minimum(np.fmax(parts, 0), most).sum(axis=0)
    return total


def _ventilation(hours: Recent) -> Iterator[Feature]:
    events = hours.ventilation
    for span, size in ((12, 4), (24, 8), (48, 8), (MEMORY, 12)):
        lasted, says = (
            size * events.blocks(span, size),
            f"for about {{number}} of the last {span} h",
        )
        yield Feature(f"ventilation_{span}h", "ventilation", lasted, UP, says, charting=True)
    since, says = events.hours_since, "last charted about {number} h ago"
    yield Feature("ventilation_age", "ventilation", since, DOWN, says, charting=True)
    # In the public data, that these are charted at all means a ventilator.
    only_then = np.where(since < MEMORY, 1, np.nan)
    fio2 = only_then * hours.last("fio2")
    yield Feature("fio2", "fio2", fio2)
    weaned = fio2 - hours.window("fio2", MEMORY).max
    yield Feature("fio2_from_max", "fio2", weaned, says="{change} within 3 days")
    ratio = hours.window("spo2", 6).mean / fio2
    yield Feature("spo2_to_fio2", "fio2", ratio, says="SpO2/FiO2 {number}")
    yield Feature("etco2", "etco2", only_then * hours.last("etco2"))


def _testing(hours: Recent) -> Iterator[Feature]:
    """What clinicians chose to measure, and when, carries their concern."""
    gases = Events(hours, hours.charted("ph") | hours.charted("paco2") | hours.charted("lactate"))
    for span, size in ((24, 8), (MEMORY, 12)):
        says = f"drawn in {{number}} of the last {span // size} periods of {size} h"
        blocks = gases.blocks(span, size)
        yield Feature(f"blood_gases_{span}h", "blood_gases", blocks, says=says, charting=True)
    ages = np.array([hours.age(signal) for signal in LABORATORY])
    for span in (3, 6, 12):
        tests, says = (ages < span).sum(axis=0), f"{{number}} kinds in the last {span} h"
        yield Feature(f"tests_{span}h", "laboratory_tests", tests, says=says, charting=True)
    for signal in (*ORDERED, "temperature"):
        # No age: it runs to the end of the hour, and would contradict the time shown beside it.
        says = "its timing also counts"
        yield Feature(f"{signal}_age", signal, hours.age(signal), says=says, charting=True)
    for signal, span in REPEATED.items():
        count, says = (
            hours.window(signal, span).count,
            f"measured in {{number}} of the last {span} h",
        )
        yield Feature(
            f"{signal}_count_{span}h", signal, count.astype(float), says=says, charting=True
        )
    for signal, beside in (("temperature", "heart_rate"), ("diastolic_bp", "systolic_bp")):
        share = hours.window(signal, 12).count / np.maximum(hours.window(beside, 12).count, 1)
        says = "how often it is measured counts"
        yield Feature(f"{signal}_share", signal, share, says=says, charting=True)


def _support(hours: Recent) -> Iterator[Feature]:
    """Missing, and not 0, in data that lack them, so that the card lists them as never seen."""
    urine = hours.window("urine_output", 6).sum
    yield Feature("urine_output_6h", "urine_output", urine, DOWN, "{value} in 6 h")
    yield Feature("urine_24h", "urine_24h", hours.last("urine_24h", within=12), DOWN)
    running = np.sum([hours.window(drug, 6).count > 0 for drug in INFUSIONS], axis=0)
    drugs = np.where(running > 0, running, np.nan)
    yield Feature("vasoactive_drugs", "vasoactive_drugs", drugs, UP, "{number} in the last 6 h")
