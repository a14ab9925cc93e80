"""A day in a small hospital, in which only NEWS2 can page.

All arrive at hour 0, have vital signs at 0:30, 9:30 and 14:30, and all but "open" leave at hour 20.
The septic have platelets of 40 at 12:30, so their onset is hour 13, and an antibiotic at 14:10.
"""

import pytest

from sepsi.alerts import workflow
from sepsi.simulator import resources
from tests.support.care import infected
from tests.support.deployment import HOUR, START, WELL

ILL = WELL | {"pulse": 134, "breathing": 31, "celsius": 39.6}  # NEWS2 is 3 + 3 + 2
WARD_B = "<b>Ward B</b>"
# Each with its ward, its birth date, whether it is septic, and from when it is ill
STAYS = {
    "caught": ("a", "1940-01-01", True, 9.5),
    "late": ("a", "1960-01-01", True, 14.5),
    "missed": ("b", "1960-01-01", True, 99),
    "false": ("b", "1990-01-01", False, 9.5),
    "well": ("b", "1990-01-01", False, 99),
    "child": ("b", "2010-01-01", False, 99),
    "open": ("b", "1990-01-01", False, 99),
}
NO_MODEL = '[policy.triggers.model]\npriority = "off"\n'


@pytest.fixture
def day(deploy, tmp_path):
    def play(site=NO_MODEL, cycles=True, **settings):
        (tmp_path / "site.toml").write_text(site)
        sepsi = deploy(site=str(tmp_path / "site.toml"), **settings)
        sepsi.store.put(resources.location("a", "Ward A"), resources.location("b", WARD_B))
        sepsi.written = [sepsi.store.get("Location", name) for name in "ab"]
        cycle = sepsi.cycle if cycles else lambda hour: None
        for name, (ward, born, _, _) in STAYS.items():
            sepsi.admit(name, born=born, locations=[(ward, START, None)])
        for hour in (0.5, 9.5, 14.5):
            sepsi.set_time(START + (hour + 0.25) * HOUR)
            for name, (_, _, septic, ill_from) in STAYS.items():
                sepsi.written += sepsi.chart(name, hour, ILL if hour >= ill_from else WELL)
                if septic and hour == 14.5:
                    care = infected(f"p-{name}", START + 14 * HOUR, name)
                    sepsi.store.put(*care)
                    sepsi.written += [sepsi.observe(name, 12.5, "777-3", 40, "10*3/uL"), *care]
            cycle(hour + 0.25)
            if hour == 9.5 and cycles:
                _answer(sepsi)
        sepsi.set_time(START + 20 * HOUR)
        for name in STAYS.keys() - {"open"}:
            sepsi.discharge(name, 20)
            sepsi.written += [
                sepsi.store.get("Encounter", name),
                sepsi.store.get("Patient", f"p-{name}"),
            ]
        cycle(24)
        return sepsi

    return play


def _answer(sepsi):
    """Ten and twenty minutes after the pages of 9:45."""
    paged = "SELECT encounter, alert FROM analytics_alerts WHERE priority = 'high'"
    if alerts := dict(sepsi.db.execute(paged).fetchall()):
        now = sepsi.clock.now()
        workflow.answer(sepsi.db, alerts["caught"], "confirm", "nurse", now + 600)
        workflow.answer(
            sepsi.db, alerts["false"], "dismiss", "nurse", now + 1200, reason="Mr Smith ran"
        )
