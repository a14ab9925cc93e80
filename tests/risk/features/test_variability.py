"""The variability features, against the paper's Table 2 and a plain loop."""

import hashlib
from itertools import groupby, pairwise

import numpy as np
import pytest
from msgspec.structs import replace

from sepsi.errors import ModelError
from sepsi.risk.features.variability import MONITORED, SIGNS, Windows, variability_features
from sepsi.risk.model import Model
from sepsi.risk.scorer import Scorer
from sepsi.site import Site
from sepsi.training.fitting.folder import open_model
from tests.support.charts import chart, plain


def monitored(values, minutes, signals=SIGNS, until=8, **others):
    times = [(n + 1) * minutes / 60 for n in range(len(values))]
    series = dict(zip(times, values, strict=True))
    return chart(until=until, **dict.fromkeys(signals, series), **others)


def pressure_features(hours, minutes):
    features = variability_features(minutes, hours)
    return [plain(each.compute())[-1] for each in features if each.about == "mean_bp"]


def test_the_papers_patient_without_sepsis():
    falling = np.linspace(95, 60, 48).round()
    assert pressure_features(monitored(falling, 10), 10) == [1, 35, 35, 35, 35]


def test_the_papers_patient_with_sepsis():
    """Its series is not printed. This one has the same swings; the table swaps mean and median."""
    sizes = [28, 20, 18, 15, 12, 10, 9, 8, 8, 7, 7, 6, 6, 5, 5, 4, 4, 3, 3, 3, 2, 2, 1]
    turns = 60 + np.cumsum([0] + [size * (-1) ** n for n, size in enumerate(sizes)])
    series = np.interp(np.arange(48) / 2, range(24), turns)
    found = pressure_features(monitored(series, 10), 10)
    assert found == pytest.approx([23, 8.087, 6, 1, 28], abs=5e-4)


def test_every_window_equals_a_plain_loop():
    values = np.random.default_rng(0).integers(70, 74, 120).tolist()
    values[40:75] = [72] * 35
    hours = monitored(values, 15, until=32)
    found = Windows(hours, "mean_bp", 15).swings(np.arange(len(hours))).T
    for hour, row in enumerate(found):
        steps = [b - a for a, b in pairwise(values[max(hour - 8, 0) * 4 : hour * 4]) if a != b]
        sizes = [abs(sum(run)) for _, run in groupby(steps, lambda step: step > 0)]
        summary = [f(sizes or [0]) for f in (np.mean, np.median, min, max)]
        assert row.tolist() == pytest.approx([len(sizes), *summary])


def test_denser_data_are_thinned_to_the_models_rate():
    values = np.random.default_rng(0).integers(60, 100, 48)
    hourly = pressure_features(monitored(values[5::6], 60), 60)
    assert pressure_features(monitored(values, 10), 60) == hourly
    assert pressure_features(monitored(values[5::6], 60), 10) == [None] * 5


@pytest.fixture(scope="module")
def shipped():
    return open_model("variability").model


@pytest.mark.parametrize(
    ("minutes", "temperatures", "given"), [(60, 2, True), (60, 1, False), (120, 2, False)]
)
def test_it_is_withheld_without_dense_monitoring(shipped, minutes, temperatures, given):
    values = np.resize([70, 90], 480 // minutes)
    temperature = dict.fromkeys([2, 6][:temperatures], 37)
    hours = monitored(values, minutes, MONITORED, temperature=temperature)
    value = Scorer([shipped], Site()).score(hours).results["variability"].value
    assert np.isnan(value[:5]).all()
    assert (0 < value[-1] < 1) == given


def test_it_alerts_only_on_a_sites_threshold(shipped):
    assert Scorer([shipped], Site()).definitions["variability"].threshold is None
    site = Site(thresholds={"variability": 0.1})
    assert Scorer([shipped], site).definitions["variability"].threshold == 0.1


@pytest.mark.parametrize(
    "damage", [(b"{", b"["), (b'"weights":[', b'"weights":[1,'), (b'"columns":[', b'"columns":[99')]
)
def test_damaged_weights_are_refused(shipped, damage):
    weights = shipped.weights.replace(*damage)
    with pytest.raises(ModelError, match="cannot be read"):
        Model(replace(shipped.card, checksum=hashlib.sha256(weights).hexdigest()), weights)
