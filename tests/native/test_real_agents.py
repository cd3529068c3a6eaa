"""The makers' own agents, through the real server, with only their model scripted."""

import pytest

from tests.native.calling import RETAIN, invoke, publish, state_when
from tests.support import real_agents
from tests.support.acp_agent import table_toml


@pytest.mark.timeout(900)
@pytest.mark.parametrize(("profile", "sandbox"), [("codex", True), ("claude", False)])
async def test_a_real_agent_follows_up_stops_asks_closes_and_restores(
    start_server, tmp_path, profile, sandbox
):
    with real_agents.AgentModel() as model:
        settings = {
            **real_agents.client_settings(profile, model),
            "sandbox": sandbox,
            "workspace": str(tmp_path),
        }
        server = start_server(table_toml(profile, settings))
        caller, agent = server.person(operator=True), publish(server, profile, max_turns=5, permissions="ask")

        call = await invoke(
            caller, agent, "say-xone", conversation=True, session=RETAIN, files={"a.md": "Attached"}
        )
        assert (await call.reply())["text"] == "answer-xone"
        assert (await call.ask("say-xtwo"))["text"] == "answer-xtwo"
        assert "answer-xone" in model.requests["xtwo"] and "Attached" in model.requests["xtwo"]

        await call.prompt("hang-xthree")
        await call.shown("partial-xthree")
        assert (await call.interrupt())["type"] == "cancelled"

        for name, approved in [("xdenied", False), ("xallowed", True)]:
            await call.prompt(f"run-{name}")
            [asked] = (await state_when(caller, call.conversation, lambda state: state["pending_tools"]))[
                "pending_tools"
            ]
            assert f"touch {name}" in asked["arguments"]["command"]
            await caller.do(
                call.conversation, "tool-results", {"call_id": asked["call_id"], "approved": approved}
            )
            assert (await call.reply())["type"] == "result"
            assert (tmp_path / name).exists() == approved

        reference = (await call.close())["session"]["reference"]
        later = await invoke(caller, agent, "say-xlater", session={"restore": reference})
        assert (await later.reply())["text"] == "answer-xlater"
        assert all(word in model.requests["xlater"] for word in ["say-xone", "answer-xone", "answer-xtwo"])
        assert (await later.settlement())["session"]["reference"] != reference
        assert model.outside_calls == []
