"""Outgoing resources for the ids that real servers use."""

import subprocess
import sys

import pytest
from structlog.testing import capture_logs

from sepsi.sources.fhir.outgoing import risk_assessment, searchset

EPIC_ID = "Tbt3KuCY0B5PSrJvCu2j-PlK.aiHsu2xUjUM8bWpetXoB" * 7
SOFA = {"value": 3.0, "above_threshold": False}
HOUR = {"lead": "sofa", "status": "ok", "scores": {"sofa": SOFA}}


def risk(patient):
    return risk_assessment("r", patient, "s", "final", 86_400, HOUR, {"sofa": "SOFA"})


@pytest.mark.parametrize(
    ("patient", "subject"),
    [
        (EPIC_ID, {"reference": f"Patient/{EPIC_ID}"}),
        ("urn:mrn|7", {"type": "Patient", "identifier": {"system": "urn:mrn", "value": "7"}}),
        ("|7", {"type": "Patient", "identifier": {"value": "7"}}),
    ],
)
def test_a_patient_is_named_as_the_server_named_them(patient, subject):
    with capture_logs() as logs:
        built = risk(patient)
    assert (built["subject"], built["occurrenceDateTime"]) == (subject, "1970-01-02T00:00:00Z")
    assert logs == []


def test_an_invalid_resource_is_logged_without_its_values_and_spoils_no_bundle():
    with capture_logs() as logs:
        bundle = searchset("https://sepsi.example/fhir", [risk("MRN-4711|"), risk("p")])
    odd, plain = (entry["resource"] for entry in bundle["entry"])
    assert odd | {"subject": {"reference": "Patient/p"}} == plain
    assert [each["elements"] for each in logs] == [["subject.identifier.value"]]
    assert "4711" not in str(logs)


def test_scoring_a_file_does_not_wait_for_the_fhir_models(tmp_path):
    (stay := tmp_path / "p1.psv").write_text("HR|Temp\n80|37\n")
    program = "from sepsi.cli.main import main; main()"
    command = [sys.executable, "-X", "importtime", "-c", program, "score", stay, "--output", "-"]
    imported = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert "numpy" in imported
    assert "fhir.resources" not in imported
    assert "pandas" not in imported
