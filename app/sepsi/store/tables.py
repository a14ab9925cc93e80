"""Every table, declared once. The migrations in `alembic/` build the same, which a test checks.

Integer times are seconds since the epoch; hours and days count from it too. Storage parameters,
such as fill factors, are set by the migrations alone.
"""

from collections.abc import Iterable
from typing import Any

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    DateTime,
    Double,
    ForeignKey,
    ForeignKeyConstraint,
    Identity,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    SmallInteger,
    Table,
    Text,
    UniqueConstraint,
    Uuid,
    column,
    false,
    func,
    table,
    text,
)
from sqlalchemy.dialects.postgresql import ARRAY

metadata = MetaData(
    naming_convention={  # PostgreSQL's own
        "ix": "%(table_name)s_%(column_0_N_name)s_idx",
        "uq": "%(table_name)s_%(column_0_N_name)s_key",
        "fk": "%(table_name)s_%(column_0_N_name)s_fkey",
        "pk": "%(table_name)s_pkey",
    }
)


def _required(name: str, *arguments: Any, default: Any = None, **options: Any) -> Column[Any]:
    return Column(name, *arguments, nullable=False, server_default=default, **options)


def _key(name: str, *arguments: Any, **options: Any) -> Column[Any]:
    return _required(name, *arguments, primary_key=True, autoincrement=False, **options)


def _serial(name: str, primary_key: bool = True) -> Column[Any]:
    return _required(name, BigInteger, Identity(always=True), primary_key=primary_key)


def _part_of(key: str) -> ForeignKey:
    return ForeignKey(key, ondelete="CASCADE")


def _format() -> Column[Any]:
    """Of the row's packed values: see `store/packing`."""
    return _required("format", SmallInteger, default="1")


def _by_patient() -> Index:
    return Index(None, "patients", postgresql_using="gin", postgresql_with={"fastupdate": "off"})


def _like(columns: Iterable[Column[Any]]) -> list[Column[Any]]:
    """Without their keys, indexes and defaults."""
    return [Column(each.name, each.type, nullable=each.nullable) for each in columns]


def _alert_status() -> list[Column[Any]]:
    """What can change in an alert, which each event records as that change left it."""
    return [
        _required("priority", Text),
        _required("silent", Boolean),
        Column("snoozed_until", BigInteger),
        Column("answer", Text),
        Column("answered_by", Text),
        Column("answered_at", BigInteger),
        Column("reason", Text),  # of the answer
        Column("severity", Text),
        _required("triggers", Text, default=""),  # with spaces between, the leading one first
        Column("grounds", Text),  # why it is that severe, in words
        _required("comfort_care", Boolean, default=false()),
    ]


# Sources and the patient record

sources = Table(
    "sources",
    metadata,
    _key("name", Text),
    Column("census_at", BigInteger),
    Column("listed_at", BigInteger),
    Column("attempted_at", BigInteger),
    Column("succeeded_at", BigInteger),
    Column("newest_data", BigInteger),
    Column("outcome", Text),
    Column("problem", Text),
    _required("unavailable", ARRAY(Text)),
    _required("offered", ARRAY(Text), default="{}"),
    _required("active_stays", Integer),
    Column("site_digest", BigInteger),  # of the site file's rules by which its stays were read
    _required("treatment_json", Text, default="{}"),  # how far its treatment has been read
    Column("quiet_at", BigInteger),  # when its feed has failed, unless a message comes first
)

_EACH_KEY: dict[str, Any] = {"postgresql_using": "gin", "postgresql_with": {"fastupdate": "off"}}
messages = Table(
    "messages",
    metadata,
    _serial("id"),
    _required("source", Text),
    _required("received_at", BigInteger),
    _required("needed_at", BigInteger),  # retention counts from here
    _required("digest", LargeBinary),
    _required("body", LargeBinary),
    _required("subjects", ARRAY(BigInteger)),
    _required("threads", ARRAY(BigInteger)),
    Column("refusal", Text),
    _required("describes", Boolean, default=false()),
    _required("replayed", Boolean, default=false()),
    UniqueConstraint("digest", "source"),
    Index(None, "needed_at"),
    Index(None, "subjects", **_EACH_KEY),
    Index("messages_describing", "subjects", postgresql_where=text("describes"), **_EACH_KEY),
    Index("messages_refused", "id", postgresql_where=text("refusal IS NOT NULL")),
)

pending_messages = Table("pending_messages", metadata, _key("source", Text), _key("id", BigInteger))

census = Table("census", metadata, _key("source", Text), _key("reference", Text))

records = Table(
    "records",
    metadata,
    _key("source", Text),
    _key("kind", Text),
    _key("id", Text),
    _required("patient", Text),
    _required("body", Text),
    Index(None, "source", "patient"),
)

patients = Table(
    "patients",
    metadata,
    _key("source", Text),
    _key("id", Text),
    _required("pulled_from", BigInteger),
    _required("pulled_at", BigInteger),
    _required("reread_at", BigInteger),
)

measurements = Table(
    "measurements",
    metadata,
    _key("source", Text),
    _key("patient", BigInteger),
    _key("day", Integer),
    _key("encounter", BigInteger),
    _required("data", LargeBinary),
    _required("records", LargeBinary),
    _format(),
)

result_ids = Table(
    "result_ids",
    metadata,
    _required("source", Text),
    _required("patient", BigInteger),
    _required("until", BigInteger),  # the latest clinical time among them
    _required("ids", LargeBinary),  # a JSON array
    Index(None, "source", "patient"),
)

servers = Table(
    "servers",
    metadata,
    _key("source", Text),
    Column("address", Text),  # of the server whose ids are stored, once that is known
    _required("refused", Boolean),  # the one that is configured is another
)

stays = Table(
    "stays",
    metadata,
    _serial("pk"),
    _required("source", Text),
    _required("id", Text, index=True),
    _required("patient", Text),
    _required("patients", ARRAY(Text)),
    _required("body", Text),
    # Also in `body`, and repeated here for queries
    _required("started_at", BigInteger),
    Column("ended_at", BigInteger),
    Column("age", Double),
    Column("sex", Text),
    _required("state", Text),
    Column("closed_at", BigInteger, index=True),
    _required("ward", Text),
    _required("bed", Text),
    _required("name", Text),
    _required("number", Text),
    _required("monitored_since", Integer),
    _required("synced_hour", Integer),
    Column("synced_at", BigInteger),
    Column("rescore_from", Integer),
    _required("corrected", Boolean),
    _required("failed", Boolean, default=false()),
    Column("admission_hour", Integer),
    Column("scored_hour", Integer),
    Column("layout", BigInteger),
    _required("status", Text, default="withheld"),
    Column("risk", Double),
    Column("last_vital", BigInteger),
    Column("window_day", Integer),
    _required("uid", Uuid, default=func.gen_random_uuid(), unique=True),  # of its RiskAssessment
    UniqueConstraint("source", "id"),
    _by_patient(),
    Index(None, "state", "pk"),
)

moves = Table(
    "moves",
    metadata,
    _key("stay", BigInteger),  # live or archived
    _key("position", Integer),
    _required("started_at", BigInteger),
    Column("ended_at", BigInteger),
    _required("ward", Text),
    _required("bed", Text),
    _required("setting", Text),
)

events = Table(
    "events",
    metadata,
    _key("source", Text),
    _key("id", Text),
    _required("patient", Text),
    _required("encounter", Text),
    _required("kind", Text),
    _required("name", Text),
    _required("status", Text),
    Column("at", BigInteger),
    Column("ended_at", BigInteger),
    Column("amount", Double),
    _required("unit", Text),
    Column("rate", Double),
    _required("rate_unit", Text),
    _required("body", Text),  # the whole event, from which the other columns are taken
    Index(None, "source", "patient"),
)

# Scores. Windows and scores have no foreign key, whose check on each row would slow the cycle.

windows = Table(
    "windows",
    metadata,
    _key("stay", BigInteger),
    _required("day", Integer),
    _required("carried", LargeBinary),
    _format(),
)

scores = Table(
    "scores",
    metadata,
    _key("stay", BigInteger),
    _key("hour", Integer),
    _required("layout", BigInteger),
    _required("data", LargeBinary),
    _format(),
    # Also in `data`, and repeated here for queries
    _required("child", Boolean),
    _required("status", Text),
    Column("risk", Double),  # of the adults' lead model
)

layouts = Table("layouts", metadata, _key("id", BigInteger), _required("body", Text))

# Alerts and their delivery

alerts = Table(
    "alerts",
    metadata,
    _serial("id"),
    _required("stay", BigInteger, _part_of("stays.pk")),
    _required("score", Text),
    _required("state", Text, default="open"),
    _required("ward", Text, default=""),  # in which it was raised
    _required("first_hour", Integer),
    _required("last_hour", Integer),
    Column("baseline", Double),
    _required("reference", Double),
    _required("value", Double),
    _required("threshold", Double),
    Column("version", Text),
    _required("evidence", Text),
    # Of the policy's alerts only
    Column("trigger", Text),  # whose `value` and `threshold` these are
    Column("episode", Text),
    Column("policy", Text),
    _required("raised_at", BigInteger),
    _required("opened_at", BigInteger),
    _required("uid", Uuid, default=func.gen_random_uuid(), unique=True),  # of its Flag
    _required("escalated", Boolean, default=false()),
    *_alert_status(),
    Column("closed_at", BigInteger),
    Index(None, "stay", "closed_at"),
    Index(None, "priority", postgresql_where=text("closed_at IS NULL")),
)

alert_events = Table(
    "alert_events",
    metadata,
    _serial("seq"),
    _required("alert", BigInteger, _part_of("alerts.id"), index=True),
    _required("change", Text),
    _required("state", Text),
    _required("detail", Text),
    _required("at", BigInteger),
    _required("escalated", Boolean),
    *_alert_status(),
)

targets = Table(
    "targets",
    metadata,
    _key("name", Text),
    Column("source", Text),
    _required("cursor", BigInteger),
    _required("enrolled_at", Double),
    _required("paused_until", Double, default=text("0")),
    _required("review", Boolean, default=false()),  # it asked for `review` alerts too
)

deliveries = Table(
    "deliveries",
    metadata,
    _key("id", Uuid, default=func.gen_random_uuid()),
    _required("target", Text, _part_of("targets.name")),
    _required("event", BigInteger, _part_of("alert_events.seq"), index=True),
    _required("alert", BigInteger),
    _required("attempts", Integer, default=text("0")),
    _required("queued_at", Double),
    _required("due_at", Double),
    UniqueConstraint("target", "alert", "event"),
    Index(None, "target", "attempts", "event"),
)

written_risks = Table(
    "written_risks",
    metadata,
    _key("stay", BigInteger, _part_of("stays.pk")),
    Column("digest", LargeBinary),
    _required("tried_at", BigInteger),
)

cds_cards = Table(
    "cds_cards",
    metadata,
    _key("id", Uuid, default=func.gen_random_uuid()),
    _required("alert", BigInteger, _part_of("alerts.id"), index=True),
    _required("event", BigInteger),
    _required("caller", Text),
    _required("viewer", Text),
    _required("taken", ARRAY(Text), default="{}"),
)

bundles = Table(
    "bundles",
    metadata,
    _serial("id"),
    _required("alert", BigInteger, index=True),  # live or archived
    _required("guideline", Text, default=""),  # empty until its items are first worked out
    _required("started_at", BigInteger),
    _required("cause", Text),
    Column("stopped_at", BigInteger),
    Column("ending", Text),
    Column("confirmed_at", BigInteger),
    Column("escalated_at", BigInteger),
    Column("read_at", BigInteger),
    Column("weight", Double),
    _required("finished", Boolean, default=false()),
    Index(None, "started_at"),
    Index(None, "id", postgresql_where=text("NOT finished")),
)

bundle_items = Table(
    "bundle_items",
    metadata,
    _key("bundle", BigInteger, _part_of("bundles.id")),
    _key("name", Text),
    _required("position", Integer),
    _required("state", Text),
    Column("due_at", BigInteger),
    Column("done_at", BigInteger),
    _required("late", Boolean),
    Column("ordered_at", BigInteger),
    _required("note", Text),
    # Of an item that a clinician has marked as not indicated
    Column("marked_at", BigInteger),
    Column("marked_by", Text),
    Column("reason", Text),
)

# The archive. A column that is added to the scores, the alerts or their events is added here too.

archived_stays = Table(
    "archived_stays",
    metadata,
    _key("pk", BigInteger),
    *_like(stays.c["source", "id", "patient", "patients", "body", "state", "ward", "age", "sex"]),
    *_like(stays.c["started_at", "ended_at", "closed_at", "monitored_since", "admission_hour"]),
    Index(None, "id"),
    Index(None, "closed_at"),
    _by_patient(),
)

# A stay's hours lie together in arrays, which are large enough for PostgreSQL to compress.
archived_scores = Table(
    "archived_scores",
    metadata,
    _key("stay", BigInteger),
    _key("layout", BigInteger),
    _key("format", SmallInteger),
    *(
        _required(each.name, ARRAY(each.type))
        for each in scores.c
        if each.name not in ("stay", "layout", "format")
    ),
)

archived_alerts = Table(
    "archived_alerts",
    metadata,
    _key("id", BigInteger),
    *_like(each for each in alerts.c if not each.primary_key),
    Index(None, "stay"),  # archived or, if its Encounter came back, live
)

archived_alert_events = Table(
    "archived_alert_events",
    metadata,
    _key("seq", BigInteger),
    *_like(each for each in alert_events.c if not each.primary_key),
    ForeignKeyConstraint(["alert"], ["archived_alerts.id"], ondelete="CASCADE"),
    Index(None, "alert"),
)

# Access

cds_tokens = Table(
    "cds_tokens",
    metadata,
    _key("digest", LargeBinary),
    _required("expires_at", BigInteger, index=True),
)

# A materialised view of one random id. A dump holds only its query, so each restore draws another.
# Keys and sessions count only while they bear it: a backup cannot know what was revoked since.
restore_mark = table("restore_mark", column("id", Uuid))

api_keys = Table(
    "api_keys",
    metadata,
    _serial("id"),
    _required("name", Text),
    _required("role", Text),
    _required("digest", LargeBinary, unique=True),
    _required("created_at", DateTime(timezone=True), default=func.now()),
    Column("revoked_at", DateTime(timezone=True)),
    Column("restore_mark", Uuid),
    Index(None, "name", unique=True, postgresql_where=text("revoked_at IS NULL")),
)

sessions = Table(
    "sessions",
    metadata,
    _key("digest", LargeBinary),
    _required("name", Text),
    _required("role", Text),
    _required("subject", Text),
    Column("key", BigInteger, ForeignKey("api_keys.id")),
    _required("link", Boolean),
    Column("restore_mark", Uuid),
    _required("expires_at", DateTime(timezone=True)),
    Column("stay", BigInteger),  # the only one that it opens, after a launch from the EHR
)

people = Table("people", metadata, _key("account", Text), _required("person", Text))

audit = Table(
    "audit",
    metadata,
    _serial("id"),
    _required("at", DateTime(timezone=True), default=func.now(), index=True),
    _required("actor", Text),
    _required("action", Text),
    _required("patients", ARRAY(Text)),
    _required("detail", Text),
    Column("account", Text),  # the actor's, since two may bear one name; 0.1.0 recorded none
)

# Reviews, models and metrics

reviews = Table(
    "reviews",
    metadata,
    _serial("id"),
    # Labels cost clinicians' time, so a finished review stays when its stay is purged.
    Column("stay", BigInteger, ForeignKey("stays.pk", ondelete="SET NULL"), unique=True),
    _required("source", Text),
    _required("encounter", Text),
    _required("patient", Text),
    Column("alerted", Boolean),  # the group that it was drawn from; null if someone chose it
    Column("sepsis", Boolean),
    Column("onset", BigInteger),
    Column("draw", Text),  # names the request that drew it, so that a repeat draws nothing
    UniqueConstraint("source", "encounter"),
)

sepsis_labels = Table(
    "sepsis_labels",
    metadata,
    _key("stay", BigInteger),  # live or archived, so there is no foreign key
    _key("definition", Text),
    _required("body", Text),
    _required("outdated", Boolean),
)

summaries = Table(
    "summaries",
    metadata,
    _key("stay", BigInteger),  # live or archived
    _required("legend", BigInteger),
    _required("first_hour", Integer),
    _required("wards", Text),
    _required("runs", LargeBinary),
    _required("risks", LargeBinary),
    _required("outdated", Boolean),
)

summary_legends = Table(
    "summary_legends", metadata, _key("id", BigInteger), _required("body", Text)
)

review_labels = Table(
    "review_labels",
    metadata,
    _serial("seq", primary_key=False),
    _key("review", BigInteger, _part_of("reviews.id")),
    _key("reviewer", Text),
    _required("sepsis", Boolean),
    Column("onset", BigInteger),
)

models = Table(
    "models",
    metadata,
    _key("name", Text),
    _key("version", Text),
    _required("card", Text),
    _required("weights", LargeBinary),
    _required("shadow", Boolean, default=false()),
    _required("added_at", DateTime(timezone=True), default=func.now()),
)

promotions = Table(
    "promotions",
    metadata,
    _serial("id"),
    _required("name", Text),
    _required("version", Text),
    ForeignKeyConstraint(["name", "version"], ["models.name", "models.version"]),
)

metrics = Table(
    "metrics",
    metadata,
    _key("name", Text),
    _key("labels", ARRAY(Text)),
    _required("owner", Text),
    _required("value", Double),
)
