import asyncio

import pytest

import inlay
from tests.sdk.helpers import TALK, connect, publish, streamed
from tests.support.model_server import Gate, HttpError


async def test_a_call_settles_by_itself_and_carries_its_pin_inputs_and_files(client, server, model):
    definition = {
        "entry": "answer",
        "inputs": {"tone": {"type": "string"}},
        "nodes": {"answer": {"type": "llm", "system": "Be {{ tone }}.", "output": "answer"}},
    }
    name = publish(server, definition)
    publish(server, TALK, name)
    script = model.script(["Urgent"])
    async with client.flow(deadline_s=120) as flow:
        pinned = client.agent(name, version=1)
        once = await flow.call(pinned, script.key, inputs={"tone": "brief"}, files={"log.txt": "disk full"})

    assert (once.reply.text, once.reply.bindings["answer"]) == ("Urgent", "Urgent")
    assert (once.settlement, once.observation) == (inlay.Settlement(outcome="done", turns=1), "unobserved")
    assert script.requests[0].system == "Be brief."
    assert "disk full" in script.requests[0].prompt


async def test_a_refused_start_is_raised_as_it_is_and_starts_nothing(client, pipeline):
    async with client.flow() as flow:
        with pytest.raises(inlay.Unsupported):
            await flow.conversation(pipeline, "hello").__aenter__()
        with pytest.raises(inlay.Invalid, match="fils: unknown key"):
            await flow.call(pipeline, "hello", fils={})
    with pytest.raises(inlay.Conflict, match="not open"):
        await flow.call(pipeline, "hello")
    assert (await client.history()).conversations == []


async def test_an_interrupt_straight_after_a_prompt_reaches_that_turn(client, talker, model):
    async with client.flow() as flow, flow.conversation(talker, "draft") as talk:
        assert (await talk.initial).text == "echo: draft"
        assert await talk.interrupt() == "not_running"
        revision = talk.prompt(model.script([Gate()]).key)
        assert await talk.interrupt() == "accepted"
        assert await revision == inlay.Cancelled(turn=1)
        assert (await talk.prompt("last")).turn == 2
        with pytest.raises(inlay.TurnLimit):
            await talk.prompt("one too many")

    assert [reply.type for reply in talk.turns] == ["result", "cancelled", "result"]
    assert (talk.settlement.outcome, talk.settlement.turns, talk.turns_left) == ("done", 3, 0)
    with pytest.raises(inlay.InvocationError, match="has been left"):
        talk.prompt("afterwards")


async def test_a_prompt_during_a_turn_is_rejected_and_takes_no_turn_number(client, talker, model):
    gate = Gate()
    async with client.flow() as flow, flow.conversation(talker, model.script([gate, "First"]).key) as talk:
        with pytest.raises(inlay.Busy):
            await talk.prompt("too soon")
        gate.release()
        await talk.initial
        assert (await talk.prompt("now")).turn == 1


async def test_a_rejected_prompt_that_nobody_awaited_is_raised_on_leaving(client, talker):
    async with client.flow() as flow:
        with pytest.raises(inlay.InvocationError) as failed:
            async with flow.conversation(talker, "draft") as talk:
                await talk.initial
                talk.prompt(" ")
                await talk.prompt("fine")
    assert (failed.value.code, len(failed.value.turns)) == ("invalid_input", 2)


async def test_leaving_with_a_live_turn_is_an_error_that_stops_it(client, talker, model):
    script = model.script([Gate()])
    async with client.flow() as flow:
        with pytest.raises(inlay.InvocationError) as failed:
            async with flow.conversation(talker, "draft") as talk:
                await talk.initial
                talk.prompt(script.key)
                request = await script.request()
        await request.disconnected

    error = failed.value
    assert (error.code, error.cleanup, error.settlement.turns) == ("turn_live", None, 2)
    assert [reply.type for reply in error.turns] == ["result", "cancelled"]


async def test_the_exception_quotes_the_first_error_briefly_and_keeps_both_errors_and_the_turns(
    member, network, talker
):
    mistake = ValueError("long " * 10_000)
    async with connect(member, transport=network, reconnect_s=0) as client:
        with pytest.raises(inlay.InvocationError) as failed:
            async with client.flow() as flow, flow.conversation(talker, "draft") as talk:
                draft = await talk.initial
                network.refused.add("/api")
                raise mistake

    error = failed.value
    assert str(error).startswith("ValueError: long long")
    assert len(str(error)) < 1000
    assert (error.primary, error.__cause__, error.turns, error.settlement) == (
        mistake,
        mistake,
        [draft],
        None,
    )
    assert isinstance(error.cleanup, inlay.Unavailable)


async def test_cancelling_a_wait_stops_nothing_and_it_can_be_awaited_again(client, talker, model):
    gate = Gate()
    async with client.flow() as flow, flow.conversation(talker, model.script([gate, "Went on"]).key) as talk:
        await gate.reached
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(talk.initial, 0.01)
        assert talk.turns == []
        gate.release()
        assert (await talk.initial).text == "Went on"


async def test_cancelling_the_task_of_a_call_cleans_up_and_stays_a_cancellation(client, talker, model):
    script = model.script([Gate()])
    async with client.flow() as flow:
        calling = asyncio.create_task(flow.call(talker, script.key))
        request = await script.request()
        while not flow.invocations:
            await client.agents()
        calling.cancel()
        with pytest.raises(asyncio.CancelledError):
            await calling
        await request.disconnected
        assert flow.invocations[0].turns == [inlay.Cancelled(turn=0)]


async def test_a_call_that_is_cancelled_before_it_has_its_id_is_stopped_all_the_same(
    client, talker, model, network
):
    script = model.script([Gate()])
    async with client.flow() as flow:
        held = network.hold_answer("POST /api/invocations$")
        calling = asyncio.create_task(flow.call(talker, script.key))
        request = await script.request()
        calling.cancel()
        held.released.set()
        await request.disconnected
        assert calling.cancelled()


async def test_the_end_of_the_flow_ends_every_wait_and_stops_the_work(client, talker, model):
    script = model.script([Gate()])
    async with client.flow() as flow:
        talk = await flow.conversation(talker, script.key).__aenter__()
        waiting = asyncio.ensure_future(talk.initial)
        await script.request()

    assert (await client.history(status="running")).conversations == []
    with pytest.raises(inlay.InvocationError) as failed:
        await waiting
    assert failed.value.code == "flow_ended"


async def test_the_deadline_ends_the_wait_and_fails_the_block_with_its_settlement(client, talker, model):
    with pytest.raises(inlay.InvocationError, match="deadline") as failed:
        async with (
            client.flow(deadline_s=3) as flow,
            flow.conversation(talker, model.script([Gate()]).key) as talk,
        ):
            reply = await talk.initial
    assert (failed.value.turns, failed.value.settlement.outcome) == ([reply], "failed")


async def test_deleting_the_conversation_ends_the_wait(client, member, talker, model):
    async with client.flow() as flow:
        with pytest.raises(inlay.InvocationError) as failed:
            async with flow.conversation(talker, model.script([Gate()]).key) as talk:
                await member.ok("DELETE", f"/api/conversations/{talk.conversation_id}")
                await talk.initial
    assert isinstance(failed.value.primary, inlay.NotFound)


async def test_when_one_parallel_branch_fails_the_other_goes_on_and_keeps_its_result(client, pipeline, model):
    gate = Gate()
    async with client.flow() as flow:
        slow = asyncio.create_task(flow.call(pipeline, model.script([gate, "Kept"]).key))
        with pytest.raises(inlay.InvocationError, match="Broken") as failed:
            await flow.call(pipeline, model.script([HttpError(400, "Broken")]).key)
        gate.release()
        assert (await slow).reply.text == "Kept"

    assert [reply.type for reply in failed.value.turns] == ["error"]
    assert sorted(talk.settlement.outcome for talk in flow.invocations) == ["done", "failed"]


async def test_events_are_complete_and_a_filter_hides_nothing_from_the_transcript(client, talker):
    everything, answers = [], []
    async with client.flow() as flow:
        async with flow.conversation(talker, "one", on_event=everything.append) as talk:
            await talk.initial
            await talk.prompt("two")
        once = await flow.call(talker, "three", on_event=answers.append, event_kinds={"assistant"})

    agent = client.agent(talker)
    rows = sorted((event for event in everything if isinstance(event, inlay.Row)), key=lambda row: row.seq)
    assert (talk.observation, streamed(everything)) == ("complete", "echo: oneecho: two")
    assert rows == (await agent.resume(talk.conversation_id)).snapshot.rows
    assert (once.observation, {event.kind for event in answers}) == ("complete", {"assistant"})
    assert {"user", "turn"} < {row.kind for row in (await agent.resume(once.conversation_id)).snapshot.rows}


@pytest.mark.parametrize("fault", ["raises", "hangs", "lost"])
async def test_a_fault_in_observing_marks_it_incomplete_and_changes_no_reply(
    member, network, talker, fault, monkeypatch
):
    async def on_event(_):
        if fault == "raises":
            raise RuntimeError("a bug in the callback")
        await asyncio.Future()

    if fault == "hangs":
        monkeypatch.setattr("inlay.client.observer.CATCH_UP_S", 0.1)
    if fault == "lost":
        network.refused.add("/events")
    async with connect(member, transport=network, reconnect_s=0) as client, client.flow() as flow:
        once = await flow.call(talker, "hello", on_event=on_event)
    assert (once.reply.text, once.settlement.outcome, once.observation) == (
        "echo: hello",
        "done",
        "incomplete",
    )
