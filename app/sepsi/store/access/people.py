"""Who holds each key and account, so that a person with several is one reviewer.

An account is `key:NAME`, `oidc:SUBJECT` or `ehr:NAME/SUBJECT`. Until it is tied to someone, a key's
person is its name, and any other account is its own.
"""

from collections.abc import Sequence

from sqlalchemy import (
    ColumnElement,
    Select,
    Text,
    bindparam,
    exists,
    func,
    or_,
    select,
    union,
    update,
)

from sepsi.errors import NotFoundError
from sepsi.store.access.keys import checked_name
from sepsi.store.database import Connection
from sepsi.store.query import Query, Upsert
from sepsi.store.tables import api_keys, audit, people, review_labels


def person_of(account: ColumnElement[str]) -> ColumnElement[str]:
    tied = select(people.c.person).where(people.c.account == account).correlate_except(people)
    return func.coalesce(tied.scalar_subquery(), func.regexp_replace(account, "^key:", ""))


def is_held_by(account: ColumnElement[str], person: ColumnElement[str]) -> ColumnElement[bool]:
    """Letter case counts in an account's subject, and not in a person's name."""
    holder = person_of(account)
    return (holder == person) | ((holder != account) & (func.lower(holder) == func.lower(person)))


def accounts_of(person: ColumnElement[str]) -> Select[str]:
    """The keys that they hold and the accounts tied to them, for a search of many rows."""
    known = union(select(people.c.account), select("key:" + api_keys.c.name)).subquery("known")
    return select(known.c.account).where(is_held_by(known.c.account, person))


_ACCOUNT = bindparam("held", type_=Text)
_PERSON = Query(select(person_of(_ACCOUNT)))
_SAME = Query(select(is_held_by(_ACCOUNT, person_of(bindparam("other", type_=Text)))))
_IS_KEY = Query(select(exists().where(api_keys.c.name == bindparam("name"))))
_WAS_SEEN = Query(
    select(
        or_(
            exists().where(review_labels.c.reviewer == _ACCOUNT),
            exists().where(audit.c.account == _ACCOUNT),
        )
    )
)
_TIE = Upsert(people)
_FOLLOW = Query(
    update(people)
    .where(func.lower(people.c.person) == func.lower(bindparam("old", type_=Text)))
    .values(person=bindparam("new"))
)
_TWICE = Query(
    select(review_labels.c.review)
    .where(is_held_by(review_labels.c.reviewer, bindparam("name", type_=Text)))
    .group_by(review_labels.c.review)
    .having(func.count() > 1)
    .order_by(review_labels.c.review)
)


def holder(connection: Connection, account: str) -> str:
    return str(_PERSON.value(connection, held=account))


def is_one_person(connection: Connection, account: str, other: str) -> bool:
    return bool(_SAME.value(connection, held=account, other=other))


def is_key(connection: Connection, name: str) -> bool:
    """Revoked or not."""
    return bool(_IS_KEY.value(connection, name=name))


def tie(connection: Connection, person: str, names: Sequence[str]) -> str:
    """`names` are of keys or accounts. If `person` is one too, its holder is meant."""
    person = checked_name(person, "A person's")
    person = holder(connection, f"key:{person}" if is_key(connection, person) else person)
    for name in names:
        account = _account(connection, name.strip())
        _FOLLOW.run(connection, old=account.removeprefix("key:"), new=person)
        _TIE.run(connection, [(account, person)])
    return person


def labelled_twice(connection: Connection, person: str) -> list[int]:
    """Reviews that the person labelled more than once, before their accounts were tied."""
    return _TWICE.column(connection, name=person)


def _account(connection: Connection, name: str) -> str:
    for key in (name, name.removeprefix("key:")):
        if is_key(connection, key):
            return f"key:{key}"
    if not _WAS_SEEN.value(connection, held=name):
        raise NotFoundError(f"{name} is neither a key nor an account in the audit trail.")
    return name
