"""Changing a conversation inside a write transaction."""

import time
import uuid
from collections.abc import Callable, Iterable
from functools import cache
from importlib import import_module
from itertools import accumulate
from operator import attrgetter
from typing import Any

from sqlalchemy import Connection, Table, bindparam, delete, insert, select, update

from inlay.core.errors import NotFound
from inlay.core.options import RESPONSE_PREFIX
from inlay.core.rows import Kind, Payload, RowState, child_path
from inlay.core.text import byte_length, json_text
from inlay.store import bus, search
from inlay.store.db.bulk import insert_many
from inlay.store.db.database import run_on_driver
from inlay.store.db.prepared import Lookup, Prepared
from inlay.store.search import SEARCHED_KINDS, TITLE_SEQ
from inlay.store.tables.branches import SCOPE_BEGINS, binding_changes, segments
from inlay.store.tables.conversations import Head, bindings, chunks, conversations, rows

ROW_BYTES = 100
MANY_ROWS = 16
_ADMISSION_LOCK = 0x696E6C61
_LISTED = {"status", "title", "pinned", "archived", "unseen", "visibility"}

_LOCKED = select(conversations).where(conversations.c.key == bindparam("key")).with_for_update()
_HEAD = Prepared(_LOCKED)
# The quota's catching up leaves the revision as it is, and the fence is never taken on trust.
_MARKS = ("revision", "counted_bytes", "attempt")
_STORED_MARKS, _marks_of = Prepared(_LOCKED.with_only_columns(*conversations.c[_MARKS])), attrgetter(*_MARKS)
_CREATE = Prepared(insert(conversations).returning(conversations.c.key))
_SAVE = Prepared(update(conversations).where(conversations.c.key == bindparam("which")))
_APPEND = Prepared(insert(rows))
_CLOSE = Prepared(
    update(rows).where(rows.c.conversation == bindparam("which"), rows.c.seq == bindparam("at"))
)
_OF_ROW = chunks.c.conversation == bindparam("which"), chunks.c.seq == bindparam("at")
_CHUNKS = Prepared(select(chunks.c.text).where(*_OF_ROW).order_by(chunks.c.start))
_DROP_CHUNKS = Prepared(delete(chunks).where(*_OF_ROW))
_NOTE_CHANGE = Prepared(insert(binding_changes))
_segment = segments.c
_CHOSEN_AT = Lookup(
    select(_segment.first_seq, _segment.parent_seq).where(
        _segment.conversation == bindparam("key"), _segment.chosen
    ),
    _segment.parent_seq,
)
# With both seqs, either index finds it at once.
_FLIP = Prepared(
    update(segments)
    .where(_segment.conversation == bindparam("key"))
    .where(_segment.first_seq == bindparam("first"), _segment.parent_seq == bindparam("parent"))
    .values(chosen=~_segment.chosen)
)


@cache
def _upsert(dialect: str, table: Table, *changing: str) -> Prepared:
    """Only the dialect in use is imported."""
    adding = import_module(f"sqlalchemy.dialects.{dialect}").insert(table)
    changes = {name: adding.excluded[name] for name in changing}
    return Prepared(adding.on_conflict_do_update(index_elements=list(table.primary_key), set_=changes))


def _head_with(fields: Any) -> Head:
    """In a fraction of the time that passing 50 keywords takes."""
    head = Head.__new__(Head)
    vars(head).update(fields)
    return head


def head_from(record: Any) -> Head:
    return _head_with(zip(record._fields, record, strict=True))


def row_size(text: str, data: dict[str, Any] | None) -> int:
    """What a row counts for in its owner's quota."""
    return ROW_BYTES + byte_length(text) + (byte_length(json_text(data)) if data else 0)


def no_such_conversation() -> NotFound:
    return NotFound("There is no such conversation. It may have been deleted.")


class Transaction:
    """One write's view of a group commit. If the write raises, all that it did is undone."""

    def __init__(self, connection: Connection, enqueue: Callable[["ConversationLog"], None]) -> None:
        self.connection = connection
        self.enqueue = enqueue
        self.now = time.time()
        self.topics: set[str] = set()
        self.after_commit: list[Callable[[], object]] = []
        """Called on the event loop once the commit is durable."""
        self.asking_for_room: set[int] = set()
        """Users whose quota must hold what this write adds, or it is refused."""
        self._logs: dict[int, ConversationLog] = {}

    @property
    def logs(self) -> Iterable["ConversationLog"]:
        return self._logs.values()

    def log(self, key: int, known: Head | None = None) -> "ConversationLog":
        """Lock and load a conversation. Changes to it are saved when the write ends.

        `known` is its head as an earlier write committed it, and is not read again unless it has changed.
        """
        if key not in self._logs:
            if known and _STORED_MARKS.first(self.connection, key=key) == _marks_of(known):
                head = _head_with(vars(known))
            elif record := _HEAD.first(self.connection, key=key):
                head = head_from(record)
            else:
                raise no_such_conversation()
            self._logs[key] = self._open(head)
        return self._logs[key]

    def create(self, user_id: int, agent: str, version: int, **fields: Any) -> "ConversationLog":
        """A new conversation with no rows. `fields` are Head's."""
        fields = {"id": str(uuid.uuid4()), "created_at": self.now, "updated_at": self.now, **fields}
        head = Head(user_id=user_id, agent=agent, version=version, **fields)
        head.key = _CREATE.scalar(self.connection, **(vars(head) if head.key else head.without_key()))
        log = self._logs[head.key] = self._open(head)
        log.index(TITLE_SEQ, head.title)
        self.asking_for_room.add(user_id)
        return log

    def _open(self, head: Head) -> "ConversationLog":
        return ConversationLog(self, head)

    def serialize(self) -> None:
        """Keep other processes' checks out until the commit. SQLite has only one writer anyway."""
        if self.connection.dialect.name == "postgresql":
            run_on_driver(self.connection, f"SELECT pg_advisory_xact_lock({_ADMISSION_LOCK})")

    def upsert(self, table: Table, **values: Any) -> None:
        _upsert(self.connection.dialect.name, table, *values).run(self.connection, values)

    def finish(self) -> None:
        for log in self._logs.values():
            log.save()


class ConversationLog:
    """A locked conversation: change `head`, append and close rows."""

    def __init__(self, transaction: Transaction, head: Head) -> None:
        self.transaction = transaction
        self.connection = transaction.connection
        self.head = head
        self.as_loaded = dict(vars(head))
        self.streamed_bytes = 0
        """The size of the open rows, which a turn sets now and then to have the quota checked."""
        self._saved = dict(self.as_loaded)
        self._new_rows: list[dict[str, Any]] = []
        self._new_bindings: dict[tuple[str, str], int] = {}
        self._binding_changes: list[dict[str, Any]] = []
        self._searchable: list[tuple[int, str]] = []

    def append(self, payload: Payload, text: str = "", *, path: str = "") -> int:
        """Add a closed row and return its seq. Its text must be sanitized already."""
        return self.append_stored(payload.kind, text, path=path, data=payload.stored())

    def append_stored(
        self,
        kind: Kind,
        text: str = "",
        *,
        path: str = "",
        data: dict[str, Any] | None = None,
        state: RowState = "done",
        turn: int | None = None,
        created_at: float | None = None,
    ) -> int:
        """Like `append`, for data that a payload has checked before."""
        head = self.head
        seq = head.last_seq + 1
        if head.tip_seq is not None:
            self.add_segments({seq: head.tip_seq})
            head.tip_seq = seq
        head.last_seq = seq
        self._new_rows.append(
            {
                "conversation": head.key,
                "seq": seq,
                "turn": head.turn if turn is None else turn,
                "kind": kind,
                "state": state,
                "path": path,
                "data": data or None,
                "created_at": self.transaction.now if created_at is None else created_at,
                "text": text,
            }
        )
        if state == "open":
            head.open_seqs = [*head.open_seqs, seq]
        elif kind in SEARCHED_KINDS:
            self.index(seq, text)
        elif kind == "binding" and data:
            self._new_bindings[path, data["name"]] = seq
            if data["name"] != SCOPE_BEGINS:
                self._note_change(path, data["name"])
        elif kind == "node" and data and data["type"] == "subagent":
            self._forget_scope(child_path(path, data["node"]))
        return seq

    def add_segments(self, parents: dict[int, int]) -> None:
        """Give rows a parent each. The newest child of a row becomes the way that is taken from it."""
        parents = {first: parent for first, parent in sorted(parents.items()) if parent != first - 1}
        if not parents:
            return
        key, newest = self.head.key, {parent: first for first, parent in parents.items()}
        self.flip_chosen(dict(_CHOSEN_AT.all(self.connection, newest, key=key)))
        added = (
            {"conversation": key, "first_seq": first, "parent_seq": parent, "chosen": newest[parent] == first}
            for first, parent in parents.items()
        )
        _upsert(self.connection.dialect.name, segments, "chosen").run(self.connection, *added)

    def flip_chosen(self, parents: dict[int, int]) -> None:
        which = [
            {"key": self.head.key, "first": first, "parent": parent} for first, parent in parents.items()
        ]
        if which:
            _FLIP.run(self.connection, *which)

    def point(self, pointers: dict[tuple[str, str], int]) -> None:
        """Make earlier rows the current bindings of these paths and names."""
        self._new_bindings.update(pointers)

    def close(
        self,
        seq: int,
        kind: Kind,
        text: str,
        state: RowState,
        data: dict[str, Any] | None,
        opened_with: dict[str, Any] | None,
    ) -> None:
        self._write_rows()
        which = {"which": self.head.key, "at": seq}
        if (self.head.exchange or "").startswith(RESPONSE_PREFIX):
            lengths = (len(piece) for (piece,) in _CHUNKS.all(self.connection, **which))
            data = {**(data or {}), "piece_ends": list(accumulate(lengths))}
        _CLOSE.run(self.connection, {**which, "text": text, "state": state, "data": data or None})
        _DROP_CHUNKS.run(self.connection, which)
        self.head.stored_bytes += row_size(text, data) - row_size("", opened_with)
        self.head.open_seqs = [each for each in self.head.open_seqs if each != seq]
        if kind in SEARCHED_KINDS:
            self.index(seq, text)

    def rename(self, title: str | None) -> None:
        if self.head.title:
            self.save()
            self.unindex([(TITLE_SEQ, self.head.title)])
        self.head.title = title
        self.index(TITLE_SEQ, title)

    def index(self, seq: int, text: str | None) -> None:
        if text:
            self._searchable.append((seq, text))

    def unindex(self, entries: Iterable[tuple[int, str]]) -> None:
        if indexed := [(seq, text) for seq, text in entries if text]:
            search.remove(self.connection, self.head.user_id, self.head.key, indexed)

    def signal(self) -> None:
        """Wake the conversation's job, wherever it runs."""
        self.transaction.topics.add(bus.control_topic(self.head.key))

    def save(self) -> None:
        """Write what is pending. Call it before querying what this write has changed."""
        head = self.head
        self._write_rows()
        if self._searchable:
            search.add(self.connection, head.user_id, head.key, self._searchable)
            self._searchable = []
        if head.visibility == "erasing":
            head.stored_bytes = 0
        if head.counted_bytes is None and head.stored_bytes != self._saved["stored_bytes"]:
            head.counted_bytes = self._saved["stored_bytes"]
        changed = {name: value for name, value in vars(head).items() if value != self._saved[name]}
        if not changed:
            return
        head.revision = changed["revision"] = head.revision + 1
        _SAVE.run(self.connection, {"which": head.key, **changed})
        self._saved.update(changed)
        topics = self.transaction.topics
        topics.add(bus.log_topic(head.key))
        if changed.keys() & {"status", "turn", "invocation_id", "visibility", "held"}:
            topics.add(bus.head_topic(head.key))
        if changed.keys() & _LISTED or (head.held and "calls" in changed):
            topics.add(bus.history_topic(head.user_id))

    def _write_rows(self) -> None:
        if len(self._new_rows) >= MANY_ROWS:
            insert_many(self.connection, rows, self._new_rows)
        elif self._new_rows:
            _APPEND.run(self.connection, *self._new_rows)
        if self._new_rows:
            self.head.stored_bytes += sum(row_size(row["text"], row["data"]) for row in self._new_rows)
            self._new_rows = []
        if self._new_bindings:
            _upsert(self.connection.dialect.name, bindings, "seq").run(
                self.connection,
                *[
                    {"conversation": self.head.key, "path": path, "name": name, "seq": seq}
                    for (path, name), seq in self._new_bindings.items()
                ],
            )
            self._new_bindings = {}
        if self._binding_changes:
            _NOTE_CHANGE.run(self.connection, *self._binding_changes)
            self._binding_changes = []

    def _note_change(self, path: str, name: str) -> None:
        change = {"conversation": self.head.key, "path": path, "name": name, "seq": self.head.last_seq}
        self._binding_changes.append(change)

    def _forget_scope(self, path: str) -> None:
        """A subagent begins with no bindings, whatever its previous run left."""
        self._note_change(path, SCOPE_BEGINS)
        self._write_rows()
        inside = (bindings.c.path == path) | bindings.c.path.startswith(path + "/", autoescape=True)
        self.connection.execute(delete(bindings).where(bindings.c.conversation == self.head.key, inside))
