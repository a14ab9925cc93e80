"""What was known in the hour that raised an alert."""

from collections.abc import Callable, Sequence

import msgspec
import structlog

from sepsi.clinical.hours import Hours
from sepsi.risk.explanations import explain
from sepsi.risk.scored_hours import ScoredHours, inputs_of
from sepsi.risk.scorer import Scorer
from sepsi.views.alerts import Evidence

log = structlog.get_logger(__name__)


EvidenceFor = Callable[[Sequence[tuple[str, int]]], list[Evidence]]


def evidence_for(
    scorer: Scorer, scored: Hours, table: ScoredHours, wanted: Sequence[tuple[str, int]]
) -> list[Evidence]:
    """For each pair of a score's name and a row of the hours that were scored."""
    if not wanted:
        return []
    hours = table[[row for _, row in wanted]]
    try:
        contributors = explain(scorer, scored, wanted)
    except Exception:  # an alert without its contributors is still an alert
        log.exception("alert_not_explained")
        contributors = [[] for _ in wanted]
    evidence, all_inputs = [], msgspec.to_builtins(list(inputs_of(hours)))
    for (name, _), hour, inputs, reasons in zip(
        wanted, hours, all_inputs, contributors, strict=True
    ):
        view = hour.view()
        score = view["scores"][name]
        if reasons and score["value"] is not None:
            score["contributors"] = reasons
        evidence.append(Evidence(status=view["status"], score=score, inputs=inputs))
    return evidence
