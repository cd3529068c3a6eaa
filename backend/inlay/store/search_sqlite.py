"""The search index on SQLite: contentless FTS5 tables, each for one range of conversations.

FTS5 deletes by adding a marker, and the words stay in the file until their whole table is rewritten. Keeping
the tables small is what lets an erasure be complete at a cost that does not grow with the index.
"""

from bisect import bisect_right
from itertools import groupby

from sqlalchemy import ColumnElement, Connection, func, select

from inlay.core.search_terms import Document, Query
from inlay.core.text import json_text

SHARD_CHARACTERS = 12_000_000
"""A shard that has indexed this much takes no further conversation."""
SEQ_BITS = 24
SEQ_MASK = (1 << SEQ_BITS) - 1

_SHARD_OF = "(SELECT max(first) FROM search_shards WHERE first <= :conversation)"
# One statement for any number of documents, since each run of one gives up the GIL and must win it back.
_GIVEN = "CAST(key AS INTEGER), value FROM json_each(?)"


def create(connection: Connection) -> None:
    connection.exec_driver_sql(
        "CREATE TABLE search_shards (first INTEGER PRIMARY KEY, last INTEGER NOT NULL,"
        " characters INTEGER NOT NULL, has_removed INTEGER NOT NULL)"
    )


def clear(connection: Connection) -> None:
    for shard in connection.exec_driver_sql("DELETE FROM search_shards RETURNING first").scalars().all():
        connection.exec_driver_sql(f"DROP TABLE search_{shard}")


def add(connection: Connection, user_id: int, documents: list[Document]) -> None:
    added = sum(len(terms) for _, _, terms in documents)
    values = {"conversation": documents[0][0], "last": documents[-1][0], "added": added}
    shard = connection.exec_driver_sql(
        "UPDATE search_shards SET last = max(last, :last), characters = characters + :added"
        f" WHERE first = {_SHARD_OF} AND (last >= :conversation OR characters < {SHARD_CHARACTERS})"
        " RETURNING first",
        values,
    ).scalar()
    if shard is None:
        shard = documents[0][0]
        connection.exec_driver_sql(
            "INSERT INTO search_shards VALUES (:conversation, :last, :added, 0)", values
        )
        connection.exec_driver_sql(
            f"CREATE VIRTUAL TABLE search_{shard}"
            " USING fts5(terms, content='', detail=none, columnsize=0, tokenize=ascii)"
        )
    connection.exec_driver_sql(
        f"INSERT INTO search_{shard} (rowid, terms) SELECT {_GIVEN}", _given(documents)
    )


def remove(connection: Connection, documents: list[Document]) -> None:
    shard = connection.exec_driver_sql(
        f"UPDATE search_shards SET has_removed = 1 WHERE first = {_SHARD_OF} RETURNING first",
        {"conversation": documents[0][0]},
    ).scalar_one()
    connection.exec_driver_sql(
        f"INSERT INTO search_{shard} (search_{shard}, rowid, terms) SELECT 'delete', {_GIVEN}",
        _given(documents),
    )


def _given(documents: list[Document]) -> tuple[str]:
    # In order, since FTS5 writes a new segment each time that a rowid goes backward.
    return (
        json_text({conversation << SEQ_BITS | seq: terms for conversation, seq, terms in sorted(documents)}),
    )


def purge(connection: Connection) -> None:
    stale = "UPDATE search_shards SET has_removed = 0 WHERE has_removed RETURNING first"
    for shard in connection.exec_driver_sql(stale).scalars().all():
        connection.exec_driver_sql(f"INSERT INTO search_{shard} (search_{shard}) VALUES ('optimize')")


def match(connection: Connection, user_id: int, query: Query, among: list[int] | None) -> dict[int, int]:
    ranges = connection.exec_driver_sql("SELECT first, last FROM search_shards ORDER BY first").all()
    if among is None:
        spans = [(first, first, last) for first, last in ranges]
    else:
        firsts = [first for first, _ in ranges]
        groups = groupby(sorted(among), key=lambda key: bisect_right(firsts, key))
        spans = [(firsts[at - 1], (keys := list(group))[0], keys[-1]) for at, group in groups if at]
    # Terms hold no ASCII punctuation, so the quotes cannot be broken out of.
    exact = " ".join(f'"{term}"' for term in query.terms)
    whole = exact + "".join(f' "{prefix}"*' for prefix in query.prefixes)
    seqs: dict[int, int] = {}
    for shard, first, last in spans:
        source = f"FROM search_{shard}(?) WHERE rowid BETWEEN ? AND ?"
        span = first << SEQ_BITS, last << SEQ_BITS | SEQ_MASK
        # A prefix costs a pass over all that starts with it, which the whole words can often spare.
        probe = f"SELECT 1 {source} LIMIT 1"
        if exact and query.prefixes and not connection.exec_driver_sql(probe, (exact, *span)).first():
            continue
        newest = f"SELECT rowid >> {SEQ_BITS}, max(rowid) & {SEQ_MASK} {source} GROUP BY 1"
        seqs.update(connection.exec_driver_sql(newest, (whole, *span)).all())
    return seqs


def is_among(column: ColumnElement[int], keys: list[int]) -> ColumnElement[bool]:
    return column.in_(select(func.json_each(json_text(keys)).table_valued("value")))
