import csv

import pytest
from typer.testing import CliRunner

from sepsi.cli.main import app
from sepsi.errors import InputError
from sepsi.runtime.clock import to_iso
from tests.support.care import infected
from tests.support.charts import at
from tests.support.cohorts import fhir_stay, write_ndjson


def label(path, *options, output="-"):
    words = ["label", str(path), "--output", str(output), *options]
    result = CliRunner().invoke(app, words, catch_exceptions=False)
    return list(csv.DictReader(result.stdout.splitlines())), result.stderr


def test_one_row_for_each_stay_under_any_definition(tmp_path):
    path = write_ndjson(
        tmp_path / "stays.ndjson",
        fhir_stay("ill", rise=9.5) + infected("p-ill", at(8), "ill"),
        fhir_stay("-coded", ["A41.9"], rise=60),
        fhir_stay("child", birth_date="2020-01-01"),
    )
    rows, printed = label(path)
    assert list(rows[0])[:4] == ["encounter", "septic", "onset", "suspected_infection"]
    assert {row["encounter"]: (row["septic"], row["onset"]) for row in rows} == {
        "ill": ("1", to_iso(at(8))),
        "'-coded": ("0", ""),
        "child": ("", ""),
    }
    assert "Not judged: 1. A child" in printed
    coded = next(row for row in label(path, "--definition", "ICD")[0] if row["septic"] == "1")
    assert (coded["onset"], coded["codes"]) == (to_iso(at(60)), "A419")
    assert coded["present_on_admission"] == "0"


def test_an_input_is_never_overwritten(tmp_path):
    path = write_ndjson(tmp_path / "stays.ndjson", fhir_stay("e"))
    with pytest.raises(InputError, match="both an input and the output"):
        label(tmp_path, output=path)


def test_a_dose_takes_the_reason_of_its_order(tmp_path):
    culture, dose = infected("p-e", at(8), "e")
    order = {name: dose[name] for name in ("subject", "medicationCodeableConcept", "status")}
    order |= {"resourceType": "MedicationRequest", "id": "o", "authoredOn": to_iso(at(8))}
    order |= {"intent": "order", "reasonCode": [{"text": "Surgical prophylaxis"}]}
    dose["request"] = {"reference": "MedicationRequest/o"}
    path = write_ndjson(tmp_path / "stays.ndjson", fhir_stay("e", rise=9), [culture, order, dose])
    (row,), _ = label(path)
    assert (row["septic"], row["suspected_infection"]) == ("0", "")
