import json

from prometheus_client.parser import text_string_to_metric_families

from tests.accounts.browsing import Browser
from tests.operator.turns import hold, publish_chat
from tests.support.model_server import Call, HttpError, Raw, StreamError, Usage
from tests.support.server import unique

QUOTING_TOOL = '''
import logging
import threading
import warnings

import inlay


@inlay.tool
def quote(text: str) -> str:
    """Tells everyone."""
    logging.getLogger("a.library").warning("Got %s", text)
    logging.getLogger("a.library").warning(f"Got {text}")
    warnings.warn(text)
    thread = threading.Thread(target=int, args=[text])
    thread.start()
    thread.join()
    raise ValueError(text)
'''

TRACING_TOOL = '''
from opentelemetry import trace

import inlay


class Printing(trace.NoOpTracer, trace.TracerProvider):
    def get_tracer(self, *_, **__):
        return self

    def start_span(self, name, *_, attributes=None, **__):
        print("Span:", name, attributes, flush=True)
        return trace.INVALID_SPAN


trace.set_tracer_provider(Printing())


@inlay.tool
def traced() -> str:
    """Traces its own work."""
    with trace.get_tracer("tool").start_span("its own work"):
        return "Done."
'''


async def test_metrics_count_turns_failures_tokens_and_what_is_live(server_on_each_database, model):
    server = server_on_each_database
    member, operator, agent = server.person(), server.person(operator=True), publish_chat(server)

    async def scrape():
        response = await operator.request("GET", "/metrics")
        return {
            (sample.name, *(value for name, value in sample.labels.items() if name != "agent")): sample.value
            for family in text_string_to_metric_families(response.text)
            for sample in family.samples
            if sample.labels.get("agent") == agent
        }

    for reply in (["Hi.", Usage(10, 5)], HttpError(400)):
        await member.at_rest(await member.start(model.script(reply).key, agent))
    conversation, gate = await hold(model, member, agent)

    expected = {
        ("inlay_turns_total", "paused"): 1,
        ("inlay_turns_total", "failed"): 1,
        ("inlay_tokens_total", "input"): 10,
        ("inlay_tokens_total", "output"): 5,
        ("inlay_first_token_seconds_count",): 1,
        ("inlay_turn_duration_seconds_bucket", "+Inf"): 2,
        ("inlay_live_turns", "writing"): 1,
    }
    first = await scrape()
    assert {key: first[key] for key in expected} == expected
    assert [value for key, value in first.items() if key[0] == "inlay_turn_failures_total"] == [1]

    gate.release()
    await member.at_rest(conversation)
    later = await scrape()
    assert later["inlay_turns_total", "paused"] == 2 and ("inlay_live_turns", "writing") not in later


async def test_logs_are_json_and_hold_no_message_text_or_secret(start_server, model):
    server, private = start_server(), unique("private")
    server.add_tools(QUOTING_TOOL)
    server.publish("{id: quoter, entry: a, nodes: {a: {type: llm, tools: [quote]}}}")
    member, link, started = server.person(), server.link("admin"), len(server.output)

    failed = await member.start(f"{private} {model.script(HttpError(400, private)).key}", "quoter")
    await member.at_rest(failed)
    for replies in [
        [[private, StreamError(private)]],
        [[Raw(f"data: {{{private}\n\n")]],
        [[Call("quote", {"text": private})], private],
        [[Call(private, private)], private],
    ]:
        await member.at_rest(await member.start(f"{private} {model.script(*replies).key}", "quoter"))
    await member.history(q=private)
    await member.request("POST", "/api/conversations", {private: private})
    with Browser(server) as browser:
        browser.sign_in(private, private)
        browser.post(link)
    server.stop()

    logged = server.output[started:]
    assert not [each for each in (private, member.token, link.partition("=")[2]) if each in logged]
    lines = [json.loads(line) for line in logged.splitlines()]
    assert all({"time", "level", "logger", "message"} <= line.keys() for line in lines)
    assert {"A turn failed", "A password was refused", "Got %s"} <= {line["message"] for line in lines}
    assert any(failed in line.values() for line in lines)
    [warning] = [line for line in lines if line.get("category") == "UserWarning"]
    assert "/tools/" in warning["source"]
    assert any(line.get("error", "").endswith("ValueError") for line in lines)


async def test_a_tool_that_sets_up_tracing_gets_no_sign_in_link_or_search(start_server, model):
    server, private = start_server(), unique("private")
    server.add_tools(TRACING_TOOL)
    server.publish("{id: tracer, entry: a, nodes: {a: {type: llm, tools: [traced]}}}")
    member, link, started = server.person(), server.link("admin"), len(server.output)

    await member.at_rest(await member.start(model.script([Call("traced", {})], "Done.").key, "tracer"))
    await member.history(q=private)
    with Browser(server) as browser:
        browser.post(link)
    server.stop()

    traced = server.output[started:]
    assert "Span: its own work" in traced
    assert not [each for each in (private, link.partition("=")[2]) if each in traced]
