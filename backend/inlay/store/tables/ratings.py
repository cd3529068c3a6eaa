"""Thumbs on replies. They can change, so they are kept beside the log."""

from sqlalchemy import Double, Index, Integer, String, Table

from inlay.store.db.columns import ANY_TEXT
from inlay.store.tables.fields import metadata, optional, required

ratings = Table(
    "rating",
    metadata,
    required("conversation", Integer, primary_key=True),
    required("seq", Integer, primary_key=True),
    required("turn", Integer),
    # None if no turn of this conversation wrote the reply.
    optional("version", Integer),
    required("thumb", String),
    required("rated_at", Double),
    required("note", ANY_TEXT),
    Index("rating_by_time", "rated_at"),
)
