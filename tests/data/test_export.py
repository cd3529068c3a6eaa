import base64
import io
import json
import zipfile
from urllib.parse import unquote

from markdown_it import MarkdownIt

from inlay.formats.spool import BATCH_ITEMS
from tests.data.samples import chatgpt, imported, inlay, messages, newest, seeded
from tests.support.model_server import Call, Gate
from tests.support.person import of_kind, refusal
from tests.support.server import unique


async def exported(person, path="/api/export", **params):
    response = await person.request("GET", path, params=params)
    assert response.status_code == 200, response.text
    return response


async def test_json_imports_again_with_nothing_lost(server, member, model):
    helper, kitchen = unique("helper"), unique("kitchen")
    server.publish(
        json.dumps({"id": helper, "entry": "a", "nodes": {"a": {"type": "llm", "output": "idea"}}})
    )
    nodes = {
        "cook": {"type": "llm", "tools": ["pantry"], "output": "recipe", "next": "help"},
        "help": {"type": "subagent", "agent": helper, "promote": {"side": "idea"}, "next": "wait"},
        "wait": {"type": "user_turn", "next": "cook"},
    }
    tools = {"pantry": {"description": "Stock", "parameters": {"type": "object"}}}
    server.publish(json.dumps({"id": kitchen, "entry": "cook", "nodes": nodes, "client_tools": tools}))
    script = model.script([Call("pantry", {"item": "eggs"})], "Omelette \x00 卵 😀")
    origin = await member.start(script.key, kitchen, inputs={"big": 2**70, "ratio": 0.1})
    [call] = (await member.at_rest(origin))["pending_tools"]
    await member.do(origin, "tool-results", {"call_id": call["call_id"], "output": {"eggs": 2}})
    before = await member.at_rest(origin)
    await member.at_rest((await member.do(origin, "fork", {"seq": 3, "text": "Other"}))["id"])
    await member.ok(
        "PATCH", f"/api/conversations/{origin}", {"title": "Eggs", "pinned": True, "archived": True}
    )
    await seeded(member, *(f"line {number}" for number in range(1100)))
    file, other = (await exported(member)).content, server.person()

    assert await imported(member, file) == (0, 3, 0)
    assert await imported(other, file) == (3, 0, 0)
    again = (await exported(other)).text
    pairs = list(zip(json.loads(file)["conversations"], json.loads(again)["conversations"], strict=True))
    for old, new in pairs:
        again = again.replace(new["id"], old["id"])
    assert json.loads(again) == json.loads(file)
    after = await other.snapshot(pairs[0][1]["id"])
    assert before["bindings"]["big"] == 2**70 and before["subagent_outputs"]
    assert {**after, "conversation": None} == {**before, "conversation": None}


async def test_a_running_reply_is_exported_as_far_as_it_has_come(server, member, model):
    gate = Gate()
    conversation = await member.start(model.script(["So far", gate, " and on."]).key)
    async with member.events(conversation) as stream:
        await stream.until_shown("So far")
    file, other = (
        (await exported(member, f"/api/conversations/{conversation}/export")).content,
        server.person(),
    )
    gate.release()
    await imported(other, file)
    copy = await newest(other)
    assert (copy["rows"][-1]["text"], copy["rows"][-1]["state"]) == ("So far", "interrupted")
    assert copy["conversation"]["status"] == "cancelled"


async def test_a_call_that_waits_is_imported_as_not_run_also_from_the_first_format(server, member, model):
    name, tools = unique("asking"), {"pantry": {"description": "Stock", "parameters": {"type": "object"}}}
    nodes = {"cook": {"type": "llm", "tools": ["pantry"]}}
    server.publish(json.dumps({"id": name, "entry": "cook", "nodes": nodes, "client_tools": tools}))
    await member.at_rest(await member.start(model.script([Call("pantry", {})]).key, name))
    file = (await exported(member)).json()
    first_format = json.loads(json.dumps(file))
    del first_format["conversations"][0]["unstarted_calls"], first_format["conversations"][0]["source"]
    for each in (file, first_format):
        await imported(other := server.person(), each)
        result = (await newest(other))["rows"][-1]
        assert result["data"]["status"] == "cancelled" and result["text"].startswith("Not run")
        assert await imported(member, each) == (0, 1, 0)


async def test_a_conversation_is_known_again_after_passing_through_other_users(server, member):
    original, other = chatgpt("a", "1", "2"), server.person()
    await imported(member, original)
    await seeded(member, "made here")
    assert await imported(other, (await exported(member)).content) == (2, 0, 0)
    assert await imported(other, original) == (0, 1, 0)
    assert await imported(member, (await exported(other)).content) == (0, 2, 0)

    first_format, third = (await exported(member)).json(), server.person()
    for each in first_format["conversations"]:
        del each["source"]
    assert [await imported(third, first_format) for _ in range(2)] == [(2, 0, 0), (0, 2, 0)]
    assert await imported(third, original) == (0, 1, 0)
    await imported(third, chatgpt("a", "1", "2", "3", "4"))
    assert len((await third.history())["items"]) == 2


async def test_all_branches_are_exported_and_import_again(server, member):
    conversation = await member.start("Soup?")
    first = await member.at_rest(conversation)
    await member.chat(conversation, "Which?")
    for body in ({"seq": of_kind(first, "assistant")[0]["seq"]}, {"seq": 1, "text": "Bread?"}):
        await member.do(conversation, "branches", body)
        await member.at_rest(conversation)
    await member.ok("PATCH", f"/api/conversations/{conversation}", {"branch": first["rows"][-1]["seq"]})
    file, other = (await exported(member)).json(), server.person()
    assert file["inlay_export"] == 2
    assert (await imported(member, file), await imported(other, file)) == ((0, 1, 0), (1, 0, 0))
    before, after = await member.snapshot(conversation), await newest(other)
    assert len(before["branches"]) == 2 and {**after, "conversation": 0} == {**before, "conversation": 0}
    assert (await exported(other)).json()["conversations"][0]["rows"] == file["conversations"][0]["rows"]

    text = (await exported(member, f"/api/conversations/{conversation}/export", format="markdown")).text
    said = [line for line in text.splitlines()[3:] if line and not line.startswith("##")]
    assert said == [
        *("Soup?", "echo: Soup?", "Which?", "echo: Which?"),
        *("# Another branch, from message 2 on", "echo: Soup?"),
        *("# Another branch, from message 1 on", "Bread?", "echo: Bread?"),
    ]


async def test_the_files_that_rows_name_travel_with_their_conversation(server, member):
    given = {"a" * 36: bytes(range(256)) * 3000, "b" * 36: b""}
    pieces = [
        {"id": name, "name": "n.bin", "media_type": "a/b", "data": base64.b64encode(data).decode()}
        for name, data in given.items()
    ]
    await imported(
        member, inlay(("user", "Look", {"new": [{"id": name} for name in given]}), file_pieces=pieces)
    )
    await imported(other := server.person(), (await exported(member)).content)
    [mine], [theirs] = [(await exported(each)).json()["conversations"] for each in (member, other)]
    ids = [each["id"] for each in theirs["rows"][0]["data"]["new"]]
    assert not set(ids) & {*given, *(each["id"] for each in mine["file_pieces"])}
    assert [
        b"".join(base64.b64decode(each["data"]) for each in theirs["file_pieces"] if each["id"] == name)
        for name in ids
    ] == list(given.values())
    assert {each["id"] for each in theirs["file_pieces"]} == set(ids)


async def test_a_file_name_keeps_its_marks(member):
    conversation = await seeded(member, "a", title="दाल की विधि")
    response = await exported(member, f"/api/conversations/{conversation}/export")
    assert "-दाल-की-विधि-" in unquote(response.headers["content-disposition"])


async def test_markdown_and_its_file_name_keep_text_as_text(member):
    title = '../<img src=x> "ü"\r\nSet-Cookie: a'
    conversation = await seeded(
        member, "<script>go()</script>", "**Soup**\n\n![](//x)\n\n```py", "Next", title=title
    )
    response = await exported(member, f"/api/conversations/{conversation}/export", format="markdown")
    page = MarkdownIt("commonmark").render(response.text)
    assert "<img" not in page and "<script" not in page
    assert (
        "<strong>Soup</strong>" in page and "&lt;script&gt;go()" in page and page.count("<h2>User</h2>") == 2
    )
    assert "set-cookie" not in response.headers
    assert f'-img-src-x-_-Set-Cookie-a-{conversation[:8]}.md"' in response.headers["content-disposition"]

    archive = zipfile.ZipFile(io.BytesIO((await exported(member, format="markdown")).content))
    [name] = archive.namelist()
    assert "/" not in name and archive.read(name) == response.content


async def test_a_zip_of_more_conversations_than_are_held_at_once_is_whole(member):
    count = BATCH_ITEMS + 1
    await imported(member, [{"updated_at": 0, "messages": messages(f"Note {n}")} for n in range(count)])
    archive = zipfile.ZipFile(io.BytesIO((await exported(member, format="markdown")).content))
    titles = [archive.read(name).decode().partition("\n")[0] for name in archive.namelist()]
    assert titles == [f"# Note {n}" for n in range(count)]


async def test_an_export_holds_only_what_its_caller_may_read(server, member):
    kept, gone = await seeded(member, "kept"), await seeded(member, "gone")
    await member.ok("DELETE", f"/api/conversations/{gone}")
    other, path = server.person(), f"/api/conversations/{kept}/export"
    assert [each["id"] for each in (await exported(member)).json()["conversations"]] == [kept]
    assert (await exported(other)).json()["conversations"] == []
    assert (await exported(other, id=kept)).json()["conversations"] == []
    await seeded(member, "not chosen")
    assert [each["id"] for each in (await exported(member, id=[kept, gone])).json()["conversations"]] == [
        kept
    ]
    assert (await exported(member, agent="another")).json()["conversations"] == []
    assert refusal(await other.request("GET", path)) == (404, "not_found")
    assert refusal(await member.request("GET", f"/api/conversations/{gone}/export")) == (404, "not_found")
    assert refusal(await member.request("GET", path, params={"agent": "another"})) == (409, "foreign_agent")
    await exported(member, path, agent="another", allow_foreign_agent=True)


async def test_the_command_exports_what_the_api_does_to_a_private_file(server, member, tmp_path):
    await seeded(member, "Soupe à l'oignon")
    server.cli("export", "--user", member.name, "-o", tmp_path / "all.json")
    assert (tmp_path / "all.json").read_bytes() == (await exported(member)).content
    assert (tmp_path / "all.json").stat().st_mode & 0o077 == 0
