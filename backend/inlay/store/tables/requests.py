"""Requests that have taken effect."""

from sqlalchemy import Integer, String, Table

from inlay.store.tables.fields import metadata, optional, required

requests = Table(
    "request",
    metadata,
    required("user_id", Integer, primary_key=True),
    required("key", String, primary_key=True),
    # Of what was asked for. It is erased with the conversation, since it would confirm a guess.
    optional("digest", String),
    optional("conversation", Integer, index=True),
    # The number or id of what it made.
    optional("outcome", String),
    sqlite_with_rowid=False,
)
"""What a request with an Idempotency-Key did. It holds no text."""
