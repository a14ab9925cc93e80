"""Files to a dataset: PhysioNet's own labels, or ICD-10 codes, and then reviewed labels."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from sepsi.clinical.record.measurements import HOUR, Measurements
from sepsi.errors import InputError
from sepsi.site import Site
from sepsi.sources.files import find_files, read_fhir_files, read_psv_files
from sepsi.training.cohorts.coding import coded_outcomes, first_sofa_rise
from sepsi.training.cohorts.dataset import HOURS_BEFORE, NEVER, Dataset, Progress, silently

PHYSIONET_CREDIT = (
    "Intensive care stays of the PhysioNet/Computing in Cardiology Challenge 2019, with its "
    "Sepsis-3 labels: Reyna et al., Critical Care Medicine 2020;48:210, doi:10.13026/v64v-d857. "
    "Licensed under CC BY 4.0 (its page) and ODbL 1.0 (its licence file). Its records are "
    "excerpts of stays, so the criterion on length of stay is not applied."
)
_PHYSIONET_FOLDERS = {"training_setA", "training_setB"}


def load_dataset(
    paths: Sequence[Path], site: Site, progress: Progress = silently
) -> tuple[Dataset, Counter[str]]:
    """With the count, by reason, of what could not be used."""
    fhir, psv = find_files(paths)
    parts = [read(files, site, progress) for read, files in ((_fhir, fhir), (_psv, psv)) if files]
    sets = [data for data, _ in parts]
    joined = Dataset(
        [stay for data in sets for stay in data.stays],
        Measurements.join([data.measurements for data in sets]),
        np.concatenate([data.onset for data in sets]),
        np.concatenate([data.unknown_because for data in sets]),
        np.concatenate([data.hospital for data in sets]),
        tuple(source for data in sets for source in data.sources),
    )
    return joined, sum((rejected for _, rejected in parts), Counter[str]())


def _fhir(files: list[Path], site: Site, progress: Progress) -> tuple[Dataset, Counter[str]]:
    cohort = read_fhir_files(files, site, lambda each: iter(progress(each, "Reading"))).cohort()
    if not cohort.stays:
        raise InputError("No hospital stay was found. The files need Encounters with a subject.")
    onset, reasons = coded_outcomes(cohort, first_sofa_rise(cohort.stays, cohort.measurements))
    hospital = np.full(len(onset), "FHIR export")
    source = "A FHIR export, with sepsis from ICD-10 codes and onset at the first SOFA rise of 2."
    data = Dataset(cohort.stays, cohort.measurements, onset, reasons, hospital, (source,))
    return data, cohort.rejected


def _psv(files: list[Path], site: Site, progress: Progress) -> tuple[Dataset, Counter[str]]:
    files = sorted(files, key=lambda path: path.name)  # so that the split ignores their order
    cohort = read_psv_files(files, lambda each: iter(progress(each, "Reading")))
    hour = np.concatenate([np.arange((stay.end or 0) // HOUR + 1) for stay in cohort.stays])
    starts = np.flatnonzero(hour == 0)
    onset = np.minimum.reduceat(np.where(cohort.label == 1, hour + HOURS_BEFORE, NEVER), starts)
    labelled = np.logical_and.reduceat(np.isin(cohort.label, (0, 1)), starts)
    hospital = np.array([path.absolute().parent.name for path in files])
    public = set(hospital) <= _PHYSIONET_FOLDERS
    data = Dataset(
        cohort.stays,
        cohort.measurements,
        np.where(labelled, onset, np.nan),
        np.where(labelled, "", "No SepsisLabel of 0 or 1 in every row"),
        hospital,
        (PHYSIONET_CREDIT if public else "Files in the format of the PhysioNet 2019 challenge.",),
    )
    return data, cohort.rejected
