"""Summaries of discharged stays for the programme report, and reviews that were not drawn."""

from alembic import op

revision = "0009"
down_revision = "0008"

STATEMENTS = """
CREATE TABLE summaries (
    stay bigint PRIMARY KEY,
    legend bigint NOT NULL,
    first_hour integer NOT NULL,
    wards text NOT NULL,
    runs bytea NOT NULL,
    risks bytea NOT NULL,
    outdated boolean NOT NULL
);

CREATE TABLE summary_legends (id bigint PRIMARY KEY, body text NOT NULL);

ALTER TABLE reviews ALTER alerted DROP NOT NULL;
"""


def upgrade() -> None:
    op.get_bind().exec_driver_sql(STATEMENTS)
