"""One part's people, contacts and diagnoses as facts."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, Literal, get_args

from sepsi.clinical.intake.text import plain_code
from sepsi.clinical.record.facts import Contact, Diagnosis, Move, Person, Setting
from sepsi.clinical.stays.classes import standard_class
from sepsi.sources.tables.delimited import folded
from sepsi.sources.tables.staging import Staging
from sepsi.sources.tables.terms import worded
from sepsi.sources.tables.times import Times

_SEXES: dict[str, Literal["female", "male"]] = {
    **dict.fromkeys(("f", "female", "w", "woman"), "female"),
    **dict.fromkeys(("m", "male", "man"), "male"),
}
_SETTINGS = get_args(Setting)
# A date that a database keeps as a midnight is no time of day in want of a zone.
_BIRTH = r"regexp_replace(birth_date, '[ T]0?0:00(:00(\.0+)?)?$', '')"
_CODE_LISTS = {"ICD10": "codes", "CIM10": "codes", "ICD9": "icd9", "SNOMED": "snomed"}


def columns_of(staging: Staging, table: str, names: str, order: str = "ALL") -> list[list[Any]]:
    """The patient, the encounter and the named columns, in an order that the files do not sway."""
    query = f"SELECT patient, encounter, {names} FROM {table} JOIN ids USING (key) ORDER BY {order}"
    return [column.tolist() for column in staging.columns(query)]


def people(staging: Staging, times: Times) -> Iterator[Person]:
    """Of several statements about one patient, the first that says anything counts."""
    patients, _, births, sexes, deaths = columns_of(staging, "people", f"{_BIRTH}, sex, death")
    known: dict[str, Person] = {}
    for patient, birth, sex, earliest, latest in zip(
        patients,
        times.cells(births, end_of_day=False),
        sexes,
        times.cells(deaths, end_of_day=False),
        times.cells(deaths),
        strict=True,
    ):
        death = None if earliest is None or latest is None else (earliest, latest)
        sex = _SEXES.get(folded(sex)) if sex else None
        if first := known.get(patient):
            birth = birth if first.birth is None else first.birth
            sex, death = first.sex or sex, first.death or death
        known[patient] = Person(patient, birth, sex, death=death)
    return (person for name, person in known.items() if name)


def contacts(staging: Staging, times: Times, rejected: Counter[str]) -> Iterator[Contact]:
    moves = _moves(staging, times)
    patients, names, starts, ends, *others = columns_of(
        staging, "contacts", "time, end_time, class, tidy_id(part_of), origin, disposition"
    )
    bounds = times.cells(starts, end_of_day=False), times.cells(ends)
    for patient, name, start, end, kind, parent, origin, disposition in zip(
        patients, names, *bounds, *others, strict=True
    ):
        if not name:
            rejected["malformed_resource"] += 1
            continue
        kind, standard = _classes(kind)
        yield Contact(
            name,
            patient,
            "closed",  # without an end, it lasts as long as its values
            kind,
            start,
            end,
            parent or "",
            moves=tuple(sorted(moves.pop(name, ()), key=lambda move: move.start or 0)),
            origin=worded(origin).words,
            disposition=worded(disposition).words,
            standard=standard,
        )
    rejected["move_without_encounter"] += sum(map(len, moves.values()))


@lru_cache(1000)
def _classes(text: str | None) -> tuple[str, str]:
    kind = "".join(worded(text).words).upper() or "IMP"
    return kind, standard_class(kind, "", kind, ())


def _moves(staging: Staging, times: Times) -> dict[str, list[Move]]:
    _, names, starts, ends, *place = columns_of(staging, "moves", "time, end_time, ward, setting")
    moves = defaultdict(list)
    bounds = times.cells(starts, end_of_day=False), times.cells(ends)
    for name, start, end, ward, setting in zip(names, *bounds, *place, strict=True):
        known: Setting = setting if setting in _SETTINGS else "unknown"
        moves[name].append(Move(start, end, "".join(worded(ward).words), setting=known))
    return moves


def diagnoses(staging: Staging, times: Times, part: int) -> Iterator[Diagnosis]:
    patients, names, when, systems, codes = columns_of(staging, "diagnoses", "time, system, code")
    rows = zip(patients, names, times.cells(when), systems, codes, strict=True)
    for at, (patient, name, time, system, code) in enumerate(rows):
        coded = _coded(system, code)
        yield Diagnosis(f"diagnosis/{part}/{at}", patient, encounter=name, recorded=time, **coded)


@lru_cache(50_000)
def _coded(*cells: str | None) -> dict[str, Any]:
    system, code = (plain_code(text or "") for text in cells)
    return {field: (code,) for prefix, field in _CODE_LISTS.items() if system.startswith(prefix)}
