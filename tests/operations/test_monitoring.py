"""The rules, the dashboard and their manual name what the service really exposes."""

import json
import re
import shutil
import subprocess

import pytest
from prometheus_client.parser import text_string_to_metric_families

from sepsi.api.metric_families import FAMILIES
from tests.operations.files import ROOT, alert_names, dashboard_queries, rules
from tests.support.deployment import SEPTIC, WELL

SELECTOR = re.compile(r"(?<![:\w])(sepsi_\w+)(?:\{(.*?)\})?")
MATCHER = re.compile(r'(\w+)(=~|!=|=)"(.*?)"')


def matches(labels, label, operator, value):
    if operator == "=~":
        return label in labels and re.fullmatch(value, labels[label])
    return label in labels and (labels[label] == value) == (operator == "=")


def test_every_selector_finds_a_series_in_a_real_scrape(deploy):
    sepsi = deploy(webhook={"url": "https://pager.invalid", "secret": "A" * 44})
    for bed in range(32):  # enough for input drift
        sepsi.admit(f"e{bed}")
        sepsi.chart(f"e{bed}", 0.5, WELL if bed else SEPTIC)
    sepsi.observe("e1", 0.5, "8867-4", 9000, "/min")
    sepsi.cycle(1)
    sepsi.get("/v1/scores")
    sepsi.server.faults.add("outage")
    sepsi.cycle(2, expect="failed")
    families = list(text_string_to_metric_families(sepsi.api.get("/metrics").text))
    samples = [sample for family in families for sample in family.samples]
    for family in (each for each in families if not each.name.endswith("_created")):
        for sample in family.samples:
            bucket = ["le"] * sample.name.endswith("_bucket")
            assert set(sample.labels) == {*FAMILIES[family.name].labels.split(), *bucket}, sample

    queries = [rule["expr"] for rule in rules()] + dashboard_queries()
    selectors = {found for query in queries for found in SELECTOR.findall(query)}
    assert len(selectors) > 20
    # These two values need a server error and an alert of the lead model.
    rare = {("status", "=~", "5.."), ("priority", "=", "high")}
    for name, text in selectors:
        series = [sample.labels for sample in samples if sample.name == name]
        assert series, name
        for matcher in MATCHER.findall(text):
            wanted = (matcher[0], "=~", ".+") if matcher in rare else matcher
            assert any(matches(labels, *wanted) for labels in series), (name, matcher)
    for query in queries:
        names = {name for name, _ in SELECTOR.findall(query)}
        known = {label for sample in samples if sample.name in names for label in sample.labels}
        grouped = set(re.findall(r"\w+", " ".join(re.findall(r"by \((.*?)\)", query))))
        assert grouped <= known | {"job", "alertname"}, query


@pytest.mark.skipif(not shutil.which("promtool"), reason="promtool is not installed")
def test_the_dashboard_shows_the_same_with_two_replicas_as_with_one(tmp_path):
    shared = [query for query in dashboard_queries() if not re.search("_http_|_database_", query)]
    labels = 'source="north", status="ok", priority="high", change="raised", score="sofa", le="1"'
    series = [
        {"series": f'{name}{{{labels}, instance="{instance}"}}', "values": "1+1x20"}
        for name in {name for query in shared for name, _ in SELECTOR.findall(query)}
        for instance in "ab"
    ]

    def of_one_replica(query):
        return SELECTOR.sub(lambda found: f'{found[1]}{{instance="a", {found[2] or ""}}}', query)

    checks = [
        {"expr": f"({query}) != ({of_one_replica(query)})", "eval_time": "15m", "exp_samples": []}
        for query in shared
    ]
    suite = tmp_path / "suite.json"
    test = {"interval": "1m", "input_series": series, "promql_expr_test": checks}
    suite.write_text(json.dumps({"tests": [test]}))
    done = subprocess.run(
        ["promtool", "test", "rules", suite], capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_manual_has_every_rule():
    manual = (ROOT / "docs/how-to/monitoring.md").read_text()
    assert set(re.findall(r"^\| `(Sepsi\w+)`", manual, re.MULTILINE)) == set(alert_names())
