import pytest

from sepsi.simulator import resources
from tests.support.deployment import SEPTIC, START, lead_model


@pytest.fixture
def hospital(deploy, tmp_path):
    """One septic adult on Ward A with a `high` alert, at 10:00 in Tokyo."""

    def start(alerts="", **settings):
        site = tmp_path / "site.toml"
        site.write_text(
            f'timezone = "Asia/Tokyo"\n[thresholds]\n{lead_model()} = 1e-6\n[alerts]\n{alerts}'
        )
        sepsi = deploy(site=str(site), **settings)
        sepsi.store.put(resources.location("a", "Ward A"), resources.location("b", "Ward B"))
        sepsi.admit("sick", locations=[("a", START, None)])
        sepsi.chart("sick", 0.5, SEPTIC)
        sepsi.cycle(1)
        sepsi.alert = sepsi.events(lead_model())[0]["alert"]["id"]
        return sepsi

    return start
