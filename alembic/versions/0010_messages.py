"""The messages of a feed, and when it counts as quiet."""

from alembic import op

revision = "0010"
down_revision = "0009"

TABLES = """
ALTER TABLE sources ADD quiet_at bigint;

CREATE TABLE messages (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    source text NOT NULL,
    received_at bigint NOT NULL,
    needed_at bigint NOT NULL,
    digest bytea NOT NULL,
    body bytea NOT NULL,
    subjects bigint[] NOT NULL,
    threads bigint[] NOT NULL,
    refusal text,
    describes boolean NOT NULL DEFAULT false,
    replayed boolean NOT NULL DEFAULT false,
    UNIQUE (digest, source)
);
CREATE INDEX ON messages (needed_at);
CREATE INDEX ON messages USING gin (subjects) WITH (fastupdate = off);
CREATE INDEX messages_describing ON messages USING gin (subjects) WITH (fastupdate = off)
    WHERE describes;
CREATE INDEX messages_refused ON messages (id) WHERE refusal IS NOT NULL;

CREATE TABLE pending_messages (source text, id bigint, PRIMARY KEY (source, id));
"""


def upgrade() -> None:
    op.execute(TABLES)
