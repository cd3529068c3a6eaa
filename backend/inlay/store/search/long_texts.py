"""The search entries of long messages: one record each, which a search scans.

An inverted index takes seconds of the writer's time for each megabyte, to add and again to remove. A record
here costs nothing to write, since its terms are filled in only when its owner next searches.
"""

from sqlalchemy import (
    BigInteger,
    Column,
    Connection,
    Index,
    Integer,
    MetaData,
    Table,
    Text,
    bindparam,
    delete,
    func,
    insert,
    select,
    update,
)

from inlay.core.search_terms import Document, Query
from inlay.store.db.prepared import Prepared, among

# Like the rest of the index, it is rebuilt rather than moved, so it stays out of `store.tables`.
_TABLE = Table(
    "search_long",
    MetaData(),
    Column("conversation", BigInteger, primary_key=True),
    Column("seq", Integer, primary_key=True),
    Column("user_id", Integer, nullable=False),
    Column("filled", Integer, nullable=False),
    Column("terms", Text, nullable=False),
    Index("search_long_by_user", "user_id", "filled"),
)
_OF_USER = _TABLE.c.user_id == bindparam("user")
_UNFILLED = Prepared(
    select(_TABLE.c.conversation, _TABLE.c.seq).where(_OF_USER, _TABLE.c.filled == 0).limit(200)
)
_ANY = Prepared(select(_TABLE.c.seq).where(_OF_USER).limit(1))


def create(connection: Connection) -> None:
    _TABLE.create(connection)


def clear(connection: Connection) -> None:
    connection.execute(delete(_TABLE))


def add(connection: Connection, user_id: int, documents: list[Document]) -> None:
    """Those with no terms are left to `fill`."""
    records = [
        {
            "conversation": key,
            "seq": seq,
            "user_id": user_id,
            "filled": int(bool(terms)),
            "terms": f" {terms} ",
        }
        for key, seq, terms in documents
    ]
    connection.execute(insert(_TABLE), records)


def remove(connection: Connection, conversation: int, seqs: list[int]) -> None:
    connection.execute(delete(_TABLE).where(_TABLE.c.conversation == conversation, _TABLE.c.seq.in_(seqs)))


def unfilled(connection: Connection, user_id: int) -> list[tuple[int, int]]:
    """Some of the user's records that have no terms yet, as a conversation and a seq."""
    return [(key, seq) for key, seq in _UNFILLED.all(connection, user=user_id)]


def fill(connection: Connection, documents: list[Document]) -> None:
    for key, seq, terms in documents:
        which = update(_TABLE).where(_TABLE.c.conversation == key, _TABLE.c.seq == seq)
        connection.execute(which.values(filled=1, terms=f" {terms} "))


def match(connection: Connection, user_id: int, query: Query, keys: list[int] | None) -> dict[int, int]:
    if _ANY.scalar(connection, user=user_id) is None:
        return {}
    place = func.instr if connection.dialect.name == "sqlite" else func.strpos
    found = select(_TABLE.c.conversation, func.max(_TABLE.c.seq)).where(
        _OF_USER if keys is None else among(_TABLE.c.conversation, "keys"),
        *(place(_TABLE.c.terms, fragment) > 0 for fragment in query.fragments()),
    )
    given = {"user": user_id} if keys is None else {"keys": keys}
    return dict(connection.execute(found.group_by(_TABLE.c.conversation), given).all())
