"""docs/safety.md leaves out no trigger or model, and names no guard that is not there."""

import re
from pathlib import Path

from sepsi.api.metric_families import FAMILIES
from sepsi.risk.model import shipped_models
from tests.alerts.policy.test_triggers import CUT_OFFS
from tests.operations.files import alert_names
from tests.support.policy import SHIPPED

DOCS = Path(__file__).parents[1] / "docs"
PAGE = (DOCS / "safety.md").read_text()
MODELS = {model.card.name for model in shipped_models()}


def named(pattern, text=PAGE):
    found = set(re.findall(f"`({pattern})`", text))
    assert found
    return found


def test_it_gives_the_basis_of_every_trigger_and_model():
    basis = PAGE.partition("## What the alerts rest on")[2].partition("\n## ")[0]
    first_cells = " ".join(re.findall(r"^\|(.*?)\|", basis, re.MULTILINE))

    assert named(r"\w+", first_cells) == {*SHIPPED.table.triggers, *MODELS}


def test_every_rule_is_tested_at_its_cut_offs_as_it_says():
    rules = {name for name, each in SHIPPED.table.triggers.items() if "risk_" not in each.when}

    assert rules == {trigger for trigger, _, _ in CUT_OFFS}


def test_each_test_is_in_the_file_that_it_links_to():
    linked = re.findall(r"\[`(test_\w+)`\]\((.*?)\)", PAGE)

    assert {name for name, _ in linked} == named(r"test_\w+")
    assert [name for name, path in linked if f"def {name}(" not in (DOCS / path).read_text()] == []


def test_each_metric_and_monitoring_rule_exists():
    assert {name.removesuffix("_total") for name in named(r"sepsi_\w+") - MODELS} <= set(FAMILIES)
    assert named(r"Sepsi\w+") <= set(alert_names())
