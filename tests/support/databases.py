"""The databases that tests run on."""

from contextlib import contextmanager

DATABASES = ["sqlite"]


@contextmanager
def fresh_database(kind):
    """The `database_url` of an empty database; None stands for SQLite in the home folder."""
    assert kind == "sqlite"
    yield None
