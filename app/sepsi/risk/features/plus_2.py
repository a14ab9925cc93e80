"""The features of `sepsi_plus`: vital signs and results as they were last seen.

None tells how long the patient has been in, or what drugs, fluids or cultures were ordered. Outside
intensive care, none tells what was tested or when: a result counts only by how abnormal it is.
"""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from sepsi.clinical.arrays import Floats, Ints
from sepsi.clinical.hours import Hours
from sepsi.risk.features.feature import Feature
from sepsi.risk.features.last_seen import DAY, USUAL, LastSeen
from sepsi.risk.features.paper import demographics
from sepsi.risk.features.plus import ABNORMAL, COOL, DOWN, EITHER, NORMAL, STATISTIC, UP, points
from sepsi.risk.features.recent import MEMORY

# For each signal: the direction in which it raises the risk, and its windows in hours.
LEVELS: dict[str, tuple[int, dict[str, tuple[int, ...]]]] = {
    "heart_rate": (UP, {"mean": (6,), "max": (24,)}),
    "respiratory_rate": (UP, {"mean": (6, 24), "min": (24,)}),
    "temperature": (UP, {"mean": (6,), "min": (6, 24), "max": (6, 12, 24)}),
    "systolic_bp": (DOWN, {"mean": (24,), "min": (6,)}),
    "mean_bp": (DOWN, {"mean": (6,), "min": (24,)}),
    "diastolic_bp": (DOWN, {"mean": (24,), "min": (6,)}),
    "spo2": (DOWN, {"min": (6, 24)}),
    "lactate": (UP, {"max": (24,)}),
    "ph": (DOWN, {"min": (24,)}),
    "paco2": (EITHER, {"max": (24,)}),
    "glucose": (EITHER, {"max": (24,)}),
    "potassium": (EITHER, {"min": (24,)}),
    **{name: (UP, {}) for name in ("bun", "creatinine", "bilirubin", "ast", "ptt", "inr")},
    **{name: (UP, {}) for name in ("alkaline_phosphatase", "crp", "bands")},
    **{name: (EITHER, {}) for name in ("wbc", "platelets", "hemoglobin", "fibrinogen", "sao2")},
    **{name: (EITHER, {}) for name in ("bicarbonate", "chloride", "calcium", "magnesium")},
    "phosphate": (EITHER, {}),
    "pao2": (DOWN, {}),
    "pf_ratio": (DOWN, {}),
    "gcs": (DOWN, {}),
}
CHANGING = {"wbc": UP, "lactate": UP, "bun": UP, "creatinine": UP}
CHANGING |= {"platelets": EITHER, "hemoglobin": EITHER, "calcium": EITHER}
CHANGE_SPAN = 36  # hours; it holds yesterday's result
# Tests that are ordered for a reason, or whose timing tells of one.
ORDERED = ("lactate", "paco2", "ast", "bilirubin", "calcium", "troponin_i", "sao2", "fio2")
REPEATED = (
    *(("glucose", 24), ("lactate", 8), ("lactate", 24), ("calcium", 24)),
    *(("ph", 24), ("ph", 48), ("wbc", 48)),
)


def plus_2_features(hours: Hours) -> Iterator[Feature]:
    seen = LastSeen(hours)
    yield from demographics(hours)
    for group in (_levels, _combinations, _breathing, _testing):
        yield from group(seen)


def _levels(hours: LastSeen) -> Iterator[Feature]:
    def change(signal: str) -> Floats:
        return hours.level(signal) - hours.up_to_latest(signal, CHANGE_SPAN, "mean")

    for signal, (direction, statistics) in LEVELS.items():
        yield Feature(f"latest_{signal}", signal, partial(hours.level, signal), direction)
        for statistic, spans in statistics.items():
            for span in spans:
                name = f"latest_{span}h_{statistic}_{signal}"
                values = partial(hours.up_to_latest, signal, span, statistic)
                says = f"{STATISTIC[statistic]} {{value}} in {span} h"
                yield Feature(name, signal, values, direction, says)
    for signal, direction in CHANGING.items():
        says = f"{{change}} on its {CHANGE_SPAN} h average"
        yield Feature(f"latest_{signal}_change", signal, partial(change, signal), direction, says)
    celsius, about = partial(hours.level, "temperature"), "temperature"
    yield Feature("latest_temperature_when_low", about, lambda: np.minimum(celsius(), COOL), DOWN)
    yield Feature("latest_temperature_from_normal", about, lambda: np.abs(celsius() - NORMAL), UP)
    urine = partial(hours.last, "urine_24h", within=MEMORY)
    yield Feature("latest_urine_24h", "urine_output", urine, DOWN, "{value} in 24 h")


def _combinations(hours: LastSeen) -> Iterator[Feature]:
    level, over = hours.level, hours.up_to_latest

    def derangement() -> Floats:
        return points(*((level(signal) - edge) / step for signal, edge, step in ABNORMAL), most=3)

    def severity() -> Floats:
        """An early-warning score without steps, on averages, so that one reading counts little."""
        return points(
            (over("heart_rate", 6, "mean") - 80) / 15,
            (over("respiratory_rate", 6, "mean") - 17) / 4,
            (over("temperature", 12, "max") - 37.2) / 0.5,
            (36.2 - over("temperature", 6, "min")) / 0.5,
            (80 - over("mean_bp", 6, "mean")) / 10,
            (level("wbc") - 10) / 5,
            (level("bun") - 18) / 20,
        )

    def organs() -> Floats:
        return points(
            (150 - level("platelets")) / 40,
            np.log2(np.maximum(level("bilirubin"), 1)),
            level("creatinine") - 1,
            (75 - level("mean_bp")) / 10,
        )

    def ratio(above: str, below: str) -> Floats:
        return level(above) / np.maximum(level(below), 0.01)

    def strain() -> Floats:
        return shock_index() * level("respiratory_rate")

    says = "{number} points from normal"
    yield Feature("latest_derangement", "combined_signs", derangement, UP, says)
    yield Feature("latest_severity", "combined_signs", severity, UP, f"{says} over 6 h")
    says = "{number} points from platelets, bilirubin, creatinine and mean pressure"
    yield Feature("latest_organ_dysfunction", "organ_dysfunction", organs, UP, says)
    shock_index = partial(ratio, "heart_rate", "systolic_bp")
    yield Feature("latest_shock_index", "heart_rate", shock_index, UP, "shock index {number}")
    yield Feature("latest_breathing_by_shock_index", "respiratory_rate", strain, UP)
    for above, below in (("wbc", "platelets"), ("bun", "creatinine")):
        says = f"ratio to {below} {{number}}"
        yield Feature(f"latest_{above}_to_{below}", above, partial(ratio, above, below), says=says)


def _breathing(hours: LastSeen) -> Iterator[Feature]:
    def since() -> Floats:
        return hours.since_ventilation

    def fio2() -> Floats:
        """In the public data, that it is charted at all means a ventilator."""
        return np.where(since() < DAY, hours.last("fio2"), np.nan)

    def weaned() -> Floats:
        return fio2() - hours.up_to_latest("fio2", DAY, "max")

    def ratio() -> Floats:
        return hours.up_to_latest("spo2", 6, "mean") / fio2()

    lasted, says = partial(hours.ventilated_for, 12, 4), "for about {number} of 12 h"
    yield Feature("latest_12h_ventilation", "ventilation", lasted, UP, says, charting=True)
    # Ventilation that has gone on for days says less than ventilation that is new.
    lasted, says = partial(hours.ventilated_for, 48, 8), "for about {number} of 48 h"
    yield Feature("latest_48h_ventilation", "ventilation", lasted, DOWN, says, charting=True)
    yield Feature("since_ventilation", "ventilation", since, DOWN, charting=True)
    yield Feature("latest_fio2", "fio2", fio2, UP)
    yield Feature("latest_fio2_from_max", "fio2", weaned, says="{change} within 24 h")
    yield Feature("latest_spo2_to_fio2", "fio2", ratio, DOWN, "SpO2/FiO2 {number}")


def _testing(hours: LastSeen) -> Iterator[Feature]:
    """What clinicians chose to measure carries their concern, by habits that differ on a ward."""

    def timing(name: str, about: str, values: Callable[[], Floats | Ints], says: str) -> Feature:
        def in_intensive_care() -> Floats:
            return np.where(hours.intensive, values(), np.nan)

        return Feature(name, about, in_intensive_care, says=says, charting=True)

    def kinds(span: int) -> Ints:
        tests: Ints = np.sum([hours.charted_since(name) < span for name in USUAL], axis=0)
        return tests

    for signal in ORDERED:
        since = partial(hours.charted_since, signal)
        yield timing(f"since_{signal}", signal, since, "its timing also counts")
    for signal, span in REPEATED:
        count, says = partial(hours.times_measured, signal, span), "measured in {number} of"
        yield timing(f"latest_{span}h_count_{signal}", signal, count, f"{says} {span} h")
    for span in (3, 6):
        says = f"{{number}} kinds in {span} h"
        yield timing(f"latest_{span}h_tests", "laboratory_tests", partial(kinds, span), says)
