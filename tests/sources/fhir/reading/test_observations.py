"""Codes, units and shapes as real servers send them."""

import pytest

from sepsi.clinical.record.measurements import HOUR, Flag
from sepsi.clinical.site_rules import LocalCode
from sepsi.simulator.resources import LOINC, blood_pressure, concept, quantity
from sepsi.site import Site
from tests.support.charts import at, changed, hours_of, observed, plain, points, read, stay, values

PULSE = observed("8867-4", 80, "/min")
SNOMED = "http://snomed.info/sct"


def taken(*resources, site=None):
    """The values, or the reasons for which there are none."""
    cohort = read(stay(), *resources, site=site)
    return values(cohort) or dict(cohort.rejected)


@pytest.mark.parametrize(
    ("code", "value", "units", "signal", "expected"),
    [
        ("8867-4", 80, ["/min", "{beats}/min", "bpm", "beats/minute", None], "heart_rate", 80),
        ("9279-1", 18, ["{breaths}/min", "insp/min", "breaths/min"], "respiratory_rate", 18),
        ("8480-6", 120, ["mm[Hg]", "mmHg", "mm Hg"], "systolic_bp", 120),
        ("59408-5", 94, ["%", "% Sat."], "spo2", 94),
        ("2708-6", 0.94, ["1", "%"], "spo2", 94),
        ("8310-5", 37, ["Cel", "C", "°C", "ºC", "degC", "deg C", None], "temperature", 37),
        ("8331-1", 98.6, ["[degF]", "F", "deg F", None], "temperature", 37),
        ("2160-0", 12, ["mg/L"], "creatinine", 1.2),  # as at the SEPSI paper's hospital
        ("14118-4", 180, ["mg/L"], "lactate", 2),
        ("2160-0", 176.8, ["umol/L", "\u00b5mol/L", "\u03bcmol/l"], "creatinine", 2),
        ("14118-4", 18, ["mg/dL"], "lactate", 2),
        ("14118-4", 4.2, ["mmol/L", "mmol/l"], "lactate", 4.2),  # a mass code, a molar unit
        ("14631-6", 34.2, ["umol/L", "umol"], "bilirubin", 2),
        ("6690-2", 12, ["10*3/uL", "10*9/L", "K/uL", "G/l", "/nL", "10*3/mm3"], "wbc", 12),
        ("777-3", 90, ["10³/µL", "\u00d710⁹/L"], "platelets", 90),
        ("777-3", 90_000, ["/uL", "/mm3"], "platelets", 90),
        ("2703-7", 8, ["kPa"], "pao2", 60.005),
        ("3150-0", 40, ["%", None], "fio2", 0.4),
        ("71835-3", 0.4, ["1", "%", None], "fio2", 0.4),
        ("3150-0", 1, ["1", "%"], "fio2", 1),
        ("29463-7", 154, ["[lb_av]"], "weight", 69.853),
        ("29463-7", 3200, ["g"], "weight", 3.2),
        ("1988-5", 5, ["mg/dl"], "crp", 50),
        ("3255-7", 2.5, ["g/L"], "fibrinogen", 250),
        ("6301-6", 1.4, ["{INR}", "INR", None], "inr", 1.4),
        ("9269-2", 14, ["{score}"], "gcs", 14),
        ("9187-6", 50, ["mL", "ml", "cm3", "mL/h"], "urine_output", 50),
        ("9187-6", 400, ["mL/(24.h)"], "urine_24h", 400),
        ("3167-4", 0.4, ["L"], "urine_24h", 400),
        ("48065-7", 500, ["ng/mL{FEU}", "ng/mL FEU", "ng/mL"], "d_dimer", 0.5),
        ("48066-5", 0.5, ["mg/L FEU", "ug/mL{FEU}"], "d_dimer", 0.5),
        ("48065-7", 250, ["ug/L{DDU}"], "d_dimer", 0.5),
        ("48066-5", 250, ["ng/mL"], "d_dimer", 0.5),
        ("3094-0", 28, ["mg/dL"], "bun", 28),
        ("14937-7", 10, ["mmol/L"], "bun", 28),
        ("22664-7", 10, ["mmol/L"], "bun", 28),
        ("22664-7", 60, ["mg/dL"], "bun", 28),  # urea weighs 60 g/mol and its nitrogen 28
        ("3091-6", 0.6, ["g/L"], "bun", 28),
        ("15074-8", 5, ["mmol/L"], "glucose", 90.08),
        ("718-7", 120, ["g/L"], "hemoglobin", 12),
        ("89579-7", 40, ["ng/L"], "troponin_i", 0.04),
        ("20077-4", 5, ["cm[H2O]"], "ventilated", 1),
        ("33438-3", 14, ["/min"], "ventilated", 1),  # not the patient's respiratory rate
    ],
)
def test_values_convert_by_their_unit(code, value, units, signal, expected):
    for unit in units:
        cohort = read(stay(), observed(code, value, unit))
        assert len(cohort.measurements) == 1, unit
        assert hours_of(cohort).last(signal)[1] == pytest.approx(expected, rel=2e-3), unit


@pytest.mark.parametrize(
    ("resource", "score", "component", "expected"),
    [
        (observed("2160-0", 12, "mg/L"), "sofa", "kidneys", 1),
        (observed("1975-2", 205.2, "umol/L"), "sofa", "liver", 4),
        (observed("8310-5", 100.4, "[degF]"), "sirs", "temperature", 0),
        (observed("8310-5", 96.8, "[degF]"), "sirs", "temperature", 0),
        (observed("8310-5", 101.3, "[degF]"), "mews", "temperature", 2),
    ],
)
def test_a_converted_value_lands_on_its_cut_off(resource, score, component, expected):
    assert points(score, component, hours_of(read(stay(), resource)))[1] == expected


def test_the_printed_unit_is_tried_after_the_unit_code():
    local = {"value": 88.4, "code": "U17", "unit": "umol/L"}
    assert taken(changed(observed("2160-0"), valueQuantity=local)) == [("creatinine", 1)]


def test_look_alikes_are_refused_whatever_their_display_text():
    codes = """
        2161-8 2162-6 14683-7 2164-2 12190-5 25386-4 33914-3 3097-3 2705-2 2021-4 2704-5 2020-6
        2706-0 19224-5 2711-0 5821-4 20408-1 30405-5 26465-5 806-0 805-2 26509-0 26510-8
        33361-7 1971-1 5770-3 1974-5 2532-0 14804-9 2520-5 27941-4 32623-1 32207-3
        9317-9 74775-8 8440-0 8414-5 60985-9 39106-0 8339-4 50064-5 5902-2 3256-5
    """.split()  # noqa: SIM905
    named = [
        changed(observed(code, 2, "mg/dL"), code=concept(LOINC, code, "Creatinine"))
        for code in codes
    ]
    assert taken(*named) == {"unmapped_code": len(codes)}
    assert taken(observed("751-8", 2, "10*9/L")) == [("neutrophils", 2)]
    assert taken(observed("770-8", 2, "%")) == [("neutrophil_share", 2)]
    assert taken(observed("1968-7", 2, "mg/dL")) == [("direct_bilirubin", 2)]
    assert taken(observed("19891-1", 30, "mm[Hg]")) == [("etco2", 30)]
    assert taken(observed("8867-4", 80, "/min", system="urn:local")) == {"unmapped_code": 1}


ARTERIAL = {"resourceType": "Specimen", "id": "s", "type": concept(SNOMED, "122552005")}
VENOUS = changed(ARTERIAL, type={"text": "Venous blood"})


@pytest.mark.parametrize(
    ("elements", "others", "pao2"),
    [
        ({}, [], None),
        ({"specimen": {"reference": "Specimen/s"}}, [ARTERIAL], 55),
        ({"specimen": {"reference": "Specimen/s"}}, [VENOUS], None),
        ({"specimen": {"reference": "#s"}, "contained": [ARTERIAL]}, [], 55),
        ({"specimen": {"display": "Blood, arterial"}}, [], 55),
    ],
)
def test_an_unspecified_gas_counts_only_when_arterial(elements, others, pao2):  # mimic-code 1815
    cohort = read(stay(), changed(observed("11556-8", 55, "mm[Hg]"), **elements), *others)
    assert plain(hours_of(cohort).last("pao2"))[1] == pao2


def test_a_site_may_declare_its_gases_arterial():
    site = Site(codes={LOINC: {"11556-8": "pao2"}})
    assert taken(observed("11556-8", 55, "mm[Hg]"), site=site) == [("pao2", 55)]


@pytest.mark.parametrize("panel", ["85354-9", "55284-4", "35094-2", "85353-1", "anything"])
def test_components_are_read_under_any_panel_code(panel):
    resource = changed(blood_pressure(120, 80, at(1), patient="p"), code=concept(LOINC, panel))
    assert taken(resource) == [("diastolic_bp", 80), ("systolic_bp", 120)]


def test_oxygen_inside_the_saturation_is_read():
    parts = [("3151-8", 4, "L/min"), ("3150-0", 36, "%")]
    cohort = read(stay(), observed("59408-5", 93, "%", components=parts), observed("3151-8"))
    assert values(cohort) == [("fio2", 0.36), ("oxygen_flow", 4), ("spo2", 93)]
    assert cohort.rejected == {"no_value": 1}


def test_an_absent_component_costs_only_itself():
    resource = blood_pressure(120, 80, at(1), patient="p")
    absent = {"dataAbsentReason": {"text": "not performed"}, "valueQuantity": None}
    resource["component"][1] = changed(resource["component"][1], **absent)
    assert taken(resource) == [("systolic_bp", 120)]


def test_several_codings_give_one_value():
    codings = [{"system": "urn:x", "code": "1"}]
    codings += [{"system": LOINC, "code": code} for code in ("2708-6", "59408-5")]
    assert taken(changed(observed("x", 95, "%"), code={"coding": codings})) == [("spo2", 95)]


def test_members_count_once_whether_beside_or_inside_their_panel():
    panel, member = observed("85353-1"), changed(PULSE, id="m")
    beside = changed(panel, hasMember=[{"reference": "Observation/m"}])
    assert taken(beside, member) == [("heart_rate", 80)]
    wrong = changed(PULSE, id="w", status="entered-in-error")
    references = [{"reference": "#m"}, {"reference": "#w"}]
    inside = changed(panel, hasMember=references, contained=[member, wrong])
    assert taken(inside) == [("heart_rate", 80)]


@pytest.mark.parametrize(
    ("code", "value", "expected"),
    [
        ("8867-4", {"valueString": " 72 "}, [("heart_rate", 72)]),
        ("8867-4", {"valueInteger": 72}, [("heart_rate", 72)]),
        ("8867-4", {"valueQuantity": {"value": "72"}}, [("heart_rate", 72)]),
        ("8310-5", {"valueString": "38,5 °C"}, [("temperature", 38.5)]),
        ("6690-2", {"valueString": "5.1 10*9/L"}, [("wbc", 5.1)]),
        ("85354-9", {"valueString": "120/80"}, [("diastolic_bp", 80), ("systolic_bp", 120)]),
        ("9267-6", {"valueCodeableConcept": concept(LOINC, "LA6555-2")}, [("gcs_eye", 3)]),
        ("9270-0", {"valueCodeableConcept": concept(LOINC, "LA6560-2")}, [("gcs_verbal", 4)]),
        ("9268-4", {"valueCodeableConcept": concept(LOINC, "LA6566-9")}, [("gcs_motor", 5)]),
        ("9270-0", {"valueString": "Intubated"}, [("gcs_verbal", 1)]),
        ("67775-7", {"valueString": "V"}, [("acvpu", 2)]),
        ("67775-7", {"valueCodeableConcept": concept(SNOMED, "450847001")}, [("acvpu", 3)]),
        ("80288-4", {"valueCodeableConcept": concept(LOINC, "LA9343-0")}, [("acvpu", 4)]),
        ("20124-4", {"valueString": "SIMV"}, [("ventilated", 1)]),
        ("20124-4", {"valueString": "Standby"}, [("ventilated", 0)]),
        ("8867-4", {"valueString": "70-80"}, {"unreadable_value": 1}),
        ("8867-4", {"valueString": "refused"}, {"unreadable_value": 1}),
        ("2524-7", {"valueString": "1,234 mmol/L"}, {"unreadable_value": 1}),
        ("2524-7", {"valueString": "<>2 mmol/L"}, {"unreadable_value": 1}),
        ("8867-4", {"valueQuantity": {"value": 7, "comparator": "><"}}, {"unreadable_value": 1}),
        ("8867-4", {"dataAbsentReason": {"text": "asleep"}}, {"no_value": 1}),
        ("8867-4", {"valueRange": {"low": {"value": 70}}}, {"unsupported_value_type": 1}),
        ("8867-4", {"valueRatio": {"numerator": {"value": 70}}}, {"unsupported_value_type": 1}),
        ("8867-4", {"valueSampledData": {"data": "70 71"}}, {"unsupported_value_type": 1}),
        ("2160-0", {"valueQuantity": quantity(1.1, None)}, {"unknown_unit": 1}),
        ("2160-0", {"valueQuantity": quantity(1.1, "mL/min")}, {"unknown_unit": 1}),
        ("8310-5", {"valueQuantity": quantity(98.6, "Cel")}, {"implausible": 1}),
        ("3150-0", {"valueQuantity": quantity(2, "%")}, {"implausible": 1}),  # a flow rate
        ("3150-0", {"valueQuantity": quantity(20, "%")}, {"implausible": 1}),
        ("9187-6", {"valueQuantity": quantity(1e308, "mL/h")}, {"implausible": 1}),
        ("8867-4", {"valueQuantity": {"value": "inf"}}, {"implausible": 1}),
    ],
)
def test_kinds_of_value(code, value, expected):
    assert taken(changed(observed(code), **value)) == expected


@pytest.mark.parametrize(
    "value",
    [
        {"valueQuantity": quantity(15, "mmol/L") | {"comparator": ">"}},
        {"valueString": ">15 mmol/L"},
    ],
)
def test_a_bound_is_kept_and_flagged(value):
    found = read(stay(), changed(observed("2524-7"), **value)).measurements
    assert (found.value, found.flags) == ([15], [Flag.BOUND])


THREE, FIVE, LAST_SECOND = "2024-03-01T03:00:00Z", "2024-03-01T05:00:00Z", 23 - 1 / HOUR


@pytest.mark.parametrize(
    ("elements", "hour", "approximate"),
    [
        ({"effectiveDateTime": "2024-02-29T22:00:00-05:00"}, 3, False),
        ({"effectiveDateTime": "2024-03-01T04:00:00"}, 3, False),  # the site's zone
        ({"effectiveDateTime": THREE, "issued": FIVE}, 3, False),
        ({"effectiveInstant": "2024-03-01T03:00:00.001Z"}, 3 + 1 / HOUR, False),
        ({"effectivePeriod": {"start": THREE, "end": FIVE}}, 5, False),
        ({"effectivePeriod": {"start": THREE}}, 3, False),
        ({"effectiveTiming": {"event": [THREE]}}, 3, False),
        ({"issued": FIVE}, 5, True),
        ({"effectiveDateTime": "2024-03-01", "issued": FIVE}, 5, True),
        ({"effectiveDateTime": "2024-03-01"}, LAST_SECOND, True),
        ({"effectiveDateTime": "2024-03-01 "}, LAST_SECOND, True),
        ({"effectiveDateTime": "2024-03-01+01:00"}, LAST_SECOND, True),
    ],
)
def test_kinds_of_time(elements, hour, approximate):
    resource = changed(observed("2524-7", 2, "mmol/L"), effectiveDateTime=None) | elements
    found = read(stay(), resource, site=Site(timezone="Europe/Paris")).measurements
    assert (found.time, found.flags) == ([at(hour)], [Flag.APPROXIMATE_TIME * approximate])


@pytest.mark.parametrize(
    ("elements", "reason"),
    [
        ({"effectiveDateTime": "2024-03-01"}, "date_only"),
        ({"effectiveDateTime": None}, "no_time"),
        ({"effectiveDateTime": "01/03/2024 10:00"}, "no_time"),
        ({"effectiveDateTime": "0001-01-01T00:00:00Z"}, "no_time"),
        ({"subject": None, "encounter": None}, "no_patient"),
        ({"focus": [{"reference": "Patient/fetus"}]}, "about_someone_else"),
        ({"focus": [{"display": "Fetus"}]}, "about_someone_else"),
        ({"subject": {"reference": "Device/warmer"}}, "about_someone_else"),
        ({"status": "cancelled"}, "withdrawn"),
        ({"status": "registered"}, "withdrawn"),
        ({"valueQuantity": [80]}, "malformed_resource"),
    ],
)
def test_what_cannot_be_used_is_counted(elements, reason):
    assert taken(changed(PULSE, **elements)) == {reason: 1}


def test_a_device_has_its_own_temperature():
    warmer = changed(observed("8310-5", 41, "Cel"), focus=[{"reference": "Device/d"}])
    assert taken(warmer) == {"another_quantity": 1}


def test_a_focus_on_a_device_still_describes_the_patient():
    assert taken(changed(PULSE, focus=[{"reference": "Device/d"}])) == [("heart_rate", 80)]


@pytest.mark.parametrize(
    ("value", "unit", "end", "expected"),
    [
        (50, "mL/h", FIVE, ("urine_output", 100)),
        (300, "mL", "2024-03-02T03:00:00Z", ("urine_24h", 300)),
        (600, "mL", "2024-03-03T03:00:00Z", ("urine_24h", 300)),
    ],
)
def test_urine_keeps_its_period(value, unit, end, expected):
    period = {"effectiveDateTime": None, "effectivePeriod": {"start": THREE, "end": end}}
    assert taken(changed(observed("9187-6", value, unit), **period)) == [expected]


@pytest.mark.parametrize(("every", "day"), [(1, 1440), (4, None)])
def test_an_occasional_urine_rate_is_not_mistaken_for_oliguria(every, day):
    rates = [observed("9187-6", 60, "mL/h", hour) for hour in range(0, 49, every)]
    assert plain(hours_of(read(stay(), *rates)).last("urine_24h"))[-1] == day


def test_a_retraction_needs_no_code():
    blanked = {"resourceType": "Observation", "id": PULSE["id"], "status": "entered-in-error "}
    assert taken(PULSE, blanked) == {"withdrawn": 1, "superseded": 1}


def test_the_highest_version_counts_whatever_its_clock_or_place():
    first = changed(PULSE, status="preliminary", meta={"versionId": "9", "lastUpdated": FIVE})
    second = observed("8867-4", 120, "/min", status="amended")
    second["meta"] = {"versionId": "10", "lastUpdated": THREE}
    assert taken(first, second) == taken(second, first) == [("heart_rate", 120)]


@pytest.mark.parametrize(
    ("elements", "pulses"),
    [({}, [80, 130]), ({"status": "corrected"}, [130]), ({"meta": {"versionId": "2"}}, [130])],
)
def test_one_id_for_two_patients_is_two_results_unless_it_was_revised(elements, pulses):
    other = observed("8867-4", 130, "/min", patient="q", encounter="f") | {"id": PULSE["id"]}
    found = taken(PULSE, stay(id="f", patient="q"), other | elements)
    assert found == [("heart_rate", pulse) for pulse in pulses]


def test_a_site_adds_codes_units_and_answers():
    codes = {
        "K": LocalCode("creatinine", unit="umol/L"),
        "G": "gcs",
        "V": LocalCode("acvpu", answers={"Somnolent": 2}),
        "IRRIGATION": "ignore",
    }
    site = Site(codes={"urn:x": codes}, units={"gcs": {"Punkte": 1}})
    cohort = read(
        stay(),
        observed("K", 88.4, system="urn:x"),
        observed("G", 12, "punkte", system="urn:x"),
        changed(observed("V", system="urn:x"), valueString="somnolent"),
        observed("IRRIGATION", 3000, "mL", system="urn:x"),
        site=site,
    )
    assert values(cohort) == [("acvpu", 2), ("creatinine", 1), ("gcs", 12)]
    assert cohort.rejected == {"ignored_code": 1}
