from zoneinfo import ZoneInfo

import numpy as np
import pytest

from sepsi.clinical.record.measurements import HOUR
from sepsi.errors import InputError
from sepsi.site import Site
from sepsi.training.cohorts.criteria import paper_cohort
from sepsi.training.cohorts.dataset import NEVER
from sepsi.training.cohorts.labels import apply_labels
from sepsi.training.cohorts.loading import load_dataset
from tests.support.charts import START
from tests.support.cohorts import fhir_stay, write_ndjson, write_psv_files

HEADER = "encounter,sepsis,onset\n"


def load(tmp_path, *stays):
    return load_dataset([write_ndjson(tmp_path / "all.ndjson", *stays)], Site())[0]


def onsets(data):
    hours = [None if np.isnan(onset) else onset - START // HOUR for onset in data.onset]
    return dict(zip((stay.id for stay in data.stays), hours, strict=True))


@pytest.mark.parametrize(
    ("codes", "onset"),
    [
        (["A41.9"], 10),
        (["A41.51"], 10),
        (["R57.2"], 10),
        (["P36.00"], 10),
        (["R65.21"], 10),
        (["A42.0"], NEVER),
        (["R65.10"], NEVER),
        (["A41.9", "R65.1"], None),
        ([], None),
    ],
)
def test_codes_decide_sepsis_and_the_sofa_rise_its_onset(codes, onset, tmp_path):
    assert onsets(load(tmp_path, fhir_stay("e", codes, rise=9.5))) == {"e": onset}


def test_the_flow_counts_each_stay_under_the_first_criterion_that_it_fails(tmp_path):
    data = load(
        tmp_path,
        fhir_stay("child", birth_date="2010-01-01", hours=5),
        fhir_stay("sex", gender="unknown"),
        fhir_stay("short", hours=47),
        fhir_stay("long", hours=2401),
        fhir_stay("open", hours=None),
        fhir_stay("vitals", vitals=4),
        fhir_stay("uncoded", []),
        fhir_stay("outdated", ["R65.1"]),
        fhir_stay("no-rise", ["A41.9"]),
        fhir_stay("early", ["A41.9"], rise=2),
        fhir_stay("septic", ["A41.9"], rise=3, hours=48),
        fhir_stay("well", hours=2400),
    )
    kept, flow = paper_cohort(data)
    assert [stay.id for stay in data.select(kept).stays] == ["septic", "well"]
    assert {step.reason: step.excluded for step in flow if step.excluded} == {
        "Younger than 18": 1,
        "Sex unknown": 1,
        "Not a finished stay of 2 to 100 days": 3,
        "Fewer than 5 of the 6 vital signs": 1,
        "No ICD code": 1,
        "Coded R65.1": 1,
        "Sepsis without a SOFA rise of 2": 1,
        "Onset under 3 hours after admission": 1,
    }


def test_physionets_onset_is_six_hours_after_its_label_turns(tmp_path):
    data, _ = load_dataset([write_psv_files(tmp_path / "north", 2)], Site())
    assert data.onset.tolist() == [26, NEVER]
    assert np.flatnonzero(data.label).tolist() == list(range(20, 30))
    assert set(data.hospital) == {"north"}


@pytest.fixture
def label(tmp_path):
    data = load(
        tmp_path,
        fhir_stay("a", hours=500),
        fhir_stay("b", ["A41.9"], rise=10),
        fhir_stay("c", [], rise=20),
    )

    def apply(text):
        (tmp_path / "labels.csv").write_text(text, encoding="utf-8")
        labelled, unmatched = apply_labels(data, tmp_path / "labels.csv", ZoneInfo("Europe/Paris"))
        return onsets(labelled), unmatched

    return apply


def test_labels_override_codes_and_fall_back_on_the_sofa_rise(label):
    text = HEADER + "a,1,2024-03-02T05:30:00Z\nb,0,\nc,1,\nelsewhere,0,\n"
    assert label(text) == ({"a": 30, "b": NEVER, "c": 20}, 1)


@pytest.mark.parametrize(
    "text",
    [
        HEADER + "a,1,2024-03-14 06:30\nb,,\n",
        HEADER + "Encounter/a,TRUE,14/03/2024 06:30\n",
        HEADER + "a,1,2024-03-14 07:30 UTC+2\n",
        HEADER + "a,yes,3/14/2024 6:30 AM\n",
        HEADER + "a,1,14 Mar 2024 06:30\na,1,318\n",
        "\ufeffReview\r\n\r\nOnset;Note;Encounter ID;SEPSIS\r\n;;;\r\n14.03.2024 06:30;x; a ;Y\r\n",
    ],
)
def test_labels_as_people_save_them(text, label):
    assert label(text) == ({"a": 13 * 24 + 6, "b": 10, "c": None}, 0)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("a,1,03/02/2024 06:30", "line 2: is the onset's day or its month first"),
        ("a,1,2024-03-02", "line 2: the onset needs a date and a time"),
        ("a,1,2025-03-02 06:30", "line 2: the onset lies outside the stay"),
        ("a,maybe,", "line 2: sepsis must be"),
        ("a,0,5", "line 2 gives an onset"),
        ("a,1,5\na,0,", "lines 2 and 3 disagree"),
        ("z,0,", "none of its labels"),
    ],
)
def test_doubtful_labels_are_refused_by_line(rows, message, label):
    with pytest.raises(InputError, match=message):
        label(HEADER + rows)


def test_an_onset_needs_an_offset_where_the_site_names_no_zone(tmp_path):
    data, labels = load(tmp_path, fhir_stay("a")), tmp_path / "labels.csv"
    labels.write_text(HEADER + "a,1,2024-03-02 06:30+01:00")
    assert onsets(apply_labels(data, labels, None)[0]) == {"a": 30}
    labels.write_text(HEADER + "a,1,2024-03-02 06:30")
    with pytest.raises(InputError, match="line 2: the onset has no offset"):
        apply_labels(data, labels, None)
