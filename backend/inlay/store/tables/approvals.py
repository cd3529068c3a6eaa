"""Who has something to decide, and what has yet to be sent to whom. Neither holds anything that was said."""

from sqlalchemy import Double, Index, Integer, String, Table

from inlay.store.tables.fields import metadata, required

approvals = Table(
    "approval",
    metadata,
    required("conversation", Integer, primary_key=True),
    required("call_id", String, primary_key=True),
    # One of `core.approvals.deciding_keys`.
    required("approver", String, primary_key=True),
    # Who asked.
    required("user_id", Integer),
    required("asked_at", Double),
    Index("approval_by_approver", "approver", "asked_at"),
)
"""Lasts while the call waits, so that an inbox costs the same whatever the history."""


notifications = Table(
    "notification",
    metadata,
    # Random, so that a job which is late cannot take a newer record for its own.
    required("key", String, primary_key=True),
    required("attempt", Integer),
    # The name of a `[notify.*]` table.
    required("address", String),
    required("user_id", Integer),
    required("conversation", Integer),
    required("happening", String),
    required("created_at", Double),
)
"""Lasts until it is delivered."""
