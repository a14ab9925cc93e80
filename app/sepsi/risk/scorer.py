"""Applies every model and rule to a batch of stay-hours. Files, requests and the cycle share it."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from sepsi.clinical.arrays import Bools, Floats, Ints
from sepsi.clinical.hours import Hours
from sepsi.clinical.scores import RULES
from sepsi.clinical.scores.rule import RISE_WINDOW, Components, Population, Rule, baseline, covers
from sepsi.clinical.status import WITHHELD, status_of
from sepsi.errors import ConfigurationError
from sepsi.risk.card import Card
from sepsi.risk.model import Model
from sepsi.site import Site

LEAD_MODELS = ("sepsi_plus", "sepsi")  # the first that is present leads
LEAD_FOR_CHILDREN = "phoenix"  # no model has been validated in them
_WITHOUT_A_MODEL = "news2"
DECIMALS = 6  # of a score, so that it reads the same from a file and from the database


@dataclass(frozen=True)
class Definition:
    """A score as it is in force. Stored with the scores: add fields only with defaults."""

    name: str
    label: str
    population: Population
    threshold: float | None  # None: it raises no alerts
    on_rise: bool = False
    version: str | None = None  # models only
    leads: bool = False
    shadow: bool = False  # scored and stored, but alerts no one

    def __post_init__(self) -> None:
        if self.threshold is not None:
            object.__setattr__(self, "threshold", float(self.threshold))


@dataclass(frozen=True)
class Result:
    definition: Definition
    value: Floats  # NaN where withheld
    baseline: Floats | None = None  # what a rise is measured from
    components: Components = field(default_factory=dict)
    card: Card | None = None  # models only; it holds the thresholds of each care setting
    high: Floats | None = None  # the lead model's threshold in each hour's care setting

    @property
    def crossed(self) -> Bools:
        change = self.value if self.baseline is None else self.value - self.baseline
        return change >= (self.definition.threshold or np.inf)


@dataclass(frozen=True)
class Scores:
    hours: Hours
    status: Ints
    results: dict[str, Result]
    unusual: dict[str, Bools]  # by signal: unlike the lead model's training data


class Scorer:
    def __init__(
        self,
        models: Sequence[Model],
        site: Site,
        shadows: Sequence[Model] = (),
        lead: str | None = None,
    ) -> None:
        self.site = site
        in_order = sorted(models, key=lambda model: model.card.name not in LEAD_MODELS)
        self.models = {model.card.name: model for model in in_order}
        if unknown := site.thresholds.keys() - self.models.keys() - RULES.keys():
            raise ConfigurationError(
                f"The site file sets a threshold for {', '.join(sorted(unknown))}; "
                f"the scores are {', '.join([*self.models, *RULES])}."
            )
        if any(site.thresholds.get(name, 0) >= 1 for name in self.models):
            raise ConfigurationError("A model's threshold is a probability between 0 and 1.")
        self.lead = lead or next((name for name in LEAD_MODELS if name in self.models), None)
        self.models |= {f"{model.card.name}@{model.card.version}": model for model in shadows}
        self.definitions = {
            name: Definition(
                name,
                model.card.label,
                model.card.population,
                model.card.threshold_in_force(site.thresholds.get(name)),
                version=model.card.version,
                leads=name == self.lead,
                shadow=model in shadows,
            )
            for name, model in self.models.items()
        } | {
            name: Definition(
                name,
                rule.label,
                rule.population,
                site.thresholds.get(name, rule.threshold),
                rule.on_rise,
                leads=name == LEAD_FOR_CHILDREN,
            )
            for name, rule in RULES.items()
        }

    def lead_for(self, child: bool) -> str:
        """The score that a patient's alert is listed under."""
        return LEAD_FOR_CHILDREN if child else self.lead or _WITHOUT_A_MODEL

    def score(self, hours: Hours) -> Scores:
        longer, own = hours.with_lead_in(RISE_WINDOW - 1)
        status = status_of(longer)
        populations = {each.population for each in self.definitions.values()}
        covered = {each: covers(each, longer) & (status != WITHHELD) for each in populations}
        rows = {each: _only(longer, given) for each, given in covered.items()}
        results = {}
        for name, definition in self.definitions.items():
            given = covered[definition.population]
            if name in RULES:
                some = rows[definition.population]
                results[name] = _apply(RULES[name], definition, longer, some, given, own)
                continue
            value, given = np.full(len(hours), np.nan), given[own]
            if given.any():
                value[given] = self.models[name].predict(_only(hours, given))
            card = self.models[name].card
            high = self._high(card, hours) if definition.leads and card.settings else None
            results[name] = Result(definition, np.round(value, DECIMALS), card=card, high=high)
        unusual = self.models[self.lead].unusual(hours) if self.lead else {}
        for marks in unusual.values():
            marks &= ~hours.child  # the lead model never sees them
        return Scores(hours, status[own], results, unusual)

    def _high(self, card: Card, hours: Hours) -> Floats:
        high, of_site = np.full(len(hours), np.nan), self.site.thresholds.get(card.name)
        for setting in card.settings:
            high[hours.setting == setting] = card.thresholds_for(setting, of_site).high or np.nan
        return high


def _only(hours: Hours, rows: Bools) -> Hours:
    return hours if rows.all() else hours[rows]


def _apply(
    rule: Rule, definition: Definition, hours: Hours, some: Hours, given: Bools, own: Ints
) -> Result:
    """`some` are the `given` rows of `hours`, the only ones that the rule is worked out for."""
    if not len(some):
        nothing = np.full(len(own), np.nan)
        before = np.zeros(len(own)) if rule.on_rise else None
        return Result(definition, nothing, before, dict.fromkeys(rule.component_names, nothing))
    components = rule.components(some)
    value = np.full(len(hours), np.nan)
    value[given] = np.round(rule.total(components), DECIMALS)
    if rule.excludes:
        value[rule.excludes(hours)] = np.nan
    if rule.ceiling:
        value[given] = np.minimum(value[given], rule.ceiling(some, components))
    at = np.where(given, given.cumsum() - 1, -1)[own]
    return Result(
        definition,
        value[own],
        # A score that was withheld counts as 0, like one before the stay began.
        baseline(hours, np.nan_to_num(value))[own] if rule.on_rise else None,
        {name: np.append(points, np.nan)[at] for name, points in components.items()},
    )
