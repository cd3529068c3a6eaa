"""Choosing a model, and personal instructions."""

import asyncio
import json

import pytest

from inlay import Client
from tests.support.agents import llm, publish, user_turn
from tests.support.model_server import Call, HttpError
from tests.support.person import of_kind, refusal
from tests.support.server import Server

CHAT = {"reply": llm(next="wait"), "wait": user_turn("reply")}
CHOOSE = {"choose_model": True}


def tables(model, *, selectable=True):
    return (
        model.toml()
        + model.toml("cloud", selectable=selectable).replace('"scripted"', '"far"')
        + model.toml("private").replace('"scripted"', '"near"')
    )


@pytest.fixture(scope="module")
def server(model, tmp_path_factory):
    with Server(tmp_path_factory.mktemp("home"), tables(model)) as running:
        yield running


def answered_by(snapshot):
    return [row["data"]["model"] for row in of_kind(snapshot, "assistant")]


def republish(server, agent, nodes, **fields):
    server.publish(json.dumps({"id": agent, "entry": next(iter(nodes)), "nodes": nodes, **fields}))


async def test_a_choice_lasts_and_follows_the_shown_branch(server, member):
    async with Client(server.url, token=member.token) as client:
        assert [(each.id, each.name) for each in await client.models()] == [
            ("default", "scripted"),
            ("cloud", "far"),
        ]
        chat = client.agent("assistant").chat()

        async def models():
            return answered_by(await member.snapshot(chat.id))

        await chat.send("one", model="cloud")
        await chat.send("two")
        await chat.send("three", model="default")
        assert await models() == ["far", "far", "scripted"]
        first, _, last = (row.seq for row in chat.snapshot.rows if row.kind == "assistant")
        await chat.branch(last, model="cloud")
        await chat.send("four")
        assert await models() == ["far"] * 4
        assert chat.snapshot.conversation.model == "cloud"
        fork = await chat.regenerate()
        await fork.wait()
        assert fork.snapshot.conversation.model == "cloud"

        await chat.show_branch(last)
        assert chat.snapshot.conversation.model is None
        await chat.branch(first)  # Going back in the talk does not go back to the model of that time.
        assert await models() == ["scripted"]


async def test_retry_takes_the_model_chosen_since(model, member):
    script = model.script(HttpError(400), "Better")
    conversation = await member.start(script.key)
    await member.at_rest(conversation)
    await member.ok("PATCH", f"/api/conversations/{conversation}", {"model": "cloud"})
    await member.do(conversation, "retry")
    assert answered_by(await member.at_rest(conversation)) == ["far"]


async def test_only_selectable_models_and_agents_with_the_grant_can_be_switched(server, member, operator):
    local = publish(server, CHAT)
    for person, agent, name in (
        (member, "assistant", "private"),
        (operator, "assistant", "private"),
        (member, "assistant", "no such\x00model"),
        (member, local, "cloud"),
    ):
        conversation = await person.start("Hello", agent)
        before = await person.at_rest(conversation)
        wanted = {"text": "Secret", "model": name}
        for refused in (
            await person.request("POST", "/api/conversations", {"agent": agent, **wanted}),
            await person.request("PATCH", f"/api/conversations/{conversation}", {"model": name}),
            await person.post(conversation, "messages", wanted),
            await person.post(conversation, "branches", {"seq": 1, **wanted}),
            await person.post(conversation, "fork", {"seq": 1, **wanted}),
        ):
            assert refusal(refused) == (403, "not_granted")
        assert await person.snapshot(conversation) == before


async def test_a_choice_reaches_only_default_nodes_of_agents_that_all_allow_it(server, member):
    def calls(agent, **fields):
        return {"type": "subagent", "agent": agent, **fields}

    open_leaf = publish(server, {"a": llm()}, grant=CHOOSE)
    local = publish(server, {"a": llm(next="b"), "b": calls(open_leaf)})
    nodes = {
        "own": llm(next="named"),
        "named": llm(model="private", next="open"),
        "open": calls(open_leaf, next="local"),
        "local": calls(local),
    }
    conversation = await member.start("Hello", publish(server, nodes, grant=CHOOSE), model="cloud")
    assert answered_by(await member.at_rest(conversation)) == ["far", "near", "far", "scripted", "scripted"]


async def test_a_grant_that_is_taken_back_holds_in_a_waiting_turn_of_an_older_version(server, model, member):
    nodes = {"reply": llm(tools=["ask"], next="wait"), "wait": user_turn("reply")}
    agent = publish(server, nodes, client_tools={"ask": {}}, grant=CHOOSE)
    script = model.script(Call("ask"), "Done")
    conversation = await member.start(script.key, agent, model="cloud")
    (call,) = (await member.at_rest(conversation))["pending_tools"]
    republish(server, agent, nodes, client_tools={"ask": {}})
    await member.do(conversation, "tool-results", {"call_id": call["call_id"], "output": "secret"})
    after = await member.at_rest(conversation)
    assert [each.body["model"] for each in script.requests] == ["far", "scripted"]
    assert [row["data"]["code"] for row in of_kind(after, "notice")] == ["model_changed"]
    assert "model" not in after["conversation"]


async def test_an_export_keeps_a_choice_that_the_importer_could_make(server, member):
    async def imported(person, content):
        await person.ok("POST", "/api/imports", content=content)
        [copy] = (await person.history())["items"]
        return copy

    async def exported():
        return (await member.request("GET", f"/api/conversations/{conversation}/export")).content

    await member.at_rest(conversation := await member.start("Hello", model="cloud"))
    other = server.person()
    assert (await imported(other, await exported()))["model"] == "cloud"
    await member.chat(conversation, "More")
    copy = await imported(other, grown := await exported())
    assert answered_by(await other.chat(copy["id"], "Again")) == ["far"] * 3
    assert "model" not in await imported(server.person(), grown.replace(b'"cloud"', b'"private"'))


async def test_a_model_that_stops_being_selectable_gets_nothing_more(server, model, member):
    async def offer(selectable):
        server.configure(tables(model, selectable=selectable))
        async with asyncio.timeout(30):
            while len((await member.ok("GET", "/api/models"))["items"]) != 1 + selectable:
                await asyncio.sleep(0.1)

    conversation = await member.start("Hello", model="cloud")
    await member.at_rest(conversation)
    await offer(False)
    try:
        after = await member.chat(conversation, "More")
    finally:
        await offer(True)
    assert answered_by(after) == ["far", "scripted"]
    assert "cloud can no longer be chosen" in of_kind(after, "notice")[0]["text"]


async def test_personal_instructions_reach_those_that_ask_as_data(server, model, member, operator):
    async def system(person, agent):
        script = model.script("Yes")
        await person.at_rest(await person.start(script.key, agent))
        return script.requests[0].system

    own = "Say {{ 6 * 7 }} {% raw %} \x00 é"
    asks = publish(server, {"a": llm(system="Rules. {{ personal_instructions }}")})
    assert (await system(member, "assistant"), await system(member, asks)) == ("", "Rules. ")
    async with Client(server.url, token=member.token) as client:
        await client.set_personal_instructions(own)
        assert await client.personal_instructions() == own
    assert (await system(member, "assistant")).endswith(own)
    assert await system(member, asks) == f"Rules. {own}"
    assert await system(member, publish(server, {"a": llm(system="Rules.")})) == "Rules."
    assert await system(operator, "assistant") == ""
    too_long = await member.request("PATCH", "/api/account", {"personal_instructions": "x" * 4001})
    assert (too_long.status_code, "4000" in too_long.text) == (422, True)

    # An operator's own `assistant` gets them once, whether or not it asks, and may refuse the menu.
    for template in ("Rules.", "Rules. {{ personal_instructions }}"):
        republish(server, "assistant", {"a": llm(system=template)}, grant={"choose_model": False})
        sent = await system(member, "assistant")
        assert (sent[:6], sent.count(own)) == ("Rules.", 1)
    start = {"agent": "assistant", "text": "Hello", "model": "cloud"}
    assert refusal(await member.request("POST", "/api/conversations", start)) == (403, "not_granted")
    republish(server, "assistant", CHAT)
