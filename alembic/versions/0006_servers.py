"""Which server each source's ids are from, and the ids of recent results."""

from alembic import op

revision = "0006"
down_revision = "0005"

TABLES = """
CREATE TABLE servers (source text PRIMARY KEY, address text, refused boolean NOT NULL);

CREATE TABLE result_ids (
    source text NOT NULL,
    patient bigint NOT NULL,
    until bigint NOT NULL,
    ids bytea NOT NULL
);
CREATE INDEX ON result_ids (source, patient);
"""


def upgrade() -> None:
    op.execute(TABLES)
