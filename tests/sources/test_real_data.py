"""Public data sets, against a calculation that shares no code with Sepsi."""

import gzip
import json
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from sepsi.clinical.hours import Hours
from sepsi.clinical.scores import RULES
from sepsi.site import Site, load_site
from sepsi.sources.files import load
from tests.support.charts import values

DATA = Path(os.environ.get("SEPSI_TEST_DATA", ""))
pytestmark = pytest.mark.skipif("SEPSI_TEST_DATA" not in os.environ, reason="needs SEPSI_TEST_DATA")
MIMIC = DATA / "mimic-demo-fhir"

# MIMIC item numbers, and whether the higher of two simultaneous values is the worse.
ITEMS = {
    "heart_rate": (["220045", "8867-4"], True),
    "creatinine": (["50912", "52024", "220615"], True),
    "bilirubin": (["50885", "225690"], True),
    "platelets": (["51265", "227457"], False),
    "gcs_eye": (["220739"], False),
    "gcs_verbal": (["223900"], False),
    "gcs_motor": (["223901"], False),
}
URINE = [str(226500 + n) for n in (57, 58, 59, 60, 61, 63, 64, 65, 67, 84, 127, 131)]


def raw(pattern, mentioning=("",)):
    for path in MIMIC.glob(f"Mimic{pattern}.ndjson.gz"):
        with gzip.open(path, "rt") as lines:
            yield from (json.loads(line) for line in lines if any(m in line for m in mentioning))


@pytest.fixture(scope="module")
def mimic():
    (cohort,) = load([MIMIC], load_site("mimic"))
    return cohort, Hours.of(cohort.stays, cohort.measurements)


@pytest.fixture(scope="module")
def shocked(mimic):
    """For four stays with norepinephrine: our rows, the hours, and the raw values and drips."""
    _, hours = mimic
    encounters = {each["id"]: each for each in raw("Encounter*")}
    drips = pd.DataFrame(
        {
            "root": encounters[each["context"]["reference"][10:]]["partOf"]["reference"][10:],
            "start": pd.Timestamp(each["effectivePeriod"]["start"]).tz_convert("UTC"),
            "end": pd.Timestamp(each["effectivePeriod"]["end"]).tz_convert("UTC"),
            "rate": each["dosage"]["rateQuantity"]["value"],
        }
        for each in raw("MedicationAdministrationICU", ['"221906"'])
    )
    roots = sorted(set(drips.root))[:4]
    patients = [encounters[root]["subject"]["reference"] for root in roots]
    table = pd.DataFrame(
        {
            "patient": each["subject"]["reference"],
            "item": each["code"]["coding"][0]["code"],
            "time": each["effectiveDateTime"],
            "value": each["valueQuantity"]["value"],
        }
        for each in raw("Observation*", patients)
        if "valueQuantity" in each
    )
    table["time"] = pd.to_datetime(table.time, utc=True)
    stays = []
    for root, patient in zip(roots, patients, strict=True):
        periods = [
            each["period"]
            for each in encounters.values()
            if root in (each["id"], each.get("partOf", {}).get("reference", "")[10:])
        ]
        start = pd.to_datetime([each["start"] for each in periods], utc=True).min()
        end = pd.to_datetime([each["end"] for each in periods], utc=True).max()
        index = [stay.id for stay in hours.timeline.stays].index(root)
        stays.append(
            (
                hours[hours.stay == index],
                pd.date_range(start.ceil("h"), end.ceil("h"), freq="h"),
                table[(table.patient == patient) & table.time.between(start, end)],
                drips[drips.root == root],
            )
        )
    return stays


def carried(table, grid, name):
    items, high_is_worse = ITEMS[name]
    rows = table[table.item.isin(items) & (table.value > 0)]
    rows = rows.sort_values(["time", "value"], ascending=[True, high_is_worse])
    return rows.groupby(rows.time.dt.ceil("h")).value.last().reindex(grid).ffill()


def test_mimic_has_the_stays_that_its_authors_count(mimic):
    assert len(mimic[0].stays) == 275 + 50  # admissions, and emergency visits alone


@pytest.mark.parametrize("name", ITEMS)
def test_mimic_hourly_values(shocked, name):
    for ours, grid, table, _ in shocked:
        expected = carried(table, grid, name)
        np.testing.assert_allclose(ours.last(name), expected, atol=1e-4)


def test_mimic_hourly_urine(shocked):
    for ours, grid, table, _ in shocked:
        rows = table[table.item.isin(URINE)]
        expected = rows.groupby(rows.time.dt.ceil("h")).value.sum().reindex(grid)
        np.testing.assert_allclose(ours.last("urine_output"), expected)


def test_mimic_sofa_organs(shocked):
    for ours, grid, table, _ in shocked:
        organs = RULES["sofa"].components(ours)
        for organ, name, worst, edges, awarded in [
            ("coagulation", "platelets", "min", [20, 50, 100, 150], [4, 3, 2, 1, 0]),
            ("liver", "bilirubin", "max", [1.2, 2, 6, 12], [0, 1, 2, 3, 4]),
        ]:
            day = carried(table, grid, name).rolling(24, min_periods=1).agg(worst)
            expected = pd.cut(day, [0, *edges, np.inf], right=False, labels=awarded)
            np.testing.assert_array_equal(organs[organ], expected.astype(float))


def ran(drips, start, end):
    return (drips.end.clip(start, end) - drips.start.clip(start, end)).sum() == end - start


def test_mimic_norepinephrine_once_it_has_run_for_an_hour(shocked):
    compared = 0
    for ours, grid, _, drips in shocked:
        for end, dose in zip(grid, ours.last("norepinephrine"), strict=True):
            start = end - pd.Timedelta(hours=1)
            during = drips[(drips.start < end) & (drips.end > start)]
            if during.empty:
                assert np.isnan(dose)
            elif ran(drips, start - (end - start), end):
                assert dose == pytest.approx(during.rate.max(), abs=1e-4)
                compared += 1
    assert compared > 24


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("heart-rate", {"date_only": 1}),
        ("blood-pressure-cancel", {"withdrawn": 2}),
        ("satO2", [("spo2", 95)]),
        ("f003", [("blood_pco2", pytest.approx(6.2 * 7.50062, abs=1e-3))]),
        ("glasgow", [("gcs", 13), ("gcs_eye", 4), ("gcs_motor", 5), ("gcs_verbal", 4)]),
        ("example", [("weight", pytest.approx(185 * 0.45359237, abs=1e-3))]),
    ],
)
def test_hl7_examples(name, expected):
    (cohort,) = load([DATA / f"fhir-examples/hl7/Observation-{name}.json"], Site())
    assert (values(cohort) or cohort.rejected) == expected


def test_no_hl7_example_is_malformed():
    (cohort,) = load([DATA / "fhir-examples/hl7"], Site())
    assert cohort.stays
    assert not cohort.rejected.keys() & {"malformed_resource", "unknown_unit", "unreadable_value"}


def test_synthea_lactates_are_read_by_their_unit():
    folder = DATA / "fhir-examples/synthea"
    expected = sorted(
        resource["valueQuantity"]["value"]
        for path in folder.glob("*.gz")
        for entry in json.loads(gzip.decompress(path.read_bytes()))["entry"]
        if (resource := entry["resource"])["resourceType"] == "Observation"
        and resource["code"]["coding"][0]["display"].startswith("Lactate [")
    )
    (cohort,) = load([folder], Site())
    assert expected
    assert [v for name, v in values(cohort) if name == "lactate"] == pytest.approx(expected, 1e-3)
