"""What the server guarantees of invocations, whatever the client does."""

import asyncio

import pytest

from tests.sdk.helpers import PIPELINE, TALK, publish
from tests.support.model_server import Finish, Gate, HttpError
from tests.support.person import of_kind, refusal, texts


class Invocation:
    def __init__(self, person, started):
        self.person, self.started = person, started
        self.path, self.conversation = f"/api/invocations/{started['id']}", started["conversation_id"]

    async def control(self, type, turn, instructions=None):
        """`accepted`, or the rejection."""
        body = {"type": type, "turn": turn, "instructions": instructions}
        answer = await self.person.request("POST", f"{self.path}/controls", body)
        assert answer.status_code in (202, 409), answer.text
        return "accepted" if answer.status_code == 202 else answer.json()["code"]

    async def reply(self, turn, wait=50):
        return await self.person.ok("GET", f"{self.path}/turns/{turn}", params={"wait": wait})

    async def settlement(self, wait=50):
        return await self.person.ok("GET", f"{self.path}/settlement", params={"wait": wait})


async def try_invoking(person, agent, instructions="hello", **fields):
    body = {"agent": agent, "instructions": instructions, **fields}
    return await person.request("POST", "/api/invocations", body)


async def invoke(person, agent, instructions="hello", **fields):
    answer = await try_invoking(person, agent, instructions, **fields)
    assert answer.status_code == 201, answer.text
    return Invocation(person, answer.json())


async def open_flow(person, **fields):
    return (await person.ok("POST", "/api/flows", fields))["id"]


async def test_cancelled_and_failed_turns_count_against_a_grant_that_no_caller_can_raise(
    member, talker, model
):
    assert (await try_invoking(member, talker, max_turns=8)).status_code == 422
    call = await invoke(member, talker, model.script([Gate()]).key, conversation=True)
    await call.control("interrupt", 0)
    assert await call.reply(0) == {"type": "cancelled", "turn": 0}
    await call.control("prompt", 1, model.script([HttpError(400)]).key)
    assert (await call.reply(1))["type"] == "error"
    await call.control("prompt", 2, "third")
    assert (await call.reply(2))["text"] == "echo: third"

    assert await call.control("prompt", 3, "fourth") == "turn_limit"
    assert await call.settlement(wait=0) is None
    assert await call.control("close", 2) == "accepted"
    assert await call.settlement() == {"outcome": "done", "turns": 3}


async def test_the_published_grant_holds_whatever_the_pin_and_defaults_to_one_turn(member, server):
    name = publish(server, TALK, max_turns=8)
    publish(server, TALK, name)
    call = await invoke(member, name, version=1, conversation=True)
    await call.reply(0)
    assert (call.started["max_turns"], await call.control("prompt", 1, "more")) == (1, "turn_limit")


async def test_an_agent_that_lacks_a_capability_is_refused_before_anything_starts(member, talker, pipeline):
    for agent, needs in [
        (pipeline, {"conversation": True}),
        (pipeline, {"requires": ["conversation"]}),
        (talker, {"requires": ["sessions"]}),
        (talker, {"session": {"retain": True}}),
        (talker, {"session": {"restore": "unknown"}}),
    ]:
        assert refusal(await try_invoking(member, agent, **needs)) == (422, "unsupported")
    assert (await member.history())["items"] == []

    call = await invoke(member, talker, requires=["events", "conversation"])
    assert await call.settlement() == {"outcome": "done", "turns": 1}
    assert await call.control("prompt", 1, "after the end") == "closed"


async def test_controls_are_rejected_in_a_fixed_order_and_never_queued(member, server, model):
    name = publish(server, TALK, max_turns=2)
    call = await invoke(member, name, model.script([Gate()]).key, conversation=True)
    assert await call.reply(0, wait=0) is None
    for control, answer in [
        (("prompt", 7, ""), "busy"),
        (("close", 7), "busy"),
        (("interrupt", 7), "stale_turn"),
        (("interrupt", 0), "accepted"),
        (("interrupt", 0), "not_running"),
    ]:
        assert await call.control(*control) == answer, control
    await call.reply(0)
    for control, answer in [
        (("prompt", 0, ""), "stale_turn"),
        (("close", 1), "stale_turn"),
        (("interrupt", 1), "stale_turn"),
        (("prompt", 1, ""), "invalid_input"),
        (("prompt", 1, "second"), "accepted"),
    ]:
        assert await call.control(*control) == answer, control
    await call.reply(1)
    assert [await call.control("prompt", turn, "") for turn in (1, 2)] == ["stale_turn", "turn_limit"]
    assert len(of_kind(await member.snapshot(call.conversation), "user")) == 2


async def test_of_racing_prompts_one_is_accepted(member, talker):
    call = await invoke(member, talker, conversation=True)
    await call.reply(0)
    answers = await asyncio.gather(*(call.control("prompt", 1, f"racer {n}") for n in range(8)))
    assert answers.count("accepted") == 1
    assert (await call.reply(1))["text"] == f"echo: racer {answers.index('accepted')}"


@pytest.mark.parametrize(("reason", "outcome"), [("content_filter", "blocked"), ("length", "limit")])
async def test_a_poor_answer_is_a_stored_result_and_still_settles_as_done(
    member, pipeline, model, reason, outcome
):
    call = await invoke(member, pipeline, model.script(["Part", Finish(reason)]).key)
    reply = await call.reply(0)
    assert (reply["outcome"], reply["text"]) == (outcome, "Part")
    assert (await call.settlement())["outcome"] == "done"
    assert await call.reply(0, wait=0) == reply


async def test_an_answer_past_64_kib_is_an_error_that_points_to_its_whole_row(member, pipeline, model):
    most = "é" * (32 * 1024)
    assert (await (await invoke(member, pipeline, model.script([most]).key)).reply(0))["text"] == most

    call = await invoke(member, pipeline, model.script([most + "!"]).key)
    reply = await call.reply(0)
    [row] = of_kind(await member.snapshot(call.conversation), "assistant")
    assert (reply["code"], row["text"]) == ("reply_too_large", most + "!")
    assert f"row {row['seq']} " in reply["detail"]


async def test_a_caller_that_vanishes_leaves_nothing_running_past_the_deadline(member, talker, model):
    flow = await open_flow(member, deadline_s=3)
    calls = await asyncio.gather(
        invoke(member, talker, model.script([Gate()]).key, flow=flow),
        invoke(member, talker, flow=flow, conversation=True),
    )
    for call in calls:
        assert (await call.settlement())["error"]["code"] == "deadline"
    assert (await member.history(status="running"))["items"] == []
    assert refusal(await try_invoking(member, talker, flow=flow)) == (409, "flow_ended")


async def test_settling_a_flow_answers_only_when_its_work_has_stopped(member, server, talker, model):
    flow, script = await open_flow(member), model.script([Gate()])
    call = await invoke(member, talker, script.key, flow=flow, conversation=True)
    request = await script.request()
    other = server.person()
    assert (await other.request("POST", f"/api/flows/{flow}/settle")).status_code == 404
    assert (await try_invoking(other, talker, flow=flow)).status_code == 404
    assert (await other.request("GET", f"{call.path}/turns/0")).status_code == 404

    await member.ok("POST", f"/api/flows/{flow}/settle")

    assert (await call.settlement(wait=0))["turns"] == 1
    assert (await call.reply(0, wait=0))["type"] != "result"
    await request.disconnected


async def test_the_operator_caps_deadlines_invocations_and_bytes_of_a_flow(start_server):
    limits = (
        "flow_deadline_s = 100\ninvocations_per_flow = 2\nflow_input_bytes = 1000\nflow_reply_bytes = 300"
    )
    server = start_server(f"[limits]\n{limits}")
    member, agent = server.person(), publish(server, PIPELINE)
    too_long = await member.request("POST", "/api/flows", {"deadline_s": 101})
    assert (too_long.status_code, "flow_deadline_s" in too_long.text) == (422, True)

    flow = await open_flow(member)
    assert (await try_invoking(member, agent, files={"big": "x" * 1000}, flow=flow)).status_code == 413
    replies = [await (await invoke(member, agent, "x" * 100, flow=flow)).reply(0) for _ in range(2)]
    assert [reply.get("code") for reply in replies] == [None, "reply_too_large"]
    assert refusal(await try_invoking(member, agent, flow=flow)) == (429, "limit_reached")


async def test_an_invocation_is_a_conversation_that_is_read_only_while_its_program_drives_it(member, talker):
    call = await invoke(member, talker, "from a program", conversation=True)
    await call.reply(0)
    [listed] = (await member.history())["items"]
    assert (listed["id"], listed["invocation_id"]) == (call.conversation, call.started["id"])
    assert refusal(await member.post(call.conversation, "messages", {"text": "me too"})) == (409, "read_only")

    await call.control("close", 0)
    await call.settlement()
    rows = (await member.chat(call.conversation, "now me"))["rows"]
    assert texts(rows, "assistant") == ["echo: from a program", "echo: now me"]
    assert (await call.settlement())["turns"] == 1
