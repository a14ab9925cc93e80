"""Results to checked measurements, column by column. What is not taken is counted, by reason."""

from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Generic, TypeVar

import numpy as np

from sepsi.clinical.arrays import Bools, Floats, Ints
from sepsi.clinical.derived import URINE_DAY
from sepsi.clinical.intake.codes import ANOTHER_QUANTITY, Reading, converted
from sepsi.clinical.intake.origins import ARTERIAL, RULED_OUT_BY
from sepsi.clinical.record.measurements import DAY, DECIMALS, Flag, Measurements
from sepsi.clinical.signals import SIGNALS, VITAL_SIGNS

Label = TypeVar("Label", bound=Hashable)  # how a source knows a code and its unit
Outcomes = Counter[tuple[int, str]]  # by a reading's number and the reason ("" when taken)

NO_TIME = -(2**62)
_VITAL = np.isin(np.arange(256), [SIGNALS[name].id for name in (*VITAL_SIGNS, "mean_bp")])
_COLLECTED = np.isin(
    np.arange(256), [SIGNALS[name].id for name in ("urine_output", "urine_per_kg")]
)
_URINE, _URINE_24H = SIGNALS["urine_output"].id, SIGNALS["urine_24h"].id
_IF_ARTERIAL = np.arange(256, dtype=np.uint8)
for _signal in SIGNALS.values():
    _IF_ARTERIAL[_signal.id] = SIGNALS[_signal.if_arterial or _signal.name].id


@dataclass(frozen=True)
class Context:
    """What a source knows of each value beside its code: a column, or one truth for all."""

    current: Bools | bool = True  # false for a version that a later one replaced
    withdrawn: Bools | bool = False
    date_only: Bools | bool = False
    about_someone_else: Bools | bool = False
    origins: Ints | int = 0  # `origins_of` its panel, specimen, body site and method, joined by |
    no_time_zone: Bools | bool = False


class Readings(Generic[Label]):
    """Numbers each way of reading a value, so that a column can say which applies to each."""

    def __init__(self, unused: Label) -> None:
        self.entries: list[tuple[Label, Reading]] = [(unused, Reading())]  # so that no number is 0
        self._numbers: dict[tuple[object, ...], int] = {}

    def number(self, label: Label, reading: Reading) -> int:
        key = (label, reading.signal and reading.signal.id, *reading[1:])
        if key not in self._numbers:
            self._numbers[key] = len(self.entries)
            self.entries.append((label, reading))
        return self._numbers[key]

    def check(
        self, stated: Measurements, reading: Ints, context: Context, rejected: Counter[str]
    ) -> tuple[Measurements, Outcomes]:
        """`stated` has the source's own numbers and no signals; `span` is any stated period."""
        signal, value, span = self._convert(reading, stated.value, stated.span)
        refusals = np.array([entry.refusal for _, entry in self.entries], dtype=object)
        problems = [
            ("withdrawn", context.withdrawn),
            *((reason, (refusals == reason)[reading]) for reason in sorted(set(refusals) - {""})),
            (ANOTHER_QUANTITY, RULED_OUT_BY[signal] & context.origins != 0),
            ("implausible", np.isnan(value)),
            ("no_time_zone", context.no_time_zone),
            ("no_time", stated.time == NO_TIME),
            ("date_only", context.date_only & _VITAL[signal]),
            ("no_patient", (stated.patient == 0) & (stated.encounter == 0)),
            ("about_someone_else", context.about_someone_else),
        ]
        usable, outcomes = np.ones(len(reading), bool) & context.current, Outcomes()
        for reason, applies in [*problems, ("", usable)]:
            if applies is False or not np.count_nonzero(applies):
                continue
            for number, total in enumerate(np.bincount(reading[usable & applies]).tolist()):
                if total:
                    outcomes[number, reason] = total
                    if reason:
                        rejected[reason] += total
            if reason:
                usable &= np.logical_not(applies)
        measurements = replace(
            stated,
            span=span * _COLLECTED[signal],
            signal=np.where(context.origins & ARTERIAL, _IF_ARTERIAL[signal], signal),
            value=value,
        )
        on_ventilator = np.array([entry.on_ventilator for _, entry in self.entries])
        taken = [_daily_urine(measurements[usable])]
        if on_ventilator.any():
            taken.append(_ventilation(measurements[usable & on_ventilator[reading]]))
        return Measurements.join(taken), outcomes

    def _convert(self, reading: Ints, stated: Floats, span: Ints) -> tuple[Ints, Floats, Ints]:
        entries = [entry for _, entry in self.entries]
        signals = [each.signal.id if each.signal and each.conversions else 0 for each in entries]
        numbers = np.where(np.abs(stated) < 1e12, stated, np.nan)
        if any(rate_per := [each.rate_per for each in entries]):
            per = np.array(rate_per, span.dtype)[reading]
            # A rate without a period speaks for its own unit of time only.
            span = np.where(span == 0, per, span)
            numbers *= np.divide(span, per, out=np.ones(len(per)), where=per > 0)
        return np.array(signals, np.uint8)[reading], converted(entries, reading, numbers), span


def _ventilation(shown_by: Measurements) -> Measurements:
    return replace(
        shown_by,
        signal=np.full_like(shown_by.signal, SIGNALS["ventilated"].id),
        flags=shown_by.flags & np.uint8(Flag.APPROXIMATE_TIME),
        value=np.ones(len(shown_by)),
    )


def _daily_urine(measurements: Measurements) -> Measurements:
    """A collection over a day or more is a daily total, not one hour's output."""
    daily = (measurements.span >= URINE_DAY[0]) & (measurements.signal == _URINE)
    if not daily.any():
        return measurements
    per_day = np.round(measurements.value * DAY / np.maximum(measurements.span, 1), DECIMALS)
    return replace(
        measurements,
        signal=np.where(daily, np.uint8(_URINE_24H), measurements.signal),
        value=np.where(daily, per_day, measurements.value),
    )
