"""Each discharged stay's computed sepsis labels. They last as long as its history."""

from collections.abc import Iterable, Sequence

import msgspec
from sqlalchemy import BigInteger, any_, bindparam, select, update

from sepsi.clinical.infection.label import Definition, Label
from sepsi.store.database import Connection
from sepsi.store.query import Query, Upsert, array
from sepsi.store.tables import sepsis_labels as labels

_encode = msgspec.json.Encoder().encode
_decode = msgspec.json.Decoder(Label).decode

_CHOSEN = labels.c.stay == any_(array("stays", BigInteger))
_SAVE = Upsert(labels)
_OUTDATE = Query(update(labels).where(_CHOSEN, ~labels.c.outdated).values(outdated=True))
_CURRENT = Query(select(labels.c.stay).where(_CHOSEN, ~labels.c.outdated).distinct())
_LOAD = Query(
    select(labels.c.stay, labels.c.body).where(
        _CHOSEN, labels.c.definition == bindparam("definition")
    )
)


def save_labels(connection: Connection, labelled: Iterable[tuple[int, Definition, Label]]) -> None:
    rows = ((pk, definition, _encode(label).decode(), False) for pk, definition, label in labelled)
    _SAVE.run(connection, rows)


def outdate_labels(connection: Connection, stays: Sequence[int]) -> None:
    """They are served as they are until they have been worked out again."""
    if stays:
        _OUTDATE.run(connection, stays=list(stays))


def with_current_labels(connection: Connection, stays: Sequence[int]) -> set[int]:
    return set(_CURRENT.column(connection, stays=list(stays)))


def load_labels(
    connection: Connection, stays: Sequence[int], definition: Definition
) -> dict[int, Label]:
    """By the key of a live or archived stay. One whose discharge was undone may have an old one."""
    rows = _LOAD.rows(connection, stays=list(stays), definition=definition)
    return {pk: _decode(body) for pk, body in rows}
