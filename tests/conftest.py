from contextlib import ExitStack

import pytest

from tests.support.databases import DATABASES, fresh_database
from tests.support.model_server import ModelServer
from tests.support.server import Server


@pytest.fixture(scope="session")
def model():
    with ModelServer() as scripted:
        yield scripted


@pytest.fixture(scope="session")
def server(model, tmp_path_factory):
    """A server on SQLite with no pages, shared by all tests. Do not kill or configure it."""
    with Server(tmp_path_factory.mktemp("home"), model.toml()) as running:
        yield running


@pytest.fixture
def member(server):
    return server.person()


@pytest.fixture
def operator(server):
    return server.person(operator=True)


@pytest.fixture
def start_server(model, tmp_path_factory):
    """`start_server(toml, database="sqlite", **options)` gives a test a server of its own."""
    with ExitStack() as running:

        def start(toml="", *, database="sqlite", **options):
            url = running.enter_context(fresh_database(database))
            home = tmp_path_factory.mktemp("home")
            return running.enter_context(Server(home, f"{toml}\n{model.toml()}", database_url=url, **options))

        yield start


@pytest.fixture(params=DATABASES)
def database(request):
    return request.param
