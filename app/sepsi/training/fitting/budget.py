"""A budget of pages, which the rules and the lead model share."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from sepsi.alerts.replay import replay
from sepsi.clinical.arrays import Floats
from sepsi.errors import InputError
from sepsi.reports.alert_hours import AlertHours
from sepsi.reports.alert_measures import alert_rates, trigger_rates
from sepsi.reports.workload import workload
from sepsi.risk.card import Calibration, Card
from sepsi.site import Site
from sepsi.training.cohorts.dataset import Dataset
from sepsi.training.fitting.summary import rounded
from sepsi.training.fitting.thresholds import STEP, as_threshold
from sepsi.training.measures.replay import alert_hours, as_served, assess

NEVER_REACHED = 2.0  # as a threshold, it leaves the paging to the rules
ROUND_BUDGETS = tuple(first * 10**power for power in range(4) for first in (1, 2, 5))
_SHOWN = ("pages_per_100_days", "septic_stays_high", "other_stays_high", "predictive_value")


class Budgets:
    """What the whole policy does at any `high` threshold.

    The policy is assessed twice, with the threshold out of reach and with every risk over it. At
    any other, each hour is as in one of the two, so only the episodes need replaying.
    """

    def __init__(
        self, data: Dataset, site: Site, risk: Floats, card: Card, calibration: Calibration
    ) -> None:
        """`risk` is for all the hours, under the new `calibration` of the `card`."""
        cards = [card.recalibrated(calibration, each, "") for each in (NEVER_REACHED, STEP)]
        self._data, self._risk = data, as_served(data, risk)
        self._under, self._over = assess(data, site, self._risk, cards)
        self._decisive = self._under.severity != self._over.severity
        self._steps = np.unique(self._risk[self._decisive])[::-1]
        self._stay = data.all_hours.stay
        self.rules_alone = alert_hours(data, self._under)
        self._watched = self.rules_alone.count(self.rules_alone.monitored)
        self._latest, self._threshold = self.rules_alone, NEVER_REACHED
        self._workloads = {NEVER_REACHED: self._workload(self.rules_alone)}

    def at(self, threshold: float) -> AlertHours:
        """Without its triggers. Only the stays that differ from the last call's are replayed."""
        over = self._risk >= threshold
        changed = self._decisive & (over != (self._risk >= self._threshold))
        again = np.isin(self._stay, self._stay[changed], kind="table")
        severity = np.where(over, self._over.severity, self._under.severity) * again
        episodes = replay(self._data.all_hours, replace(self._under, triggers={"any": severity}))
        self._threshold, self._latest = (
            threshold,
            replace(
                self._latest,
                state=np.where(again, episodes.severity, self._latest.state),
                page=np.where(again, episodes.page, self._latest.page),
                triggers={},
            ),
        )
        return self._latest

    def workload_at(self, threshold: float) -> float:
        if threshold not in self._workloads:
            self._workloads[threshold] = self._workload(self.at(threshold))
        return self._workloads[threshold]

    def threshold_for(self, budget: float) -> float:
        """One that keeps within the budget, where a step lower would not."""
        if self.workload_at(NEVER_REACHED) > budget:
            raise InputError(self._over_budget(budget))
        if (threshold := self._search(budget)) is None:
            raise InputError(
                "No threshold uses up this budget, not even one that flags every patient. Choose "
                f"a smaller one: the most was {max(self._workloads.values()):.3g} pages per 100 "
                "patient-days."
            )
        return threshold

    def table(self, chosen: float, budget: float | None) -> list[dict[str, Any]]:
        """The rules alone, and the chosen threshold among the nearest round budgets."""
        floor, own = self.workload_at(NEVER_REACHED), budget or self.workload_at(chosen)
        lower = [each for each in ROUND_BUDGETS if floor < each < own][-2:]
        higher = [each for each in ROUND_BUDGETS if each > max(floor, own)][:2]
        return [
            self._row("Rules alone", None),
            *self._rows(lower),
            self._row(f"{budget:g} (chosen)" if budget else "Chosen", chosen),
            *self._rows(higher),
        ]

    def _search(self, budget: float) -> float | None:
        """It comes down from the top and stops at the first excess that it meets.

        Far lower thresholds give few pages again, but only because those alerts never end.
        """
        steps, within, excess = self._steps, -1, 0
        while excess < len(steps) and self.workload_at(steps[excess]) <= budget:
            stride = max(min(excess + 1, len(steps) // 16, len(steps) - 1 - excess), 1)
            within, excess = excess, excess + stride
        if excess == len(steps):
            return None
        while excess - within > 1:
            middle = (within + excess) // 2
            fits = self.workload_at(steps[middle]) <= budget
            within, excess = (middle, excess) if fits else (within, middle)
        return as_threshold(steps[excess] + STEP)

    def _workload(self, hours: AlertHours) -> float:
        return workload(hours.count(hours.page), self._watched).value()

    def _rows(self, budgets: Iterable[float]) -> list[dict[str, Any]]:
        return [self._row(f"{b:g}", found) for b in budgets if (found := self._search(b))]

    def _row(self, name: str, threshold: float | None) -> dict[str, Any]:
        hours = self.at(threshold) if threshold else self.rules_alone
        rates = alert_rates(hours, np.ones(len(hours.stay), bool))
        caught = rates["septic_stays_high"]
        return {
            "budget": name,
            "threshold": threshold,
            "caught": int(caught.part.sum()),
            "septic_stays": int(caught.whole.sum()),
        } | rounded({key: rates[key].value() for key in _SHOWN})

    def _over_budget(self, budget: float) -> str:
        hours = self.rules_alone
        rates = trigger_rates(hours, np.ones(len(hours.stay), bool))
        shares = {name: each["pages"].value() for name, each in rates.items()}
        most = sorted(filter(shares.get, shares), key=lambda name: -shares[name])[:3]
        return (
            f"The rules alone exceed the budget: they give {self.workload_at(NEVER_REACHED):.4g} "
            f"pages per 100 patient-days, so no threshold of the model meets {budget:g}. Most "
            f"come from {', '.join(f'{name} ({shares[name]:.0%})' for name in most)}. Choose a "
            "larger budget, or change triggers in the site file's [policy]; `sepsi evaluate` "
            "shows what each one catches."
        )
