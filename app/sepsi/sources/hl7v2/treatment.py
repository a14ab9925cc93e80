"""Orders and administrations as events, and vasoactive drugs also as infusion rates."""

from collections import Counter, defaultdict
from collections.abc import Iterator

import numpy as np
from msgspec.structs import replace

from sepsi.clinical.intake.codes import Codes
from sepsi.clinical.intake.events import administration_kind
from sepsi.clinical.intake.infusions import Unusable, read_infusion, vasoactive_drug
from sepsi.clinical.record.facts import Event, Term
from sepsi.clinical.record.measurements import Measurements, key_of, keys_of
from sepsi.sources.batch import MAYBE_SEEN, WITHDRAWN, Versions
from sepsi.sources.hl7v2.orders import Dose, Order, unit_of


class Treatment:
    def __init__(self, codes: Codes) -> None:
        self._codes = codes
        self._orders: defaultdict[str, dict[str, Event]] = defaultdict(dict)
        self._doses: dict[str, tuple[Event, Dose]] = {}
        self._changed: dict[str, None] = {}  # the numbers of orders

    def settle(self) -> None:
        """What was added so far is known already, and is given out again only if it changes."""
        self._changed.clear()
        self._doses.clear()

    def add(self, order: Order, patient: str, encounter: str) -> None:
        number = f"{patient}/order/{order.number}"
        if order.event:
            sent = replace(order.event, patient=patient, encounter=encounter)
            self._add_order(sent, number if order.number else f"{number}{sent.recorded}")
        for dose in order.doses:
            self._add_dose(dose, number if order.number else "", patient, encounter)

    def _add_order(self, sent: Event, number: str) -> None:
        known, self._changed[number] = self._orders[number], None
        if not sent.what.texts:  # a change of status alone
            for name, event in known.items():
                known[name] = replace(event, status=sent.status, end=sent.end or event.end)
            return
        # The pharmacy's product stands for the drug that was asked for, under the same number.
        is_drug = sent.kind == "medication_order"
        name = number if is_drug else f"{number}/{sent.what.texts[0]}"
        if earlier := known.get(name):
            sent = replace(
                sent,
                start=sent.start or earlier.start,
                recorded=earlier.recorded or sent.recorded,
                route=sent.route if sent.route.texts else earlier.route,
            )
        known[name] = replace(sent, id=name)

    def _add_dose(self, dose: Dose, number: str, patient: str, encounter: str) -> None:
        given = dose.given
        what = Term.join(each.term for each in dose.ingredients)
        product = next(iter(dose.ingredients[-1].term.texts), "")
        if order := self._orders.get(number, {}).get(number):  # a dose may carry only a code
            if not what.words:
                what += order.what
                dose = dose._replace(ingredients=(dose.ingredients[-1]._replace(term=what),))
            given = given if given.route.texts else given._replace(route=order.route)
        rate, unit = given.rate.value, unit_of(given.rate)
        if rate is not None and given.per.unit:
            rate, unit = rate / (given.per.value or 1), f"{unit}/{given.per.unit}"
        name = f"{number or patient}/{product}/{dose.sub_id}/{given.start}"
        event = Event(
            name,
            patient,
            administration_kind(what, rate is not None),
            what,
            given.start,
            given.end,
            encounter,
            status=given.status,
            route=given.route,
            amount=given.dose.value,
            unit=unit_of(given.dose),
            rate=rate,
            rate_unit=unit,
            based_on=number,
        )
        self._doses[name] = event, dose._replace(given=given)

    def events(self) -> Iterator[Event]:
        yield from (event for number in self._changed for event in self._orders[number].values())
        yield from (event for event, _ in self._doses.values())

    def finish(self, rejected: Counter[str]) -> tuple[Measurements, Versions]:
        rows, infused = [], []
        for event, dose in self._doses.values():
            try:
                if drug := vasoactive_drug(dose.ingredients, self._codes):
                    infused.append(event)
                    if event.status == "not_given":
                        raise Unusable("withdrawn")
                    keys = map(key_of, (event.id, event.patient, event.encounter))
                    rows.append((*keys, *read_infusion(drug, dose.given)))
                elif event.rate and not event.what.words and not self._codes.match(event.what):
                    raise Unusable("unknown_medication")
            except Unusable as reason:
                rejected[str(reason)] += 1
        versions = Versions(
            keys_of([each.id for each in infused]),
            keys_of([each.patient for each in infused]),
            np.array([MAYBE_SEEN if each.happened else WITHDRAWN for each in infused], np.int64),
        )
        return Measurements.of_rows(rows), versions
