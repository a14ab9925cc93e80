"""What the record holds of one stay, as far as the bundle asks."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from sepsi.alerts.assessment import Signs
from sepsi.clinical.arrays import Bools, Ints
from sepsi.clinical.infection.care import Care, CareReader
from sepsi.clinical.record.facts import Event
from sepsi.clinical.samples import Samples

VASOPRESSORS = ("norepinephrine", "epinephrine", "vasopressin", "dopamine", "phenylephrine")


class Known(NamedTuple):
    """The kinds of care that would be in the record if they had happened."""

    doses: bool = True
    fluids: bool = True
    cultures: bool = True

    @classmethod
    def among(cls, events: Iterable[Event], reader: CareReader) -> "Known":
        """From all the events of an export. Orders say nothing of what was given or taken."""
        doses = fluids = cultures = False
        for event in events:
            doses |= event.kind == "dose"
            fluids |= event.kind == "fluid"
            cultures = cultures or (event.kind != "order" and reader.meaning(event) == "culture")
        return cls(doses, fluids, cultures)


@dataclass(frozen=True)
class Chart:
    """Each list is in order of time."""

    care: Care = field(default_factory=Care)
    known: Known = field(default_factory=Known)
    lactates: Sequence[tuple[int, float]] = ()
    weights: Sequence[tuple[int, float]] = ()
    pressures: Sequence[tuple[int, bool]] = ()  # and whether the policy calls it hypotension
    pulses: Sequence[int] = ()
    vasopressors: Sequence[tuple[int, int]] = ()  # from and until
    nameless_doses: Sequence[int] = ()  # as when their Medication cannot be read


class Charts:
    """Of the stays that were assessed together."""

    def __init__(self, signs: Signs, reader: CareReader, known: Known) -> None:
        self._reader, self._known = reader, known
        self._signs, self._timeline = signs, signs.moments.hours.timeline

    def of(self, stay: int, events: Sequence[Event]) -> Chart:
        """`stay` is an index into the timeline's stays, and `events` are its own."""
        given = (e for e in events if e.kind in ("dose", "infusion") and e.happened)
        moments = self._signs.moments
        read = _rows(moments.stay, stay)
        read = read[self._is_pressure[read]]
        low = self._signs.hypotension[read]
        return Chart(
            self._reader.read(events),
            self._known,
            self._values("lactate", stay),
            self._values("weight", stay),
            sorted(zip(moments.time[read].tolist(), low.tolist(), strict=True)),
            [time for time, _ in self._values("heart_rate", stay)],
            sorted(
                (start, start + span)
                for drug in self._infusions
                for ran in [drug[_rows(drug.stay, stay)]]
                for start, span in zip(ran.time.tolist(), ran.span.tolist(), strict=True)
            ),
            [each.time for each in given if each.time and not each.what.texts],
        )

    def _values(self, name: str, stay: int) -> list[tuple[int, float]]:
        samples = self._timeline.samples(name)
        own = _rows(samples.stay, stay)
        return sorted(zip(samples.time[own].tolist(), samples.value[own].tolist(), strict=True))

    @cached_property
    def _is_pressure(self) -> Bools:
        moments = self._signs.moments
        taken: Bools = (moments.age("systolic_bp") == 0) | (moments.age("mean_bp") == 0)
        return taken

    @cached_property
    def _infusions(self) -> list[Samples]:
        return [drug for drug in map(self._timeline.recorded, VASOPRESSORS) if len(drug)]


def _rows(stay: Ints, wanted: int) -> Ints:
    return np.arange(*np.searchsorted(stay, (wanted, wanted + 1)))
