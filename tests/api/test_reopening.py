import asyncio
import socket

import psutil

from inlay.core.conversations import Snapshot
from inlay.core.fold import Fold, change_from
from tests.support.agents import llm, publish, said, status, user_turn
from tests.support.model_server import Call, Gate, Reasoning
from tests.support.person import refusal, texts


async def imported(member, count):
    messages = [
        {"role": ("user", "assistant")[index % 2], "content": f"m{index + 1}"} for index in range(count)
    ]
    return (
        await member.ok("POST", "/api/conversations/import", {"agent": "assistant", "messages": messages})
    )["id"]


async def test_anchors_and_limit_pick_any_window(member):
    conversation = await imported(member, 450)

    async def window(**params):
        snapshot = await member.snapshot(conversation, **params)
        seqs = [row["seq"] for row in snapshot["rows"]]
        return seqs[:1] + seqs[-1:], snapshot["has_earlier"], snapshot["has_later"]

    assert await window() == ([251, 450], True, False)
    assert await window(before_seq=251) == ([51, 250], True, True)
    assert await window(before_seq=51) == ([1, 50], False, True)
    assert await window(after_seq=0, limit=3) == ([1, 3], False, True)
    assert await window(after_seq=440) == ([441, 450], True, False)
    assert await window(after_seq=10, before_seq=14) == ([11, 13], True, True)
    assert await window(before_seq=1) == ([], False, True)
    assert await window(after_seq=450) == ([], True, False)
    too_many = await member.request("GET", f"/api/conversations/{conversation}", params={"limit": 1001})
    assert (refusal(too_many), "1000" in too_many.json()["detail"]) == ((422, "invalid_input"), True)


async def test_opening_again_shows_each_change_and_checks_access(server, member, model):
    conversation, first, second = await imported(member, 2), Gate(), Gate()
    path = f"/api/conversations/{conversation}"
    assert await member.snapshot(conversation) == await member.snapshot(conversation)
    assert refusal(await server.person().request("GET", path)) == (404, "not_found")
    await member.ok("PATCH", path, {"pinned": True})
    assert (await member.snapshot(conversation))["conversation"]["pinned"]

    async with member.events(conversation) as stream:
        await member.send(conversation, model.script(["One", first, " two", second]).key)
        for gate, shown in (first, "One"), (second, "One two"):
            await stream.until_shown(shown)
            assert (await member.snapshot(conversation))["rows"][-1]["text"] == shown
            gate.release()
    assert (await member.at_rest(conversation))["rows"][-1]["kind"] == "turn"
    await member.ok("DELETE", path)
    assert refusal(await member.request("GET", path)) == (404, "not_found")


async def test_an_imported_conversation_has_no_progress_and_goes_on_from_the_entry(member, model):
    conversation = await imported(member, 4)
    assert (await member.snapshot(conversation))["progress"] == {"run": None, "nodes": [], "subagents": []}
    script = model.script("ok")
    await member.chat(conversation, script.key)
    assert [text for _, text in said(script.requests[0])] == ["m1", "m2", "m3", "m4", script.key]


async def test_bindings_from_before_the_window_are_still_there(server, member):
    agent = publish(
        server,
        {"first": llm(output="greeting", next="wait"), "wait": user_turn("more"), "more": llm(next="wait")},
    )
    conversation = await member.start("hi", agent, inputs={"city": "Oslo"})
    await member.at_rest(conversation)
    await member.chat(conversation, "and?")
    snapshot = await member.snapshot(conversation, limit=3)
    assert snapshot["bindings"] == {"city": "Oslo", "greeting": "echo: hi"}
    assert [node["node"] for node in snapshot["progress"]["nodes"]] == ["more"]


async def test_a_late_or_returning_reader_gets_the_text_so_far_and_then_the_rest(member, model):
    first, second = Gate(), Gate()
    conversation = await member.start(model.script(["One ", first, "two ", second, "three"]).key)
    async with member.events(conversation) as early:
        await early.until_shown("One ")
    first.release()
    async with member.events(
        conversation, headers={"Last-Event-ID": str(early.events[-1].id)}, after_seq=0
    ) as back:
        await back.until_shown("One two ")
        snapshot = await member.snapshot(conversation)
        assert (snapshot["rows"][-1]["text"], snapshot["rows"][-1]["state"]) == ("One two ", "open")
        assert (snapshot["cursor"], snapshot["conversation"]["last_seq"]) == (2, 3)
        second.release()
        await back.until_at_rest()
    assert sorted(back.rows) == [3, 4]
    assert texts(back.rows.values(), "assistant") == ["One two three"]


async def test_a_stream_catches_up_on_a_long_log_before_its_first_state(member):
    async with member.events(await imported(member, 450)) as stream:
        await stream.until_event("state")
    assert [(event.name, event.id) for event in stream.events] == [
        *(("row", seq) for seq in range(1, 451)),
        ("state", 450),
    ]


async def test_watching_live_gives_the_snapshot_that_reopening_does(server, member, model):
    gate = Gate()
    inner = model.script([gate, Reasoning("hm"), "found", Call("ask")], "it", in_system=True)
    child = publish(server, {"find": llm(inner, tools=["ask"], output="fact")}, client_tools={"ask": {}})
    research = {"type": "subagent", "agent": child, "promote": {"found": "fact"}, "next": "tell"}
    conversation = await member.start(
        "go", publish(server, {"research": research, "tell": llm(next="wait"), "wait": user_turn("tell")})
    )
    fold = Fold(Snapshot.model_validate(await member.snapshot(conversation)))
    async with member.events(conversation, after_seq=fold.cursor) as stream:
        gate.release()
        for expected in ("awaiting_tool", "paused"):
            while fold.snapshot.conversation.status != expected:
                event = await stream.next()
                fold.apply(change_from(event.name, event.data))
            reopened = await member.snapshot(conversation)
            assert fold.snapshot == Snapshot.model_validate(reopened)
            assert stream.state["progress"] == reopened["progress"]
            for call in reopened["pending_tools"]:
                await member.do(conversation, "tool-results", {"call_id": call["call_id"], "output": 1})
    assert reopened["bindings"] == {"found": "it"}


async def test_a_reader_that_stalls_is_cut_off_and_delays_nobody(server, member, model):
    gate = Gate()
    conversation = await member.start(model.script(["start", gate, *["x" * 100_000] * 60]).key)
    with socket.socket() as stalled:
        stalled.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        stalled.connect(("127.0.0.1", server.port))
        request = f"GET /api/conversations/{conversation}/events HTTP/1.1\r\nHost: localhost\r\n"
        stalled.sendall(f"{request}Authorization: Bearer {member.token}\r\n\r\n".encode())
        assert b"200 OK" in stalled.recv(20)
        gate.release()
        snapshot = await member.at_rest(conversation)
        assert (status(snapshot), len(texts(snapshot["rows"], "assistant")[0])) == ("paused", 6_000_005)

        def still_served():
            peers = [each.raddr for each in psutil.Process(server.process.pid).net_connections("tcp")]
            return stalled.getsockname() in map(tuple, peers)

        async with asyncio.timeout(20):
            while still_served():
                await asyncio.sleep(0.2)


async def test_a_stream_tells_proxies_not_to_hold_it_back(member):
    async with member.events(await member.start("hi")) as stream:
        assert (stream.headers["X-Accel-Buffering"], stream.headers["Cache-Control"]) == ("no", "no-store")
