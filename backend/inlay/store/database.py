"""Connections to SQLite or PostgreSQL, and reading from them."""

import asyncio
import logging
import sqlite3
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from sqlalchemy import URL, Connection, Engine, create_engine, event, make_url
from sqlalchemy.exc import ArgumentError, DBAPIError, InterfaceError, InternalError, OperationalError

from inlay.core.errors import Invalid, Unavailable

logger = logging.getLogger(__name__)
T = TypeVar("T")
BUSY_TIMEOUT_MS = 5000
READ_THREADS = 8


class StorageUnavailable(Unavailable):
    code = "storage_unavailable"


@contextmanager
def storage_errors() -> Iterator[None]:
    """Turn a database that is full, locked or away into a refusal that clients can retry."""
    try:
        yield
    except (DBAPIError, sqlite3.OperationalError) as error:
        cause: BaseException = error
        if isinstance(error, DBAPIError):
            outage = isinstance(error, OperationalError | InterfaceError | InternalError)
            if not (outage or error.connection_invalidated):
                raise
            cause = error.orig or error
        logger.error("The database failed: %s", str(cause).partition("\n")[0])
        raise StorageUnavailable(
            "The database is full or cannot be reached. Try again shortly; if it lasts, tell the operator."
        ) from error


def database_url(home: Path, configured: str | None) -> URL:
    if configured is None:
        return URL.create("sqlite", database=str(home / "inlay.db"))
    try:
        url = make_url(configured)
    except (ArgumentError, ValueError):
        raise Invalid("database_url is not a URL; give one like postgresql://localhost/inlay.") from None
    if url.get_backend_name() in ("postgresql", "postgres"):
        return url.set(drivername="postgresql+psycopg")
    if url.get_backend_name() == "sqlite" and url.database and url.database != ":memory:":
        return URL.create("sqlite", database=str(home / url.database))
    raise Invalid("database_url must name a PostgreSQL database or a SQLite file.")


def _sqlite_engine(url: URL, file: Path) -> Engine:
    # SQLite gives its WAL and shared-memory files the permissions of this one.
    if not file.exists():
        file.touch(mode=0o600)
    engine = create_engine(url, hide_parameters=True, pool_size=READ_THREADS, max_overflow=-1)

    @event.listens_for(engine, "connect")
    def configure(connection: sqlite3.Connection, _record: Any) -> None:  # pyright: ignore[reportUnusedFunction]
        # We issue BEGIN ourselves: the driver would begin only at the first write.
        connection.isolation_level = None
        for pragma in (
            f"busy_timeout={BUSY_TIMEOUT_MS}",
            "journal_mode=WAL",
            "synchronous=FULL",
            "secure_delete=ON",
            "journal_size_limit=4194304",
        ):
            connection.execute(f"PRAGMA {pragma}")

    return engine


def _postgres_engine(url: URL) -> Engine:
    try:
        return create_engine(
            url,
            hide_parameters=True,
            pool_size=READ_THREADS,
            max_overflow=-1,
            connect_args={"connect_timeout": 5, "tcp_user_timeout": 10_000, "keepalives_idle": 5},
        )
    except ImportError:
        raise Invalid(
            "PostgreSQL needs the extra `postgres`: pip install '.[postgres]' in a clone."
        ) from None


def sqlite_of(connection: Connection) -> sqlite3.Connection:
    driver = connection.connection.driver_connection
    assert isinstance(driver, sqlite3.Connection)
    return driver


class Database:
    def __init__(self, url: URL) -> None:
        self.url = url
        self.file = Path(url.database or "") if url.get_backend_name() == "sqlite" else None
        self.engine = _sqlite_engine(url, self.file) if self.file else _postgres_engine(url)
        self._threads = ThreadPoolExecutor(READ_THREADS, thread_name_prefix="inlay-read")

    @property
    def is_sqlite(self) -> bool:
        return self.file is not None

    @contextmanager
    def snapshot(self) -> Iterator[Connection]:
        """A connection on which every query sees the same committed state. It blocks."""
        with storage_errors(), self.engine.connect() as connection:
            if self.is_sqlite:
                sqlite_of(connection).execute("BEGIN")
            else:
                connection.execution_options(isolation_level="REPEATABLE READ")
            yield connection

    async def read(self, query: Callable[[Connection], T], *, slow: bool = False) -> T:
        """Run `query` on a snapshot. Pass `slow` unless it only looks up a few rows by index.

        A quick SQLite query costs less than the hop to a thread would, so it runs on the event loop.
        """
        if self.is_sqlite and not slow:
            return self._read(query)
        return await asyncio.get_running_loop().run_in_executor(self._threads, self._read_again_if_cut, query)

    def _read(self, query: Callable[[Connection], T]) -> T:
        with self.snapshot() as connection:
            return query(connection)

    def _read_again_if_cut(self, query: Callable[[Connection], T]) -> T:
        try:
            return self._read(query)
        except StorageUnavailable as error:
            # The pool learns of a restarted server only by using one of its old connections.
            if not getattr(error.__cause__, "connection_invalidated", False):
                raise
        return self._read(query)

    def close(self) -> None:
        self._threads.shutdown(cancel_futures=True)
        self.engine.dispose()
