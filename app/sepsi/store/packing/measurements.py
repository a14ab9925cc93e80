"""A day's measurements, or those carried into a window, as bytes. All numbers are little-endian.

Format 1: 18 bytes for each measurement, as in `_MEASUREMENT`. The keys of their records, which
only merging needs, are int64s in a value of their own, in the same order.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from sepsi.clinical.arrays import Ints
from sepsi.clinical.record.measurements import DAY, Measurements
from sepsi.store.packing import require_known, split

FORMAT = 1

# `end` is in seconds from the start of the value's day.
_MEASUREMENT = np.dtype(
    [("value", "<f8"), ("end", "<i4"), ("span", "<i4"), ("signal", "u1"), ("flags", "u1")]
)
_RECORD = np.dtype("<i8")


def require_readable(formats: Iterable[int]) -> None:
    require_known("measurements", formats, [FORMAT])


def pack(measurements: Measurements, day: Ints, starts: Ints) -> list[bytes]:
    """A value for each run of measurements that begins at one of the `starts`."""
    packed = np.empty(len(measurements), _MEASUREMENT)
    for name in _MEASUREMENT.names or ():
        packed[name] = (
            measurements.end - day * DAY if name == "end" else getattr(measurements, name)
        )
    return split(packed, starts)


def pack_records(records: Ints, starts: Ints) -> list[bytes]:
    return split(records.astype(_RECORD), starts)


def unpack(patient: Ints, day: Ints, encounter: Ints, values: Sequence[bytes]) -> Measurements:
    """The keys are those of each packed value."""
    packed = np.frombuffer(b"".join(values), _MEASUREMENT)
    counts = np.fromiter(map(len, values), np.intp, len(values)) // _MEASUREMENT.itemsize
    ended = Measurements.of(
        patient=np.repeat(patient, counts),
        encounter=np.repeat(encounter, counts),
        time=np.repeat(day * DAY, counts) + packed["end"],
        **{name: packed[name].copy() for name in ("value", "span", "signal", "flags")},
    )
    return replace(ended, time=ended.time - ended.lasts) if ended.span.any() else ended


def unpack_records(values: Sequence[bytes]) -> Ints:
    return np.frombuffer(b"".join(values), _RECORD)
