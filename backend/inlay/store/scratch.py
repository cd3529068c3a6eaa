"""A store that keeps nothing, for turns that are only tried.

It is one connection to a temporary SQLite database, which has no name on disk and goes with its process.
"""

import asyncio
import sqlite3
import time
from collections.abc import Callable
from contextlib import closing
from functools import cache
from typing import Any, TypeVar

from sqlalchemy import Connection, Engine, NullPool, create_engine, insert

from inlay.store import bus
from inlay.store.db.database import sqlite_of
from inlay.store.log.conversation import ConversationLog, Transaction
from inlay.store.log.writer import INSERT_CHUNKS, Source, TurnWriter
from inlay.store.store import NO_JOBS, BareStore
from inlay.store.tables import metadata
from inlay.store.tables.accounts import users
from inlay.store.tables.conversations import Head

T = TypeVar("T")
LONG_ROUND_S = 0.02
"""After a round of the event loop that is longer, others get as long."""


@cache
def _engine_and_schema() -> tuple[Engine, str]:
    engine = create_engine(
        "sqlite://", creator=lambda: sqlite3.connect("", isolation_level=None), poolclass=NullPool
    )
    with closing(engine.connect()) as connection:
        metadata.create_all(connection)
        return engine, "".join(sqlite_of(connection).iterdump())


class _Unsearched(ConversationLog):
    def index(self, seq: int, text: str | None) -> None:
        pass


class _Transaction(Transaction):
    def _open(self, head: Head) -> ConversationLog:
        return _Unsearched(self, head)


class Scratch(BareStore, TurnWriter):
    """All of its work is done at once, on the event loop, so give it only small pieces."""

    def __init__(self, pace: asyncio.Lock | None = None) -> None:
        """Those that work side by side share `pace`, so that their long reads never add up to one pause."""
        self._pace = pace or asyncio.Lock()
        self._scheduled: set[Source] = set()
        engine, schema = _engine_and_schema()
        self.connection = engine.connect()
        self._execute = sqlite_of(self.connection).execute
        sqlite_of(self.connection).executescript(schema)
        super().__init__(self._read, self._write, self, bus.Bus())

    def apply(self, work: Callable[[Transaction], T]) -> T:
        transaction = _Transaction(self.connection, NO_JOBS.enqueue)
        result = work(transaction)
        transaction.finish()
        return result

    async def _write(
        self, work: Callable[[Transaction], T], *, key: int | None = None, slow: bool = False
    ) -> T:
        return self.apply(work)

    def schedule(self, source: Source, *, urgent: bool) -> None:
        if source not in self._scheduled:
            self._scheduled.add(source)
            asyncio.get_running_loop().call_soon(self._take, source)

    def lull(self) -> None:
        return None

    def _take(self, source: Source) -> None:
        self._scheduled.remove(source)
        if write := source.drain():
            try:
                if write.work:
                    write.result = self.apply(write.work)
                else:
                    INSERT_CHUNKS.run(self.connection, *write.chunks)
            except Exception as error:
                write.error = error
            write.done(write.result, write.error)

    @staticmethod
    async def prepare() -> None:
        """Otherwise the first one holds up the event loop."""
        await asyncio.to_thread(_engine_and_schema)

    async def _read(
        self, query: Callable[[Connection], T], *, slow: bool = False, snapshot: bool = True
    ) -> T:
        await self._pace.acquire()
        asyncio.get_running_loop().call_soon(self._make_way, time.thread_time())
        return query(self.connection)

    def _make_way(self, began: float) -> None:
        """The time includes what was done with the rows, such as building a request from them."""
        if (took := time.thread_time() - began) > LONG_ROUND_S:
            asyncio.get_running_loop().call_later(took, self._pace.release)
        else:
            self._pace.release()

    def add_user(self, user_id: int, name: str, personal_instructions: str) -> None:
        about: dict[str, Any] = {"name": name, "personal_instructions": personal_instructions}
        self.connection.execute(insert(users), {"id": user_id, "operator": False, "created_at": 0, **about})

    def mark(self, name: str) -> None:
        self._execute(f"SAVEPOINT {name}")

    def undo_since(self, name: str) -> None:
        self._execute(f"ROLLBACK TO {name}")
        self._execute(f"RELEASE {name}")

    def close(self) -> None:
        self.connection.close()
