"""Outcomes as the paper derives them: sepsis from ICD-10 codes, and its onset from SOFA."""

from collections.abc import Sequence

import numpy as np

from sepsi.clinical.arrays import Floats
from sepsi.clinical.hours import Hours
from sepsi.clinical.record.directory import Directory
from sepsi.clinical.record.measurements import Measurements
from sepsi.clinical.scores.psofa import PSOFA
from sepsi.clinical.scores.rule import baseline
from sepsi.clinical.scores.sofa import SOFA
from sepsi.clinical.stays.cohort import Cohort
from sepsi.clinical.stays.stay import Stay
from sepsi.clinical.tables import load_table
from sepsi.training.cohorts.dataset import NEVER, Texts

CODES = {
    group: tuple(prefixes)
    for group, prefixes in load_table("sepsi.training.cohorts", "sepsis_codes").items()
}
ONSET_RISE = 2
NO_CODES, OUTDATED_CODE = "No ICD-10 code", "Coded R65.1"
NO_ONSET = f"Sepsis without a SOFA rise of {ONSET_RISE}"


def first_sofa_rise(stays: Sequence[Stay], measurements: Measurements) -> Floats:
    """The hour of each stay's first rise, or NaN. A child's is measured by pSOFA."""
    onsets = []
    for hours in Hours.batches(stays, measurements):
        sofa = SOFA.total(SOFA.components(hours))
        if hours.child.any():
            sofa[hours.child] = PSOFA.total(PSOFA.components(hours[hours.child]))
        risen = sofa - baseline(hours, sofa) >= ONSET_RISE
        onsets.append(np.full(len(hours.timeline.stays), np.nan))
        np.fmin.at(onsets[-1], hours.stay[risen], hours.hour[risen])
    return np.concatenate(onsets)


def coded_outcomes(cohort: Cohort, rise: Floats) -> tuple[Floats, Texts]:
    """Each stay's onset, and the reason where its outcome is unknown."""
    directory = Directory(cohort.records)
    by_encounter: dict[str, list[str]] = {}
    for diagnosis in cohort.records.diagnoses.values():
        by_encounter.setdefault(directory.encounter(diagnosis.encounter), []).extend(
            diagnosis.codes
        )
    outcomes = [
        _outcome([c for name in (stay.id, *stay.parts) for c in by_encounter.get(name, ())], hour)
        for stay, hour in zip(cohort.stays, rise, strict=True)
    ]
    return np.array([onset for onset, _ in outcomes]), np.array([why for _, why in outcomes])


def _outcome(codes: list[str], rise: float) -> tuple[float, str]:
    if not codes:
        return np.nan, NO_CODES
    if any(c.startswith(CODES["excluded"]) and c not in CODES["not_excluded"] for c in codes):
        return np.nan, OUTDATED_CODE
    if not any(code.startswith(CODES["sepsis"]) for code in codes):
        return NEVER, ""
    return rise, NO_ONSET if np.isnan(rise) else ""
