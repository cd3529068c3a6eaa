"""Flows, invocations and retained sessions."""

from dataclasses import dataclass
from typing import Any

from sqlalchemy import (
    BigInteger,
    Boolean,
    Double,
    Index,
    Integer,
    LargeBinary,
    String,
    Table,
    UniqueConstraint,
)

from inlay.store.db.columns import JsonText
from inlay.store.tables.fields import columns_of, metadata, optional, required, stored

flows = Table(
    "flow",
    metadata,
    required("id", String, primary_key=True),
    required("user_id", Integer),
    # open, settling or settled.
    required("state", String, default="open"),
    required("deadline_at", Double),
    required("invocations", Integer, default=0),
    required("input_bytes", BigInteger, default=0),
    # These three count down: they are what is left of each budget.
    required("reply_bytes", BigInteger, default=0),
    Index("flow_by_deadline", "state", "deadline_at"),
)


@dataclass(kw_only=True)
class InvocationFields:
    id: str = stored(primary_key=True)
    conversation: int = stored(unique=True)
    user_id: int
    flow_id: str = stored(index=True)
    owns_flow: bool
    """The caller named no flow, so one was made that ends with the invocation."""
    keep_open: bool
    max_turns: int
    session: dict[str, Any] | None = stored(JsonText, default=None)
    """The SessionRequest."""
    error: dict[str, Any] | None = stored(JsonText, default=None)
    settlement: dict[str, Any] | None = stored(JsonText, default=None)


invocations = Table("invocation", metadata, *columns_of(InvocationFields))


replies = Table(
    "reply",
    metadata,
    required("conversation", Integer, primary_key=True),
    required("turn", Integer, primary_key=True),
    required("reply", JsonText),
)


retained_sessions = Table(
    "retained_session",
    metadata,
    required("reference", String, primary_key=True),
    required("user_id", Integer, index=True),
    # The conversation that produced it or, once claimed, the one that will restore it.
    required("conversation", Integer),
    required("agent", String),
    required("client", String),
    required("profile", String),
    required("chat", Boolean),
    required("claimed", Boolean, default=False),
    # Set when the reference is confined to a flow.
    optional("flow_id", String, index=True),
    # The conversation that produced it, even once claimed.
    required("origin", Integer),
    # The last row of that conversation that the agent knows of.
    required("seen_seq", Integer),
    required("size", Integer),
    required("checksum", String),
    required("created_at", Double),
    required("expires_at", Double),
    required("records", LargeBinary),
    UniqueConstraint("conversation", "reference"),
)
