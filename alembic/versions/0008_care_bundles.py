"""The care bundle's clocks and items, and how far each source's treatment has been read."""

from alembic import op

revision = "0008"
down_revision = "0007"

TABLES = """
ALTER TABLE sources ADD treatment_json text NOT NULL DEFAULT '{}';

CREATE TABLE bundles (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    alert bigint NOT NULL,
    guideline text NOT NULL DEFAULT '',
    started_at bigint NOT NULL,
    cause text NOT NULL,
    stopped_at bigint,
    ending text,
    confirmed_at bigint,
    escalated_at bigint,
    read_at bigint,
    weight double precision,
    finished boolean NOT NULL DEFAULT false
);
CREATE INDEX ON bundles (alert);
CREATE INDEX ON bundles (started_at);
CREATE INDEX ON bundles (id) WHERE NOT finished;

CREATE TABLE bundle_items (
    bundle bigint REFERENCES bundles ON DELETE CASCADE,
    name text,
    position integer NOT NULL,
    state text NOT NULL,
    due_at bigint,
    done_at bigint,
    late boolean NOT NULL,
    ordered_at bigint,
    note text NOT NULL,
    marked_at bigint,
    marked_by text,
    reason text,
    PRIMARY KEY (bundle, name)
);

CREATE VIEW analytics_bundle_items AS
SELECT b.id AS bundle, a.alert, a.stay, a.source, a.encounter, a.patient, a.ward, a.silent,
       b.guideline, b.cause, to_timestamp(b.started_at) AS started_at,
       to_timestamp(b.stopped_at) AS stopped_at, b.ending,
       to_timestamp(b.confirmed_at) AS confirmed_at, to_timestamp(b.escalated_at) AS escalated_at,
       i.name AS item, i.state, to_timestamp(i.due_at) AS due_at,
       to_timestamp(i.done_at) AS done_at, (i.done_at - b.started_at) / 60::float8 AS minutes,
       i.late, i.marked_by, i.reason
FROM bundles AS b JOIN bundle_items AS i ON i.bundle = b.id
JOIN analytics_alerts AS a ON a.alert = b.alert;
"""


def upgrade() -> None:
    op.get_bind().exec_driver_sql(TABLES)
