"""Scores with what the policy makes of them, for whole stays in a file or a request."""

from typing import NamedTuple

import numpy as np

from sepsi.alerts.assessment import Assessment
from sepsi.alerts.policy import Policy
from sepsi.alerts.priority import Priority, Severity
from sepsi.alerts.replay import replay
from sepsi.clinical.arrays import Bools, Floats
from sepsi.clinical.hours import Hours
from sepsi.risk.scorer import Scorer, Scores


class Decisions(NamedTuple):
    """Per row."""

    scores: Scores
    risk: Floats  # the lead model's; NaN where it gives none
    priority: list[Priority | None]  # of the alert in force
    triggers: list[str]  # those that hold, with spaces between
    page: Bools


def decide(scorer: Scorer, policy: Policy, hours: Hours) -> Decisions:
    scores = scorer.score(hours)
    assessment = policy.assess(scores)
    course = replay(hours, assessment)
    risk = scores.results[scorer.lead].value if scorer.lead else np.full(len(hours), np.nan)
    priority = np.array([each.priority for each in Severity], object)[course.severity].tolist()
    return Decisions(scores, risk, priority, _triggers(assessment), course.page)


def _triggers(assessment: Assessment) -> list[str]:
    names = np.full(len(assessment.severity), "", object)
    for name, severity in assessment.triggers.items():
        names[severity > 0] += f" {name}"
    return [each[1:] for each in names.tolist()]
