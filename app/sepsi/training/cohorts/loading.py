"""Files to a dataset: with their own labels, or those of a definition of sepsis."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from sepsi.clinical.arrays import Floats
from sepsi.clinical.infection.definitions import DESCRIPTIONS, label_cohort
from sepsi.clinical.infection.label import Definition, Label
from sepsi.clinical.record.facts import SEPSIS_LABEL
from sepsi.clinical.record.measurements import HOUR, Measurements, hour_of
from sepsi.clinical.stays.cohort import Cohort
from sepsi.clinical.stays.stay import Stay
from sepsi.errors import InputError
from sepsi.site import Site
from sepsi.sources.file_format import FileFormat
from sepsi.sources.files import find_files, no_stay_found
from sepsi.training.cohorts.dataset import NEVER, Dataset, Progress, silently


def load_dataset(
    paths: Sequence[Path],
    site: Site,
    progress: Progress = silently,
    definition: Definition | None = None,
) -> tuple[Dataset, Counter[str]]:
    """With the count, by reason, of what could not be used.

    Without a definition, files that bring labels keep them, and others go by diagnosis codes.
    """
    found = find_files(paths)
    parts = [_read(form, files, site, progress, definition) for form, files in found.items()]
    sets = [data for data, _ in parts]
    joined = Dataset(
        [stay for data in sets for stay in data.stays],
        Measurements.join([data.measurements for data in sets]),
        np.concatenate([data.onset for data in sets]),
        np.concatenate([data.unknown_because for data in sets]),
        np.concatenate([data.hospital for data in sets]),
        tuple(source for data in sets for source in data.sources),
    )
    return joined, sum((rejected for _, rejected in parts), found.rejected)


def _read(
    form: FileFormat,
    files: list[Path],
    site: Site,
    progress: Progress,
    definition: Definition | None,
) -> tuple[Dataset, Counter[str]]:
    cohort = form.read(files, site, lambda each: iter(progress(each, "Reading"))).cohort(site)
    if not cohort.stays:
        raise no_stay_found(site)
    if form.labelling and not definition:
        source, hospitals, if_missing = form.labelling(files)
        onset = _labelled_onsets(cohort)
        reasons = np.where(np.isnan(onset), if_missing, "")
        hospital = np.array([hospitals[stay.id] for stay in cohort.stays])
    else:
        labels = label_cohort(cohort, site, definition or "icd", site.zone)
        if definition and all(label.septic is None for label in labels):
            reason = Counter(label.reason for label in labels).most_common()[0][0]
            raise InputError(f"--definition {definition} can judge no {form.name} stay. {reason}.")
        onset = np.array(list(map(_onset_hour, cohort.stays, labels)), np.float64)
        reasons = np.array([label.reason for label in labels])
        hospital = np.full(len(onset), f"{form.name} export")
        source = f"A {form.name} export, with {DESCRIPTIONS[definition or 'icd']}."
    data = Dataset(cohort.stays, cohort.measurements, onset, reasons, hospital, (source,))
    return data, cohort.rejected


def _onset_hour(stay: Stay, label: Label) -> float:
    if label.onset is not None:
        return float(hour_of(max(label.onset, stay.start)))
    return NEVER if label.septic is False else np.nan


def _labelled_onsets(cohort: Cohort) -> Floats:
    hours = {
        each.encounter: NEVER if each.onset is None else each.onset / HOUR
        for each in cohort.records.diagnoses.values()
        if each.flag == SEPSIS_LABEL
    }
    return np.array([hours.get(stay.id, np.nan) for stay in cohort.stays], np.float64)
