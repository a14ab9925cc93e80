"""Steps that the tests of the EHR's side share."""

from contextlib import ExitStack, closing
from dataclasses import replace
from datetime import datetime

from sepsi.alerts.delivery import targets
from sepsi.alerts.workflow import answer
from sepsi.clinical.record.measurements import HOUR, hour_of
from sepsi.runtime.clock import to_iso
from sepsi.simulator import resources
from sepsi.store.alerting import alerts
from tests.support.deployment import SEPTIC, START, WELL

UNWELL = WELL | {"pulse": 112, "breathing": 22, "celsius": 38.4}  # NEWS2 5, with fever
ILL = UNWELL | {"breathing": 26, "celsius": 39.2}  # NEWS2 7


def fall_ill(sepsi, *names, hour=1, ward="a", **details):
    for name in names:
        sepsi.admit(name, locations=[(ward, START, None)], **details)
        sepsi.chart(name, hour - 0.5, SEPTIC)
    sepsi.cycle(hour)


def comfort_care(sepsi, name, hour):
    order = resources.condition(
        "133918004",
        START + hour * HOUR,
        patient=f"p-{name}",
        encounter=name,
        system="http://snomed.info/sct",
    )
    sepsi.store.put(order)


def alert_of(sepsi, name):
    """The stay's `high` alert as it now stands."""
    events, _ = alerts.read_feed(sepsi.db, 0, ["high"], 2000)
    return [event["alert"] for event in events if event["alert"]["encounter"] == name][-1]


def paged(sepsi):
    """The stay and the end of the hour, each time that a `high` alert was raised or worsened."""
    events, _ = alerts.read_feed(sepsi.db, 0, ["high"], 2000)
    return [
        (event["alert"]["encounter"], to_iso(hour_of(int(at.timestamp())) * HOUR))
        for event in events
        if event["change"] in ("raised", "worsened") and (at := datetime.fromisoformat(event["at"]))
    ]


def act(sepsi, name, action, **details):
    answer(sepsi.db, alert_of(sepsi, name)["id"], action, "nurse", sepsi.clock.now(), **details)


class Dispatchers:
    """A deployment's webhooks and write-back, on a clock that only `run` moves."""

    def __init__(self, sepsi):
        self.sepsi, self.time = sepsi, START

    def run(self, rounds=1, seconds=60):
        with ExitStack() as stack:
            dispatchers = [
                stack.enter_context(closing(replace(each, gap=0, now=lambda: self.time)))
                for each in targets.dispatchers(self.sepsi.settings)
            ]
            for _ in range(rounds):
                self.time += seconds
                for dispatcher in dispatchers:
                    dispatcher.run(self.sepsi.db)


def metric(sepsi, sample):
    lines = sepsi.api.get("/metrics").text.splitlines()
    return next(float(line.split()[-1]) for line in lines if line.startswith(sample))
