"""The clocks that would have run on whole stays, had nobody answered their alerts."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from sepsi.alerts.assessment import Assessment, Signs
from sepsi.alerts.bundle.chart import Charts, Known
from sepsi.alerts.bundle.clock import RUNS_FOR, Bundle, Clock, Ending
from sepsi.alerts.bundle.guidelines import guideline_for
from sepsi.alerts.bundle.items import fill_in
from sepsi.alerts.priority import Severity
from sepsi.alerts.replay import Replay
from sepsi.clinical.arrays import Ints, run_starts
from sepsi.clinical.infection.care import CareReader
from sepsi.clinical.record.facts import Event
from sepsi.clinical.record.measurements import HOUR
from sepsi.site import Site


class Replayed(NamedTuple):
    stay: int  # index into the timeline's stays
    row: int  # in which the clock started
    bundle: Bundle


def replay_bundles(
    assessment: Assessment,
    course: Replay,
    events: Sequence[Sequence[Event]],
    known: Known,
    site: Site,
) -> list[Replayed]:
    """`events` are each stay's, from `events_by_stay`. An open stay is judged at its last hour."""
    if assessment.signs is None or not course.page.any():
        return []
    signs = assessment.signs()
    hours, charts = signs.moments.hours, Charts(signs, CareReader(site), known)
    found = []
    for index in np.unique(hours.stay[course.page]).tolist():
        stay, rows = hours.timeline.stays[index], np.flatnonzero(hours.stay == index)
        chart, guideline = charts.of(index, events[index]), guideline_for(site, stay.age)
        for row, clock in _clocks(assessment, signs, course, rows, stay.end):
            now = clock.start + RUNS_FOR if stay.end else int(hours.hour[rows[-1]]) * HOUR
            found.append(Replayed(index, row, fill_in(chart, clock, guideline, now)))
    return found


def _clocks(
    assessment: Assessment, signs: Signs, course: Replay, rows: Ints, left: int | None
) -> Iterator[tuple[int, Clock]]:
    """One for each run of a stay's hours under a `high` alert, if it has a sign of infection."""
    high, moments = course.severity[rows] >= Severity.HIGH, signs.moments
    starts = run_starts(high)
    for first, after in zip(starts, [*starts[1:], len(rows)], strict=True):
        if not high[first]:
            continue
        own = np.arange(*np.searchsorted(moments.row, (rows[first], rows[after - 1] + 1)))
        own = own[np.argsort(moments.time[own], kind="stable")]
        own = own[signs.interrupts[own].argmax() :]
        if not (own := own[signs.infection[own]]).size:
            continue
        # The model is judged as an hour ends, which may be after the patient has left.
        start = min(int(moments.time[own[0]]), left or 2**62)
        ending: Ending | None = "discharged" if left else None
        stop = left
        if after < len(rows):
            ending = "comfort_care" if assessment.comfort_care[rows[after]] else "recovered"
            stop = int(moments.hours.hour[rows[after]]) * HOUR
        if ending == "comfort_care":
            flags = moments.hours.timeline.stays[moments.hours.stay[rows[after]]].flags
            orders = [f.start for f in flags if f.name == ending and f.start <= (stop or 0)]
            stop = max([start, *orders])
        if stop is None or stop >= start + RUNS_FOR:
            stop = ending = None
        yield int(moments.row[own[0]]), Clock(start, "alert", stop, ending)
