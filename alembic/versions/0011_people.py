"""Who holds each key and account, the account of an audit entry, and sessions for one stay."""

from alembic import op

revision = "0011"
down_revision = "0010"

STATEMENTS = """
CREATE TABLE people (account text PRIMARY KEY, person text NOT NULL);
ALTER TABLE audit ADD account text;
ALTER TABLE sessions ADD stay bigint;
"""


def upgrade() -> None:
    op.get_bind().exec_driver_sql(STATEMENTS)
