"""The SEPSI paper's inclusion and exclusion criteria (its section 2.1.1), with a flow table."""

from typing import NamedTuple

import numpy as np

from sepsi.clinical.arrays import Bools, Ints
from sepsi.clinical.hours import ADULT_AGE
from sepsi.clinical.scores.rule import Population, highest
from sepsi.clinical.scores.sofa import SOFA
from sepsi.clinical.signals import VITAL_SIGNS
from sepsi.clinical.status import ENOUGH_VITAL_SIGNS
from sepsi.errors import InputError
from sepsi.training.cohorts.dataset import Dataset

SHORTEST_DAYS, LONGEST_DAYS = 2, 100
EARLIEST_ONSET = 3  # hours after admission
ONE_OF = {"adults": "adult", "children": "child", "everyone": "patient"}
GIVE_OUTCOMES = "Give Conditions with ICD codes, a SepsisLabel column, or --labels."


class Step(NamedTuple):
    reason: str
    excluded: int
    stays: int  # that remain
    septic_stays: int


def belongs(data: Dataset, population: Population) -> Bools:
    """As in the service, an unknown age counts as adult."""
    adult = np.array([stay.age is None or stay.age >= ADULT_AGE for stay in data.stays], bool)
    if population == "everyone":
        return np.ones_like(adult)
    return adult if population == "adults" else ~adult


def labelled_mask(data: Dataset, population: Population = "adults") -> Bools:
    return belongs(data, population) & ~np.isnan(data.onset)


def paper_cohort(data: Dataset, population: Population = "adults") -> tuple[Bools, list[Step]]:
    """The stays that meet the criteria. Each other stay counts under the first that it fails."""
    hours, timeline = data.hours, data.hours.timeline

    def ever(rows: Bools) -> Ints:
        return (np.bincount(hours.stay[rows], minlength=len(data.stays)) > 0).astype(int)

    vital_signs = sum(ever(~np.isnan(hours.last(name))) for name in VITAL_SIGNS)
    days = data.days
    # PhysioNet's undated records are excerpts, whose length is not that of the stay.
    whole = np.array([stay.dated for stay in data.stays])
    reasons = data.unknown_because
    age = "Not a child" if population == "children" else f"Younger than {ADULT_AGE}"
    failures = {
        age: ~belongs(data, population),
        "Sex unknown": np.array([stay.sex is None for stay in data.stays]),
        f"Not a finished stay of {SHORTEST_DAYS} to {LONGEST_DAYS} days": (
            whole & ~((days >= SHORTEST_DAYS) & (days <= LONGEST_DAYS))
        ),
        "No observation for SOFA": ever(~np.isnan(highest(*SOFA.components(hours).values()))) == 0,
        f"Fewer than {ENOUGH_VITAL_SIGNS} of the 6 vital signs": vital_signs < ENOUGH_VITAL_SIGNS,
        **{str(reason): reasons == reason for reason in np.unique(reasons) if reason},
        f"Onset under {EARLIEST_ONSET} hours after admission": (
            data.onset - timeline.admission_hour < EARLIEST_ONSET
        ),
    }
    kept = np.ones(len(data.stays), bool)
    flow = [Step("Read", 0, len(kept), int(data.septic.sum()))]
    for reason, failed in failures.items():
        excluded = int((kept & failed).sum())
        kept &= ~failed
        flow.append(Step(reason, excluded, int(kept.sum()), int(data.septic[kept].sum())))
    return kept, flow


def labelled_stays(data: Dataset, population: Population = "adults") -> Dataset:
    """All whom the service would score, whether or not they meet the paper's criteria."""
    known = labelled_mask(data, population)
    if not known.any():
        raise InputError(f"No {ONE_OF[population]}'s stay has a known outcome. {GIVE_OUTCOMES}")
    return data.select(known)
