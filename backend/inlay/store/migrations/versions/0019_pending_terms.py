"""On PostgreSQL, new search terms wait for a chore, so that no write has to move them into the tree."""

from alembic import op

revision = "0019"
down_revision = "0018"


def upgrade() -> None:
    if op.get_bind().dialect.name == "postgresql":
        # In KiB. A write that passes it does the chore itself, and every live reply waits for that.
        op.execute("ALTER INDEX search_entries_by_term SET (gin_pending_list_limit = 1048576)")
