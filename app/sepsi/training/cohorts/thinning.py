"""Copies of stays as a ward would have charted them."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from msgspec import structs

from sepsi.clinical.arrays import Bools, Ints
from sepsi.clinical.hours import Hours
from sepsi.clinical.record.measurements import HOUR, Measurements, key_of
from sepsi.clinical.signals import SIGNALS, VITAL_SIGNS
from sepsi.clinical.stays.stay import assign
from sepsi.training.cohorts.dataset import Dataset

MONITORED = (*VITAL_SIGNS, "mean_bp", "etco2")


def thinned(
    data: Dataset, period: Ints | int, phase: Ints | int = 0, reach: Ints | int = 1
) -> Dataset:
    """Vital signs only at rounds, every `period` hours from the stay's hour `phase`.

    A round charts the latest value of the last `reach` hours. An array has an entry per stay.
    """
    timeline = data.hours.timeline
    whole = Hours.since(timeline, timeline.first_hour)
    period, phase, reach = (
        np.broadcast_to(each, len(data.stays)) for each in (period, phase, reach)
    )
    rounds = whole[whole.hours_in_stay % period[whole.stay] == phase[whole.stay]]
    patient = np.array([key_of(stay.patient) for stay in data.stays], np.int64)
    encounter = np.array([key_of(stay.id) for stay in data.stays], np.int64)
    parts = [data.measurements[~_is_of(data.measurements, MONITORED)]]
    for name in MONITORED:
        fresh = rounds[rounds.age(name) < reach[rounds.stay]]
        parts.append(
            Measurements.of(
                patient=patient[fresh.stay],
                encounter=encounter[fresh.stay],
                time=fresh.hour * HOUR,
                signal=SIGNALS[name].id,
                value=fresh.last(name),
            )
        )
    return replace(data, measurements=Measurements.join(parts))


def at_rounds(data: Dataset, period: int) -> Dataset:
    """For evaluation: the vital signs of each stay's first hour, and of every `period` after."""
    note = f"Vital signs were thinned to one hour in {period}."
    return replace(thinned(data, period), sources=(*data.sources, note))


def on_a_ward(data: Dataset) -> Dataset:
    return replace(data, stays=[structs.replace(stay, moves=()) for stay in data.stays])


def without(data: Dataset, losses: Sequence[tuple[Sequence[str], Bools]]) -> Dataset:
    """Each loss names some signals, and the stays that go without them."""
    owner = assign(data.stays, data.measurements)
    lost = np.zeros(len(owner), bool)
    for names, stays in losses:
        lost |= _is_of(data.measurements, names) & stays[owner]
    return replace(data, measurements=data.measurements[~lost])


def _is_of(measurements: Measurements, names: Sequence[str]) -> Bools:
    return np.isin(measurements.signal, [SIGNALS[name].id for name in names])
