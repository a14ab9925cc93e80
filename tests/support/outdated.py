"""A patient whose alert changes while someone is looking at it."""

from tests.support import care
from tests.support.deployment import HOUR, SEPTIC, START


def with_high_alert(deploy, **settings):
    """At 01:00, with an infection, and not yet in shock."""
    sepsi = deploy(**settings)
    sepsi.admit("sick")
    sepsi.chart("sick", 0.5, SEPTIC, systolic=98, diastolic=62)
    sepsi.observe("sick", 0.5, "2524-7", 2.8, "mmol/L")
    sepsi.store.put(*care.infected("p-sick", START + HOUR // 4, "sick")[:1])
    sepsi.cycle(1)
    (event,) = sepsi.get("/v1/alerts", priority="high")["items"]
    assert event["alert"]["severity"] == "high"
    sepsi.alert = event["alert"]["id"]
    return sepsi


def go_into_shock(sepsi):
    for hour in (1.2, 1.5):
        sepsi.chart("sick", hour, SEPTIC, systolic=70, diastolic=38)
    sepsi.observe("sick", 1.5, "2524-7", 6.1, "mmol/L")
    sepsi.cycle(2)
