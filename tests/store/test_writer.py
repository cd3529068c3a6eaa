import asyncio
import threading
import time

import pytest
from sqlalchemy import insert
from sqlalchemy.exc import IntegrityError

from inlay.core.rows import AssistantData, NoticeData, UserData
from inlay.core.turns import Ending
from inlay.store import bus, quota
from inlay.store.db.database import sqlite_of
from inlay.store.log import claims, lifecycle, reading, recovery
from inlay.store.log.conversation import ROW_BYTES
from inlay.store.log.turn_log import TurnLog
from inlay.store.log.writer import MANY_STREAMS, QUICK_COMMIT_S, Superseded
from inlay.store.store import open_store
from inlay.store.tables.accounts import settings
from tests.support.logs import appending, claimed_turn, rows_of, texts_of

ODD_TEXTS = ["a\x00b", "\\x00 \\ %s %(a)s :name $1 '\"", "\ufeff\uffff\U0010ffff", "\r\n\t ", "é" * 5000]


async def test_one_writes_failure_never_fails_its_batch_and_leaves_nothing_behind(store):
    key = (await claimed_turn(store)).key

    def raises(log):
        log.append(UserData(), "undone")
        log.save()
        raise LookupError

    def breaks_a_constraint(log):
        log.append(UserData(), "undone")
        log.save()
        log.connection.execute(insert(settings), [{"name": "twice", "value": ""}] * 2)

    works = [appending("first"), raises, appending("second"), breaks_a_constraint, appending("third")]
    outcomes = await asyncio.gather(*(store.change(key, work) for work in works), return_exceptions=True)
    assert [type(each) for each in outcomes[1::2]] == [LookupError, IntegrityError]
    assert outcomes[::2] == [2, 3, 4]
    assert await texts_of(store, key) == ["Hello", "first", "second", "third"]


@pytest.mark.parametrize("late", ["text", "row", "ending"])
async def test_a_superseded_attempt_can_write_nothing_while_its_batch_goes_on(store, late):
    heads = [await claimed_turn(store) for _ in range(2)]
    stale, live = logs = [TurnLog(store.writer, head) for head in heads]
    replies = [log.stream("assistant") for log in logs]
    for reply in replies:
        reply.write("before")
    await asyncio.gather(stale.flush(), live.flush())
    await store.change(stale.key, recovery.recover)
    await store.change(stale.key, lambda log: claims.claim(log, "successor"))
    stored = await rows_of(store, stale.key)

    for reply in replies:
        reply.write(" after")
    if late == "row":
        stale.append(NoticeData(code="late"), "late")
    last = (
        stale.commit(lambda log: lifecycle.settle(log, Ending("pause")))
        if late == "ending"
        else stale.flush()
    )
    refused, _ = await asyncio.gather(last, live.flush(), return_exceptions=True)

    assert isinstance(refused, Superseded)
    assert await rows_of(store, stale.key) == stored
    assert [(row.text, row.state) for row in stored[1:]] == [("before", "interrupted")]
    assert await texts_of(store, live.key) == ["Hello", "before after"]


async def test_a_reader_is_woken_only_once_another_connection_can_see_the_write(store):
    key, seen = (await claimed_turn(store)).key, []

    def look():
        with store.database.snapshot() as connection:
            seen.append(reading.row_text(connection, key, 2))

    with store.bus.listening(bus.log_topic(key), look):
        await store.change(key, appending("stored"))
    assert seen == ["stored"]


async def test_two_writers_on_one_conversation_leave_no_gap_and_lose_no_row(config, store):
    key = (await claimed_turn(store)).key

    async def add(writer, name):
        return [await writer.change(key, appending(f"{name}{number}")) for number in range(20)]

    async with open_store(config) as other:
        ours, theirs = await asyncio.gather(add(store, "a"), add(other, "b"))
    assert sorted(ours + theirs) == list(range(2, 42))
    texts = await texts_of(store, key)
    assert [texts[seq - 1] for seq in theirs] == [f"b{number}" for number in range(20)]


async def test_any_text_comes_back_unchanged_open_or_closed(store):
    for text in ODD_TEXTS:
        head = await claimed_turn(store, text)
        log = TurnLog(store.writer, head)
        reply = log.stream("assistant")
        for piece in (text[:2], text[2:]):
            reply.write(piece)
            await log.flush()
        assert await texts_of(store, head.key) == [text, text]
        reply.close(AssistantData(extra={text: [text]}))
        log.set(activity=text)
        await log.commit(lambda locked, text=text: locked.rename(text))
        closed = (await rows_of(store, head.key))[-1]
        stored = (await store.read(lambda connection, head=head: reading.heads(connection, [head.key])))[
            head.key
        ]
        assert (closed.text, closed.data, stored.title, stored.activity) == (
            text,
            {"extra": {text: [text]}},
            text,
            text,
        )


async def test_many_streams_bring_lulls_which_end_though_nothing_more_is_written(store):
    heads = await asyncio.gather(*(claimed_turn(store) for _ in range(MANY_STREAMS)))
    replies = [TurnLog(store.writer, head).stream("assistant") for head in heads]
    async with asyncio.timeout(30):
        while not (lull := store.writer.lull()):
            for reply in replies:
                reply.write("word ")
            await asyncio.sleep(0.005)
        while lull:  # Nothing is written any more.
            await lull
            lull = store.writer.lull()
    await store.write(lambda _: None)
    assert await texts_of(store, heads[0].key) == ["Hello", replies[0].text]


async def test_a_write_that_fails_alone_leaves_nothing_behind(store):
    key = (await claimed_turn(store)).key

    def raises(log):
        log.append(UserData(), "undone")
        log.save()
        raise LookupError

    with pytest.raises(LookupError):
        await store.change(key, raises)
    await store.change(key, appending("next"))
    assert await texts_of(store, key) == ["Hello", "next"]


@pytest.mark.parametrize("database", ["sqlite"])
async def test_after_a_slow_commit_the_event_loop_does_not_wait_for_the_disk(store, monkeypatch):
    key, threads, slow_s = (await claimed_turn(store)).key, [], 2 * QUICK_COMMIT_S

    def trace(statement):
        if statement == "COMMIT":
            threads.append(threading.current_thread())
            time.sleep(slow_s)

    await store.write(lambda transaction: sqlite_of(transaction.connection).set_trace_callback(trace))
    await store.change(key, appending("after a slow one"))
    assert threads[-1] is not threading.current_thread()
    monkeypatch.setattr("inlay.store.log.writer.QUICK_COMMIT_S", 3600)
    await store.change(key, appending("on a disk that counts as quick"))
    assert threads[-1] is threading.current_thread()


async def test_a_turn_sees_what_other_writes_did_to_its_head_between_two_of_its_own(store):
    log = TurnLog(store.writer, await claimed_turn(store))

    async def used():
        return await store.read(lambda connection: quota.bytes_of(connection, 1))

    await log.commit(lambda locked: None)
    await store.change(log.key, lambda locked: locked.rename("Meanwhile"))
    assert await log.commit(lambda locked: locked.head.title) == "Meanwhile"

    before = await used()
    await store.write(lambda transaction: quota._catch_up(transaction, 1))
    log.append(UserData(), "12345")
    await log.flush()
    assert await used() == before + ROW_BYTES + 5
