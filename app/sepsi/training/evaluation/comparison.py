"""The scores under comparison, computed once for every hour."""

from dataclasses import dataclass

import numpy as np

from sepsi.clinical.arrays import Bools, Floats
from sepsi.clinical.scores import RULES
from sepsi.clinical.scores.rule import covers
from sepsi.reports.rates import Rate
from sepsi.site import Site
from sepsi.training.cohorts.dataset import Dataset
from sepsi.training.fitting.folder import Trained
from sepsi.training.measures.hourly import Score, alert_rate, served_throughout
from sepsi.training.measures.replay import rules_scorer

CLOCK = "clock"


@dataclass(frozen=True)
class Comparison:
    data: Dataset
    trained: Trained
    threshold: float
    model: Score
    rules: dict[str, Score]  # each ranks by its points
    rises: dict[str, Floats]  # of the rules that alert on a rise
    clock: Score
    workloads: dict[str, Rate]  # of each score's own alerts, per stay of `everyone`
    everyone: Dataset  # `data`, and the stays whose outcome is unknown

    @classmethod
    def of(cls, trained: Trained, everyone: Dataset, risk: Floats, site: Site) -> "Comparison":
        """`risk` is for all the hours."""
        card, hours, rows = trained.model.card, everyone.all_hours, everyone.labelled_hours
        data = everyone.select(~np.isnan(everyone.onset))
        threshold = site.thresholds.get(card.name, card.threshold)
        model = served_throughout(everyone, risk, threshold)
        rules, rises = {}, {}
        for name, result in rules_scorer(site).score(hours).results.items():
            cut_off = result.definition.threshold
            if cut_off is not None and covers(RULES[name].population, hours).any():
                rules[name] = Score(
                    np.nan_to_num(result.value), result.crossed, result.baseline, cut_off
                )
                if result.baseline is not None:
                    rises[name] = np.nan_to_num(result.value - result.baseline)[rows]
        clock = _clock(everyone, data, model.flagged[rows])
        whole = {card.name: model, **rules, CLOCK: clock}
        return cls(
            data,
            trained,
            threshold,
            model.only(rows),
            {name: score.only(rows) for name, score in rules.items()},
            rises,
            clock.only(rows),
            {name: alert_rate(everyone, score) for name, score in whole.items()},
            everyone,
        )

    @property
    def name(self) -> str:
        return self.trained.model.card.name

    @property
    def scores(self) -> dict[str, Score]:
        return {self.name: self.model, **self.rules, CLOCK: self.clock}

    @property
    def labels(self) -> dict[str, str]:
        rules = {name: RULES[name].label for name in self.rules}
        return {self.name: self.trained.model.card.label, **rules, CLOCK: "Clock only"}


def _clock(everyone: Dataset, data: Dataset, by_model: Bools) -> Score:
    """Hours since admission, flagging at most as many non-septic hours as the model."""
    elapsed, negative = everyone.all_hours.hours_in_stay.astype(np.float64), ~data.label
    longest_first = np.append(np.sort(data.hours.hours_in_stay[negative])[::-1], -1)
    return Score(elapsed, elapsed > longest_first[by_model[negative].sum()])
