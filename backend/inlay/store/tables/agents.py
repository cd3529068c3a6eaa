"""Agents and their versions."""

from sqlalchemy import Double, Integer, String, Table

from inlay.store.db.columns import ANY_TEXT, JsonText
from inlay.store.tables.fields import metadata, optional, required

agents = Table(
    "agent",
    metadata,
    required("id", String, primary_key=True),
    optional("published", Integer),
    optional("draft", Integer),
    optional("withdrawn", ANY_TEXT),
)


agent_versions = Table(
    "agent_version",
    metadata,
    required("agent", String, primary_key=True),
    required("version", Integer, primary_key=True),
    required("frozen", JsonText),
    optional("withdrawn", ANY_TEXT),
    # Its agent file as it was written, if it had one.
    optional("source", ANY_TEXT),
    required("author", String),
    required("created_at", Double),
)
