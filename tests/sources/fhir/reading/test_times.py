"""Times without an offset, with the site's zone and without."""

from datetime import datetime

import pytest

from sepsi.clinical.record.measurements import Flag
from sepsi.errors import InputError
from sepsi.simulator.resources import patient
from sepsi.site import Site
from sepsi.sources.fhir.reading import times
from sepsi.sources.fhir.reading.reader import Reader
from tests.support.charts import at, bundle, changed, observed, read, stay, values

PARIS = Site(timezone="Europe/Paris")  # clocks went forward on 2024-03-31 and back on 2024-10-27
LOCAL = "2024-03-01T03:00:00"
PULSE = observed("8867-4", 80, "/min")
SUBJECT = {"id": "x", "subject": {"reference": "Patient/p"}}


def utc(text):
    return int(datetime.fromisoformat(text + "Z").timestamp())


def measurements(resource, site=PARIS):
    reader = Reader(site)
    reader.add_json(bundle(resource))
    return reader.batch().measurements


@pytest.mark.parametrize(
    "resource",
    [
        changed(PULSE, effectiveDateTime=LOCAL),
        changed(PULSE, effectiveDateTime=None, effectivePeriod={"end": LOCAL}),
        changed(stay(id="x"), period={"start": LOCAL}),
        {"resourceType": "Patient", "id": "p", "deceasedDateTime": LOCAL},
        {"resourceType": "Condition", "recordedDate": LOCAL, **SUBJECT},
        {"resourceType": "Procedure", "performedDateTime": LOCAL, **SUBJECT},
        {"resourceType": "Specimen", "collection": {"collectedDateTime": LOCAL}, **SUBJECT},
        {
            "resourceType": "MedicationAdministration",
            "medicationCodeableConcept": {"text": "Ceftriaxone"},
            "effectiveDateTime": LOCAL,
            **SUBJECT,
        },
    ],
    ids=lambda resource: resource["resourceType"],
)
def test_beside_times_with_an_offset_one_without_needs_the_zone(resource):
    with pytest.raises(InputError, match="timezone"):
        read(stay(), resource)
    assert read(stay(), resource, site=Site(timezone="UTC")).stays


def test_an_offset_on_the_values_alone_is_noticed():
    with pytest.raises(InputError, match="timezone"):
        read(changed(stay(), period={"start": LOCAL}), PULSE)


def test_times_that_all_lack_an_offset_agree_with_each_other():
    local = changed(PULSE, effectiveDateTime=LOCAL, meta={"lastUpdated": LOCAL + "Z"})
    cohort = read(changed(stay(), period={"start": "2024-03-01T01:00:00"}), local)
    assert (cohort.stays[0].start, cohort.measurements.time) == (at(1), [at(3)])


def test_a_bare_date_needs_no_zone():
    dated = changed(observed("2524-7", 2, "mmol/L"), effectiveDateTime="2024-03-01")
    cohort = read(changed(patient("p"), birthDate="2020-03-01"), stay(), dated)
    assert values(cohort) == [("lactate", 2)] and round(cohort.stays[0].age) == 4


@pytest.mark.parametrize(
    ("local", "issued", "expected", "in_doubt"),
    [
        ("2024-10-27T02:30:00", None, "2024-10-27T00:30:00", True),
        ("2024-10-27T02:30:00", "2024-10-27T00:35:00Z", "2024-10-27T00:30:00", False),
        ("2024-10-27T02:30:00", "2024-10-27T01:35:00Z", "2024-10-27T01:30:00", True),
        ("2024-10-27T03:00:00", None, "2024-10-27T02:00:00", False),
        ("2024-03-31T02:30:00", None, "2024-03-31T01:30:00", False),
        ("2024-03-31T03:30:00", None, "2024-03-31T01:30:00", False),
    ],
)
def test_the_hours_in_which_clocks_change(local, issued, expected, in_doubt):
    found = measurements(changed(PULSE, effectiveDateTime=local, issued=issued))
    assert (found.time, found.flags) == ([utc(expected)], [Flag.APPROXIMATE_TIME * in_doubt])


def test_a_period_across_the_repeated_hour_does_not_end_before_it_starts():
    period = {"start": "2024-10-27T02:50:00", "end": "2024-10-27T02:10:00"}
    urine = changed(observed("9187-6", 20, "mL"), effectiveDateTime=None, effectivePeriod=period)
    assert measurements(urine).span == [20 * 60]
    procedure = {"resourceType": "Procedure", "performedPeriod": period, **SUBJECT}
    reader = Reader(PARIS)
    reader.add_json(bundle(changed(stay(), period=period), procedure))
    for each in (*reader.records.contacts.values(), reader.records.events["Procedure/x"]):
        assert (each.start, each.end) == (utc("2024-10-27T00:50"), utc("2024-10-27T01:10"))


@pytest.mark.parametrize(("day", "hours"), [("2024-03-31", 23), ("2024-10-27", 25)])
def test_a_day_on_which_clocks_change_has_its_own_length(day, hours):
    assert times.latest(day, PARIS.zone) + 1 - times.earliest(day, PARIS.zone) == hours * 3600


def test_a_live_source_keeps_the_patient_and_counts_what_it_cannot_place():
    told = []
    reader = Reader(Site(), Site().source_zone(lambda: told.append(True)))
    local = changed(PULSE, effectiveDateTime=LOCAL)
    issued = changed(local, id="issued", issued="2024-03-01T02:05:00Z")
    reader.add_json(bundle(changed(stay(end=None), period={"start": LOCAL}), local, issued))
    batch = reader.batch()
    assert told == [True] and batch.rejected == {"no_time_zone": 1}
    assert batch.measurements.time == [utc("2024-03-01T02:05")]
    assert batch.records.contacts["e"].start == at(3 - 14)
