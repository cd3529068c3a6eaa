"""Queries about one conversation. None costs more as the conversation grows."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from functools import cache
from itertools import chain, islice
from typing import Any, NamedTuple

import msgspec
from pydantic import TypeAdapter
from pydantic_core import to_json
from sqlalchemy import (
    BigInteger,
    ColumnElement,
    Connection,
    Integer,
    Text,
    bindparam,
    cast,
    column,
    literal,
    not_,
    or_,
    select,
    text,
    type_coerce,
)

from inlay.core.calls import OpenCall
from inlay.core.conversations import WINDOW_BYTES, WINDOW_ROWS, Conversation, PendingTool, Snapshot, State
from inlay.core.errors import Invalid
from inlay.core.progress import LIFECYCLE_KINDS, count_that_matter, progress_of
from inlay.core.rows import Kind, OptionsData, Row
from inlay.core.text import json_text
from inlay.core.withholding import withhold
from inlay.store.db.prepared import Prepared, among
from inlay.store.log import bindings
from inlay.store.log.bindings import Scopes
from inlay.store.log.conversation import head_from
from inlay.store.log.path import Path
from inlay.store.log.scan import PIECE_BYTES, Scan
from inlay.store.tables.accounts import users
from inlay.store.tables.conversations import Head, chunks, conversations, rows

TextFrom = tuple[int, int, int]
"""A conversation, one of its open rows, and the character to start from."""
LONG_ROW = 4096
"""A longer row is measured as JSON, in which a control character takes six bytes."""
FREE_STEPS = 5000
"""A reader is shown nothing of a `step` row, so this many of them do not count toward a window's limit."""

_ROWS = TypeAdapter(list[Row])
_ROW_FIELDS = ("seq", "turn", "kind", "state", "text", "path", "data", "created_at")
_TEXT = Prepared(
    select(rows.c.text).where(rows.c.conversation == bindparam("key"), rows.c.seq == bindparam("seq"))
)


def _of_kind(kinds: Collection[str]) -> ColumnElement[bool]:
    return or_(*(rows.c.kind == kind for kind in kinds))


@cache
def _scan(kinds: tuple[Kind, ...] = (), in_scope: bool = False) -> Scan:
    conditions = [_of_kind(kinds)] if kinds else []
    conditions += [rows.c.path == bindparam("scope")] if in_scope else []
    return Scan([rows.c[name] for name in _ROW_FIELDS], *conditions)


_OF_CALL = Scan(
    [rows.c[name] for name in _ROW_FIELDS],
    rows.c.kind == bindparam("wanted"),
    type_coerce(rows.c.data, Text).contains(bindparam("mark", type_=Text)),
)
_LIFECYCLE = Scan([rows.c.seq, rows.c.kind, rows.c.turn, rows.c.path, rows.c.data], _of_kind(LIFECYCLE_KINDS))
_USER_NAME = Prepared(select(users.c.name).where(users.c.id == bindparam("id")))
_SHOWN = Prepared(
    select(conversations).where(conversations.c.id == bindparam("id"), conversations.c.visibility == "shown")
)
_AMONG = among(conversations.c.key, "keys")
_HEADS = Prepared(select(conversations).where(_AMONG))
_KEYS = 2**31
_MARK = cast(conversations.c.revision, BigInteger) * literal(_KEYS, BigInteger) + conversations.c.key
_CHANGED = Prepared(select(conversations).where(_AMONG, not_(among(_MARK, "marks"))))


def _open_text_query(sql: str) -> Prepared:
    columns = chunks.c.conversation, chunks.c.seq, column("wanted_start", Integer), chunks.c.text
    return Prepared(text(f"{sql} ORDER BY c.start").columns(*columns))


# CROSS JOIN makes SQLite look up chunks for each wish rather than scan them, and OFFSET makes PostgreSQL.
_OPEN_TEXT = {
    "sqlite": _open_text_query(
        "SELECT c.conversation, c.seq, json_extract(w.value, '$[2]') AS wanted_start, c.text"
        " FROM json_each(:wanted) AS w CROSS JOIN chunk AS c"
        " WHERE c.conversation = json_extract(w.value, '$[0]') AND c.seq = json_extract(w.value, '$[1]')"
        " AND c.start >= json_extract(w.value, '$[2]')"
    ),
    "postgresql": _open_text_query(
        "SELECT c.conversation, c.seq, CAST(w ->> 2 AS int) AS wanted_start, c.text"
        " FROM json_array_elements(CAST(:wanted AS json)) AS w, LATERAL (SELECT * FROM chunk"
        " WHERE conversation = CAST(w ->> 0 AS int) AND seq = CAST(w ->> 1 AS int)"
        " AND start >= CAST(w ->> 2 AS int) OFFSET 0) AS c"
    ),
}


class Window(NamedTuple):
    before_seq: int | None = None
    after_seq: int | None = None
    limit: int = WINDOW_ROWS
    branch: int | None = None
    """A row whose branch to read, in place of the shown one."""

    @property
    def is_anchored(self) -> bool:
        """Reaching an anchor takes a look-up for each segment after it."""
        return (self.before_seq, self.after_seq, self.branch) != (None, None, None)


class PlainSnapshot(Snapshot):
    """For sending. Making models of its rows, and JSON of those, would take longer than reading them."""

    rows: list[dict[str, Any]]  # pyright: ignore[reportIncompatibleVariableOverride]

    def encoded(self) -> bytes:
        """msgspec takes a fifth of Pydantic's time for the rows."""
        rest = to_json(self, exclude={"rows"}, inf_nan_mode="null")
        return b'%b,"rows":%b}' % (rest[:-1], msgspec.json.encode(self.rows))


def shown_head(connection: Connection, conversation_id: str) -> Head | None:
    record = _SHOWN.first(connection, id=conversation_id)
    return None if record is None else head_from(record)


def heads(connection: Connection, keys: Collection[int]) -> dict[int, Head]:
    if not keys:
        return {}
    return {each.key: head_from(each) for each in _HEADS.all(connection, keys=list(keys))}


def head_of(connection: Connection, key: int) -> Head:
    return heads(connection, [key])[key]


def changed_heads(connection: Connection, known: dict[int, int]) -> dict[int, Head]:
    """The heads whose revision is no longer the known one."""
    marks = [revision * _KEYS + key for key, revision in known.items()]
    return {each.key: head_from(each) for each in _CHANGED.all(connection, keys=list(known), marks=marks)}


def open_pieces(connection: Connection, wanted: Collection[TextFrom]) -> dict[TextFrom, list[str]]:
    """The text of many open rows as it was committed, in one query. Those with nothing new are left out."""
    pieces: dict[TextFrom, list[str]] = {}
    if wanted:
        query = _OPEN_TEXT[connection.dialect.name]
        for key, seq, start, piece in query.all(connection, wanted=json_text(list(wanted))):
            pieces.setdefault((key, seq, start), []).append(piece)
    return pieces


def open_text(connection: Connection, wanted: Collection[TextFrom]) -> dict[TextFrom, str]:
    return {which: "".join(each) for which, each in open_pieces(connection, wanted).items()}


def _fields_from(connection: Connection, key: int, found: Sequence[Any]) -> list[dict[str, Any]]:
    """Those of a Row, for each record."""
    so_far = open_text(connection, [(key, each.seq, 0) for each in found if each.state == "open"])
    return [
        {
            "seq": seq,
            "turn": turn,
            "kind": kind,
            "state": state,
            "text": so_far.get((key, seq, 0), "") if state == "open" else text,
            "path": path,
            "data": data or {},
            "created_at": datetime.fromtimestamp(at, UTC),
        }
        for seq, turn, kind, state, text, path, data, at, _ in found
    ]


def _rows_from(connection: Connection, key: int, found: Sequence[Any]) -> list[Row]:
    return _ROWS.validate_python(_fields_from(connection, key, found))


def rows_of(
    path: Path,
    first: int = 1,
    last: int | None = None,
    *,
    kinds: tuple[Kind, ...] = (),
    scope: str | None = None,
    forward: bool = False,
) -> Iterator[Row]:
    """The rows of a path, newest first unless `forward`, read as they are taken. `scope` is a row's path."""
    scan = _scan(kinds, scope is not None)
    for record in scan.along(path, first, last, forward=forward, stretch=16, scope=scope):
        yield from _rows_from(path.connection, path.key, [record])


def _records(
    path: Path, first: int, last: int, *, forward: bool, limit: int, room: int, free_steps: int = 0
) -> list[Any]:
    """In order: the oldest rows between two seqs, or else the newest. The last one taken may pass `room`."""
    found = []
    for record in _scan().along(path, first, last, forward=forward, stretch=limit, room=room):
        found.append(record)
        room -= record.size if record.size < LONG_ROW else max(record.size, len(to_json(record.text)))
        if free_steps and record.kind == "step":
            free_steps, limit = free_steps - 1, limit + 1
        if room <= 0 or len(found) == limit:
            break
    return found if forward else found[::-1]


def page(path: Path, first: int, last: int, *, forward: bool, limit: int, room: int) -> list[Row]:
    found = _records(path, first, last, forward=forward, limit=limit, room=room)
    return _rows_from(path.connection, path.key, found)


def page_to_send(path: Path, first: int, last: int, *, limit: int, room: int) -> list[dict[str, Any]]:
    """The fields of the oldest rows, as their owner may see them."""
    found = _records(path, first, last, forward=True, limit=limit, room=room)
    return withhold(_fields_from(path.connection, path.key, found))


def rows_between(connection: Connection, key: int, first: int, last: int) -> list[Row]:
    """By seq, on whatever branch. It stops short when it has read a piece's worth of bytes."""
    everything = Path(connection, key, last, straight=True)
    return page(everything, first, last, forward=True, limit=max(last - first + 1, 1), room=PIECE_BYTES)


def row_at(connection: Connection, head: Head, seq: int, field: str = "seq") -> Row:
    """The row that a request names in `field`."""
    if not 1 <= seq <= head.last_seq:
        raise Invalid(f"{field}: the conversation has no row {seq}.")
    return rows_between(connection, head.key, seq, seq)[0]


def row_of_call(connection: Connection, key: int, kind: Kind, call_id: str) -> Row | None:
    """The `tool_call` or `tool_result` row of a recent call whose id is letters and digits."""
    found = _OF_CALL.along(Path.shown_by_key(connection, key), wanted=kind, mark=f'"call_id":"{call_id}"')
    return next(iter(_rows_from(connection, key, list(islice(found, 1)))), None)


def closing_row(connection: Connection, key: int) -> Row | None:
    return next(rows_of(Path.shown_by_key(connection, key), kinds=("turn",)), None)


def row_text(connection: Connection, key: int, seq: int) -> str:
    return _TEXT.scalar(connection, key=key, seq=seq) or ""


def options_at(connection: Connection, key: int, seq: int) -> OptionsData:
    return OptionsData.model_validate(rows_between(connection, key, seq, seq)[0].data if seq else {})


def user_name(connection: Connection, user_id: int) -> str:
    return _USER_NAME.scalar(connection, id=user_id)


def scopes(connection: Connection, key: int) -> Scopes:
    return bindings.current_values(connection, key)


def pending_calls(head: Head) -> list[OpenCall]:
    """The calls that a client may answer now."""
    if head.status != "awaiting_tool" and not head.held:
        return []
    return [call for call in map(OpenCall.model_validate, head.calls) if call.waiting]


def conversation_of(head: Head) -> Conversation:
    pending = pending_calls(head)
    derived = {
        "stopping": head.stop is not None,
        "waiting": bool(pending),
        "waiting_for_others": bool(pending) and all(call.approvers for call in pending),
    }
    return Conversation.model_validate(vars(head) | derived)


def newest_lifecycle(path: Path, known: Sequence[Any] = ()) -> list[Any]:
    """In order: the rows of the newest window that progress depends on.

    `known` is what this gave for an earlier tip of the path. Only the rows after those are read.
    """
    first, room, found = path.seq_back(WINDOW_ROWS), WINDOW_BYTES, []
    new = _LIFECYCLE.along(path, max(first, known[-1].seq + 1) if known else first, stretch=WINDOW_ROWS)
    for record in chain(new, reversed(known)):
        if record.seq < first or room <= 0:
            break
        found.append(record)
        room -= record.size
    return found[: count_that_matter(found)][::-1]


def state(head: Head, values: Scopes, lifecycle: Sequence[Any]) -> State:
    """Progress comes from `lifecycle`, which may hold other kinds of row too."""
    outputs = {scope: each for scope, each in values.items() if scope}
    return State.model_construct(
        conversation=conversation_of(head),
        bindings=values.get("", {}),
        subagent_outputs=outputs,
        pending_tools=[
            PendingTool.model_validate({**vars(call), "needs": call.state}) for call in pending_calls(head)
        ],
        progress=progress_of(lifecycle, head.status, outputs),
    )


def snapshot(connection: Connection, head: Head, window: Window) -> PlainSnapshot:
    """`after_seq` alone, or with `before_seq`, reads forward; otherwise the window ends at its newest row."""
    path = Path.shown(connection, head)
    cursor = path.before(min(head.open_seqs)) if head.open_seqs else path.tip
    if window.branch is not None:
        path = Path.through(connection, head, row_at(connection, head, window.branch, "branch").seq)
    if is_shown := path.tip == head.tip:
        values = scopes(connection, head.key)
    else:
        head = replace(head, tip_seq=path.tip, calls=[])
        values = bindings.values(connection, head.key, bindings.at_tip(path))
    first = (window.after_seq or 0) + 1
    last = path.tip if window.before_seq is None else min(path.tip, window.before_seq - 1)
    forward = window.after_seq is not None
    found = _records(
        path, first, last, forward=forward, limit=window.limit, room=WINDOW_BYTES, free_steps=FREE_STEPS
    )
    seqs = [row.seq for row in found]
    first, last = (seqs[0], seqs[-1]) if seqs else (first, max(last, 0))
    # A branch that has just begun has no row yet.
    coming = [head.last_seq + 1] if is_shown and seqs and last == path.tip else []
    return PlainSnapshot.model_construct(
        **vars(state(head, values, found[-window.limit :])),
        rows=_fields_from(connection, head.key, found),
        branches=path.branch_points(seqs + coming),
        cursor=cursor,
        shown=is_shown,
        has_earlier=path.before(first) > 0,
        has_later=last < path.tip,
    )
