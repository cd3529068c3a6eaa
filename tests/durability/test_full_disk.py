"""A disk that refuses writes, made by lowering the server's limit on the size of files."""

import resource
from contextlib import contextmanager

import pytest

from tests.support.agents import Tally, ending, llm, publish, status
from tests.support.model_server import Call, Gate
from tests.support.person import of_kind, refusal, texts


@pytest.fixture
def server(start_server):
    # Under the limit, Python would leave truncated bytecode behind for every later run.
    return start_server(env={"PYTHONDONTWRITEBYTECODE": "yes"})


@contextmanager
def full_disk(server):
    _, hard = before = resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (100, hard))
    try:
        yield
    finally:
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, before)


async def test_nothing_unstored_is_shown_and_the_turn_settles_when_storage_returns(server, member, model):
    gate = Gate()
    script = model.script(["Stored. ", gate, "Never stored."], "Again.")
    conversation = await member.start(script.key)
    async with member.events(conversation) as stream:
        await stream.until_shown("Stored.")
        with full_disk(server):
            gate.release()
            assert (await stream.until_event("error"))["code"] == "storage_unavailable"
            refused = await member.request("POST", "/api/conversations", {"agent": "assistant", "text": "Hi"})
            assert refusal(refused) == (503, "storage_unavailable")
            assert texts((await member.snapshot(conversation))["rows"], "assistant") == ["Stored. "]
    assert texts(stream.rows.values(), "assistant") == ["Stored. "]

    while status(snapshot := await member.snapshot(conversation)) == "running":
        pass
    [reply] = of_kind(snapshot, "assistant")
    assert (reply["text"], reply["state"], reply["data"]) == ("Stored. ", "interrupted", {"cause": "error"})
    assert (status(snapshot), ending(snapshot)["code"]) == ("failed", "storage_unavailable")
    await member.do(conversation, "retry")
    assert texts((await member.at_rest(conversation))["rows"], "assistant") == ["Stored. ", "Again."]
    assert len((await member.history())["items"]) == 1


async def test_a_tool_whose_start_cannot_be_stored_never_runs(server, member, model, tmp_path):
    gate, tally = Gate(), Tally(tmp_path)
    script = model.script(["Acting. ", gate, Call("act", tally.arguments)])
    conversation = await member.start(script.key, publish(server, {"ask": llm(tools=["act"])}))
    async with member.events(conversation) as stream:
        await stream.until_shown("Acting.")
        with full_disk(server):
            gate.release()
            await stream.until_event("error")
    while status(snapshot := await member.snapshot(conversation)) == "running":
        pass
    assert (status(snapshot), of_kind(snapshot, "tool_call"), tally.runs) == ("failed", [], 0)
