import asyncio
import json
import zipfile

import pytest

import inlay
from tests.sdk.helpers import connect, numbered, said


async def fill(agent, *titles):
    return [await agent.import_messages([{"role": "user", "content": each}], title=each) for each in titles]


def titles(history):
    return "".join(each.title for each in history.conversations)


async def test_loading_more_repeats_nothing_when_new_conversations_push_the_list_down(client):
    agent = client.agent("assistant")
    await fill(agent, *"edcba")
    history = await agent.history(limit=2)
    assert (titles(history), history.has_more) == ("ab", True)
    await fill(agent, *"xyz")

    while history.has_more:
        assert await history.load_more() > 0
    assert [title for title in titles(history) if title not in "xyz"] == list("abcde")
    assert len(set(titles(history))) == len(history.conversations)
    assert await history.load_more() == 0


async def test_loading_more_skips_nothing_when_the_loaded_ones_are_deleted(client):
    agent = client.agent("assistant")
    chats = await fill(agent, *"gfedcba")
    history = await agent.history(limit=2)
    await history.load_more()
    for chat in chats[-3:]:
        await chat.delete()
    await asyncio.gather(*(history.load_more() for _ in range(3)))
    assert (titles(history), history.has_more) == ("abcdefg", False)


async def test_rename_pin_and_archive_show_in_the_chat_and_in_filtered_history(client):
    agent = client.agent("assistant")
    first, second = await fill(agent, "a", "b")
    await first.rename("c")
    await first.pin()
    await second.archive()

    assert (first.snapshot.conversation.title, first.snapshot.conversation.pinned) == ("c", True)
    assert titles(await agent.history()) == titles(await client.history(pinned=True)) == "c"
    assert titles(await agent.history(archived=True)) == "b"
    assert titles(await agent.history(status="running")) == ""
    await second.archive(False)
    assert sorted(titles(await agent.history())) == ["b", "c"]


async def test_a_search_hit_opens_at_its_row(client, talker):
    agent = client.agent("assistant")
    messages = numbered(300)
    messages[40]["content"] = "Crème brûlée & more"
    await agent.import_messages(messages)

    [found] = (await agent.search("creme & BRULEE")).conversations
    chat = await agent.resume(found.id, around_seq=found.hit.seq, limit=1)

    assert said(chat, "user") == ["Crème brûlée & more"]
    assert (await client.search("brulee")).conversations == [found]
    assert (await client.agent(talker).search("brulee")).conversations == []


async def test_an_export_imports_again_whole_and_only_once(client, server, tmp_path):
    chat = client.agent("assistant").chat()
    await chat.send("Soup \u2028 recipes")
    assert "echo: Soup" in await chat.export("markdown")
    assert "echo: Soup" in json.dumps(json.loads(await chat.export()))
    await client.export(tmp_path / "all.json")
    await client.agent("assistant").export(tmp_path / "all.zip", "markdown")
    assert len(zipfile.ZipFile(tmp_path / "all.zip").namelist()) == 1
    assert (tmp_path / "all.json").stat().st_mode & 0o077 == 0

    async with connect(server.person()) as other:
        agent, progress = other.agent("assistant"), []
        first = await agent.import_file(tmp_path / "all.json", on_progress=progress.append)
        again = await agent.import_file(tmp_path / "all.json")
        [imported] = (await agent.history()).conversations
        assert said(await agent.resume(imported.id), "assistant") == said(chat, "assistant")
    assert (first.imported, progress[-1], again.imported, again.skipped) == (1, first, 0, 1)


async def test_a_bad_import_names_its_cause_and_a_failed_export_keeps_the_old_file(client, network, tmp_path):
    file = tmp_path / "notes.json"
    file.write_text("not an export")
    with pytest.raises(inlay.BadFile):
        await client.agent("assistant").import_file(file)

    network.refused.add("/export")
    with pytest.raises(inlay.Unavailable):
        await client.export(file)
    assert [each.read_text() for each in tmp_path.iterdir()] == ["not an export"]


async def test_any_string_can_be_searched_for_and_a_misspelt_filter_is_refused(client):
    chat = await client.agent("assistant").import_messages([{"role": "user", "content": "half \ud83d"}])
    assert [each.id for each in (await client.search("half \ud83d")).conversations] == [chat.id]
    with pytest.raises(inlay.Invalid, match="archive: unknown filter"):
        await client.history(archive=True)
