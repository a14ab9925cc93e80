"""Many stays' summaries as columns."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any

import msgspec
import numpy as np

from sepsi.alerts.policy.table import SETTINGS
from sepsi.clinical.arrays import Bools, Floats, Ints, ranges
from sepsi.reports.alert_hours import HOURS_AFTER, WARNING_HOURS, AlertHours
from sepsi.reports.programme.summary import PAGE, RISK, Legend
from sepsi.reports.programme.what_ifs import WhatIf
from sepsi.store.history.summaries import Summary

ABSENT = -1  # the stay was summarised without this what-if
_NEAR_ONSET = np.arange(-WARNING_HOURS, HOURS_AFTER + 2)


@dataclass(frozen=True)
class Courses:
    """Rows are runs of like hours, and single hours near an onset. Hours count from the epoch."""

    legends: list[Legend]
    wards: list[str]
    onset: Floats  # per stay
    risks: dict[str, Any]  # of each model, per hour; NaN where it gave none
    stay: Ints  # this and the rest are per row
    hour: Ints
    length: Ints
    ward: Ints
    setting: Ints
    monitored: Bools
    served: Ints
    triggers: dict[str, Ints]
    what_ifs: dict[WhatIf, Ints]

    @cached_property
    def as_served(self) -> AlertHours:
        return self.alert_hours(self.served, slice(None))

    def alert_hours(
        self, states: Ints, rows: Ints | slice, with_triggers: bool = False
    ) -> AlertHours:
        """Of some whole stays. `states` is `served` or a what-if."""
        states = states[rows]
        return AlertHours(
            self.onset,
            self.stay[rows],
            self.hour[rows],
            np.empty(0, np.str_),  # callers choose rows by `setting`, which is far quicker
            self.monitored[rows],
            states & (PAGE - 1),
            states >= PAGE,
            {name: held[rows] for name, held in self.triggers.items() if with_triggers},
            length=self.length[rows],
        )

    def rows_of(self, stays: Bools) -> Ints:
        first, count = self._spans
        return ranges(first[stays], count[stays])

    @cached_property
    def _spans(self) -> tuple[Ints, Ints]:
        count = np.bincount(self.stay, minlength=len(self.onset))
        return count.cumsum() - count, count

    def rows_in(self, ward: str | None, setting: str | None) -> Bools:
        rows = np.ones(len(self.stay), bool)
        if ward is not None:
            rows &= np.array([each.casefold() == ward.casefold() for each in self.wards])[self.ward]
        if setting is not None:
            rows &= self.setting == SETTINGS.index(setting)
        return rows


def unpack(summaries: Sequence[Summary], bodies: Mapping[int, str], onset: Floats) -> Courses:
    """There is at least one summary."""
    by_legend = defaultdict(list)
    for index, summary in enumerate(summaries):
        by_legend[summary.legend].append(index)
    legends = [msgspec.json.decode(bodies[key], type=Legend) for key in by_legend]
    tables, counts = [], np.zeros(len(summaries), np.int64)
    for legend, stays in zip(legends, by_legend.values(), strict=True):
        packed = [summaries[at].runs for at in stays]
        tables.append(np.frombuffer(b"".join(packed), legend.record))
        counts[stays] = np.fromiter(map(len, packed), np.int64) // tables[-1].itemsize
    stay, first_run = np.repeat(np.arange(len(counts)), counts), counts.cumsum() - counts
    places = [ranges(first_run[stays], counts[stays]) for stays in by_legend.values()]
    order = np.empty(len(stay), np.int64)
    order[np.concatenate(places)] = np.arange(len(stay))

    length = np.concatenate([table["length"] for table in tables])[order].astype(np.int64)
    begins, total = length.cumsum() - length, int(length.sum())  # with all stays end to end
    first, hours = begins[first_run], np.add.reduceat(length, first_run)
    first_hour = np.array([summary.first_hour for summary in summaries])
    cuts = (onset - first_hour)[np.isfinite(onset), None] + _NEAR_ONSET
    cuts = np.clip(cuts, 0, hours[np.isfinite(onset), None] - 1) + first[np.isfinite(onset), None]
    starts = np.sort(np.concatenate([begins, cuts.ravel().astype(np.int64)]), kind="stable")
    starts = starts[np.diff(starts, prepend=-1) > 0]
    run = begins.searchsorted(starts, side="right") - 1
    stay, source = stay[run], order[run]

    def column(name: str) -> Any:
        return np.concatenate([table[name] for table in tables])[source]

    def columns(name: str, missing: int) -> dict[Any, Ints]:
        keys = dict.fromkeys(key for legend in legends for key in getattr(legend, name))
        index, found = {key: at for at, key in enumerate(keys)}, []
        for legend, table in zip(legends, tables, strict=True):
            found.append(np.full((len(keys), len(table)), missing, np.int8))
            found[-1][[index[key] for key in getattr(legend, name)]] = table[name].T
        return dict(
            zip(
                keys,
                (np.hstack(found) if found[1:] else found[0]).take(source, axis=1),
                strict=True,
            )
        )

    risks: dict[str, Any] = defaultdict(lambda: np.full(total, np.nan, RISK))
    for legend, stays in zip(legends, by_legend.values(), strict=True):
        values = np.frombuffer(b"".join(summaries[at].risks for at in stays), RISK)
        at = slice(None) if len(legends) == 1 else ranges(first[stays], hours[stays])
        for position, model in enumerate(legend.models):
            risks[model][at] = values[position :: len(legend.models)]

    own_wards = msgspec.json.decode(f"[{','.join(summary.wards for summary in summaries)}]")
    wards = {name: code for code, name in enumerate(sorted(set(chain(*own_wards))))}
    codes = np.fromiter(map(wards.__getitem__, chain(*own_wards)), np.int64)
    listed = np.fromiter(map(len, own_wards), np.int64)
    return Courses(
        legends,
        list(wards),
        onset,
        dict(risks),
        stay,
        starts + (first_hour - first)[stay],
        np.diff(starts, append=total),
        codes[(listed.cumsum() - listed)[stay] + column("ward")],
        column("setting"),
        column("monitored"),
        column("served"),
        columns("triggers", 0),
        columns("what_ifs", ABSENT),
    )
