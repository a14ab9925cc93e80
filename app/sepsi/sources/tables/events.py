"""One part's orders, doses, cultures and procedures as events, and its vasopressors as rates."""

from collections import Counter
from collections.abc import Iterable
from functools import lru_cache
from typing import Any, get_args

from msgspec.structs import replace

from sepsi.clinical.intake.codes import Codes
from sepsi.clinical.intake.events import administration_kind, says_not_given
from sepsi.clinical.intake.infusions import (
    Administration,
    Amount,
    Drug,
    Ingredient,
    Unusable,
    read_infusion,
    vasoactive_drug,
)
from sepsi.clinical.record.facts import Event, EventStatus, Term
from sepsi.clinical.record.measurements import Measurements, key_of
from sepsi.errors import InputError
from sepsi.sources.tables.records import columns_of
from sepsi.sources.tables.staging import Staging
from sepsi.sources.tables.terms import CODING, Terms, worded
from sepsi.sources.tables.times import Times

_KINDS = ("medication_order", "dose", "culture", "specimen", "order", "procedure", "finding")
_STATUSES: tuple[EventStatus, ...] = get_args(EventStatus)
_SHARED = f"kind, status, route, result, unit, rate_unit, rate IS NOT NULL, {CODING}"
_ORDER = f"1, 2, 3, 4, 5, kind, status, route, result, amount, unit, rate, rate_unit, {CODING}"


class EventReader:
    def __init__(self, codes: Codes, terms: Terms) -> None:
        self._terms = terms
        self._drug = lru_cache(50_000)(lambda what: vasoactive_drug((Ingredient(what),), codes))

    def kinds(self, staging: Staging) -> list[Event]:
        """One event of each sort in the whole history, but doses, which may be one unit's alone."""
        rows = staging.rows(f"SELECT DISTINCT kind, route, {CODING} FROM sepsi.events")
        if any(kind not in _KINDS for kind, *_ in rows):
            raise InputError(f"An event's kind must be one of {', '.join(_KINDS)}.")
        return [
            Event("", "", kind, self._what(coding), route=worded(route))
            for kind, route, *coding in rows
            if kind != "dose"
        ]

    def read(
        self, staging: Staging, times: Times, part: int, rejected: Counter[str]
    ) -> tuple[list[Event], Measurements]:
        shared = staging.distinct(_SHARED, "events")
        patients, contacts, starts, ends, stamps, *others = columns_of(
            staging, "events", f"time, end_time, recorded, amount, rate, {shared.key}", _ORDER
        )
        common = {key: self._in_common(*cells) for key, cells in shared.cells.items()}
        events, rates = [], []
        when = map(times.cells, (starts, ends, stamps))
        for at, row in enumerate(zip(patients, contacts, *when, *others, strict=True)):
            patient, contact, start, end, recorded, amount, rate, key = row
            if not patient:
                rejected["no_patient"] += 1
                continue
            like, drug, wording = common[key]
            event = replace(
                like,
                id=f"event/{part}/{at}",
                patient=patient,
                start=start,
                end=end,
                encounter=contact,
                recorded=recorded,
                amount=amount,
                rate=rate,
            )
            events.append(event)
            if drug:
                rates.append((patient, contact, drug, _administration(event, wording)))
        return events, _infusion_rates(rates, rejected)

    def _in_common(self, *cells: Any) -> tuple[Event, Drug | None, str | None]:
        """What events with the same `_SHARED` cells have in common, and their status as worded."""
        kind, status, route, result, unit, rate_unit, runs, *coding = cells
        what = self._what(coding)
        like = Event(
            "",
            "",
            administration_kind(what, runs) if kind == "dose" else kind,
            what,
            status=_status(status),
            route=worded(route),
            unit=unit or "",
            rate_unit=rate_unit or "",
            result=worded(result),
        )
        return like, self._drug(what) if kind == "dose" else None, status

    def _what(self, coding: Any) -> Term:
        return self._terms.of(*(cell or "" for cell in coding))


def _infusion_rates(
    given: Iterable[tuple[str, str, Drug, Administration]], rejected: Counter[str]
) -> Measurements:
    """Each comes with its patient and encounter."""
    rates = []
    for patient, contact, drug, administration in given:
        try:
            rates.append(
                (0, key_of(patient), key_of(contact), *read_infusion(drug, administration))
            )
        except Unusable as reason:
            rejected[str(reason)] += 1
    return Measurements.of_rows(rates)


@lru_cache(1000)
def _status(text: str | None) -> EventStatus:
    """One of ours, or the record's own wording."""
    ours = next((each for each in _STATUSES if each == (text or "").lower()), None)
    return ours or ("not_given" if says_not_given(worded(text)) else "done")


def _administration(event: Event, wording: str | None) -> Administration:
    return Administration(
        event.start,
        event.end,
        over_a_period=event.end is not None,
        status=event.status if event.happened else "withdrawn",
        route=event.route,
        method=worded(wording),
        dose=Amount(event.amount, event.unit),
        rate=Amount(event.rate, event.rate_unit),
    )
