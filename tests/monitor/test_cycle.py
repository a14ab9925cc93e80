"""The cycle from FHIR server to REST. qSOFA is 0 for WELL, and 2 for SEPTIC (no GCS is charted)."""

import pytest

from tests.support.deployment import HOUR, SEPTIC, START


def test_a_stay_is_scored_from_admission_to_the_hour_in_progress(sepsi):
    sepsi.admit("a", 0.5)
    sepsi.chart("a", 1.5)
    sepsi.chart("a", 3.2, SEPTIC)
    sepsi.cycle(3.5)

    hours = sepsi.history("a")
    assert [hour["time"][11:16] for hour in hours] == ["01:00", "02:00", "03:00", "04:00"]
    assert [hour["status"] for hour in hours] == ["withheld", "ok", "ok", "ok"]
    assert [hour["final"] for hour in hours] == [True, True, True, False]
    assert sepsi.values("a", "qsofa") == [None, 0, 0, 2]
    assert hours[0]["scores"]["sofa"]["reason"] == "no_vital_signs"
    assert hours[2]["inputs"]["heart_rate"] == {
        "value": 72,
        "unit": "/min",
        "measured_at": "2027-01-01T01:30:00Z",
        "age_hours": 1.5,
    }
    assert hours[3]["scores"]["qsofa"]["missing"] == ["mentation"]


def test_repeating_a_cycle_changes_nothing(sepsi):
    sepsi.admit("a")
    sepsi.chart("a", 0.5, SEPTIC)
    sepsi.cycle(0.6)
    before = sepsi.history("a"), sepsi.events()

    again = sepsi.cycle(0.6)

    assert (again.values_taken, again.hours_scored, again.alerts_raised) == (0, 0, 0)
    assert (sepsi.history("a"), sepsi.events()) == before


def test_an_episode_makes_one_alert_and_ends_after_six_quiet_hours(sepsi):
    sepsi.admit("a")
    sick_hours = {2, 3, 5, 8}  # it hovers
    for hour in range(1, 15):
        sepsi.chart("a", hour - 0.5, *[SEPTIC] * (hour in sick_hours))
        sepsi.cycle(hour)
    assert sepsi.changes("qsofa") == [("a", "raised")]

    sepsi.cycle(15)

    raised, resolved = sepsi.events("qsofa")
    assert (resolved["change"], resolved["detail"]) == ("resolved", {"reason": "below_threshold"})
    assert (raised["alert"]["time"], raised["alert"]["priority"]) == (
        "2027-01-01T02:00:00Z",
        "info",
    )
    assert resolved["alert"]["evidence"]["inputs"]["heart_rate"]["value"] == 134

    sepsi.chart("a", 15.5, SEPTIC)
    sepsi.cycle(16)
    assert sepsi.changes("qsofa")[2:] == [("a", "raised")]


def test_a_rise_in_sofa_stays_open_while_the_score_stays_up(sepsi):
    sepsi.admit("a")
    sepsi.chart("a", 0)
    sepsi.cycle(4)
    sepsi.observe("a", 4.5, "777-3", 90, "10*9/L")  # platelets under 100: 2 points
    sepsi.cycle(5)
    sepsi.cycle(30)
    assert sepsi.changes("sofa") == [("a", "raised")]

    sepsi.observe("a", 30.5, "777-3", 15, "10*9/L")  # under 20: 4 points
    sepsi.cycle(31)

    assert sepsi.changes("sofa") == [("a", "raised"), ("a", "worsened")]


def test_backfill_raises_alerts_for_the_present_state_only(sepsi):
    sepsi.admit("recovered")
    sepsi.chart("recovered", 40, SEPTIC)
    sepsi.chart("recovered", 47)
    sepsi.admit("sick")
    sepsi.chart("sick", 1, SEPTIC)
    sepsi.chart("sick", 10)
    sepsi.chart("sick", 45, SEPTIC)

    sepsi.cycle(48)

    assert sepsi.changes("qsofa") == [("sick", "raised")]


def test_missed_hours_are_caught_up_with_their_alerts(sepsi):
    sepsi.admit("a")
    sepsi.chart("a", 0)
    sepsi.cycle(1)
    sepsi.chart("a", 3, SEPTIC)
    sepsi.chart("a", 5)
    sepsi.admit("came-and-went", 4)
    sepsi.chart("came-and-went", 5, SEPTIC)
    sepsi.discharge("came-and-went", 9)

    sepsi.cycle(40)

    assert sepsi.values("a", "qsofa") == [0, 0, 0, 2, 2] + [0] * 36
    assert sorted(sepsi.changes("qsofa")) == [
        (name, change) for name in ("a", "came-and-went") for change in ("raised", "resolved")
    ]


def test_a_discharge_closes_the_stay_and_its_alerts(sepsi):
    sepsi.admit("a")
    sepsi.chart("a", 0.5, SEPTIC)
    sepsi.cycle(1)
    sepsi.cycle(6)
    sepsi.discharge("a", 3.5)

    sepsi.cycle(7)

    assert sepsi.get("/v1/scores")["items"] == []
    assert [hour["hour"] for hour in sepsi.history("a")] == [0, 1, 2, 3, 4]
    assert sepsi.events("qsofa")[-1]["detail"] == {"reason": "discharged"}


def test_a_readmission_starts_clean(sepsi):
    sepsi.admit("first", patient="p")
    sepsi.chart("first", 1, SEPTIC)
    sepsi.cycle(2)
    sepsi.discharge("first", 3)
    sepsi.admit("second", 5, patient="p")

    sepsi.cycle(6)

    assert [hour["inputs"] for hour in sepsi.history("second")] == [{}, {}]
    stays = [hour["encounter"] for hour in sepsi.get("/v1/patients/p/scores")["items"]]
    assert stays == ["second"] * 2 + ["first"] * 4


@pytest.mark.parametrize("status", ["entered-in-error", "corrected"])
def test_a_correction_rescores_and_retracts(sepsi, status):
    sepsi.admit("a")
    sepsi.chart("a", 0, systolic=95)
    sepsi.cycle(1)
    typo = sepsi.observe("a", 1.5, "9279-1", 41, "/min")
    sepsi.cycle(3)
    assert sepsi.values("a", "qsofa") == [1, 1, 2, 2]

    sepsi.store.put(typo | {"status": status, "valueQuantity": {"value": 14, "code": "/min"}})
    sepsi.cycle(4)

    assert sepsi.values("a", "qsofa") == [1] * 5
    raised, retracted = sepsi.events("qsofa")
    assert (retracted["change"], retracted["alert"]["id"]) == ("retracted", raised["alert"]["id"])
    assert retracted["alert"]["evidence"]["inputs"]["respiratory_rate"]["value"] == 41


def test_a_better_reading_in_the_same_hour_does_not_retract(sepsi):
    sepsi.admit("a")
    sepsi.chart("a", 0.2, SEPTIC)
    sepsi.cycle(0.3)
    sepsi.chart("a", 0.7)

    sepsi.cycle(0.8)

    assert sepsi.values("a", "qsofa")[-1] == 0
    assert sepsi.changes("qsofa") == [("a", "raised")]


def test_values_are_carried_long_after_they_leave_the_window(sepsi):
    sepsi.admit("a")
    sepsi.observe("a", 1, "2160-0", 2.5, "mg/dL")
    for day in range(12):
        sepsi.chart("a", 24 * day + 1)
        sepsi.cycle(24 * day + 2)

    latest = sepsi.history("a")[-1]

    assert latest["inputs"]["creatinine"]["age_hours"] == 24 * 11 + 1
    assert latest["scores"]["sofa"]["components"]["kidneys"] == 2
    window_day = sepsi.db.execute("SELECT window_day FROM stays").fetchone()[0]
    assert window_day * 24 * HOUR >= START + 6 * 24 * HOUR


def test_an_encounter_that_is_never_closed_goes_dormant_and_can_wake(sepsi):
    sepsi.admit("a")
    sepsi.chart("a", 0.5, SEPTIC)
    sepsi.cycle(1)

    sepsi.cycle(24 * 10)

    assert [stay["encounter"] for stay in sepsi.get("/v1/scores", state="dormant")["items"]] == [
        "a"
    ]
    assert len(sepsi.history("a")) == 1 + 1 + 7 * 24
    assert sepsi.events("qsofa")[-1]["detail"] == {"reason": "dormant"}

    sepsi.chart("a", 24 * 10 + 0.5, SEPTIC)
    sepsi.cycle(24 * 10 + 1)

    assert [stay["state"] for stay in sepsi.get("/v1/scores")["items"]] == ["active"]
    assert sepsi.changes("qsofa")[-1] == ("a", "raised")
