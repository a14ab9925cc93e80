"""The paper's Table 2 and Figure 4: stays with sepsis beside those without."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import stats

from sepsi.clinical.arrays import Bools, Floats
from sepsi.clinical.signals import SIGNALS
from sepsi.clinical.stays.stay import COMORBIDITIES
from sepsi.reports.rates import ratio
from sepsi.risk.features.paper import PREDICTORS
from sepsi.training.cohorts.dataset import Dataset
from sepsi.training.report import in_words

Row = dict[str, Any]


def cohort_table(data: Dataset, eligible: Bools) -> list[Row]:
    """`p` is adjusted by the Benjamini-Hochberg method over all the rows that have a test."""
    rows = list(_rows(data, {"sepsis": eligible & data.septic, "other": eligible & ~data.septic}))
    tested = [row for row in rows if not np.isnan(row["unadjusted_p"])]
    adjusted = stats.false_discovery_control([row["unadjusted_p"] for row in tested])
    for row, p in zip(tested, adjusted.tolist(), strict=True):
        row["p"] = p
    return [{"p": np.nan} | row for row in rows]


def _rows(data: Dataset, groups: dict[str, Bools]) -> Iterator[Row]:
    stays, hours = data.stays, data.hours
    yield _means("Age (years)", np.array([stay.age for stay in stays], np.float64), groups)
    yield _shares("Male", np.array([stay.sex == "male" for stay in stays]), groups)
    yield _medians("Length of record (days)", data.days, groups)
    for name in PREDICTORS:
        measured = hours.window(name, 1)
        count = np.bincount(hours.stay, measured.count, len(stays))
        if count[groups["sepsis"] | groups["other"]].any():
            total = np.bincount(hours.stay, np.nan_to_num(measured.sum), len(stays))
            title = f"{SIGNALS[name].label} ({SIGNALS[name].unit})"
            row = _means(title, total / np.where(count, count, np.nan), groups)
            for group, members in groups.items():
                gap = ratio(data.row_count[members].sum(), count[members].sum())
                row[group]["hours_between"] = gap
            yield row
    if any(stay.comorbidities for stay in stays):
        for name in COMORBIDITIES:
            has = np.array([name in dict(stay.comorbidities) for stay in stays])
            yield _shares(f"History: {in_words(name).lower()}", has, groups)


def _known(values: Floats, groups: dict[str, Bools]) -> dict[str, Floats]:
    return {group: values[members & ~np.isnan(values)] for group, members in groups.items()}


def _means(title: str, values: Floats, groups: dict[str, Bools]) -> Row:
    """Welch's t-test."""
    cells = {
        group: {
            "mean": float(known.mean()) if len(known) > 1 else np.nan,  # never one patient's value
            "sd": float(known.std(ddof=1)) if len(known) > 1 else np.nan,
            "stays": len(known),
        }
        for group, known in _known(values, groups).items()
    }
    moments = [cell[key] for cell in cells.values() for key in ("mean", "sd", "stays")]
    testable = all(cell["sd"] > 0 for cell in cells.values())
    p = stats.ttest_ind_from_stats(*moments, equal_var=False).pvalue if testable else np.nan
    return {"title": title, "kind": "mean", **cells, "unadjusted_p": float(p)}


def _medians(title: str, values: Floats, groups: dict[str, Bools]) -> Row:
    """The Mann-Whitney test. Only finished stays are eligible, so none is missing."""
    known = _known(values, groups)
    cells = {
        group: dict(zip(("q1", "median", "q3"), np.percentile(own, [25, 50, 75]), strict=True))
        for group, own in known.items()
    }
    p = (
        stats.mannwhitneyu(*known.values()).pvalue
        if np.ptp(np.hstack([*known.values()]))
        else np.nan
    )
    return {"title": title, "kind": "median", **cells, "unadjusted_p": float(p)}


def _shares(title: str, has: Bools, groups: dict[str, Bools]) -> Row:
    """As in the paper, a binomial test of the septic stays against the others' share."""
    cells = {
        group: {"count": int(has[members].sum()), "share": float(has[members].mean())}
        for group, members in groups.items()
    }
    expected, p = cells["other"]["share"], np.nan
    if 0 < expected < 1:
        p = stats.binomtest(cells["sepsis"]["count"], int(groups["sepsis"].sum()), expected).pvalue
    return {"title": title, "kind": "share", **cells, "unadjusted_p": float(p)}
