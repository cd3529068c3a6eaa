"""Inlay's own JSON: each conversation as the API gives it, with all of its rows.

Anyone can write such a file, so each row must have the shape that the rest of the product relies on.
"""

import base64
from typing import Annotated, Any

from pydantic import Base64Bytes, BaseModel, Field, ValidationError
from pydantic_core import to_json

from inlay.core.arrivals import FilePiece, NewRow, own_key
from inlay.core.calls import UNANSWERED, UnknownEffect, is_native
from inlay.core.conversations import Conversation, Origin
from inlay.core.errors import Invalid
from inlay.core.position import Position
from inlay.core.ratings import NewRating
from inlay.core.requests import MAX_NUMBER, Name, Number
from inlay.core.rows import PAYLOADS, Kind, Label, Row, RowState, Status, TurnEnd
from inlay.core.text import json_text
from inlay.core.transfer import Moment
from inlay.core.turns import UNSETTLED
from inlay.formats.transcript import Transcript, listed, located, read_each

NOT_RUN = "Not run: it was still waiting when the conversation was exported."
MOST_UNKNOWN_EFFECTS = 1000
LARGEST_PIECE = 1024 * 1024
CLOSING = b"\n]}\n"
_LIVE_FIELDS = {"stopping", "activity", "invocation_id", "session", "hit"}


def opening(*, branched: bool) -> bytes:
    """A reader of version 1 would take a tree's rows for one thread, so only then is the version 2."""
    return b'{"inlay_export":%d,"conversations":[' % (1 + branched)


def heading(conversation: Conversation, source: str | None, unstarted_calls: list[str] | None) -> bytes:
    """A conversation up to its first row."""
    more: dict[str, Any] = {"source": source or own_key(conversation.id)}
    more |= {} if unstarted_calls is None else {"unstarted_calls": unstarted_calls}
    fields = conversation.model_dump(mode="json", exclude=_LIVE_FIELDS) | more
    return b'\n%s,"rows":[' % json_text(fields).encode().removesuffix(b"}")


def written(rows: list[Row], parents: dict[int, int], ratings: dict[int, dict[str, str]]) -> bytes:
    def line(row: Row) -> bytes:
        link = b'"parent_seq":%d,' % parents[row.seq] if row.seq in parents else b""
        link += b'"rating":%s,' % to_json(ratings[row.seq]) if row.seq in ratings else b""
        return b"%s\n {%s%s" % (b"," * (row.seq > 1), link, to_json(row, inf_nan_mode="null")[1:])

    return b"".join(map(line, rows))


def written_piece(piece: FilePiece, *, first: bool) -> bytes:
    """After the rows, in their place as the conversation's last list."""
    fields = {**piece._asdict(), "data": base64.b64encode(piece.data).decode()}
    return (b'],"file_pieces":[\n ' if first else b",\n ") + to_json(fields)


class _Conversation(BaseModel):
    id: str
    agent: Name
    version: Annotated[int, Field(ge=-MAX_NUMBER, le=MAX_NUMBER)]
    model: Annotated[Label, Field(max_length=200)] | None = None
    title: str | None = None
    status: Status
    created_at: Moment
    updated_at: Moment
    pinned: bool = False
    archived: bool = False
    unseen: bool = False
    origin: Origin | None = None
    tip_seq: Number | None = None
    source: Annotated[str, Field(max_length=80, pattern=r"^[\w:-]+$")] | None = None
    """What it was first imported as, or else its own id. It tells a copy from a new conversation."""
    unstarted_calls: set[str] | None = None


class _Row(BaseModel):
    seq: Number
    parent_seq: Number | None = None
    turn: Annotated[int, Field(ge=0, le=MAX_NUMBER // 2)]
    kind: Kind
    state: RowState
    text: str
    path: Annotated[Label, Field(max_length=500)] = ""
    data: dict[str, Any] = {}
    created_at: Moment
    rating: NewRating | None = None


class _Piece(BaseModel):
    id: Annotated[str, Field(min_length=16, max_length=64)]
    name: Annotated[Label, Field(max_length=500)]
    media_type: Annotated[str, Field(pattern=r"^[ -~]{1,200}$")]
    data: Annotated[Base64Bytes, Field(max_length=LARGEST_PIECE)]


def read(record: dict[str, Any], transcript: Transcript) -> None:
    conversation, arrival = _Conversation.model_validate(record), transcript.arrival
    arrival.source_id, arrival.keys = conversation.id, [conversation.source] if conversation.source else []
    transcript.describe(conversation.title, conversation.created_at, conversation.updated_at)
    arrival.agent, arrival.version = conversation.agent, conversation.version
    arrival.model = conversation.model
    arrival.pinned, arrival.archived = conversation.pinned, conversation.archived
    arrival.unseen, arrival.origin = conversation.unseen, conversation.origin
    # A turn that was under way does not go on, so nothing in a file can be approved or run.
    arrival.status = "cancelled" if conversation.status in UNSETTLED else conversation.status
    rows = _Rows(transcript)
    read_each(enumerate(listed(record["rows"], "rows"), 1), "Row", rows.add)

    def add_piece(given: Any) -> None:
        piece = FilePiece(**vars(_Piece.model_validate(given)))
        transcript.file_pieces.append(piece, len(piece.data))

    read_each(enumerate(listed(record.get("file_pieces", []), "file_pieces"), 1), "File piece", add_piece)
    if conversation.status in UNSETTLED:
        arrival.settled_rows = rows.last_turn_began
    arrival.tip = conversation.tip_seq or 0
    if arrival.tip > len(transcript.rows):
        raise Invalid("tip_seq: there is no such row.")
    for call_id, call in list(rows.unanswered.items()):
        unstarted = conversation.unstarted_calls
        has_waited = conversation.status == "awaiting_tool" if unstarted is None else call_id in unstarted
        rows.append(_closing(call, has_waited, conversation.updated_at.timestamp()), len(transcript.rows))
    # The first release's exports do not say what a conversation came as. Its own replies name a model.
    replies = (row for row in transcript.rows if row.kind == "assistant")
    if not conversation.source and (first := next(replies, None)) and not first.data.get("model"):
        arrival.keys = [arrival.key_by_date]
    if conversation.title is None:
        arrival.title = None


class _Rows:
    """A model refuses a history in which a call has no result, or a result no call, on any branch."""

    def __init__(self, transcript: Transcript) -> None:
        self._transcript = transcript
        self.unanswered: dict[str, NewRow] = {}
        self._within_calls: set[int] = set()
        self.last_turn_began = 0
        """The last row that the last turn cannot have changed since."""

    def add(self, given: Any) -> None:
        row, before = _Row.model_validate(given), self._transcript
        parent = row.seq - 1 if row.parent_seq is None else row.parent_seq
        if parent >= row.seq > 0:
            raise Invalid("parent_seq: it is not that of an earlier row.")
        if parent != row.seq - 1 and (self.unanswered or parent in self._within_calls):
            raise Invalid("parent_seq: a tool call before it has no result.")
        if row.kind == "user" or (before.last_row and row.turn > before.last_row.turn):
            self.last_turn_began = row.seq - (row.kind != "user")
        self.append(_checked(row, before), parent)

    def append(self, row: NewRow, parent: int) -> None:
        if row.kind == "tool_call" and self.unanswered.setdefault(row.data["call_id"], row) is not row:
            raise Invalid("data: call_id: another call that has no result yet has the same id.")
        if row.kind == "tool_result":
            self._answer(row)
        if self.unanswered and row.kind in ("user", "turn"):
            raise Invalid("A tool call before it has no result.")
        seq = self._transcript.append(row, parent)
        if self.unanswered:
            self._within_calls.add(seq)

    def _answer(self, result: NewRow) -> None:
        call = self.unanswered.pop(result.data["call_id"], None)
        if call is None or (call.path, call.data["by"]) != (result.path, result.data["by"]):
            raise Invalid("It is the result of no call.")
        if result.data["status"] == "unknown" and not is_native(call.data["by"]):
            effects = self._transcript.arrival.unknown_effects
            effects.append(UnknownEffect.of(call.data["name"][:200], call.data["arguments"]).model_dump())
            del effects[:-MOST_UNKNOWN_EFFECTS]


def _checked(row: _Row, before: Transcript) -> NewRow:
    if row.seq != len(before.rows) + 1:
        raise Invalid(f"seq: it is {row.seq}, so a row is missing or out of order.")
    if before.last_row and row.turn < before.last_row.turn:
        raise Invalid("turn: it is lower than that of the row before.")
    if row.kind == "user":
        before.check_message(row.text)
    if row.rating and row.kind != "assistant":
        raise Invalid("rating: only a reply can have one.")
    try:
        payload = PAYLOADS[row.kind].model_validate(row.data, strict=True)
        if isinstance(payload, TurnEnd):
            Position.model_validate(payload.position or {}, strict=True)
    except ValidationError as error:
        raise located("data", error) from None
    if row.state == "open":
        row.state, row.data["cause"] = "interrupted", "stop"
    at = row.created_at.timestamp()
    return NewRow(row.turn, row.kind, row.state, row.text, row.path, row.data, at, row.rating)


def _closing(call: NewRow, has_waited: bool, at: float) -> NewRow:
    status, text = ("cancelled", NOT_RUN) if has_waited else ("unknown", UNANSWERED["unknown"])
    data = {name: call.data[name] for name in ("call_id", "name", "by")} | {"status": status}
    return call._replace(kind="tool_result", text=text, data=data, created_at=at)
