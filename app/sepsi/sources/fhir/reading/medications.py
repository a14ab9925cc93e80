"""Medication orders, statements and administrations, as events and as infusion rates."""

from collections import Counter
from collections.abc import Iterable, Iterator
from datetime import tzinfo
from functools import cache

import numpy as np

from sepsi.clinical.intake.codes import Codes
from sepsi.clinical.intake.events import administration_kind, says_not_given
from sepsi.clinical.intake.infusions import (
    Administration,
    Amount,
    Drug,
    Ingredient,
    Unusable,
    in_base_unit,
    read_infusion,
    vasoactive_drug,
)
from sepsi.clinical.record.facts import Event, EventKind, Term
from sepsi.clinical.record.measurements import Measurements, key_of
from sepsi.sources.batch import WITHDRAWN, Versions
from sepsi.sources.fhir.reading import wire
from sepsi.sources.fhir.reading.decoding import Memo, contained, decode_part
from sepsi.sources.fhir.reading.events import bounds, event_id, event_reference, event_status
from sepsi.sources.fhir.reading.references import target, url_name
from sepsi.sources.fhir.reading.times import latest, moment
from sepsi.sources.fhir.reading.values import printable, term_of
from sepsi.sources.fhir.reading.versions import current_versions, state_of_status, states

Order = wire.MedicationRequest | wire.MedicationStatement
Product = tuple[Term, Drug | None]

_LARGEST_MIX = 50  # Medications
_LONGEST_BAG = 7 * 24 * 60  # minutes
_NO_DOSAGE, _NO_AMOUNT, _NO_REASON = wire.Dosage(), Amount(), Term()


class MedicationReader:
    """Reads nothing until it has everything, since a Medication may come after its uses."""

    def __init__(self, codes: Codes, zone: tzinfo) -> None:
        self.administrations: list[wire.MedicationAdministration] = []
        self.orders: dict[str, Order] = {}  # by event id
        self.medications: dict[str, wire.Medication] = {}
        self._codes, self._zone = codes, zone
        self._products: dict[object, Product | None] = {}
        self._target = cache(target)

    def add_medication(self, medication: wire.Medication, url: str | None) -> None:
        for name in filter(None, (medication.id, url_name(url, "Medication"))):
            self.medications[name] = medication
        self._products.clear()

    def wanted(self) -> set[str]:
        uses = (*self.administrations, *self.orders.values())
        references = {each.medication_reference for each in uses}
        mixtures = [*self.medications.values(), *_contained_medications(uses)]
        references |= {item.item_reference for each in mixtures for item in each.ingredient or ()}
        names = {target(reference, "Medication") for reference in references}
        return {name for name in names if name and name[0] != "#"} - self.medications.keys()

    def finish(self, rejected: Counter[str]) -> tuple[list[Event], Measurements, Versions]:
        orders = {name: self._order(name, order) for name, order in self.orders.items()}
        given = self.administrations
        metas, names = [each.meta for each in given], list(map(event_id, given))
        record = np.array(list(map(key_of, names)), np.int64)
        patients = Memo[wire.Reference | None, int](lambda each: key_of(target(each, "Patient")))
        patient = np.array([patients[each.subject] for each in given], np.int64)
        statuses = [state_of_status(each.status) for each in given]
        state = states(statuses, metas)
        current = current_versions(record, patient, statuses, metas)
        events, rows = list(orders.values()), []
        for at in np.flatnonzero(current).tolist():
            each = given[at]
            product = self._product(each)
            what, drug = product or (Term(), None)
            events.append(event := self._dose(names[at], each, what, orders))
            try:
                # An infusion of something nameless may be a vasopressor that needs a local code.
                if product is None or (event.rate and not drug and self._is_nameless(what)):
                    raise Unusable("unknown_medication")
                if drug:
                    infusion = read_infusion(drug, self._administration(each, state[at]))
                    rows.append((record[at], patient[at], key_of(event.encounter), *infusion))
            except Unusable as reason:
                rejected[str(reason)] += 1
        infused = Measurements.of_rows(rows)
        return events, infused, Versions(record[current], patient[current], state[current])

    def _is_nameless(self, what: Term) -> bool:
        return not what.words and not self._codes.match(what)

    def _product(self, use: wire.MedicationUse) -> Product | None:
        """None when the Medication that it refers to is missing, and nothing else names it."""
        if use.contained:
            return self._identify(use)
        key = use.medication_codeable_concept, use.medication_reference
        if key not in self._products:
            self._products[key] = self._identify(use)
        return self._products[key]

    def _identify(self, use: wire.MedicationUse) -> Product | None:
        parts = list(self._ingredients(use.medication_reference, use, set()))
        if use.medication_reference and not (parts or use.medication_codeable_concept):
            return None
        parts.append(Ingredient(term_of(use.medication_codeable_concept)))
        what = Term.join(part.term for part in parts)
        return what, vasoactive_drug(tuple(parts), self._codes)

    def _ingredients(
        self, reference: wire.Reference | None, use: wire.MedicationUse, seen: set[wire.Reference]
    ) -> Iterator[Ingredient]:
        """The ingredients come before the product's own names, since they have a strength."""
        if reference is None or reference in seen or len(seen) > _LARGEST_MIX:
            return
        seen.add(reference)
        own = contained(use.contained, reference.reference or "", wire.Medication)
        if medication := own or self.medications.get(target(reference, "Medication")):
            for item in medication.ingredient or ():
                ratio = item.strength
                strength = ratio and (_amount(ratio.numerator), _amount(ratio.denominator))
                if item.item_codeable_concept:
                    yield Ingredient(term_of(item.item_codeable_concept), strength)
                for inner in self._ingredients(item.item_reference, use, seen):
                    yield Ingredient(inner.term, strength or inner.strength)
            yield Ingredient(term_of(medication.code) + _names(medication))
        if reference.display:
            yield Ingredient(Term(words=(printable(reference.display),)))

    def _order(self, name: str, order: Order) -> Event:
        kind: EventKind
        if isinstance(order, wire.MedicationRequest):
            kind, contact, recorded = "medication_order", order.encounter, order.authored_on
            period = order.dispense_request and order.dispense_request.validity_period
            when, instructions = bounds(None, period, self._zone), order.dosage_instruction or ()
            status = event_status(order.status, order.intent, order.do_not_perform)
        else:
            kind, contact, recorded = "medication_statement", order.context, order.date_asserted
            when = bounds(order.effective_date_time, order.effective_period, self._zone)
            instructions, status = order.dosage or (), event_status(order.status)
        doses = (dose for each in instructions for dose in each.dose_and_rate or ())
        first = next(doses, wire.DoseAndRate())
        return Event(
            name,
            self._target(order.subject, "Patient"),
            kind,
            (self._product(order) or (Term(),))[0],
            *when,
            self._target(contact, "Encounter"),
            latest(recorded, self._zone),
            status,
            Term.join(term_of(each.route) for each in instructions),
            *_stated(first.dose_quantity),
            *_stated(first.rate_quantity),
            _reason(order),
        )

    def _dose(
        self, name: str, given: wire.MedicationAdministration, what: Term, orders: dict[str, Event]
    ) -> Event:
        dosage, status, request = given.dosage or _NO_DOSAGE, event_status(given.status), ""
        route, rate, reason = term_of(dosage.route), _stated(dosage.rate_quantity), _reason(given)
        if (ratio := dosage.rate_ratio) and (top := _stated(ratio.numerator))[0] is not None:
            per, unit = _stated(ratio.denominator)
            rate = (top[0] or 0) / (per or 1), f"{top[1]}/{unit}"
        if isinstance(dosage.method, wire.Concept) and says_not_given(term_of(dosage.method)):
            status = "withdrawn" if status == "withdrawn" else "not_given"
        if isinstance(given.request, dict):
            url = str(given.request.get("reference") or "")
            request = event_reference(wire.Reference(url), "MedicationRequest")
            if order := orders.get(request):  # a dose may carry nothing but a formulary code
                what = what if what.words else what + order.what
                route = route if dosage.route else order.route
                reason = reason if given.reason_code else order.result
        start, end = bounds(given.effective_date_time, given.effective_period, self._zone)
        return Event(
            name,
            self._target(given.subject, "Patient"),
            administration_kind(what, rate[0] is not None),
            what,
            start,
            end,
            self._target(given.context, "Encounter"),
            None,
            status,
            route,
            *_stated(dosage.dose),
            *rate,
            reason,
            based_on=request,
        )

    def _administration(self, given: wire.MedicationAdministration, state: int) -> Administration:
        period, dosage = given.effective_period, given.dosage or _NO_DOSAGE
        ratio = dosage.rate_ratio
        start = moment(period.start if period else given.effective_date_time, self._zone)
        end = moment(period.end, self._zone, after=start) if period else None
        if start is not None and end in (None, start) and (lasts := _infused_over(given)):
            end = start + lasts
        method = dosage.method
        return Administration(
            start=start,
            end=end,
            over_a_period=period is not None,
            status="withdrawn" if state == WITHDRAWN else event_status(given.status),
            route=term_of(dosage.route),
            method=Term(words=(method,)) if isinstance(method, str) else term_of(method),
            dose=_amount(dosage.dose),
            rate=_amount(ratio.numerator if ratio else dosage.rate_quantity),
            per=_amount(ratio.denominator) if ratio and ratio.denominator else Amount(1),
        )


def _infused_over(given: wire.MedicationAdministration) -> int:
    """Seconds, from Oracle's extension; 0 without one."""
    for extension in decode_part(bytes(given.extension), tuple[wire.Extension, ...]) or ():
        time = extension.value_quantity or extension.value_duration
        if time and extension.url.endswith("/infuse-over-time"):
            minutes = in_base_unit("duration", _amount(time)) or 0
            return round(60 * minutes) if 0 < minutes < _LONGEST_BAG else 0
    return 0


def _reason(use: wire.MedicationUse) -> Term:
    return Term.join(map(term_of, use.reason_code)) if use.reason_code else _NO_REASON


def _amount(quantity: wire.Quantity | None) -> Amount:
    return Amount(quantity.value, quantity.code, quantity.unit) if quantity else _NO_AMOUNT


def _contained_medications(uses: Iterable[wire.MedicationUse]) -> Iterator[wire.Medication]:
    for use in uses:
        for name in (f"#{each.get('id')}" for each in use.contained or ()):
            if medication := contained(use.contained, name, wire.Medication):
                yield medication


def _stated(quantity: wire.Quantity | None) -> tuple[float | None, str]:
    return (
        (quantity.value, printable(quantity.code or quantity.unit or ""))
        if quantity
        else (None, "")
    )


def _names(medication: wire.Medication) -> Term:
    """MIMIC, for one, gives a drug's name only as an identifier."""
    identifiers = decode_part(bytes(medication.identifier), tuple[wire.Identifier, ...]) or ()
    named = (each.value for each in identifiers if (each.system or "").endswith("name"))
    return Term(words=tuple(map(printable, filter(None, named))))
