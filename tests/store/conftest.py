import pytest

from inlay.store.store import open_store
from tests.support.databases import config_for, fresh_database


@pytest.fixture
def config(database, tmp_path):
    with fresh_database(database) as url:
        yield config_for(tmp_path, url)


@pytest.fixture
async def store(config):
    async with open_store(config) as opened:
        yield opened
