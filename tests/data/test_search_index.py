"""The index itself, with shards so small that a few conversations fill many."""

import random

import pytest
from sqlalchemy import true

from inlay.config.settings import Config
from inlay.core.rows import UserData
from inlay.service.search import find
from inlay.store import erasure, search
from inlay.store.search import sqlite
from inlay.store.store import open_store
from inlay.store.tables.conversations import conversations
from tests.support.databases import fresh_database


@pytest.fixture(autouse=True)
def small_shards(monkeypatch):
    monkeypatch.setattr(sqlite, "SHARD_CHARACTERS", 500)
    monkeypatch.setattr(sqlite, "MERGE_PAGES", 4)


async def create(store, *texts, user_id=1, **fields):
    def work(transaction):
        log = transaction.create(user_id, "assistant", 1, **fields)
        for text in texts:
            log.append(UserData(), text)
        return log.head.key

    key = await store.write(work)
    if key % 3 == 0:  # So that some terms wait, and others have been moved.
        await search.settle(store)
    return key


async def delete(store, key):
    await store.change(key, erasure.hide)
    await erasure.erase(store, key)


async def found(store, query, limit=100, offset=0, narrow=conversations.c.visibility == "shown"):
    hits = await store.read(lambda connection: search.find(connection, 1, query, narrow, limit, offset))
    return [(key, hit.seq) for key, hit in hits]


async def test_every_page_agrees_with_a_plain_scan_for_rare_and_common_words(database, tmp_path):
    chance = random.Random(1)
    shares = {"common": 0.8, "usual": 0.1, "scarce": 0.01}

    def text():
        return " ".join(["filler", *(word for word, share in shares.items() if chance.random() < share)])

    with fresh_database(database) as url:
        (tmp_path / "inlay.toml").write_text(f'database_url = "{url}"' if url else "")
        async with open_store(Config(tmp_path)) as store:
            held = {}
            for number in range(200):
                texts, at, user_id = [text(), text()], chance.randrange(100), 1 + (number % 5 == 0)
                key = await create(store, *texts, user_id=user_id, updated_at=at, archived=number % 3 == 0)
                held |= {key: (at, texts)} if user_id == 1 else {}
            for key in chance.sample(sorted(held), 40):
                held[key][1].append(text())
                await store.change(key, lambda log, key=key: log.append(UserData(), held[key][1][-1]))
                if chance.random() < 0.1:
                    await search.settle(store)
            for key in chance.sample(sorted(held), 5):
                await delete(store, key)
                del held[key]

            for query in ("common", "usual", "scarce", "usual comm", "absent"):
                expected = [
                    (key, max(seqs))
                    for key in sorted(held, key=lambda key: (held[key][0], key), reverse=True)
                    if (
                        seqs := [
                            n
                            for n, said in enumerate(held[key][1], 1)
                            if all(w in said for w in query.split())
                        ]
                    )
                ]
                for limit, offset in [(1, 0), (2, 0), (3, 2), (500, 0)]:
                    assert await found(store, query, limit, offset) == expected[offset : offset + limit]


async def test_the_matches_of_other_users_are_never_read(database, tmp_path, monkeypatch):
    with fresh_database(database) as url:
        (tmp_path / "inlay.toml").write_text(f'database_url = "{url}"' if url else "")
        async with open_store(Config(tmp_path)) as store:
            keys = [await create(store, "common 1ucommon", user_id=user_id) for user_id in (1, 2, 11, 1)]
            index = await store.read(search._index)
            match, read = index.match, set()

            def watched(*arguments):
                read.update(matches := match(*arguments))
                return matches

            monkeypatch.setattr(index, "match", watched)
            assert await found(store, "comm") == [(keys[3], 1), (keys[0], 1)]
            assert read == {keys[0], keys[3]}


async def test_erased_words_leave_the_files_and_other_shards_are_not_rewritten(tmp_path):
    def files():
        return b"".join(each.read_bytes() for each in tmp_path.glob("inlay.db*"))

    def first_shard(connection):
        return connection.exec_driver_sql("SELECT * FROM search_1_data").all()

    async with open_store(Config(tmp_path)) as store:
        for number in range(30):
            await create(store, f"ordinary words number {number} " * 3)
        key = await create(store, "QUETZALCOATLUS", "鱻龘", "PTERANODON " * 2000, title="XYLOPHONIST")
        neighbour = await create(store, "neighbour")
        await store.change(key, lambda log: log.rename("ZUGZWANGED"))
        await find(store, 1, "pteranodon", true(), 1, 0)
        # In lower case and short of their first letters, these can come only from the index.
        traces = [b"etzalcoatlus", b"lophonist", b"gzwanged", b"eranodon", "鱻龘".encode()]
        assert all(trace in files() for trace in traces)
        await search.settle(store)
        await store.change(key, lambda log: log.append(UserData(), "ARCHAEOPTERYX"))
        assert b"chaeopteryx" in files() and await found(store, "archaeopt") == [(key, 4)]
        traces.append(b"chaeopteryx")
        await erasure.purge_index(store)
        untouched = await store.read(first_shard)

        await delete(store, key)
        assert not any(trace in files() for trace in traces)
        assert await store.read(first_shard) == untouched
        assert await found(store, "quetzalcoatlus", narrow=true()) == []
        assert await found(store, "neighbour") == [(neighbour, 1)]


async def test_the_index_outlasts_thousands_of_deletions(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite, "SHARD_CHARACTERS", 10**9)
    async with open_store(Config(tmp_path)) as store:
        long_text = " ".join(f"word{number}" for number in range(1000))
        first, second = await create(store, long_text), await create(store, "kept word7")
        await search.settle(store)

        def come_and_go(transaction):
            for key in range(second + 1, second + 2500):
                search.add(transaction.connection, 1, key, [(1, "passing")])
                sqlite.settle(transaction.connection)
                search.remove(transaction.connection, 1, key, [(1, "passing")])
                while search.purge(transaction.connection):
                    pass

        await store.write(come_and_go, slow=True)
        assert await found(store, "word7") == [(second, 1), (first, 1)]
        await delete(store, second)
        assert (await found(store, "word7"), await found(store, "kept")) == ([(first, 1)], [])
    assert b"kept" not in (tmp_path / "inlay.db").read_bytes()
