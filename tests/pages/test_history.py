"""The sidebar, and what can be done to a conversation as a whole."""

import json

from playwright.async_api import expect

from tests.pages.agents import publish_kitchen
from tests.pages.driving import (
    answered,
    button,
    choose,
    composer,
    entry,
    history,
    import_messages,
    open_user_menu,
    opened,
    questions,
    replies,
)
from tests.support.model_server import Call, Gate, HttpError
from tests.support.person import texts


def titles(page):
    return history(page).locator(".title")


async def test_the_sidebar_shows_live_what_runs_waits_or_finished_unseen(visit, site, user, model):
    gate = Gate()
    kitchen = publish_kitchen(site)
    page = await visit(user)
    await expect(history(page)).to_contain_text("will appear here")
    await user.start(f"Slow {model.script([gate, 'Done']).key}")
    await user.start(f"Asks {model.script(Call('order', {'item': 'eggs'})).key}", kitchen)
    await user.start(f"Breaks {model.script(HttpError(400)).key}")
    await expect(entry(page, "Slow")).to_contain_text("Running")
    await expect(entry(page, "Asks")).to_contain_text("Kitchen helperWaiting for you")
    await expect(entry(page, "Breaks")).to_contain_text("Failed")

    for status, title in (("Running", "Slow"), ("Waiting for you", "Asks"), ("Failed", "Breaks")):
        await page.get_by_role("combobox", name="Status").select_option(label=status)
        await expect(titles(page)).to_contain_text([title])
        await expect(titles(page)).to_have_count(1)
    await page.get_by_role("combobox", name="Status").select_option(label="Any status")

    gate.release()
    await expect(entry(page, "Slow")).to_contain_text("Unread")
    await entry(page, "Slow").get_by_role("link").click()
    await expect(entry(page, "Slow")).not_to_contain_text("Unread")


async def test_loading_more_shows_each_conversation_once_though_new_ones_arrive(visit, user):
    for number in range(55):
        await import_messages(user, 1, f"Old {number}")
    page = await visit(user)
    await expect(titles(page)).to_have_count(50)
    await expect(history(page).get_by_role("heading")).to_have_text("Today")
    await answered(user, "Newcomer")
    await button(page, "Load more").click()
    await expect(titles(page)).to_have_text(["Newcomer", *(f"Old {number}" for number in range(54, -1, -1))])
    await expect(button(page, "Load more")).to_have_count(0)

    await entry(page, "Old 0").get_by_role("link").click()
    await expect(questions(page)).to_have_count(1)
    await expect(entry(page, "Old 0")).to_be_in_viewport()


async def test_rename_pin_and_archive(visit, user):
    older = await answered(user, "Older")
    await answered(user, "Newer")
    page = await visit(user, f"/c/{older}")
    title = page.get_by_role("textbox", name="Title")
    await choose(page, "Rename")
    for blank in ("", "  "):
        await title.fill(blank)
        await page.keyboard.press("Enter")
        await expect(page.get_by_role("dialog")).to_be_visible()
    await button(page, "Close").click()
    await choose(page, "Rename")
    await expect(title).to_have_value("Older")
    await title.fill("<b>Plans</b>")
    await page.keyboard.press("Enter")
    await expect(page.get_by_role("heading", level=1)).to_have_text("<b>Plans</b>")
    await expect(entry(page, "<b>Plans</b>")).to_be_visible()

    await choose(page, "Pin")
    await expect(history(page).get_by_role("heading")).to_have_text(["Pinned", "Today"])
    await expect(titles(page)).to_have_text(["<b>Plans</b>", "Newer"])

    await button(entry(page, "Newer"), "Options").click()
    await button(page, "Archive").click()
    await expect(titles(page)).to_have_text(["<b>Plans</b>"])
    await page.get_by_role("combobox", name="Status").select_option(label="Archived")
    await expect(titles(page)).to_have_text(["Newer"])
    await button(entry(page, "Newer"), "Options").click()
    await button(page, "Unarchive").click()
    await expect(history(page)).to_contain_text("Nothing matches")


async def test_delete_asks_first_and_tells_other_tabs(visit, user, model):
    script = model.script(["Secret", Gate()])
    conversation = await user.start(script.key)
    page = await visit(user, f"/c/{conversation}")
    other_tab = await visit(user, f"/c/{conversation}")
    await expect(replies(other_tab)).to_have_text("Secret")
    await choose(page, "Delete")
    await button(page, "Cancel").click()
    assert (await user.snapshot(conversation))["conversation"]["status"] == "running"

    await choose(page, "Delete")
    await button(page.get_by_role("dialog"), "Delete").click()
    await expect(page).to_have_url("/")
    await expect(other_tab.get_by_role("heading", name="was deleted")).to_be_visible()
    for gone in (replies(other_tab), composer(other_tab), titles(other_tab)):
        await expect(gone).to_have_count(0)


async def test_an_export_imports_once_and_a_bad_file_says_why(visit, site, user, tmp_path):
    conversation = await answered(user, "Worth keeping")
    page = await visit(user, f"/c/{conversation}")
    async with page.expect_download() as markdown:
        await choose(page, "Export as Markdown")
    assert "echo: Worth keeping" in (await (await markdown.value).path()).read_text()
    await open_user_menu(page)
    async with page.expect_download() as everything:
        await page.get_by_role("link", name="Export all as JSON").click()
    await (await everything.value).save_as(tmp_path / "export.json")
    (tmp_path / "notes.txt").write_text("not an export")
    good, bad = ([{"role": role, "content": "Hello"}] for role in ("user", 7))
    mixed = [{"title": "Good", "messages": good}, {"title": "Bad", "messages": bad}]
    (tmp_path / "mixed.json").write_text(json.dumps(mixed))
    parts = [{"type": "text", "text": "Soup?"}, {"type": "input_audio", "input_audio": {}}]
    (tmp_path / "cut.json").write_text(json.dumps([{"role": "user", "content": parts}]))

    other = site.person()
    page = await visit(other)
    await open_user_menu(page)
    await button(page, "Import").click()
    for name, outcome in (
        ("export.json", "Imported 1 conversation with 2 messages."),
        ("export.json", "Skipped 1"),
        ("notes.txt", "JSON"),
        ("mixed.json", "1 conversation could not be read.Bad: "),
        ("cut.json", "Parts of 1 conversation were left out.Soup?"),
    ):
        await page.get_by_label("File to import").set_input_files(tmp_path / name)
        await expect(page.get_by_role("dialog").get_by_role("status")).to_contain_text(outcome)
    await button(page, "Close").click()
    await open_user_menu(page)
    await button(page, "Import").click()
    await expect(page.get_by_role("dialog").get_by_role("status")).to_have_text("")
    await button(page, "Close").click()
    await expect(titles(page)).to_have_count(3)
    await entry(page, "Worth keeping").get_by_role("link").click()
    assert texts((await other.snapshot(await opened(page)))["rows"], "assistant") == ["echo: Worth keeping"]


async def test_an_import_shows_its_progress(visit, user, tmp_path):
    talk = [{"role": role, "content": "Some words."} for role in ("user", "assistant") * 10]
    file = tmp_path / "many.json"
    file.write_text(json.dumps([{"title": f"Talk {number}", "messages": talk} for number in range(300)]))
    page = await visit(user)
    await open_user_menu(page)
    await button(page, "Import").click()
    held = Gate()

    async def hold(route):
        await held.released
        await route.continue_()

    await page.route("**/api/imports*", hold)
    await page.get_by_label("File to import").set_input_files(file)
    await expect(page.get_by_role("progressbar")).to_be_visible()
    await expect(page.get_by_label("File to import")).to_be_disabled()
    held.release()
    await expect(page.get_by_role("dialog")).to_contain_text(
        "Imported 300 conversations with 6,000 messages."
    )


async def test_shortcuts_reach_the_main_actions_without_a_mouse(visit, user, model):
    script = model.script(["Endless", Gate()])
    page = await visit(user, f"/c/{await user.start(script.key)}")
    await expect(replies(page)).to_have_text("Endless")
    await page.keyboard.press("Control+.")
    await expect(replies(page)).to_contain_text("Interrupted")
    await page.keyboard.press("Control+Shift+E")
    await expect(page.get_by_role("complementary", name="Details")).to_be_visible()
    await page.keyboard.press("Control+Shift+S")
    await expect(history(page)).to_be_hidden()
    await page.keyboard.press("Control+K")
    await expect(page.get_by_role("searchbox")).to_be_focused()
    await page.keyboard.press("Shift+Escape")
    await expect(composer(page)).to_be_focused()
    await page.keyboard.press("Control+/")
    await expect(page.get_by_role("dialog", name="Keyboard shortcuts")).to_be_visible()
    await page.keyboard.press("Escape")
    await page.keyboard.press("Control+Shift+O")
    await expect(page).to_have_url("/")
    await expect(composer(page)).to_be_focused()


async def test_the_search_box_keeps_its_focus_and_caret_when_the_page_changes(visit, user):
    await answered(user, "Leek soup")
    page = await visit(user)
    await entry(page, "Leek soup").get_by_role("link").click()
    await expect(replies(page)).to_have_count(1)
    search = page.get_by_role("searchbox")
    await search.press_sequentially("Lk")
    await page.keyboard.press("ArrowLeft")

    for change_page, shown, words in ((page.go_back, 0, "Lek"), (page.go_forward, 1, "Leek")):
        await change_page()
        await expect(replies(page)).to_have_count(shown)
        await expect(composer(page)).to_be_visible()
        await page.keyboard.type("e")
        assert [await box.input_value() for box in (search, composer(page))] == [words, ""]

    await page.keyboard.press("Control+Shift+O")
    await expect(replies(page)).to_have_count(0)
    await expect(composer(page)).to_be_focused()
    await entry(page, "Leek soup").get_by_role("link").click()
    await expect(replies(page)).to_have_count(1)
    await expect(composer(page)).to_be_focused()
