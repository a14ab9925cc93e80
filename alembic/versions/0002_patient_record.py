"""The patient record of our own, and what reports keep."""

from alembic import op
from sqlalchemy import Column, Text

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
