"""Files: their contents in pieces, and what refers to them."""

from sqlalchemy import BigInteger, Double, Index, Integer, LargeBinary, String, Table

from inlay.store.db.columns import ANY_TEXT
from inlay.store.tables.fields import metadata, optional, partial_index, required

contents = Table(
    "file_content",
    metadata,
    required("key", String, primary_key=True),
    required("owner", Integer),
    required("digest", String),
    required("size", BigInteger),
    # writing, whole or erasing.
    required("state", String),
    Index("file_content_by_digest", "owner", "digest"),
    partial_index("file_content_erasing", "key", where="state = 'erasing'"),
)


pieces = Table(
    "file_piece",
    metadata,
    required("content", String, primary_key=True),
    required("start", BigInteger, primary_key=True),
    required("data", LargeBinary),
)


references = Table(
    "file",
    metadata,
    required("holder", String, primary_key=True),
    required("id", String, primary_key=True, index=True),
    required("content", String, index=True),
    required("name", ANY_TEXT),
    required("media_type", String),
    optional("expires_at", Double),
    partial_index("file_by_expiry", "expires_at", where="expires_at IS NOT NULL"),
)
"""One holder's hold on a file. A file keeps its id under every holder."""
