"""What makes a conversation's log a tree."""

from sqlalchemy import Boolean, Index, Integer, String, Table

from inlay.store.tables.fields import metadata, required

SCOPE_BEGINS = ""
"""In place of a name: a subagent began at this path, so the bindings at and under it were dropped."""

segments = Table(
    "segment",
    metadata,
    required("conversation", Integer, primary_key=True),
    required("first_seq", Integer, primary_key=True),
    # 0 for an alternative to the very first row.
    required("parent_seq", Integer),
    # This is the way that was last shown from its parent. If none is, it is the row after the parent.
    required("chosen", Boolean),
    Index("segment_by_parent", "conversation", "parent_seq"),
    sqlite_with_rowid=False,
)
"""A row's parent is the row before it, unless it is the first of a segment."""


binding_changes = Table(
    "binding_change",
    metadata,
    required("conversation", Integer, primary_key=True),
    required("path", String, primary_key=True),
    required("name", String, primary_key=True),
    required("seq", Integer, primary_key=True),
    sqlite_with_rowid=False,
)
"""Every row that set a name, on any branch. It tells what the bindings were at any row."""
