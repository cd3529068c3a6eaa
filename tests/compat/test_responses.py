"""Responses, through the real client."""

import asyncio
from functools import partial

import openai
import pytest

from tests.compat.openai_clients import WEATHER, client_of, conversation_of, image_url, user
from tests.python_agents.writing import decide
from tests.support.agents import Tally, llm, publish, said, tool, user_turn
from tests.support.model_server import Call, Gate, HttpError, Pace, Reasoning, Usage
from tests.support.person import DEADLINE_S, texts

TOOLS = [{"type": "function", **WEATHER}]


@pytest.fixture
async def client(member):
    async with client_of(member) as opened:
        yield opened


async def create(client, given, previous=None, **options):
    previous = {"previous_response_id": previous.id} if previous else {}
    return await client.responses.create(model="assistant", input=given, **previous, **options)


def text_of(events):
    return "".join(event.delta for event in events if event.type == "response.output_text.delta")


async def until_text(stream, text):
    events = []
    while text_of(events) != text:
        events.append(await anext(stream))
    return events


async def replay(client, response_id, **options):
    return [event async for event in await client.responses.retrieve(response_id, stream=True, **options)]


async def test_a_previous_response_goes_on_and_an_older_one_branches(client, member, operator, model):
    picture = [{"type": "input_text", "text": "One"}, {"type": "input_image", "image_url": image_url()}]
    given = [{"role": "developer", "content": "Rhyme."}, user(picture)]
    first = await create(client, given, instructions="Be brief.", metadata={"a": "b"})
    assert model.requests[-1].system == "Be brief.\n\nRhyme."
    second = await create(client, "Two", first)
    assert model.requests[-1].system == "Rhyme."
    branch = await create(client, "Other", first)
    assert [text for _, text in said(model.requests[-1])][1:] == [first.output_text, "Other"]

    assert (second.output_text, second.previous_response_id, first.metadata) == (
        "echo: Two",
        first.id,
        {"a": "b"},
    )
    assert [each["id"] for each in (await member.history())["items"]] == [conversation_of(first)]
    referring = [user("Two") | {"id": None}, {"id": second.output[0].id}, user("Three") | {"id": "x" * 600}]
    await create(client, referring, store=False)
    assert [text for _, text in said(model.requests[-1])] == ["Two", "echo: Two", "Three"]
    async with client_of(operator) as other:
        with pytest.raises(openai.BadRequestError, match="is not stored"):
            await create(other, referring)
    for each in (first, second, branch):
        assert await client.responses.retrieve(each.id) == each

    await client.responses.delete(second.id)
    with pytest.raises(openai.NotFoundError):
        await client.responses.retrieve(second.id)
    with pytest.raises(openai.BadRequestError) as refused:
        await create(client, "Three", second)
    assert refused.value.code == "previous_response_not_found"
    await client.responses.delete(first.id)
    assert await client.responses.retrieve(branch.id) == branch
    await client.responses.delete(branch.id)
    assert (await member.history())["items"] == []


async def test_a_branch_that_answers_the_same_message_repeats_no_effect_unasked(
    server, client, member, tmp_path
):
    tally = Tally(tmp_path)
    nodes = {"pay": tool(tally, next="say"), "say": llm(next="wait"), "wait": user_turn("pay")}
    respond = partial(client.responses.create, model=publish(server, nodes))
    first = await respond(input="One")
    for text, runs in (("Two", 2), ("Other", 3), ("Other", 3)):
        last = await respond(input=text, previous_response_id=first.id)
        assert tally.runs == runs
    [call] = (await member.at_rest(conversation_of(last)))["pending_tools"]
    assert (call["name"], call["needs"], call["repeat"]) == ("act", "approval", True)
    await decide(member, conversation_of(last))
    assert tally.runs == 4

    for text in ("Two", "Two", "Other"):  # From another branch, and after an approval that was never given.
        last = await respond(input=text, previous_response_id=first.id)
        assert (len((await member.at_rest(conversation_of(last)))["pending_tools"]), tally.runs) == (1, 4)


async def test_function_calls_are_answered_by_id_or_with_the_whole_history(client, model):
    script = model.script(
        [Reasoning("Ask."), "Looking.", Call("weather", {"city": "Oslo"}), Usage(10, 1)],
        lambda request: [request.messages[-1]["content"], Usage(20, 2)],
    )
    async with client.responses.stream(model="assistant", input=script.key, tools=TOOLS) as stream:
        first = await stream.get_final_response()
    assert [item.type for item in first.output] == ["reasoning", "message", "function_call"]

    def output(text):
        return {"type": "function_call_output", "call_id": first.output[-1].call_id, "output": text}

    with pytest.raises(openai.BadRequestError, match="has no output"):
        await create(client, "Never mind", first)
    second = await create(client, [output("Rain")], first, tools=TOOLS)
    history = [user(script.key), *(item.model_dump() for item in first.output), output("Snow")]
    third = await create(client, history, tools=TOOLS)
    history[1:-1] = [{"type": "item_reference", "id": item.id} for item in first.output]
    assert conversation_of(await create(client, history, tools=TOOLS)) == conversation_of(first)

    assert [each.output_text for each in (first, second, third)] == ["Looking.", "Rain", "Snow"]
    assert [each.usage.total_tokens for each in (first, second, third)] == [11, 22, 22]
    assert conversation_of(first) == conversation_of(second) == conversation_of(third)
    assert [item.id for item in (await client.responses.retrieve(first.id)).output] == [
        item.id for item in first.output
    ]


async def test_both_ways_of_resuming_lose_and_repeat_nothing(client, model):
    gates = Gate(), Gate()
    script = model.script([Reasoning("Hm."), "Grüß ", gates[0], "𝄞 und ", gates[1], Pace(0.03), *"abcdef"])
    stream = await create(client, script.key, background=True, stream=True)
    events = await until_text(stream, "Grüß ")
    await stream.close()
    response_id = events[0].response.id
    assert (await client.responses.retrieve(response_id)).status == "in_progress"

    gates[0].release()
    stream = await client.responses.retrieve(
        response_id, stream=True, starting_after=events[-1].sequence_number
    )
    events += await until_text(stream, "𝄞 und ")
    await stream.close()
    async with client.responses.stream(response_id=response_id, starting_after=len(events) - 1) as stream:
        gates[1].release()
        events += [event async for event in stream]

    assert [event.sequence_number for event in events] == list(range(len(events)))
    assert text_of(events) == events[-1].response.output_text == "Grüß 𝄞 und abcdef"
    await create(client, "Next", events[-1].response)
    for at in range(0, len(events), 2):
        async with client.responses.stream(response_id=response_id, starting_after=at) as stream:
            dropped = [event async for event in stream]
        for rest in (dropped, await replay(client, response_id, starting_after=at)):
            assert [each.type for each in rest] == [each.type for each in events[at + 1 :]]
            assert text_of(rest) == text_of(events[at + 1 :])


async def test_a_background_response_is_cancelled_and_a_failed_one_says_why(client, member, model):
    script = model.script(["Half", Gate()])
    response = await create(client, script.key, background=True)
    stream = await client.responses.retrieve(response.id, stream=True)
    await until_text(stream, "Half")
    with pytest.raises(openai.ConflictError):
        await create(client, "Too soon", response)
    for _ in range(2):
        cancelled = await client.responses.cancel(response.id)
        assert (cancelled.status, cancelled.output_text) == ("cancelled", "Half")
    assert [event async for event in stream][-1].response.status == "cancelled"
    await script.requests[0].disconnected

    script = model.script([HttpError(400, "No soup.")])
    last = [event async for event in await create(client, script.key, stream=True)][-1]
    assert last.type == "response.failed" and "No soup." in last.response.error.message
    with pytest.raises(openai.InternalServerError, match="No soup"):
        await create(client, script.key)


async def test_a_kill_ends_a_resumed_stream_and_erases_what_was_not_to_be_stored(
    start_server, database, model
):
    server = start_server(database=database)
    member, secret = server.person(), "a-secret-recipe"
    async with client_of(member) as client:
        unstored = await create(client, secret, store=False)
        assert (unstored.output_text, (await member.history())["items"]) == (f"echo: {secret}", [])
        with pytest.raises(openai.NotFoundError):
            await client.responses.retrieve(unstored.id)

        kept, lost = model.script(["First ", Gate()], "Second."), model.script([secret, Gate()])
        streams = [
            await create(client, kept.key, background=True, stream=True),
            await create(client, f"{secret} {lost.key}", store=False, stream=True),
        ]
        events = await until_text(streams[0], "First ")
        await until_text(streams[1], secret)
        server.kill()
        server.start()

        response = events[0].response
        rest = await replay(client, response.id, starting_after=len(events) - 1)
        assert (text_of(rest), rest[-1].response.error.code) == ("", "answer_restarted")
        snapshot = await member.at_rest(conversation_of(response))
        assert texts(snapshot["rows"], "assistant") == ["First ", "Second."]
        async with client.responses.stream(response_id=response.id, starting_after=len(events) - 1) as stream:
            assert [event.type async for event in stream] == [event.type for event in rest]
        assert (await client.responses.retrieve(response.id)).output_text == "Second."

    async with asyncio.timeout(DEADLINE_S):
        while len((await member.history())["items"]) > 1 or any(
            secret.encode() in file.read_bytes() for file in server.home.glob("*.db*")
        ):
            await asyncio.sleep(0.1)
    assert len(lost.requests) == 1
    usage = await server.person(operator=True).ok("GET", "/api/operator/usage")
    assert usage["total"]["turns"] == 3


async def test_responses_and_their_events_have_the_types_of_openais_library(client, model):
    script = model.script([Reasoning("Hm."), "Let me see.", Call("weather", {"city": "Oslo"})])
    asked = {"input": script.key, "tools": [{"type": "function", **WEATHER}], "reasoning": {"effort": "max"}}
    events = [each async for each in await client.responses.create(model="assistant", stream=True, **asked)]
    for event in events:
        type(event).model_validate(event.to_dict())
    assert events[-1].response.usage.input_tokens_details.cache_write_tokens == 0
    assert script.requests[0].body["reasoning_effort"] == "max"
