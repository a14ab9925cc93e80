"""The scores under comparison, computed once for every hour."""

from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace

from sepsi.clinical.arrays import Floats
from sepsi.clinical.scores import RULES
from sepsi.clinical.scores.rule import covers
from sepsi.risk.scorer import Scorer
from sepsi.site import Site
from sepsi.training.cohorts.dataset import Dataset, Progress, in_chunks
from sepsi.training.fitting.folder import Trained
from sepsi.training.measures.hourly import Score, served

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

    @classmethod
    def of(cls, trained: Trained, data: Dataset, site: Site, progress: Progress) -> "Comparison":
        card = trained.model.card
        threshold = site.thresholds.get(card.name, card.threshold)
        model = served(data, in_chunks(trained.model.predict, data.hours, progress), threshold)
        of_rules = {name: value for name, value in site.thresholds.items() if name in RULES}
        results = Scorer([], replace(site, thresholds=of_rules)).score(data.hours).results
        rules, rises = {}, {}
        for name, result in results.items():
            cut_off = result.definition.threshold
            if cut_off is not None and covers(RULES[name].population, data.hours).any():
                rules[name] = Score(
                    np.nan_to_num(result.value), result.crossed, result.baseline, cut_off
                )
                if result.baseline is not None:
                    rises[name] = np.nan_to_num(result.value - result.baseline)
        return cls(data, trained, threshold, model, rules, rises, _clock(data, model))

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


def _clock(data: Dataset, model: Score) -> Score:
    """Hours since admission, flagging at most as many non-septic hours as the model."""
    elapsed, negative = data.hours.hours_in_stay.astype(np.float64), ~data.label
    longest_first = np.append(np.sort(elapsed[negative])[::-1], -1)
    return Score(elapsed, elapsed > longest_first[model.flagged[negative].sum()])
