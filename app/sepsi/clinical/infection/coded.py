"""Sepsis by diagnosis codes, as the SEPSI paper has it, with its onset from SOFA."""

from collections.abc import Sequence

import numpy as np

from sepsi.clinical.arrays import Floats
from sepsi.clinical.hours import Hours
from sepsi.clinical.infection.label import Histories, Label, began_on_admission
from sepsi.clinical.infection.suspicion import suspicions
from sepsi.clinical.record.facts import Diagnosis
from sepsi.clinical.record.measurements import HOUR, Measurements
from sepsi.clinical.scores.psofa import PSOFA
from sepsi.clinical.scores.rule import baseline
from sepsi.clinical.scores.sofa import SOFA
from sepsi.clinical.stays.stay import Stay
from sepsi.clinical.tables import load_table

CODES = {
    group: tuple(prefixes)
    for group, prefixes in load_table("sepsi.clinical", "sepsis_codes").items()
}
ONSET_RISE = 2
NO_CODES, OUTDATED_CODE = "No ICD code", "Coded R65.1"
NO_ONSET = f"Sepsis without a SOFA rise of {ONSET_RISE}"


def coded_labels(histories: Histories) -> list[Label]:
    verdicts = list(map(_verdict, histories.diagnoses))
    septic = [at for at, verdict in enumerate(verdicts) if verdict.septic]
    rises = dict(zip(septic, first_sofa_rise(*histories.only(septic)).tolist(), strict=True))
    labels = []
    for at, (stay, verdict) in enumerate(zip(histories.stays, verdicts, strict=True)):
        rise = rises.get(at, np.nan)
        onset = None if np.isnan(rise) else int(rise) * HOUR
        labels.append(
            Label(
                verdict.septic,
                onset,
                next((each.time for each in suspicions(histories.care[at])), None),
                None if onset is None else began_on_admission(stay, onset),
                organ_time=onset,
                codes=verdict.codes,
                reason=NO_ONSET if verdict.septic and onset is None else verdict.reason,
            )
        )
    return labels


def first_sofa_rise(stays: Sequence[Stay], measurements: Measurements) -> Floats:
    """The hour of each stay's first rise, or NaN. A child's is measured by pSOFA."""
    onsets = [np.empty(0)]
    for hours in Hours.batches(stays, measurements) if stays else ():
        sofa = SOFA.total(SOFA.components(hours))
        if hours.child.any():
            sofa[hours.child] = PSOFA.total(PSOFA.components(hours[hours.child]))
        risen = sofa - baseline(hours, sofa) >= ONSET_RISE
        onsets.append(np.full(len(hours.timeline.stays), np.nan))
        np.fmin.at(onsets[-1], hours.stay[risen], hours.hour[risen])
    return np.concatenate(onsets)


def has_kidney_failure(diagnoses: Sequence[Diagnosis]) -> bool:
    return bool(_matching(diagnoses, CODES["kidney_failure"], CODES["kidney_failure_icd9"]))


def _verdict(diagnoses: Sequence[Diagnosis]) -> Label:
    if not any(each.codes or each.icd9 for each in diagnoses):
        return Label(None, reason=NO_CODES)
    outdated = _matching(diagnoses, CODES["excluded"], ())
    if outdated := tuple(code for code in outdated if code not in CODES["not_excluded"]):
        return Label(None, codes=outdated, reason=OUTDATED_CODE)
    codes = _matching(diagnoses, CODES["sepsis"], CODES["icd9"])
    return Label(bool(codes), codes=codes)


def _matching(
    diagnoses: Sequence[Diagnosis], icd10: tuple[str, ...], icd9: tuple[str, ...]
) -> tuple[str, ...]:
    found = {code for each in diagnoses for code in each.codes if code.startswith(icd10)}
    found |= {code for each in diagnoses for code in each.icd9 if code.startswith(icd9)}
    return tuple(sorted(found))
