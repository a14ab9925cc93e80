"""The Prometheus rules, run by promtool on made-up histories. A sample is 5 minutes."""

import json
import shutil
import subprocess

import pytest

from tests.operations.files import DOCKER, alert_names, rules

pytestmark = pytest.mark.skipif(not shutil.which("promtool"), reason="promtool is not installed")

HOUR, DAY = 12, 288
NORTH = {"source": "north"}


def replicas(name, values, **labels):
    """The same series from each of two replicas."""
    return [one(name, values, instance, **labels) for instance in ("a", "b")]


def one(name, values, instance="a", **labels):
    pairs = ",".join(
        f'{k}="{v}"' for k, v in {"job": "sepsi", "instance": instance, **labels}.items()
    )
    return {"series": f"{name}{{{pairs}}}", "values": values}


def held(*spans):
    """Values that each last for a number of samples."""
    return " ".join(f"{value}x{samples - 1}" for value, samples in spans)


def counter(*spans):
    """A counter that rises by so much an hour, for a number of samples."""
    total, parts = 0, []
    for hourly, samples in spans:
        parts.append(f"{total:f}+{hourly / HOUR:f}x{samples - 1}")
        total += hourly / HOUR * samples
    return " ".join(parts)


def interval(minutes):
    return replicas("sepsi_cycle_interval_seconds", held((60 * minutes, DAY)))


def last_success(values, source="north"):
    return replicas("sepsi_last_success_timestamp_seconds", values, source=source)


def stays(**by_status):
    return [
        series
        for status, values in by_status.items()
        for series in replicas("sepsi_stays", values, status=status, **NORTH)
    ]


def cycles(**hourly):
    return [
        series
        for outcome, rate in hourly.items()
        for series in replicas("sepsi_cycles_total", counter((rate, DAY)), outcome=outcome, **NORTH)
    ]


def raised(*spans, priority="high"):
    labels = {"score": "lead", "priority": priority, "change": "raised", **NORTH}
    return replicas("sepsi_alerts_total", counter(*spans), **labels)


def coverage(signal, before, after):
    values = held((before, DAY), (after, DAY))
    return replicas("sepsi_signal_coverage_ratio", values, signal=signal, **NORTH)


def drift(signal, before, after):
    values = held((before, DAY), (after, DAY))
    return replicas("sepsi_input_drift", values, model="lead", signal=signal, **NORTH)


def requests(route, status, hourly):
    name = "sepsi_http_request_duration_seconds_count"
    return replicas(name, counter((hourly, DAY)), route=route, status=status)


EVERY_HOUR = held(*((3600 * hour + 1, HOUR) for hour in range(6)))
STOPS_AT_ONE = held((1, HOUR), (3600, DAY))

# For each rule: the case, its series, and at each time the labels of the alerts that fire.
CASES = {
    "SepsiDown": [
        ("both down", replicas("up", "1x11 0x12"), {"55m": [], "62m": [], "70m": [{}]}),
        ("one down", [one("up", "1x24"), one("up", "0x24", "b")], {"1h": []}),
        ("no target", [], {"10m": [{}]}),
    ],
    "SepsiReplicaDown": [
        (
            "one silent and one without its database",
            [
                *(one("up", "1x24"), one("sepsi_database_up", "1x24")),
                one("up", "0x24", "b"),
                *(one("up", "1x24", "c"), one("sepsi_database_up", "0x24", "c")),
            ],
            {"10m": [], "20m": [{"job": "sepsi", "instance": name} for name in "bc"]},
        ),
        ("all down is another rule's", replicas("up", "0x24"), {"1h": []}),
    ],
    "SepsiDatabaseUnwritable": [
        ("for all", replicas("sepsi_database_writable", "1x11 0x12"), {"55m": [], "65m": [{}]}),
    ],
    "SepsiDatabaseDown": [
        ("for all", replicas("sepsi_database_up", "1x11 0x12"), {"55m": [], "70m": [{}]}),
        (
            "for one",
            [one("sepsi_database_up", "1x24"), one("sepsi_database_up", "0x24", "b")],
            {"1h": []},
        ),
    ],
    "SepsiApiErrors": [
        ("1 in 10", requests("/v1/x", 200, 90) + requests("/v1/x", 503, 10), {"1h": [{}]}),
        ("1 in 100", requests("/v1/x", 200, 99) + requests("/v1/x", 503, 1), {"1h": []}),
        ("probes", requests("/v1/x", 200, 9) + requests("/readyz", 503, 99), {"1h": []}),
    ],
    "SepsiModelRefused": [
        ("promoted", replicas("sepsi_models_refused", "1x12", role="active"), {"10m": [{}]}),
        ("in shadow", replicas("sepsi_models_refused", "1x12", role="shadow"), {"10m": []}),
    ],
    "SepsiDeliveryStuck": [
        (
            "one target refuses, and another only needs retries",
            replicas("sepsi_delivery_lag_seconds", "0+300x12", target="pager")
            + replicas("sepsi_delivery_lag_seconds", "0 300 600 0 300 600 0", target="ehr"),
            {"10m": [], "25m": [{"target": "pager"}]},
        ),
    ],
    "SepsiNoSuccessfulCycle": [
        (
            "one source of two stops",
            interval(60) + last_success(STOPS_AT_ONE) + last_success(EVERY_HOUR, "south"),
            {"145m": [], "160m": [NORTH], "355m": [NORTH]},
        ),
        (
            "a short interval",
            interval(5) + last_success(STOPS_AT_ONE),
            {"90m": [], "105m": [NORTH]},
        ),
        ("a long interval", interval(240) + last_success(STOPS_AT_ONE), {"5h": [], "6h": [NORTH]}),
        ("never succeeded", interval(60) + last_success("0x48"), {"2h": [NORTH]}),
        (
            "service or database down",
            interval(60) + last_success("1x5 stale"),
            {"40m": [], "50m": [{}]},
        ),
    ],
    "SepsiDataLag": [
        (
            f"cycles every {minutes} minutes",
            interval(minutes) + replicas("sepsi_data_lag_seconds", "0+300x99", **NORTH),
            {f"{minutes + 240}m": [], f"{minutes + 255}m": [NORTH]},
        )
        for minutes in (5, 60)
    ],
    "SepsiFewStaysScored": [
        ("most stale", stays(ok="40x24", stale="60x24"), {"50m": [], "70m": [NORTH]}),
        ("an empty census", stays(ok="0x24", stale="0x24"), {"70m": [NORTH]}),
        (
            "dormant stays do not count",
            stays(ok="40x24", limited="20x24", stale="40x24", dormant="500x24"),
            {"70m": []},
        ),
    ],
    "SepsiCensusDropped": [
        ("to a third", stays(ok=held((90, DAY), (30, DAY))), {"24h": [], "26h": [NORTH]}),
        ("a weekend", stays(ok=held((90, DAY), (70, DAY))), {"26h": []}),
        ("a small unit", stays(ok=held((12, DAY), (3, DAY))), {"26h": []}),
    ],
    "SepsiIncompletePulls": [
        ("half", cycles(ok=0.5, incomplete=0.25, failed=0.25), {"7h": [NORTH]}),
        ("two of six, seen by two replicas", cycles(ok=4 / 6, incomplete=2 / 6), {"7h": []}),
        ("a few of many", cycles(ok=11, incomplete=1), {"7h": []}),
    ],
    "SepsiStaysFailing": [
        ("one", stays(ok="50x24", failed="0x11 1x12"), {"70m": [], "80m": [NORTH]}),
    ],
    "SepsiSignalVanished": [
        (
            "a vital sign and a laboratory result go; a rare signal and a dip do not count",
            coverage("spo2", 0.98, 0.1)
            + coverage("lactate", 0.15, 0)
            + coverage("bands", 0.03, 0)
            + coverage("wbc", 0.7, 0.4),
            {"24h": [], "26h": [NORTH | {"signal": name} for name in ("spo2", "lactate")]},
        ),
    ],
    "SepsiInputDrift": [
        (
            "a step, but not a level that was always high",
            drift("temperature", 0.1, 1.5) + drift("heart_rate", 0.9, 1.0),
            {"29h": [], "31h": [NORTH | {"model": "lead", "signal": "temperature"}]},
        ),
    ],
    "SepsiAlertSurge": [
        ("five times the usual", raised((1, DAY), (5, DAY)), {"24h": [], "30h": [NORTH]}),
        ("twice the usual", raised((2, DAY), (4, DAY)), {"30h": []}),
        ("six alerts, seen by two replicas", raised((0.1, DAY), (1, DAY)), {"30h": []}),
        ("alerts that interrupt no one", raised((1, DAY), (9, DAY), priority="info"), {"30h": []}),
        ("a steady first day", raised((4, DAY)) + stays(ok="900x288"), {"7h": [], "12h": []}),
        ("a flood on the first day", raised((4, DAY)) + stays(ok="100x288"), {"6h": [NORTH]}),
    ],
    "SepsiAlertsStopped": [
        ("24 a day, then none", raised((1, DAY), (0, 2 * DAY)), {"46h": [], "50h": [NORTH]}),
        ("2 a day, then none", raised((1 / 12, DAY), (0, 2 * DAY)), {"50h": []}),
    ],
}


def promtool(*arguments):
    done = subprocess.run(["promtool", *arguments], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr


def expectation(rule, time, alerts):
    firing = f'ALERTS{{alertname="{rule}", alertstate="firing"}}'
    return {
        "expr": f"count without (alertname, alertstate, severity) ({firing})",
        "eval_time": time,
        "exp_samples": [
            {"labels": "{" + ",".join(f'{k}="{v}"' for k, v in labels.items()) + "}", "value": 1}
            for labels in alerts
        ],
    }


@pytest.mark.parametrize("rule", alert_names())
def test_a_rule_fires_when_it_should_and_not_otherwise(rule, tmp_path):
    tests = [
        {
            "name": name,
            "interval": "5m",
            "input_series": series,
            "promql_expr_test": [expectation(rule, *each) for each in expected.items()],
        }
        for name, series, expected in CASES[rule]
    ]
    # Days of history are slow to replay, so the other alerts are left out.
    needed = [each for each in rules() if each.get("alert", rule) == rule]
    (tmp_path / "rules.json").write_text(json.dumps({"groups": [{"name": rule, "rules": needed}]}))
    suite = tmp_path / "suite.json"
    suite.write_text(
        json.dumps({"rule_files": ["rules.json"], "evaluation_interval": "5m", "tests": tests})
    )
    promtool("test", "rules", suite)


def test_the_prometheus_configuration_is_valid():
    promtool("check", "config", DOCKER / "prometheus" / "prometheus.yml")
