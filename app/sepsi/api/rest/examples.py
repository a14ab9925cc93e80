"""Example answers for the OpenAPI description. The values are made up."""

from sepsi.views.alerts import AlertEvent
from sepsi.views.health import Feed
from sepsi.views.scores import HourScores, Input, Score, StayHeading, StayScores

FEED: Feed = {
    "state": "ok",
    "sources": [
        {
            "name": "default",
            "state": "ok",
            "last_success": "2027-01-02T09:01:00Z",
            "newest_data": "2027-01-02T08:55:00Z",
            "problem": None,
            "unavailable": [],
        }
    ],
}
_STAY: StayHeading = {
    "source": "default",
    "encounter": "stay-17",
    "patient": "patient-9",
    "ward": "Medical 2",
    "bed": "Bed 14",
}
_INPUTS: dict[str, Input] = {
    "respiratory_rate": {
        "value": 26,
        "unit": "/min",
        "measured_at": "2027-01-02T08:30:00Z",
        "age_hours": 0.5,
    },
    "systolic_bp": {
        "value": 94,
        "unit": "mmHg",
        "measured_at": "2027-01-02T08:30:00Z",
        "age_hours": 0.5,
    },
}
_QSOFA: Score = {
    "value": 2,
    "status": "ok",
    "threshold": 2,
    "above_threshold": True,
    "components": {"respiratory_rate": 1, "systolic_bp": 1},
    "missing": ["mentation"],
}
HOUR: HourScores = {
    "time": "2027-01-02T09:00:00Z",
    "hour": 31,
    "status": "ok",
    "lead": "sepsi_plus",
    "suspected_infection": None,
    "scores": {
        "sepsi_plus": {
            "value": 0.012,
            "status": "ok",
            "threshold": 0.03,
            "above_threshold": False,
            "version": "3f9c2a1b",
        },
        "qsofa": _QSOFA,
    },
    "inputs": _INPUTS,
}
STAY_SCORES: StayScores = {
    **_STAY,
    **HOUR,
    "state": "active",
    "overdue": False,
    "final": True,
    "age": 76.84,
    "problems": [],
}
EVENT: AlertEvent = {
    "cursor": "412",
    "change": "raised",
    "at": "2027-01-02T09:01:02Z",
    "detail": {},
    "alert": {
        **_STAY,
        "id": 208,
        "version": "412",
        "score": "qsofa",
        "priority": "info",
        "state": "open",
        "severity": None,
        "triggers": [],
        "reason": None,
        "comfort_care": False,
        "silent": False,
        "escalated": False,
        "snoozed_until": None,
        "answer": None,
        "time": "2027-01-02T09:00:00Z",
        "raised_at": "2027-01-02T09:01:02Z",
        "raised_in_ward": "Medical 2",
        "trigger": None,
        "value": 2,
        "threshold": 2,
        "evidence": {"status": "ok", "score": _QSOFA, "inputs": _INPUTS},
    },
}

CARE_BUNDLE = {
    "alert": 57,
    "guideline": "hour_1",
    "label": "Surviving Sepsis hour-1 bundle",
    "cause": "alert",
    "started_at": "2027-01-04T09:01:00Z",
    "running": True,
    "stopped_at": None,
    "ending": None,
    "confirmed_at": "2027-01-04T09:12:00Z",
    "escalated_at": None,
    "read_at": "2027-01-04T09:36:00Z",
    "items": [
        {
            "name": "antibiotics",
            "label": "Antibiotics",
            "state": "due",
            "due": "2027-01-04T10:01:00Z",
            "minutes_left": 25,
            "done": None,
            "late": False,
            "ordered": "2027-01-04T09:20:00Z",
            "note": "",
            "not_indicated": None,
            "version": "2212294583",
        }
    ],
}
