"""Scores as RiskAssessments, alerts as Flags, and the Bundle that answers a search for them."""

from collections.abc import Mapping, Sequence
from math import isclose
from typing import Any
from uuid import uuid4

import structlog
from fhir.resources.R4B.bundle import Bundle
from fhir.resources.R4B.flag import Flag
from fhir.resources.R4B.operationoutcome import OperationOutcome
from fhir.resources.R4B.resource import Resource as Model
from fhir.resources.R4B.riskassessment import RiskAssessment
from pydantic import ValidationError

from sepsi.alerts.priority import REVIEW
from sepsi.clinical.record.facts import STAND_IN_PREFIX
from sepsi.runtime.clock import to_iso
from sepsi.runtime.words import counted
from sepsi.sources.fhir.reading.references import reference_to
from sepsi.views.alerts import Alert, Evidence
from sepsi.views.scores import HourScores, Score

Resource = dict[str, Any]
log = structlog.get_logger(__name__)

SYSTEM = "urn:sepsi:codes"
_SEPSIS = {"system": "http://snomed.info/sct", "code": "91302008", "display": "Sepsis"}
_HL7 = "http://terminology.hl7.org/CodeSystem"
_FLAG_STATUS = {"dismissed": "inactive", "resolved": "inactive", "retracted": "entered-in-error"}
_TITLES = {
    "review": "Screen for sepsis",
    "high": "Possible sepsis",
    "shock": "Possible sepsis with shock",
}
_CAVEATS = {
    "limited": "Fewer than five vital signs are known.",
    "stale": "No set of vital signs has been charted for 12 hours.",
}
_WITHHELD = {
    "no_vital_signs": "no vital sign has been charted",
    "child": "the patient is a child",
    "adult": "the patient is an adult",
    "birth_stay": "it does not apply to the stay in which a baby was born",
    "too_little_data": "too little has been measured",
}


def in_words(label: str, score: Score, *, leads: bool = True) -> str:
    """Such as `SEPSI Plus 4.1% (alerts at 3.0%)`. Only the lead model's output reads as a risk."""
    value, threshold = score["value"], score.get("threshold")
    if value is None:
        return f"{label} is not given: {_WITHHELD[score['reason']]}"
    if "version" in score and not leads:
        return f"{label} {value:.3f} (for comparison, not a risk)"
    form = ".1%" if "version" in score else "g"
    if threshold is None:
        return f"{label} {value:{form}}"
    rise = "a rise of " if "rise" in score else ""
    return f"{label} {value:{form}} (alerts at {rise}{threshold:{form}})"


def headline(alert: Alert) -> str:
    """Of one of the policy's alerts, such as `Possible sepsis: BP 74/40, lactate 6.8`."""
    confirmed = alert["state"] == "confirmed"
    title = "Sepsis confirmed" if confirmed else _TITLES[alert["severity"] or "high"]
    return f"{title}: {alert['reason']}"


def reasons(alert: Alert, evidence: Evidence) -> list[str]:
    """A model's main contributors, or a rule's parts that scored, if the lead score is the cause.

    Beside another trigger's reason, or a later one, they would only mislead.
    """
    score = evidence["score"]
    is_cause = score["value"] is not None and isclose(score["value"], alert["value"], abs_tol=1e-6)
    if not is_cause or alert["triggers"][0] != alert["trigger"]:
        return []
    found = [each["text"] for each in score.get("contributors", ()) if each["weight"] > 0]
    return found + [
        f"{name.replace('_', ' ').capitalize()}: {counted(points, 'point', 'g')}"
        for name, points in score.get("components", {}).items()
        if points
    ]


def caveats(status: str) -> list[str]:
    return [_CAVEATS[status]] if status in _CAVEATS else []


def flag(id: str, alert: Alert, evidence: Evidence, ended_at: int | None) -> Resource:
    """Active until the episode is over or someone dismisses it."""
    status = _FLAG_STATUS.get(alert["state"], "active")
    period = {"start": alert["raised_at"]}
    if status != "active" and ended_at is not None:
        period["end"] = max(to_iso(ended_at), period["start"])
    sentences = [
        headline(alert),
        f"Triggers: {', '.join(alert['triggers'])}",
        *reasons(alert, evidence),
    ]
    code = "review" if alert["priority"] == REVIEW else "alert"
    return _build(
        Flag,
        id=id,
        identifier=[{"system": "urn:sepsi:alert", "value": str(alert["id"])}],
        status=status,
        category=[{"coding": [{"system": f"{_HL7}/flag-category", "code": "clinical"}]}],
        # Not SNOMED's code for sepsis, which an EHR could take for a diagnosis.
        code={
            "coding": [{"system": SYSTEM, "code": f"sepsis-{code}", "display": f"Sepsis {code}"}],
            "text": ". ".join(sentences) + ".",
        },
        subject=reference_to("Patient", alert["patient"]),
        encounter=_encounter(alert["encounter"], alert["patient"]),
        period=period,
        author={"display": "Sepsi"},
    )


def risk_assessment(
    id: str,
    patient: str,
    encounter: str,
    status: str,
    time: int,
    hour: HourScores,
    labels: Mapping[str, str],
) -> Resource:
    """The lead score is the prediction, and the others are notes. Models on trial are left out."""
    lead, scores = hour["lead"], hour["scores"]
    notes = caveats(hour["status"]) + [
        in_words(labels[name], score, leads=name == lead)
        for name, score in scores.items()
        if not score.get("shadow") and (score["value"] is not None or name == lead)
    ]
    method = prediction = None
    if lead and scores[lead]["value"] is not None:
        coding = {"system": "urn:sepsi:scores", "code": lead, "display": labels[lead]}
        version = {"version": scores[lead]["version"]} if "version" in scores[lead] else {}
        method = {"coding": [coding | version]}
        prediction = [_prediction(labels[lead], scores[lead])]
    return _build(
        RiskAssessment,
        id=id,
        status=status,
        code={"coding": [{"system": SYSTEM, "code": "sepsis-risk", "display": "Sepsis risk"}]},
        subject=reference_to("Patient", patient),
        encounter=_encounter(encounter, patient),
        occurrenceDateTime=to_iso(time),
        performer={"display": "Sepsi"},
        method=method,
        prediction=prediction,
        note=[{"text": note} for note in notes] or None,
    )


def searchset(base: str, matches: Sequence[Resource], warning: str | None = None) -> Resource:
    """The entries are built already, and are not judged again: none can spoil the Bundle."""
    entries = [(f"{base}/{each['resourceType']}/{each['id']}", each, "match") for each in matches]
    if warning:
        issue = {"severity": "warning", "code": "incomplete", "diagnostics": warning}
        entries.append((uuid4().urn, _build(OperationOutcome, issue=[issue]), "outcome"))
    bundle = _build(Bundle, type="searchset", total=len(matches))
    if entries:
        bundle["entry"] = [
            {"fullUrl": url, "resource": resource, "search": {"mode": mode}}
            for url, resource, mode in entries
        ]
    return bundle


def _encounter(name: str, patient: str) -> object:
    """A server refuses a reference to an Encounter that it does not have."""
    return None if name == STAND_IN_PREFIX + patient else reference_to("Encounter", name)


def _build(model: type[Model], **elements: Any) -> Resource:
    """What FHIR's rules refuse, such as a server's own odd id, is logged and goes out as it is.

    The receiver may well accept it, and an alert that is held back is a missed patient.
    """
    given = {name: value for name, value in elements.items() if value is not None}
    try:
        return model(**given).model_dump(mode="json")
    except ValidationError as error:  # its text quotes the values
        places = [".".join(map(str, each["loc"])) for each in error.errors()]
        log.warning("invalid_fhir_resource", type=model.__name__, elements=places)
        return {"resourceType": model.__name__, **given}


def _prediction(label: str, score: Score) -> dict[str, Any]:
    prediction: dict[str, Any] = {
        "outcome": {"coding": [_SEPSIS]},
        "rationale": in_words(label, score),
    }
    if "version" in score:  # a model; R4 defines this element as a percentage
        prediction["probabilityDecimal"] = round(100 * (score["value"] or 0), 4)
    if score["above_threshold"]:  # below it the risk is not known to be low
        prediction["qualitativeRisk"] = {
            "coding": [{"system": f"{_HL7}/risk-probability", "code": "high"}]
        }
    return prediction
