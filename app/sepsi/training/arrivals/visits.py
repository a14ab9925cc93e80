"""A table of emergency visits, each with its first vital signs and whether it was for sepsis."""

from dataclasses import replace
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from sepsi.clinical.arrays import Bools
from sepsi.clinical.hours import ADULT_AGE
from sepsi.clinical.record.facts import Move
from sepsi.clinical.record.measurements import Measurements, keys_of
from sepsi.clinical.signals import SIGNALS, VITAL_SIGNS
from sepsi.clinical.stays.stay import Stay
from sepsi.errors import InputError
from sepsi.runtime.words import counted
from sepsi.sources.files import opened
from sepsi.sources.tables.delimited import NO, YES, Table, folded, read_table
from sepsi.training.cohorts.dataset import NEVER, Dataset
from sepsi.training.fitting.summary import ENOUGH_CASES

NHAMCS_CREDIT = (
    "the National Hospital Ambulatory Medical Care Survey (National Center for Health Statistics, "
    "public-use files), with sepsis from the visit's diagnoses"
)
_SEXES: dict[str, Literal["female", "male"]] = {"f": "female", "m": "male"}
_ARRIVED = (Move(start=0, setting="emergency"),)


class Visits(NamedTuple):
    """Adults with a vital sign, as stays of one hour."""

    fitting: Dataset
    held_out: Dataset | None  # the latest year, if there are several


def read_visits(path: Path) -> Visits:
    with opened(path) as stream:
        table = read_table(stream, ("age", "sex", *VITAL_SIGNS, "sepsis"))
        everyone = _as_stays(table)
        adults = (np.array(table.floats("age")) >= ADULT_AGE) & everyone.scored
        data = everyone.select(adults)
        year = np.array(table.floats("year") if "year" in table.columns else [np.nan] * len(adults))
    year, origin = year[adults], NHAMCS_CREDIT if "nhamcs" in str(path).lower() else path.name

    def part(rows: Bools) -> Dataset:
        years = " and ".join(f"{each:.0f}" for each in np.unique(year[rows & ~np.isnan(year)]))
        source = (
            f"{counted(rows.sum(), 'adult emergency visit')}{years and ' of '}{years}, "
            f"{data.septic[rows].sum():,} with sepsis, from {origin}."
        )
        return replace(data.select(rows), sources=(source,))

    latest = year == np.fmax.reduce(year, initial=-np.inf)
    latest &= not latest.all()
    if min(data.septic[~latest].sum(), (~data.septic[~latest]).sum()) < ENOUGH_CASES:
        raise InputError(
            f"Too few arrivals: {ENOUGH_CASES} adults with sepsis and as many without are needed, "
            "beside those of the latest year, which is held out."
        )
    return Visits(part(~latest), part(latest) if latest.any() else None)


def _as_stays(table: Table) -> Dataset:
    for cell in set(table.columns["sepsis"]):
        if folded(cell) not in (*YES, *NO):
            raise table.error("sepsis", cell, "neither 1 nor 0")
    names = [f"visit-{line}" for line in table.lines]
    stays = [
        Stay(name, name, 0, 0, age, _SEXES.get(folded(sex)[:1]), dated=False, moves=_ARRIVED)
        for name, age, sex in zip(names, table.floats("age"), table.columns["sex"], strict=True)
    ]
    keys, parts = keys_of(names), []
    for name in VITAL_SIGNS:
        value, (low, high) = np.array(table.floats(name)), SIGNALS[name].plausible
        taken = (value >= low) & (value <= high)
        if taken.sum() <= len(value) / 2:
            raise InputError(f"most visits have no {name} from {low:g} to {high:g}; check its unit")
        own = {"patient": keys[taken], "encounter": keys[taken], "value": value[taken]}
        parts.append(Measurements.of(**own, time=np.zeros(taken.sum()), signal=SIGNALS[name].id))
    septic = [folded(cell) in YES for cell in table.columns["sepsis"]]
    nothing = np.full(len(stays), "")
    return Dataset(stays, Measurements.join(parts), np.where(septic, 0, NEVER), nothing, nothing)
