import asyncio

import pytest

import inlay
from tests.sdk.helpers import Network, connect, said, streamed, until_text
from tests.support.model_server import Call, Gate, HttpError


async def test_a_send_whose_answer_is_lost_takes_effect_once(client, network, model):
    agent = client.agent("assistant")
    chat = agent.chat()
    network.lose_once = {"POST /api/conversations"}
    assert (await chat.send("one")).text == "echo: one"

    network.lose_once = {"/messages", "/retry", "/fork"}
    script = model.script([HttpError(400)], ["Retried"])
    assert isinstance(await chat.send(script.key), inlay.Failed)
    assert (await chat.retry()).turn == 2
    assert said(chat, "user") == ["one", script.key]
    fork = await chat.regenerate()

    assert not network.lose_once
    assert {each.id for each in (await agent.history()).conversations} == {chat.id, fork.id}


async def test_a_tool_answer_and_a_delete_whose_answers_are_lost_succeed(client, network, shop, model):
    chat = client.agent(shop).chat()
    waiting = await chat.send(model.script([Call("sdk_buy", {"item": "eggs"})], ["Done"]).key)
    network.lose_once = {"/tool-results", "DELETE"}
    assert (await chat.approve(waiting.pending_tools[0].call_id)).text == "Done"
    await chat.delete()
    assert not network.lose_once


async def test_invocations_and_controls_whose_answers_are_lost_take_effect_once(client, network, talker):
    async with client.flow() as flow:
        network.lose_once = {"POST /api/invocations"}
        async with flow.conversation(talker, "one") as talk:
            await talk.initial
            network.lose_once = {"/controls", "/turns/1"}
            assert (await talk.prompt("two")).text == "echo: two"
            network.lose_once |= {"/controls", "/settle"}
    assert not network.lose_once
    assert (talk.settlement.turns, len((await client.history()).conversations)) == (2, 1)


async def test_an_import_of_messages_whose_answer_is_lost_is_not_stored_twice(client, network):
    network.lose_once = {"/import"}
    chat = await client.agent("assistant").import_messages([{"role": "user", "content": "once"}])
    assert not network.lose_once
    assert [each.id for each in (await client.history()).conversations] == [chat.id]


async def test_a_stream_and_a_send_outlast_a_killed_server_and_give_up_on_one_that_stays_away(
    start_server, model
):
    server = start_server()
    member = server.person()
    script = model.script(["Cut ", "off", Gate()], ["Whole"])
    async with connect(member, reconnect_s=120) as client, connect(member, reconnect_s=0.2) as hasty:
        agent = client.agent("assistant")
        idle, chat = agent.chat(), agent.chat()
        await idle.send("before")
        stream = chat.stream(script.key)
        events = await until_text(stream, "Cut off")
        giving_up = await hasty.agent("assistant").resume(chat.id)

        server.kill()
        sending = asyncio.create_task(idle.send("while it is down"))
        with pytest.raises(inlay.Unavailable, match=str(server.port)):
            await giving_up.wait()
        await asyncio.to_thread(server.start)
        events += [event async for event in stream]

        assert (streamed(events), events[-1].text) == ("Cut offWhole", "Whole")
        rows = [event for event in events if isinstance(event, inlay.Row)]
        assert sorted(rows, key=lambda row: row.seq) == (await agent.resume(chat.id)).snapshot.rows
        assert [(row.text, row.state) for row in rows if row.kind == "assistant"] == [
            ("Cut off", "interrupted"),
            ("Whole", "done"),
        ]
        assert (await sending).text == "echo: while it is down"
        assert (await giving_up.wait()).text == "Whole"


async def test_a_server_that_was_never_reached_is_not_waited_for(member):
    network = Network()
    network.refused.add("/api")
    async with connect(member, transport=network) as client:
        with pytest.raises(inlay.Unavailable, match="Cannot reach"):
            await client.agents()
    assert len(network.requests) == 1
