"""Connections to SQLite or PostgreSQL, and reading from them."""

import asyncio
import logging
import sqlite3
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, suppress
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any, TypeVar, cast

from sqlalchemy import URL, Connection, Engine, create_engine, event, make_url
from sqlalchemy.exc import (
    ArgumentError,
    DBAPIError,
    InterfaceError,
    InternalError,
    OperationalError,
    SQLAlchemyError,
)

from inlay.core.errors import Conflict, Invalid, Unavailable
from inlay.store.db.disk import Disk

logger = logging.getLogger(__name__)
T = TypeVar("T")
BUSY_TIMEOUT_MS = 5000
OLDEST_SQLITE = (3, 35)
OLDEST_POSTGRES = 13
READ_THREADS = 4
"""For quick reads, and as many again for slow ones, so that searches never hold up the streams."""
_LOG_AGAIN_AFTER_S = 10

_POSTGRES_DEFAULTS = {
    "application_name": "inlay",
    "client_encoding": "utf8",
    # A database that has vanished without a word is noticed in seconds, not hours.
    "connect_timeout": "5",
    "tcp_user_timeout": "10000",
    "keepalives_idle": "5",
    "keepalives_interval": "1",
}
# Statistics say that conversations are short and chunks few, and plans that trust them would read them whole.
# And a commit that is acknowledged before it is on disk could lose text that has been shown.
# The default compression of long texts holds the writer for a tenth of a second a megabyte.
_POSTGRES_SESSION = (
    "SET enable_seqscan = off; SET enable_sort = off; SET enable_incremental_sort = off; SET jit = off;"
    " SELECT set_config(name, 'lz4', false) FROM pg_settings"
    " WHERE name = 'default_toast_compression' AND 'lz4' = ANY(enumvals);"
    " SELECT set_config('synchronous_commit', 'on', false)"
    " WHERE current_setting('synchronous_commit') = 'off'"
)


class StorageUnavailable(Unavailable):
    code = "storage_unavailable"


@lru_cache(maxsize=16)
def _log_once(cause: str, _period: float) -> None:
    """In an outage every request and poll fails in the same way."""
    logger.error("The database failed: %s", cause)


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
        _log_once(str(cause).partition("\n")[0], time.monotonic() // _LOG_AGAIN_AFTER_S)
        raise StorageUnavailable(
            "The database is full or cannot be reached. Try again shortly; if it lasts, tell the operator."
        ) from error


def sqlite_url(file: Path) -> URL:
    return URL.create("sqlite", database=str(file))


def database_url(home: Path, configured: str | None) -> URL:
    if configured is None:
        return sqlite_url(home / "inlay.db")
    try:
        url = make_url(configured)
    except (ArgumentError, ValueError):
        raise Invalid("database_url is not a URL; give one like postgresql://localhost/inlay.") from None
    if url.get_backend_name() in ("postgresql", "postgres"):
        if "@" in f"{url.host}{url.database}":
            raise Invalid("database_url has an @ in its password. Write it as %40.")
        return url.set(drivername="postgresql+psycopg", query={**_POSTGRES_DEFAULTS, **url.query})
    if url.get_backend_name() == "sqlite" and url.database and url.database != ":memory:":
        return sqlite_url(home / url.database)
    raise Invalid("database_url must name a PostgreSQL database or a SQLite file.")


def _check_sqlite() -> None:
    needed = f"Inlay needs SQLite {'.'.join(map(str, OLDEST_SQLITE))} or newer, with FTS5 and JSON"
    remedy = "Install a newer Python (`uv python install` brings one), or set database_url to PostgreSQL."
    if sqlite3.sqlite_version_info < OLDEST_SQLITE:
        raise Invalid(f"{needed}, and this Python has {sqlite3.sqlite_version}. {remedy}")
    with closing(sqlite3.connect(":memory:")) as trial:
        try:
            trial.executescript("CREATE VIRTUAL TABLE trial USING fts5(text); SELECT json('1')")
        except sqlite3.OperationalError as error:
            raise Invalid(f"{needed}, and this Python's says: {error}. {remedy}") from None


def _sqlite_engine(url: URL, file: Path) -> Engine:
    _check_sqlite()
    # SQLite gives its WAL and shared-memory files the permissions of this one.
    if not file.exists():
        file.touch(mode=0o600)
    engine = create_engine(
        url,
        hide_parameters=True,
        pool_size=2 * READ_THREADS,
        max_overflow=-1,
        connect_args={"cached_statements": 512},
    )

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


def require_postgres_extra() -> None:
    if not (find_spec("psycopg") and find_spec("procrastinate")):
        raise Invalid("PostgreSQL needs the extra `postgres`: pip install '.[postgres]' in a clone.")


def _postgres_engine(url: URL) -> Engine:
    require_postgres_extra()
    engine = create_engine(
        url,
        hide_parameters=True,
        pool_size=2 * READ_THREADS + 1,
        max_overflow=-1,
        pool_use_lifo=True,  # The connection that was used last has its statements planned.
        isolation_level="REPEATABLE READ",
    )

    @event.listens_for(engine, "connect")
    def configure(connection: Any, _record: Any) -> None:  # pyright: ignore[reportUnusedFunction]
        if (version := connection.info.server_version // 10_000) < OLDEST_POSTGRES:
            raise Invalid(f"Inlay needs PostgreSQL {OLDEST_POSTGRES} or newer, and this one is {version}.")
        connection.execute(_POSTGRES_SESSION)
        connection.commit()

    return engine


def sqlite_of(connection: Connection) -> sqlite3.Connection:
    return cast(sqlite3.Connection, connection.connection.dbapi_connection)


class OnDriver:
    """Gives the driver's own connection. psycopg's errors leave it as SQLAlchemy would raise them."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def __enter__(self) -> Any:
        self._driver: Any = self._connection.connection.dbapi_connection
        return self._driver

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        if error is None or isinstance(self._driver, sqlite3.Connection):
            return
        if isinstance(error, self._driver.Error):
            if self._driver.closed:
                # Only by failing itself does SQLAlchemy learn to drop the pool's other connections too.
                self._connection.exec_driver_sql("SELECT 1")
            raise DBAPIError.instance(None, None, error, self._driver.Error) from error


def run_on_driver(connection: Connection, sql: str, parameters: Any = ()) -> None:
    """For a statement that a send waits for: SQLAlchemy would take as long as the round trip."""
    with OnDriver(connection) as driver:
        driver.execute(sql, parameters)


@contextmanager
def only_process(file: Path | None, remedy: str) -> Iterator[None]:
    """Hold the lock that a server keeps on its SQLite file."""
    from filelock import FileLock, Timeout

    with ExitStack() as held:
        try:
            held.enter_context(FileLock(f"{file}.lock", mode=0o600, timeout=0))
        except Timeout:
            raise Conflict(f"Another Inlay server is using {file}. {remedy}") from None
        yield


def discard(connection: Connection | None) -> None:
    """Close a connection that may be broken, without giving it back to the pool."""
    if connection is not None:
        with suppress(SQLAlchemyError):
            connection.invalidate()
            connection.close()


def _read_again_if_cut(
    connect: Callable[[], AbstractContextManager[Connection]], query: Callable[[Connection], T]
) -> T:
    try:
        with connect() as connection:
            return query(connection)
    except StorageUnavailable as error:
        # The pool learns of a restarted server only by using one of its old connections.
        if not getattr(error.__cause__, "connection_invalidated", False):
            raise
    with connect() as connection:
        return query(connection)


class Database:
    def __init__(self, url: URL) -> None:
        self.url = url
        self.file = Path(url.database or "") if url.get_backend_name() == "sqlite" else None
        self.engine = _sqlite_engine(url, self.file) if self.file else _postgres_engine(url)
        self.disk = Disk(self.file) if self.file else None
        if self.disk:
            self.disk.make_room()
        self._loop_connection: Connection | None = None
        self.lent: Connection | None = None
        """SQLite's writing connection, between commits. Any other forgets its cached pages at each one."""
        self._quick_threads = ThreadPoolExecutor(READ_THREADS, thread_name_prefix="inlay-read")
        self._slow_threads = ThreadPoolExecutor(READ_THREADS, thread_name_prefix="inlay-slow-read")

    def __str__(self) -> str:
        """Never with the password, which the URL's query may hold too."""
        return str(self.file or self.url.set(drivername="postgresql", query={}))

    @property
    def is_sqlite(self) -> bool:
        return self.file is not None

    def is_full(self, connection: Connection) -> bool:
        """Whether SQLite has room left only for deleting."""
        if self.disk is None or not self.disk.is_short():
            return False
        reusable = "SELECT freelist_count * page_size FROM pragma_freelist_count, pragma_page_size"
        return self.disk.is_short(connection.exec_driver_sql(reusable).scalar_one())

    @contextmanager
    def snapshot(self) -> Iterator[Connection]:
        """A connection on which every query sees the same committed state. It blocks."""
        with storage_errors(), self.engine.connect() as connection:
            if self.is_sqlite:
                sqlite_of(connection).execute("BEGIN")
            else:
                connection.begin()  # SQLAlchemy does not see the statements that run on the driver.
            yield connection
            if not self.is_sqlite:
                # After a rollback psycopg would forget its prepared statements.
                connection.commit()

    @contextmanager
    def _without_transaction(self) -> Iterator[Connection]:
        with storage_errors(), self.engine.connect() as connection, OnDriver(connection) as driver:
            driver.autocommit = True
            try:
                yield connection
            finally:
                if not driver.closed:
                    driver.autocommit = False

    def connect_to_write(self) -> Connection:
        """On PostgreSQL each statement sees what others committed while it waited for their locks."""
        connection = self.engine.connect()
        if not self.is_sqlite:
            connection.execution_options(isolation_level="READ COMMITTED")
        return connection

    async def read(self, query: Callable[[Connection], T], *, slow: bool = False, snapshot: bool = True) -> T:
        """Run `query`. Pass `slow` unless it only looks up a few rows by index.

        A quick SQLite query costs less than the hop to a thread would, so it runs on the event loop.
        Without `snapshot` each statement may see a later state, and PostgreSQL saves two round trips.
        """
        if self.is_sqlite and not slow:
            return self._read_on_loop(query)
        threads = self._slow_threads if slow else self._quick_threads
        connect = self.snapshot if snapshot or self.is_sqlite else self._without_transaction
        return await asyncio.get_running_loop().run_in_executor(threads, _read_again_if_cut, connect, query)

    def _read_on_loop(self, query: Callable[[Connection], T]) -> T:
        """These reads never overlap, so they share one connection and save a visit to the pool."""
        with storage_errors():
            self._loop_connection = self._loop_connection or self.engine.connect()
            driver = sqlite_of(connection := self.lent or self._loop_connection)
            driver.execute("BEGIN")
            try:
                return query(connection)
            finally:
                driver.rollback()

    def close(self) -> None:
        self._quick_threads.shutdown(cancel_futures=True)
        self._slow_threads.shutdown(cancel_futures=True)
        discard(self._loop_connection)
        self.engine.dispose()
