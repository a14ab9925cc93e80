"""`sepsi models` against a running service, and what the service says of its models' inputs."""

import shutil

import msgspec
import numpy as np
import pytest
from prometheus_client.parser import text_string_to_metric_families
from typer.testing import CliRunner

from sepsi.cli.main import app
from sepsi.errors import ConflictError, ModelError, NotFoundError
from sepsi.monitor.gauges import stability_index
from sepsi.risk.card import InputRange
from sepsi.risk.model import Model
from sepsi.runtime.bundled import bundled

NAME = "sepsi_plus"
SHIPPED = Model.load(bundled("models") / NAME).card
EAGER = 1e-6  # a threshold that every patient reaches


@pytest.fixture
def models(sepsi):
    def run(*arguments):
        runner = CliRunner(env={"SEPSI_DATABASE_URL": sepsi.address, "COLUMNS": "200"})
        result = runner.invoke(app, ["models", *map(str, arguments)], catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result.output

    return run


@pytest.fixture
def folder(tmp_path_factory):
    """The shipped model with another card."""

    def write(**changes):
        path = tmp_path_factory.mktemp("model")
        shutil.copy(bundled("models") / NAME / "model.ubj", path)
        card = msgspec.structs.replace(SHIPPED, **{"version": "ours", "settings": {}} | changes)
        (path / "card.json").write_bytes(msgspec.json.encode(card))
        return path

    return write


def roles(models):
    rows = [
        line.split()
        for line in models("list").splitlines()
        if f"{NAME}@" in line and " is " not in line
    ]
    return sorted((row[0].partition("@")[2], row[1]) for row in rows)


def next_hour(sepsi, hour):
    sepsi.chart("a", hour - 0.5)
    sepsi.cycle(hour)
    return sepsi.history("a")[-1]["scores"]


def test_a_shadow_is_stored_but_alerts_no_one(sepsi, models, folder):
    sepsi.admit("a", 0.1)
    assert f"{NAME}@ours" not in next_hour(sepsi, 1)

    models("shadow", folder(threshold=EAGER))
    scores = next_hour(sepsi, 2)

    shadow = scores[f"{NAME}@ours"]
    assert (shadow["shadow"], shadow["version"], shadow["above_threshold"]) == (True, "ours", True)
    assert shadow["value"] == scores[NAME]["value"]
    assert sepsi.events() == []
    assert dict(roles(models)) == {SHIPPED.version: "active", "ours": "shadow"}

    models("shadow", f"{NAME}@ours", "--stop")
    assert f"{NAME}@ours" not in next_hour(sepsi, 3)
    assert f"{NAME}@ours" in sepsi.history("a")[1]["scores"]


def test_promotions_are_undone_in_turn_and_each_hour_names_its_version(sepsi, models, folder):
    sepsi.admit("a", 0.1)
    steps = [
        ("list",),
        ("promote", folder(version="first")),
        ("promote", folder(version="second", threshold=EAGER)),
        ("rollback", NAME),
        ("rollback", NAME),
    ]
    for hour, step in enumerate(steps, 1):
        models(*step)
        next_hour(sepsi, hour)

    versions = [hour["scores"][NAME]["version"] for hour in sepsi.history("a")]
    assert versions == [SHIPPED.version, "first", "second", "first", SHIPPED.version]
    raised = [event["alert"] for event in sepsi.events() if event["change"] == "raised"]
    assert [(alert["score"], alert["priority"]) for alert in raised] == [(NAME, "high")]
    with pytest.raises(NotFoundError, match="nothing to roll back"):
        models("rollback", NAME)


def test_the_shipped_model_can_shadow_its_successor(sepsi, models, folder):
    sepsi.admit("a", 0.1)
    models("promote", folder())
    models("shadow", f"{NAME}@{SHIPPED.version}")

    scores = next_hour(sepsi, 1)

    assert scores[NAME]["version"] == "ours"
    assert scores[f"{NAME}@{SHIPPED.version}"]["shadow"]
    with pytest.raises(ModelError, match="in force"):
        models("shadow", f"{NAME}@ours")


def test_a_bad_model_is_refused(models, folder):
    for changes, error, message in [
        ({"checksum": "0" * 64}, ModelError, "checksum"),
        ({"features": [*SHIPPED.features[1:], "new"]}, ModelError, "features new"),
        ({"threshold": 13.0}, ModelError, "between 0 and 1"),
        ({"name": "sofa"}, ModelError, "rule-based"),
        ({"version": SHIPPED.version, "threshold": 0.5}, ConflictError, "different model"),
    ]:
        for command in ("shadow", "promote"):
            with pytest.raises(error, match=message):
                models(command, folder(**changes))
    assert roles(models) == [(SHIPPED.version, "active")]


def test_the_list_gives_the_thresholds_in_force_by_care_setting(models, tmp_path):
    (site := tmp_path / "site.toml").write_text(f"[thresholds]\n{NAME} = 0.5")
    ward = SHIPPED.settings["ward"]
    for options, high in (((), ward.high), (("--site", site), 0.5)):
        rows = [line.split() for line in models("list", *options).splitlines()]
        assert [NAME, "ward", f"{high:.4g}", f"{ward.review:.4g}"] in rows


def test_an_unreliable_model_needs_force(models, folder):
    unreliable = folder(reliable=False)
    with pytest.raises(ModelError, match="--force"):
        models("promote", unreliable)
    models("promote", unreliable, "--force")
    assert dict(roles(models)) == {SHIPPED.version: "idle", "ours": "active"}


def test_a_damaged_model_does_not_stop_the_scoring_and_is_reported(sepsi, models, folder):
    models("promote", folder(version="promoted"))
    models("shadow", folder(version="shadowed"))
    sepsi.db.execute("UPDATE models SET weights = 'damaged'")
    sepsi.admit("a", 0.1)

    assert next_hour(sepsi, 1)[NAME]["version"] == SHIPPED.version
    assert dict(roles(models)) == {
        SHIPPED.version: "active",
        "promoted": "refused",
        "shadowed": "refused",
    }
    assert "checksum. It is promoted, but the shipped model scores in its place" in models("list")
    refused = sepsi.get("/readyz")["refused_models"]
    assert [(each["version"], each["role"], each["stand_in"]) for each in refused] == [
        ("promoted", "active", SHIPPED.version),
        ("shadowed", "shadow", None),
    ]
    assert 'sepsi_models_refused{role="active"} 1.0' in sepsi.api.get("/metrics").text

    assert "no longer" in models("shadow", f"{NAME}@shadowed", "--stop")
    models("rollback", NAME)
    assert sepsi.get("/readyz")["refused_models"] == []
    assert 'sepsi_models_refused{role="active"} 0.0' in sepsi.api.get("/metrics").text


def test_a_value_unlike_the_training_data_is_marked(sepsi):
    sepsi.admit("a", 0.1)
    sepsi.chart("a", 0.5, pulse=260)
    sepsi.cycle(1)

    inputs = sepsi.history("a")[-1]["inputs"]
    marked = [name for name, each in inputs.items() if "unusual" in each.get("flags", ())]
    assert marked == ["heart_rate"]


def test_drift_and_missingness_reach_prometheus(sepsi):
    typical = np.interp(np.arange(40) / 4, np.arange(0.5, 9), SHIPPED.inputs["heart_rate"].deciles)
    for bed, pulse in enumerate(typical + np.linspace(-0.9, 0.9, 40)):
        sepsi.admit(f"bed-{bed}", 0.1)
        sepsi.chart(f"bed-{bed}", 0.5, pulse=round(float(pulse), 1), celsius=39.5)
        if bed < 10:
            sepsi.observe(f"bed-{bed}", 0.5, "2524-7", 1.5, "mmol/L")
    sepsi.cycle(1)

    gauges = {
        (sample.name, sample.labels["signal"]): sample.value
        for family in text_string_to_metric_families(sepsi.api.get("/metrics").text)
        for sample in family.samples
        if sample.labels.get("model") == NAME
    }
    assert gauges["sepsi_input_drift", "heart_rate"] < 0.1
    assert gauges["sepsi_input_drift", "temperature"] > 1
    assert ("sepsi_input_drift", "lactate") not in gauges  # too few values to say
    assert gauges["sepsi_input_missing_ratio", "lactate"] == 0.75
    assert 0.5 < gauges["sepsi_input_training_missing_ratio", "lactate"] < 0.9


def test_the_stability_index_is_the_textbooks_less_chance():
    usual = InputRange([0.0] * 9, [0.5, *[0] * 8, 0.5], -1, 1, 0)
    shifted = np.repeat([-1.0, 1.0], [8000, 2000])
    expected = (0.8 - 0.5) * np.log(0.8 / 0.5) + (0.2 - 0.5) * np.log(0.2 / 0.5)
    assert stability_index(shifted, usual) == pytest.approx(expected, abs=1e-3)

    uniform = InputRange((np.arange(1, 10) / 10).tolist(), [0.1] * 10, 0, 1, 0)
    wards = np.random.default_rng(0).random((200, 30))
    assert np.mean([stability_index(ward, uniform) > 0.25 for ward in wards]) < 0.05
