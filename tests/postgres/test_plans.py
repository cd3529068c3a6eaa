"""PostgreSQL plans from statistics, which say that conversations are short and open rows are few."""

from dataclasses import replace

import pytest

from inlay.core.position import Frame
from inlay.store import imports, listing, quota, search
from inlay.store.log import branching, model_rows, reading
from inlay.store.log.path import Path
from inlay.store.store import open_store
from tests.support.databases import config_for, query, shared_postgres
from tests.support.logs import claimed_turn

LONG = 20_000
ADD_ROWS = """
    INSERT INTO log_row SELECT key, seq, 0, 'user', 'done', '', '{{"name": "a", "value": 1}}', 0, 'Hi'
    FROM generate_series({}) AS key, generate_series({}) AS seq
"""
COPY_CONVERSATION = """
    INSERT INTO conversation SELECT later.* FROM conversation AS one, generate_series(100, 3000) AS n,
        jsonb_populate_record(
            one,
            jsonb_build_object('key', n, 'id', n, 'updated_at', n, 'counted_bytes', NULL, 'import_key', n)
        ) AS later
"""
SHOWN = listing.shown_to(1)
ENTRIES_READ = """
    SELECT sum(pg_stat_get_xact_tuples_returned(oid)) FROM pg_class
    WHERE relnamespace = 'public'::regnamespace
"""
READS = {
    "window": lambda connection, head: reading.snapshot(connection, head, reading.Window()),
    "quota": lambda connection, head: quota.bytes_of(connection, head.user_id),
    "import keys": lambda connection, head: imports.by_import_key(connection, head.user_id, ["100", "new"]),
    "progress": lambda connection, head: reading.newest_lifecycle(Path.shown(connection, head)),
    "branch": lambda connection, head: branching.plan(connection, head, head.last_seq - 1),
    "branched window": lambda connection, head: reading.snapshot(
        connection, replace(head, tip_seq=head.last_seq), reading.Window()
    ),
    "rare word": lambda connection, _: search.find(connection, 1, "hello", SHOWN, 5, 0),
    "common word": lambda connection, _: search.find(connection, 1, "common", SHOWN, 5, 0),
    "new text": lambda connection, head: reading.open_text(connection, [(head.key, 1, LONG)]),
    "last row": lambda connection, head: next(reading.rows_of(Path.shown(connection, head), kinds=("user",))),
    "model's history": lambda connection, head: next(
        model_rows.newest_first(connection, head.key, Frame(path="", node=""), 0, head.last_seq)
    ),
}


@pytest.mark.parametrize("statistics", ["none", "outdated"])
async def test_reading_costs_no_more_for_a_long_conversation_in_a_long_history(statistics, tmp_path):
    url = shared_postgres().create()
    async with open_store(config_for(tmp_path, url)) as store:
        head = await claimed_turn(store)
        query(url, COPY_CONVERSATION)
        query(url, ADD_ROWS.format("100, 3000", "1, 3"))
        common = [(key, 1, "common") for key in range(100, 3001)]
        await store.write(lambda transaction: search.add_terms(transaction.connection, 1, common, []))
        query(url, "INSERT INTO binding SELECT conversation, '', 'a', seq FROM log_row WHERE seq = 3")
        query(url, "INSERT INTO binding_change SELECT * FROM binding")
        query(url, "INSERT INTO segment SELECT conversation, 3, 1, true FROM binding")
        if statistics == "outdated":
            query(url, "VACUUM ANALYZE")

        def costs(connection):
            for name, read in READS.items():
                before = connection.exec_driver_sql(ENTRIES_READ).scalar()
                read(connection, head)
                yield name, connection.exec_driver_sql(ENTRIES_READ).scalar() - before

        with store.database.snapshot() as connection:
            # Often enough for psycopg to prepare each statement, and PostgreSQL to keep a plan for it.
            for _ in range(15):
                dict(costs(connection))
            connection.commit()
            query(url, ADD_ROWS.format(f"{head.key}, {head.key}", f"2, {LONG}"))
            query(url, f"INSERT INTO chunk SELECT {head.key}, 1, n, 0, 'x' FROM generate_series(1, {LONG}) n")
            query(url, f"INSERT INTO binding VALUES ({head.key}, '', 'a', {LONG})")
            query(url, f"UPDATE conversation SET last_seq = {LONG} WHERE key = {head.key}")
            each = f"FROM generate_series(1, {LONG}) n"
            query(url, f"INSERT INTO binding_change SELECT {head.key}, '', 'a', n {each}")
            query(url, f"INSERT INTO segment SELECT {head.key}, n, n - 3, true {each} WHERE n % 10 = 5")
            head.last_seq = LONG
            assert {name: cost for name, cost in costs(connection) if not 0 < cost < 1000} == {}


async def test_a_write_leaves_its_search_terms_for_the_chore_to_index(tmp_path):
    url, waiting_pages = shared_postgres().create(), "SELECT gin_clean_pending_list('search_entries_by_term')"
    documents = [(1, seq, " ".join(map(str, range(1000)))) for seq in range(50)]

    def add(transaction):
        search.add_terms(transaction.connection, 1, documents, [])

    async with open_store(config_for(tmp_path, url)) as store:
        # As much as a quick import adds between two rounds of the chore: over 80 MB, in pages of 8 KB.
        for _ in range(70):
            await store.write(add)
        assert query(url, waiting_pages)[0][0] > 10_000
        await store.write(add)
        await search.settle(store)
        assert query(url, waiting_pages) == [(0,)]
