"""Conversations and their logs."""

from dataclasses import dataclass
from typing import Any, Literal

from sqlalchemy import BigInteger, Double, Index, Integer, String, Table, false

from inlay.core.machines import ClaimState, InvocationState
from inlay.core.rows import Status
from inlay.core.turns import Ending
from inlay.store.db.columns import ANY_TEXT, JsonText
from inlay.store.tables.fields import columns_of, metadata, optional, partial_index, required, stored

Visibility = Literal["shown", "staged", "erasing", "erased"]
TO_BE_ERASED = "transient AND visibility != 'erased'"


@dataclass(kw_only=True)
class Listing:
    """Whose conversation it is, and how their history shows it."""

    key: int = stored(default=0, primary_key=True)
    id: str = stored(unique=True)
    user_id: int
    agent: str
    version: int
    visibility: Visibility = stored(String, default="shown")
    """Readers see only `shown`. An import or a fork is `staged` until whole; `erased` is the tombstone."""
    title: str | None = stored(ANY_TEXT, default=None)
    pinned: bool = False
    archived: bool = False
    unseen: bool = False
    origin: dict[str, Any] | None = stored(JsonText, default=None)
    import_key: str | None = None
    imported_seq: int = 0
    """Rows up to this one came from a file, so they never decide where a walk goes on."""
    created_at: float = stored(Double)
    updated_at: float = stored(Double)
    stored_bytes: int = stored(BigInteger, default=0, server_default="0")
    counted_bytes: int | None = stored(BigInteger, default=None)
    """What its owner's total holds for it, while that is not `stored_bytes`."""
    issuer_id: int | None = None
    """Set if its owner is a guest, whose use counts as this account's too."""
    claims: dict[str, Any] | None = stored(JsonText, default=None)
    """Those of the guest's token that last set a turn going."""
    chat_id: str | None = None
    """What a site's own page calls it."""


@dataclass(kw_only=True)
class LogEnd:
    """Where the log has got to, and what the next turn goes on from."""

    status: Status = stored(String, default="completed")
    turn: int = -1
    last_seq: int = 0
    open_seqs: list[int] = stored(JsonText, default=[])
    revision: int = 0
    """Counts every change but text added to an open row."""
    position: dict[str, Any] = stored(JsonText, default={})
    calls: list[dict[str, Any]] = stored(JsonText, default=[])
    unknown_effects: list[dict[str, Any]] = stored(JsonText, default=[], server_default="[]")
    tip_seq: int | None = None
    """The last row of the shown branch. None until the conversation first branches."""
    switches: int = stored(default=0, server_default="0")
    """How often the shown branch has changed."""
    model: str | None = None
    """What its owner has chosen in place of `default`."""

    @property
    def tip(self) -> int:
        return self.last_seq if self.tip_seq is None else self.tip_seq


@dataclass(kw_only=True)
class Control:
    """Who drives the conversation and who runs it. Only the machines of `core` move these."""

    invocation_id: str | None = None
    closing: bool = False
    """The invocation is over, and settles once its turn and its process have ended."""
    session: str | None = None
    exchange: str | None = None
    """The request of an OpenAI client that the running turn answers."""
    transient: bool = stored(default=False, server_default=false())
    """It is erased when its turn has ended."""

    attempt: int = 0
    """The fence: only the job that claimed this attempt may write."""
    worker: str | None = None
    held: bool = False
    """The worker keeps a process, and takes the next turn without a new job."""
    stop: dict[str, Any] | None = stored(JsonText, default=None)
    """The Ending that was asked for."""
    resumes: int = 0

    @property
    def stored_stop(self) -> Ending | None:
        return Ending(**self.stop) if self.stop else None

    @property
    def claim_state(self) -> ClaimState:
        return "free" if self.worker is None else "held" if self.held else "claimed"

    @property
    def invocation_state(self) -> InvocationState:
        return "none" if self.invocation_id is None else "closing" if self.closing else "open"


@dataclass(kw_only=True)
class Meter:
    """What the latest turn is doing, and what it has used."""

    node: str | None = None
    activity: str | None = stored(ANY_TEXT, default=None)
    started_at: float = stored(Double, default=0)
    running_since: float = stored(Double, default=0)
    spent_s: float = stored(Double, default=0)
    """Running time before the turn was last parked."""
    first_token_s: float | None = stored(Double, default=None)
    """How long its first model call took to answer."""
    steps: int = 0
    model_calls: int = 0
    input_tokens: int = stored(BigInteger, default=0)
    output_tokens: int = stored(BigInteger, default=0)
    spending: list[dict[str, Any]] = stored(JsonText, default=[], server_default="[]")
    """A Spend for each of its model calls, until it ends."""


@dataclass(kw_only=True)
class Head(Meter, Control, LogEnd, Listing):
    """A conversation apart from its rows. Replace the JSON fields, never change them in place."""

    def without_key(self) -> dict[str, Any]:
        """The values to insert. The database chooses the key."""
        return {name: value for name, value in vars(self).items() if name != "key"}


conversations = Table(
    "conversation",
    metadata,
    *columns_of(Head),
    Index("conversation_history", "user_id", "visibility", "archived", "updated_at", "key"),
    Index("conversation_by_agent", "user_id", "agent", "updated_at", "key"),
    Index("conversation_by_status", "status", "user_id", "updated_at", "key"),
    Index("conversation_by_age", "visibility", "updated_at"),
    Index("conversation_pinned", "user_id", "pinned", "updated_at", "key"),
    partial_index("conversation_uncounted", "user_id", where="counted_bytes IS NOT NULL"),
    partial_index("conversation_uncounted_by_issuer", "issuer_id", where="counted_bytes IS NOT NULL"),
    partial_index(
        "conversation_by_chat_id", "user_id", "agent", "chat_id", where="chat_id IS NOT NULL", unique=True
    ),
    partial_index("conversation_transient", "updated_at", where=TO_BE_ERASED),
    partial_index("conversation_claimed", "worker", where="worker IS NOT NULL"),
    partial_index(
        "conversation_import", "user_id", "import_key", where="import_key IS NOT NULL", unique=True
    ),
)


rows = Table(
    "log_row",
    metadata,
    required("conversation", Integer, primary_key=True),
    required("seq", Integer, primary_key=True),
    required("turn", Integer),
    required("kind", String),
    required("state", String),
    required("path", String),
    optional("data", JsonText),
    required("created_at", Double),
    # Last, so that SQLite reads the other columns without walking a long text's overflow pages.
    required("text", ANY_TEXT),
)


chunks = Table(
    "chunk",
    metadata,
    required("conversation", Integer, primary_key=True),
    required("seq", Integer, primary_key=True),
    required("start", Integer, primary_key=True),
    required("at", Double),
    required("text", ANY_TEXT),
    sqlite_with_rowid=False,
)
"""Text of an open row from character `start` on. Closing the row moves the text into it."""


bindings = Table(
    "binding",
    metadata,
    required("conversation", Integer, primary_key=True),
    required("path", String, primary_key=True),
    required("name", String, primary_key=True),
    required("seq", Integer),
    sqlite_with_rowid=False,
)
"""Points at the row that last set a name."""


turns = Table(
    "turn",
    metadata,
    required("conversation", Integer, primary_key=True),
    required("turn", Integer, primary_key=True),
    required("user_id", Integer),
    optional("issuer_id", Integer),
    required("agent", String),
    optional("version", Integer),
    required("started_at", Double),
    optional("first_token_s", Double),
    optional("ended_at", Double),
    optional("status", String),
    optional("code", String),
    optional("closing_seq", Integer),
    optional("input_tokens", BigInteger),
    optional("output_tokens", BigInteger),
    Index("turn_by_end", "ended_at"),
    Index("turn_by_user", "user_id", "ended_at"),
    partial_index("turn_by_issuer", "issuer_id", "ended_at", where="issuer_id IS NOT NULL"),
    partial_index("turn_failed", "ended_at", where="status = 'failed'"),
)
"""A turn's accounting. It holds no text, so it outlives its conversation and still counts toward caps."""
