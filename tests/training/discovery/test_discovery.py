import json

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from sepsi.errors import InputError
from sepsi.site import Site
from sepsi.training.cohorts.columns import Column, ColumnMap, read_cases
from sepsi.training.cohorts.loading import load_dataset
from sepsi.training.cohorts.partition import folds
from sepsi.training.discovery.nested import Forest, prepared
from sepsi.training.discovery.screening import filtered_out
from sepsi.training.discovery.study import from_stays
from tests.support.cohorts import fhir_stay, write_ndjson


@pytest.fixture(scope="module")
def frame():
    random, case = np.random.default_rng(0), np.arange(600) % 4 == 0
    marker = random.normal(size=600) - 1.5 * case
    return pd.DataFrame(
        {
            "ID": np.arange(600) + 1000 * case,
            "marker": marker,
            "twin": marker + random.normal(0, 0.2, 600),
            "<i>$noise$": np.where(random.random(600) < 0.2, np.nan, random.normal(size=600)),
            "grade": random.integers(0, 3, 600),
            "sex": random.choice(["F", "M"], 600),
            "sepsis": np.where(case, "Yes", "No"),
        }
    )


def test_a_planted_marker_is_found(sepsi, frame, tmp_path):
    frame.to_csv(table := tmp_path / "cases.csv", index=False)
    (columns := tmp_path / "columns.toml").write_text('[groups]\nBlood = ["Marker", "twin"]')
    options = ("--outcome", "sepsis", "--columns", columns, "--folds", 3)
    sepsi("discover", table, *options, "--output", tmp_path / "found.html")
    found = json.loads((tmp_path / "found.json").read_text())
    assert found["left_out"].keys() == {"ID", "twin", "grade"}
    alone = found["alone"]["marker"]
    assert alone["in_cases"] == "lower"
    assert alone["auroc"]["value"] == pytest.approx(
        roc_auc_score(frame.sepsis == "Yes", -frame.marker)
    )
    for learner in ("logistic", "lasso", "forest"):  # normal curves 1.5 SD apart give 0.856
        assert found["models"]["Blood"][learner]["auroc"]["value"] == pytest.approx(0.856, abs=0.05)
        assert found["models"]["Other"][learner]["auroc"]["value"] == pytest.approx(0.5, abs=0.08)
    assert [row["selected"] for row in found["coefficients"].values()] == [3, 0, 0]
    assert found["coefficients"]["marker"]["lasso"]["high"] < 0
    assert next(iter(found["shap"])) == "marker"
    assert "<i>" not in (tmp_path / "found.html").read_text()
    with pytest.raises(InputError, match="There is no variable pdw"):
        sepsi("discover", table, *options, "--keep", "pdw", "--output", tmp_path / "found.html")


def test_keep_decides_which_of_a_pair_stays(frame):
    pair = {name: frame[name].to_numpy() for name in ("marker", "twin")}
    assert list(filtered_out(pair, ["twin"])) == ["marker"]


def test_imputation_and_scaling_see_only_the_fitting_rows():
    matrix = np.array([[1.0], [3], [np.nan], [1000], [5000]])
    seen, unseen = prepared(matrix, np.array([0, 1]), np.array([2, 3, 4]))
    assert (seen.ravel().tolist(), unseen.ravel().tolist()) == ([-1, 1], [0, 998, 4998])


def test_folds_are_stratified_and_keep_patients_whole():
    patient = np.arange(400) // 2
    case = patient < 20
    for fit, test in folds(~case, patient, 10):
        assert (len(test), case[test].sum()) == (40, 4)
        assert not set(patient[fit]) & set(patient[test])


def test_the_forests_shap_values_add_up_to_its_prediction(frame):
    matrix, case = frame[["marker", "grade"]].to_numpy(), (frame.sepsis == "Yes").to_numpy()
    forest = Forest(matrix, case, 5, True)
    rest = forest.predict(matrix) - forest.shap(matrix).sum(axis=1)
    assert np.ptp(rest) < 1e-5
    assert rest[0] == pytest.approx(0.25, abs=0.02)


def test_stays_are_all_seen_at_the_same_hour(tmp_path):
    stays = [fhir_stay("a", ["A41.9"], rise=10), fhir_stay("b", ["A41.9"]), fhir_stay("c", rise=4)]
    path = write_ndjson(tmp_path / "all.ndjson", *stays, fhir_stay("uncoded", ()))
    study = from_stays(load_dataset([path], Site())[0], 6)
    assert study.case.tolist() == [True, True, False]
    assert study.variables["Platelets"].tolist() == [200, 200, 90]
    assert study.group["Platelets"] == "Haematology"


def read(tmp_path, text, **mapping):
    (tmp_path / "cases.csv").write_text(text)
    return read_cases(tmp_path / "cases.csv", ColumnMap("y", **mapping), str).variables


@pytest.mark.parametrize(
    "text",
    [
        "x,y\n1234.5,1\n0.25,0\nNA,0\n",
        '\ufeffExport\r\n\r\nX,Y,\r\n"1,234.5",1\r\n,,\r\nX,Y,\r\n<0.25,0\r\n,0\r\n',
        "x;y\n1.234,5;1\n0,25;0\n#N/A;0\n",
        "y\tx\n1\t1 234,50\n0\t2,5E-01\n0\t-9,0\n",
    ],
)
def test_tables_as_people_save_them(text, tmp_path):
    (values,) = read(tmp_path, text, missing=(-9,)).values()
    np.testing.assert_equal(values, [1234.5, 0.25, np.nan])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x;y\n12;0\n1,234;1\n", "line 3, column x: is that a decimal or a thousands separator"),
        ("x,y\n2,0\n3,0\nhaemolysed,1\n", "line 4, column x: not a number"),
        ("x,y\n1,5,0\n", "line 2 has more columns"),
        ("x,X,y\n1,2,0\n", "appears twice"),
        ("x,z\n1,0\n", "no header with the columns y"),
    ],
)
def test_doubtful_tables_are_refused_by_line(text, message, tmp_path):
    with pytest.raises(InputError, match=message):
        read(tmp_path, text)


def test_a_missing_code_can_apply_to_one_column(tmp_path):
    columns = {
        "temperature": Column("T", scale=0.1, unit="[degF]"),
        "heart_rate": Column("P", missing=(998,)),
    }
    found = read(tmp_path, "T,P,y\n998,998,0\n1040,90,1\n", columns=columns)
    assert found["temperature"] == pytest.approx([37.667, 40], abs=1e-3)
    np.testing.assert_equal(found["heart_rate"], [np.nan, 90])
