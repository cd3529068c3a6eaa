"""The search index on SQLite: contentless FTS5 tables, each for one range of conversations.

FTS5 deletes by adding a marker, and the words stay in the file until their whole table is rewritten. Keeping
the tables small is what lets an erasure be complete at a cost that does not grow with the index.

Each write to FTS5 makes a segment, so a lone message's terms wait in a plain table, which searches scan.
"""

from bisect import bisect_right
from itertools import groupby
from operator import itemgetter

from sqlalchemy import Connection

from inlay.core.search_terms import Document, Query
from inlay.core.text import json_text
from inlay.store.db.database import sqlite_of

SHARD_CHARACTERS = 12_000_000
"""A shard that has indexed this much takes no further conversation."""
STRUCTURE_BYTES = 1000
"""In SQLite 3.40 each merge adds levels to a table's structure, two bytes each, and at 2,000 levels the
table can no longer be read. A shard whose structure has grown to this size is written anew."""
MERGE_PAGES = 64
"""How much of a shard one write merges."""
SETTLED_AT_ONCE = 8
"""Few enough for the event loop."""
SEQ_BITS = 24
SEQ_MASK = (1 << SEQ_BITS) - 1

# What `has_removed` says of a shard.
_CLEAN, _STALE, _MERGING = 0, 1, 2
_SHARD_OF = "(SELECT max(first) FROM search_shards WHERE first <= :conversation)"
# One statement for any number of documents, since each run of one gives up the GIL and must win it back.
_GIVEN = "CAST(key AS INTEGER), value FROM json_each(?)"


def create(connection: Connection) -> None:
    connection.exec_driver_sql(
        "CREATE TABLE search_shards (first INTEGER PRIMARY KEY, last INTEGER NOT NULL,"
        " characters INTEGER NOT NULL, has_removed INTEGER NOT NULL)"
    )


def create_waiting(connection: Connection) -> None:
    connection.exec_driver_sql(
        "CREATE TABLE IF NOT EXISTS search_waiting (id INTEGER PRIMARY KEY, terms TEXT NOT NULL)"
    )


def clear(connection: Connection) -> None:
    create_waiting(connection)  # An upgrade rebuilds the index before the migration that adds this table.
    connection.exec_driver_sql("DELETE FROM search_waiting")
    for shard in connection.exec_driver_sql("DELETE FROM search_shards RETURNING first").scalars().all():
        connection.exec_driver_sql(f"DROP TABLE search_{shard}")


def add(connection: Connection, user_id: int, documents: list[Document]) -> None:
    if len(documents) > 1:
        _add_to_shard(connection, documents)
        return
    [(conversation, seq, terms)] = documents
    waiting = conversation << SEQ_BITS | seq, terms
    sqlite_of(connection).execute("INSERT INTO search_waiting VALUES (?, ?)", waiting)


def has_waiting(connection: Connection) -> bool:
    return bool(sqlite_of(connection).execute("SELECT 1 FROM search_waiting LIMIT 1").fetchall())


def settle(connection: Connection) -> None:
    """Move some of the terms that wait into their shards."""
    taken = sqlite_of(connection).execute(
        "DELETE FROM search_waiting WHERE id IN (SELECT id FROM search_waiting ORDER BY id LIMIT ?)"
        f" RETURNING id >> {SEQ_BITS}, id & {SEQ_MASK}, terms",
        (SETTLED_AT_ONCE,),
    )
    for _, documents in groupby(sorted(taken), key=itemgetter(0)):
        _add_to_shard(connection, list(documents))


def _add_to_shard(connection: Connection, documents: list[Document]) -> None:
    added = sum(len(terms) for _, _, terms in documents)
    values = {"conversation": documents[0][0], "last": documents[-1][0], "added": added}
    execute = sqlite_of(connection).execute
    shards = execute(
        "UPDATE search_shards SET last = max(last, :last), characters = characters + :added"
        f" WHERE first = {_SHARD_OF} AND (last >= :conversation OR characters < {SHARD_CHARACTERS})"
        " RETURNING first",
        values,
    ).fetchall()
    if not shards:
        _begin_shard(connection, values)
    shard = (shards or documents)[0][0]
    execute(f"INSERT INTO search_{shard} (rowid, terms) SELECT {_GIVEN}", _given(documents))


def _begin_shard(connection: Connection, values: dict[str, int]) -> None:
    execute, name = connection.exec_driver_sql, f"search_{values['conversation']}"
    # Merging seldom while a shard fills and once when it is full is the cheapest to write and to search.
    if (full := execute(f"SELECT {_SHARD_OF}", values).scalar()) is not None:
        execute(f"UPDATE search_shards SET has_removed = {_STALE} WHERE first = {full}")
    execute("INSERT INTO search_shards VALUES (:conversation, :last, :added, 0)", values)
    execute(
        f"CREATE VIRTUAL TABLE {name}"
        " USING fts5(terms, content='', detail=none, columnsize=0, tokenize=ascii)"
    )
    execute(f"INSERT INTO {name} ({name}, rank) VALUES ('automerge', 12)")


def _merge_some(connection: Connection, shard: int, *, begin: bool) -> bool:
    """A step toward one segment, which alone drops the markers. False if that was the last."""
    driver, name = sqlite_of(connection), f"search_{shard}"
    if begin:  # Otherwise a few new segments could stand in the way of a merge that has begun.
        driver.execute(f"INSERT INTO {name} ({name}, rank) VALUES ('usermerge', 2)")
    before, pages = driver.total_changes, -MERGE_PAGES if begin else MERGE_PAGES
    driver.execute(f"INSERT INTO {name} ({name}, rank) VALUES ('merge', ?)", (pages,))
    return driver.total_changes - before >= MERGE_PAGES


def remove(connection: Connection, documents: list[Document]) -> None:
    taken = sqlite_of(connection).execute(
        f"DELETE FROM search_waiting WHERE id IN (SELECT value FROM json_each(?)) RETURNING id & {SEQ_MASK}",
        (json_text([conversation << SEQ_BITS | seq for conversation, seq, _ in documents]),),
    )
    were_waiting = {seq for (seq,) in taken}
    if not (documents := [each for each in documents if each[1] not in were_waiting]):
        return
    shard = connection.exec_driver_sql(
        f"UPDATE search_shards SET has_removed = {_STALE} WHERE first = {_SHARD_OF} RETURNING first",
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


def purge(connection: Connection) -> bool:
    execute = sqlite_of(connection).execute
    stale = execute("SELECT first, has_removed FROM search_shards WHERE has_removed LIMIT 1").fetchall()
    for shard, state in stale:
        is_merging = _merge_some(connection, shard, begin=state == _STALE)
        execute(
            "UPDATE search_shards SET has_removed = ? WHERE first = ?",
            (_MERGING if is_merging else _CLEAN, shard),
        )
        (structure,) = execute(f"SELECT length(block) FROM search_{shard}_data WHERE id = 10").fetchall()[0]
        if not is_merging and structure > STRUCTURE_BYTES:
            _write_anew(connection, shard)
    return bool(stale)


def _write_anew(connection: Connection, shard: int) -> None:
    execute, name = sqlite_of(connection).execute, f"search_{shard}"
    execute(f"CREATE VIRTUAL TABLE temp.indexed_terms USING fts5vocab(main, {name}, instance)")
    kept = execute(
        "SELECT json_group_object(doc, terms) FROM (SELECT CAST(doc AS TEXT) AS doc,"
        " group_concat(term, ' ') AS terms FROM indexed_terms GROUP BY indexed_terms.doc)"
    ).fetchall()[0]
    execute("DROP TABLE indexed_terms")
    execute(f"INSERT INTO {name} ({name}) VALUES ('delete-all')")
    execute(f"INSERT INTO {name} (rowid, terms) SELECT {_GIVEN}", kept)
    execute(f"INSERT INTO {name} ({name}) VALUES ('optimize')")


def match(connection: Connection, user_id: int, query: Query, among: list[int] | None) -> dict[int, int]:
    execute = sqlite_of(connection).execute  # SQLAlchemy would cost more than most shards' answers do.
    firsts = [first for (first,) in execute("SELECT first FROM search_shards ORDER BY first")]
    shards: dict[int, list[int]] = {first: [] for first in firsts if among is None}
    for key in among or ():
        if at := bisect_right(firsts, key):
            shards.setdefault(firsts[at - 1], []).append(key)
    # Terms hold no ASCII punctuation, so the quotes cannot be broken out of.
    exact = " ".join(f'"{term}"' for term in query.terms)
    whole = exact + "".join(f' "{prefix}"*' for prefix in query.prefixes)
    seqs: dict[int, int] = {}
    for shard, keys in shards.items():
        source, span = f"FROM search_{shard}(?)", ()
        if keys:
            source += (
                f" WHERE rowid BETWEEN ? AND ? AND rowid >> {SEQ_BITS} IN (SELECT value FROM json_each(?))"
            )
            span = min(keys) << SEQ_BITS, max(keys) << SEQ_BITS | SEQ_MASK, json_text(keys)
        # A prefix costs a pass over all that starts with it, which the whole words can often spare.
        if exact and query.prefixes and not execute(f"SELECT 1 {source} LIMIT 1", (exact, *span)).fetchall():
            continue
        newest = f"SELECT rowid >> {SEQ_BITS}, max(rowid) & {SEQ_MASK} {source} GROUP BY 1"
        seqs.update(execute(newest, (whole, *span)))
    fragments = [f" {term} " for term in query.terms] + [f" {prefix}" for prefix in query.prefixes]
    has_all = " AND ".join(["instr(' ' || terms || ' ', ?)"] * len(fragments))
    waiting = f"SELECT id >> {SEQ_BITS}, id & {SEQ_MASK} FROM search_waiting WHERE {has_all}"
    for key, seq in execute(waiting, fragments):
        if among is None or key in among:
            seqs[key] = max(seq, seqs.get(key, seq))
    return seqs
