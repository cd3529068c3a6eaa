import pytest

from tests.native.calling import publish
from tests.support.acp_agent import client_toml, sandbox_settings
from tests.support.server import Server


@pytest.fixture(scope="session")
def host(tmp_path_factory):
    """A server with scripted clients, shared by the tests of native agents. Do not kill or configure it."""
    clients = [
        client_toml("scripted"),
        client_toml("twin"),
        client_toml("keyed", pass_env=["AGENT_KEY"]),
        client_toml("missing", command=["no-such-agent"]),
        client_toml("boxed", **sandbox_settings()),
        client_toml("shared", **sandbox_settings(open_to_members=True)),
        *(
            client_toml(fault, env={"SCRIPTED_START": fault})
            for fault in ["silent", "no-restore", "bad-restore"]
        ),
        "[limits]\nnative_processes = 200",
    ]
    env = {"AGENT_KEY": "sk-scripted-0123456789"}
    with Server(tmp_path_factory.mktemp("native"), "\n".join(clients), env=env) as running:
        yield running
    assert "Traceback" not in running.output


@pytest.fixture(scope="session")
def coder(host):
    return publish(host)


@pytest.fixture
def caller(host):
    return host.person(operator=True)
