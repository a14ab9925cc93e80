"""Fixtures for tests of what reaches an EHR."""

import pytest

from sepsi.alerts.delivery.targets import enrol_targets
from sepsi.simulator import resources
from tests.support.deployment import lead_model
from tests.support.receiver import Receiver


@pytest.fixture
def site_file(tmp_path):
    """A site whose lead model alerts on anyone with vital signs."""

    def write(more=""):
        path = tmp_path / "site.toml"
        path.write_text(f"{more}\n[thresholds]\n{lead_model()} = 1e-6\n")
        return str(path)

    return write


@pytest.fixture
def rules(tmp_path):
    """A site file that leaves everything to the rules."""

    def write(more=""):
        path = tmp_path / "site.toml"
        off = 'priority = "off"\nintensive_care = "off"'
        path.write_text(
            f"{more}\n[policy.triggers.model]\n{off}\n[policy.triggers.model_review]\n{off}\n"
        )
        return str(path)

    return write


@pytest.fixture
def hospital(deploy, site_file):
    def start(site="", **options):
        sepsi = deploy(site=site_file(site), **options)
        sepsi.store.put(resources.location("a", "Ward A"), resources.location("b", "Ward B"))
        enrol_targets(sepsi.db, sepsi.settings)
        return sepsi

    return start


@pytest.fixture
def receiver():
    with Receiver() as running:
        yield running
