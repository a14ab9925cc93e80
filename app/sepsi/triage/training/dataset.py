"""Children's emergency visits with their outcome, from patients' records or from a table."""

import hashlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec
import numpy as np

from sepsi.clinical.arrays import Bools, Floats
from sepsi.clinical.hours import ADULT_AGE
from sepsi.clinical.signals import VITAL_SIGNS
from sepsi.errors import InputError
from sepsi.runtime.words import counted
from sepsi.site import Site
from sepsi.sources.files import load, opened
from sepsi.sources.tables.delimited import NO, spelling
from sepsi.training.cohorts.columns import Cases, ColumnMap, only_table, read_cases, read_outcomes
from sepsi.training.cohorts.dataset import Progress, Texts
from sepsi.training.cohorts.labels import read_label_table, stay_index
from sepsi.triage.variables import BACTERAEMIA, CLASSES, DEATH, NONE, OTHER_SEPSIS, VARIABLES
from sepsi.triage.visits import TriageVisit, emergency_visits

_SYNONYMS = {
    **dict.fromkeys(("died", "expired", "mortality"), DEATH),
    **dict.fromkeys(("sepsis", "non_severe_sepsis", "nonsevere_sepsis"), OTHER_SEPSIS),
    **dict.fromkeys(NO, NONE),
    "bacteremia": BACTERAEMIA,
}


@dataclass(frozen=True)
class Visits:
    variables: dict[str, Floats]
    outcome: Texts
    patient: Texts
    sources: tuple[str, ...]
    flow: list[dict[str, object]]
    notes: list[str]  # on what could not be used

    def matrix(self, features: Sequence[str]) -> Floats:
        unknown = np.full(len(self.outcome), np.nan)
        return np.column_stack([self.variables.get(name, unknown) for name in features])

    def select(self, rows: Bools) -> "Visits":
        variables = {name: values[rows] for name, values in self.variables.items()}
        return replace(
            self, variables=variables, outcome=self.outcome[rows], patient=self.patient[rows]
        )

    def fingerprint(self, features: Sequence[str]) -> str:
        """Lets an evaluation notice that it was given the training data."""
        known = np.nan_to_num(self.matrix(features), nan=-1)
        return hashlib.sha256(known.tobytes() + "".join(self.outcome).encode()).hexdigest()


def load_visits(
    paths: Sequence[Path], site: Site, labels: Path | None, mapping: ColumnMap, progress: Progress
) -> Visits:
    if table := only_table(paths, labels, mapping != ColumnMap()):
        mapping = msgspec.structs.replace(mapping, outcome=mapping.outcome or "outcome")
        cases = read_cases(table, mapping, lambda value: _class(value, mapping), VARIABLES)
        if "age" not in cases.variables or cases.variables.keys().isdisjoint(VITAL_SIGNS):
            raise InputError(
                f"{table} needs the column age, and one or more of {', '.join(VITAL_SIGNS)}. "
                "--columns maps other names."
            )
        if worded := [n for n in cases.variables if "=" in n and n.split("=")[0] in VARIABLES]:
            raise InputError(f"{worded[0].split('=')[0]} must be numbers; `values` can recode it.")
        notes = [f"Not used: column {name}. {why}." for name, why in cases.left_out.items()]
    else:
        cases, notes = _from_records(paths, site, labels, progress)
    return _eligible(cases, notes)


def _class(value: str, mapping: ColumnMap) -> str:
    """A class outside the paper's five must be declared, so that a slip does not make one."""
    name = _SYNONYMS.get(spelling(value), spelling(value))
    if name not in CLASSES and not mapping.classes:
        raise ValueError(f"the outcome must be one of {', '.join(CLASSES)}, or mapped by `classes`")
    return name


def _from_records(
    paths: Sequence[Path], site: Site, labels: Path | None, progress: Progress
) -> tuple[Cases, list[str]]:
    cohorts = load(paths, site, lambda files: iter(progress(files, "Reading")))
    visits = [visit for cohort in cohorts for visit in emergency_visits(cohort, site)]
    rejected = sum((cohort.rejected for cohort in cohorts), Counter[str]())
    if not visits:
        raise InputError("No emergency visit was found. The files need Encounters of class EMER.")
    notes = [f"Not used: {n:,} {reason.replace('_', ' ')}." for reason, n in rejected.items()]
    sources = ["A hospital's export, with outcomes from ICD-10 codes, blood cultures and deaths."]
    reviewed: dict[int, str] = {}
    if labels:
        reviewed, unmatched = _labels(labels, visits)
        sources.append(f"A labels file sets the outcome of {counted(len(reviewed), 'visit')}.")
        if unmatched:
            notes.append(f"Not used: {counted(unmatched, 'label')} naming no emergency visit.")
    cases = Cases(
        {name: np.array([v.values.get(name, np.nan) for v in visits], float) for name in VARIABLES},
        np.array([reviewed.get(at, visit.outcome) for at, visit in enumerate(visits)], str),
        np.array([visit.stay.patient for visit in visits]),
        tuple(sources),
    )
    return cases, notes


def _labels(path: Path, visits: list[TriageVisit]) -> tuple[dict[int, str], int]:
    """Outcomes by position, and the number of labels that name no visit."""
    owners = [(at, stay) for at, visit in enumerate(visits) for stay in visit.admissions]
    owners += [(at, visit.stay) for at, visit in enumerate(visits)]
    index, mapping = stay_index([stay for _, stay in owners]), ColumnMap("outcome")
    reviewed: dict[int, str] = {}
    with opened(path) as stream:
        table = read_label_table(stream, ("encounter", "outcome"))
        outcomes = read_outcomes(table, mapping, lambda value: _class(value, mapping)).tolist()
        rows = zip(table.lines, table.columns["encounter"], outcomes, strict=True)
        given = [(line, name, outcome) for line, name, outcome in rows if outcome]
        for line, name, outcome in given:
            if name in index and reviewed.setdefault(owners[index[name]][0], outcome) != outcome:
                raise InputError(f"line {line} disagrees with an earlier one on the same visit")
        if not reviewed:
            raise InputError("none of its labels names an emergency visit in the data")
    return reviewed, sum(name not in index for _, name, _ in given)


def _eligible(cases: Cases, notes: list[str]) -> Visits:
    variables = dict(cases.variables)
    for name in (name for name in VARIABLES if name in variables):
        values, (_, unit, (low, high)) = variables[name], VARIABLES[name]
        odd = (values < low) | (values > high)
        if 4 * odd.sum() > (~np.isnan(values)).sum():
            raise InputError(
                f"Many values of {name} lie outside {low:g} to {high:g} ({unit}). Give its unit, "
                "scale or missing codes in a column file."
            )
        if odd.any():
            notes.append(f"Not used: {counted(odd.sum(), 'implausible value')} of {name}.")
            variables[name] = np.where(odd, np.nan, values)
    visits = Visits(variables, cases.outcome, cases.patient, cases.sources, [], notes)
    failures = {
        "Read": np.zeros(len(cases.outcome), bool),
        f"Not known to be under {ADULT_AGE}": ~(variables["age"] < ADULT_AGE),
        "Outcome unknown": cases.outcome == "",
        "No vital sign at triage": np.isnan(visits.matrix(VITAL_SIGNS)).all(axis=1),
    }
    kept, adverse = np.ones(len(cases.outcome), bool), ~np.isin(cases.outcome, ("", NONE))
    for reason, failed in failures.items():
        excluded, kept = int((kept & failed).sum()), kept & ~failed
        left = {"visits": int(kept.sum()), "adverse": int(adverse[kept].sum())}
        visits.flow.append({"reason": reason, "excluded": excluded, **left})
        if not kept.any():
            raise InputError(f"No visit is left. The last {excluded:,} fell to: {reason.lower()}.")
    return visits.select(kept)
