import asyncio
import threading

import pytest

import inlay
from tests.sdk.helpers import SHOP, publish, said
from tests.support.model_server import Call


def results(request):
    return [message["content"] for message in request.messages if message["role"] == "tool"]


async def test_handlers_of_parallel_calls_run_together_and_once_each_however_many_follow(client, shop, model):
    script = model.script([Call("stock", {"item": "eggs"}), Call("stock", {"item": "salt"})], ["Done"])
    both, asked = threading.Barrier(2, timeout=30), []

    def stock(arguments):
        asked.append(arguments["item"])
        both.wait()
        if arguments["item"] == "salt":
            raise LookupError("no salt")
        return {"count": 6}

    chat = client.agent(shop, tools={"stock": stock}).chat()
    replies = await asyncio.gather(chat.send(script.key), chat.wait())

    assert [reply.text for reply in replies] == ["Done", "Done"]
    assert sorted(asked) == ["eggs", "salt"]
    eggs, salt = results(script.requests[1])
    assert eggs == '{"count":6}'
    assert "LookupError: no salt" in salt


@pytest.mark.parametrize("approved", [True, False])
async def test_an_approver_decides_whether_the_tool_runs(client, shop, model, approved):
    async def approve(call):
        assert (call.name, call.arguments) == ("sdk_buy", {"item": "eggs"})
        return approved

    chat = client.agent(shop, approve=approve).chat()
    assert (await chat.send(model.script([Call("sdk_buy", {"item": "eggs"})], ["Done"]).key)).text == "Done"
    assert (said(chat, "tool_result") == ["bought eggs"]) is approved


async def test_an_approver_that_gives_no_clear_answer_approves_nothing(client, shop, model):
    chat = client.agent(shop, approve=lambda call: "no").chat()
    with pytest.raises(TypeError, match="True or False"):
        await chat.send(model.script([Call("sdk_buy", {"item": "eggs"})]).key)
    assert isinstance(await (await client.agent(shop).resume(chat.id)).wait(), inlay.Waiting)


async def test_calls_without_a_handler_wait_and_can_be_answered_after_resuming(client, shop, model):
    script = model.script([Call("stock", {"item": "eggs"}), Call("sdk_buy", {"item": "milk"})], ["Done"])
    agent = client.agent(shop)
    begun = agent.chat()
    waiting = await begun.send(script.key)
    calls = {call.needs: call.call_id for call in waiting.pending_tools}

    chat = await agent.resume(begun.id)
    still = await chat.answer(calls["output"], None)
    assert [call.name for call in still.pending_tools] == ["sdk_buy"]
    with pytest.raises(inlay.NotPending):
        await chat.answer(calls["output"], "again")
    assert (await chat.approve(calls["approval"])).text == "Done"
    assert results(script.requests[1]) == ["null", "bought milk"]


async def test_a_client_tool_that_needs_approval_asks_for_its_output_next(
    server, client, network, shop, model
):
    guarded = publish(server, {**SHOP, "approve": ["stock"]})
    asking = [Call("stock", {"item": "eggs"})]
    async with asyncio.timeout(30):
        chat = client.agent(guarded).chat()
        [call] = (await chat.send(model.script(asking, ["Done"]).key)).pending_tools
        # The repeat of an approval whose answer was lost finds the call waiting for its output.
        network.lose_once = {"/tool-results"}
        [call] = (await chat.approve(call.call_id)).pending_tools
        assert call.needs == "output"
        assert (await chat.answer(call.call_id, 6)).text == "Done"


async def test_handlers_go_on_when_the_stream_skips_from_an_approval_to_the_same_calls_output(
    server, member, client, network, shop, model
):
    guarded = publish(server, {**SHOP, "approve": ["stock"]})
    chat = client.agent(guarded).chat()
    script = model.script([Call("stock", {"item": "eggs"})], ["Done"])
    [call] = (await chat.send(script.key)).pending_tools
    asked, counted = asyncio.Event(), []

    async def undecided(_):
        asked.set()
        await asyncio.Future()

    served = await client.agent(guarded, approve=undecided, tools={"stock": counted.append}).resume(chat.id)
    async with asyncio.timeout(30):
        waiting = asyncio.create_task(served.wait())
        await asked.wait()
        network.refused.add("/events")
        await network.cut_streams()
        await member.do(chat.id, "tool-results", {"call_id": call.call_id, "approved": True})
        await member.at_rest(chat.id)
        network.refused.clear()
        assert (await waiting).text == "Done"
    assert counted == [{"item": "eggs"}]


async def test_a_handler_that_is_cancelled_from_within_ends_the_wait(client, shop, model):
    async def stock(_):
        raise asyncio.CancelledError

    chat = client.agent(shop, tools={"stock": stock}).chat()
    with pytest.raises(inlay.Conflict, match="let go"):
        await asyncio.wait_for(chat.send(model.script([Call("stock", {"item": "eggs"})]).key), 30)


async def test_a_send_supersedes_waiting_calls_and_a_stop_cancels_their_handlers(client, shop, model):
    asking = [Call("stock", {"item": "eggs"})]
    chat = client.agent(shop).chat()
    assert isinstance(await chat.send(model.script(asking).key), inlay.Waiting)
    assert (await chat.send("never mind")).text == "echo: never mind"

    running, ended = asyncio.Event(), asyncio.Event()

    async def slow(_):
        running.set()
        try:
            await asyncio.Future()
        finally:
            ended.set()

    chat = client.agent(shop, tools={"stock": slow}).chat()
    sending = asyncio.create_task(chat.send(model.script(asking).key))
    await running.wait()
    await chat.cancel()
    assert await sending == inlay.Cancelled(turn=0)
    await ended.wait()


async def test_a_foreign_reader_runs_no_handler(client, shop, model):
    chat = client.agent(shop).chat()
    await chat.send(model.script([Call("sdk_buy", {"item": "eggs"})]).key)
    reader = client.agent("assistant", approve=lambda call: True, allow_foreign_agent=True)
    assert isinstance(await (await reader.resume(chat.id)).wait(), inlay.Waiting)


async def test_an_invocation_uses_the_handlers_of_its_agent_and_fails_with_its_approver(client, shop, model):
    calls = [Call("stock", {"item": "eggs"}), Call("sdk_buy", {"item": "milk"})]
    script = model.script(calls, ["Done"])
    async with client.flow() as flow:
        agent = client.agent(shop, tools={"stock": lambda _: 6}, approve=lambda _: True)
        assert (await flow.call(agent, script.key)).reply.text == "Done"
        assert results(script.requests[1]) == ["6", "bought milk"]

        with pytest.raises(inlay.InvocationError, match="ZeroDivisionError") as failed:
            await flow.call(client.agent(shop, approve=lambda _: 1 / 0), model.script(calls).key)
    assert failed.value.turns == [inlay.Cancelled(turn=0)]
