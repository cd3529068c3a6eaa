"""The group commit: one writer gathers writes and all live text, commits, and only then wakes readers."""

import asyncio
import logging
import sqlite3
import time
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from operator import itemgetter
from typing import Any, Protocol, TypeVar

from sqlalchemy import Connection, insert, select
from sqlalchemy.exc import SQLAlchemyError

from inlay.store import bus
from inlay.store.db.database import (
    BUSY_TIMEOUT_MS,
    Database,
    StorageUnavailable,
    discard,
    sqlite_of,
    storage_errors,
)
from inlay.store.db.postgres_commits import PostgresCommits, undoes_batch
from inlay.store.db.prepared import Prepared, among
from inlay.store.log.conversation import ConversationLog, Transaction
from inlay.store.tables.conversations import chunks, conversations

logger = logging.getLogger(__name__)
T = TypeVar("T")
TICK_S = 0.05
LONGEST_TICK_S = 0.1
TICK_S_PER_STREAM = 0.001
"""A tick costs about a fifth of this for each stream, so with many streams the ticks grow longer."""
GATHERING_S = 0.002
"""How long before a tick the models' sockets are read, after a lull."""
MANY_STREAMS = 16
WRITES_PER_COMMIT = 32
QUICK_COMMIT_S = 0.004
"""While the disk is this quick, a lone write waits for it on the event loop: a thread would add as much."""
HEAD_START = 2
"""Rounds of the event loop in which a new turn asks its model, before clients are told that it began."""

_LOCK = Prepared(
    select(conversations.c.key, conversations.c.attempt, conversations.c.turn, conversations.c.status)
    .where(among(conversations.c.key, "keys"))
    # One order for every process, so that two batches never wait for each other.
    .order_by(conversations.c.key)
    .with_for_update()
)
INSERT_CHUNKS = Prepared(insert(chunks))
_CHUNK_PLACE = itemgetter("conversation", "seq", "start", "at")
# psycopg would send a statement for each chunk.
_INSERT_CHUNK_ARRAYS = (
    "INSERT INTO chunk (conversation, seq, start, at, text)"
    " SELECT * FROM unnest(%b::int[], %b::int[], %b::int[], %b::float8[], %b::bytea[])"
)
Enqueue = Callable[[ConversationLog], None]
"""Gives a turn to a worker, in the transaction that began it."""


class Superseded(Exception):
    """The turn has settled or passed to another attempt, so this writer may write no more."""


@dataclass(slots=True)
class Write:
    key: int | None
    """The conversation to lock."""
    done: Callable[[Any, BaseException | None], None]
    work: Callable[[Transaction], Any] | None = None
    slow: bool = False
    fence: tuple[int, int] | None = None
    """With no `work`: the attempt and turn that `chunks` belong to."""
    chunks: list[dict[str, Any]] = field(default_factory=list)
    result: Any = None
    error: BaseException | None = None


class Source(Protocol):
    def drain(self) -> Write | None:
        """Hand over all that has gathered since the last call."""
        ...


class TurnWriter(Protocol):
    """All that a running turn's log needs of a writer."""

    def schedule(self, source: Source, *, urgent: bool) -> None:
        """Drain the source and commit that: at once if it is urgent, or else at the next tick."""
        ...

    def lull(self) -> Awaitable[object] | None:
        """While many turns stream, a wait that ends just before their text is next committed."""
        ...


class Writer:
    def __init__(
        self, database: Database, wakeups: bus.Bus, check: Callable[[Transaction], None], enqueue: Enqueue
    ) -> None:
        """`check` sees each write when it is done, and may refuse it by raising."""
        self.has_failed = False
        """Storage has refused a write. Whoever finds that it works again clears this."""
        self._check = check
        self._enqueue = enqueue
        self._database = database
        self._bus = wakeups
        self._connection: Connection | None = None
        self._postgres = None if database.is_sqlite else PostgresCommits(database, wakeups.origin)
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="inlay-write")
        self._writes: list[Write] = []
        self._urgent: dict[Source, None] = {}
        self._waiting: dict[Source, None] = {}
        self._tick: asyncio.TimerHandle | None = None
        self._tick_is_near = asyncio.Event()
        self._streams = 0
        """How many turns had written at the last tick."""
        self._due = asyncio.Event()
        self._closing = False
        self._short_of_room = False
        self._last_commit_s = QUICK_COMMIT_S
        self._task = asyncio.create_task(self._run(), name="inlay-writer")

    async def write(
        self, work: Callable[[Transaction], T], *, key: int | None = None, slow: bool = False
    ) -> T:
        """Run `work` in the next commit, and return its result once that is durable.

        `key` is the conversation that it changes. Pass `slow` if it takes more than a few milliseconds.
        It may run on another thread, and it runs even if the caller stops waiting. If PostgreSQL
        loses the transaction it runs again, so all of its effects must be in the transaction.
        """
        if self._task.done():
            raise StorageUnavailable("The server is shutting down. Try again shortly.")
        future: asyncio.Future[T] = asyncio.get_running_loop().create_future()

        def done(result: T, error: BaseException | None) -> None:
            if future.cancelled():
                return
            if error is None:
                future.set_result(result)
            else:
                future.set_exception(error)

        self._writes.append(Write(key, done, work, slow))
        self._due.set()
        return await future

    def schedule(self, source: Source, *, urgent: bool) -> None:
        if urgent:
            self._urgent[source] = None
            self._due.set()
        else:
            self._waiting[source] = None
            self._start_tick()

    async def close(self) -> None:
        self._closing = True
        self._on_tick()
        await self._task
        if self._postgres:
            await asyncio.get_running_loop().run_in_executor(self._thread, self._postgres.close)
        self._thread.shutdown()
        self._database.lent = None
        discard(self._connection)

    def lull(self) -> Awaitable[object] | None:
        return self._tick_is_near.wait() if self._streams >= MANY_STREAMS else None

    def _start_tick(self) -> None:
        if self._tick is None:
            tick_s = min(max(TICK_S, self._streams * TICK_S_PER_STREAM), LONGEST_TICK_S)
            self._tick = asyncio.get_running_loop().call_later(tick_s - GATHERING_S, self._end_lull)

    def _end_lull(self) -> None:
        self._tick_is_near.set()
        self._tick_is_near.clear()
        self._tick = asyncio.get_running_loop().call_later(GATHERING_S, self._on_tick)

    def _on_tick(self) -> None:
        before, self._streams = self._streams, len(self._waiting)
        self._tick = None
        if max(before, self._streams) >= MANY_STREAMS:  # Every lull must end.
            self._start_tick()
        self._urgent.update(self._waiting)
        self._waiting = {}
        self._due.set()

    async def _run(self) -> None:
        while not self._closing or self._writes or self._urgent:
            await self._due.wait()
            sources, self._urgent = self._urgent, {}
            batch = [write for source in sources if (write := source.drain())]
            batch += self._take_writes()
            if not self._writes:
                self._due.clear()
            if batch:
                await self._commit(batch)

    def _take_writes(self) -> list[Write]:
        """At most one that is slow, since live text waits for the commit. A conversation's stay in order."""
        taken: list[Write] = []
        left: list[Write] = []
        has_slow, held_keys = False, set[int | None]()
        for write in self._writes:
            is_held = write.key is not None and write.key in held_keys
            if len(taken) == WRITES_PER_COMMIT or is_held or (write.slow and has_slow):
                left.append(write)
                held_keys.add(write.key)
            else:
                taken.append(write)
                has_slow |= write.slow
        self._writes = left
        return taken

    async def _commit(self, batch: list[Write]) -> None:
        failure = None
        transactions: list[Transaction] = []
        try:
            with storage_errors():
                transactions = await self._store(batch)
        except Exception as error:
            failure = error
            await asyncio.get_running_loop().run_in_executor(self._thread, self._roll_back_on_sqlite)
        callbacks = [callback for transaction in transactions for callback in transaction.after_commit]
        for callback in callbacks:
            try:
                callback()
            except Exception:
                logger.exception("A step after a commit failed")
        for _ in range(HEAD_START if callbacks else 0):
            await asyncio.sleep(0)
        for write in batch:
            self.has_failed |= isinstance(failure or write.error, StorageUnavailable)
            write.done(write.result, failure or write.error)
        for transaction in transactions:
            self._bus.publish(transaction.topics)

    async def _store(self, batch: list[Write]) -> list[Transaction]:
        loop = asyncio.get_running_loop()
        if self._postgres:
            apply = partial(self._apply, batch=batch)
            return await loop.run_in_executor(self._thread, self._postgres.commit, apply)
        # Statements run on the event loop, where they need not win the GIL back after every row.
        self._database.lent = None
        connection = await self._begin_on_sqlite()
        if is_slow := any(write.slow for write in batch):
            transactions = await loop.run_in_executor(self._thread, self._apply, connection, batch)
        else:
            transactions = self._apply(connection, batch)
        commit, began = sqlite_of(connection).commit, time.monotonic()
        if len(batch) == 1 and not is_slow and self._last_commit_s < QUICK_COMMIT_S:
            commit()
        else:
            await loop.run_in_executor(self._thread, commit)
        self._last_commit_s = time.monotonic() - began
        self._database.lent = connection
        return transactions

    async def _begin_on_sqlite(self) -> Connection:
        if self._connection is None:
            self._connection = self._database.connect_to_write()
            sqlite_of(self._connection).execute("PRAGMA busy_timeout=0")
        if self._database.disk and (short := self._database.disk.make_room()) != self._short_of_room:
            # With little room the write-ahead log is emptied at each commit, not each thousand pages.
            sqlite_of(self._connection).execute(f"PRAGMA wal_autocheckpoint={1 if short else 1000}")
            self._short_of_room = short
        give_up_at = time.monotonic() + BUSY_TIMEOUT_MS / 1000
        while True:
            try:
                sqlite_of(self._connection).execute("BEGIN IMMEDIATE")
                return self._connection
            except sqlite3.OperationalError as error:
                if not error.sqlite_errorname.startswith("SQLITE_BUSY") or time.monotonic() > give_up_at:
                    raise
            await asyncio.sleep(0.002)

    def _roll_back_on_sqlite(self) -> None:
        """The connection stays open: once the last one has closed, a full disk would refuse reads too."""
        if self._connection is not None:
            with suppress(SQLAlchemyError, sqlite3.Error):
                self._connection.rollback()
                sqlite_of(self._connection).rollback()

    def _apply(self, connection: Connection, batch: list[Write]) -> list[Transaction]:
        for write in batch:
            write.result = write.error = None
        transactions = [self._apply_text(connection, batch)]
        for write in batch:
            if write.work is None:
                continue
            transaction = Transaction(connection, self._enqueue)
            with self._savepoint(connection, write, is_alone=len(batch) == 1):
                write.result = write.work(transaction)
                transaction.finish()
                self._check(transaction)
                transactions.append(transaction)
        return transactions

    def _apply_text(self, connection: Connection, batch: list[Write]) -> Transaction:
        """Lock the batch's conversations, and add the text of all its turns in one statement."""
        transaction = Transaction(connection, self._enqueue)
        is_sqlite = self._database.is_sqlite
        needs_order = not is_sqlite and len(batch) > 1
        keys = [write.key for write in batch if write.key is not None and (write.fence or needs_order)]
        if not keys:
            return transaction
        locked = _LOCK.all(connection, keys=keys)
        fences = {key: (attempt, turn) for key, attempt, turn, status in locked if status == "running"}
        text: list[dict[str, Any]] = []
        for write in batch:
            if write.fence is None or write.key is None:
                continue
            if fences.get(write.key) == write.fence:
                text += write.chunks
                transaction.topics.add(bus.log_topic(write.key))
            else:
                write.error = Superseded()
        if text and is_sqlite:
            INSERT_CHUNKS.run(connection, *text)
        elif text:
            records = [(*_CHUNK_PLACE(each), each["text"].encode()) for each in text]
            connection.exec_driver_sql(_INSERT_CHUNK_ARRAYS, tuple(map(list, zip(*records, strict=True))))
        return transaction

    @contextmanager
    def _savepoint(self, connection: Connection, write: Write, *, is_alone: bool) -> Iterator[None]:
        """One write's failure is its own, unless the database has lost the whole transaction."""
        execute = sqlite_of(connection).execute if self._database.is_sqlite else connection.exec_driver_sql
        if not is_alone:
            execute("SAVEPOINT one_write")
        try:
            with storage_errors():
                yield
        except Exception as error:
            write.error = error
            if connection.invalidated or undoes_batch(error):
                raise
            execute("ROLLBACK" if is_alone else "ROLLBACK TO one_write")
        if not is_alone:
            execute("RELEASE one_write")
