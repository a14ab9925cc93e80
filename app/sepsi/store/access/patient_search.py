"""Finds a patient by any id that someone may have read on the board or in the EHR."""

import re
from typing import Any, NamedTuple

from sqlalchemy import Select, Table, Text, bindparam, exists, func, literal, or_, select, union
from sqlalchemy.dialects.postgresql import JSONB

from sepsi.errors import NotFoundError
from sepsi.store.database import Connection
from sepsi.store.query import Query, array
from sepsi.store.tables import archived_stays, audit, reviews, sources, stays


class Patient(NamedTuple):
    source: str
    ids: list[str]  # with those that were merged
    name: str  # this and the record number are empty once every stay is archived
    number: str


_ID, _SOURCE = bindparam("id", type_=Text), bindparam("source", type_=Text)


def _having_id(table: Table) -> Select[*tuple[Any, ...]]:
    # The search of the text spares parsing every body.
    has_part = (func.strpos(table.c.body, _ID) > 0) & func.jsonb_exists(
        func.jsonb_extract_path(table.c.body.cast(JSONB), "parts"), _ID
    )
    matches = [table.c.id == _ID, has_part, func.array_position(table.c.patients, _ID) > 0]
    if "number" in table.c:
        matches.append(func.lower(table.c.number) == func.lower(_ID))
    return select(table.c.source, table.c.patient).where(or_(*matches))


_OWNERS = Query(
    union(
        _having_id(stays),
        _having_id(archived_stays),
        select(reviews.c.source, reviews.c.patient).where(reviews.c.encounter == _ID),
    )
)
_unknown = literal("", Text)
_STAYS = [
    Query(
        select(table.c.patients, *shown)
        .where(table.c.source == _SOURCE, table.c.patients.overlap(array("ids", Text)))
        .order_by(table.c.started_at.desc())
    )
    for table, shown in (
        (stays, (stays.c.name, stays.c.number)),
        (archived_stays, (_unknown.label("name"), _unknown.label("number"))),
    )
]
_SOURCES = Query(select(sources.c.name))
_IS_AUDITED = Query(select(exists().where(audit.c.patients.overlap(array("names", Text)))))


def find_patients(connection: Connection, text: str) -> list[Patient]:
    """Everyone who has this id, which may follow its source or resource type and a slash."""
    text = re.sub(r"(?i)(^|(?<=/))(Patient|Encounter)/", "", text.strip())
    source, _, id = text.partition("/")
    owners = _owners(connection, text, _SOURCES.column(connection)) if text else set()
    if id:
        of_source = {each for each in _owners(connection, id, [source]) if each[0] == source}
        owners |= ({(source, id)} & of_source) or of_source
    patients = (_with_merged(connection, *owner) for owner in owners)
    found = {(patient.source, *patient.ids): patient for patient in patients}
    if not found:
        raise NotFoundError(
            "No patient is known by this id, so the audit trail was not searched. "
            "A record number is forgotten when its stay is archived: try the patient's id."
        )
    return [found[key] for key in sorted(found)]


def audit_names(patients: list[Patient]) -> list[str]:
    return [f"{patient.source}/{id}" for patient in patients for id in patient.ids]


def _owners(connection: Connection, id: str, audited: list[str]) -> set[tuple[str, str]]:
    owners = {(source, patient) for source, patient in _OWNERS.rows(connection, id=id) if patient}
    for source in audited:  # the trail may outlast every stay
        if (source, id) not in owners and _IS_AUDITED.value(connection, names=[f"{source}/{id}"]):
            owners.add((source, id))
    return owners


def _with_merged(connection: Connection, source: str, id: str) -> Patient:
    ids, asked = {id}, set[str]()
    while ids != asked:
        asked = set(ids)
        rows = [row for each in _STAYS for row in each.rows(connection, source=source, ids=[*ids])]
        ids.update(*(row[0] for row in rows))
    return Patient(source, sorted(ids), *(rows[0][1:] if rows else ("", "")))
