import pytest

from tests.sdk.helpers import PIPELINE, SHOP, SHOP_TOOLS, TALK, Network, connect, publish


@pytest.fixture(scope="session")
def talker(server):
    """An agent that converses, for three turns an invocation."""
    return publish(server, TALK, max_turns=3)


@pytest.fixture(scope="session")
def pipeline(server):
    return publish(server, PIPELINE)


@pytest.fixture(scope="session")
def shop(server):
    """An agent with the client tool `stock`, and `sdk_buy`, which needs approval."""
    server.add_tools(SHOP_TOOLS)
    return publish(server, SHOP)


@pytest.fixture
def network():
    return Network()


@pytest.fixture
async def client(member, network):
    async with connect(member, transport=network) as opened:
        yield opened
