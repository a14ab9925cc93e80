"""What a stay's events mean: antimicrobials, cultures, lactate orders, fluids and ventilation."""

from collections.abc import Iterable, Sequence
from functools import cache, lru_cache
from operator import attrgetter, itemgetter
from typing import Literal, NamedTuple

import msgspec
import numpy as np

from sepsi.clinical.infection.antimicrobials import Product, systemic_antimicrobial
from sepsi.clinical.infection.cultures import Culture, cultures_among
from sepsi.clinical.infection.fluids import Fluid, fluid_of
from sepsi.clinical.infection.wording import says
from sepsi.clinical.intake.events import Topics
from sepsi.clinical.record.facts import Event, EventKind, Term
from sepsi.clinical.record.links import is_pushed
from sepsi.clinical.record.measurements import Measurements, key_of
from sepsi.clinical.signals import SIGNALS
from sepsi.clinical.site_rules import SiteRules
from sepsi.clinical.stays.stay import BEFORE_ADMISSION, Stay, assign
from sepsi.clinical.tables import load_table

_RULES = load_table("sepsi.clinical", "care")
OF_DRUGS = ("medication_order", "dose", "infusion", "fluid")

Meaning = Product | Literal["culture", "lactate", "fluid", "ventilation"] | None


class Antimicrobial(msgspec.Struct, frozen=True, gc=False):
    """An order for a systemic antimicrobial, or a dose of one."""

    time: int  # of a dose; of an order, when it is to start
    known: int  # of an order, when it was written
    end: int | None
    product: Product
    state: Literal["ordered", "given", "not_given"]


class Care(msgspec.Struct, frozen=True, gc=False):
    """Each list is in order of time. An empty one does not say that nothing was done."""

    antimicrobials: Sequence[Antimicrobial] = ()
    cultures: Sequence[Culture] = ()
    lactate_orders: Sequence[int] = ()
    fluids: Sequence[Fluid] = ()
    ventilation: Sequence[tuple[int, int | None]] = ()  # procedures; charted settings are a signal

    @property
    def doses(self) -> list[Antimicrobial]:
        return [each for each in self.antimicrobials if each.state == "given"]

    @property
    def orders(self) -> list[Antimicrobial]:
        return [each for each in self.antimicrobials if each.state == "ordered"]

    def boluses(self, weight: float | None = None) -> list[Fluid]:
        return [each for each in self.fluids if each.is_bolus(weight)]


class Sources(NamedTuple):
    """Which kinds of record the data hold at all. Without them, silence says nothing."""

    medications: bool
    cultures: bool


NO_SOURCES = Sources(medications=False, cultures=False)


class CareReader:
    def __init__(self, site: SiteRules) -> None:
        self._topics = Topics(site)
        self._lactate = {*SIGNALS["lactate"].loinc} | {
            code for (_, code), local in site.local_codes().items() if local.signal == "lactate"
        }
        self._meaning = lru_cache(maxsize=20_000)(self._meaning_of)

    def meaning(self, event: Event) -> Meaning:
        """Whatever its status."""
        note = event.result if event.kind in OF_DRUGS else None
        return self._meaning(event.kind, event.what, event.route, note)

    def bears_on_infection(self, event: Event) -> bool:
        return (meaning := self.meaning(event)) == "culture" or isinstance(meaning, Product)

    def read(self, events: Iterable[Event]) -> Care:
        drugs, cultures, lactates, fluids, ventilation = [], [], [], [], []
        for event in events:
            if (time := event.time) is None or (meaning := self.meaning(event)) is None:
                continue
            if isinstance(meaning, Product):
                drugs += _antimicrobial(event, time, meaning)
            elif meaning == "culture":
                cultures += [event] if _was_asked_for(event) else []
            elif not event.happened:
                continue
            elif meaning == "lactate":
                lactates.append(event.recorded or time)
            elif meaning == "ventilation":
                ventilation.append((time, event.end))
            elif fluid := fluid_of(event, time):
                fluids.append(fluid)
        return Care(
            sorted(drugs, key=attrgetter("time")),
            cultures_among(cultures) if cultures else [],
            sorted(lactates),
            sorted(fluids, key=attrgetter("start")),
            sorted(ventilation, key=itemgetter(0)),
        )

    def by_stay(self, stays: Sequence[Stay], events: Iterable[Event]) -> list[Care]:
        return list(map(self.read, events_by_stay(stays, events)))

    def sources(self, events: Iterable[Event]) -> Sources:
        """Infusions alone do not count: many exports hold the vasopressors and no other drug."""
        medications = cultures = False
        for event in events:
            meaning = self.meaning(event)
            medications |= event.kind in ("medication_order", "dose") or isinstance(
                meaning, Product
            )
            cultures |= event.kind == "culture" or meaning == "culture"
            if medications and cultures:
                break
        return Sources(medications, cultures)

    def _meaning_of(self, kind: EventKind, what: Term, route: Term, note: Term | None) -> Meaning:
        topic = self._topics.of(what)
        if kind in OF_DRUGS:
            product = systemic_antimicrobial(what, route, note or Term(), topic == "antimicrobial")
            return product or ("fluid" if kind == "fluid" else None)
        if topic == "screening" or self._topics.of(route) == "screening":
            return None
        if kind == "culture" or (topic == "culture" and kind in ("order", "procedure", "specimen")):
            return "culture"
        if kind == "order" and (
            any(code in self._lactate for _, code in what.codes)
            or _is("lactate", "not_lactate", _RULES["orders"], what)
        ):
            return "lactate"
        if kind == "procedure" and (
            topic == "ventilation" or _is("is", "is_not", _RULES["ventilation"], what)
        ):
            return "ventilation"
        return None


def events_by_stay(stays: Sequence[Stay], events: Iterable[Event]) -> list[list[Event]]:
    """Placed as measurements are; one that fits no stay joins a stay that starts within a day.

    Their references must be resolved (`Directory.resolve_event`).
    """
    dated = [event for event in events if event.time is not None]
    key = cache(key_of)
    patient = np.array([key(event.patient) for event in dated], np.int64)
    encounter = np.array([key(event.encounter) for event in dated], np.int64)
    time = np.array([event.time for event in dated], np.int64)
    owner = assign(stays, Measurements.of(patient=patient, encounter=encounter, time=time))
    left = np.flatnonzero(owner < 0)
    owner[left] = assign(
        stays, Measurements.of(patient=patient[left], time=time[left] + BEFORE_ADMISSION)
    )
    found: list[list[Event]] = [[] for _ in range(len(stays) + 1)]
    for at, event in zip(owner.tolist(), dated, strict=True):
        found[at].append(event)
    return [
        _without_copies(own) if stay.pushed_patients else own
        for stay, own in zip(stays, found, strict=False)
    ]


def _without_copies(events: list[Event]) -> list[Event]:
    """A bag that both a feed and a server tell of counts once. Nothing else is added up."""
    fluids = [each for each in events if each.kind == "fluid"]
    pulled = {(each.time or 0) // 60 for each in fluids if not is_pushed(each.id)}
    copies = {e.id for e in fluids if is_pushed(e.id) and (e.time or 0) // 60 in pulled}
    return [each for each in events if each.id not in copies]


def _antimicrobial(event: Event, time: int, product: Product) -> list[Antimicrobial]:
    if event.kind == "medication_order":
        never_ran = event.end is not None and event.end < time
        known = time if event.recorded is None else event.recorded
        order = Antimicrobial(time, known, event.end, product, "ordered")
        return [order] if event.happened and not never_ran else []
    if event.status == "not_given" or (event.happened and event.amount == 0):
        return [Antimicrobial(time, time, None, product, "not_given")]
    return [Antimicrobial(time, time, event.end, product, "given")] if event.happened else []


def _was_asked_for(event: Event) -> bool:
    if event.kind == "order":
        return event.happened and event.status != "stopped"
    # A laboratory registers a culture on receiving it, days before there is a result.
    return event.happened or (event.kind == "culture" and event.status == "planned")


def _is(yes: str, no: str, rules: dict[str, str], what: Term) -> bool:
    return says(rules[yes], what) and not says(rules[no], what)
