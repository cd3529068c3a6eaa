"""Anthropic, Google and the Responses API, through the one adapter."""

import asyncio
import json
import re
from contextlib import AsyncExitStack
from itertools import permutations
from pkgutil import resolve_name

import pytest
from pydantic import TypeAdapter

from inlay.config.models import CommandLineModel
from inlay.core.errors import TurnFailure
from inlay.core.messages import Message, Reasoning, Text, Tool
from inlay.models.history import text_message
from inlay.models.protocol import ModelRequest
from tests.models.provider_servers import KEY, SERVERS, THOUGHT, Anthropic
from tests.models.sinks import Sink, asking
from tests.support.agents import ending, publish, user_turn
from tests.support.model_server import Call, End, Raw, chunk, url_citation
from tests.support.person import of_kind, texts
from tests.support.server import Server


@pytest.fixture(params=SERVERS)
async def api(request, monkeypatch):
    monkeypatch.setenv("TEST_KEY", KEY)
    async with request.param() as server:
        yield server


async def failure_of(model, sink=None):
    with pytest.raises(TurnFailure) as caught:
        await model.complete(asking("hi"), sink or Sink())
    assert KEY not in caught.value.detail
    return caught.value


async def test_one_chat_goes_through_every_api_and_each_gets_back_only_its_own_signatures(model, tmp_path):
    signature = {"extra_content": {"google": {"thought_signature": "signed by scripted"}}}
    script = model.script(
        lambda request: (
            "Done." if request.messages[-1]["role"] == "tool" else Call("ask", id="a:1", extra=signature)
        )
    )
    async with AsyncExitStack() as stack:
        apis = [await stack.enter_async_context(each()) for each in SERVERS]
        toml = model.toml() + "".join(api.toml(api.provider) for api in apis)
        server = stack.enter_context(Server(tmp_path, toml, env={"TEST_KEY": KEY}))
        order = ["default", *(api.provider for api in apis)] * 2
        nodes = {}
        for index, alias in enumerate(order):
            nodes[f"n{index}"] = {"type": "llm", "model": alias, "tools": ["ask"], "next": f"w{index}"}
            nodes[f"w{index}"] = user_turn(f"n{(index + 1) % len(order)}")
        member = server.person()
        conversation = await member.start(script.key, publish(server, nodes, client_tools={"ask": {}}))
        for index in range(len(order)):
            snapshot = await (
                member.chat(conversation, script.key) if index else member.at_rest(conversation)
            )
            [call] = snapshot["pending_tools"] or pytest.fail(str(ending(snapshot)))
            await member.do(conversation, "tool-results", {"call_id": call["call_id"], "output": f"r{index}"})
            snapshot = await member.at_rest(conversation)
            assert ending(snapshot)["type"] == "result", ending(snapshot)
        operator, requests = (
            server.person(operator=True),
            f"/api/operator/conversations/{conversation}/requests",
        )
        for api, reply in zip(apis, of_kind(snapshot, "assistant")[-3:], strict=True):
            rebuilt, body = await operator.ok("GET", f"{requests}/{reply['seq']}"), json.dumps(api.bodies[-1])
            assert (rebuilt["exact"], rebuilt["provider"], rebuilt["model"]) == (True, api.provider, api.name)
            said = [re.escape(json.dumps(each["content"])) for each in rebuilt["messages"] if each["content"]]
            assert len(said) > 15 and re.search(".*?".join(said), body)
            assert api.signature in str(rebuilt) and KEY not in str(rebuilt)
    assert texts(snapshot["rows"], "assistant") == [f"It said r{n}" if n % 4 else "Done." for n in range(8)]
    assert texts(snapshot["rows"], "reasoning") == [THOUGHT] * 6
    sent = {api.signature: str(api.bodies) for api in apis}
    sent["signed by scripted"] = str([request.body for request in script.requests])
    assert all(
        (signature in bodies) == (signature == own) for own, bodies in sent.items() for signature in sent
    )
    assert [len(api.bodies) for api in apis] == [4, 4, 4]
    usage = {"input_tokens": 25, "output_tokens": 9, "cached_tokens": 20}
    thinking = usage | {"reasoning_tokens": 4}
    assert [row["data"]["usage"] for row in of_kind(snapshot, "assistant")[1:4]] == [
        usage,
        thinking,
        thinking,
    ]
    assert "cache_control" in str(apis[0].bodies[0])


async def test_the_scripted_events_have_the_types_of_each_providers_own_library(api, models_from):
    tools = [Tool("ask", "Asks.", {"type": "object"})]
    for request in (asking("hi"), asking("hi", tools=tools)):
        await models_from(api.toml()).get("default").complete(request, Sink())
    for event in (event for body in api.bodies for event in api.events(body)):
        if event.get("type") != "ping":
            TypeAdapter(resolve_name(api.event_type)).validate_json(json.dumps(event))
    # Unless told otherwise, OpenAI keeps a copy of all that goes through this API.
    assert api.bodies[0].get("store") is (False if api.provider == "openai-responses" else None)


async def test_any_model_can_take_over_between_a_signed_call_and_its_result(model, tmp_path):
    script = model.script(lambda request: "Done." if request.messages[-1]["role"] == "tool" else Call("ask"))
    async with AsyncExitStack() as stack:
        apis = [await stack.enter_async_context(each()) for each in SERVERS]
        toml = model.toml() + "".join(api.toml(api.provider, selectable=True) for api in apis)
        server = stack.enter_context(Server(tmp_path, toml, env={"TEST_KEY": KEY}))
        nodes = {"a": {"type": "llm", "tools": ["ask"], "next": "b"}, "b": user_turn("a")}
        agent = publish(server, nodes, client_tools={"ask": {}}, grant={"choose_model": True})
        member = server.person()
        conversation = await member.start(script.key, agent)
        await member.at_rest(conversation)
        names = {"default": "scripted"} | {api.provider: api.name for api in apis}
        for first, second in permutations(names, 2):
            await member.do(conversation, "messages", {"text": script.key, "model": first})
            [call] = (await member.at_rest(conversation))["pending_tools"]
            await member.ok("PATCH", f"/api/conversations/{conversation}", {"model": second})
            await member.do(conversation, "tool-results", {"call_id": call["call_id"], "output": "r"})
            snapshot = await member.at_rest(conversation)
            assert ending(snapshot)["type"] == "result", (first, second, ending(snapshot))
            assert of_kind(snapshot, "assistant")[-1]["data"]["model"] == names[second]
    # None was refused and asked again, and none was shown another's reasoning as if it were text.
    assert [len(api.bodies) for api in apis] == [6, 6, 6]
    assert THOUGHT not in str([request.body for request in script.requests])
    assert all((other.signature in str(api.bodies)) == (other is api) for api in apis for other in apis)


async def test_serve_with_only_a_providers_key_chats_and_counts_a_stopped_call(tmp_path):
    async with Anthropic() as api:
        env = {"ANTHROPIC_API_KEY": KEY, "ANTHROPIC_BASE_URL": api.url}
        with Server(tmp_path, options=["--model", f"anthropic:{api.name}"], env=env) as server:
            operator = server.person(operator=True)
            conversation = await operator.start("Hi")
            assert texts((await operator.at_rest(conversation))["rows"], "assistant") == ["Hello there."]
            api.faults = ["hang"]
            await operator.send(conversation, "More")
            async with operator.events(conversation) as stream:
                await stream.until(
                    lambda _: len(list(filter(None, texts(stream.rows.values(), "assistant")))) == 2
                )
            await operator.do(conversation, "cancel")
            assert ending(await operator.at_rest(conversation))["usage"]["cached_tokens"] == 20
            [used] = (await operator.ok("GET", "/api/operator/usage"))["by_model"]
    assert (used["name"], used["calls"], used["unpriced_tokens"]) == (api.name, 2, 0) and used["cost"] > 0


async def test_failures_have_our_codes_and_passing_ones_are_retried(api, models_from, monkeypatch):
    model, sink = models_from(api.toml()).get("default"), Sink()
    api.faults = [(429, "Slow down"), (503, "Overloaded")]
    await model.complete(asking("hi", system="Be brief.", output_schema={"type": "object"}), sink)
    assert (sink.pieces, len(api.bodies)) == (["Hello ", "there."], 3)
    assert "Be brief." in str(api.bodies[-1]) and "fits this schema" in str(api.bodies[-1])
    api.faults = [(400, "The schema is too complex")]
    assert (await model.complete(asking("hi", output_schema={"type": "object"}), Sink())).outcome == "done"
    assert "fits this schema" in str(api.bodies[-1])
    for fault, code in [
        ((404, "model: nope not found"), "model_not_found"),
        ((400, "prompt is too long: 210000 tokens > 200000 maximum"), "context_overflow"),
        ((403, f"{KEY} may not"), "model_auth"),
        ("cut", "model_cut_off"),
        ("endless", "model_output_too_large"),
    ]:
        api.faults, api.bodies = [fault], []
        assert ((await failure_of(model)).code, len(api.bodies)) == (code, 1)
    api.faults = ["hang"]
    assert (await failure_of(models_from(api.toml(idle_timeout_s=1)).get("default"))).code == "model_timeout"
    monkeypatch.setenv("TEST_KEY", "another-key")
    assert "TEST_KEY" in (await failure_of(models_from(api.toml()).get("default"))).detail
    await api.__aexit__()
    assert (await failure_of(models_from(api.toml(retries=0)).get("default"))).code == "model_unreachable"


async def test_cancelling_closes_the_connection(api, models_from):
    api.faults, sink = ["hang"], Sink()
    task = asyncio.create_task(models_from(api.toml()).get("default").complete(asking("hi"), sink))
    await asyncio.wait_for(sink.spoke.wait(), 60)
    task.cancel()
    await api.hung_up
    await asyncio.wait([task])
    assert task.cancelled()


async def test_a_signature_that_has_gone_stale_does_not_end_the_chat(api, models_from):
    model = models_from(api.toml()).get("default")
    reply = await model.complete(asking("hi", tools=[Tool("ask", "Asks.", {"type": "object"})]), Sink())
    reply.extra["parts"][0] |= {
        "signature": "c3RhbGU=",
        "provider_details": {"thought_signature": "c3RhbGU="},
    }
    earlier = Message("assistant", [Text("Hm."), Reasoning(reply.extra)])
    request = ModelRequest([text_message("user", "hi"), earlier, text_message("user", "and?")])
    for refusal in [
        (400, "Invalid `signature` in `thinking` block"),
        (400, "Item 'rs_1' of type 'reasoning' was provided without its required following item."),
        (404, "Item with id 'rs_1' not found. Items are not persisted when `store` is set to false."),
    ]:
        api.faults = [refusal]
        assert (await model.complete(request, Sink())).outcome == "done"
        assert "c3RhbGU" not in str(api.bodies[-1])


async def test_a_provider_and_its_usual_variable_are_enough(models_from, monkeypatch):
    settings = CommandLineModel.named("anthropic:claude-sonnet-5-5")
    toml = f'[models.default]\nprovider = "{settings.provider}"\nname = "{settings.name}"'
    async with Anthropic() as api:
        monkeypatch.setenv("ANTHROPIC_BASE_URL", api.url)
        for variable in ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"):
            monkeypatch.delenv(variable, raising=False)
        assert "set ANTHROPIC_API_KEY" in (await failure_of(models_from(toml).get("default"))).detail
        monkeypatch.setenv("ANTHROPIC_API_KEY", KEY)
        model = models_from(toml).get("default")
        assert (await model.complete(asking("hi"), Sink())).outcome == "done"
        assert await model.context.look_up(10_000) and model.context.tokens >= 200_000
    unknown = models_from(toml.replace('"anthropic"', '"antropic"')).get("default")
    assert "no provider named antropic" in (await failure_of(unknown)).detail


@pytest.mark.parametrize("name", ["llama3.2:3b", "mistral:7b", "ft:gpt-4.1:acme", "gpt-4.1"])
def test_other_names_with_a_colon_stay_names(name):
    settings = CommandLineModel.named(name)
    assert (settings.provider, settings.name) == (None, name)
    assert settings.place("default", "base_url") == "OPENAI_BASE_URL"


@pytest.mark.parametrize("kind", ["together", "azure"])
async def test_a_provider_on_chat_completions_tells_a_whole_reply_from_half(provider, models_from, kind):
    def piece(delta, reason=None):
        envelope = {"id": "c", "object": "chat.completion.chunk", "created": 1, "model": "scripted"}
        return Raw(envelope | chunk(delta, reason))

    model, text = models_from(provider.toml(provider=kind)).get("default"), piece({"content": "Half"})
    for reason in ("stop", "eos"):
        note = piece({"annotations": [url_citation("https://example.org/", "Page")]})
        script = provider.script([text, note, piece({}, reason), Raw("data: [DONE]\n\n"), End()])
        reply = await model.complete(asking(script.key), Sink())
        assert reply.outcome == "done"
        assert reply.citations == [{"number": 0, "url": "https://example.org/", "title": "Page"}]
    with pytest.raises(TurnFailure, match="ended its reply early"):
        await model.complete(asking(provider.script([text, End()]).key), Sink())
