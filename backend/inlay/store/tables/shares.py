"""Shared links. One names the last row of a branch, and holds none of its text."""

from sqlalchemy import Boolean, Double, Index, Integer, String, Table

from inlay.store.db.columns import ANY_TEXT
from inlay.store.tables.fields import metadata, optional, required

shares = Table(
    "share",
    metadata,
    required("id", String, primary_key=True),
    required("conversation", Integer, index=True),
    required("user_id", Integer),
    required("tip_seq", Integer),
    # As it was then, since a later one may tell of later turns.
    optional("title", ANY_TEXT),
    required("public", Boolean),
    required("created_at", Double),
    Index("share_by_user", "user_id", "created_at"),
)
