"""The rules, the dashboard and their manual name what the service really exposes."""

import re
from contextlib import closing

from prometheus_client.parser import text_string_to_metric_families

from sepsi.api.metric_families import FAMILIES
from tests.operations.files import PANELS, ROOT, alert_names, dashboard_queries, rules
from tests.operations.programs import needs, unit_test
from tests.support.deployment import SEPTIC, WELL
from tests.support.feed import FeedDeployment

SELECTOR = re.compile(r"(?<![:\w\"])(sepsi_\w+)(?:\{([^}]*)\})?")
MATCHER = re.compile(r'(\w+)(=~|!=|=)\s*"(.*?)"')


def matches(labels, label, operator, value):
    if operator == "=~":
        return label in labels and re.fullmatch(value, labels[label])
    return label in labels and (labels[label] == value) == (operator == "=")


def busy_scrape(sepsi):
    for bed in range(32):  # enough for input drift
        sepsi.admit(f"e{bed}")
        sepsi.chart(f"e{bed}", 0.5, WELL if bed else SEPTIC)
    sepsi.observe("e1", 0.5, "8867-4", 9000, "/min")
    sepsi.cycle(1)
    [alert] = {
        each["alert"]["id"] for each in sepsi.events() if each["alert"]["priority"] == "high"
    }
    sepsi.api.post(f"/v1/alerts/{alert}/acknowledge").raise_for_status()
    sepsi.server.faults.add("outage")
    sepsi.cycle(2, expect="failed")
    families = list(text_string_to_metric_families(sepsi.api.get("/metrics").text))
    samples = [sample for family in families for sample in family.samples]
    for family in (each for each in families if not each.name.endswith("_created")):
        for sample in family.samples:
            bucket = ["le"] * sample.name.endswith("_bucket")
            assert set(sample.labels) == {*FAMILIES[family.name].labels.split(), *bucket}, sample
    return samples


def test_every_selector_finds_a_series_in_a_real_scrape(new_database):
    webhook = {"url": "https://pager.invalid", "secret": "A" * 44}
    with closing(FeedDeployment(new_database(), with_fhir=True, webhook=webhook)) as sepsi:
        samples = busy_scrape(sepsi)

    queries = [rule["expr"] for rule in rules()] + dashboard_queries()
    selectors = {found for query in queries for found in SELECTOR.findall(query)}
    assert len(selectors) > 20
    rare = {("status", "=~", "5..")}  # it needs a server error
    for name, text in selectors:
        series = [s.labels | {"job": "sepsi"} for s in samples if s.name == name]
        assert series, name
        for matcher in MATCHER.findall(text):
            wanted = (matcher[0], "=~", ".+") if matcher in rare else matcher
            assert any(matches(labels, *wanted) for labels in series), (name, matcher)
    for query in queries:
        names = {name for name, _ in SELECTOR.findall(query)}
        known = {label for sample in samples if sample.name in names for label in sample.labels}
        grouped = set(re.findall(r"\w+", " ".join(re.findall(r"by \((.*?)\)", query))))
        assert grouped <= known | {"alertname"}, query


@needs("promtool")
def test_the_dashboard_shows_the_same_with_more_pods_and_releases_as_with_one(tmp_path):
    shared = [query for query in dashboard_queries() if not re.search("_http_|_database_", query)]
    labels = 'source="north", priority="high", change="raised", score="sepsi_plus", le="1"'
    labels += ', status="ok", item="antibiotics", state="overdue"'
    series = [
        {"series": f'{name}{{{labels}, job="{job}", instance="{pod}", pod="{pod}"}}', "values": to}
        for name in {name for query in shared for name, _ in SELECTOR.findall(query)}
        for job, pod, to in [
            ("sepsi", "a", "1+1x20"),
            ("sepsi", "b", "1+1x20"),
            ("x", "c", "0+9x20"),
        ]
    ]

    def of_one_replica(query):
        return SELECTOR.sub(lambda found: f'{found[1]}{{instance="a", {found[2] or ""}}}', query)

    checks = [
        {"expr": f"({query}) != ({of_one_replica(query)})", "eval_time": "15m", "exp_samples": []}
        for query in shared
        if "histogram_quantile" not in query  # NaN, with one bucket
    ]
    unit_test(tmp_path, [{"interval": "1m", "input_series": series, "promql_expr_test": checks}])


@needs("promtool")
def test_without_data_no_panel_looks_healthy(tmp_path):
    """Once Sepsi has stopped answering, a figure at the top is either missing or red."""
    names = {name for query in dashboard_queries() for name, _ in SELECTOR.findall(query)}
    series = [{"series": f'{name}{{job="sepsi"}}', "values": "1x5 stale"} for name in names]
    checks = []
    for panel in PANELS:
        shown = panel["fieldConfig"]["defaults"]
        assert shown["noValue"].startswith(("Unknown", "No data")), panel["title"]
        if panel["type"] == "stat":
            [query], steps = dashboard_queries([panel]), shown["thresholds"]["steps"]
            assert steps[0] == {"color": "red", "value": None}  # the colour of no value
            calm = min(step["value"] for step in steps if step["color"] != "red")
            checks.append({"expr": f"({query}) >= {calm}", "eval_time": "7m", "exp_samples": []})
    unit_test(tmp_path, [{"interval": "1m", "input_series": series, "promql_expr_test": checks}])


def test_the_manual_has_every_rule():
    manual = (ROOT / "docs/how-to/monitoring.md").read_text()
    assert set(re.findall(r"^\| `(Sepsi\w+)`", manual, re.MULTILINE)) == set(alert_names())
