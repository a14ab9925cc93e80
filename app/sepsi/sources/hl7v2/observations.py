"""OBR, OBX and SPM segments as they were sent."""

from typing import NamedTuple

import msgspec

from sepsi.clinical.intake.origins import origins_of
from sepsi.clinical.intake.results import NO_TIME
from sepsi.clinical.record.facts import Term
from sepsi.clinical.record.measurements import DAY
from sepsi.sources.hl7v2.message import ABSENT, Segment, by_name, coded, groups
from sepsi.sources.hl7v2.times import Times

# Table 0085. Any other status is that of a value to be used.
PRELIMINARY = ("P", "S")
CORRECTED = ("C", "A")
DELETED = ("D", "W", "X")  # deleted, of the wrong patient, or not obtained after all
WITHOUT_VALUE = ("I", "N", "O", "U")  # U makes the value that was sent before final
_REVISING = frozenset((*PRELIMINARY, *CORRECTED, *DELETED))
_CODED = ("CE", "CWE", "CNE", "CF")
_NOT_TEXT = ("ED", "RP", "NA", "MA")  # documents and waveforms


class Observation(msgspec.Struct, frozen=True, gc=False):
    code: Term
    sub_id: str
    status: str
    value: str | Term
    unit: tuple[str, str]  # its code and its wording
    time: int  # or NO_TIME
    date_only: bool
    approximate: bool
    origins: int


class Report(NamedTuple):
    """The results of one order."""

    order: str
    panel: Term
    specimen: Term
    time: int
    span: int  # of a collection
    reported: int | None
    cancelled: bool
    is_child: bool  # follows from another result, as susceptibilities do
    observations: list[Observation]

    @property
    def revises(self) -> bool:
        """Whether what it means depends on what was sent before."""
        return self.cancelled or any(each.status in _REVISING for each in self.observations)


def reports_in(segments: list[Segment], times: Times, is_order: bool) -> list[Report]:
    """An order's OBX only answer questions. Those outside any order are the patient's own."""
    loose, *ordered = groups(segments, "OBR")
    found = [_report(ABSENT, loose, times)] if any(each.name == "OBX" for each in loose) else []
    if is_order:
        return [] if any(each.name == "ORC" for each in loose) else found
    specimen = by_name(loose).get("SPM", ABSENT)  # in OUL it comes first
    for group in ordered:
        own = by_name(group).get("SPM", ABSENT)
        found.append(_report(group[0], group, times, specimen or own))
        specimen = specimen and (own or specimen)
    return found


def _report(obr: Segment, group: list[Segment], times: Times, spm: Segment = ABSENT) -> Report:
    panel, encoding = obr.term(4), obr.encoding
    source = obr.raw(15).partition(encoding.component)[0]
    specimen = spm.term(4) + coded(
        source.replace(encoding.subcomponent, encoding.component), encoding
    )
    origins = origins_of(panel, "panel") | origins_of(specimen, "specimen")
    collected = obr.text(7) or spm.text(17)
    start, end = times.earliest(collected), times.earliest(obr.text(8))
    span = (
        end - start
        if start is not None and end is not None and start < end < start + 7 * DAY
        else 0
    )
    reported = times.latest(obr.text(22))
    status = obr.code(25)

    def when(stated: str) -> tuple[int, bool, bool]:
        """The time, whether it is a bare date, and whether it is only when it was reported."""
        if not stated:
            return times.latest(obr.text(14)) or reported or times.sent or NO_TIME, False, True
        if not (found := times.read(stated)):
            return NO_TIME, False, False
        if found[1]:
            return found[0], False, False
        if reported is not None and found[0] <= reported < found[0] + DAY:
            return reported, False, True
        return found[0] + DAY - 1, True, True

    def observation(obx: Segment) -> Observation:
        own, stated = obx.code(11), obx.text(14)
        if span or not stated or len(stated) <= 8 < len(collected):
            stated = obr.text(8) if span else collected
        return Observation(
            obx.term(3),
            obx.raw(4),
            _status(own, status),
            _value(obx),
            (obx.text(6), obx.text(6, 2)),
            *when(stated),
            origins | _origins(obx) if len(obx.fields) > 17 else origins,
        )

    return Report(
        obr.id(3) or obr.id(2),
        panel,
        specimen,
        when(collected)[0] if collected else NO_TIME,
        span,
        reported,
        status == "X",
        bool(obr.raw(26)),
        [observation(each) for each in group if each.name == "OBX"],
    )


def _status(own: str, of_order: str) -> str:
    if of_order == "X" or (of_order, own) == ("C", "F"):
        return of_order
    return own or (of_order if of_order in ("P", "C") else "F")


def _origins(obx: Segment) -> int:
    return origins_of(obx.term(17), "method") | origins_of(obx.term(20), "site")


def _value(obx: Segment) -> str | Term:
    kind, encoding = obx.code(2), obx.encoding
    if kind in _CODED:
        return Term.join(coded(raw, encoding) for raw in obx.repeats(5))
    if kind == "SN":  # comparator, number, separator and second number
        return "".join(obx.text(5, component) for component in range(1, 5))
    return "" if kind in _NOT_TEXT else encoding.plain(obx.raw(5).replace(encoding.repeat, " "))
