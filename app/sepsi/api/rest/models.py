"""The scores in force, with each model's card."""

from typing import Any, Literal

import msgspec
from fastapi import APIRouter, Response
from typing_extensions import TypedDict

from sepsi.alerts.priority import HIGH, INFO, Priority
from sepsi.api.auth.access import Gate
from sepsi.api.problems import GUARDED
from sepsi.api.responses import json_response
from sepsi.clinical.scores.rule import Population
from sepsi.views import documented

router = APIRouter(prefix="/v1", tags=["Scores"], responses=GUARDED)


@documented
class ScoreInForce(TypedDict):
    name: str
    label: str
    kind: Literal["model", "rule"]
    population: Population
    threshold: float | None
    """As in force here, which the site file can change; null when the score raises no alerts."""
    on_rise: bool
    """The threshold applies to the rise above the lowest value of the last 3 hours."""
    priority: Priority
    shadow: bool
    version: str | None
    card: dict[str, Any] | None
    """What a model was trained on, what it never saw, its results and its limits."""


class ScoresInForce(TypedDict):
    items: list[ScoreInForce]


@router.get("/models", response_model=ScoresInForce)
def models(gate: Gate) -> Response:
    """Model cards, and the thresholds in force."""
    with gate.admit("reader") as caller:
        scorer = gate.service.registry.scorer(caller.db)
    items = [
        ScoreInForce(
            name=name,
            label=each.label,
            kind="model" if name in scorer.models else "rule",
            population=each.population,
            threshold=each.threshold,
            on_rise=each.on_rise,
            priority=HIGH if each.leads else INFO,
            shadow=each.shadow,
            version=each.version,
            card=msgspec.to_builtins(scorer.models[name].card) if name in scorer.models else None,
        )
        for name, each in scorer.definitions.items()
    ]
    return json_response(ScoresInForce(items=items))
