import subprocess
import sys
from collections import Counter

import pytest

from sepsi.clinical.site_rules import LocalCode
from sepsi.simulator import resources
from sepsi.site import Site, load_site
from sepsi.sources.files import load

START = 1_798_761_600
LOCAL = "https://hospital.example/codes"


def stay(name, hours=None, **details):
    end = hours and START + 3600 * hours
    return [
        resources.patient(f"p-{name}"),
        resources.encounter(name, f"p-{name}", START, end, **details),
    ]


def charted(code, values, unit, display=None, name="a", system=LOCAL):
    for minute, value in enumerate(values):
        made = resources.observation(
            code, 0, unit, START + 60 * minute, patient=f"p-{name}", encounter=name, system=system
        )
        made["code"]["coding"][0]["display"] = display
        if isinstance(value, str):
            del made["valueQuantity"]
            made["valueString"] = value
        else:
            made["valueQuantity"]["value"] = value
        yield made


def pulse(name="a", values=(80,), unit="/min"):
    return charted("8867-4", values, unit, name=name, system=resources.LOINC)


def test_the_report_counts_classes_coverage_units_and_losses(check, export):
    data = [*stay("a"), *stay("b"), *stay("c"), *stay("d"), *stay("e", 1, class_code="AMB")]
    data += [*pulse("a", [80, 90, 900]), *pulse("b", [70], "bpm"), *pulse("c", [70], "Schläge")]
    data += charted("NA", [140, 141], "mmol/L", "Sodium")

    result = check(export(data))

    assert result.code == 0
    assert ["IMP", "in-progress", "4", "scored"] in result.rows
    assert ["AMB", "finished", "1", "ignored"] in result.rows
    assert ["heart_rate", "50%", "3", "/min, bpm"] in result.rows
    assert ["implausible", "1"] in result.rows
    assert ["heart_rate", "Schläge", "1"] in result.rows
    assert ["NA", "codes", "2", "Sodium"] in result.rows
    assert "Most stays lack respiratory_rate" in result.text


SUGGESTED = [
    ("Heart Rate", [80, 95], "bpm", LocalCode("heart_rate")),
    ("Fréquence cardiaque", [80], None, LocalCode("heart_rate")),
    ("CRÉATININE (sérique)", [9, 14], "mg/L", LocalCode("creatinine")),
    ("Kreatinin im Serum", [80, 120], "µmol/l", LocalCode("creatinine")),
    ("Lactate", [1.2, 2.5], None, LocalCode("lactate", "mmol/L")),
    ("Glucose POC", [5.5, 8.1], None, LocalCode("glucose", "mmol/L")),
    ("Weight (lbs)", [160, 180], None, LocalCode("weight", "lbs")),
    ("Bilirubin, direct", [0.2], "mg/dL", LocalCode("direct_bilirubin")),
    ("BP", ["120/80", "96/50"], None, LocalCode("blood_pressure")),
    ("AVPU", ["A", "V"], None, LocalCode("acvpu")),
    ("PEEP set", [5, 8], "cmH2O", LocalCode("ventilated", value=1)),
    ("pO2", [90], "mmHg", LocalCode("blood_po2")),
]
REFUSED = [
    ("Creatinine, Urine", [1.1], "mg/dL"),
    ("Creatinine clearance", [90], "mL/min"),
    ("Creatinine ", [60, 120, 45], "mg/dL"),  # in urine, although it does not say so
    ("Lactate dehydrogenase", [2], "mmol/L"),
    ("CSF lactate", [1.5], "mmol/L"),
    ("Heart rate alarm - high", [120], "bpm"),
    ("Fetal heart rate", [140], "bpm"),
    ("Respiratory rate (set)", [16], "/min"),
    ("Pulmonary artery pressure systolic", [90], "mmHg"),
    ("Mean airway pressure", [60], "mmHg"),
    ("Venous pO2", [40], "mmHg"),
    ("Skin temperature", [36], "Cel"),
    ("WBC", [3, 5], "#/hpf"),
    ("Mean platelet volume", [10], "fL"),
    ("pH", [5.5, 6, 7], None),
    ("Bilirubin", ["NEG", "SM"], None),
    ("Urine output 24 h", [900], "mL"),
    ("Ideal body weight", [70], "kg"),
    ("Weight", [80], None),
    ("Specimen type", ["urine", "sputum"], None),
]


def test_suggestions_need_wording_unit_and_values_to_agree(check, export, confirmed, tmp_path):
    data = stay("a")
    for display, values, unit, *_ in SUGGESTED + REFUSED:
        data += charted(display.replace(" ", "_"), values, unit, display)
    data += charted("2161-8", [1.1], "mg/dL", "Creatinine", system=resources.LOINC)
    data += charted("rare", [7.4], None, "Arterial pH", system="lab")
    data += charted("usual", [7.4] * 30, None, "Arterial pH", system="lab")

    before = check(export(data))

    assert before.code == 1
    assert before.failures[0].startswith("vital signs: No stay has any")
    assert load_site(tmp_path / "site.starter.toml").local_codes() == {}
    expected = {(LOCAL, display.replace(" ", "_")): entry for display, *_, entry in SUGGESTED}
    assert load_site(confirmed()).local_codes() == expected | {("lab", "usual"): LocalCode("ph")}
    assert check(export(data), "--site", confirmed()).code == 0


def test_a_class_that_holds_inpatients_is_pointed_out(check, export, confirmed):
    result = check(export([*stay("a", 70, class_code="AMB"), *stay("b", 1, class_code="HH")]))

    assert result.code == 1
    assert "ignored_classes" in result.failures[0]
    assert load_site(confirmed()).encounters.ignored_classes == ("FLD", "HH", "PRENC", "VR")


def test_a_mistake_in_the_policy_is_reported(check, export, tmp_path):
    (tmp_path / "site.toml").write_text('policy.triggers.lactate.when = "lactat > 2"')
    result = check(export([*stay("a"), *pulse()]), "--site", "site.toml")
    assert result.code and "`lactat` is unknown" in result.text


def test_times_without_an_offset_ask_for_a_zone(check, export):
    local = next(pulse()) | {"effectiveDateTime": "2027-01-01T03:00:00"}
    result = check(export([*stay("a"), local]))
    assert result.code and "times have no offset" in result.text


def test_text_from_the_data_stays_text(check, export, confirmed, tmp_path):
    odd = '"]\n[thresholds]\nsofa = 9 \x1b[2J\x9b\u202e\u2028\\ \x7f😀\r# x'
    data = [*stay("a", class_code=odd), *pulse(unit=odd)]
    data += charted(odd, [80], "bpm", "Heart\x1b\n\u2028rate\r", system=odd)

    result = check(export(data))

    assert result.text.replace("\n", "").isprintable()
    assert (tmp_path / "site.starter.toml").read_text("utf-8").replace("\n", "").isprintable()
    assert load_site(confirmed()) == Site(codes={odd: {odd: "heart_rate"}})


def test_no_patient_data_is_shown(check, export, tmp_path):
    data = [*stay("MARKER"), *charted("X", [83.137], "bpm", "Pulse", name="MARKER")]
    data += charted("Y", ["Marker slept"], None, "Note", name="MARKER")
    data += charted("Z", [1], None, name="MARKER")
    data[-1]["code"]["text"] = "Mrs Marker's dressing"

    shown = check(export(data)).text + (tmp_path / "site.starter.toml").read_text()

    assert "Pulse" in shown
    assert "marker" not in shown.lower()
    assert "83" not in shown


def test_an_existing_file_is_never_overwritten(check, export, tmp_path):
    (tmp_path / "mine.toml").write_text("# mine")
    (tmp_path / "link.toml").symlink_to(tmp_path / "elsewhere")
    path = export([*stay("a"), *charted("HR", [80], "bpm", "Heart rate")])

    for name in ("mine.toml", "link.toml"):
        assert f"{name} exists and was left alone" in check(path, "--output", name).text

    assert (tmp_path / "mine.toml").read_text() == "# mine"
    assert not (tmp_path / "elsewhere").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [([], "SEPSI_FHIR_URL"), (["absent"], "does not exist"), (["--url", "fhir"], "https://")],
)
def test_mistakes_are_named(check, arguments, message):
    result = check(*arguments)
    assert (result.code, message in result.text) == (1, True)


def test_the_suggestions_for_mimic_come_close_to_its_site_file(check, confirmed, test_data):
    folder = test_data / "mimic-demo-fhir"
    check(folder)

    def values(site):
        found = load([folder], load_site(site))[0].measurements
        return Counter(
            zip(found.record.tolist(), found.signal.tolist(), found.value.tolist(), strict=True)
        )

    suggested, shipped = values(confirmed()), values("mimic")
    assert (suggested & shipped).total() / shipped.total() >= 0.98  # as the manual says


def test_wards_without_a_care_setting_are_listed_with_starter_lines(check, export, tmp_path):
    places = [resources.location("s", "Seahorse"), resources.location("u", "Medical ICU")]
    visit = stay("a", locations=[("s", START, START + 60), ("u", START + 60, None)])
    starter = tmp_path / "wards.toml"

    result = check(export([*places, *visit, *pulse()]), "--output", starter)

    assert "their care setting: Seahorse. " in result.text
    starter.write_text(starter.read_text().replace('\n# "', '\n"'))
    assert load_site(starter).wards == {"Seahorse": "ward"}


def test_the_starter_reaches_a_user_whose_container_is_read_only(check, export, tmp_path):
    visit = stay("a", locations=[("s", START, None)])
    data = export([resources.location("s", "Seahorse"), *visit, *pulse()])
    check(data)
    starter = (tmp_path / "site.starter.toml").read_text()

    unwritable = check(data, "--output", data / "site.toml")
    command = [sys.executable, "-m", "sepsi", "check", data, "--output", "-"]
    piped = subprocess.run(command, capture_output=True, text=True, check=False)

    assert starter in unwritable.text
    assert (piped.stdout, piped.returncode) == (starter, unwritable.code)
    assert "Seahorse" in piped.stderr
