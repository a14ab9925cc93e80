"""One visit, as each ADT event leaves it."""

from bisect import insort
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

from sepsi.clinical.record.facts import Contact, Diagnosis, Move
from sepsi.clinical.stays.classes import standard_class
from sepsi.sources.hl7v2.content import Visit

ARRIVALS = ("A01", "A04")
CLASS_CHANGES = ("A06", "A07")
PLANS = ("A05", "A14")
_PLANS_CANCELLED = ("A27", "A38")
_TRANSFERS = ("A02", "A17")


class Arrival(NamedTuple):
    time: int
    ward: str
    bed: str
    in_emergency: bool


@dataclass
class VisitState:
    id: str
    patient: str
    start: int
    state: Literal["planned", "open", "closed", "void"] = "open"
    end: int | None = None
    stated: Visit = field(default_factory=Visit)  # each field as it was last sent
    arrivals: tuple[Arrival, ...] = ()
    part_of: str = ""
    inferred: bool = False  # from a result or an order, since no ADT message has named it
    before_admission: "VisitState | None" = None
    diagnoses: dict[str, Diagnosis] = field(default_factory=dict)

    def is_at(self, time: int) -> bool:
        is_over = self.end is not None and self.end < time
        return self.state in ("open", "closed") and self.start <= time and not is_over

    def contact(self) -> Contact:
        stated, arrivals = self.stated, self.arrivals
        starts = [self.start, *(max(each.time, self.start) for each in arrivals[1:])]
        moves = tuple(
            Move(start, end, each.ward, each.bed, "emergency" if each.in_emergency else "unknown")
            for each, start, end in zip(arrivals, starts, [*starts[1:], self.end], strict=False)
        )
        return Contact(
            self.id,
            self.patient,
            "void" if self.state == "planned" else self.state,
            stated.kind,
            self.start,
            self.end,
            self.part_of,
            places=(("", arrivals[-1].ward),) if arrivals and arrivals[-1].ward else (),
            moves=moves,
            service=stated.types,
            origin=stated.origin,
            disposition=stated.disposition,
            standard=care_of(stated),
            accounts=(stated.account,) if stated.account else (),
            planned=self.state == "planned",
        )


def care_of(visit: Visit) -> str:
    return standard_class(visit.kind, "", "", visit.types)


def after(old: VisitState, trigger: str, sent: Visit, at: int, ignored: set[str]) -> VisitState:
    """`old` has no arrivals if this is the visit's first message."""
    if trigger == "A11" and old.before_admission:  # back to the emergency visit
        return replace(old.before_admission, patient=old.patient)
    if trigger in ("A11", "A23") or (trigger in _PLANS_CANCELLED and old.state == "planned"):
        return replace(old, state="void", inferred=False)
    if trigger in (*PLANS, *_PLANS_CANCELLED) and old.state in ("open", "closed"):
        return old

    new = replace(old, inferred=False)
    new.stated = Visit._make(now or before for now, before in zip(sent, old.stated, strict=True))
    was_there = bool(old.arrivals) and old.state in ("open", "closed")
    was_watched = was_there and _is_watched(old.stated, ignored)
    leaves_care = was_watched and not old.inferred and not _is_watched(new.stated, ignored)
    if leaves_care:  # the hours in a bed were a stay, whatever the visit is billed as
        new.stated = new.stated._replace(kind=old.stated.kind, types=old.stated.types)
    begins = trigger in (*ARRIVALS, *CLASS_CHANGES)
    if trigger == "A01" and was_watched and care_of(old.stated) == "EMER" != care_of(new.stated):
        new.before_admission = old

    if trigger == "A03" or (trigger == "A07" and leaves_care):
        new.state, new.end = "closed", sent.discharged or at
    elif trigger == "A13" or (begins and (old.end is None or at > old.end)):
        new.state, new.end = "open", None
    elif trigger in PLANS:
        new.state = "planned"
    elif trigger in _TRANSFERS and old.state == "planned":
        new.state = "open"
    elif old.state == "closed" and sent.discharged:
        new.end = sent.discharged

    # On admission, PV1-44 is often put forward from the arrival in the emergency department.
    if was_watched and any(each.in_emergency for each in old.arrivals):
        new.start = min(old.start, sent.admitted or old.start)
    elif sent.admitted is not None:
        new.start = sent.admitted
    elif begins:
        new.start = min(old.start, at) if was_watched else at
    new.arrivals = _arrivals(new, old.arrivals if was_watched else (), trigger, sent, at)
    return new


def _is_watched(visit: Visit, ignored: set[str]) -> bool:
    return visit.kind not in ignored and care_of(visit) not in ignored


def _arrivals(
    visit: VisitState, before: tuple[Arrival, ...], trigger: str, sent: Visit, at: int
) -> tuple[Arrival, ...]:
    arrivals = list(before)
    ward, bed = (sent.ward, sent.bed) if sent.ward or not before else before[-1][1:3]
    here = Arrival(at, ward, bed, care_of(visit.stated) == "EMER")
    if not arrivals:
        return (here._replace(time=visit.start),)
    if trigger == "A12":  # PV1-3 is where the patient was before the transfer
        if len(arrivals) > 1 and (not sent.ward or arrivals[-1][1:3] != here[1:3]):
            arrivals.pop()
        if sent.ward:
            arrivals[-1] = arrivals[-1]._replace(ward=ward, bed=bed)
    elif at < arrivals[-1].time:  # it was overtaken by a later message
        if trigger in _TRANSFERS and here not in arrivals:
            insort(arrivals, here)
    elif visit.state == "open" and arrivals[-1][1:] != here[1:]:
        arrivals.append(here)
    return tuple(arrivals)
