"""Whom the pages caught and missed, and what they cost. Rates get their intervals later."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from sepsi.alerts.policy.table import SETTINGS
from sepsi.clinical.arrays import Bools, Floats, Ints
from sepsi.reports.alert_hours import AlertHours
from sepsi.reports.alert_measures import alert_rates, trigger_rates
from sepsi.reports.programme.courses import ABSENT, Courses
from sepsi.reports.rates import Rate

LATE_HOURS = 24  # a page up to this long after onset is late, and one after that another matter
_MAIN = {
    "caught": "septic_stays_high",
    "pages_per_100_days": "pages_per_100_days",
    "predictive_value": "predictive_value",
}

Rates = dict[str, Rate]


def of_stays(rates: Rates, stays: Bools) -> Rates:
    return {name: rate.times(stays) for name, rate in rates.items()}


@dataclass(frozen=True)
class Detection:
    courses: Courses
    rows: Bools  # those of the chosen ward and setting

    @property
    def hours(self) -> AlertHours:
        return self.courses.as_served

    @cached_property
    def present(self) -> Bools:
        return self.hours.ever(self.rows)

    @cached_property
    def all_rates(self) -> Rates:
        return alert_rates(self.hours, self.rows)

    @cached_property
    def main(self) -> Rates:
        return {name: self.all_rates[key] for name, key in _MAIN.items()}

    @property
    def cases(self) -> Bools:
        return self.main["caught"].whole.astype(bool)

    @property
    def caught(self) -> Bools:
        return self.main["caught"].part.astype(bool)

    @cached_property
    def paged_at(self) -> Floats:
        """Per stay, the hour in which the alert that caught it began, or else of a late page."""
        hours = self.hours
        late = hours.page & (hours.to_onset < 0) & (hours.to_onset >= -LATE_HOURS)
        rows = np.flatnonzero(hours.high_alerts_during(hours.in_time) | late)
        first = np.full(len(hours.onset), np.nan)
        np.fmin.at(first, hours.stay[rows], hours.hours_in_stay[rows])
        return first

    @cached_property
    def monitored_before_onset(self) -> Bools:
        return self.hours.ever(self.hours.monitored & self.hours.in_time)

    @cached_property
    def onset_row(self) -> Ints:
        """Of each septic stay."""
        rows, found = np.flatnonzero(self.hours.at_onset), np.zeros(len(self.present), np.int64)
        found[self.hours.stay[rows]] = rows
        return found

    def by_setting(self) -> Iterator[tuple[str, Rates]]:
        return self._by(self.courses.setting, list(SETTINGS))

    def by_ward(self) -> Iterator[tuple[str, Rates]]:
        return self._by(self.courses.ward, self.courses.wards)

    def _by(self, codes: Ints, names: list[str]) -> Iterator[tuple[str, Rates]]:
        for code in np.flatnonzero(np.bincount(codes[self.rows])).tolist():
            part = self.rows & (codes == code)
            yield names[code], self._measured(self.courses.served, part, self.hours.ever(part))

    def _measured(self, states: Ints, part: Bools, stays: Bools) -> Rates:
        """Only the given stays are looked at, which is what makes many tables affordable."""
        rows = self.courses.rows_of(stays)
        rates = alert_rates(self.courses.alert_hours(states, rows), part[rows])
        return {name: rates[key] for name, key in _MAIN.items()}

    def triggers(self) -> list[dict[str, Any]]:
        """Those that page, the busiest first."""
        labels = {k: v for legend in self.courses.legends for k, v in legend.triggers.items()}
        paged = self.hours.ever(self.hours.high)
        rows = self.courses.rows_of(paged)
        hours = self.courses.alert_hours(self.courses.served, rows, with_triggers=True)
        found, judged = [], self.rows[rows] & hours.judged_page
        for name, rates in trigger_rates(hours, self.rows[rows]).items():
            counts = {
                key: int(rates[key].part.sum()) for key in ("pages", "catches", "catches_alone")
            }
            pages = hours.count(judged & (hours.triggers[name] >= hours.state))
            right = Rate(pages - rates["false_alarms"].part, pages)
            if any(counts.values()):
                found.append(
                    {"name": name, "label": labels[name], **counts, "predictive_value": right}
                )
        return sorted(found, key=lambda each: -each["pages"])

    def what_ifs(self) -> list[dict[str, Any]]:
        """Each beside the replay of the policy in force, on the stays that both were tried on."""
        if not self.courses.what_ifs:
            return []
        in_force = next(iter(self.courses.what_ifs.values()))
        base, found = self._measured(in_force, self.rows, self.present), []
        for what_if, states in self.courses.what_ifs.items():
            tried = self.present & ~self.hours.ever(states == ABSENT)
            changed = tried & self.hours.ever(states != in_force)
            if not (changed if what_if.kind == "trigger" else tried).any():
                continue
            before = of_stays(base, tried)
            after = {
                name: Rate(
                    np.where(changed, new.part, before[name].part),
                    np.where(changed, new.whole, before[name].whole),
                    new.per,
                )
                for name, new in self._measured(states, self.rows, changed).items()
            }
            gained = {name: int(after[name].part.sum() - before[name].part.sum()) for name in after}
            found.append(
                {
                    "kind": what_if.kind,
                    "label": what_if.label,
                    "lines": what_if.lines,
                    "stays": int(tried.sum()),
                    "more_caught": gained["caught"],
                    "more_pages": gained["pages_per_100_days"],
                    **after,
                }
            )
        return found
