"""Copying a whole database to a file and back. All of it blocks."""

import os
import shutil
import sqlite3
import subprocess
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, Protocol

from filelock import FileLock, Timeout
from sqlalchemy import URL, Connection
from sqlalchemy.exc import DBAPIError

from inlay.core.errors import Conflict, Invalid, Unavailable
from inlay.store.db.database import Database
from inlay.store.knowledge import pgvector
from inlay.store.migrate import revision_of
from inlay.store.tables import metadata

_TABLES = "SELECT oid, relname FROM pg_class WHERE relkind = 'r' AND pg_table_is_visible(oid)"


class Dumps(Protocol):
    kind: str
    file_name: str

    def revision(self) -> str | None:
        """The schema's; None if there is no Inlay database here."""
        ...

    def dump(self, target: Path) -> None:
        """One committed state, taken while others write."""
        ...

    def replace(self, source: Path, kept: Path) -> None:
        """Load a dump, and leave what was there in the folder `kept`. Refuses while Inlay is running."""
        ...


def dumps_for(url: URL) -> Dumps:
    return SqliteDumps(url) if url.get_backend_name() == "sqlite" else PostgresDumps(url)


@contextmanager
def _connected(url: URL) -> Iterator[Connection]:
    try:
        with closing(Database(url)) as database, database.engine.connect() as connection:
            yield connection
    except DBAPIError as error:
        raise Unavailable(f"Cannot open the database {url.database}: {error.orig}") from error


class SqliteDumps:
    kind, file_name = "SQLite", "inlay.db"

    def __init__(self, url: URL) -> None:
        self._url = url
        self._file = Path(url.database or "")

    def revision(self) -> str | None:
        if not self._file.exists():
            return None
        with _connected(self._url) as connection:
            return revision_of(connection)

    def dump(self, target: Path) -> None:
        try:
            with closing(sqlite3.connect(self._file)) as live, closing(sqlite3.connect(target)) as copy:
                # In one step, which reads one snapshot; in several it would restart at every commit.
                live.backup(copy)
                verdict = copy.execute("PRAGMA quick_check(1)").fetchone()[0]
        except sqlite3.Error as error:
            verdict = error
        if verdict != "ok":
            raise Unavailable(f"Cannot make a sound copy of {self._file}: {verdict}")

    def replace(self, source: Path, kept: Path) -> None:
        try:
            with FileLock(f"{self._file}.lock", mode=0o600, timeout=0):
                # The old write-ahead log goes too, or SQLite would apply it to the new file.
                for suffix in ("", "-wal", "-shm"):
                    if (old := Path(f"{self._file}{suffix}")).exists():
                        shutil.move(old, kept)
                shutil.move(source, self._file)
        except Timeout:
            raise Conflict(f"A server is using {self._file}. Stop it, then restore.") from None


class PostgresDumps:
    kind, file_name = "PostgreSQL", "inlay.pgdump"

    def __init__(self, url: URL) -> None:
        self._url = url

    def revision(self) -> str | None:
        with _connected(self._url) as connection:
            return revision_of(connection)

    def dump(self, target: Path) -> None:
        with _connected(self._url) as connection:
            has_vectors = pgvector.is_installed(connection)
        # That index can be built again, and without it a restore needs neither pgvector nor a superuser.
        left_out = [f"--exclude-table={pgvector.PREFIX}*", "--extension=plpgsql"] if has_vectors else []
        self._run("pg_dump", "--format=custom", "--compress=0", *left_out, f"--file={target}")

    def replace(self, source: Path, kept: Path) -> None:
        others = (
            "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() "
            "AND usename = current_user AND pid <> pg_backend_pid()"
        )
        with _connected(self._url) as connection:
            if connection.exec_driver_sql(others).scalar():
                raise Conflict(f"{self._url.database} is in use. Stop every server and worker, then restore.")
            occupied = revision_of(connection) is not None
            before = set(connection.exec_driver_sql(_TABLES).all())
        if occupied:
            self.dump(kept / self.file_name)
        options = ("--clean", "--if-exists", "--single-transaction", "--no-owner", "--no-privileges")
        self._run("pg_restore", *options, str(source))
        self._drop_later_tables(before)

    def _drop_later_tables(self, before: set[Any]) -> None:
        """pg_restore replaces only what the dump holds, and an older one lacks the tables added since."""
        with _connected(self._url) as connection:
            for _, name in before & set(connection.exec_driver_sql(_TABLES).all()):
                if name in metadata.tables or name.startswith("search_"):
                    connection.exec_driver_sql(f'DROP TABLE "{name}"')
            connection.commit()

    def _run(self, program: str, *arguments: str) -> None:
        from psycopg.conninfo import make_conninfo

        where: dict[str, Any] = {
            **self._url.translate_connect_args(username="user", database="dbname"),
            **self._url.query,
        }
        # Other users of the machine can read a command line, so the password goes in the environment.
        password = where.pop("password", None)
        try:
            done = subprocess.run(
                [program, "--no-password", f"--dbname={make_conninfo(**where)}", *arguments],
                env={**os.environ, **({"PGPASSWORD": str(password)} if password else {})},
                capture_output=True,
                text=True,
            )
        except FileNotFoundError:
            raise Invalid(f"{program} is not on PATH. Install PostgreSQL's client programs.") from None
        if done.returncode:
            raise Unavailable(f"{program} failed: {done.stderr.strip()}")
