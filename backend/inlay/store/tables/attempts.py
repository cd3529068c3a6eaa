"""The requests that a client may send again by itself."""

from sqlalchemy import Double, Integer, String, Table

from inlay.store.tables.fields import metadata, required

attempts = Table(
    "attempt",
    metadata,
    required("digest", String, primary_key=True),
    # How often the client had sent it before.
    required("number", Integer),
    required("begun_at", Double, index=True),
)
"""When a request last began a turn. It names no conversation, which may be erased before a repeat."""
