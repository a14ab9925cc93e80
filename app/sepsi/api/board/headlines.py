"""What an alert leads with: why it asks for attention this time, and since when."""

from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import NamedTuple

from sepsi.store.alerting.answers import Change
from sepsi.views.alerts import Alert

_OF_THE_MODEL = ("model", "model_review")
_REOPENED = {"snooze_ended": "Snooze ended: assess again", "unsilenced": "Left silent mode: assess"}


class Headline(NamedTuple):
    title: str
    since: float  # when it last asked for attention
    trigger: str  # in words
    found_at: float  # when the values of its reason were found
    reopened: bool  # by a timer, so that those values may be hours old


def headline(alert: Alert, changes: Iterable[Change], labels: Mapping[str, str]) -> Headline:
    """`changes` are oldest first, and may include other alerts'."""
    trigger = title = _leading(alert["triggers"] or [alert["score"]], labels)
    since = found_at = datetime.fromisoformat(alert["raised_at"]).timestamp()
    reopened = False
    for each in (each for each in changes if each.alert == alert["id"]):
        if each.change == "worsened":
            title, since, found_at, reopened = f"Worsened: {trigger}", each.at, each.at, False
        elif each.change == "raised":
            title, since, reopened = trigger, found_at, False
        elif each.change in _REOPENED and alert["state"] == "open":
            title, since, reopened = _REOPENED[each.change], each.at, True
    return Headline(title, since, trigger, found_at, reopened)


def _leading(triggers: list[str], labels: Mapping[str, str]) -> str:
    """A rule says more than a risk, so the gravest that holds is named even if the model leads."""
    rule = next((name for name in triggers if name not in _OF_THE_MODEL), triggers[0])
    first, label = labels.get(triggers[0], triggers[0]), labels.get(rule, rule)
    return label if rule == triggers[0] else f"{label}; {first[:1].lower()}{first[1:]}"
