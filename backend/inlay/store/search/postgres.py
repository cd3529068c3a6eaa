"""The search index on PostgreSQL: ready-made terms in a tsvector, so no parser or locale has a say."""

import re

from sqlalchemy import Connection

from inlay.core.search_terms import Document, Query
from inlay.store.db.database import run_on_driver

# A lexeme may have 2 KB, at up to four bytes a character.
TERM_LENGTH = 100
_SETTLE_LOCK = 0x696E6C73
_OVERLONG = re.compile(f" ([^ ]{{{TERM_LENGTH}}})[^ ]+")


def create(connection: Connection) -> None:
    for statement in (
        "CREATE TABLE search_entries (conversation bigint NOT NULL, seq integer NOT NULL,"
        " user_id integer NOT NULL, terms tsvector NOT NULL)",
        "CREATE INDEX search_entries_by_row ON search_entries (conversation, seq)",
        "CREATE INDEX search_entries_by_term ON search_entries USING gin (terms)",
    ):
        connection.exec_driver_sql(statement)


def clear(connection: Connection) -> None:
    connection.exec_driver_sql("TRUNCATE search_entries")


def add(connection: Connection, user_id: int, documents: list[Document]) -> None:
    clipped = [(key, seq, _OVERLONG.sub(r" \1", f" {terms}")[1:]) for key, seq, terms in documents]
    run_on_driver(
        connection,
        "INSERT INTO search_entries SELECT key, seq, %s, array_to_tsvector(string_to_array(terms, ' '))"
        " FROM unnest(%b::bigint[], %b::integer[], %b::text[]) AS entry (key, seq, terms)",
        (user_id, *map(list, zip(*clipped, strict=True))),
    )


def remove(connection: Connection, documents: list[Document]) -> None:
    connection.exec_driver_sql(
        "DELETE FROM search_entries WHERE conversation = %s AND seq = ANY(%s::integer[])",
        (documents[0][0], [seq for _, seq, _ in documents]),
    )


def settle(connection: Connection) -> None:
    """Move new terms into the tree, since every search reads all that wait. It blocks no write."""
    connection.exec_driver_sql(
        "SELECT gin_clean_pending_list('search_entries_by_term')"
        f" WHERE pg_try_advisory_xact_lock({_SETTLE_LOCK})"
    )


def purge(connection: Connection) -> bool:
    """Deleted entries are left to autovacuum, like deleted rows."""
    return False


def match(connection: Connection, user_id: int, query: Query, among: list[int] | None) -> dict[int, int]:
    # Terms hold no ASCII punctuation, so the quotes cannot be broken out of.
    wanted = " & ".join(
        [f"'{term[:TERM_LENGTH]}'" for term in query.terms]
        + [f"'{prefix[:TERM_LENGTH]}':*" for prefix in query.prefixes]
    )
    if among is None:
        found = connection.exec_driver_sql(
            "SELECT conversation, max(seq) FROM search_entries"
            " WHERE terms @@ %s::tsquery AND user_id = %s GROUP BY 1",
            (wanted, user_id),
        )
    else:
        # ts_match_vq is @@ without the term index, which would list every match of a common word.
        found = connection.exec_driver_sql(
            "SELECT key, seq FROM unnest(%b::bigint[]) AS key, LATERAL ("
            " SELECT seq FROM search_entries WHERE conversation = key AND ts_match_vq(terms, %s::tsquery)"
            " ORDER BY seq DESC LIMIT 1) AS newest",
            (among, wanted),
        )
    return dict(found.all())
