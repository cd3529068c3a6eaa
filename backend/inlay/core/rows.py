"""The rows of a conversation's log.

What `data` holds for each kind:

    user         files: {name: text}, if a program sent any
    assistant    model, usage: {input_tokens, output_tokens}, extra (opaque fields that the model wants back)
    reasoning    nothing
    tool_call    call_id, name, arguments, by: model | node | native
    tool_result  call_id, name, by, status: a CallStatus; json: true if `text` is a JSON value
    plan         entries: [{content, status, priority}]
    binding      name, value; `path` is the scope that it belongs to
    node         node, type, and agent for a subagent; `text` is the node's rendered prompt, if it has one
    turn         a TurnEnd
    notice       code; `text` is the message

An interrupted row also has cause: a Cause.
"""

from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel

Kind = Literal[
    "user", "assistant", "reasoning", "tool_call", "tool_result", "plan", "binding", "node", "turn", "notice"
]
RowState = Literal["open", "done", "interrupted"]
Cause = Literal["stop", "error", "crash"]
CallStatus = Literal["ok", "error", "denied", "superseded", "cancelled", "unknown"]
Status = Literal["running", "paused", "awaiting_tool", "completed", "cancelled", "failed"]
Outcome = Literal["done", "blocked", "limit"]


class Row(BaseModel):
    """One recorded fact. `path` is "" for the agent itself and "outer/inner" for a subagent's nodes."""

    seq: int
    turn: int
    kind: Kind
    state: RowState
    text: str
    path: str
    data: dict[str, Any]
    created_at: datetime


class Usage(BaseModel):
    input_tokens: int = 0
    output_tokens: int = 0


class TurnEnd(BaseModel):
    """The data of the row that closes a turn. Fields that do not apply are left out."""

    type: Literal["result", "cancelled", "error"]
    status: Status
    outcome: Outcome | None = None
    answer_seq: int | None = None
    code: str | None = None
    detail: str | None = None
    stopped_by: str | None = None
    """The operator's name, when someone other than the owner stopped the turn."""
    usage: Usage | None = None
    position: dict[str, Any] | None = None
    """Where the walk stood, so that a fork can start here."""


def child_path(path: str, node: str) -> str:
    return f"{path}/{node}" if path else node
