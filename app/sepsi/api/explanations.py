"""The models' main contributors, for hours that are served."""

from collections.abc import Mapping

from sepsi.clinical.hours import LOOK_BACK, Hours
from sepsi.risk.explanations import explain
from sepsi.risk.scored_hours import ScoredHours
from sepsi.risk.scorer import Scorer
from sepsi.store.database import Connection
from sepsi.store.record.timelines import stored_timeline
from sepsi.views.scores import HourScores, Score


def add_contributors(scorer: Scorer, hours: Hours, views: Mapping[int, HourScores]) -> None:
    """`views` are by their row of `hours`."""
    wanted = [
        (name, row)
        for row, view in views.items()
        for name in scorer.models
        if view["scores"][name]["value"] is not None
    ]
    for (name, row), reasons in zip(wanted, explain(scorer, hours, wanted), strict=True):
        views[row]["scores"][name]["contributors"] = reasons


def explain_stored(
    connection: Connection, scorer: Scorer, source: str, pk: int, hour: int
) -> dict[str, Score]:
    """The models in force, applied to one hour of a stored stay."""
    timeline = stored_timeline(connection, source, pk, hour - LOOK_BACK, hour)
    scores = scorer.score(Hours.since(timeline, timeline.last_hour))
    (view,) = (each.view() for each in ScoredHours.of(scores))
    add_contributors(scorer, scores.hours, {0: view})
    return {name: view["scores"][name] for name in scorer.models}
