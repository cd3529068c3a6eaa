import json

import pytest

from tests.support.agents import llm, publish, user_turn
from tests.support.person import refusal, texts
from tests.support.server import unique


def source(agent, says, **fields):
    nodes = {"say": llm(prompt=says, next="wait"), "wait": user_turn("say")}
    return json.dumps({"id": agent, "entry": "say", "nodes": nodes, **fields})


async def first_answer(person, agent, **fields):
    snapshot = await person.at_rest(await person.start("hi", agent, **fields))
    return snapshot["conversation"]["version"], texts(snapshot["rows"], "assistant")[-1]


def starting(person, agent, **fields):
    return person.request("POST", "/api/conversations", {"agent": agent, "text": "hi", **fields})


async def test_publishing_takes_an_operators_approval_of_what_was_reviewed(operator, member):
    agent = unique("agent")
    file = {"source": source(agent, "one")}
    for path in ("/api/agents/review", "/api/agents"):
        assert refusal(await member.request("POST", path, file)) == (403, "forbidden")
    assert refusal(await operator.request("POST", "/api/agents", file)) == (409, "review_required")
    digest = (await operator.ok("POST", "/api/agents/review", file))["digest"]
    wider = {"source": source(agent, "one", grant={"max_turns": 5})}
    assert refusal(await operator.request("POST", "/api/agents", {**wider, "digest": digest}))[0] == 409
    assert refusal(await starting(member, agent)) == (404, "unknown_agent")
    assert (await operator.ok("POST", "/api/agents", {**file, "digest": digest}))["version"] == 1
    review = await operator.ok("POST", "/api/agents/review", wider)
    assert (review["added"], review["removed"]) == (
        ["Has a turn limit of 5 when a program calls it"],
        ["Has a turn limit of 1 when a program calls it"],
    )
    assert '+    "max_turns": 5' in review["diff"]


async def test_a_conversation_and_a_pin_keep_their_version_and_rollback_points_back(server, operator, member):
    agent = server.publish(source(unique("agent"), "one")).agent
    old = await member.start("hi", agent)
    await member.at_rest(old)
    server.publish(source(agent, "two"))
    assert texts((await member.chat(old, "more"))["rows"], "assistant") == ["echo: one"] * 2
    assert await first_answer(member, agent) == (2, "echo: two")
    assert await first_answer(member, agent, version=1) == (1, "echo: one")
    assert refusal(await starting(member, agent, version=3)) == (404, "unknown_version")
    versions = await operator.ok("POST", f"/api/agents/{agent}/rollback", {"version": 1})
    assert [(each["version"], each["published"]) for each in versions["items"]] == [(2, False), (1, True)]
    assert await first_answer(member, agent) == (1, "echo: one")
    assert server.publish(source(agent, "three")).version == 3


async def test_a_version_freezes_its_subagents(server, member):
    child = publish(server, {"say": llm(prompt="old")})
    nodes = {"call": {"type": "subagent", "agent": child}}
    parent = publish(server, nodes)
    publish(server, {"say": llm(prompt="new")}, id=child)
    assert await first_answer(member, parent) == (1, "echo: old")
    publish(server, nodes, id=parent)
    assert await first_answer(member, parent) == (2, "echo: new")


async def test_only_operators_can_try_a_draft(server, operator, member):
    agent = server.publish(source(unique("agent"), "published")).agent
    server.publish(source(agent, "draft"), draft=True)
    assert await first_answer(operator, agent, version="draft") == (-1, "echo: draft")
    assert await first_answer(operator, agent) == (1, "echo: published")
    for pin in ("draft", -1):
        assert refusal(await starting(member, agent, version=pin)) == (404, "unknown_agent")
    assert server.publish(source(agent, "next")).version == 2


@pytest.mark.parametrize("what", [{"version": 1}, {}])
async def test_a_withdrawn_version_takes_no_turn_and_says_why(server, operator, member, what):
    agent = server.publish(source(unique("agent"), "one")).agent
    parent = publish(server, {"call": {"type": "subagent", "agent": agent}})
    conversation = await member.start("hi", agent)
    before = await member.at_rest(conversation)
    await operator.ok("POST", f"/api/agents/{agent}/withdraw", {**what, "reason": "It leaks."})
    for refused in (
        await starting(member, agent, version=1),
        await starting(member, parent),
        await member.post(conversation, "messages", {"text": "more"}),
        await member.post(conversation, "fork", {"seq": 1}),
        await member.request("POST", "/api/invocations", {"agent": agent, "instructions": "go"}),
    ):
        assert (refusal(refused), "It leaks." in refused.json()["detail"]) == ((409, "withdrawn"), True)
    assert await member.snapshot(conversation) == before
    await operator.ok("POST", f"/api/agents/{agent}/reinstate", what)
    assert (await starting(member, agent)).status_code == 201


async def test_the_published_grant_says_who_may_use_any_version(server, member):
    agent, other = server.publish(source(unique("agent"), "one")).agent, server.person()
    conversation = await other.start("hi", agent)
    await other.at_rest(conversation)
    server.publish(source(agent, "two", grant={"users": [member.name.upper()]}))
    assert (await starting(member, agent)).status_code == 201
    assert refusal(await starting(other, agent, version=1)) == (403, "not_granted")
    assert refusal(await other.post(conversation, "messages", {"text": "more"})) == (403, "not_granted")
    assert agent not in [each["id"] for each in (await other.ok("GET", "/api/agents"))["items"]]


GRAPH = "id: bad\nentry: a\nnodes:\n  a: "


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        (
            GRAPH + "{type: llm, next: wiat}\n  wait: {type: user_turn}",
            "nodes.a.next: there is no node wiat; did you mean wait?",
        ),
        (GRAPH + "{type: llm}\n  b: {type: llm}", "nodes.b: unreachable"),
        (GRAPH + "{type: llm, tools: [nothing]}", "nodes.a.tools: There is no tool named nothing"),
        (GRAPH + "{type: llm, model: big}", "nodes.a.model: there is no [models.big]"),
        (GRAPH + "{type: lmm}", "nodes.a.type: use one of llm"),
        (GRAPH + "{type: llm, sytem: hi}", "nodes.a.sytem: unknown key"),
        (GRAPH + "{type: llm, system: '{{ a'}", "nodes.a.system: not a valid template"),
        (
            GRAPH + "{type: llm, output_schema: {type: strng}}",
            "nodes.a.output_schema: not a valid JSON Schema",
        ),
        (GRAPH + "{type: subagent, agent: bad}", "nodes.a.agent: bad leads back to bad"),
        (GRAPH + "{type: subagent, agent: nobody}", "nodes.a.agent: no agent nobody is published"),
        (
            GRAPH + "{type: subagent, agent: assistant, promote: {x: y}}",
            "nodes.a.promote.x: assistant sets no y",
        ),
        (GRAPH + "{type: llm}\ngrant: {max_turns: 9}", "grant.max_turns"),
        (GRAPH + "{type: llm}\ngrant: {retain_sessions: true}", "grant.retain_sessions: only a native agent"),
        (GRAPH + "{type: llm}\napprove: [rm]", "approve: no node uses rm"),
        (GRAPH + "{type: llm}\n  a: {type: llm}", "line 5: found duplicate key"),
        (GRAPH + "\n\ttype: llm", "Indent with spaces"),
        (GRAPH + "\n    type: llm\n    system: {{ topic }}", "Put quotes"),
        (GRAPH + "\n    type: llm\n    system: {{ topic }} now", "Put quotes"),
        ("id: bad\nnative: nothing", "native: there is no [clients.nothing]"),
        (GRAPH + "\n\xa0\xa0\xa0\xa0type: llm", "line 5 has a no-break space"),
        ("```yaml\nid: bad\n```", "line 1 has a code fence"),
        ("", "it must be a mapping"),
    ],
)
async def test_a_bad_agent_file_names_file_field_and_remedy(operator, text, fault):
    response = await operator.request(
        "POST", "/api/agents", {"source": text, "filename": "bad.yaml", "draft": True}
    )
    assert refusal(response) == (422, "invalid_agent")
    assert response.json()["detail"].startswith("bad.yaml: ")
    assert fault in response.json()["detail"]
    assert (await operator.request("GET", "/api/agents/bad/versions")).status_code == 404


async def test_a_cycle_through_another_agent_is_refused(server, operator):
    first = publish(server, {"a": llm()})
    second = publish(server, {"call": {"type": "subagent", "agent": first}})
    cyclic = json.dumps({"id": first, "entry": "a", "nodes": {"a": {"type": "subagent", "agent": second}}})
    response = await operator.request("POST", "/api/agents/review", {"source": cyclic})
    assert f"{second} leads back to {first}" in response.json()["detail"]
