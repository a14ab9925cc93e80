"""The patient record of our own, what reports keep, and the marks of a restore and a site file."""

from alembic import op
from sqlalchemy import BigInteger, Column, Text, Uuid

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.alter_column("stays", "heard_hour", new_column_name="synced_hour")
    op.alter_column("stays", "heard_at", new_column_name="synced_at")
    op.alter_column("stays", "watched_since", new_column_name="monitored_since")
    op.execute(
        """UPDATE records SET kind = 'Contact',
               body = jsonb_set(body::jsonb, '{type}', '"Contact"')::text WHERE kind = 'Visit'"""
    )
    op.add_column("alerts", Column("ward", Text, nullable=False, server_default=""))
    op.execute("UPDATE alerts SET ward = stays.ward FROM stays WHERE stays.pk = alerts.stay")
    op.add_column("sources", Column("site_digest", BigInteger))
    op.execute("CREATE MATERIALIZED VIEW restore_mark AS SELECT gen_random_uuid() AS id")
    for table in ("api_keys", "sessions"):
        op.add_column(table, Column("restore_mark", Uuid))
        op.execute(f"UPDATE {table} SET restore_mark = (SELECT id FROM restore_mark)")
