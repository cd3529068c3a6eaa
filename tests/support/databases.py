"""The databases that tests run on. PostgreSQL is a real, throwaway server."""

import atexit
import functools
import os
import secrets
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager
from glob import glob
from pathlib import Path

import psycopg

from inlay.config.settings import Config

DATABASES = ["sqlite", "postgresql"]
START_S = 120


def postgres_programs():
    """The folder of initdb and its fellows. Debian keeps it off PATH."""
    debian = sorted(glob("/usr/lib/postgresql/*/bin"), reverse=True)
    initdb = shutil.which("initdb", path=os.pathsep.join([*os.get_exec_path(), *debian]))
    assert initdb, "Install PostgreSQL: its initdb is neither on PATH nor under /usr/lib/postgresql."
    return Path(initdb).resolve().parent


class Postgres:
    """Use it in a `with` block. It keeps its port across `stop` and `start`."""

    def __enter__(self):
        self._folder = Path(tempfile.mkdtemp(prefix="inlay-postgres-"))
        self.password = secrets.token_hex(8)
        (self._folder / "password").write_text(self.password)
        # PostgreSQL refuses to run as root.
        self._user = "nobody" if os.geteuid() == 0 else None
        if self._user:
            shutil.chown(self._folder, self._user)
            shutil.chown(self._folder / "password", self._user)
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        options = "--username=inlay --pwfile=password --auth=scram-sha-256 -E UTF8 --no-locale --no-sync"
        assert self._launch("initdb", *options.split()).wait() == 0, self.log
        return self.start()

    def __exit__(self, *_):
        self.stop(crash=True)
        shutil.rmtree(self._folder)

    def _launch(self, program, *arguments):
        with (self._folder / "log").open("a") as log:
            command = [postgres_programs() / program, "-D", "data", *arguments]
            return subprocess.Popen(command, cwd=self._folder, user=self._user, stdout=log, stderr=log)

    @property
    def log(self):
        return (self._folder / "log").read_text(errors="replace")

    def start(self):
        where = ["-h", "127.0.0.1", "-p", str(self.port), "-k", ""]
        self.process = self._launch("postgres", *where, "-c", "max_connections=300")
        give_up_at = time.monotonic() + START_S
        while True:
            try:
                query(self.url("postgres"), "SELECT 1")
                return self
            except psycopg.OperationalError:
                assert self.process.poll() is None and time.monotonic() < give_up_at, self.log
                time.sleep(0.05)

    def stop(self, *, crash=False):
        """A fast shutdown, or else an immediate one, after which it must replay its log."""
        self.process.send_signal(signal.SIGQUIT if crash else signal.SIGINT)
        self.process.wait(START_S)

    def url(self, database):
        return f"postgresql://inlay:{self.password}@127.0.0.1:{self.port}/{database}"

    def create(self, options=""):
        """The URL of a new, empty database."""
        name = f"inlay_{secrets.token_hex(4)}"
        query(self.url("postgres"), f"CREATE DATABASE {name} {options}")
        return self.url(name)


def query(url, sql, parameters=None):
    with psycopg.connect(url, autocommit=True) as connection:
        cursor = connection.execute(sql, parameters)
        return cursor.fetchall() if cursor.description else None


@functools.cache
def shared_postgres():
    """One for the whole process. Do not stop it."""
    postgres = Postgres().__enter__()
    atexit.register(postgres.__exit__)
    return postgres


@contextmanager
def fresh_database(kind):
    """The `database_url` of an empty database; None stands for SQLite in the home folder."""
    assert kind in DATABASES
    yield None if kind == "sqlite" else shared_postgres().create()


def config_for(home, url):
    (home / "inlay.toml").write_text(f'database_url = "{url}"' if url else "")
    return Config(home)
