"""The Prometheus rules, run by promtool on made-up histories. A sample is 5 minutes."""

import json

import pytest

from tests.operations.chart import example
from tests.operations.files import DOCKER, alert_names, rules
from tests.operations.programs import needs, output_of, unit_test

pytestmark = needs("promtool")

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


def raised(*spans, priority="high", change="raised"):
    labels = {"score": "lead", "priority": priority, "change": change, **NORTH}
    return replicas("sepsi_alerts_total", counter(*spans), **labels)


def counted(name, *spans, **labels):
    return replicas(f"sepsi_{name}_total", counter(*spans), **labels, **NORTH)


def messages(**hourly):
    return [s for how, n in hourly.items() for s in counted("messages", (n, DAY), outcome=how)]


def pending(values):
    return replicas("sepsi_messages_kept", values, state="pending", **NORTH)


def unused(taken, **hourly):
    return counted("observations_taken", (taken, DAY)) + [
        series
        for reason, rate in hourly.items()
        for series in counted("observations_rejected", (rate, DAY), reason=reason)
    ]


def readable(kind, *spans):
    return replicas("sepsi_treatment_readable", held(*spans), kind=kind, **NORTH)


def answers(*spans, silent=0):
    return [
        *replicas("sepsi_alert_acknowledge_seconds_count", counter(*spans)),
        *replicas("sepsi_silent_mode", held((silent, 2 * DAY))),
    ]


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
            {"10m": [], "20m": [{"instance": name} for name in "bc"]},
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
    "SepsiDeliveryAbandoned": [
        (
            "one is given up, while another target only retries",
            replicas("sepsi_deliveries_total", "0x11 1x24", target="pager", outcome="abandoned")
            + replicas("sepsi_deliveries_total", "0+1x36", target="ehr", outcome="failed"),
            {"55m": [], "65m": [{"target": "pager"}], "130m": []},
        ),
    ],
    "SepsiFeedQuiet": [
        ("quiet", replicas("sepsi_feed_quiet", "0x11 1x12", **NORTH), {"55m": [], "70m": [NORTH]}),
    ],
    "SepsiMessagesWaiting": [
        ("nothing is applied", pending("0x5 3x12") + messages(accepted=0), {"40m": [NORTH]}),
        ("nothing ever was", pending("3x12"), {"10m": [NORTH]}),
        (
            "it falls behind",
            pending("0+200x12") + messages(accepted=900),
            {"25m": [], "40m": [NORTH]},
        ),
        ("a busy feed", pending("3x12") + messages(accepted=900), {"40m": []}),
        ("an idle feed", pending("0x12") + messages(accepted=0), {"40m": []}),
    ],
    "SepsiMessagesRefused": [
        ("2 in 100", messages(accepted=980, refused=20), {"90m": [NORTH]}),
        ("1 in 200", messages(accepted=1990, refused=10), {"90m": []}),
        ("three in a quiet hour", messages(accepted=10, refused=3), {"90m": []}),
    ],
    "SepsiValuesUnused": [
        (
            "a unit has changed; unmapped codes and a few slips do not count",
            unused(1000, unknown_unit=100, unmapped_code=5000, implausible=10),
            {"7h": [NORTH | {"reason": "unknown_unit"}]},
        ),
        ("none is taken", unused(0, no_time_zone=9), {"7h": [NORTH | {"reason": "no_time_zone"}]}),
        ("twelve slips on a small unit", unused(10, implausible=2), {"7h": []}),
    ],
    "SepsiTreatmentUnreadable": [
        (
            "doses go; cultures never came, and fluids fail for one cycle",
            readable("doses", (1, DAY), (0, DAY))
            + readable("cultures", (0, 2 * DAY))
            + readable("fluids", (1, DAY + HOUR), (0, HOUR), (1, DAY)),
            {"24h": [], "1555m": [NORTH | {"kind": "doses"}]},
        ),
    ],
    "SepsiAnswersStopped": [
        (
            "alerts go on",
            raised((3, 2 * DAY)) + answers((3, DAY), (0, DAY)),
            {"35h": [], "38h": [{}]},
        ),
        ("alerts stop too", raised((3, DAY), (0, DAY)) + answers((3, DAY), (0, DAY)), {"38h": []}),
        ("silent", raised((3, 2 * DAY)) + answers((3, DAY), (0, DAY), silent=1), {"38h": []}),
        ("a site that does not answer", raised((3, DAY)) + answers((0, DAY)), {"20h": []}),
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
        (
            "alerts for review that become high",
            raised((4, DAY), change="worsened") + stays(ok="100x288"),
            {"6h": [NORTH]},
        ),
        (
            "on replicas that are replaced every three hours",
            [
                one("sepsi_alerts_total", values, name, priority="high", change="raised", **NORTH)
                for name, values in (("a", "0+0.25x35 stale"), ("b", "_x36 9+0.25x48"))
            ]
            + stays(ok="100x288"),
            {"6h": [NORTH]},
        ),
        ("a steady first day", raised((4, DAY)) + stays(ok="900x288"), {"7h": [], "12h": []}),
        ("a flood on the first day", raised((4, DAY)) + stays(ok="100x288"), {"6h": [NORTH]}),
    ],
    "SepsiAlertsStopped": [
        ("24 a day, then none", raised((1, DAY), (0, 2 * DAY)), {"46h": [], "50h": [NORTH]}),
        ("2 a day, then none", raised((1 / 12, DAY), (0, 2 * DAY)), {"50h": []}),
    ],
}


def expectation(rule, time, alerts):
    firing = f'ALERTS{{alertname="{rule}", alertstate="firing"}}'
    return {
        "expr": f"count without (alertname, alertstate, severity, job, namespace) ({firing})",
        "eval_time": time,
        "exp_samples": [
            {"labels": "{" + ",".join(f'{k}="{v}"' for k, v in labels.items()) + "}", "value": 1}
            for labels in alerts
        ],
    }


def replay(rule, among, cases, folder):
    tests = [
        {
            "name": name,
            "interval": "5m",
            "input_series": series,
            "promql_expr_test": [expectation(rule, *each) for each in expected.items()],
        }
        for name, series, expected in cases
    ]
    # Days of history are slow to replay, so the rules that it does not need are left out.
    [alert] = [each for each in among if each.get("alert") == rule]
    needed = [*(each for each in among if each.get("record", "?") in alert["expr"]), alert]
    (folder / "rules.json").write_text(json.dumps({"groups": [{"name": rule, "rules": needed}]}))
    unit_test(folder, tests, rule_files=["rules.json"], evaluation_interval="5m")


@pytest.mark.parametrize("rule", alert_names())
def test_a_rule_fires_when_it_should_and_not_otherwise(rule, tmp_path):
    replay(rule, rules(), CASES[rule], tmp_path)


@needs("helm")
@pytest.mark.parametrize("rule", alert_names())
def test_a_rule_of_the_chart_sees_only_its_own_release(rule, tmp_path):
    def of(job, series):
        return [s | {"series": s["series"].replace('"sepsi"', f'"{job}"', 1)} for s in series]

    (name, series, expected), *others = CASES[rule]
    # The other cases, among them the healthy ones, stand for further releases.
    noise = [each for at, case in enumerate(others) for each in of(f"test/sepsi-{at}", case[1])]
    installed = rules(example()["PrometheusRule/sepsi"]["spec"])
    replay(rule, installed, [(name, of("ward/sepsi", series) + noise, expected)], tmp_path)


def test_the_prometheus_configuration_is_valid():
    output_of("promtool", "check", "config", DOCKER / "prometheus" / "prometheus.yml")
