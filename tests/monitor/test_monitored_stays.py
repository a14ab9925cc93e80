"""Scores that read values at their own times agree live and in batch, as the window rolls."""

from random import Random

from tests.support.parity import assert_same_hours, server_file_scores


def test_variability_and_a_childs_oxygenation(sepsi, tmp_path):
    random = Random(0)
    sepsi.admit("adult")
    sepsi.admit("child", born="2025-06-01")
    for until in range(10, 131, 10):
        for hour in range(until - 10, until):
            for moment in (hour + 0.3, hour + 0.8)[: random.choice([0, 1, 2, 2])]:
                swings = {name: random.randint(90, 130) for name in ("pulse", "systolic")}
                sepsi.chart("adult", moment, breathing=random.randint(12, 25), **swings)
            sepsi.observe("child", hour + 0.5, "59408-5", random.randint(85, 100), "%")
            if random.random() < 0.2:
                sepsi.observe("child", hour + 0.7, "3150-0", random.choice([30, 60]), "%")
                sepsi.observe("child", hour + 0.7, "20077-4", 5, "cm[H2O]")
        sepsi.cycle(until)

    written = server_file_scores(sepsi.store, tmp_path)
    for name in ("adult", "child"):
        assert_same_hours(sepsi.history(name), written[name])
    assert len(set(sepsi.values("adult", "variability"))) > 50
    assert {0, 2} <= set(sepsi.values("child", "phoenix"))
    assert sepsi.history("adult")[2]["scores"]["variability"]["reason"] == "too_little_data"
    assert sepsi.events("variability") == sepsi.events("can_sofa_model") == []
