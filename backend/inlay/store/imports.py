"""Storing imported conversations. No function here takes long, so that live replies never wait."""

import re
import uuid
from collections.abc import Collection
from typing import Any, NamedTuple

from sqlalchemy import Connection, bindparam, select

from inlay.core.arrivals import Arrival, NewRow, Outline
from inlay.core.position import Position
from inlay.core.search_terms import Document, is_long, terms_of
from inlay.core.turns import UNSETTLED
from inlay.store import bus, quota, ratings, search
from inlay.store.db.bulk import insert_many
from inlay.store.db.prepared import Lookup
from inlay.store.log import branching, lifecycle, reading
from inlay.store.log.conversation import ConversationLog, Transaction, head_from, row_size
from inlay.store.search import TITLE_SEQ
from inlay.store.tables.conversations import Head, conversations, rows

_ID = re.compile(r"[0-9a-f-]{36}")
_BLANK_HEAD = Head(id="", user_id=0, agent="", version=0, created_at=0, updated_at=0).without_key()
_head = conversations.c
# Further conditions stay out of the queries, where they could draw them to the history's index.
_BY_ID = Lookup(select(conversations), _head.id)
_BY_IMPORT_KEY = Lookup(
    select(conversations).where(_head.user_id == bindparam("user"), _head.import_key.is_not(None)),
    _head.import_key,
)
_KEYS = Lookup(select(_head.key, _head.id), _head.id)
_ROWS_PER_READ = 500


class New(NamedTuple):
    arrival: Arrival
    key: str | None
    fields: dict[str, Any]
    """Those of Head's that only this server can tell, such as the agent."""

    def head_fields(self) -> dict[str, Any]:
        names = (
            "title",
            "pinned",
            "archived",
            "unseen",
            "created_at",
            "updated_at",
            "status",
            "unknown_effects",
        )
        given = {name: getattr(self.arrival, name) for name in names}
        position = _position(self.arrival.last_question).stored()
        return {**given, **self.fields, "import_key": self.key, "position": position}


class Made(NamedTuple):
    key: int
    id: str


def _position(last_question: int) -> Position:
    """Whatever a file says, the next walk starts at the entry, as if its last message had just been sent."""
    return Position(message_seq=last_question, unread=last_question > 0)


def by_import_key(connection: Connection, user_id: int, keys: Collection[str]) -> dict[str, Head]:
    found = map(head_from, _BY_IMPORT_KEY.all(connection, set(keys), user=user_id))
    return {each.import_key or "": each for each in found if each.visibility == "shown"}


def by_id(connection: Connection, user_id: int, ids: Collection[str]) -> dict[str, Head]:
    found = map(head_from, _BY_ID.all(connection, {each for each in ids if _ID.fullmatch(each)}))
    return {each.id: each for each in found if (each.user_id, each.visibility) == (user_id, "shown")}


def trace(connection: Connection, head: Head, parents: dict[int, int], outline: Outline) -> bool:
    """Add the next few stored rows to a conversation's outline. False once it has them all."""
    last = min(len(outline) + _ROWS_PER_READ, head.last_seq)
    found = reading.rows_between(connection, head.key, len(outline) + 1, last)
    for row in found:
        if row.seq == len(outline) + 1:  # A repeated read may find it there already.
            outline.add(row.kind, row.text, row.data, parents.get(row.seq, row.seq - 1))
    return bool(found) and len(outline) < head.last_seq


def create_whole(transaction: Transaction, user_id: int, wanted: list[New]) -> list[Made | None]:
    """Store short conversations together. None stands for one whose import key is taken."""
    transaction.serialize()
    taken = set(by_import_key(transaction.connection, user_id, [each.key for each in wanted if each.key]))
    ids: list[str | None] = []
    fresh: dict[str, New] = {}
    for new in wanted:
        ids.append(name := None if new.key in taken else str(uuid.uuid4()))
        if name:
            taken.update([new.key] if new.key else [])
            fresh[name] = new
    keys = _insert(transaction, user_id, fresh) if fresh else {}
    return [Made(keys[name], name) if name else None for name in ids]


def _insert(transaction: Transaction, user_id: int, fresh: dict[str, New]) -> dict[str, int]:
    """In a few statements, where going through each conversation's log would take six for each."""
    connection = transaction.connection
    copied = {
        name: [] if _touch_bindings(new.arrival.rows) else new.arrival.rows for name, new in fresh.items()
    }
    heads = [
        {**_BLANK_HEAD, **new.head_fields(), **_ending(copied[name], 0), "id": name, "user_id": user_id}
        for name, new in fresh.items()
    ]
    for head in heads:
        head["stored_bytes"] = _size(copied[head["id"]])
    quota.add(transaction, user_id, sum(head["stored_bytes"] for head in heads))
    transaction.asking_for_room.add(user_id)
    insert_many(connection, conversations, heads)
    names = dict(sorted(map(tuple, _KEYS.all(connection, fresh))))
    titles = [(key, TITLE_SEQ, terms_of(fresh[name].arrival.title or "")) for key, name in names.items()]
    _copy_rows(
        connection, user_id, {key: list(enumerate(copied[name], 1)) for key, name in names.items()}, titles
    )
    for key, name in names.items():
        arrival = fresh[name].arrival
        ratings.add_imported(transaction, key, enumerate(copied[name], 1))
        if not copied[name]:
            append(transaction.log(key), arrival.rows, {})
        if arrival.outline.parents:
            transaction.log(key).add_segments(arrival.outline.parents)
            branching.show_imported(transaction.log(key), arrival.tip)
    transaction.topics.add(bus.history_topic(user_id))
    return {name: key for key, name in names.items()}


def append(log: ConversationLog, added: list[NewRow], parents: dict[int, int]) -> None:
    """Add rows by seq. `parents` has those of them that do not follow the row before."""
    head = log.head
    ending, head.tip_seq = _ending(added, head.last_seq), None
    ratings.add_imported(log.transaction, head.key, enumerate(added, head.last_seq + 1))
    if _touch_bindings(added):
        head.stored_bytes += _size_of_ratings(added)
        for turn, kind, state, text, path, data, created_at, _, _ in added:
            log.append_stored(kind, text, path=path, data=data, state=state, turn=turn, created_at=created_at)
    else:
        _copy_rows(log.connection, head.user_id, {head.key: list(enumerate(added, head.last_seq + 1))}, [])
        head.stored_bytes += _size(added)
    vars(head).update(ending)
    log.add_segments(parents)
    log.transaction.asking_for_room.add(head.user_id)


def _size(added: list[NewRow]) -> int:
    return sum(row_size(row.text, row.data) for row in added) + _size_of_ratings(added)


def _size_of_ratings(added: list[NewRow]) -> int:
    return sum(ratings.size_of(row.rating.note) for row in added if row.rating)


def _touch_bindings(added: list[NewRow]) -> bool:
    """Only the log keeps the table of current bindings, so such rows cannot be copied in past it."""
    return any(row.kind == "binding" or row.data.get("type") == "subagent" for row in added)


def _copy_rows(
    connection: Connection, user_id: int, added: dict[int, list[tuple[int, NewRow]]], titles: list[Document]
) -> None:
    short, long, records = list(titles), list[Document](), []
    for key, numbered in added.items():
        for seq, (turn, kind, state, text, path, data, at, _, terms) in numbered:
            records.append(
                {"conversation": key, "seq": seq, "turn": turn, "kind": kind, "state": state}
                | {"path": path, "data": data or None, "created_at": at, "text": text}
            )
            if terms:
                (long if is_long(text) else short).append((key, seq, terms))
    insert_many(connection, rows, records)
    search.add_terms(connection, user_id, sorted(short), long)


def _ending(added: list[NewRow], last_seq: int) -> dict[str, int]:
    last_seq += len(added)
    return {"last_seq": last_seq, "imported_seq": last_seq, "turn": added[-1].turn if added else -1}


class Addition(NamedTuple):
    """Rows of a later export, numbered as they will be here."""

    after_seq: int
    rows: list[NewRow]
    parents: dict[int, int]
    tip: int | None
    """The end of the branch to show, if the conversation has branches."""
    last_question: int
    model: str | None


def extend(log: ConversationLog, arrival: Arrival, addition: Addition) -> bool:
    """Add what a later export has more, unless the conversation has changed since it was compared."""
    head = log.head
    if not (is_as_imported(head) and head.last_seq == addition.after_seq):
        return False
    append(log, addition.rows, addition.parents)
    if addition.tip is not None:
        branching.show_imported(log, addition.tip)
    lifecycle.stand_at(log, arrival.status, _position(addition.last_question))
    head.updated_at, head.model = arrival.updated_at, addition.model
    head.unknown_effects = arrival.unknown_effects or head.unknown_effects
    log.transaction.topics.add(bus.history_topic(head.user_id))
    return True


def is_as_imported(head: Head) -> bool:
    return head.visibility == "shown" and head.last_seq == head.imported_seq and head.status not in UNSETTLED


def stage(transaction: Transaction, user_id: int, new: New) -> int:
    """Begin a conversation that is too long for one write."""
    hidden = {**new.head_fields(), "visibility": "staged", "import_key": None}
    return transaction.create(user_id, **hidden).head.key


def show(log: ConversationLog, new: New) -> Made | None:
    """End the staging, unless the import key has been taken meanwhile."""
    head = log.head
    log.transaction.serialize()
    if new.key and by_import_key(log.connection, head.user_id, [new.key]):
        return None
    if new.arrival.outline.parents:
        branching.show_imported(log, new.arrival.tip)
    head.visibility, head.import_key, head.updated_at = "shown", new.key, new.arrival.updated_at
    return Made(head.key, head.id)
