"""The invented charts page when they should, from a file, a Bundle and the live service alike."""

import tomllib
from contextlib import closing
from pathlib import Path

import pytest

from sepsi.runtime.clock import to_iso
from sepsi.simulator import resources
from tests.support.charts import bundle
from tests.support.deployment import HOUR, START, Deployment
from tests.support.parity import file_scores
from tests.support.ward import paged

CASES = tomllib.loads(Path(__file__).with_name("charts.toml").read_text())
SIGNALS = {
    "hr": ("8867-4", "/min"),
    "rr": ("9279-1", "/min"),
    "sbp": ("8480-6", "mm[Hg]"),
    "dbp": ("8462-4", "mm[Hg]"),
    "spo2": ("59408-5", "%"),
    "temp": ("8310-5", "Cel"),
    "gcs": ("9269-2", "{score}"),
    "o2": ("3151-8", "L/min"),
    "wbc": ("6690-2", "10*9/L"),
    "neutrophils": ("751-8", "10*9/L"),
    "platelets": ("777-3", "10*9/L"),
    "lactate": ("2524-7", "mmol/L"),
    "creatinine": ("2160-0", "mg/dL"),
    "bilirubin": ("1975-2", "mg/dL"),
}


def charted(name, case):
    """Each resource, with the time at which it appears. The stay ends after its last row."""
    (_, *signals), *rows = (line.split() for line in case["chart"].strip().splitlines())
    where, end = {"patient": name, "encounter": name}, START + float(rows[-1][0]) * HOUR
    born = to_iso(START - (case["age"] * 365.25 + 1) * 24 * HOUR)[:10]
    kind = case.get("class", "IMP")
    yield START, resources.patient(name, birth_date=born)
    yield START, resources.encounter(name, name, START, class_code=kind)
    for code in case.get("conditions", []):
        yield START, resources.condition(code, START, **where)
    if case.get("pregnant"):
        pregnant = {"valueCodeableConcept": resources.concept("http://snomed.info/sct", "77386006")}
        yield START, resources.observation("82810-3", None, None, START, **where) | pregnant
    for hour, *values in rows:
        time = START + round(float(hour) * 60) * 60
        for signal, value in zip(signals, values, strict=True):
            if signal == "norepinephrine" and value != "-":
                start, stop = time - HOUR / 4, min(time + 3 * HOUR / 4, end)
                yield start, resources.infusion(float(value), "ug/kg/min", start, stop, **where)
            elif value != "-":
                code, unit = SIGNALS[signal]
                yield time, resources.observation(code, float(value), unit, time, **where)
    yield end + 1, resources.encounter(name, name, START, end, class_code=kind)


ARRIVALS = sorted(
    (each for name, case in CASES.items() for each in charted(name, case)), key=lambda each: each[0]
)
FINAL = bundle(*{(each["resourceType"], each["id"]): each for _, each in ARRIVALS}.values())


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    folder = tmp_path_factory.mktemp("charts")
    (folder / "charts.json").write_bytes(FINAL)
    return file_scores([folder / "charts.json"], folder)


@pytest.fixture(scope="module")
def live(new_database):
    with closing(Deployment(new_database())) as sepsi:
        waiting = list(ARRIVALS)
        for now in sorted({START + hour * HOUR for hour in range(26)} | dict(ARRIVALS).keys()):
            sepsi.set_time(now)
            while waiting and waiting[0][0] <= now:
                sepsi.store.put(waiting.pop(0)[1])
            sepsi.cycle()
        yield sepsi


@pytest.mark.parametrize("name", CASES)
def test_a_file_pages_when_it_is_due(table, name):
    pages = [int(row["hour"]) for row in table[name] if row["page"] == "1"]
    due = [range(first, last + 1) for first, last in CASES[name]["pages"]]

    assert all(set(span) & set(pages) for span in due), pages
    assert all(any(hour in span for span in due) for hour in pages), pages
    assert len(pages) <= len(due) + 1  # `high` may be followed by shock
    assert all(
        row["alert"] == "high" and row["triggers"] for row in table[name] if row["page"] == "1"
    )


def test_the_service_pages_in_the_same_hours(table, live):
    rows = [row for own in table.values() for row in own if row["page"] == "1"]
    assert sorted(paged(live)) == sorted((row["encounter"], row["time"]) for row in rows)


def test_a_bundle_gets_the_files_columns(table, live):
    headers = {"Content-Type": "application/fhir+json"}
    stays = live.api.post("/v1/score", content=FINAL, headers=headers).json()["stays"]

    assert {
        stay["encounter"]: [
            (hour["risk"], hour["alert"], hour["triggers"], hour["page"]) for hour in stay["hours"]
        ]
        for stay in stays
    } == {
        name: [
            (
                float(row["risk"]) if row["risk"] else None,
                row["alert"] or None,
                row["triggers"].split(),
                row["page"] == "1",
            )
            for row in rows
        ]
        for name, rows in table.items()
    }
