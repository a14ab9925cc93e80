"""A site's own models. They live in the database, so that replicas share nothing else."""

from datetime import datetime
from typing import NamedTuple

from sqlalchemy import Text, bindparam, case, delete, func, select, tuple_, update
from sqlalchemy.dialects.postgresql import insert

from sepsi.errors import ConflictError, NotFoundError
from sepsi.store.database import Connection
from sepsi.store.query import Query
from sepsi.store.tables import models, promotions

_name, _version = bindparam("model", type_=Text), bindparam("model_version", type_=Text)
_NAMED = (models.c.name == _name) & (models.c.version == _version)
_ACTIVE = select(promotions.c.name, promotions.c.version).where(
    promotions.c.id.in_(
        select(func.max(promotions.c.id)).group_by(promotions.c.name).correlate(None)
    )
)
_ROLE = case(
    (tuple_(models.c.name, models.c.version).in_(_ACTIVE), "active"),
    (models.c.shadow, "shadow"),
    else_="idle",
)
_INSTALLED = Query(
    select(models.c.name, models.c.version, _ROLE, models.c.added_at).order_by(
        models.c.name, models.c.added_at
    )
)
_FILES = Query(select(models.c.card, models.c.weights).where(_NAMED))
_INSTALL = Query(
    insert(models)
    .values(name=_name, version=_version, card=bindparam("card"), weights=bindparam("weights"))
    .on_conflict_do_nothing()
)
_SET_SHADOW = Query(update(models).where(_NAMED).values(shadow=bindparam("shadow")))
_PROMOTE = Query(
    insert(promotions).from_select(
        ["name", "version"], select(_name, _version).where(tuple_(_name, _version).not_in(_ACTIVE))
    )
)
_latest = select(func.max(promotions.c.id)).where(promotions.c.name == _name).correlate(None)
_ROLL_BACK = Query(delete(promotions).where(promotions.c.id == _latest.scalar_subquery()))


class Installed(NamedTuple):
    name: str
    version: str
    role: str  # "active", "shadow" or "idle"
    added_at: datetime


def installed_models(connection: Connection) -> list[Installed]:
    return list(map(Installed._make, _INSTALLED.rows(connection)))


def model_files(connection: Connection, name: str, version: str) -> tuple[str, bytes]:
    """The card and the weights."""
    row = _FILES.row(connection, model=name, model_version=version)
    if row is None:
        raise NotFoundError(f"No model {name}@{version} is installed. See `sepsi models list`.")
    return row[0], row[1]


def install(connection: Connection, name: str, version: str, card: str, weights: bytes) -> None:
    _INSTALL.run(connection, model=name, model_version=version, card=card, weights=weights)
    if model_files(connection, name, version) != (card, weights):
        raise ConflictError(f"A different model is installed as {name}@{version}.")


def set_shadow(connection: Connection, name: str, version: str, shadow: bool) -> None:
    _SET_SHADOW.run(connection, model=name, model_version=version, shadow=shadow)


def promote(connection: Connection, name: str, version: str) -> None:
    set_shadow(connection, name, version, False)
    _PROMOTE.run(connection, model=name, model_version=version)


def roll_back(connection: Connection, name: str) -> None:
    """Undo a score's latest promotion. After the first, the shipped model is in force again."""
    if not _ROLL_BACK.run(connection, model=name).rowcount:
        raise NotFoundError(f"No model was promoted as {name}, so there is nothing to roll back.")
