import pytest


@pytest.fixture(scope="module")
def server(server_on_each_database):
    return server_on_each_database
