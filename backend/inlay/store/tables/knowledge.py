"""Collections, their documents, and those documents' passages."""

from sqlalchemy import BigInteger, Double, Index, Integer, LargeBinary, String, Table

from inlay.store.db.columns import ANY_TEXT
from inlay.store.tables.fields import metadata, optional, partial_index, required

collections = Table(
    "collection",
    metadata,
    required("key", String, primary_key=True),
    # None while it is being erased.
    optional("name", String, unique=True),
    # Rises whenever a search might find something else.
    required("revision", Integer),
    required("changed_at", Double),
    required("last_passage", BigInteger),
    optional("model", String),
    # Its passages up to this id have that model's vectors.
    required("embedded_to", BigInteger),
)


documents = Table(
    "document",
    metadata,
    required("key", String, primary_key=True),
    required("collection", String),
    required("path", ANY_TEXT),
    # writing, whole or erasing.
    required("state", String),
    required("written_at", Double),
    optional("file", String),
    required("digest", String),
    required("size", BigInteger),
    # What the file system said of the file when it was read.
    required("stamp", String),
    required("passages", Integer),
    optional("problem", ANY_TEXT),
    Index("document_by_path", "collection", "state", "path"),
    partial_index("document_unfinished", "written_at", where="state != 'whole'"),
)
"""One version of a file. Its passages never change, and are searched only while it is whole."""


passages = Table(
    "passage",
    metadata,
    required("id", BigInteger, primary_key=True, autoincrement=False),
    required("collection", String),
    required("document", String),
    optional("page", Integer),
    required("terms", LargeBinary),
    # A signed byte for each dimension.
    optional("vector", LargeBinary),
    required("text", ANY_TEXT),
    Index("passage_by_collection", "collection", "id"),
    Index("passage_by_document", "document", "id"),
)
