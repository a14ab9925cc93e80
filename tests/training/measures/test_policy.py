"""`evaluate` and `calibrate` run the policy that `sepsi score` and the service run."""

import json

import numpy as np
import pandas as pd
import pytest

from sepsi.errors import InputError
from sepsi.risk.model import Model
from sepsi.simulator import resources
from tests.support.charts import observed, stay
from tests.support.cohorts import VITALS, write_ndjson

PULSE, PRESSURE = "8867-4", "8480-6"


def ward_stay(number, random, hours=60, class_code="IMP", **person):
    """Charted every 4 hours for 40 and then no more. Every fourth stay falls into shock."""
    own = {"patient": f"p{number}", "encounter": f"e{number}"}
    items = [
        resources.patient(own["patient"], **person),
        stay(0, hours, own["encounter"], own["patient"], class_code=class_code),
    ]
    for hour in range(0, min(hours, 40) + 1, 4):
        shock = {PULSE: 125, PRESSURE: 80} if number % 4 == 0 and hour in (0, 24) else {}
        for code, (usual, unit) in VITALS.items():
            value = shock.get(code, usual * random.normal(1, 0.01 if unit == "Cel" else 0.1))
            items.append(observed(code, round(value, 1), unit, hour, **own))
    return items


def write_ward(folder, count, **details):
    random = np.random.default_rng(4)
    return write_ndjson(
        folder / "ward.ndjson", *(ward_stay(n, random, **details) for n in range(count))
    )


@pytest.fixture(scope="module")
def ward(tmp_path_factory):
    """The first 20 have a label, and those of them in shock an onset in hour 2."""
    folder = tmp_path_factory.mktemp("ward")
    rows = (f"e{n},1,2" if n % 4 == 0 else f"e{n},0," for n in range(20))
    (folder / "labels.csv").write_text("\n".join(["encounter,sepsis,onset", *rows]))
    return write_ward(folder, 40), "--labels", folder / "labels.csv"


def evaluated(sepsi, folder, *arguments, model="sepsi_plus"):
    sepsi("evaluate", *arguments, "--model", model, "-o", folder / "report.html")
    return json.loads((folder / "report.json").read_text())


def scored(sepsi, folder, path, model):
    """The pages, the monitored hours and the table."""
    sepsi("score", path, "--model", model, "-o", folder / "scores.csv")
    table = pd.read_csv(folder / "scores.csv")
    return table.page.sum(), table.status.isin(["ok", "limited"]).sum(), table


def test_calibrate_evaluate_and_score_agree_on_workload(sepsi, ward, tmp_path):
    folder = tmp_path / "model"
    printed = sepsi(
        "calibrate", *ward, "--model", "sepsi_plus", "--alerts-per-100-days", 35, "-o", folder
    )
    card = Model.load(folder).card
    pages, hours, table = scored(sepsi, tmp_path, ward[0], folder)
    assert hours == 40 * 52  # the last set, of hour 40, is stale from hour 52
    assert 28 <= pages <= 30  # the budget comes to 30.3
    assert table[table.page == 1].triggers.str.contains("shock").sum() >= 10
    assert set(table.triggers.dropna().str.split().sum()) >= {"model"}

    rows = {row["budget"]: row for row in card.trained_on["calibration"]["budgets"]}
    found = evaluated(sepsi, tmp_path, *ward, model=folder)["policy"]["settings"]["ward"]
    assert found["pages_per_100_days"]["value"] == pytest.approx(2400 * pages / hours)
    assert rows["35 (chosen)"]["pages_per_100_days"] == round(2400 * pages / hours, 4)
    assert f"it gives {2400 * pages / hours:.2f}" in printed
    assert rows["Rules alone"]["caught"] == found["septic_stays_high"]["count"] == 5
    for text in (printed, (folder / "README.md").read_text()):
        assert "Rules alone" in text
        assert "100.0% (5 of 5)" in text

    high = set(table[table.alert == "high"].encounter)
    assert found["other_stays_high"]["count"] == len(high & {f"e{n}" for n in range(20) if n % 4})
    lower = evaluated(sepsi, tmp_path, ward[0], "--threshold", card.threshold - 1e-6, model=folder)
    assert lower["policy"]["settings"]["all"]["pages_per_100_days"]["value"] > 35


def test_a_budget_that_the_rules_exceed_writes_no_model(sepsi, ward, tmp_path):
    command = ("calibrate", *ward, "--model", "sepsi_plus", "-o", tmp_path / "model")
    with pytest.raises(InputError, match=r"rules alone exceed.*shock_hypotension \(100%\)"):
        sepsi(*command, "--alerts-per-100-days", 5)
    with pytest.raises(InputError, match="smaller one"):
        sepsi(*command, "--alerts-per-100-days", 5000)
    assert not (tmp_path / "model").exists()

    site = tmp_path / "site.toml"
    site.write_text(
        "[thresholds]\nsepsi_plus = 0.000001\n"
        '[policy.triggers]\nshock_hypotension.priority = "review"\n'
        'shock_repeated_hypotension.priority = "review"\nnews2_high.priority = "review"'
    )
    printed = sepsi(*command, "--alerts-per-100-days", 5, "--site", site)
    assert "it gives 4.62" in printed  # 4 pages in 2,080 hours
    assert "Remove it to use the new one" in printed


def test_the_budget_of_a_model_that_cannot_lead_is_of_its_own_alerts(sepsi, tmp_path):
    path = write_ward(tmp_path, 12, birth_date="2010-01-01")
    (tmp_path / "labels.csv").write_text("encounter,sepsis,onset\ne0,1,2\ne1,0,")
    data, folder = (path, "--labels", tmp_path / "labels.csv"), tmp_path / "model"
    printed = sepsi(
        "calibrate", *data, "--model", "can_sofa_model", "--alerts-per-100-days", 20, "-o", folder
    )
    results = evaluated(sepsi, tmp_path, *data, model=folder)
    own = results["hourly"]["scores"]["can_sofa_model"]["alerts_per_100_days"]["value"]
    assert 0 < own <= 20
    assert f"20 alerts per 100 patient-days; on the calibration data it gives {own:.2f}" in printed
    assert not results["policy"]["model_leads"]


@pytest.mark.parametrize(
    ("details", "options"),
    [({}, ()), ({"birth_date": "2010-01-01"}, ("--population", "children"))],
)
def test_unlabelled_visits_of_one_hour_give_a_workload(details, options, sepsi, tmp_path):
    path = write_ward(tmp_path, 8, hours=0, class_code="EMER", **details)
    (tmp_path / "site.toml").write_text('[policy.triggers]\nmodel.priority = "off"')
    with_site = (*options, "--site", tmp_path / "site.toml")
    results = evaluated(sepsi, tmp_path, path, *with_site)
    assert "only workload is measured" in results["warnings"][0]
    assert results["same_hour_auroc"] is results["hourly"] is None
    assert list(results["policy"]["settings"]) == ["all", "emergency"]
    pages = results["policy"]["settings"]["emergency"]["pages_per_100_stays"]
    sepsi("score", path, "--site", tmp_path / "site.toml", "-o", tmp_path / "scores.csv")
    assert (pages["count"], pages["of"]) == (pd.read_csv(tmp_path / "scores.csv").page.sum(), 8)
    assert pages["count"] == 2 or options
    assert "nan" not in (tmp_path / "report.html").read_text().split("</style>")[1].split()


def test_children_alone_are_refused_with_the_option_that_takes_them(sepsi, tmp_path):
    with pytest.raises(InputError, match="--population"):
        evaluated(sepsi, tmp_path, write_ward(tmp_path, 2, birth_date="2010-01-01"))
