"""Whether a risk of 5% comes true five times in a hundred."""

from itertools import pairwise
from typing import Any

import numpy as np

from sepsi.clinical.arrays import Bools
from sepsi.reports.alert_hours import HOURS_AFTER, HOURS_BEFORE
from sepsi.reports.programme.courses import Courses
from sepsi.reports.programme.summary import RISK
from sepsi.reports.rates import Rate

BANDS = (0, 0.01, 0.02, 0.05, 0.1, 0.2, 1)

# A risk is kept in 16 bits, so that tables over all of them stand in for arithmetic on each hour.
_VALUES = np.arange(2**16, dtype="<u2").view(RISK)
_BAND = np.searchsorted(np.array(BANDS[1:-1], RISK), _VALUES, side="right").astype(np.int32)
_BAND[np.isnan(_VALUES)] = len(BANDS) - 1


def calibration(courses: Courses, rows: Bools) -> list[dict[str, Any]]:
    """For each model, over the monitored hours up to three after onset, by band of risk."""
    hours, width = courses.as_served, len(BANDS)
    judged = rows & (hours.to_onset >= -HOURS_AFTER)
    chosen = np.repeat(judged, courses.length)
    length = courses.length[judged]
    cell = np.repeat((courses.stay[judged] * width).astype(np.int32), length)
    soon = np.flatnonzero(np.repeat(hours.to_onset[judged] <= HOURS_BEFORE, length))
    found = []
    for model, risk in courses.risks.items():
        bits = risk.view("<u2")[chosen]
        cells = cell + _BAND[bits]
        whole, part = (
            np.bincount(each, minlength=len(hours.onset) * width).reshape(-1, width).T.astype(float)
            for each in (cells, cells[soon])
        )
        counts = np.bincount(bits, minlength=len(_VALUES))
        seen = np.flatnonzero(counts)
        total = np.bincount(_BAND[seen], counts[seen] * _VALUES[seen].astype(float), width)
        bands = [
            {
                "from": low,
                "to": high,
                "predicted": total[at] / whole[at].sum(),
                "cases": np.count_nonzero(part[at]),
                "observed": Rate(part[at].copy(), whole[at].copy()),
            }
            for at, (low, high) in enumerate(pairwise(BANDS))
            if whole[at].any()
        ]
        found += [{"model": model, "bands": bands}] if bands else []
    return found
