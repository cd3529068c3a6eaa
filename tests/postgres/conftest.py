import pytest

from tests.support.acp_agent import client_toml
from tests.support.agents import TOOLS
from tests.support.cluster import Cluster
from tests.support.databases import shared_postgres

SETTINGS = "shutdown_grace_s = 0\n[limits]\nlive_turns_per_user = 4\nlive_turns = 6\n"


@pytest.fixture(scope="module")
def cluster(model, tmp_path_factory, request):
    """Two servers and two workers. A test that stops one starts it again."""
    toml = getattr(request.module, "SETTINGS", "") + SETTINGS + client_toml() + model.toml()
    with Cluster(
        tmp_path_factory.mktemp("cluster"), toml, shared_postgres().create(), tools=TOOLS
    ) as running:
        running.servers[0].has_tally_tools = True
        yield running
    for node in running.nodes:
        assert "Traceback" not in node.output
