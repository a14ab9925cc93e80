"""What a pull may conclude from a server's text, clock and silence. qSOFA counts a breathing rate
of 22 or more, and a systolic pressure of 100 or less."""

import pytest

from sepsi.simulator import resources
from tests.support.checks import GROUP, active
from tests.support.deployment import HOUR, SEPTIC, START

DAY = 24
BAD_TEXT = {
    b"HALF": rb"\ud83d",
    b"OTHERHALF": rb"\uDE00",
    b"ESCAPEDNUL": rb"\u0000",
    b"RAWNUL": b"\0",
    b"LATIN": b"\xe9",
    b"NEWLINE": b"\n",
    b"BACKSLASH": rb"\x",
}
MRN = {"system": "urn:mrn", "value": "7"}


def breathing(sepsi, hour, name="a"):
    return sepsi.history(name)[hour]["inputs"]["respiratory_rate"]["value"]


def edit(sepsi, resource, **changes):
    sepsi.store.put({k: v for k, v in (resource | changes).items() if v is not None})


@pytest.mark.parametrize("options", [{}, {"profile": "oracle", "fhir": GROUP}])
def test_bad_text_costs_at_most_its_own_resource(deploy, options):
    sepsi, text = deploy(**options), b" ".join(BAD_TEXT).decode()
    sepsi.server.garbled = BAD_TEXT
    group = resources.group("inpatients", ["p-a", "p-b", "p-HALF"])
    group["member"].append({"entity": {"display": text}, "inactive": text})
    sepsi.store.put(group | {"name": text}, resources.location("w", text))
    for name in ("a", "b", "HALF"):
        sepsi.admit(name, locations=[("w", START, None)])
        edit(sepsi, sepsi.chart(name, 0.5, SEPTIC)[2], note=[{"text": text}])
    sepsi.store.put(resources.patient("p-a", name=text, birth_date="1960-01-01"))
    edit(sepsi, sepsi.store.get("Encounter", "a"), type=[{"text": text}])
    dose = resources.infusion(0.3, "ug/kg/min", START, patient="p-a")
    dose["medicationCodeableConcept"]["text"] = text
    sepsi.store.put(dose)

    sepsi.cycle(1)

    assert sorted(sepsi.changes("qsofa")) == [("a", "raised"), ("b", "raised")]
    assert active(sepsi) == ["a", "b"]
    for table in ("events", "records", "stays"):  # as an analyst's query would read them
        assert sepsi.db.execute(f"SELECT body::jsonb FROM {table}").fetchall()


@pytest.mark.parametrize("offset", [20 * 60, 30 * HOUR, -2 * HOUR, None])
def test_a_wrong_date_header_loses_nothing(sepsi, offset):
    sepsi.admit("a")
    sepsi.cycle(0)
    sepsi.server.date_offset = offset
    sepsi.cycle(1, full=False)  # nothing new, so nothing shows how far the stamps have come
    for hour, name in ((1, "b"), (2, "c")):
        sepsi.set_time(START + hour * HOUR + 60)
        sepsi.admit(name, hour)
        sepsi.observe("a", hour + 0.01, "9279-1", 20 + hour, "/min")
        sepsi.cycle(hour + 1, full=False)

    assert active(sepsi) == ["a", "b", "c"]
    assert [breathing(sepsi, hour) for hour in (2, 3)] == [21, 22]


def test_a_stamp_in_the_future_is_not_believed(sepsi):
    sepsi.admit("a")
    sepsi.server.date_offset = HOUR
    wrong = resources.observation("8867-4", 70, "/min", START, patient="p-a")
    sepsi.store.put(wrong, backdate=-999 * HOUR)
    sepsi.cycle(0)
    sepsi.observe("a", 0.01, "9279-1", 30, "/min")

    sepsi.cycle(1, full=False)

    assert breathing(sepsi, 1) == 30


def test_a_quiet_server_is_not_asked_for_its_last_burst_again(sepsi):
    sepsi.admit("a")
    sepsi.chart("a", 0)
    for minutes in (0, 5, 10):
        sepsi.cycle(minutes / 60, full=not minutes)
    sepsi.server.requests.clear()

    assert sepsi.cycle(0.25, full=False).requests == 13

    asked = {dict(each.params).get("_lastUpdated") for each in sepsi.server.requests}
    assert asked == {None, "ge2027-01-01T00:00:01Z"}


@pytest.mark.parametrize("before_first_cycle", [True, False])
def test_results_that_a_search_by_patient_and_date_misses(sepsi, before_first_cycle):
    sepsi.admit("a")
    edit(sepsi, sepsi.store.get("Patient", "p-a"), identifier=[MRN])
    sepsi.chart("a", 0)
    if not before_first_cycle:
        sepsi.cycle(0)
    shapes = [
        {"subject": None},
        {"subject": {"identifier": MRN}, "encounter": None},
        {"effectiveDateTime": None, "issued": "2027-01-01T02:30:00Z"},
    ]
    for hour, shape in enumerate(shapes):
        edit(sepsi, sepsi.observe("a", hour + 0.5, "9279-1", 30 + hour, "/min"), **shape)

    for hour in (3, 3 + DAY, 4 + DAY):
        sepsi.cycle(hour)
        assert [breathing(sepsi, each) for each in (1, 2, 3)] == [30, 31, 32]


def test_what_searches_leave_out_stays_until_a_read_says_it_is_gone(deploy):
    sepsi = deploy(reread_hours=0)
    sepsi.admit("a")
    sepsi.store.put(condition := resources.condition("E11.9", START - 999 * HOUR, patient="p-a"))
    hidden = [sepsi.chart("a", 0.5, SEPTIC)[2]["id"], condition["id"]]
    sepsi.cycle(1)

    def kept():
        stay = sepsi.db.execute("SELECT body::json FROM stays").fetchone()[0]
        return sepsi.values("a", "qsofa")[1], len(stay.get("comorbidities", ()))

    sepsi.server.faults.add("index_lag", ids=hidden)
    sepsi.cycle(2)
    sepsi.cycle(3)
    assert kept() == (2, 1)

    sepsi.store.delete("Observation", hidden[0])
    sepsi.store.delete("Condition", hidden[1])
    for name in hidden:
        sepsi.server.faults.add("outage", status=500, matching=f"/{name}")
    sepsi.cycle(4, expect="incomplete")
    assert kept() == (2, 1)

    sepsi.server.faults.clear()
    sepsi.cycle(5)
    assert kept() == (1, 0)


@pytest.mark.parametrize("options", [{}, {"profile": "oracle", "fhir": GROUP}])
def test_deleted_results_under_an_open_alert_are_noticed_by_the_next_cycle(deploy, options):
    sepsi = deploy(**options, reread_hours=72)
    sepsi.store.put(resources.group("inpatients", ["p-a"]))
    sepsi.admit("a")
    for hour in range(10):
        sepsi.chart("a", hour, systolic=95)
    wrong = [sepsi.observe("a", 9.1 + n / 10, "9279-1", 40 + n % 3, "/min") for n in range(6)]
    sepsi.cycle(10)
    sepsi.db.execute("UPDATE patients SET reread_at = reread_at + 99999")
    assert sepsi.changes("qsofa") == [("a", "raised")]

    for each in wrong:
        sepsi.store.delete("Observation", each["id"])
    sepsi.cycle(11)

    assert sepsi.changes("qsofa") == [("a", "raised"), ("a", "retracted")]


def test_a_deleted_infusion_takes_its_dose_with_it(sepsi):
    sepsi.admit("a")
    sepsi.chart("a", 0)
    sepsi.store.put(drip := resources.infusion(0.3, "ug/kg/min", START, patient="p-a"))
    sepsi.cycle(2)
    assert sepsi.values("a", "sofa")[2] == 4

    sepsi.store.delete("MedicationAdministration", drip["id"])
    sepsi.cycle(3)

    assert sepsi.values("a", "sofa")[2] == 0
    assert sepsi.db.execute("SELECT * FROM events").fetchall() == []


def test_without_last_updated_a_late_report_is_found_by_when_it_was_issued(deploy):
    sepsi = deploy(profile="epic", fhir=GROUP)
    sepsi.store.put(resources.group("inpatients", ["p-a"]))
    sepsi.admit("a")
    sepsi.chart("a", 0)
    sepsi.cycle(48)
    sepsi.db.execute("UPDATE patients SET reread_at = reread_at + 99999")
    late = sepsi.observe("a", 1.5, "777-3", 40, "10*9/L", category="laboratory")
    edit(sepsi, late, issued="2027-01-03T00:30:00Z")

    sepsi.cycle(49)

    assert sepsi.history("a")[2]["inputs"]["platelets"]["value"] == 40


@pytest.mark.parametrize("answered", [1, 3, 5, 7, 9])
def test_a_gateway_that_starts_to_answer_404_has_deleted_nothing(sepsi, answered):
    sepsi.admit("a")
    sepsi.chart("a", 0.5, SEPTIC)
    sepsi.cycle(1)
    sepsi.cycle(1.5)
    sepsi.server.faults.add("outage", status=404, after=answered)

    assert sepsi.cycle(2, expect=None).outcome != "ok"

    assert sepsi.changes("qsofa") == [("a", "raised")]
    assert (active(sepsi), breathing(sepsi, 1)) == (["a"], 31)
