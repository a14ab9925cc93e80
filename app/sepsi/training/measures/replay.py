"""Puts whole stays through the service's own policy and episodes, with a model as the lead."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from msgspec import structs

from sepsi.alerts.assessment import Assessment, Finding
from sepsi.alerts.policy import Policy
from sepsi.alerts.replay import replay
from sepsi.clinical.arrays import Floats
from sepsi.clinical.hours import Hours
from sepsi.clinical.scores import RULES
from sepsi.reports.alert_hours import AlertHours
from sepsi.reports.workload import monitored
from sepsi.risk.card import Card
from sepsi.risk.scorer import DECIMALS, LEAD_MODELS, Definition, Result, Scorer
from sepsi.runtime.parallel import in_parallel
from sepsi.site import Site
from sepsi.training.cohorts.dataset import Dataset


def can_lead(card: Card) -> bool:
    """The policy reads no other model, whose alerts are `info`."""
    return card.name in LEAD_MODELS and card.population == "adults"


def rules_scorer(site: Site) -> Scorer:
    of_rules = {name: value for name, value in site.thresholds.items() if name in RULES}
    return Scorer([], structs.replace(site, thresholds=of_rules))


def as_served(data: Dataset, risk: Floats) -> Floats:
    """For all the hours: rounded, and NaN where the service gives no lead model's risk."""
    return np.where(data.all_scored & ~data.all_hours.child, risk.round(DECIMALS), np.nan)


def assess(data: Dataset, site: Site, risk: Floats, cards: Sequence[Card]) -> list[Assessment]:
    """All the hours, once under each card's thresholds. `risk` is `as_served`."""
    scorer, policy = rules_scorer(site), Policy(site)

    def numbered() -> Iterator[tuple[Hours, Floats]]:
        start = 0
        for hours in Hours.batches(data.stays, data.measurements):
            yield hours, risk[start : start + len(hours)]
            start += len(hours)

    def of_batch(batch: tuple[Hours, Floats]) -> list[Assessment]:
        scores, found = scorer.score(batch[0]), []
        for card in cards:
            lead = Definition(card.name, card.label, card.population, None, leads=can_lead(card))
            results = scores.results | {card.name: Result(lead, batch[1], card=card)}
            assessment = policy.assess(replace(scores, results=results))
            found.append(replace(assessment, finding=_no_finding))  # which frees the batch
        return found

    return [_joined(parts) for parts in zip(*in_parallel(of_batch, numbered()), strict=True)]


def alert_hours(data: Dataset, assessment: Assessment) -> AlertHours:
    hours = data.all_hours
    episodes = replay(hours, assessment)
    return AlertHours(
        data.onset - hours.timeline.admission_hour,
        hours.stay,
        hours.hours_in_stay,
        hours.setting,
        monitored(data.all_status),
        episodes.severity,
        episodes.page,
        assessment.triggers,
    )


def _joined(parts: Sequence[Assessment]) -> Assessment:
    return Assessment(
        {
            name: np.concatenate([each.triggers[name] for each in parts])
            for name in parts[0].triggers
        },
        np.concatenate([each.measured for each in parts]),
        np.concatenate([each.cleared for each in parts]),
        np.concatenate([each.comfort_care for each in parts]),
        _no_finding,
    )


def _no_finding(row: int) -> Finding:
    raise LookupError("Measures keep no reasons.")
