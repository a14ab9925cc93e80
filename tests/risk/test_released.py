"""Sites keep the models that they trained, so what a release computed stays as it is.

Never regenerate the expected values. A feature whose meaning should change needs a new name.
"""

from pathlib import Path

import numpy as np
import pytest

from sepsi.clinical.hours import Hours
from sepsi.clinical.record.measurements import HOUR, Measurements
from sepsi.clinical.stays.stay import Stay
from sepsi.risk.features.feature import tabulate
from sepsi.risk.model import FEATURE_SETS, Model
from tests.support.charts import START, at, measured

FOLDER = Path(__file__).with_name("released")
with np.load(FOLDER / "features.npz") as stored:
    RELEASED = dict(stored)


@pytest.fixture(scope="module")
def hours():
    history = tuple((group, at(30 * n)) for n, group in enumerate(RELEASED["history"].tolist()))
    columns = [RELEASED[name] for name in ("signal", "second", "value", "span")]
    stays, parts = [], []
    for number, (length, age, sex) in enumerate(RELEASED["stays"].tolist()):
        name, end = str(number), at(int(length))
        stays.append(Stay(name, name, START, end, float(age), sex or None, comorbidities=history))
        signal, second, value, span = (each[RELEASED["stay"] == number] for each in columns)
        rows = zip(signal, second / HOUR, value, span / HOUR, strict=True)
        parts.append(measured(rows, name, name))
    return Hours.of(stays, Measurements.join(parts))


@pytest.mark.parametrize("feature_set", RELEASED["sets"].tolist())
def test_a_released_feature_keeps_its_meaning(hours, feature_set):
    names = RELEASED[f"{feature_set}.names"].tolist()
    table = tabulate(FEATURE_SETS[feature_set], hours, names)

    same = np.isclose(table.matrix.T, RELEASED[f"{feature_set}.values"], 1e-6, 1e-6, True)

    assert [name for name, kept in zip(names, same.all(axis=1), strict=True) if not kept] == []


def test_a_model_trained_with_the_release_gives_the_same_risks(hours):
    assert Model.load(FOLDER / "model").predict(hours) == pytest.approx(RELEASED["risk"], rel=1e-5)


def test_its_threshold_is_high_in_every_setting():
    card = Model.load(FOLDER / "model").card
    for setting in ("emergency", "ward", "intensive_care"):
        assert card.thresholds_for(setting, None) == (card.threshold, None)
        assert card.thresholds_for(setting, 0.3) == (0.3, None)
