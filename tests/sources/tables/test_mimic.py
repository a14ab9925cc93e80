"""The same hundred patients as FHIR, as MIMIC-IV's tables and as MEDS."""

import gzip
import json
import os
from collections import Counter
from pathlib import Path

import pandas as pd
import pytest
from msgspec.structs import replace

from sepsi.alerts.decisions import decide
from sepsi.alerts.policy import Policy
from sepsi.clinical.hours import Hours
from sepsi.clinical.infection.definitions import label_cohort
from sepsi.clinical.signals import INFUSIONS, SIGNALS
from sepsi.clinical.stays.stay import assign
from sepsi.reports.columns import as_frame
from sepsi.reports.score_table import score_columns
from sepsi.risk.model import shipped_models
from sepsi.risk.scorer import Scorer
from sepsi.site import load_site
from sepsi.sources.files import load

DATA = Path(os.environ.get("SEPSI_TEST_DATA", "/nowhere"))
FHIR = [DATA / "mimic-demo-fhir", DATA / "mimic-demo-fhir-orders"]
SITE = load_site("mimic")
NAMES = {signal.id: name for name, signal in SIGNALS.items()}

pytestmark = pytest.mark.skipif(
    not all(
        each.is_dir() for each in (*FHIR, DATA / "mimic-demo-tables", DATA / "mimic-demo-meds")
    ),
    reason="needs the MIMIC-IV demo in its three forms",
)


class Form:
    """Its admissions, by MIMIC's own number."""

    def __init__(self, paths, numbers):
        (self.cohort,) = load(paths, SITE)
        self.numbers = [numbers.get(stay.id) for stay in self.cohort.stays]
        self.stays = self.by_number(self.cohort.stays)
        self.values = {number: set() for number in self.numbers} | {None: set()}
        # MEDS keeps numbers in single precision.
        found, owners = self.cohort.measurements, [*self.numbers, None]
        columns = (
            assign(self.cohort.stays, found),
            found.signal,
            found.time,
            found.span,
            found.value.astype("float32"),
        )
        for owner, signal, *rest in zip(*(each.tolist() for each in columns), strict=True):
            self.values[owners[owner]].add((NAMES[signal], *rest))

    def by_number(self, items):
        return {number: each for number, each in zip(self.numbers, items, strict=True) if number}

    def labels(self, definition):
        return self.by_number(label_cohort(self.cohort, SITE, definition, SITE.zone))

    def scores(self, stays):
        decisions = decide(
            Scorer(shipped_models(), SITE), Policy(SITE), Hours.of(stays, self.cohort.measurements)
        )
        return as_frame(score_columns(decisions, inputs=False)).drop(columns="encounter")


@pytest.fixture(scope="module")
def forms():
    with gzip.open(FHIR[0] / "MimicEncounter.ndjson.gz") as lines:
        numbers = {e["id"]: e["identifier"][0]["value"] for e in map(json.loads, lines)}
    numbers |= {number: number for number in numbers.values()}
    # The emergency department's charting is a module that the other two forms lack.
    files = [path for folder in FHIR for path in folder.iterdir()]
    shared = [path for path in files if "ED." not in path.name or "Encounter" in path.name]
    paths = shared, [DATA / "mimic-demo-tables"], [DATA / "mimic-demo-meds"]
    return [Form(each, numbers) for each in paths]


def only_in(one, other, numbers):
    return Counter(value[0] for n in numbers for value in one.values[n] - other.values[n])


def test_the_three_forms_agree_wherever_their_data_do(forms):
    fhir, tables, meds = forms
    assert (
        len(tables.stays) == 275 and fhir.stays.keys() == tables.stays.keys() == meds.stays.keys()
    )
    for number, stay in tables.stays.items():
        assert (stay.start, stay.end) == (meds.stays[number].start, meds.stays[number].end)
        assert stay.end == fhir.stays[number].end and stay.start <= fhir.stays[number].start
        assert abs(stay.age - fhir.stays[number].age) < 1  # MIMIC gives no birthday

    # FHIR has no charting in words, and its administrations name no drug. MEDS has LOINC codes
    # for the settings that go with a blood gas.
    alike = [n for n, stay in tables.stays.items() if stay.start == fhir.stays[n].start]
    assert only_in(tables, fhir, alike).keys() <= {*INFUSIONS, "urine_output", "ventilated"}
    assert only_in(fhir, tables, alike) == {"urine_output": 2}  # in the hour of a change of clocks
    assert only_in(meds, tables, alike).keys() <= {*INFUSIONS, "temperature", "fio2", "ventilated"}
    assert not only_in(tables, meds, alike)

    for other, fewest in ((fhir, 243), (meds, 217)):  # as the manual has them
        same = [n for n in alike if tables.values[n] == other.values[n]]
        assert len(same) >= fewest
        # The birthday and the times of orders and cultures are where the sources differ.
        theirs = [other.stays[n] for n in same]
        ours = [
            replace(tables.stays[n], age=stay.age, flags=stay.flags)
            for n, stay in zip(same, theirs, strict=True)
        ]
        pd.testing.assert_frame_equal(tables.scores(ours), other.scores(theirs))

    for definition, onsets_that_differ in (("sepsis3", 6), ("ase", 2), ("icd", 0)):
        ours, theirs = tables.labels(definition), fhir.labels(definition)
        assert {n: each.septic for n, each in ours.items()} == {
            n: each.septic for n, each in theirs.items()
        }
        assert sum(ours[n].onset != theirs[n].onset for n in ours) <= onsets_that_differ
    coded = meds.labels("icd")
    assert all((coded[n].septic, coded[n].onset) == (ours[n].septic, ours[n].onset) for n in ours)
    assert {each.septic for each in meds.labels("sepsis3").values()} == {None}  # no cultures
