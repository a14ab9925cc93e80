"""Small made-up cohorts. They test logic, and say nothing about accuracy."""

import json

import numpy as np

from sepsi.clinical.record.measurements import HOUR, Measurements
from sepsi.clinical.stays.stay import Stay
from sepsi.simulator import resources
from sepsi.training.cohorts.dataset import Dataset
from tests.support.charts import at, measured, observed, stay

VITALS = {
    "8867-4": (80, "/min"),
    "9279-1": (16, "/min"),
    "8480-6": (120, "mm[Hg]"),
    "8462-4": (75, "mm[Hg]"),
    "8310-5": (37, "Cel"),
}


def write_psv_files(folder, stays, septic_every=4, seed=0):
    """Thirty hours each. In a septic stay, pulse and fever rise with the label, from hour 20."""
    random = np.random.default_rng(seed)
    folder.mkdir(parents=True, exist_ok=True)
    for number in range(stays):
        label = (np.arange(30) >= 20) * (number % septic_every == 0)
        vitals = random.normal([80, 96, 37, 120, 70, 16], [9, 1, 0.4, 9, 5, 2], (30, 6))
        vitals += np.outer(label, [18, 0, 0.8, 0, 0, 0])
        rows = np.column_stack(
            [vitals, np.tile([30 + number % 60, number % 3 % 2], (30, 1)), label]
        )
        header = "HR|O2Sat|Temp|SBP|DBP|Resp|Age|Gender|SepsisLabel"
        np.savetxt(folder / f"s{seed}-{number}.psv", rows, "%.1f", "|", header=header, comments="")
    return folder


def dataset(*stays):
    """Each stay is (number of hours, onset hour or inf), with a pulse from its first hour."""
    names = [f"s{number}" for number in range(len(stays))]
    return Dataset(
        [Stay(name, name, at(0), at(n - 1), 60) for name, (n, _) in zip(names, stays, strict=True)],
        Measurements.join([measured([("heart_rate", 0, 80)], name, name) for name in names]),
        np.array([at(0) // HOUR + onset for _, onset in stays], float),
        np.full(len(stays), ""),
        np.full(len(stays), "here"),
    )


def fhir_stay(name, codes=("J18.9",), *, rise=None, hours=72, vitals=5, **person):
    """Platelets fall from 200 to 90, which is 2 SOFA points, at the hour `rise`."""
    own = {"patient": f"p-{name}", "encounter": name}
    return [
        resources.patient(own["patient"], **person),
        stay(0, hours, name, own["patient"]),
        *(resources.condition(code, None, **own) for code in codes),
        *(observed(code, *value, 0, **own) for code, value in list(VITALS.items())[:vitals]),
        observed("777-3", 200, "10*9/L", 0, **own),
        *([] if rise is None else [observed("777-3", 90, "10*9/L", rise, **own)]),
    ]


def write_ndjson(path, *stays):
    path.write_text("".join(json.dumps(item) + "\n" for items in stays for item in items))
    return path
