import asyncio
import json
import os
import signal
from pathlib import Path

import pytest

from tests.native.calling import RETAIN, invoke, is_running, publish, refused, state_when
from tests.support.acp_agent import client_toml, sandbox_settings
from tests.support.databases import Postgres, query
from tests.support.person import refusal, texts
from tests.support.server import Server


async def test_a_turns_updates_become_rows_and_its_last_message_is_the_reply(caller, coder):
    script = "think Hm|m\nplan Read,Write\nsay First |I read.\ntool read\nnotice Careful\nsay Do|ne."
    call = await invoke(caller, coder, script)
    assert await call.reply() == {
        "type": "result",
        "turn": 0,
        "outcome": "done",
        "text": "Done.",
        "bindings": {},
    }
    assert await call.settlement() == {"outcome": "done", "turns": 1}
    _, thought, plan, first, tool, result, notice, last, end = await call.rows()
    assert [(row["kind"], row["text"], row["state"]) for row in (thought, first, result, notice, last)] == [
        ("reasoning", "Hmm", "done"),
        ("assistant", "First I read.", "done"),
        ("tool_result", "read done", "done"),
        ("notice", "Careful", "done"),
        ("assistant", "Done.", "done"),
    ]
    assert [entry["content"] for entry in plan["data"]["entries"]] == ["Read", "Write"]
    assert tool["data"] == {
        "call_id": result["data"]["call_id"],
        "name": "read",
        "arguments": {"target": "read"},
        "by": "native",
    }
    assert end["data"]["usage"] == {"input_tokens": 7, "output_tokens": 3}


async def test_instructions_go_verbatim_with_files_and_inputs_after_them(host, caller):
    host.publish(json.dumps({"id": "briefer", "native": "scripted", "inputs": {"facts": {"type": "string"}}}))
    instructions = "inspect\n {{ facts }} \n"
    call = await invoke(caller, "briefer", instructions, files={"a/b.md": "Notes"}, inputs={"facts": "09:47"})
    seen = json.loads((await call.reply())["text"])
    blocks = [block["text"] for block in seen["prompt"]]
    assert blocks == [instructions, 'inputs.json:\n\n{"facts":"09:47"}', "a/b.md:\n\nNotes"]
    assert seen["files"] == ["a/b.md"]


async def test_one_process_takes_all_turns_and_is_gone_before_the_settlement(caller, coder):
    call = await invoke(caller, coder, "inspect", conversation=True)
    seen = json.loads((await call.reply())["text"])
    assert (await call.ask("fail No model"))["code"] == "agent_error"
    again = json.loads((await call.ask("inspect"))["text"])
    assert (again["pid"], len(again["prompt"])) == (seen["pid"], 1)
    assert await call.control("prompt", 3, "More") == "turn_limit"
    assert is_running(seen["pid"])
    assert await call.close() == {"outcome": "done", "turns": 3}
    assert not is_running(seen["pid"]) and not Path(seen["cwd"]).parent.exists()


@pytest.mark.parametrize(("reason", "outcome"), [("max_tokens", "limit"), ("refusal", "blocked")])
async def test_the_agents_stop_reason_is_the_outcome(caller, coder, reason, outcome):
    reply = await (await invoke(caller, coder, f"say So far\nstop {reason}")).reply()
    assert (reply["outcome"], reply["text"]) == (outcome, "So far")


async def test_an_interrupt_cancels_the_turn_and_the_same_session_goes_on(caller, coder):
    script = "begin build\nsay Partial\nwait"
    call = await invoke(caller, coder, script, conversation=True)
    await call.shown("Partial")
    assert await call.control("prompt", 1, "More") == await call.control("close", 0) == "busy"
    assert await call.interrupt() == {"type": "cancelled", "turn": 0}
    _, _, partial, result, _ = await call.rows()
    assert (partial["state"], partial["data"]["cause"], result["data"]["status"]) == (
        "interrupted",
        "stop",
        "unknown",
    )
    assert json.loads((await call.ask("recall"))["text"]) == [script]
    assert await call.close() == {"outcome": "done", "turns": 2}


async def test_completion_that_beats_an_interrupt_is_a_result(caller, coder):
    call = await invoke(caller, coder, "say Nearly\nrace\nsay , and done", conversation=True)
    await call.shown("Nearly")
    assert (await call.interrupt())["text"] == "Nearly, and done"
    assert (await call.ask("say Next"))["text"] == "Next"
    await call.close()


async def test_a_message_interrupted_at_any_instant_still_reaches_the_agent(caller, coder):
    call = await invoke(caller, coder, "wait for the facts", conversation=True, files={"facts.md": "09:47"})
    assert (await call.interrupt())["type"] == "cancelled"
    assert "wait for the facts" in (await call.ask("recall\ninspect"))["text"]
    await call.prompt("wait")
    assert (await call.interrupt())["type"] == "cancelled"
    assert await call.close() == {"outcome": "done", "turns": 3}


async def test_an_interrupt_does_not_wait_for_a_slow_start(host, caller):
    call = await invoke(caller, publish(host, "silent"), "Hello")
    assert (await call.interrupt())["type"] == "cancelled"
    assert await call.settlement() == {"outcome": "done", "turns": 1}


async def test_a_deaf_agent_is_killed_with_its_children_and_fails_the_invocation(caller, coder):
    call = await invoke(caller, coder, "child\nsay !\ndeaf", conversation=True, session=RETAIN)
    child = int((await call.shown("!")).rstrip("!"))
    assert await call.control("interrupt", 0) == "accepted"
    assert await call.control("interrupt", 0) == "not_running"
    assert (await call.reply())["type"] == "cancelled"
    assert not is_running(child)
    assert await call.control("prompt", 1, "More") == "closed"
    settlement = await call.settlement()
    assert (settlement["outcome"], settlement["error"]["code"]) == ("failed", "interrupt_timeout")
    assert settlement["session"]["reason"] == "not-cleanly-closed"


@pytest.mark.parametrize(
    ("fault", "code", "named"),
    [
        ("die", "agent_crashed", "status 3. It said: The scripted agent gave up."),
        ("garbage\nwait", "protocol_error", "this is not JSON"),
        (f"frame {16 * 2**20}\nwait", "output_too_large", "16 MiB"),
        ("flood 33\nwait", "output_too_large", "32 MiB"),
    ],
)
async def test_a_broken_agent_fails_clearly_keeps_its_text_and_leaves_no_process(
    caller, coder, fault, code, named
):
    call = await invoke(caller, coder, f"child\n{fault}", conversation=True)
    reply = await call.reply()
    assert (reply["code"], named in reply["detail"]) == (code, True)
    [kept] = [row for row in await call.rows() if row["kind"] == "assistant"]
    assert (kept["state"], kept["data"]["cause"]) == ("interrupted", "error")
    assert not is_running(int(kept["text"]))
    assert await call.control("prompt", 1, "More") == "closed"
    assert (await call.settlement())["error"]["code"] == code


async def test_a_missing_program_fails_the_turn_and_the_invocation(host, caller):
    call = await invoke(caller, publish(host, "missing"), "Hello", conversation=True)
    assert (await call.reply())["code"] == (await call.settlement())["error"]["code"] == "agent_not_found"


async def test_an_agent_that_dies_between_turns_fails_its_invocation(caller, coder):
    call = await invoke(caller, coder, "inspect", conversation=True)
    os.kill(json.loads((await call.reply())["text"])["pid"], signal.SIGKILL)
    assert (await call.settlement())["error"]["code"] == "agent_crashed"


async def test_a_long_answer_is_an_error_that_points_to_its_whole_row(caller, coder):
    call = await invoke(caller, coder, "frame 70000")
    assert (await call.reply())["code"] == "reply_too_large"
    assert texts(await call.rows(), "assistant") == ["x" * 70000]


async def test_nothing_runs_past_a_flows_deadline(caller, coder):
    flow = (await caller.ok("POST", "/api/flows", {"deadline_s": 4}))["id"]
    deaf = await invoke(caller, coder, "child\nsay !\ndeaf", flow=flow)
    idle = await invoke(caller, coder, "child", flow=flow, conversation=True)
    children = [int((await deaf.shown("!")).rstrip("!")), int((await idle.reply())["text"])]
    for settlement in await asyncio.gather(deaf.settlement(), idle.settlement()):
        assert settlement["error"]["code"] == "deadline"
    assert not any(map(is_running, children))
    assert texts(await deaf.rows(), "notice") == ["scripted was killed."]


async def test_winding_down_does_not_run_past_a_flows_deadline_either(host, caller):
    flow = (await caller.ok("POST", "/api/flows", {"deadline_s": 4}))["id"]
    # To keep its session, Inlay waits for this agent's start, which would take a minute to fail.
    call = await invoke(caller, publish(host, "silent"), "Hello", flow=flow, session=RETAIN)
    await call.control("interrupt", 0)
    assert (await call.settlement())["error"]["code"] == "deadline"


async def test_settling_a_flow_ends_its_processes_first(caller, coder):
    flow = (await caller.ok("POST", "/api/flows", {}))["id"]
    call = await invoke(caller, coder, "child\nsay !\nwait", flow=flow, session=RETAIN)
    child = int((await call.shown("!")).rstrip("!"))
    await caller.ok("POST", f"/api/flows/{flow}/settle")
    assert not is_running(child)
    assert (await call.settlement())["session"]["reason"] == "not-cleanly-closed"


async def test_credentials_reach_neither_the_database_nor_retained_records(host, caller):
    agent, key = publish(host, "keyed"), host.env["AGENT_KEY"]
    call = await invoke(caller, agent, "leak AGENT_KEY")
    assert (await call.reply())["text"] == "<[redacted]>"
    await call.settlement()
    assert not any(key.encode() in file.read_bytes() for file in host.home.glob("inlay.db*"))
    # This agent records its prompts, so here its records hold the key.
    call = await invoke(caller, agent, f"fail {key}", session=RETAIN)
    assert (await call.reply())["detail"] == "keyed reported an error: [redacted]"
    assert (await call.settlement())["session"]["reason"] == "unsupported-history"


async def test_members_may_use_only_a_sandboxed_client_that_is_opened_to_them(host, coder):
    member = host.person()
    assert (
        await refused(member, coder) == await refused(member, publish(host, "boxed")) == (403, "not_granted")
    )
    chat = await member.request("POST", "/api/conversations", {"agent": coder, "text": "Hello"})
    assert refusal(chat) == (403, "not_granted")
    call = await invoke(member, publish(host, "shared"), f"read {host.home}/inlay.toml", session=RETAIN)
    assert (await call.reply())["text"] == "unreadable"
    assert (await call.settlement())["session"]["status"] == "retained"


async def test_members_are_refused_while_the_database_lets_in_anyone_on_its_network(tmp_path):
    toml = client_toml(**sandbox_settings(open_to_members=True))
    with Postgres() as postgres, Server(tmp_path, toml, database_url=postgres.create()) as server:
        member, agent = server.person(), publish(server)
        assert (await (await invoke(member, agent, "Hello")).settlement())["outcome"] == "done"
        server.stop()
        [[rules]] = query(server.database_url, "SHOW hba_file")
        Path(rules).write_text("host all all 127.0.0.1/32 trust\n")
        postgres.stop()
        postgres.start()
        server.start()
        assert "pg_hba.conf" in (await (await invoke(member, agent, "Hello")).reply())["detail"]
        assert "FAILED  database" in server.cli("doctor", check=False).stdout


async def test_permission_requests_are_denied_unless_the_grant_says_ask(caller, coder):
    call = await invoke(caller, coder, "ask deploy")
    assert (await call.reply())["text"] == "denied"
    assert [row["data"]["status"] for row in await call.rows() if row["kind"] == "tool_result"] == ["denied"]


async def test_with_ask_each_request_is_an_approval_while_the_turn_runs_and_stop_resolves_it(host, caller):
    call = await invoke(caller, publish(host, permissions="ask"), "ask first\nask second\nask third")

    async def pending(name):
        def asked(state):
            return [tool["name"] for tool in state["pending_tools"]] == [name]

        state = await state_when(caller, call.conversation, asked)
        assert (state["conversation"]["status"], state["pending_tools"][0]["needs"]) == (
            "running",
            "approval",
        )
        return state["pending_tools"][0]["call_id"]

    for name, approved in [("first", True), ("second", False)]:
        answer = {"call_id": await pending(name), "approved": approved}
        await caller.do(call.conversation, "tool-results", answer)
        assert (await caller.post(call.conversation, "tool-results", answer)).status_code == 409
    await pending("third")
    assert (await call.interrupt())["type"] == "cancelled"
    assert await call.settlement() == {"outcome": "done", "turns": 1}
    snapshot = await caller.snapshot(call.conversation)
    results = [row["data"]["status"] for row in snapshot["rows"] if row["kind"] == "tool_result"]
    assert (results, snapshot["pending_tools"]) == (["ok", "denied", "cancelled"], [])
    assert texts(snapshot["rows"], "assistant") == ["allowed", "denied"]


async def test_the_consoles_lists_quote_neither_a_call_nor_an_error(host, caller):
    agent = publish(host, permissions="ask")
    call = await invoke(caller, agent, "ask private\nfail private")
    [asked] = (await state_when(caller, call.conversation, lambda state: state["pending_tools"]))[
        "pending_tools"
    ]

    async def listed(what):
        items = (await caller.ok("GET", f"/api/operator/{what}"))["items"]
        [line] = [each for each in items if each["agent"] == agent]
        return json.dumps(line)

    assert "private" not in await listed("turns") + await listed("waiting")
    await caller.do(call.conversation, "tool-results", {"call_id": asked["call_id"], "approved": True})
    assert "private" in (await call.reply())["detail"] and "private" not in await listed("failures")


async def test_deleting_a_conversation_erases_what_its_settlement_quotes(host, caller, coder):
    call = await invoke(caller, coder, "fail quoted-in-a-settlement")
    assert "quoted-in-a-settlement" in (await call.settlement())["error"]["detail"]
    await caller.ok("DELETE", f"/api/conversations/{call.conversation}")
    assert (await call.settlement())["error"] == {
        "code": "agent_error",
        "detail": "The conversation was deleted.",
    }
    assert not any(b"quoted-in-a-settlement" in file.read_bytes() for file in host.home.glob("inlay.db*"))
