"""Short ways to write a patient's chart and read back what Sepsi made of it.

Times are hours after START, when the stay "e" of the patient "p" begins.
"""

import json
from itertools import pairwise

import numpy as np

from sepsi.clinical.hours import Hours
from sepsi.clinical.record.facts import Move
from sepsi.clinical.record.measurements import HOUR, Measurements, key_of
from sepsi.clinical.scores import RULES
from sepsi.clinical.signals import SIGNALS
from sepsi.clinical.stays.stay import FlagPeriod, Stay
from sepsi.simulator import resources
from sepsi.site import Site
from sepsi.sources.fhir.reading.reader import Reader

START = 1_709_251_200  # 2024-03-01T00:00:00Z
NAMES = {signal.id: name for name, signal in SIGNALS.items()}


def at(hours):
    return START + round(hours * HOUR)


def measured(rows, patient="p", encounter="e"):
    """Each row is (signal, hour, value), then optionally a span in hours and flags."""
    rows = [(*row, 0, 0)[:5] for row in rows]
    return Measurements.of(
        patient=key_of(patient),
        encounter=key_of(encounter),
        signal=[SIGNALS[row[0]].id for row in rows],
        time=[at(row[1]) for row in rows],
        value=[row[2] for row in rows],
        span=[round(row[3] * HOUR) for row in rows],
        flags=[row[4] for row in rows],
    )


def chart(*rows, until=0, age=60, flag=None, settings=None, **signals):
    """Hours 0 to `until` of one stay. A signal is a value at hour 0, or {hour: value}.

    `settings` is {hour: care setting}, and the `flag` holds throughout.
    """
    starts = [*map(at, settings or {}), None]
    moves = tuple(
        Move(start, end, setting=setting)
        for (start, end), setting in zip(pairwise(starts), (settings or {}).values(), strict=True)
    )
    flags = (FlagPeriod(flag, START),) if flag else ()
    named = [
        (name, hour, value)
        for name, values in signals.items()
        for hour, value in (values if isinstance(values, dict) else {0: values}).items()
    ]
    one = Stay("e", "p", START, at(until), age, moves=moves, flags=flags)
    return Hours.of([one], measured([*rows, *named]))


def plain(values):
    """An array as a list, with None for what is missing."""
    return [None if np.isnan(value) else value for value in np.asarray(values, float).tolist()]


def points(score, component, hours):
    return plain(RULES[score].components(hours)[component])


def stay(start=0, end=48, id="e", patient="p", **details):
    return resources.encounter(id, patient, at(start), None if end is None else at(end), **details)


def observed(code, value=None, unit=None, hour=1, *, patient="p", encounter="e", **details):
    return resources.observation(
        code, value, unit, at(hour), patient=patient, encounter=encounter, **details
    )


def infused(rate, unit, start=1, end=4, **details):
    end = None if end is None else at(end)
    return resources.infusion(rate, unit, at(start), end, patient="p", encounter="e", **details)


def changed(resource, **elements):
    """A copy with other elements; None removes one."""
    return {name: value for name, value in (resource | elements).items() if value is not None}


def bundle(*items):
    """Each item is a resource, or (fullUrl, resource)."""
    entries = [
        {"fullUrl": item[0], "resource": item[1]} if isinstance(item, tuple) else {"resource": item}
        for item in items
    ]
    return json.dumps({"resourceType": "Bundle", "type": "collection", "entry": entries}).encode()


def read(*items, site=None):
    reader = Reader(site or Site())
    reader.add_json(bundle(*items))
    return reader.cohort()


def hours_of(cohort):
    return Hours.of(cohort.stays, cohort.measurements)


def values(cohort):
    """The (signal, value) pairs that were taken, sorted."""
    taken = cohort.measurements
    return sorted(zip(map(NAMES.get, taken.signal.tolist()), taken.value.tolist(), strict=True))
