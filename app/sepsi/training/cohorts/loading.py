"""Files to a dataset: their own labels, or ICD-10 codes, and then reviewed labels."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from sepsi.clinical.arrays import Floats
from sepsi.clinical.record.facts import SEPSIS_LABEL
from sepsi.clinical.record.measurements import HOUR, Measurements
from sepsi.clinical.stays.cohort import Cohort
from sepsi.errors import InputError
from sepsi.site import Site
from sepsi.sources.file_format import FileFormat
from sepsi.sources.files import find_files
from sepsi.training.cohorts.coding import coded_outcomes, first_sofa_rise
from sepsi.training.cohorts.dataset import NEVER, Dataset, Progress, silently


def load_dataset(
    paths: Sequence[Path], site: Site, progress: Progress = silently
) -> tuple[Dataset, Counter[str]]:
    """With the count, by reason, of what could not be used."""
    found = find_files(paths)
    parts = [_read(form, files, site, progress) for form, files in found.items()]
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
    form: FileFormat, files: list[Path], site: Site, progress: Progress
) -> tuple[Dataset, Counter[str]]:
    cohort = form.read(files, site, lambda each: iter(progress(each, "Reading"))).cohort(site)
    if not cohort.stays:
        raise InputError("No hospital stay was found. The files need Encounters with a subject.")
    if form.labelling:
        source, hospitals, if_missing = form.labelling(files)
        onset = _labelled_onsets(cohort)
        reasons = np.where(np.isnan(onset), if_missing, "")
        hospital = np.array([hospitals[stay.id] for stay in cohort.stays])
    else:
        onset, reasons = coded_outcomes(cohort, first_sofa_rise(cohort.stays, cohort.measurements))
        hospital = np.full(len(onset), f"{form.name} export")
        source = (
            f"A {form.name} export, with sepsis from ICD-10 codes and onset at the first SOFA "
            "rise of 2."
        )
    data = Dataset(cohort.stays, cohort.measurements, onset, reasons, hospital, (source,))
    return data, cohort.rejected


def _labelled_onsets(cohort: Cohort) -> Floats:
    hours = {
        each.encounter: NEVER if each.onset is None else each.onset / HOUR
        for each in cohort.records.diagnoses.values()
        if each.flag == SEPSIS_LABEL
    }
    return np.array([hours.get(stay.id, np.nan) for stay in cohort.stays], np.float64)
