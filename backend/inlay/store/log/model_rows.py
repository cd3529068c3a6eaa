"""Reading the rows that a model sees: on the shown branch, and no further than it asks."""

from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

from sqlalchemy import Connection, bindparam, or_, select

from inlay.core.position import Frame
from inlay.store.db.prepared import Prepared
from inlay.store.log import reading
from inlay.store.log.path import Path
from inlay.store.log.scan import Scan
from inlay.store.tables.conversations import rows


class HistoryRow(NamedTuple):
    seq: int
    kind: str
    state: str
    text: str
    data: Any


_COLUMNS = [rows.c[name] for name in HistoryRow._fields]
_ONE = Prepared(
    select(*_COLUMNS).where(rows.c.conversation == bindparam("key"), rows.c.seq == bindparam("seq"))
)
_SAID = or_(
    rows.c.kind == "assistant",
    rows.c.kind == "tool_call",
    rows.c.kind == "tool_result",
    (rows.c.kind == "node") & (rows.c.text != ""),
)
_HISTORY = Scan(
    _COLUMNS,
    (rows.c.kind == "user")
    | (_SAID & (rows.c.path == bindparam("scope")) & (rows.c.seq > bindparam("start"))),
)
_SUMMARIES = Scan(_COLUMNS, rows.c.kind == "summary", rows.c.path == bindparam("scope"))


def _between(
    connection: Connection,
    key: int,
    frame: Frame,
    floor: int,
    last: int,
    tip: int | None = None,
    straight: bool = False,
    *,
    forward: bool,
) -> Iterator[HistoryRow]:
    if straight:
        path = Path(connection, key, last, straight=True)
    else:
        path = Path.shown_by_key(connection, key) if tip is None else Path(connection, key, tip)
    first = max(floor, frame.message_seq)
    for record in _HISTORY.along(path, first, last, forward=forward, scope=frame.path, start=frame.start_seq):
        yield tuple.__new__(HistoryRow, record[:-1])


newest_first = partial(_between, forward=False)
oldest_first = partial(_between, forward=True)


def summaries_elsewhere(connection: Connection, key: int, scope: str, first: int) -> Iterator[HistoryRow]:
    """Those that this server has written on branches that are not shown, oldest first."""
    head = reading.head_of(connection, key)
    shown, everything = Path.shown(connection, head), Path(connection, key, head.last_seq, straight=True)
    if not shown.straight:
        found = _SUMMARIES.along(everything, max(first, head.imported_seq + 1), forward=True, scope=scope)
        yield from (HistoryRow(*each[:-1]) for each in found if not shown.holds(each.seq))


def is_shown(connection: Connection, key: int, seq: int) -> bool:
    return Path.shown_by_key(connection, key).holds(seq)


def one(connection: Connection, key: int, seq: int) -> HistoryRow | None:
    return _ONE.first(connection, key=key, seq=seq)
