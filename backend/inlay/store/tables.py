"""The schema. Times are seconds since the epoch. Queries use the Core tables at the end of the file."""

from typing import Any, Literal

from sqlalchemy import BigInteger, Double, Index, LargeBinary, String, UniqueConstraint, text
from sqlmodel import Field, SQLModel

from inlay.core.rows import Status
from inlay.store.columns import ANY_TEXT, JsonText


def _column(sql_type: Any, **options: Any) -> Any:
    return Field(sa_type=sql_type, **options)


def _partial_index(name: str, *columns: str, where: str, unique: bool = False) -> Index:
    return Index(name, *columns, unique=unique, sqlite_where=text(where), postgresql_where=text(where))


class Setting(SQLModel, table=True):
    """Facts about the installation, such as the address that it last served on."""

    name: str = Field(primary_key=True)
    value: str


class User(SQLModel, table=True):
    __tablename__: Any = "users"

    id: int = Field(primary_key=True)
    name: str = Field(unique=True)
    operator: bool
    disabled: bool = False
    password_hash: str | None = None
    oidc_subject: str | None = Field(default=None, unique=True)
    created_at: float = _column(Double)


class Credential(SQLModel, table=True):
    """An API token, a browser session or a one-time sign-in link. Only its hash is kept."""

    id: str = Field(primary_key=True)
    user_id: int = Field(index=True)
    kind: str
    secret_hash: str = Field(unique=True)
    label: str = _column(ANY_TEXT, default="")
    created_at: float = _column(Double)
    expires_at: float | None = _column(Double, default=None)


class SignInAttempt(SQLModel, table=True):
    __tablename__: Any = "sign_in_attempt"

    id: int = Field(primary_key=True)
    subject: str = Field(index=True)
    at: float = _column(Double)


class AuditEntry(SQLModel, table=True):
    __tablename__: Any = "audit"

    id: int = Field(primary_key=True)
    at: float = _column(Double)
    actor: str
    action: str
    subject: str
    detail: dict[str, Any] | None = _column(JsonText, default=None)


class Agent(SQLModel, table=True):
    id: str = Field(primary_key=True)
    published: int | None = None
    draft: int | None = None
    withdrawn: str | None = _column(ANY_TEXT, default=None)


class AgentVersion(SQLModel, table=True):
    __tablename__: Any = "agent_version"

    agent: str = Field(primary_key=True)
    version: int = Field(primary_key=True)
    frozen: dict[str, Any] = _column(JsonText)
    withdrawn: str | None = _column(ANY_TEXT, default=None)
    author: str
    created_at: float = _column(Double)


Visibility = Literal["shown", "staged", "erasing", "erased"]


class Head(SQLModel):
    """A conversation apart from its rows. Replace the JSON fields, never change them in place."""

    key: int = Field(primary_key=True)
    id: str = Field(unique=True)
    user_id: int
    agent: str
    version: int
    native: bool = False
    visibility: Visibility = _column(String, default="shown")
    """Readers see only `shown`. An import or a fork is `staged` until whole; `erased` is the tombstone."""
    title: str | None = _column(ANY_TEXT, default=None)
    pinned: bool = False
    archived: bool = False
    unseen: bool = False
    origin: dict[str, Any] | None = _column(JsonText, default=None)
    import_key: str | None = None
    imported_seq: int = 0
    """Rows up to this one came from a file, so they never decide where a walk goes on."""
    created_at: float = _column(Double)
    updated_at: float = _column(Double)

    status: Status = _column(String, default="completed")
    turn: int = -1
    last_seq: int = 0
    open_seqs: list[int] = _column(JsonText, default=[])
    revision: int = 0
    """Counts every change but text added to an open row."""
    position: dict[str, Any] = _column(JsonText, default={})
    calls: list[dict[str, Any]] = _column(JsonText, default=[])
    invocation_id: str | None = None
    closing: bool = False
    """The invocation is over, and settles once its turn and its process have ended."""
    session: str | None = None

    attempt: int = 0
    """The fence: only the job that claimed this attempt may write."""
    worker: str | None = None
    held: bool = False
    """The worker keeps a native process, and takes the next turn without a new job."""
    stop: dict[str, Any] | None = _column(JsonText, default=None)
    """The Ending that was asked for."""
    resumes: int = 0
    node: str | None = None
    activity: str | None = _column(ANY_TEXT, default=None)
    started_at: float = _column(Double, default=0)
    running_since: float = _column(Double, default=0)
    spent_s: float = _column(Double, default=0)
    """Running time before the turn was last parked."""
    first_token_at: float | None = _column(Double, default=None)
    steps: int = 0
    model_calls: int = 0
    input_tokens: int = _column(BigInteger, default=0)
    output_tokens: int = _column(BigInteger, default=0)


class ConversationRecord(Head, table=True):
    __tablename__: Any = "conversation"
    __table_args__ = (
        Index("conversation_history", "user_id", "visibility", "archived", "updated_at", "key"),
        Index("conversation_by_agent", "user_id", "agent", "updated_at", "key"),
        Index("conversation_by_status", "status", "user_id", "updated_at", "key"),
        Index("conversation_by_age", "visibility", "updated_at"),
        Index("conversation_pinned", "user_id", "pinned", "updated_at", "key"),
        _partial_index("conversation_claimed", "worker", where="worker IS NOT NULL"),
        _partial_index(
            "conversation_import", "user_id", "import_key", where="import_key IS NOT NULL", unique=True
        ),
    )


class RowRecord(SQLModel, table=True):
    __tablename__: Any = "log_row"

    conversation: int = Field(primary_key=True)
    seq: int = Field(primary_key=True)
    turn: int
    kind: str
    state: str
    path: str
    data: dict[str, Any] | None = _column(JsonText, default=None)
    created_at: float = _column(Double)
    # Last, so that SQLite reads the other columns without walking a long text's overflow pages.
    text: str = _column(ANY_TEXT)


class Chunk(SQLModel, table=True):
    """Text of an open row from character `start` on. Closing the row moves the text into it."""

    __table_args__ = {"sqlite_with_rowid": False}

    conversation: int = Field(primary_key=True)
    seq: int = Field(primary_key=True)
    start: int = Field(primary_key=True)
    at: float = _column(Double)
    text: str = _column(ANY_TEXT)


class Binding(SQLModel, table=True):
    """Points at the row that last set a name."""

    __table_args__ = {"sqlite_with_rowid": False}

    conversation: int = Field(primary_key=True)
    path: str = Field(primary_key=True)
    name: str = Field(primary_key=True)
    seq: int


class Turn(SQLModel, table=True):
    """A turn's accounting. It holds no text, so it outlives its conversation and still counts toward caps."""

    __table_args__ = (
        Index("turn_by_end", "ended_at"),
        Index("turn_by_user", "user_id", "ended_at"),
        _partial_index("turn_failed", "ended_at", where="status = 'failed'"),
        _partial_index(
            "turn_request", "user_id", "request_key", where="request_key IS NOT NULL", unique=True
        ),
    )

    conversation: int = Field(primary_key=True)
    turn: int = Field(primary_key=True)
    user_id: int
    agent: str
    request_key: str | None = None
    request_digest: str | None = None
    started_at: float = _column(Double)
    first_token_at: float | None = _column(Double, default=None)
    ended_at: float | None = _column(Double, default=None)
    status: str | None = None
    code: str | None = None
    closing_seq: int | None = None
    input_tokens: int | None = _column(BigInteger, default=None)
    output_tokens: int | None = _column(BigInteger, default=None)


class FlowRecord(SQLModel, table=True):
    __tablename__: Any = "flow"
    __table_args__ = (Index("flow_by_deadline", "state", "deadline_at"),)

    id: str = Field(primary_key=True)
    user_id: int
    state: str = "open"
    """open, settling or settled."""
    deadline_at: float = _column(Double)
    invocations: int = 0
    input_bytes: int = _column(BigInteger, default=0)
    reply_bytes: int = _column(BigInteger, default=0)
    """These three count down: they are what is left of each budget."""


class InvocationFields(SQLModel):
    id: str = Field(primary_key=True)
    conversation: int = Field(unique=True)
    user_id: int
    flow_id: str = Field(index=True)
    owns_flow: bool
    """The caller named no flow, so one was made that ends with the invocation."""
    keep_open: bool
    max_turns: int
    session: dict[str, Any] | None = _column(JsonText, default=None)
    """The SessionRequest."""
    error: dict[str, Any] | None = _column(JsonText, default=None)
    settlement: dict[str, Any] | None = _column(JsonText, default=None)


class InvocationRecord(InvocationFields, table=True):
    __tablename__: Any = "invocation"


class ReplyRecord(SQLModel, table=True):
    __tablename__: Any = "reply"

    conversation: int = Field(primary_key=True)
    turn: int = Field(primary_key=True)
    reply: dict[str, Any] = _column(JsonText)


class RetainedSession(SQLModel, table=True):
    __tablename__: Any = "retained_session"
    __table_args__ = (UniqueConstraint("conversation", "reference"),)

    reference: str = Field(primary_key=True)
    user_id: int = Field(index=True)
    conversation: int
    """The conversation that produced it or, once claimed, the one that will restore it."""
    agent: str
    client: str
    profile: str
    chat: bool
    claimed: bool = False
    flow_id: str | None = Field(default=None, index=True)
    """Set when the reference is confined to a flow."""
    origin: int
    """The conversation that produced it, even once claimed."""
    seen_seq: int
    """The last row of that conversation that the agent knows of."""
    size: int
    checksum: str
    created_at: float = _column(Double)
    expires_at: float = _column(Double)
    records: bytes = _column(LargeBinary)


metadata = SQLModel.metadata
settings = metadata.tables["setting"]
users = metadata.tables["users"]
credentials = metadata.tables["credential"]
sign_in_attempts = metadata.tables["sign_in_attempt"]
audit = metadata.tables["audit"]
agents = metadata.tables["agent"]
agent_versions = metadata.tables["agent_version"]
conversations = metadata.tables["conversation"]
rows = metadata.tables["log_row"]
chunks = metadata.tables["chunk"]
bindings = metadata.tables["binding"]
turns = metadata.tables["turn"]
flows = metadata.tables["flow"]
invocations = metadata.tables["invocation"]
replies = metadata.tables["reply"]
retained_sessions = metadata.tables["retained_session"]
