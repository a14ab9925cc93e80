"""What stands beside a code may show that the value is of another quantity, or give its time."""

import pytest

from sepsi.alerts.policy import Policy
from sepsi.clinical.intake.systems import LOINC, MDC, SNOMED
from sepsi.clinical.record.measurements import Flag
from sepsi.risk.scorer import Scorer
from sepsi.simulator.resources import blood_pressure, concept
from sepsi.site import Site
from tests.support.charts import at, changed, hours_of, observed, plain, points, read, stay, values

RESULTS = {
    "heart_rate": observed("8867-4", 140, "/min"),
    "respiratory_rate": observed("9279-1", 14, "/min"),
    "mean_bp": observed("8478-0", 25, "mm[Hg]"),
    "temperature": observed("8310-5", 34, "Cel"),
    "spo2": observed("2708-6", 60, "%"),
    "pao2": observed("2703-7", 40, "mm[Hg]"),
    "lactate": observed("2524-7", 6, "mmol/L"),
    "creatinine": observed("2160-0", 9, "mg/dL"),
    "wbc": observed("6690-2", 2, "10*9/L"),
    "weight": observed("29463-7", 3, "kg"),
    "urine_output": observed("9187-6", 30, "mL"),
}
V2 = "http://terminology.hl7.org/CodeSystem/v2-0487"
IN_SPECIMEN = {"specimen": {"reference": "Specimen/s"}}
TWO = "2024-03-01T02:00:00Z"


def taken(*resources, site=None):
    cohort = read(stay(), *resources, site=site)
    return values(cohort) or dict(cohort.rejected)


def specimen(**elements):
    return {"resourceType": "Specimen", "id": "s", "subject": {"reference": "Patient/p"}} | elements


def described(signal, place, what):
    """A result, with a text or a system and code in one place."""
    result, term = RESULTS[signal], {"text": what} if isinstance(what, str) else concept(*what)
    if place == "code":
        code = term | {"coding": result["code"]["coding"] + term.get("coding", [])}
        return [changed(result, code=code)]
    if place == "panel":
        part = {name: result[name] for name in ("code", "valueQuantity")}
        return [changed(result, code=term, valueQuantity=None, component=[part])]
    if place == "specimen":
        return [result | IN_SPECIMEN, specimen(type=term)]
    if place == "drawn from":
        return [result | IN_SPECIMEN, specimen(collection={"bodySite": term})]
    return [
        result | {"specimen": {"display": what}} if place == "display" else result | {place: term}
    ]


@pytest.mark.parametrize(
    ("signal", "place", "what"),
    [
        ("mean_bp", "code", (LOINC, "8400-4")),
        ("mean_bp", "code", (MDC, "150103")),
        ("mean_bp", "code", (SNOMED, "71420008")),
        ("mean_bp", "code", "Intracranial pressure, mean"),
        ("mean_bp", "code", "MAP goal"),
        ("mean_bp", "panel", (SNOMED, "276769008")),
        ("mean_bp", "panel", "Pulmonalarterieller Blutdruck"),
        ("mean_bp", "bodySite", (SNOMED, "81040000")),
        ("mean_bp", "bodySite", "Right atrium"),
        ("mean_bp", "method", "Swan-Ganz catheter"),
        ("heart_rate", "code", (SNOMED, "249043002")),
        ("heart_rate", "code", "Fetal heart rate"),
        ("heart_rate", "code", "Heart rate alarm, high"),
        ("heart_rate", "bodySite", "Foetal heart"),
        ("respiratory_rate", "code", "Respiratory rate (set)"),
        ("respiratory_rate", "method", "Ventilator setting"),
        ("temperature", "code", (LOINC, "61009-7")),
        ("temperature", "code", (SNOMED, "250124002")),
        ("temperature", "code", "Incubator temperature"),
        ("temperature", "bodySite", (SNOMED, "89187006")),
        ("temperature", "bodySite", "Left great toe"),
        ("spo2", "code", (LOINC, "19224-5")),
        ("spo2", "code", (SNOMED, "718059008")),
        ("spo2", "bodySite", "Pulmonary artery"),
        ("pao2", "specimen", (V2, "BLDV")),
        ("pao2", "specimen", (SNOMED, "122554006")),
        ("pao2", "specimen", "Sang veineux"),
        ("pao2", "display", "Venöses Blut"),
        ("pao2", "drawn from", "Antecubital vein"),
        ("pao2", "panel", "Gas panel - Venous blood"),
        ("lactate", "specimen", (SNOMED, "258450006")),
        ("lactate", "specimen", (SNOMED, "122556008")),
        ("lactate", "display", "CSF"),
        ("lactate", "code", (LOINC, "2520-5")),
        ("creatinine", "specimen", (V2, "UR")),
        ("creatinine", "specimen", "Sammelurin"),
        ("creatinine", "specimen", "Drain fluid"),
        ("wbc", "specimen", (SNOMED, "418564007")),
        ("wbc", "specimen", "Ascitic fluid"),
        ("wbc", "bodySite", "Pleural cavity"),
        ("urine_output", "code", "GU irrigant/urine volume out"),
        ("weight", "code", (LOINC, "50064-5")),
    ],
)
def test_another_quantity_is_refused_and_counted(signal, place, what):
    assert taken(*described(signal, place, what)) == {"another_quantity": 1}


@pytest.mark.parametrize(
    ("signal", "place", "what"),
    [
        ("mean_bp", "bodySite", "Left radial artery"),
        ("mean_bp", "bodySite", "Right upper arm, away from arteriovenous fistula"),
        ("mean_bp", "code", "PAM (pression artérielle moyenne)"),
        ("mean_bp", "panel", "Arterial and central venous pressure"),
        ("mean_bp", "panel", "Vital signs set"),
        ("mean_bp", "method", "Doppler, left ventricular assist device"),
        ("heart_rate", "bodySite", (SNOMED, "81040000")),
        ("heart_rate", "code", "Maternal pulse from fetal monitor"),
        ("heart_rate", "panel", "Fetal monitoring"),
        ("heart_rate", "method", "Fetal monitor"),
        ("respiratory_rate", "bodySite", (SNOMED, "89187006")),
        ("temperature", "bodySite", (SNOMED, "81040000")),
        ("temperature", "bodySite", "Urinary bladder"),
        ("temperature", "bodySite", "Skin of forehead"),
        ("temperature", "specimen", "Urine"),
        ("temperature", "method", "Device"),
        ("temperature", "method", "Infrared skin thermometer"),
        ("temperature", "code", (LOINC, "60838-0")),
        ("spo2", "bodySite", (SNOMED, "7569003")),
        ("spo2", "code", "Peripheral capillary oxygen saturation"),
        ("pao2", "specimen", (SNOMED, "119297000")),
        ("pao2", "specimen", "Arterial or venous blood"),
        ("pao2", "drawn from", "Umbilical artery catheter"),
        ("lactate", "specimen", (SNOMED, "122554006")),
        ("lactate", "drawn from", "Pulmonary artery"),
        ("lactate", "bodySite", "Central venous catheter"),
        ("lactate", "panel", "Fluid resuscitation"),
        ("lactate", "bodySite", ["unreadable"]),
        ("creatinine", "specimen", (SNOMED, "119364003")),
        ("creatinine", "specimen", ("urn:local", "122575003")),
        ("creatinine", "panel", "Creatinine clearance, urine and serum"),
        ("creatinine", "panel", "Peritoneal dialysis monthly labs"),
        ("creatinine", "display", "Specimen 24-0301"),
        ("urine_output", "code", "Net urine after irrigation"),
        ("urine_output", "specimen", (SNOMED, "122575003")),
    ],
)
def test_what_is_harmless_loses_no_value(signal, place, what):
    result = RESULTS[signal]
    resources = [result | {place: what}] if type(what) is list else described(signal, place, what)
    assert taken(*resources) == [(signal, result["valueQuantity"]["value"])]


def test_a_set_rate_beside_the_generic_code_shows_only_ventilation():
    assert taken(*described("respiratory_rate", "code", (LOINC, "33438-3"))) == [("ventilated", 1)]


def test_a_local_code_outranks_its_own_wording_but_not_its_specimen():
    site = Site(codes={LOINC: {"2703-7": "pao2"}})
    assert taken(*described("pao2", "code", "pO2 (venous)"), site=site) == [("pao2", 40)]
    assert taken(*described("pao2", "specimen", "Venous"), site=site) == {"another_quantity": 1}


@pytest.mark.parametrize(
    ("elements", "is_output"),
    [
        ({"category": None}, True),
        ({"category": [{"text": "Output"}], **IN_SPECIMEN}, True),
        ({"category": [concept("urn:x", "laboratory")]}, False),
        ({"category": None, **IN_SPECIMEN}, False),
    ],
)
def test_the_volume_that_a_laboratory_received_is_not_output(elements, is_output):
    found = taken(changed(observed("28009-9", 10, "mL"), **elements))
    assert found == ([("urine_output", 10)] if is_output else {"another_quantity": 1})


@pytest.mark.parametrize(
    ("own", "its", "hour", "approximate"),
    [
        ({}, {"collection": {"collectedDateTime": TWO}}, 2, False),
        ({}, {"collection": {"collectedPeriod": {"start": TWO}}}, 2, False),
        ({"issued": "2024-03-01T05:00:00Z"}, {"collection": {"collectedDateTime": TWO}}, 2, False),
        ({"effectiveDateTime": "2024-03-01"}, {"collection": {"collectedDateTime": TWO}}, 2, False),
        ({"effectiveInstant": "2024-03-01T03:00:00Z"}, {"receivedTime": TWO}, 3, False),
        ({}, {"receivedTime": TWO}, 2, True),
    ],
)
@pytest.mark.parametrize("inside", [False, True])
def test_a_specimen_dates_its_results(own, its, hour, approximate, inside):
    result, sample = changed(RESULTS["lactate"], effectiveDateTime=None) | own, specimen(**its)
    held = [result | {"specimen": {"reference": "#s"}, "contained": [sample]}]
    found = read(stay(), *(held if inside else [result | IN_SPECIMEN, sample])).measurements
    assert (found.time, found.flags) == ([at(hour)], [Flag.APPROXIMATE_TIME * approximate])


def report(*members, **elements):
    context = {name: RESULTS["lactate"][name] for name in ("subject", "encounter")}
    held = [
        each | {"id": each["id"] if each["id"] == "s" else str(at)}
        for at, each in enumerate(members)
    ]
    own = {"id": "r", "status": "final", "effectiveDateTime": TWO, "contained": held}
    return {"resourceType": "DiagnosticReport", **context, **own, **elements}


def test_a_contained_result_takes_from_its_report_what_it_does_not_say():
    bare = changed(RESULTS["lactate"], subject=None, encounter=None, effectiveDateTime=None)
    found = read(stay(), report(bare, RESULTS["wbc"])).measurements
    assert (found.value.tolist(), found.time.tolist()) == ([6, 2], [at(2), at(1)])


def test_contained_results_have_their_own_specimen_status_and_components():
    urine = RESULTS["creatinine"] | {"specimen": {"reference": "#s"}}
    wrong, pressures = (
        RESULTS["wbc"] | {"status": "cancelled"},
        blood_pressure(88, 50, at(1), patient="p"),
    )
    cohort = read(stay(), report(urine, specimen(type={"text": "Urine"}), wrong, pressures))
    assert values(cohort) == [("diastolic_bp", 50), ("systolic_bp", 88)]
    assert cohort.rejected == {"another_quantity": 1, "withdrawn": 1}


def test_a_new_version_of_a_report_replaces_all_that_it_held():
    first = report(RESULTS["lactate"], RESULTS["wbc"])
    assert taken(first, report(RESULTS["wbc"])) == [("wbc", 2)]
    assert taken(report(RESULTS["wbc"], status="entered-in-error")) == {"withdrawn": 1}
    assert taken(first, report(status="entered-in-error")) == {"superseded": 1}


def test_members_of_an_undated_panel_keep_their_own_times():
    members = {"hasMember": [{"reference": "#0"}], "contained": [RESULTS["lactate"] | {"id": "0"}]}
    assert taken(changed(observed("85353-1"), effectiveDateTime=None, **members)) == [
        ("lactate", 6)
    ]


@pytest.mark.parametrize(
    ("value", "unit", "since", "signal", "expected"),
    [
        (0.3, "mL/kg/hr", None, "urine_output", 24),
        (0.3, "ml/(kg.h)", "2024-03-01T00:00:00Z", "urine_output", 48),
        (0.5, "mL/kg", None, "urine_output", 40),
        (5, "mL/kg/day", None, "urine_24h", 400),
        (0.2, "mL/kg/h", "2024-02-29T02:00:00Z", "urine_24h", 384),
    ],
)
def test_urine_per_kilogram_is_multiplied_by_the_weight(value, unit, since, signal, expected):
    period = {"effectiveDateTime": None, "effectivePeriod": {"start": since, "end": TWO}}
    urine = changed(observed("9187-6", value, unit), **period)
    hours = hours_of(read(stay(), observed("29463-7", 80, "kg"), urine))
    found = {name: plain(hours.last(name))[2] for name in ("urine_output", "urine_24h")}
    assert found == dict.fromkeys(found) | {signal: expected}


@pytest.mark.parametrize(("eye", "expected"), [(3, 1), (4, None)])
def test_eyes_and_movement_alone_can_show_altered_mentation(eye, expected):
    hours = hours_of(read(stay(), observed("9267-6", eye), observed("9268-4", 6)))
    assert points("qsofa", "mentation", hours)[1] == expected


def test_an_alert_can_give_eyes_and_movement_as_its_reason():
    sick = [("9267-6", 2), ("9268-4", 4), ("8867-4", 135), ("9279-1", 28), ("8310-5", 39.5)]
    scores = Scorer([], Site()).score(hours_of(read(stay(), *(observed(*each) for each in sick))))
    assert "GCS at most 11" in Policy(Site()).assess(scores).finding(1).reason


def test_room_air_as_a_finding_gives_a_ratio():
    air = observed("722742002", system=SNOMED)
    hours = hours_of(read(stay(), air, observed("2703-7", 63, "mm[Hg]")))
    assert plain(hours.last("pf_ratio"))[1] == 300


def test_a_label_that_states_the_aim_is_still_the_measurement():
    pressure = observed("8478-0", 55, "mm[Hg]")
    pressure["code"]["text"] = "MAP (goal > 65)"
    assert values(read(stay(), pressure)) == [("mean_bp", 55)]
