"""Made-up emergency visits. They test logic, and say nothing about accuracy."""

import numpy as np
import pandas as pd

from sepsi.runtime.clock import to_iso
from sepsi.simulator import resources
from tests.support.charts import at, observed, stay

SHARES = {"severe_sepsis": 0.05, "death": 0.04, "other_sepsis": 0.06, "bacteraemia": 0.06}


def visit_table(size=2500, seed=0):
    """Each outcome has one sign of its own. Every two rows are one child's."""
    random = np.random.default_rng(seed)
    outcome = random.choice([*SHARES, "none"], size, p=[*SHARES.values(), 0.79])
    return pd.DataFrame(
        {
            "patient": [f"p{number // 2}" for number in range(size)],
            "age": random.integers(0, 18, size),
            "systolic_bp": random.normal(105, 8, size) - 40 * (outcome == "severe_sepsis"),
            "spo2": random.uniform(95, 100, size) - 20 * (outcome == "death"),
            "temperature": random.normal(37, 0.4, size) + 3 * (outcome == "other_sepsis"),
            "earlier_carbapenem": (outcome == "bacteraemia").astype(int),
            "heart_rate": random.normal(110, 15, size),
            "outcome": outcome,
        }
    ).round(1)


def emergency(name="e", codes=("J06.9",), *, born="2018-01-01", systolic=105, end=5, **elements):
    """Arrives at hour 0, and is triaged six minutes later."""
    own = {"patient": f"p-{name}", "encounter": name}
    return [
        resources.patient(own["patient"], birth_date=born),
        stay(0, end, name, own["patient"], class_code="EMER") | elements,
        *(resources.condition(code, None, **own) for code in codes),
        observed("8480-6", systolic, "mm[Hg]", 0.1, **own),
    ]


def noted(code, text, hour=0.1):
    return observed(code, hour=hour, patient="p-e") | {"valueString": text}


def drug(text, hour, route="oral", encounter=None):
    return {
        "resourceType": "MedicationAdministration",
        "status": "completed",
        "subject": {"reference": "Patient/p-e"},
        "context": encounter and {"reference": f"Encounter/{encounter}"},
        "medicationCodeableConcept": {"text": text},
        "effectiveDateTime": to_iso(at(hour)),
        "dosage": {"route": {"text": route}},
    }
