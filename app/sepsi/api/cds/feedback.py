"""Turns what a clinician did with a card into an answer to its alert."""

from typing import Annotated, Literal
from uuid import UUID

from pydantic import BaseModel, Field

from sepsi.alerts.bundle_tracking import Tracker
from sepsi.alerts.workflow import LONGEST_REASON, TRANSITIONS, answer
from sepsi.api.auth.access import Caller
from sepsi.api.cds.cards import (
    OVERRIDES,
    REASON_SYSTEM,
    SNOOZE_MINUTES,
    SUGGESTIONS,
    suggestion_id,
)
from sepsi.store.alerting import alerts, cards
from sepsi.store.alerting.cards import Card
from sepsi.views.alerts import Action

MOST_FEEDBACK = 100


class Coding(BaseModel):
    system: str | None = None
    code: str | None = None
    display: str | None = None


class OverrideReason(BaseModel):
    reason: Coding | None = None
    comment: str | None = Field(None, alias="userComment")


class AcceptedSuggestion(BaseModel):
    id: UUID


class Outcome(BaseModel):
    card: UUID
    outcome: Literal["accepted", "overridden"]
    accepted: list[AcceptedSuggestion] | None = Field(None, alias="acceptedSuggestions")
    override: OverrideReason | None = Field(None, alias="overrideReason")


class Feedback(BaseModel):
    feedback: Annotated[list[Outcome], Field(max_length=MOST_FEEDBACK, fail_fast=True)]


def apply(caller: Caller, outcome: Outcome, tracker: Tracker, now: float) -> bool:
    """False for a card that this caller was never given. Feedback may come late, or twice."""
    db, (action, reason) = caller.db, _meaning(outcome)
    with db.transaction():
        alerts.lock_feed(db)
        card = cards.find_card(db, outcome.card, caller.name)
        if card is None:
            return False
        actor = f"{caller.name} {card.viewer}".strip()
        if action and _still_applies(action, card) and cards.take_once(db, outcome.card, action):
            answer(db, card.alert, action, actor, now, minutes=SNOOZE_MINUTES, reason=reason)
            tracker.update(db, [card.alert], int(now))
        else:
            detail = f"alert {card.alert}: {outcome.outcome} by {actor}, with no effect"
            caller.audit("cds_feedback", [(card.source, card.patient)], detail)
    return True


def _still_applies(action: Action, card: Card) -> bool:
    """An old card must not silence a worsening that it never showed, or undo another's decision."""
    if action == "confirm":
        return card.state in TRANSITIONS[action][1] and not (card.outdated and card.state == "open")
    seconds = action == "dismiss" and card.state == "dismissed"
    return (card.state in ("open", "acknowledged") or seconds) and not card.outdated


def _meaning(outcome: Outcome) -> tuple[Action | None, str | None]:
    if outcome.outcome == "accepted":
        chosen = {each.id for each in outcome.accepted or ()}
        found = [each for each in SUGGESTIONS if suggestion_id(outcome.card, each) in chosen]
        return found[-1] if found else "acknowledge", None
    override = outcome.override or OverrideReason.model_validate({})
    coding, comment = override.reason or Coding(), _one_line(override.comment)
    action: Action | None
    if coding.code in OVERRIDES and coding.system in (None, REASON_SYSTEM):
        text, action = OVERRIDES[coding.code]
    elif text := _one_line(coding.display or coding.code):
        action = "snooze"  # the EHR's own reason, which may mean no more than "later"
    else:
        action = "dismiss" if comment else None  # closing a card is no answer
    return action, ": ".join(filter(None, (text, comment)))[:LONGEST_REASON]


def _one_line(text: str | None) -> str:
    return " ".join("".join(c if c.isprintable() else " " for c in text or "").split())
