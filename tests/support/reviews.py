"""A discharged stay that awaits review."""

from tests.support import care
from tests.support.deployment import HOUR, SEPTIC, START


def septic_stay(deploy, **settings):
    """Well at first; then a culture, meropenem, and organs that fail one by one."""
    sepsi = deploy(**settings)
    sepsi.admit("sick")
    sepsi.chart("sick", 0.5)
    sepsi.observe("sick", 0.5, "777-3", 200, "10*9/L")
    sepsi.cycle(1)
    sepsi.chart("sick", 4.5, SEPTIC)
    sepsi.observe("sick", 6.5, "777-3", 90, "10*9/L")
    sepsi.observe("sick", 6.5, "2160-0", 3.6, "mg/dL")
    sepsi.store.put(*care.infected("p-sick", START + 5 * HOUR, "sick"))
    sepsi.cycle(7)
    return sepsi


def send_to_review(sepsi):
    """As review 1."""
    sepsi.discharge("sick", 12)
    sepsi.cycle(13)
    drawn = sepsi.api.post("/v1/reviews", json={"with_alerts": 1, "without_alerts": 0})
    assert drawn.json()["with_alerts"] == 1
    return sepsi
