"""One process's access to the database."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from typing import Protocol, TypeVar

from sqlalchemy import Connection

from inlay.config.settings import Config
from inlay.store import bus, news
from inlay.store.db import postgres_notify
from inlay.store.db.database import Database, StorageUnavailable, database_url
from inlay.store.log.conversation import ConversationLog, Transaction
from inlay.store.log.tail import Tail
from inlay.store.log.writer import TurnWriter, Writer
from inlay.store.migrate import migrate
from inlay.store.notifications import Delivery
from inlay.store.quota import Quota

T = TypeVar("T")
STORAGE_RETRY_S = 0.5


async def until_storage_answers(attempt: Callable[[], Awaitable[T]]) -> T:
    while True:
        with suppress(StorageUnavailable):
            return await attempt()
        await asyncio.sleep(STORAGE_RETRY_S)


class Jobs(Protocol):
    """Gives work to a worker, in the transaction that calls for it."""

    def enqueue(self, log: ConversationLog) -> None:
        """Arrange for `log.head.attempt` to be claimed."""

    def enqueue_delivery(self, transaction: Transaction, delivery: Delivery) -> None:
        """Arrange for the attempt to be made after its pause."""


class _NoJobs(Jobs):
    """For a command, which runs none. A server or worker finds what it leaves."""


NO_JOBS = _NoJobs()


class _Read(Protocol):
    async def __call__(
        self, query: Callable[[Connection], T], *, slow: bool = False, snapshot: bool = True
    ) -> T: ...


class _Write(Protocol):
    async def __call__(
        self, work: Callable[[Transaction], T], *, key: int | None = None, slow: bool = False
    ) -> T: ...


class BareStore:
    """As much of a store as a turn uses."""

    def __init__(self, read: _Read, write: _Write, turn_writer: TurnWriter, topics: bus.Bus) -> None:
        self.read, self.write, self.turn_writer, self.bus = read, write, turn_writer, topics

    async def change(self, key: int, work: Callable[[ConversationLog], T], *, slow: bool = False) -> T:
        """Change one conversation, and return the result once that is durable."""
        return await self.write(lambda transaction: work(transaction.log(key)), key=key, slow=slow)

    async def read_with_retry(self, query: Callable[[Connection], T], **how: bool) -> T:
        """For a running turn, which would rather wait out a restart of the database than fail."""
        return await until_storage_answers(lambda: self.read(query, **how))

    async def report_failed_write(self, key: int) -> None:
        """Tell the conversation's viewers."""
        self.bus.publish([bus.failure_topic(key)])


class Store(BareStore):
    def __init__(self, database: Database, config: Config, jobs: Jobs) -> None:
        topics, quota = bus.Bus(), Quota(config, database)

        def after_each_write(transaction: Transaction) -> None:
            quota.enforce(transaction)
            news.record(transaction, config, jobs.enqueue_delivery)

        self.database = database
        self.writer = Writer(database, topics, after_each_write, jobs.enqueue)
        self.tail = Tail(database, topics)
        super().__init__(database.read, self.writer.write, self.writer, topics)

    async def report_failed_write(self, key: int) -> None:
        """In other processes too, if the database can still pass it on."""
        await super().report_failed_write(key)
        if not self.database.is_sqlite:
            topics = [bus.failure_topic(key)]
            with suppress(StorageUnavailable):
                await self.read(lambda connection: postgres_notify.send(connection, self.bus.origin, topics))


@asynccontextmanager
async def open_store(config: Config, jobs: Jobs = NO_JOBS) -> AsyncIterator[Store]:
    config.home.mkdir(mode=0o700, parents=True, exist_ok=True)
    database = Database(database_url(config.home, config.settings.database_url))
    try:
        migrate(database)
        store = Store(database, config, jobs)
        try:
            yield store
        finally:
            await store.tail.close()
            await store.writer.close()
    finally:
        database.close()
