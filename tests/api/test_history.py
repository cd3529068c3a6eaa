import pytest

from tests.support.agents import llm, publish, user_turn
from tests.support.model_server import Gate, HttpError
from tests.support.person import refusal
from tests.support.server import unique


async def settled(member, text, agent="assistant"):
    conversation = await member.start(text, agent)
    await member.at_rest(conversation)
    return conversation


async def listed(member, **params):
    page = await member.history(**params)
    return [each["id"] for each in page["items"]], page["has_more"]


async def test_the_list_is_ones_own_by_newest_activity_and_can_be_narrowed(server, member, model):
    other_agent = publish(server, {"a": llm()})
    await settled(server.person(), "not mine")
    first = await settled(member, "first")
    failed = await settled(member, model.script(HttpError(400)).key)
    other = await settled(member, "other", other_agent)
    await member.chat(first, "again")
    assert await listed(member) == ([first, other, failed], False)
    assert await listed(member, limit=2) == ([first, other], True)
    assert await listed(member, limit=2, offset=2) == ([failed], False)
    assert await listed(member, agent=other_agent) == ([other], False)
    assert await listed(member, status="failed") == ([failed], False)


async def test_the_title_comes_from_the_first_message_and_can_be_changed(member, model):
    script = model.script("ok")
    conversation = await settled(member, f"  Plan\n my week {script.key} " + "and more " * 30)
    title = (await member.snapshot(conversation))["conversation"]["title"]
    assert (title[:12], len(title) <= 80, title[-1], len(script.requests)) == ("Plan my week", True, "…", 1)
    path = f"/api/conversations/{conversation}"
    assert (await member.ok("PATCH", path, {"title": "<b>Week</b>"}))["title"] == "<b>Week</b>"
    assert (await member.ok("PATCH", path, {"pinned": True}))["title"] == "<b>Week</b>"
    assert (await member.ok("PATCH", path, {"title": " "}))["title"] is None


async def test_pinning_archiving_and_seeing(member):
    kept, shelved = await settled(member, "kept"), await settled(member, "shelved")
    assert all(each["unseen"] for each in (await member.history())["items"])
    changed = await member.ok("PATCH", f"/api/conversations/{kept}", {"pinned": True, "unseen": False})
    assert (changed["pinned"], changed["unseen"]) == (True, False)
    await member.ok("PATCH", f"/api/conversations/{shelved}", {"archived": True})
    assert await listed(member) == await listed(member, pinned=True) == ([kept], False)
    assert await listed(member, archived=True) == await listed(member, q="shelved") == ([shelved], False)
    await member.chat(shelved, "back again")
    assert await listed(member) == ([shelved, kept], False)


DRIVES = {
    "messages": {"text": "hi"},
    "retry": None,
    "cancel": None,
    "tool-results": {"call_id": "x", "approved": True},
    "fork": {"seq": 1},
}


async def test_a_client_bound_to_another_agent_may_at_most_read_and_delete(server, member, model):
    agent = publish(server, {"a": llm(next="wait"), "wait": user_turn("a")})
    conversation = await member.start(model.script(["live", Gate()]).key, agent)
    path, bound = f"/api/conversations/{conversation}", {"agent": "assistant"}
    allowed = {**bound, "allow_foreign_agent": True}
    for method, suffix in [("GET", ""), ("GET", "/events"), ("DELETE", "")]:
        assert refusal(await member.request(method, path + suffix, params=bound)) == (409, "foreign_agent")
    for action, body in DRIVES.items():
        assert refusal(await member.post(conversation, action, body, params=allowed)) == (
            409,
            "foreign_agent",
        )
    assert refusal(await member.request("PATCH", path, {"title": "x"}, params=allowed)) == (
        409,
        "foreign_agent",
    )
    async with member.events(conversation, **allowed) as stream:
        await stream.until_shown("live")
    assert (await member.snapshot(conversation, **allowed))["conversation"]["status"] == "running"
    assert (await member.request("DELETE", path, params=allowed)).status_code == 204


async def test_delete_stops_the_turn_tells_open_tabs_and_is_final(member, model):
    script = model.script(["live", Gate()])
    body, key = {"agent": "assistant", "text": script.key}, {"Idempotency-Key": "first"}
    conversation = (await member.ok("POST", "/api/conversations", body, headers=key))["id"]
    path = f"/api/conversations/{conversation}"
    async with member.events(conversation) as stream:
        await stream.until_shown("live")
        await member.ok("DELETE", path)
        await stream.until_event("deleted")
        assert await stream.next() is None
    await script.requests[0].disconnected
    for method in ("GET", "DELETE"):
        assert refusal(await member.request(method, path)) == (404, "not_found")
    for action, drive in DRIVES.items():
        assert refusal(await member.post(conversation, action, drive)) == (404, "not_found")
    assert refusal(await member.request("POST", "/api/conversations", body, headers=key)) == (
        404,
        "not_found",
    )
    assert await listed(member) == await listed(member, q=script.key) == ([], False)


@pytest.mark.parametrize("live", [False, True])
async def test_deleted_text_is_gone_from_sqlites_files(start_server, model, live):
    server = start_server()
    member, asked, answered = server.person(), unique("asked"), unique("answered")
    await settled(member, "a neighbour that stays")
    script = model.script([f"{answered} " * 500, *[Gate()] * live])
    conversation = await member.start(f"{asked} {script.key}")
    async with member.events(conversation) as stream:
        await stream.until_shown(answered)

    def found():
        stored = b"".join(file.read_bytes() for file in server.home.glob("inlay.db*"))
        return [word[-8:].encode() in stored for word in (asked, answered, "a neighbour")]

    assert found() == [True, True, True]
    await member.ok("DELETE", f"/api/conversations/{conversation}")
    assert found() == [False, False, True]
