"""The request that drew a stay for review."""

from alembic import op

revision = "0012"
down_revision = "0011"


def upgrade() -> None:
    op.get_bind().exec_driver_sql("ALTER TABLE reviews ADD draw text")
