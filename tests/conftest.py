import functools
import signal
from contextlib import ExitStack

import pytest
from hypothesis.internal.conjecture import providers

from tests.support.databases import DATABASES, fresh_database
from tests.support.model_server import ModelServer
from tests.support.server import Server


def pytest_configure(config):
    # A seed alone must fix the examples, but Hypothesis also draws on the literals of our loaded modules.
    patch = pytest.MonkeyPatch()
    patch.setattr(providers, "_get_local_constants", lambda: providers._local_constants)
    config.add_cleanup(patch.undo)
    # A script's background job ignores Ctrl-C, and so would every command that a test interrupts.
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def model():
    with ModelServer() as scripted:
        yield scripted


@pytest.fixture(scope="session")
def shared_server(model, tmp_path_factory):
    """`shared_server(database)` has no pages, and is shared by all tests. Do not kill or configure it."""
    with ExitStack() as running:

        @functools.cache
        def on(database):
            url = running.enter_context(fresh_database(database))
            home = tmp_path_factory.mktemp("home")
            return running.enter_context(Server(home, model.toml(), database_url=url))

        yield on


@pytest.fixture(scope="session")
def server(shared_server):
    return shared_server("sqlite")


@pytest.fixture(scope="module", params=DATABASES)
def server_on_each_database(request, shared_server):
    """A suite runs on both databases by making this its `server`."""
    return shared_server(request.param)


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
