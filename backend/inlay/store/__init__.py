"""The database: tables, the log writer and queries."""

from sqlalchemy import Connection

from inlay.store.tables.conversations import Head

__all__ = ["Connection", "Head"]
"""The two types that callers pass to and from queries. Nothing outside this package builds SQL."""
