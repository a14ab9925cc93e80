"""Reads from the stored record what running clocks need to know of their stays."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import product

import msgspec
import numpy as np

from sepsi.alerts.bundle.chart import Chart, Charts, Known
from sepsi.alerts.bundle.clock import RUNS_FOR
from sepsi.alerts.policy import Policy
from sepsi.clinical.hours import Hours
from sepsi.clinical.infection.care import CareReader, events_by_stay
from sepsi.clinical.record.measurements import DAY, HOUR, hour_of, key_of
from sepsi.clinical.scores import RULES
from sepsi.clinical.stays.stay import BEFORE_ADMISSION, Stay, assign
from sepsi.clinical.timeline import Timeline
from sepsi.risk.scorer import Scorer
from sepsi.site import Site
from sepsi.store.alerting.bundles import Tracked
from sepsi.store.database import Connection
from sepsi.store.record.events import load_events
from sepsi.store.record.measurements import load_measurements

_LOOK_BACK = 12 * HOUR

# By patient and stay, a chart with all that it depends on beside the patient's record
KeptCharts = dict[str, dict[str, tuple[object, Chart]]]


class ChartReader:
    def __init__(self, site: Site, policy: Policy) -> None:
        # No model is needed, so the site's thresholds for models are left out.
        of_rules = {name: at for name, at in site.thresholds.items() if name in RULES}
        self._scorer = Scorer((), msgspec.structs.replace(site, thresholds=of_rules))
        self._policy, self._care = policy, CareReader(site)

    def charts(
        self,
        connection: Connection,
        source: str,
        stays: list[Stay],
        clocks: Iterable[tuple[Stay | None, Tracked]],
        known: Known,
        now: int,
        kept: KeptCharts,
    ) -> dict[str, Chart]:
        """Of the clocks' stays, unless cancelled. Only those that are outdated are read."""
        by_stay: defaultdict[Stay, list[Tracked]] = defaultdict(list)
        for stay, each in clocks:
            if stay:
                by_stay[stay].append(each)
        grounds = {
            stay: (stay, known, hour_of(now), [_reach(each, stay) for each in own])
            for stay, own in by_stay.items()
        }
        outdated = {
            stay.id: own
            for stay, own in by_stay.items()
            if kept.setdefault(stay.patient, {}).get(stay.id, [None])[0] != grounds[stay]
        }
        for stay, chart in self._read(connection, source, stays, outdated, known, now):
            kept[stay.patient][stay.id] = grounds[stay], chart
        return {stay.id: kept[stay.patient][stay.id][1] for stay in by_stay}

    def _read(
        self,
        connection: Connection,
        source: str,
        stays: list[Stay],
        clocks: dict[str, list[Tracked]],
        known: Known,
        now: int,
    ) -> list[tuple[Stay, Chart]]:
        """Of the stays whose `clocks` are given. `stays` has their patients' others too."""
        if not clocks:
            return []
        starts = {name: [each.bundle.clock.start for each in own] for name, own in clocks.items()}
        since: dict[int, int] = {}
        for stay in stays:
            for each, key in product(clocks.get(stay.id, ()), map(key_of, stay.patients)):
                since[key] = min(since.get(key, now), _reach(each, stay)[1])
        stays = sorted(stays, key=lambda stay: stay.id not in starts)
        wanted, values = stays[: len(starts)], load_measurements(connection, source, since)
        owner = assign(stays, values)
        owner[owner >= len(wanted)] = -1
        last = np.array([min(max(starts[s.id]) + RUNS_FOR, s.end or now, now) for s in wanted])
        first = np.array([max(min(starts[s.id]) - _LOOK_BACK, s.start) for s in wanted])
        first, last = hour_of(np.minimum(first, last)), hour_of(last)
        hours = Hours.since(Timeline(wanted, values, owner, first, last), first)
        signs = self._policy.assess(self._scorer.score(hours)).signs
        assert signs  # a policy's assessment has them
        charts = Charts(signs(), self._care, known)
        names = {name for stay in wanted for name in stay.patients}
        events = events_by_stay(stays, load_events(connection, source, names))
        return [(stay, charts.of(at, events[at])) for at, stay in enumerate(wanted)]


def _reach(tracked: Tracked, stay: Stay) -> tuple[int, int]:
    """A clock's start, and the time from which its chart is read: at first all, for the weight."""
    start = tracked.bundle.clock.start
    return start, (start - DAY if tracked.bundle.items else stay.start) - BEFORE_ADMISSION
