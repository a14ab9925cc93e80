"""What an alert leads with: why it asks for attention this time, and since when."""

from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import NamedTuple

from sepsi.store.board import Change
from sepsi.views.alerts import Alert

_REOPENED = {"snooze_ended": "Snooze ended: assess again", "unsilenced": "Left silent mode: assess"}


class Headline(NamedTuple):
    title: str
    since: float  # when it last asked for attention
    trigger: str  # the leading one's label
    found_at: float  # when the values of its reason were found
    reopened: bool  # by a timer, so that those values may be hours old


def headline(alert: Alert, changes: Iterable[Change], labels: Mapping[str, str]) -> Headline:
    """`changes` are oldest first, and may include other alerts'."""
    name = next(iter(alert["triggers"]), alert["score"])
    trigger = title = labels.get(name, name)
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
