"""Models as a user of the real server meets them."""

import pytest

from tests.models.test_local import SMALL
from tests.support.model_server import End, Finish, Gate, HttpError, Reasoning, StreamError, Usage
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
    assert "Pebble" in answer["text"]
    assert answer["data"]["model"] == "HuggingFaceTB/SmolLM2-135M-Instruct"
