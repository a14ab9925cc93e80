"""MedicationAdministrations of vasoactive drugs to infusion rates."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import tzinfo
from typing import Any

import msgspec
import numpy as np

from sepsi.clinical.intake import units
from sepsi.clinical.record.measurements import HOUR, STILL_RUNNING, Flag, Measurements, key_of
from sepsi.clinical.signals import INFUSIONS, SIGNALS
from sepsi.clinical.tables import load_table
from sepsi.sources.batch import WITHDRAWN, Versions
from sepsi.sources.fhir.reading.codes import Codes
from sepsi.sources.fhir.reading.decoding import contained
from sepsi.sources.fhir.reading.references import target
from sepsi.sources.fhir.reading.times import moment
from sepsi.sources.fhir.reading.versions import current_versions, state_of_status, states
from sepsi.sources.fhir.reading.wire import (
    Concept,
    Dosage,
    Medication,
    MedicationAdministration,
    Quantity,
    Ratio,
)

_TABLE = load_table("sepsi.clinical", "drugs")
_DRUGS: dict[str, dict[str, Any]] = _TABLE["drugs"]
_BY_CODE = {
    (system, code): name
    for name, drug in _DRUGS.items()
    for system in ("rxnorm", "atc")
    for code in drug[system]
}
_BY_NAME = {word: name for name, drug in _DRUGS.items() for word in drug["names"]}
_ELSEWHERE, _INTRAVENOUS = set(_TABLE["not_if_named"]), set(_TABLE["intravenous"])
_SNOMED = "http://snomed.info/sct"
_WORD = re.compile(r"i\.v\.|[^\W\d]+(?:-[^\W\d]+)?")


class _Unusable(Exception):
    """Carries the reason under which the administration is counted."""


def read_infusions(
    administrations: Sequence[MedicationAdministration],
    medications: Mapping[str, Medication],
    codes: Codes,
    zone: tzinfo,
    rejected: Counter[str],
) -> tuple[Measurements, Versions]:
    metas = [each.meta for each in administrations]
    names = [each.id or msgspec.json.encode(each).decode() for each in administrations]
    record = np.array([key_of(f"MedicationAdministration/{name}") for name in names], np.int64)
    patient = np.array(
        [key_of(target(each.subject, "Patient")) for each in administrations], np.int64
    )
    state = states([state_of_status(each.status) for each in administrations], metas)
    current = current_versions(record, metas)
    rows = []
    for index in np.flatnonzero(current).tolist():
        each = administrations[index]
        try:
            drug, strength = _identify(each, medications, codes)
            if drug is None:
                continue
            if state[index] == WITHDRAWN:
                raise _Unusable("withdrawn")
            time, span = _when(each, zone)
            value, flags = _rate(drug, each.dosage or Dosage(), span, strength)
        except _Unusable as reason:
            rejected[str(reason)] += 1
            continue
        # A rate charted at one moment stands for the hour that follows.
        encounter, signal = key_of(target(each.context, "Encounter")), SIGNALS[drug].id
        rows.append(
            (record[index], patient[index], encounter, time, span or HOUR, signal, flags, value)
        )
    columns = ("record", "patient", "encounter", "time", "span", "signal", "flags", "value")
    measurements = Measurements.of(
        **{name: [row[at] for row in rows] for at, name in enumerate(columns)}
    )
    return measurements, Versions(record[current], patient[current], state[current])


def _words(*texts: str) -> set[str]:
    words = set(_WORD.findall(" ".join(texts).lower()))
    return words | {
        half for word in words if not word.startswith("nor-") for half in word.split("-")
    }


def _drug(concept: Concept | None, codes: Codes) -> str | None:
    if concept is None:
        return None
    if local := codes.match(concept):
        return local.signal if local.signal in INFUSIONS else None
    for coding in concept.coding or ():
        system = (coding.system or "").rpartition("/")[2]
        if drug := _BY_CODE.get((system, (coding.code or "").strip())):
            return drug
    return next(
        (_BY_NAME[word] for word in sorted(_words(*concept.words()) & _BY_NAME.keys())), None
    )


def _identify(
    administration: MedicationAdministration, medications: Mapping[str, Medication], codes: Codes
) -> tuple[str | None, Ratio | None]:
    """The drug, and its concentration if the Medication states one."""
    candidates: list[tuple[Concept | None, Ratio | None]] = []
    if reference := administration.medication_reference:
        found = contained(
            administration.contained, reference.reference or "", Medication
        ) or medications.get(target(reference, "Medication"))
        if not (found or reference.display or administration.medication_codeable_concept):
            raise _Unusable("unknown_medication")
        medication = found or Medication()
        for item in medication.ingredient or ():
            named = Concept(text=item.item_reference and item.item_reference.display)
            candidates.append((item.item_codeable_concept or named, item.strength))
        candidates += [(medication.code, None), (Concept(text=reference.display), None)]
    candidates.append((administration.medication_codeable_concept, None))
    for concept, strength in candidates:
        if drug := _drug(concept, codes):
            texts = [text for other, _ in candidates if other for text in other.words()]
            if _words(*texts) & _ELSEWHERE:
                raise _Unusable("not_intravenous")
            return drug, strength
    return None, None


def _when(administration: MedicationAdministration, zone: tzinfo) -> tuple[int, int]:
    """The start, and the seconds that it ran: 0 for an entry at one moment."""
    period, status = administration.effective_period, (administration.status or "").strip().lower()
    start = moment(period.start if period else administration.effective_date_time, zone)
    end = moment(period.end, zone) if period else None
    if start is None:
        raise _Unusable("no_time")
    if end is not None:
        return start, min(max(end - start, 0), STILL_RUNNING)
    if status in ("on-hold", "stopped") and period is None:
        raise _Unusable("not_running")
    return start, STILL_RUNNING if period and status == "in-progress" else 0


def _rate(drug: str, dosage: Dosage, span: int, strength: Ratio | None) -> tuple[float, int]:
    """µg/kg/min, or µg/min flagged as per patient."""
    if dosage.route and _is_another_route(dosage.route):
        raise _Unusable("not_intravenous")
    amount, per = dosage.rate_quantity, Quantity(1)
    if ratio := dosage.rate_ratio:
        amount, per = ratio.numerator, ratio.denominator or per
    if amount is None or amount.value is None:
        if not span and not _DRUGS[drug].get("always_infused"):
            raise _Unusable("bolus")
        ended = 0 < span < STILL_RUNNING
        amount, per = (dosage.dose if ended else None), Quantity(span / 60, code="min")
    if amount is not None and amount.value == 0:
        raise _Unusable("not_running")
    if SIGNALS[drug].unit == "running":
        return 1, 0
    if amount is not None and amount.value and (per.value is None or per.value > 0):
        for top, bottom in (
            (amount.code, per.code or per.unit),
            (amount.unit, per.unit or per.code),
        ):
            unit, *divisors = re.split(r"[/.()]+", units.normalise(f"{top or ''}/{bottom or ''}"))
            divisors = [divisor for divisor in divisors if divisor]
            per_kg = "kg" in divisors
            micrograms = _micrograms(unit, strength)
            minutes = units.factor("duration", "".join(d for d in divisors if d != "kg"))
            if micrograms and minutes:
                rate = amount.value * micrograms / minutes / (per.value or 1)
                if 0 < rate < 1e6:
                    return rate, 0 if per_kg else Flag.PER_PATIENT
    return 0, Flag.UNKNOWN_DOSE


def _is_another_route(route: Concept) -> bool:
    """A bare local code says nothing either way."""
    words = _words(*route.words())
    understood = words or any(coding.system == _SNOMED for coding in route.coding or ())
    return bool(understood) and not (words | set(map(str.lower, route.codes()))) & _INTRAVENOUS


def _micrograms(unit: str, strength: Ratio | None) -> float | None:
    """The drug in one of a unit of mass or, given the concentration, of volume."""
    if (millilitres := units.factor("volume", unit)) is None:
        return units.factor("drug_mass", unit)
    mass = strength and _in_base_unit("drug_mass", strength.numerator)
    volume = strength and _in_base_unit("volume", strength.denominator)
    return millilitres * mass / volume if mass and volume else None


def _in_base_unit(family: str, quantity: Quantity | None) -> float | None:
    if quantity is None or quantity.value is None:
        return None
    factor = units.factor(family, quantity.code or "") or units.factor(family, quantity.unit or "")
    return factor and factor * quantity.value
