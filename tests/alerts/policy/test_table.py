"""A site's changes to the policy, and its mistakes."""

import re
from pathlib import Path

import pytest

from sepsi.alerts.policy import Policy
from sepsi.errors import ConfigurationError
from sepsi.site import Site, load_site
from tests.support.policy import SHIPPED, assess, site_with, states

DOCS = Path(__file__).parents[3] / "docs"
OWN = '[triggers.own]\nlabel = "Ours"\npriority = "high"\nwhen = "{}"'
ICU = {0: "intensive_care"}


@pytest.mark.parametrize(
    ("policy", "details", "before", "after"),
    [
        ('triggers.lactate.priority = "off"', {"lactate": 5}, "review", "none"),
        ('triggers.lactate.priority = "high"', {"lactate": 5}, "review", "high"),
        ('triggers.lactate.ward = "high"', {"lactate": 5}, "review", "high"),
        ('triggers.lactate.emergency = "high"', {"lactate": 5}, "review", "review"),
        (
            'triggers.lactate.intensive_care = "high"',
            {"lactate": 5, "settings": ICU},
            "review",
            "high",
        ),
        (
            'triggers.phoenix.priority = "off"',
            {"age": 3, "hr": 90, "fixed_pupils": 1, "settings": ICU},
            "high",
            "none",
        ),
        ("triggers.lactate.from_age = 65", {"lactate": 5}, "review", "none"),
        ('triggers.lactate.when = "lactate > 2"', {"lactate": 3}, "none", "review"),
        ("limits.high_lactate = 3", {"lactate": 3, "temp": 39}, "none", "shock"),
        ("limits.high_lactate = [[0, 3], [60, 6]]", {"lactate": 5}, "review", "none"),
        ('conditions.fever = "temperature >= 37.5"', {"wbc": 0.5, "temp": 37.6}, "none", "high"),
        ("lasts.lactate = 0.5", {"lactate": 5, "until": 1}, "review review", "review none"),
        (OWN.format("heart_rate / systolic_bp >= 1"), {"hr": 110, "sbp": 110}, "none", "high"),
        (OWN.format("-10 <= base_excess < -5"), {"base_excess": -6}, "none", "high"),
        (OWN.format("qsofa >= 2 or sofa_liver == 4"), {"rr": 22, "sbp": 100}, "none", "high"),
        (
            OWN.format("creatinine >= 2 * lowest(creatinine, 48)"),
            {"creatinine": {0: 1, 1: 2}, "until": 1},
            "none none",
            "none high",
        ),
        (
            OWN.format("repeated(heart_rate > 120)"),
            {"hr": {0: 125, 1: 121}, "until": 1},
            "none none",
            "none high",
        ),
        (OWN.format("1 / wbc > 1"), {"wbc": 0}, "none", "none"),
    ],
    ids=str,
)
def test_a_site_changes_the_policy(policy, details, before, after):
    assert (states(**details), states(site=site_with(policy), **details)) == (before, after)
    assert Policy(site_with(policy)).version != SHIPPED.version == Policy(Site()).version


@pytest.mark.parametrize(
    ("when", "finding"),
    [
        ("heart_rate / systolic_bp >= 1", (1.2, 1, "pulse 120, systolic BP 100")),
        ("150 > platelets", (90, 150, "platelets 90 \u00d710⁹/L")),
        ("not known(lactate)", (1, 1, "Ours")),
    ],
)
def test_a_site_s_own_trigger_says_why(when, finding):
    found = assess(site=site_with(OWN.format(when)), hr=120, sbp=100, platelets=90)
    assert found.finding(0) == ("own", *finding)


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        ("rules.a = 1", "policy.rules: the policy's tables are triggers, conditions"),
        ("triggers = 1", "the policy's tables are"),
        ('triggers.lactat.priority = "off"', "no shipped trigger has that name"),
        ('triggers.lactate.priority = "urgent"', "off, review, high or shock"),
        ('triggers.lactate.icu = "high"', "unknown field `icu`"),
        ("triggers.news2_high.under_age = 12", "from_age must be less"),
        ('triggers."a b".when = "fever"', "small letters, digits and underscores"),
        ('triggers.own.when = "fever"', "missing required field `label`"),
        ("limits.high_lactate = [[1, 4]]", "ages rise from 0"),
        ("limits.high_lactate = []", "ages rise from 0"),
        ("limits.high_lactate = nan", "give a number"),
        ("limits.lactate = 4", "policy.limits.lactate: that name is taken"),
        ('conditions.high_lactate = "fever"', "that name is taken"),
        ("limits.high_lactat = 3", "nothing uses it; try `high_lactate`"),
        ('conditions.fevers = "temperature > 38"', "nothing uses it; try `fever`"),
        ("lasts.pulse = 4", "no measured signal"),
        ("lasts.lactate = 0", "> 0"),
        ('conditions.fever = "sign_of_infection"', "refers to itself"),
        (OWN.format("Lactate > 4"), "policy.triggers.own: `Lactate` is unknown; try `lactate`"),
        (OWN.format("lactate"), "is a number; compare it"),
        (OWN.format("fever > 1"), "is true or false"),
        (OWN.format("lactate = 4"), "cannot be read"),
        (OWN.format("lactate > 4 AND fever"), "cannot be read"),
        (OWN.format("lactate > 2,5"), "not part of the notation"),
        (OWN.format(""), "not part of the notation"),
        (OWN.format("lactate.real > 1"), "not part of the notation"),
        (OWN.format("print(lactate)"), "the functions are latest"),
        (OWN.format("at_least(3, fever, pregnant)"), "the functions are"),
        (OWN.format("lowest(news2, 4) > 1"), "not a measured signal"),
        (OWN.format("lowest(wbc, 73) > 1"), "up to 72 hours"),
        (OWN.format("not " * 61 + "fever"), "60 levels deep"),
        (OWN.format("fever or " * 300 + "fever"), "longer than 2,000"),
    ],
    ids=lambda text: text[-40:],
)
def test_a_mistake_is_named(policy, message):
    with pytest.raises(ConfigurationError, match=re.escape(message)):
        Policy(site_with(policy))


def test_the_manual_s_example_works(tmp_path):
    manual = (DOCS / "how-to/policy.md").read_text()
    (tmp_path / "site.toml").write_text(re.search(r"```toml\n(.*?)```", manual, re.DOTALL)[1])
    labels = Policy(load_site(tmp_path / "site.toml")).labels
    assert labels.keys() ^ SHIPPED.labels.keys() == {"shock_index", "child_moderate_risk"}
