"""On SQLite too, a new message's search terms wait for a chore."""

from alembic import op

from inlay.store.search import sqlite

revision = "0021"
down_revision = "0020"


def upgrade() -> None:
    if op.get_bind().dialect.name == "sqlite":
        sqlite.create_waiting(op.get_bind())
