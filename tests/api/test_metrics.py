import shutil
import subprocess
from contextlib import closing

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.support.deployment import HOUR, SEPTIC, START
from tests.support.feed import FeedDeployment
from tests.support.messages import adt


@pytest.fixture
def worked(sepsi):
    """One good cycle at 01:00 and a failed one at 02:00."""
    for name in ("a", "b"):
        sepsi.admit(name)
    sepsi.chart("a", 0.5, SEPTIC)
    sepsi.observe("a", 0.6, "8867-4", 9000, "/min")
    sepsi.cycle(1)
    sepsi.server.faults.add("outage")
    sepsi.cycle(2, expect="failed")
    sepsi.get("/v1/encounters/a/scores")
    return sepsi


def total(sepsi, name, **labels):
    families = text_string_to_metric_families(sepsi.api.get("/metrics").text)
    samples = [s for family in families for s in family.samples if s.name == f"sepsi_{name}"]
    return sum(s.value for s in samples if labels.items() <= s.labels.items())


def test_the_figures_are_those_of_the_work_done(worked):
    assert [total(worked, "cycles_total", outcome=o) for o in ("ok", "failed")] == [1, 1]
    assert total(worked, "cycle_duration_seconds_count") == 2
    assert total(worked, "fhir_requests_total") == len(worked.server.requests)
    failed = sum(request.status == 503 for request in worked.server.requests)
    assert total(worked, "fhir_errors_total", kind="server") == failed > 0
    assert total(worked, "observations_taken_total") == 6
    assert total(worked, "observations_rejected_total", reason="implausible") == 1
    assert [total(worked, "stays", status=s) for s in ("ok", "withheld", "stale")] == [1, 1, 0]
    assert total(worked, "alerts_total", score="qsofa", change="raised") == 1
    assert total(worked, "open_alerts", score="qsofa") == 1
    assert (total(worked, "feed_ok"), total(worked, "data_lag_seconds")) == (0, 1.5 * HOUR)
    route = "/v1/encounters/{id}/scores"
    assert total(worked, "http_request_duration_seconds_count", route=route, status="200") >= 1

    worked.set_time(START + 20 * HOUR)
    assert total(worked, "stays", status="stale") == 1


@pytest.mark.skipif(not shutil.which("promtool"), reason="needs promtool")
def test_promtool_finds_no_fault(worked):
    text = worked.api.get("/metrics").text
    result = subprocess.run(
        ["promtool", "check", "metrics"], input=text, capture_output=True, text=True
    )
    # These count scored rows and not time, and let histogram_quantile() read a gauge.
    meant = ("sepsi_hours_scored_total use base unit", "sepsi_score_distribution non-histogram")
    assert result.returncode in (0, 3), result.stderr
    assert [line for line in result.stderr.splitlines() if not line.startswith(meant)] == []


def test_a_running_bundle_is_counted_until_its_clock_stops(sepsi):
    sepsi.admit("a")
    sepsi.chart("a", 0.5, SEPTIC)
    sepsi.cycle(1)
    [alert] = {e["alert"]["id"] for e in sepsi.events() if e["alert"]["priority"] == "high"}
    sepsi.api.post(f"/v1/alerts/{alert}/confirm").raise_for_status()
    sepsi.cycle(1.5)
    assert total(sepsi, "treatment_readable", kind="doses") == 1
    assert total(sepsi, "bundle_items", item="antibiotics") == 1
    assert total(sepsi, "bundle_items", item="antibiotics", state="due") == 1

    sepsi.cycle(2.5)  # the hour-1 bundle's hour is over
    assert total(sepsi, "bundle_items", item="antibiotics", state="overdue") == 1

    sepsi.discharge("a", 2.75)
    sepsi.cycle(3)
    assert total(sepsi, "bundle_items") == 0


def test_a_feed_is_quiet_after_half_an_hour_without_a_message(new_database):
    with closing(FeedDeployment(new_database())) as sepsi:
        sepsi.send(adt("A01", 1), hour=1)
        found = []
        for minutes in (29, 31):
            sepsi.set_time(START + HOUR + 60 * minutes)
            found.append(total(sepsi, "feed_quiet"))

    assert found == [0, 1]
