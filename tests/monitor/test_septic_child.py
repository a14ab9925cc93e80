"""A child, from FHIR server to REST."""

from tests.support.parity import assert_same_hours, server_file_scores

WELL = {"pulse": 110, "breathing": 22, "systolic": 92, "diastolic": 55, "spo2": 97, "celsius": 37}


def test_a_septic_child_interrupts_someone(sepsi, tmp_path):
    sepsi.admit("child", born="2024-01-01")
    sepsi.admit("adult")
    sepsi.chart("child", 0.5, WELL)
    sepsi.chart("adult", 0.5)
    sepsi.cycle(1)
    assert [e for e in sepsi.events() if e["alert"]["encounter"] == "child"] == []

    sepsi.chart("child", 1.5, WELL, pulse=170, systolic=60, diastolic=30, celsius=39.5)
    sepsi.observe("child", 1.5, "2524-7", 6, "mmol/L")
    sepsi.observe("child", 1.5, "777-3", 90, "10*9/L")
    sepsi.cycle(2)

    alerts = [e["alert"] for e in sepsi.events() if e["alert"]["encounter"] == "child"]
    priorities = {alert["score"]: alert["priority"] for alert in alerts}
    assert priorities == {"phoenix": "high", "psofa": "info", "sirs": "info"}
    child, adult = (sepsi.history(name)[-1] for name in ("child", "adult"))
    assert (child["lead"], child["scores"]["phoenix"]["value"]) == ("phoenix", 3)
    assert child["scores"][adult["lead"]]["reason"] == "child"
    assert adult["scores"]["phoenix"]["reason"] == "adult"
    assert not any("unusual" in each.get("flags", []) for each in child["inputs"].values())
    assert "child" in [
        each["encounter"] for each in sepsi.get("/v1/scores", alerting=True)["items"]
    ]
    assert [each["encounter"] for each in sepsi.get("/v1/scores", min_risk=0)["items"]] == ["adult"]
    assert_same_hours(sepsi.history("child"), server_file_scores(sepsi.store, tmp_path)["child"])
