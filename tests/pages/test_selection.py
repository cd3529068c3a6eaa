"""Acting on several conversations at once."""

import json

from playwright.async_api import expect

from tests.pages.console import confirm
from tests.pages.driving import accessibility_findings, button, entry, history, import_messages, questions


async def test_several_conversations_are_archived_exported_and_deleted_at_once(visit, user):
    ids = {title: await import_messages(user, 2, f"Chat {title}") for title in "EDCBA"}
    page = await visit(user, f"/c/{ids['B']}")
    titles, bar = history(page).locator(".title"), page.get_by_role("group", name="Selection")

    async def select(first, last):
        await button(page, "Select conversations").click()
        await entry(page, f"Chat {first}").get_by_role("checkbox").click()
        await entry(page, f"Chat {last}").get_by_role("checkbox").click(modifiers=["Shift"])

    await select("C", "E")
    await expect(bar).to_contain_text("3 selected")
    assert await accessibility_findings(page) == []
    await button(bar, "Export").click()
    async with page.expect_download() as download:
        await bar.get_by_role("link", name="Export as JSON").click()
    exported = json.loads((await (await download.value).path()).read_text())["conversations"]
    assert sorted(each["title"] for each in exported) == ["Chat C", "Chat D", "Chat E"]
    await entry(page, "Chat C").get_by_text("Chat C").click()
    await button(bar, "Archive").click()
    await expect(titles).to_have_text(["Chat A", "Chat B", "Chat C"])

    # One that a search has hidden since is not deleted unseen.
    await select("A", "C")
    await page.get_by_role("searchbox").fill("B")
    await expect(bar).to_contain_text("1 selected")
    await button(bar, "Delete").click()
    await confirm(page, "Delete")
    await expect(page).to_have_url("/")
    await expect(questions(page)).to_have_count(0)  # The address changes before the page does.
    await page.get_by_role("searchbox").fill("")
    await expect(titles).to_have_text(["Chat A", "Chat C"])

    await page.get_by_role("combobox", name="Status").select_option(label="Archived")
    await expect(titles).to_have_text(["Chat D", "Chat E"])
    await button(page, "Select conversations").click()
    await button(bar, "All").click()
    await button(bar, "Unarchive").click()
    await expect(titles).to_have_count(0)
    assert len((await user.history())["items"]) == 4


async def test_words_typed_as_the_page_changes_stay_in_the_search_box(visit, user):
    page = await visit(user, f"/c/{await import_messages(user, 2, 'Leeks')}")
    await import_messages(user, 2, "Onions")
    await expect(history(page).locator(".title")).to_have_count(2)
    await page.clock.install()
    await page.clock.pause_at(await page.evaluate("Date.now() / 1000 + 10"))
    await page.get_by_role("searchbox").fill("onion")
    await button(page, "New chat").click()
    await expect(questions(page)).to_have_count(0)
    await expect(page.get_by_role("searchbox")).to_have_value("onion")
    await page.clock.resume()
    await expect(history(page).locator(".title")).to_have_text(["Onions"])
