"""Run by `sepsi.store.database.migrate`, which holds the migration lock."""

import psycopg
from alembic import context
from sqlalchemy import NullPool, create_engine

address = context.config.attributes["address"]
engine = create_engine(
    "postgresql+psycopg://", creator=lambda: psycopg.connect(address), poolclass=NullPool
)
with engine.begin() as connection:
    context.configure(connection=connection)
    context.run_migrations()
