"""Models as a user of the real server meets them."""

import pytest

from tests.models.test_local import SMALL
from tests.support.agents import llm, publish, user_turn
from tests.support.model_server import (
    Call,
    End,
    Finish,
    Gate,
    HttpError,
    ModelServer,
    Raw,
    Reasoning,
    StreamError,
    Usage,
    chunk,
    url_citation,
)
from tests.support.person import of_kind, texts
from tests.support.server import Server


def ending(snapshot):
    return of_kind(snapshot, "turn")[-1]["data"]


async def test_reasoning_and_usage_are_recorded(model, member):
    script = model.script([Reasoning("Two and "), Reasoning("two."), "Four", Usage(11, 5)])
    snapshot = await member.at_rest(await member.start(script.key))
    assert texts(snapshot["rows"], "reasoning") == ["Two and two."]
    [answer] = of_kind(snapshot, "assistant")
    assert answer["text"] == "Four"
    assert answer["data"]["usage"] == ending(snapshot)["usage"] == {"input_tokens": 11, "output_tokens": 5}


@pytest.mark.parametrize("fault", [End(), End(abruptly=True), StreamError()])
async def test_a_broken_stream_fails_the_turn_keeps_its_text_and_can_be_retried(model, member, fault):
    script = model.script(["Half", fault], "Whole")
    conversation = await member.start(script.key)
    failed = await member.at_rest(conversation)
    assert (failed["conversation"]["status"], ending(failed)["type"]) == ("failed", "error")
    [half] = of_kind(failed, "assistant")
    assert (half["text"], half["state"], half["data"]["cause"]) == ("Half", "interrupted", "error")
    await member.do(conversation, "retry")
    assert texts((await member.at_rest(conversation))["rows"], "assistant") == ["Half", "Whole"]
    assert len(script.requests) == 2


@pytest.mark.parametrize(
    ("reason", "outcome"), [("stop", "done"), ("length", "limit"), ("content_filter", "blocked")]
)
async def test_a_turn_settles_with_the_outcome_of_its_reply(model, member, reason, outcome):
    script = model.script(HttpError(429, headers={"Retry-After": "0"}), ["Text", Finish(reason)])
    end = ending(await member.at_rest(await member.start(script.key)))
    assert (end["type"], end["outcome"]) == ("result", outcome)


async def test_stop_ends_the_wait_for_a_retry(model, member):
    script = model.script(HttpError(429, headers={"Retry-After": "59"}))
    conversation = await member.start(script.key)
    async with member.events(conversation) as stream:
        await stream.until(lambda _: "Trying again" in str(stream.state))
        await member.do(conversation, "cancel", {})
        await stream.until_at_rest()
    assert (stream.state["conversation"]["status"], len(script.requests)) == ("cancelled", 1)
    assert "Trying again" not in str(stream.state)


async def test_a_wrong_key_and_a_silent_provider_say_what_to_fix_and_leak_nothing(model, tmp_path):
    key = "sk-0123456789abcdef"
    toml = model.toml(api_key_env="TEST_KEY", idle_timeout_s=1, base_url=f"{model.url}?code={key}")
    with Server(tmp_path, toml, env={"TEST_KEY": key}) as server:
        member = server.person()
        for reply, remedy in [(HttpError(401, f"Bad key {key}"), "TEST_KEY"), (Gate(), "idle_timeout_s")]:
            snapshot = await member.at_rest(await member.start(model.script(reply).key))
            assert remedy in ending(snapshot)["detail"]
            assert key not in str(snapshot)
    assert key not in server.output


async def test_with_nothing_configured_a_real_model_holds_a_conversation(tmp_path):
    with Server(tmp_path, SMALL + "reply_tokens = 24") as server:
        member = server.person()
        conversation = await member.start("My cat is called Pebble. Say hello to my cat.")
        async with member.events(conversation) as stream:
            # The first run downloads the model, so this waits as long as the test may.
            while not stream.state or stream.state["conversation"]["status"] == "running":
                assert await stream.next()
        assert "the built-in model" in str(stream.events).lower()
        snapshot = await member.chat(conversation, "What is my cat called?")
        answer = of_kind(snapshot, "assistant")[1]
        request = f"/api/operator/conversations/{conversation}/requests/{answer['seq']}"
        sent = await server.person(operator=True).ok("GET", request)
    assert sent["exact"] and sent["messages"][-1] == {"role": "user", "content": "What is my cat called?"}
    assert "Pebble" in answer["text"]
    assert answer["data"]["model"] == "HuggingFaceTB/SmolLM2-135M-Instruct"


@pytest.mark.parametrize(
    "steps",
    [[], [" \n"], [Reasoning("Hm.")], ["I will", Finish("function_call_filter: MALFORMED_FUNCTION_CALL")]],
)
async def test_a_reply_with_nothing_to_use_says_so_and_can_be_retried(model, member, steps):
    conversation = await member.start(model.script(steps, "Soup.").key)
    assert ending(await member.at_rest(conversation))["code"] == "empty_reply"
    await member.do(conversation, "retry")
    assert texts((await member.at_rest(conversation))["rows"], "assistant")[-1] == "Soup."


async def test_a_reply_without_end_is_stopped_and_keeps_its_start(model, member):
    snapshot = await member.at_rest(await member.start(model.script(["Half", *["x" * 2**23] * 25]).key))
    assert (ending(snapshot)["code"], texts(snapshot["rows"], "assistant")) == (
        "model_output_too_large",
        ["Half"],
    )


async def test_a_providers_citations_are_kept_with_their_numbers(model, member):
    urls = ["javascript:alert(1)", "https://example.org/leek"]
    sources = {"citations": urls, "search_results": [{"url": urls[1], "title": "Leek"}]}
    snapshot = await member.at_rest(
        await member.start(model.script(Raw(chunk({"content": "[2]"}) | sources)).key)
    )
    [answer] = of_kind(snapshot, "assistant")
    assert answer["data"]["citations"] == [{"number": 2, "url": urls[1], "title": "Leek"}]

    notes = [Raw(chunk({"annotations": [url_citation(url, "Leek")]})) for url in (urls[1], *urls)]
    snapshot = await member.at_rest(await member.start(model.script(["Soup.", *notes]).key))
    [answer] = of_kind(snapshot, "assistant")
    assert answer["data"]["citations"] == [{"number": 0, "url": urls[1], "title": "Leek"}]
    path = f"/api/conversations/{snapshot['conversation']['id']}/export?format=markdown"
    assert f"```text\nLeek\n{urls[1]}\n```" in (await member.request("GET", path)).text


async def test_with_tools_the_reasoning_of_an_answer_goes_back_too(server, model, member):
    script = model.script([Reasoning("Hm."), "Soup."])
    nodes = {"say": llm(tools=["whoami"], next="wait"), "wait": user_turn("say")}
    await member.at_rest(conversation := await member.start(script.key, publish(server, nodes)))
    await member.chat(conversation, script.key)
    assert script.requests[1].messages[1] == {
        "role": "assistant",
        "content": "Soup.",
        "reasoning_content": "Hm.",
    }


def test_doctor_tries_a_tool_and_doubts_an_agent_whose_tools_may_not_work(model, tmp_path):
    with ModelServer(lambda request: Call(request.tools[0]) if request.tools else "OK") as able:
        server = Server(tmp_path, model.toml() + able.toml("able"))
        many = {f"t{number}": {} for number in range(140)}
        needy = publish(server, {"a": llm(tools=["whoami"])})
        crowded = publish(server, {"a": llm(model="able", tools=list(many))}, client_tools=many)
        lines = server.cli("doctor", check=False).stdout
    assert "answers, but called no tool" in lines and "answers, and calls tools" in lines
    assert f"unsure  agent {needy}" in lines and f"unsure  agent {crowded}" in lines and "140 tools" in lines
