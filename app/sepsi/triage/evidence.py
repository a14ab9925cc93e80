"""What the record's events, contacts and diagnoses say to triage, by data/triage.toml."""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import NamedTuple

from sepsi.clinical.intake.events import Topics
from sepsi.clinical.record.directory import Directory
from sepsi.clinical.record.facts import Contact, Event, Records, Term
from sepsi.clinical.tables import load_table
from sepsi.site import Site
from sepsi.triage.variables import BACTERAEMIA, NONE, OTHER_SEPSIS, SEVERE_SEPSIS

_TABLE = load_table("sepsi.triage", "triage")
_CODES = {name: tuple(codes) for name, codes in _TABLE["codes"].items()}
_PATTERNS = {name: re.compile(text) for name, text in (_TABLE["patterns"] | _TABLE["skin"]).items()}
_MEDICATIONS = ("medication_order", "medication_statement", "dose", "infusion", "fluid")


class Evidence(NamedTuple):
    encounter: str
    time: int | None  # when it became known; of a bare date, its last second
    facts: frozenset[str]


def evidence_by_patient(
    records: Records, directory: Directory, site: Site
) -> dict[str, list[Evidence]]:
    topics, blood = Topics(site), {*_CODES["blood_culture"], *site.triage.blood_culture_codes}
    found: dict[str, list[Evidence]] = {}

    def add(patient: str, encounter: str, time: int | None, facts: Iterable[str]) -> None:
        if facts := frozenset(facts):
            evidence = Evidence(directory.encounter(encounter), time, facts)
            found.setdefault(directory.patient_of(patient, encounter), []).append(evidence)

    for event in records.events.values():
        if not event.happened:
            continue
        about = event.patient, event.encounter
        if event.kind in _MEDICATIONS:
            add(*about, event.recorded or event.start, _of_drug(event.what, event.route))
        elif event.kind == "culture" and any(code in blood for _, code in event.what.codes):
            add(*about, event.start, [BACTERAEMIA] * _has_growth(event))
        elif event.kind == "finding" and topics.of(event.what) == "skin":
            add(*about, event.start, _of_skin(event.result))
    for each in records.diagnoses.values():
        add(each.patient, each.encounter, each.recorded, _of_codes(each.codes))
    return found


def of_contact(contact: Contact, directory: Directory, site: Site) -> set[str]:
    """Which of `emergency`, `intensive_care` and `died` hold."""
    places = [move.ward for move in contact.moves]
    for move in contact.moves:
        if directory.place(move.place):
            around = directory.surroundings([(move.place, move.ward)])
            places += [text for place in around for text in (place.name, *place.roles)]
    wards = {ward.strip().casefold() for ward in site.triage.intensive_care_wards}
    facts = {
        "emergency": _says("emergency", (*places, *contact.origin)),
        "intensive_care": not wards.isdisjoint(map(str.casefold, filter(None, places)))
        or _says("intensive_care", (*places, *contact.service)),
        "died": _says("died", contact.disposition),
    }
    return {fact for fact, holds in facts.items() if holds}


def _says(pattern: str, texts: Iterable[str]) -> bool:
    return any(_PATTERNS[pattern].search(text.strip().lower()) for text in texts)


def _has_growth(culture: Event) -> bool:
    return _says("growth", culture.result.texts) and not _says("no_growth", culture.result.texts)


def _of_skin(answer: Term) -> Iterator[str]:
    affirmed = [_PATTERNS["denial"].sub("", text.lower()) for text in answer.texts]
    found = [f"skin_{finding}" for finding in _TABLE["skin"] if _says(finding, affirmed)]
    if found or answer.words:  # an unknown code without words says nothing
        yield from ("skin", *found)


@lru_cache(maxsize=4096)
def _of_drug(drug: Term, route: Term) -> tuple[str, ...]:
    texts = (route + drug).texts
    antibiotic = _says("antibiotic", drug.texts) and not _says("topical", texts)
    facts = {
        "intravenous": _says("intravenous", texts),
        "antibiotics": antibiotic,
        "carbapenem": antibiotic and _says("carbapenem", drug.texts),
    }
    return tuple(fact for fact, holds in facts.items() if holds)


def _of_codes(codes: tuple[str, ...]) -> list[str]:
    """Any code shows that the visit was coded, and so that it can count as `none`."""
    infectious = [code for code in codes if code not in _CODES["not_infectious"]]
    found = [
        each
        for each in (SEVERE_SEPSIS, OTHER_SEPSIS, BACTERAEMIA)
        if any(code.startswith(_CODES[each]) for code in infectious)
    ]
    return found + [NONE] * bool(codes)
