"""Search: a rebuildable index of titles and closed messages. Everything runs in the caller's transaction."""

import math
from collections.abc import Iterable
from dataclasses import replace
from typing import TYPE_CHECKING, Protocol

from sqlalchemy import ColumnElement, Connection, select

from inlay.core.conversations import Hit
from inlay.core.search_terms import BATCH_COST as BATCH_COST
from inlay.core.search_terms import LONG_COST, Document, Query, is_long, terms_of
from inlay.core.search_terms import cost as _cost_of_terms
from inlay.store.db.prepared import looking_up
from inlay.store.log import texts
from inlay.store.log.texts import SEARCHED_KINDS as SEARCHED_KINDS
from inlay.store.search import long_texts, sqlite
from inlay.store.tables.conversations import conversations

if TYPE_CHECKING:
    from inlay.store.store import Store

TITLE_SEQ = 0
# The most conversations to look through, newest first, for each hit wanted. Rarer words ask the whole index.
WIDEST_WINDOW = 24
REBUILD_CHARACTERS = 1_000_000
SLOW_CHARACTERS = 100_000
SLOW_COST = BATCH_COST // 20

Entries = list[tuple[int, str]]
"""Pairs of a seq and its text."""
Narrow = ColumnElement[bool]
"""A condition on conversations."""


class Index(Protocol):
    """One database's form of the index."""

    def create(self, connection: Connection) -> None: ...
    def clear(self, connection: Connection) -> None: ...
    def add(self, connection: Connection, user_id: int, documents: list[Document]) -> None: ...
    def remove(self, connection: Connection, documents: list[Document]) -> None: ...
    def purge(self, connection: Connection) -> bool: ...

    def match(
        self, connection: Connection, user_id: int, query: Query, among: list[int] | None
    ) -> dict[int, int]:
        """The highest matching seq of each conversation, or of each one `among` these."""
        ...


def _index(connection: Connection) -> Index:
    if connection.dialect.name == "sqlite":
        return sqlite
    from inlay.store.search import postgres

    return postgres


def _mark(user_id: int) -> str:
    """Starts each of a user's terms, so that a search never reads through the matches of other users."""
    return f"{user_id}u"


def _marked(user_id: int, documents: Iterable[Document]) -> list[Document]:
    mark = _mark(user_id)
    return [(key, seq, mark + terms.replace(" ", f" {mark}")) for key, seq, terms in documents if terms]


def _split(conversation: int, entries: Entries) -> tuple[list[Document], list[Document]]:
    """The short entries with their terms, and the long ones without."""
    short = [(conversation, seq, terms_of(text)) for seq, text in entries if not is_long(text)]
    return short, [(conversation, seq, "") for seq, text in entries if is_long(text)]


def cost(text: str) -> int:
    """What adding or removing an entry costs the writer."""
    return 0 if is_long(text) else _cost_of_terms(text)


def is_slow(*texts: str) -> bool:
    """Whether storing and indexing these takes so long that a commit should hold only one such write."""
    return sum(len(text) for text in texts) > SLOW_CHARACTERS or sum(map(cost, texts)) > SLOW_COST


def create(connection: Connection) -> None:
    _index(connection).create(connection)


def add(connection: Connection, user_id: int, conversation: int, entries: Entries) -> None:
    add_terms(connection, user_id, *_split(conversation, entries))


def add_terms(connection: Connection, user_id: int, short: list[Document], long: list[Document]) -> None:
    """Index what `terms_of` gave. Several conversations come in order of key, and no later one is indexed."""
    if marked := _marked(user_id, short):
        _index(connection).add(connection, user_id, marked)
    if long:
        long_texts.add(connection, user_id, long)


def remove(connection: Connection, user_id: int, conversation: int, entries: Entries) -> None:
    """Take out entries, each given once and exactly as it was added."""
    short, long = _split(conversation, entries)
    if marked := _marked(user_id, short):
        _index(connection).remove(connection, marked)
    if long:
        long_texts.remove(connection, conversation, [seq for _, seq, _ in long])


def purge(connection: Connection) -> bool:
    """Rewrite a little of the index that still holds removed words. True while more is left."""
    return _index(connection).purge(connection)


async def settle(store: "Store") -> None:
    """Index the terms that wait, since every search reads all of those."""
    if not store.database.is_sqlite:
        from inlay.store.search import postgres

        await store.read(postgres.settle, slow=True)
        return
    while await store.read(sqlite.has_waiting):
        await store.write(lambda transaction: sqlite.settle(transaction.connection))


def find(
    connection: Connection, user_id: int, query: str, narrow: Narrow, limit: int, offset: int
) -> list[tuple[int, Hit]]:
    """The keys of a user's matching conversations, newest activity first, each with its newest match.

    Long messages match once `long_texts.fill` has had them, and the longest come with an empty snippet.
    """
    parsed = Query.parse(query)
    if not parsed.words:
        return []
    found = _newest_matches(connection, user_id, parsed, narrow, offset + limit)[offset:]
    titled = [key for key, seq in found if seq == TITLE_SEQ]
    titles = select(conversations.c.key, conversations.c.title).where(conversations.c.key.in_(titled))
    said = texts.at(connection, found, 4 * LONG_COST) | dict(connection.execute(titles).all())
    return [
        (key, Hit(seq=seq or None, snippet=parsed.snippet(said[key]))) for key, seq in found if key in said
    ]


def _match(connection: Connection, user_id: int, query: Query, keys: list[int] | None) -> dict[int, int]:
    mark = _mark(user_id)
    marked = replace(
        query,
        terms=[mark + term for term in query.terms],
        prefixes=[mark + prefix for prefix in query.prefixes],
    )
    seqs = _index(connection).match(connection, user_id, marked, keys)
    long = long_texts.match(connection, user_id, query, keys)
    return seqs | {key: max(seq, seqs.get(key, seq)) for key, seq in long.items()}


def _newest_matches(
    connection: Connection, user_id: int, query: Query, narrow: Narrow, wanted: int
) -> list[tuple[int, int]]:
    """A common word is in enough of the newest conversations, and any other has few matches to sort."""
    key, updated_at = conversations.c.key, conversations.c.updated_at
    own = select(updated_at, key).where(conversations.c.user_id == user_id, narrow)
    newest = own.order_by(updated_at.desc(), key.desc())
    size = wanted
    while size <= wanted * WIDEST_WINDOW:
        # The history's index keeps archived conversations apart, so each kind is read in its own order.
        kinds = [newest.where(conversations.c.archived == archived).limit(size) for archived in (False, True)]
        both = [tuple(each) for kind in kinds for each in connection.execute(kind).all()]
        window = [each for _, each in sorted(both, reverse=True)[:size]]
        seqs = _match(connection, user_id, query, window)
        found = [(each, seqs[each]) for each in window if each in seqs]
        if len(found) >= wanted or len(window) < size:
            return found[:wanted]
        # Half as many again as it would take at this rate.
        size = math.ceil(1.5 * size * wanted / max(len(found), 1))
    seqs = _match(connection, user_id, query, None)
    matching = looking_up(own, key, "keys", connection.dialect.name)
    newest = matching.order_by(*(each.desc() for each in matching.selected_columns)).limit(wanted)
    return [(each, seqs[each]) for _, each in connection.execute(newest, {"keys": list(seqs)})]


def rebuild(connection: Connection) -> None:
    """Make the index anew from the titles and rows."""
    _index(connection).clear(connection)
    long_texts.clear(connection)
    owned = select(conversations.c.key, conversations.c.user_id, conversations.c.title)
    for key, user_id, title in connection.execute(owned.order_by(conversations.c.key)).all():
        entries, size = [(TITLE_SEQ, title or "")], 0
        for seq, text in texts.messages(connection, key):
            entries.append((seq, text))
            if (size := size + len(text)) > REBUILD_CHARACTERS:
                add(connection, user_id, key, entries)
                entries, size = [], 0
        add(connection, user_id, key, entries)
