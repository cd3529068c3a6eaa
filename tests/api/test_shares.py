import json

import httpx

from tests.sdk.helpers import connect
from tests.support.agents import llm, publish, user_turn
from tests.support.model_server import Call, Gate, Raw, Reasoning, chunk, url_citation
from tests.support.person import of_kind, refusal, texts


async def shown(person, link, **params):
    page = await person.ok("GET", f"/api/shares/{link['id']}", params=params)
    return [row["text"] for row in page["rows"]]


async def test_a_link_and_its_copy_hold_only_the_top_level_text_up_to_then(server, member, operator, model):
    inner = publish(server, {"check": llm(prompt="PRIVATE prompt {{ message }}", output="found")})
    nodes = {
        "talk": llm(system="PRIVATE system", tools=["ask"], next="check"),
        "check": {"type": "subagent", "agent": inner, "promote": {"found": "found"}, "next": "wait"},
        "wait": user_turn("talk"),
    }
    agent = publish(server, nodes, client_tools={"ask": {}})
    script = model.script(
        [Reasoning("PRIVATE thought"), "Asking. \x00", Call("ask", {"about": "PRIVATE argument"})],
        "Answered.",
        "PRIVATE finding",
    )
    conversation = await member.start(script.key, agent)
    [call] = (await member.at_rest(conversation))["pending_tools"]
    await member.do(conversation, "tool-results", {"call_id": call["call_id"], "output": "PRIVATE result"})
    own = await member.at_rest(conversation)
    assert json.dumps(own).count("PRIVATE") >= 5

    gate = Gate()
    second = model.script(["PRIVATE and unfinished", gate], "PRIVATE").key
    async with member.events(conversation) as stream:
        await member.send(conversation, second)
        await stream.until_shown("unfinished")
    link = await member.do(conversation, "shares")
    gate.release()
    await member.at_rest(conversation)
    await member.ok("PATCH", f"/api/conversations/{conversation}", {"title": "PRIVATE title"})

    said = [script.key, texts(own["rows"], "assistant")[0], "Answered.", second]
    page = await operator.ok("GET", f"/api/shares/{link['id']}")
    assert link["url"] == f"{server.url}/s/{link['id']}"
    assert [row["text"] for row in page["rows"]] == said
    assert {name for row in page["rows"] for name in row} == {"seq", "kind", "state", "text"}
    assert await shown(operator, link, after_seq=page["rows"][1]["seq"], limit=1) == ["Answered."]

    once = {"headers": {"Idempotency-Key": "copy"}}
    copies = [await operator.ok("POST", f"/api/shares/{link['id']}/copy", **once) for _ in range(2)]
    await member.ok("DELETE", f"/api/conversations/{conversation}")
    copy = await operator.snapshot(copies[0]["id"])
    assert copies[0]["id"] == copies[1]["id"] and copy["conversation"]["agent"] == "assistant"
    assert [row["text"] for row in copy["rows"]] == said
    assert not [
        word for word in ("PRIVATE", conversation, member.name, agent) if word in json.dumps([page, copy])
    ]
    assert refusal(await operator.request("GET", f"/api/shares/{link['id']}")) == (404, "not_found")
    assert (await member.ok("GET", "/api/shares"))["items"] == []


async def test_a_link_keeps_to_the_branch_that_was_shown(member):
    conversation = await member.start("One")
    await member.at_rest(conversation)
    edited = of_kind(await member.chat(conversation, "Two"), "user")[-1]["seq"]
    first = await member.do(conversation, "shares")
    await member.do(conversation, "branches", {"seq": edited, "text": "Three"})
    await member.at_rest(conversation)
    second = await member.do(conversation, "shares")
    await member.ok("PATCH", f"/api/conversations/{conversation}", {"branch": edited})
    await member.chat(conversation, "Four")
    assert await shown(member, first) == ["One", "echo: One", "Two", "echo: Two"]
    assert await shown(member, second) == ["One", "echo: One", "Three", "echo: Three"]


async def test_only_its_owner_lists_and_revokes_a_link_and_a_repeat_makes_one(server, member, operator):
    conversation, reader = await member.start("Hello"), server.person()
    await member.at_rest(conversation)
    kept, again = [
        await member.do(conversation, "shares", headers={"Idempotency-Key": "k"}) for _ in range(2)
    ]
    revoked = await member.do(conversation, "shares")
    assert kept == again and (await member.ok("GET", "/api/shares"))["items"] == [revoked, kept]
    for other in (reader, operator):
        assert (await other.ok("GET", "/api/shares", params={"conversation": conversation}))["items"] == []
        assert (await other.request("DELETE", f"/api/shares/{kept['id']}")).status_code == 404

    await member.ok("DELETE", f"/api/shares/{revoked['id']}")
    for method, path in (("GET", revoked["id"]), ("POST", f"{revoked['id']}/copy"), ("GET", "a%00b")):
        assert (await reader.request(method, f"/api/shares/{path}")).status_code == 404
    assert await shown(reader, kept) == ["Hello", "echo: Hello"]
    await operator.ok("PATCH", f"/api/operator/users/{member.name}", {"disabled": True})
    assert (await reader.request("GET", f"/api/shares/{kept['id']}")).status_code == 404


async def test_links_are_for_signed_in_users_unless_an_operator_allows_more(server, member):
    conversation = await member.start("Hello")
    assert refusal(await member.post(conversation, "shares", {"public": True})) == (403, "forbidden")
    link = await member.do(conversation, "shares")
    assert httpx.get(f"{server.url}/api/shares/{link['id']}", trust_env=False).status_code == 401


async def test_the_client_reads_and_copies_a_link_of_many_pages(server, member):
    said = [f"Message {number}" for number in range(1100)] + ["long " * 200_000] * 6
    messages = [{"role": ("user", "assistant")[at % 2], "content": text} for at, text in enumerate(said)]
    made = await member.ok("POST", "/api/conversations/import", {"agent": "assistant", "messages": messages})
    async with connect(member) as owner, connect(server.person()) as reader:
        link = await owner.shares.create(made["id"])
        assert len(await shown(member, {"id": link.id}, after_seq=1100)) == 5
        assert [row.text for row in (await reader.shares.read(link.id)).rows] == said
        assert (await reader.shares.copy(link.id)).last_seq == len(said)
        assert await owner.shares.list(made["id"]) == [link]
        await owner.shares.revoke(link.id)
        assert await owner.shares.list() == []


async def test_a_title_does_not_quote_another_branch_unless_its_owner_chose_it(member):
    conversation = await member.start("Plain")
    await member.at_rest(conversation)
    await member.do(conversation, "branches", {"seq": 1, "text": "PRIVATE"})
    edited = (await member.at_rest(conversation))["rows"][0]["seq"]

    async def shared_title(**changes):
        await member.ok("PATCH", f"/api/conversations/{conversation}", changes)
        link = await member.do(conversation, "shares")
        return (await member.ok("GET", f"/api/shares/{link['id']}"))["title"]

    assert [await shared_title(branch=seq) for seq in (1, edited)] == ["Plain", "PRIVATE"]
    assert [await shared_title(title="Mine"), await shared_title(branch=1)] == ["Mine", "Mine"]


async def test_web_sources_count_toward_the_size_of_a_links_page(member, model):
    cited = Raw(chunk({"content": "See.", "annotations": [url_citation("https://example.org", "x" * 2**19)]}))
    conversation = await member.start(model.script(cited).key)
    await member.at_rest(conversation)
    for _ in range(9):
        await member.chat(conversation, model.script(cited).key)
    page = await member.ok("GET", f"/api/shares/{(await member.do(conversation, 'shares'))['id']}")
    assert (len(page["rows"]), page["has_later"]) == (16, True)
