"""The variables to be examined, in groups, from a table or from labelled stays."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from sepsi.clinical.arrays import Bools, Floats
from sepsi.clinical.hours import Hours
from sepsi.clinical.infection.coded import NO_ONSET
from sepsi.clinical.signals import INFUSIONS, INPUTS, SIGNALS, VITAL_SIGNS
from sepsi.errors import InputError
from sepsi.runtime.words import counted
from sepsi.sources.tables.delimited import NO, YES, spelling
from sepsi.training.cohorts.columns import Cases, ColumnMap, read_cases
from sepsi.training.cohorts.dataset import Dataset, Texts

ALL, OTHER = "All variables", "Other"
_SIGNAL_GROUPS = {
    "Demographic and vital": (*VITAL_SIGNS, "mean_bp", "gcs", "acvpu", "etco2", "weight"),
    "Haematology": ("wbc", "platelets", "bands", "hematocrit", "hemoglobin"),
    "Support": (*INFUSIONS, "fio2", "oxygen_flow", "ventilated"),
}


@dataclass(frozen=True)
class Study:
    variables: dict[str, Floats]
    group: dict[str, str]  # by variable
    case: Bools
    patient: Texts
    sources: tuple[str, ...]
    left_out: dict[str, str]

    @classmethod
    def of(cls, cases: Cases, group: Mapping[str, str]) -> "Study":
        known = cases.outcome != ""
        unknown = [f"Left out for want of an outcome: {(~known).sum():,}."] * (not known.all())
        return cls(
            {name: values[known] for name, values in cases.variables.items()},
            {name: group.get(name, OTHER) for name in cases.variables},
            cases.outcome[known] == "1",
            cases.patient[known],
            (*cases.sources, *unknown),
            cases.left_out,
        )


def matching(given: str, names: Iterable[str]) -> list[str]:
    """The variables that a name stands for: a column of text gives several."""
    found = [n for n in names if spelling(given) in (spelling(n), spelling(n.partition("=")[0]))]
    if not found:
        raise InputError(f"There is no variable {given}.")
    return found


def from_table(path: Path, mapping: ColumnMap) -> Study:
    if not mapping.outcome:
        raise InputError("Name the table's outcome column with --outcome.")
    cases = read_cases(path, mapping, _one_or_zero)
    group = {
        name: title
        for title, members in mapping.groups.items()
        for member in members
        for name in matching(member, cases.variables)
    }
    return Study.of(cases, group)


def _one_or_zero(value: str) -> str:
    if value.lower() not in (*YES, *NO, "positive", "negative"):
        raise ValueError("the outcome must be 1 or 0, yes or no, or mapped to those by `classes`")
    return "1" if value.lower() in (*YES, "positive") else "0"


def from_stays(data: Dataset, hours: int) -> Study:
    """Every stay is seen at the same point, so that the outcome cannot decide what is known."""
    parts = []
    for batch in Hours.batches(data.stays, data.measurements):
        timeline = batch.timeline
        hour = np.clip(timeline.admission_hour + hours, timeline.first_hour, timeline.last_hour)
        seen = Hours(timeline, np.arange(len(hour)), hour)
        parts.append([seen.last(name) for name in INPUTS])
    labels = [SIGNALS[name].label for name in INPUTS]
    variables = {
        "Age": np.array([stay.age for stay in data.stays], float),
        "Male": np.array([stay.sex and stay.sex == "male" for stay in data.stays], float),
        **dict(zip(labels, np.hstack(parts), strict=True)),
    }
    group = dict.fromkeys(labels, "Laboratory") | dict.fromkeys(
        ("Age", "Male"), "Demographic and vital"
    )
    group |= {SIGNALS[name].label: title for title, own in _SIGNAL_GROUPS.items() for name in own}
    septic = data.septic | (data.unknown_because == NO_ONSET)  # no onset is needed here
    cases = Cases(
        {name: values for name, values in variables.items() if not np.isnan(values).all()},
        np.where(septic, "1", np.where(np.isnan(data.onset), "", "0")),
        np.array([stay.patient for stay in data.stays]),
        (
            *data.sources,
            f"Each variable is its latest value {counted(hours, 'hour')} into the stay. "
            "The outcome is sepsis at any time in the stay.",
        ),
    )
    return Study.of(cases, group)
