import asyncio
import json

import httpx
import pytest
import websockets

from tests.support.agents import status
from tests.support.model_server import Gate
from tests.support.person import refusal, texts

MIB = 1024 * 1024


@pytest.mark.parametrize(
    "headers", [{}, {"Authorization": "Bearer wrong"}, {"Cookie": "inlay_session=wrong"}]
)
def test_a_stranger_gets_a_problem_even_on_loopback(server, headers):
    for path in ("/api/conversations", "/api/agents", "/api/openapi.json", "/api/no-such-route"):
        response = httpx.get(server.url + path, headers=headers)
        assert refusal(response) == (401, "unauthorized")
        assert response.headers["content-type"] == "application/problem+json"
    assert httpx.get(f"{server.url}/api/health", headers=headers).status_code == 200


async def test_another_users_conversation_is_no_different_from_none(server, member, operator):
    conversation = await server.person().start("private")
    for asker in (member, operator):
        for method, suffix, body in [
            ("GET", "", None),
            ("GET", "/events", None),
            ("GET", "?agent=other", None),
            ("PATCH", "", {"title": "x"}),
            ("DELETE", "", None),
            ("POST", "/messages", {"text": "x"}),
            ("POST", "/cancel", None),
            ("POST", "/fork", {"seq": 1}),
        ]:
            theirs = await asker.request(method, f"/api/conversations/{conversation}{suffix}", body)
            nobodys = await asker.request(method, f"/api/conversations/nothing%00here{suffix}", body)
            assert (theirs.status_code, theirs.json()) == (404, nobodys.json())


async def test_foreign_hosts_and_origins_are_refused(server, member):
    async def answer(**headers):
        return refusal(await member.request("GET", "/api/me", headers=headers))

    assert await answer(Host="elsewhere.example") == (403, "foreign_host")
    for origin in ("https://elsewhere.example", "null", "http://127.0.0.1:1"):
        assert await answer(Origin=origin) == (403, "foreign_origin")
    assert await answer(Origin=server.url) == await answer(Host=f"localhost:{server.port}") == (200, None)


async def test_a_socket_carries_the_same_events_to_its_owner_alone(server, member):
    conversation = await member.start("hello")
    snapshot = await member.at_rest(conversation)
    url = f"ws://127.0.0.1:{server.port}/api/conversations/{conversation}/socket"

    async def first_message(person, **options):
        headers = {"Authorization": f"Bearer {person.token}"} if person else {}
        async with websockets.connect(url, additional_headers=headers, proxy=None, **options) as socket:
            return json.loads(await socket.recv())

    events = await first_message(member)
    assert [each["data"] for each in events if each["event"] == "row"] == snapshot["rows"]
    assert [(each["event"], each["data"]["status"]) for each in await first_message(server.person())] == [
        ("error", 404)
    ]
    with pytest.raises(websockets.InvalidStatus, match="401"):
        await first_message(None)
    with pytest.raises(websockets.InvalidStatus, match="403"):
        await first_message(member, origin="https://elsewhere.example")


async def test_a_message_may_hold_one_mebibyte_and_no_more(member):
    conversation = await member.start("é" * (MIB // 2))
    assert len((await member.at_rest(conversation))["rows"][0]["text"]) == MIB // 2
    for text in ("é" * (MIB // 2) + "x", "x" * 7 * MIB):
        response = await member.post(conversation, "messages", {"text": text})
        assert (refusal(response), "1 MiB" in response.json()["detail"]) == ((413, "too_large"), True)


async def test_an_oversized_body_is_refused_before_it_is_sent_or_as_it_streams(server, member):
    reader, writer = await asyncio.open_connection("127.0.0.1", server.port)
    head = f"POST /api/conversations HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {member.token}\r\n"
    writer.write(f"{head}Content-Length: {100 * MIB}\r\n\r\n".encode())
    assert b" 413 " in await reader.readline()
    writer.close()

    async def undeclared():
        for _ in range(8):
            yield b" " * MIB

    assert refusal(await member.request("POST", "/api/conversations", content=undeclared())) == (
        413,
        "too_large",
    )


async def test_a_user_has_sixteen_live_turns_at_most(member, model):
    gate = Gate()
    body = {"agent": "assistant", "text": model.script([gate, "ok"]).key}
    answers = await asyncio.gather(*(member.request("POST", "/api/conversations", body) for _ in range(18)))
    refused = [each for each in answers if each.status_code != 201]
    assert [refusal(each) for each in refused] == [(429, "limit_reached")] * 2
    assert "16 turns running (limits.live_turns_per_user)" in refused[0].json()["detail"]
    assert len((await member.history())["items"]) == 16
    gate.release()


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (b"{", "not JSON"),
        (b"[]", "JSON object"),
        (b'{"agent": "assistant"}', "text: Field required"),
        (b'{"agent": "assistant", "text": " "}', "empty"),
        (b'{"agent": "assistant", "text": "x", "txet": 1}', "txet: unknown key"),
        (b'{"agent": "assistant", "text": "x", "inputs": {"a": %s}}' % (b"[" * 100 + b"]" * 100), "nested"),
    ],
)
async def test_a_bad_body_names_its_fault_and_stores_nothing(member, body, cause):
    headers = {"Content-Type": "application/json"}
    response = await member.request("POST", "/api/conversations", content=body, headers=headers)
    assert (response.status_code, cause in response.json()["detail"]) == (422, True)
    assert (await member.history())["items"] == []


async def test_any_string_is_stored_and_sent_to_the_next_model_call(member, model):
    script = model.script(["nul\0 ", "\ud83d", "\ude00", " lone \udc00", " {{ 7*7 }} \u2028\r\n", "\ud83d"])
    conversation = await member.start(f"\0'%s\\ \ud800 😀 {{{{ 7*7 }}}} {script.key}")
    snapshot = await member.at_rest(conversation)
    asked, answered = (
        f"\0'%s\\ \ufffd 😀 {{{{ 7*7 }}}} {script.key}",
        "nul\0 😀 lone \ufffd {{ 7*7 }} \u2028\r\n\ufffd",
    )
    assert (texts(snapshot["rows"], "user"), texts(snapshot["rows"], "assistant")) == ([asked], [answered])
    following = model.script("ok")
    assert status(await member.chat(conversation, following.key)) == "paused"
    assert [each["content"] for each in following.requests[0].messages[:2]] == [asked, answered]
