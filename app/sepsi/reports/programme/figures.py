"""The report's figures. They are its JSON, and all that the page is drawn from."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime, tzinfo
from typing import Any

import numpy as np

from sepsi.alerts.policy.table import SETTINGS
from sepsi.clinical.arrays import Bools
from sepsi.clinical.record.measurements import DAY, HOUR
from sepsi.reports.programme import response
from sepsi.reports.programme.calibration import calibration
from sepsi.reports.programme.courses import unpack
from sepsi.reports.programme.detection import Detection, of_stays
from sepsi.reports.programme.history import EndedStay, History, Selection
from sepsi.reports.programme.trends import trends
from sepsi.reports.rates import Rate, estimates, median, share
from sepsi.reports.review_weights import review_weights, weighted
from sepsi.runtime.clock import to_iso

ENOUGH_CASES = 30  # with fewer, the interval of the share caught is some 35 points wide or more
SHIFT = 12 * HOUR
_AGES = {"Under 18": (-1, 18), "18 to 44": (18, 45), "45 to 64": (45, 65), "65 to 79": (65, 80)}
_AGES["80 and over"] = (80, 200)


def programme_figures(history: History, selection: Selection, zone: tzinfo) -> dict[str, Any]:
    history = replace(
        history,
        bundles=[each for each in history.bundles if selection.includes(each.ward, each.setting)],
        alerts=history.alerts
        and [e for e in history.alerts if selection.includes(e.ward, e.setting)],
    )
    first, last = (
        None if time is None else datetime.fromtimestamp(time - before, zone).date().isoformat()
        for time, before in ((selection.since, 0), (selection.until, 1))
    )
    figures = {
        "selection": {
            "from": first,
            "to": last,
            "ward": selection.ward,
            "setting": selection.setting,
            "definition": history.labelled_by or selection.definition,
        },
        "left_out": {reason: count for reason, count in history.left_out.items() if count},
        "pages_per_shift": _pages_per_shift(history),
        "answers": None if history.alerts is None else response.answers(history.alerts),
        "treatment": response.treatment([each.bundle for each in history.bundles]),
        "wards": [],
        "stays": 0,
    }
    if not history.stays:
        nobody = Rate(np.zeros(0), np.zeros(0))
        rates = dict.fromkeys(("caught", "pages_per_100_days"), nobody)
        none = np.zeros(0, np.int64)
        return figures | {"trends": trends(history, none, none > 0, rates, zone)}
    return figures | _of_stays(history, selection, zone)


def _pages_per_shift(history: History) -> float | None:
    """Of all patients, discharged or not."""
    if history.alerts is None or history.watched is None:
        return None
    shifts = (history.watched[1] - history.watched[0]) / SHIFT
    return sum(len(each.pages) for each in history.alerts) / shifts if shifts >= 1 else None


def _of_stays(history: History, selection: Selection, zone: tzinfo) -> dict[str, Any]:
    stays = history.stays
    onsets, reasons = zip(*(stay.outcome() for stay in stays), strict=True)
    courses = unpack([stay.summary for stay in stays], history.legends, np.array(onsets, float))
    found = Detection(courses, courses.rows_in(selection.ward, selection.setting))
    present, cases, caught = found.present, found.cases, found.caught
    ends = np.array([stay.end for stay in stays])
    general = {
        "wards": [name for name in courses.wards if name],
        "stays": int(present.sum()),
        "trends": trends(history, ends, present, found.main, zone),
    }
    if not present.any():
        return general
    late = cases & ~caught & ~np.isnan(found.paged_at)
    antibiotic = np.full(len(stays), np.nan)
    antibiotic[cases] = [_antibiotic_time(stays[at]) for at in np.flatnonzero(cases).tolist()]
    # A page counts from the end of its hour, so no lead is overstated.
    before_antibiotic = antibiotic / HOUR - found.paged_at
    treated, warned = ~np.isnan(antibiotic), before_antibiotic >= 0
    per_100_days = found.main["pages_per_100_days"].value()
    unjudged = Counter(reasons[at] for at in np.flatnonzero(present & np.isnan(courses.onset)))
    figures = general | {
        "policies": sorted({legend.policy for legend in courses.legends}),
        "not_judged": dict(unjudged.most_common()),
        "without_sepsis": int((present & np.isinf(courses.onset)).sum()),
        "began_elsewhere": int((present & np.isfinite(courses.onset) & ~cases).sum()),
        "cases": int(cases.sum()),
        "too_few_cases": bool(cases.sum() < ENOUGH_CASES),
        **found.main,
        "pages_per_shift_of_30_patients": per_100_days * 30 * SHIFT / (100 * DAY),
        "paged_late": int(late.sum()),
        "not_paged": int((cases & ~caught & ~late).sum()),
        "missed_unmonitored": int((cases & ~caught & ~found.monitored_before_onset).sum()),
        "listed_or_caught": found.all_rates["septic_stays_review_or_high"],
        "other_stays_paged": found.all_rates["other_stays_high"],
        "hours_before_onset": median((courses.onset - found.paged_at)[caught]),
        "paged_before_antibiotic": share(int(warned.sum()), int(treated.sum())),
        "hours_before_antibiotic": median(before_antibiotic[warned]),
        "reviews": _reviews(history, found),
        "triggers": found.triggers(),
        "what_ifs": found.what_ifs(),
        "calibration": calibration(courses, found.rows),
        "by_setting": [{"name": name, **rates} for name, rates in found.by_setting()],
        "by_ward": [{"name": name, **rates} for name, rates in found.by_ward()],
        "by_age_and_sex": [
            {"name": name, **of_stays(found.main, group)}
            for name, group in _groups(history)
            if (group & present).any()
        ],
    }
    return _with_intervals(figures, present) | {"missed": _missed(history, found)}


def _antibiotic_time(stay: EndedStay) -> float:
    return (stay.label and stay.label.antimicrobial_time) or np.nan


def _groups(history: History) -> Iterator[tuple[str, Bools]]:
    age = np.array([stay.age for stay in history.stays], float)
    for name, (low, high) in _AGES.items():
        yield name, (age >= low) & (age < high)
    yield "Age unknown", np.isnan(age)
    sex = np.array([stay.sex or "" for stay in history.stays])
    for name, code in (("Female", "female"), ("Male", "male"), ("Sex other or unknown", "")):
        yield name, sex == code


def _reviews(history: History, found: Detection) -> dict[str, Any] | None:
    """By the random sample alone, in which a stay stands for all those that alerted, or did not."""
    reviewed = {
        at: stay.review
        for at, stay in enumerate(history.stays)
        if stay.review and stay.is_reviewed and found.present[at]
    }
    if not reviewed:
        return None
    labels = [(history.stays[at].label, each.sepsis) for at, each in reviewed.items()]
    paged, drawn = found.hours.ever(found.hours.page), np.zeros(len(found.present), bool)
    drawn[[at for at, each in reviewed.items() if each.alerted is not None]] = True
    present, estimated = found.present, None
    if set(paged[drawn]) == set(paged[present]):
        weight = np.zeros(len(present))
        weight[present] = review_weights(paged[present], drawn[present])
        rates = {name: found.main[name] for name in ("caught", "predictive_value")}
        estimated = estimates(weighted(rates, weight), drawn)
    return {
        "reviewed": len(reviewed),
        "overruled": sum(bool(label and label.septic == (not sepsis)) for label, sepsis in labels),
        "drawn": int(drawn.sum()),
        "drawn_cases": int((drawn & found.cases).sum()),
        "weighted": estimated,
    }


def _missed(history: History, found: Detection) -> list[dict[str, Any]]:
    """The latest first."""
    courses, missed = found.courses, np.flatnonzero(found.cases & ~found.caught)
    missed = missed[np.argsort(-courses.onset[missed], kind="stable")]
    row, onsets = found.onset_row[missed], courses.onset[missed].astype(np.int64)
    columns = (
        *(missed, onsets, courses.ward[row], courses.setting[row]),
        found.paged_at[missed] - onsets,
        found.monitored_before_onset[missed],
        found.all_rates["septic_stays_review_or_high"].part[missed],
    )
    return [
        {
            "stay": stay.key or None,
            "source": stay.source or None,
            "encounter": stay.encounter,
            "onset": to_iso(onset * HOUR) if history.dated else None,
            "hours_into_stay": onset - stay.summary.first_hour,
            "ward": courses.wards[ward],
            "setting": SETTINGS[setting],
            "paged_hours_late": late,
            "monitored": monitored,
            "listed": listed,
            "review": stay.review and ("finished" if stay.is_reviewed else "waiting"),
        }
        for at, onset, ward, setting, late, monitored, listed in zip(
            *(each.tolist() for each in columns), strict=True
        )
        for stay in [history.stays[at]]
    ]


def _with_intervals(figures: dict[str, Any], present: Bools) -> dict[str, Any]:
    """Every `Rate` among the figures is resampled in one go, and replaced by its estimate."""
    places = list(_rates_in(figures))
    found = estimates({str(at): owner[key] for at, (owner, key) in enumerate(places)}, present)
    for (owner, key), estimate in zip(places, found.values(), strict=True):
        owner[key] = estimate
    return figures


def _rates_in(value: Any) -> Iterator[tuple[dict[str, Any], str]]:
    if isinstance(value, list):
        for each in value:
            yield from _rates_in(each)
    elif isinstance(value, dict):
        for key, each in value.items():
            yield from [(value, key)] if isinstance(each, Rate) else _rates_in(each)
