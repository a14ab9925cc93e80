"""`sepsi train --arrivals`, on made-up visits. They test logic, and say nothing about accuracy."""

import gzip

import numpy as np
import pandas as pd
import pytest

from sepsi.errors import InputError
from sepsi.risk.card import Calibration
from sepsi.risk.features.feature import tabulate
from sepsi.risk.features.plus_2 import plus_2_features
from sepsi.risk.model import Model
from sepsi.training.arrivals.curves import fit_curves
from sepsi.training.arrivals.visits import read_visits
from sepsi.training.recipes import plus
from tests.support.cohorts import fhir_stay, write_ndjson


def visits(size=6000):
    """The log-odds of sepsis rise by 0.05 with each year of age, and nothing else tells."""
    random = np.random.default_rng(0)
    age = random.integers(18, 96, size)
    return pd.DataFrame(
        {
            "year": np.where(np.arange(size) < size * 0.75, 2018, 2019),
            "age": age,
            "sex": random.choice(["female", "male"], size),
            "temperature": random.normal(36.9, 0.3, size),
            "heart_rate": random.normal(80, 8, size),
            "respiratory_rate": random.normal(16, 1.5, size),
            "systolic_bp": random.normal(130, 8, size),
            "diastolic_bp": random.normal(78, 5, size),
            "spo2": random.uniform(96, 100, size),
            "sepsis": 1 * (random.random(size) < 1 / (1 + np.exp(5 - 0.05 * age))),
        }
    ).round(1)


def saved(table, folder, name="visits.csv", **options):
    table.to_csv(folder / name, index=False, **options)
    return folder / name


def test_the_curves_recover_a_known_effect_through_the_calibration(tmp_path):
    data = read_visits(saved(visits(12_000).drop(columns="year"), tmp_path)).fitting
    table, offset = tabulate(plus_2_features, data.hours), np.full(len(data.hours), -1.0)
    doubled = Calibration(slope=2, intercept=1)

    arrivals = fit_curves(table, offset, data.septic, doubled)

    log_odds = doubled.log_odds(offset + arrivals.margin(table, data.hours.setting))
    assert np.abs(log_odds - (0.05 * data.hours.age_at_admission - 5)).mean() < 0.15


def test_the_latest_year_is_held_out_and_gives_only_results(sepsi, stays, tmp_path, monkeypatch):
    monkeypatch.setattr(plus, "TREES", 20)
    table, cards = visits(), []
    other_last_year = table.assign(sepsis=table.sepsis.where(table.year == 2018, 1 - table.sepsis))
    for name, each in (("a", table), ("b", other_last_year)):
        sepsi("train", stays, "--arrivals", saved(each, tmp_path), "-o", tmp_path / name)
        cards.append(Model.load(tmp_path / name).card)
    card, fitted = cards[0], read_visits(saved(table, tmp_path)).fitting
    risk = Model.load(tmp_path / "a").predict(fitted.hours).round(6)[~fitted.septic]

    assert card.version == cards[1].version
    assert card.settings["emergency"].results["septic"] == table.sepsis[table.year == 2019].sum()
    assert [(risk >= each).mean() for each in card.thresholds_for("emergency", None)] == (
        pytest.approx([0.023, 0.095], abs=0.002)
    )
    assert [name for name, own in card.settings.items() if not own.validated] == ["ward"]
    assert "Ward (**unvalidated**)" in (tmp_path / "a/README.md").read_text()


def test_a_sites_own_model_has_one_threshold(sepsi, stays, tmp_path, monkeypatch):
    monkeypatch.setattr(plus, "TREES", 20)
    sepsi("train", stays, "-o", tmp_path)
    card = Model.load(tmp_path).card

    assert card.thresholds_for("ward", None) == (card.threshold, None)
    assert "lactate" in card.never_saw
    assert "latest_lactate" not in card.features


def test_only_adults_with_a_vital_sign_count_however_the_table_is_saved(tmp_path):
    table = visits()
    table.loc[0, "age"] = 17
    table.loc[1, "temperature":"spo2"] = np.nan
    clean = read_visits(saved(table, tmp_path, "visits.csv.gz")).fitting
    other = read_visits(saved(table.rename(columns=str.upper), tmp_path, sep=";", decimal=","))

    assert len(clean.stays) == 4498
    assert clean.stays == other.fitting.stays
    assert clean.measurements.value.tolist() == other.fitting.measurements.value.tolist()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda table: table.drop(columns="spo2"), "no header with the columns"),
        (lambda table: table.assign(temperature=98.6), "no temperature from 20 to 45"),
        (lambda table: table.assign(sepsis="maybe"), "line 2, column sepsis"),
        (lambda table: table[:200], "Too few arrivals"),
        (lambda table: table[:0], "most visits have no"),
    ],
)
def test_a_table_that_will_not_do_is_refused(tmp_path, change, message):
    with pytest.raises(InputError, match=message):
        read_visits(saved(change(visits(400)), tmp_path))


def test_a_gzip_file_is_read_in_any_letter_case_and_refused_if_damaged(tmp_path):
    path = saved(visits(), tmp_path, "VISITS.CSV.GZ", compression="gzip")
    assert len(read_visits(path).fitting.stays) == 4500
    (damaged := tmp_path / "damaged.csv.gz").write_bytes(gzip.compress(b"")[:10] + b"\xff" * 50)
    with pytest.raises(InputError, match="not a whole gzip file"):
        read_visits(damaged)


def test_arrivals_need_sepsi_plus_and_stays_in_intensive_care(sepsi, tmp_path):
    ward = write_ndjson(tmp_path / "ward.ndjson", fhir_stay("a"))
    command = ("train", ward, "--arrivals", saved(visits(), tmp_path), "-o", tmp_path / "model")
    with pytest.raises(InputError, match="intensive care stays alone"):
        sepsi(*command)
    with pytest.raises(InputError, match="needs the recipe sepsi_plus"):
        sepsi(*command, "--recipe", "sepsi")
