"""What a reply's request is made again from. It is beside the log, so that no reader of rows pays for it."""

from sqlalchemy import Boolean, Integer, LargeBinary, String, Table

from inlay.store.db.columns import JsonText
from inlay.store.tables.fields import metadata, required

recipes = Table(
    "recipe",
    metadata,
    required("conversation", Integer, primary_key=True),
    # The reply's text, or else its first call.
    required("seq", Integer, primary_key=True),
    required("data", JsonText),
    sqlite_with_rowid=False,
)


pieces = Table(
    "recipe_piece",
    metadata,
    required("conversation", Integer, primary_key=True),
    required("id", String, primary_key=True),
    # Then `data` is the id of the piece that lists its parts.
    required("is_split", Boolean),
    required("data", LargeBinary),
)
"""A long setup, or a part of one, under the digest of its bytes."""
