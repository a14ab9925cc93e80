"""A small long table, and what it says."""

import csv
import io
from pathlib import Path

from sepsi.runtime.clock import to_iso
from sepsi.site import Site
from sepsi.sources.files import load
from tests.support.charts import NAMES

PLAIN = """\
encounter,time,code,value,unit,patient,birth_date,sex
A,2024-03-14 08:00:00,heart_rate,118,/min,p1,1950-02-13,F
A,2024-03-14 08:10:00,8310-5,101.3,[degF],p1,1950-02-13,F
A,2024-03-14 13:30:00,lactate,4.25,mmol/L,p1,1950-02-13,F
B,2024-03-02 22:15:00,respiratory_rate,24,/min,p2,2014-11-30,M
B,2024-03-03 00:20:00,creatinine,1.125,mg/dL,p2,2014-11-30,M
"""
VALUES = [
    ("2024-03-02T22:15:00Z", "respiratory_rate", 24),
    ("2024-03-03T00:20:00Z", "creatinine", 1.125),
    ("2024-03-14T08:00:00Z", "heart_rate", 118),
    ("2024-03-14T08:10:00Z", "temperature", 38.5),
    ("2024-03-14T13:30:00Z", "lactate", 4.25),
]


def write(folder, files):
    for name, content in files.items():
        (path := Path(folder, name)).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return Path(folder)


def read(*paths, **site):
    (cohort,) = load(paths, Site(**site))
    return cohort


def values(cohort):
    found = cohort.measurements
    rows = zip(found.time.tolist(), found.signal.tolist(), found.value.tolist(), strict=True)
    return sorted((to_iso(time), NAMES[signal], value) for time, signal, value in rows)


def with_cells(change, separator=","):
    """`change` takes a column's name and a cell."""
    header, *rows = csv.reader(io.StringIO(PLAIN))
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows(
        [header, *(map(change, header, r) for r in rows)]
    )
    return text.getvalue()
