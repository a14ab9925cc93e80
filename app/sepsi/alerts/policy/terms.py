"""The names that a condition can use: signals, flags, scores and the model's risk."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np

from sepsi.alerts.policy.expressions import Evaluation, Evidence, Expression, Values, named
from sepsi.alerts.policy.table import SETTINGS
from sepsi.clinical.arrays import Floats
from sepsi.clinical.hours import ADULT_AGE
from sepsi.clinical.record.measurements import HOUR
from sepsi.clinical.scores import RULES, news2
from sepsi.clinical.scores.consciousness import altered_mentation
from sepsi.clinical.scores.oxygen import on_oxygen
from sepsi.clinical.scores.rule import Components, total
from sepsi.clinical.signals import SIGNALS
from sepsi.clinical.status import STALE
from sepsi.clinical.stays.flags import FLAGS
from sepsi.risk.scorer import Result
from sepsi.site import Site

_CONSCIOUSNESS = ("gcs", "gcs_ceiling", "acvpu")
_OXYGEN = ("oxygen_flow", "fio2", "ventilated", "on_oxygen")
_NEWS2 = ("respiratory_rate", "spo2", "systolic_bp", "heart_rate", "temperature")
# The signals behind the terms that are worked out at every moment, and not once an hour.
SIGNALS_OF = {
    "news2": (*_NEWS2, *_CONSCIOUSNESS, *_OXYGEN),
    "news2_single": (*_NEWS2, *_CONSCIOUSNESS),
    "altered_mentation": _CONSCIOUSNESS,
    "on_oxygen": _OXYGEN,
}


def age(on: Evaluation) -> Floats:
    """In years. An unknown age counts as adult, so that the patient is still watched."""
    years = np.maximum(on.moments.hours.age_in_months / 12, 0).round(6)
    return np.nan_to_num(years, nan=ADULT_AGE)[on.moments.row]


def by_age(rows: Sequence[tuple[float, float]]) -> Expression:
    ages, limits = np.array(rows, np.float64).T

    def compute(on: Evaluation) -> Floats:
        years = on.once(age)
        if (years >= ages[-1]).all():
            return np.broadcast_to(limits[-1], len(years))
        found: Floats = limits.take(np.searchsorted(ages, years, side="right") - 1)
        return found

    return Expression(compute)


def reading(signal: str, compute: Callable[[Evaluation], Floats]) -> Expression:
    """One of a signal's values, which need not be its latest."""

    def explain(on: Evaluation, at: int) -> list[Evidence]:
        value = float(on.once(compute)[at])
        latest = on.moments.one(at).last(signal).item()
        return [Evidence(signal, value, earlier=value != latest and not np.isnan(latest))]

    return Expression(compute, explain)


def terms(site: Site) -> dict[str, Expression]:
    found = dict(_LEVELS)
    for name, signal in SIGNALS.items():
        if signal.kind == "infusion":
            found[name] = named(name, partial(_running, name), is_condition=True)
    for name in FLAGS:
        found[name] = named(name, partial(_flag, name), is_condition=True)
    for name, rule in RULES.items():
        found[name] = _score(name)
        found[f"{name}_threshold"] = Expression(partial(_threshold, name))
        for part in rule.component_names if name != "news2" else ():
            found[f"{name}_{part}"] = Expression(partial(_component, name, part))
    return found | {
        "age": Expression(age),
        "stale": Expression(
            lambda on: on.scores.status[on.moments.row] == STALE, is_condition=True
        ),
        "altered_mentation": Expression(
            lambda on: altered_mentation(on.moments) == 1, partial(_charted, "consciousness"), True
        ),
        "on_oxygen": Expression(
            lambda on: on_oxygen(on.moments) == 1, partial(_charted, "oxygen"), True
        ),
        "news2": Expression(_news2, _explain_news2),
        "news2_single": Expression(_news2_single, partial(_news2_values, 3)),
        "risk": Expression(_risk, _explain_risk),
        "risk_high": Expression(partial(_risk_threshold, site, "high")),
        "risk_review": Expression(partial(_risk_threshold, site, "review")),
    }


def _last(name: str, on: Evaluation) -> Floats:
    return on.moments.last(name)


_LEVELS = {
    name: named(name, partial(_last, name))
    for name, signal in SIGNALS.items()
    if signal.kind != "infusion"
}


def _running(name: str, on: Evaluation) -> Values:
    return on.moments.running(name)


def _flag(name: str, on: Evaluation) -> Values:
    return on.moments.flag(name)


# Scores


def _score(name: str) -> Expression:
    """The hour's score, explained by the components that gave points."""

    def compute(on: Evaluation) -> Floats:
        return on.scores.results[name].value[on.moments.row]

    def explain(on: Evaluation, at: int) -> Iterator[Evidence]:
        yield Evidence(name, float(on.once(compute)[at]))
        for part, points in on.scores.results[name].components.items():
            if (given := float(points[on.moments.row[at]])) > 0:
                yield Evidence(f"{name} {part}", given)

    return Expression(compute, explain)


def _threshold(name: str, on: Evaluation) -> Floats:
    return np.full(len(on.moments), on.scores.results[name].definition.threshold or np.nan)


def _component(name: str, part: str, on: Evaluation) -> Floats:
    return on.scores.results[name].components[part][on.moments.row]


def _news2_parts(on: Evaluation) -> Components:
    return news2.components(on.moments)


def _news2(on: Evaluation) -> Floats:
    """Unlike the hour's score, it sees every set of observations, and no value past its age."""
    return total(on.once(_news2_parts))


def _news2_single(on: Evaluation) -> Floats:
    most: Floats = np.fmax.reduce(list(on.once(_news2_parts).values()))
    return most


def _explain_news2(on: Evaluation, at: int) -> list[Evidence]:
    return [Evidence("news2", float(on.once(_news2)[at])), *_news2_values(1, on, at)]


def _news2_values(fewest: int, on: Evaluation, at: int) -> Iterator[Evidence]:
    """The values that scored at least `fewest` points, worst first."""
    points = {part: each[at] for part, each in on.once(_news2_parts).items() if each[at] >= fewest}
    for part in sorted(points, key=lambda part: -points[part]):
        yield from _charted(part, on, at)


def _charted(part: str, on: Evaluation, at: int) -> list[Evidence]:
    """The value behind a part of NEWS2."""
    if part == "oxygen":
        return [Evidence("on_oxygen", 1)]
    if part == "consciousness":
        reduced = (name for name in ("gcs", "gcs_ceiling") if on[_LEVELS[name]][at] < 15)
        part = next(reduced, "acvpu")
    return [Evidence(part, float(on[_LEVELS[part]][at]))]


# The lead model


def _lead(on: Evaluation) -> Result | None:
    results = on.scores.results.values()
    return next((each for each in results if each.definition.leads and each.card), None)


def _risk(on: Evaluation) -> Floats:
    """It is the hour's, so it is judged as the hour ends, in the care setting of that time."""
    lead, moments = _lead(on), on.moments
    if lead is None:
        return np.full(len(moments), np.nan)
    return np.where(moments.time % HOUR == 0, lead.value[moments.row], np.nan)


def _explain_risk(on: Evaluation, at: int) -> list[Evidence]:
    return [Evidence("risk", float(on.once(_risk)[at])), *_news2_values(1, on, at)]


def _risk_threshold(site: Site, priority: str, on: Evaluation) -> Floats:
    limits = np.full(len(on.moments), np.nan)
    if (lead := _lead(on)) and lead.card:
        for setting, there in on.once(settings).items():
            both = lead.card.thresholds_for(setting, site.thresholds.get(lead.definition.name))
            limits[there] = getattr(both, priority) or np.nan
    return limits


def settings(on: Evaluation) -> dict[str, Values]:
    return {setting: on.moments.setting == setting for setting in SETTINGS}
