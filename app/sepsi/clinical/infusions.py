"""When an infusion ran, and its dose in each hour."""

from dataclasses import replace

import numpy as np

from sepsi.clinical.arrays import Bools, Ints, ranges, run_starts
from sepsi.clinical.record.measurements import (
    ANY_AGE,
    DECIMALS,
    HOUR,
    STILL_RUNNING,
    Flag,
    hour_of,
)
from sepsi.clinical.samples import Samples
from sepsi.clinical.signals import Signal

RATE_LASTS = 12 * HOUR  # many charts record only changes; Phoenix's authors carry a rate this long
LOWEST_DOSE = 10.0**-DECIMALS
_CHARTING_GAP = 15 * 60  # a pause this short, as for a new syringe, does not end a run


def is_stop(entries: Samples) -> Bools:
    stop: Bools = (
        (entries.value == 0) & (entries.span == 0) & (entries.flags & Flag.UNKNOWN_DOSE == 0)
    )
    return stop


def running(entries: Samples) -> Samples:
    """One drug's entries, each with the time for which it ran.

    A rate charted at one moment holds until the next entry, and one in progress until a stop.
    """
    stop, position = is_stop(entries), entries.position

    def until(later: Ints) -> Ints:
        following: Ints = np.append(later, 2**62)[np.searchsorted(later, position, side="right")]
        return following - position

    span = np.select(
        [entries.span == 0, entries.span == STILL_RUNNING],
        [np.minimum(until(position), RATE_LASTS), np.minimum(until(position[stop]), STILL_RUNNING)],
        entries.span,
    )
    return replace(entries, span=span)[~stop]


def hourly_doses(
    signal: Signal, infusions: Samples, weights: Samples, first_hour: Ints, last_hour: Ints
) -> Samples:
    """A dose for every hour in which the drug ran, once it has been running for an hour.

    Records that follow on from each other, as after a change of rate, are one run.
    """
    stopped = infusions.position + infusions.span
    follows_on = infusions.position[1:] <= np.maximum.accumulate(stopped)[:-1] + _CHARTING_GAP
    runs = run_starts(np.cumsum(np.append(True, ~follows_on)))
    run_began = np.repeat(infusions.time[runs], np.diff(runs, append=len(infusions)))

    end = infusions.time + infusions.span
    since = np.maximum(hour_of(infusions.time + 1), first_hour[infusions.stay])
    counts = np.maximum(np.minimum(hour_of(end), last_hour[infusions.stay]) - since + 1, 0)
    source = np.repeat(np.arange(len(infusions)), counts)
    time = np.minimum(ranges(since, counts) * HOUR, end[source])
    doses = replace(infusions[source], time=time)[time - run_began[source] >= HOUR]

    weight = weights.latest(doses.hour_position, ANY_AGE)
    dose = np.where(doses.flags & Flag.PER_PATIENT, doses.value / weight, doses.value)
    known = (dose <= signal.plausible[1]) & (doses.flags & Flag.UNKNOWN_DOSE == 0)
    doses = replace(
        doses,
        value=np.where(known, np.maximum(np.round(dose, DECIMALS), LOWEST_DOSE), LOWEST_DOSE),
        flags=np.where(known, 0, Flag.UNKNOWN_DOSE).astype(np.uint8),
    )
    return doses[np.lexsort((doses.time, doses.value, doses.hour_position))]
