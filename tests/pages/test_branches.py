"""Editing and regenerating within a conversation, and moving between its branches."""

from playwright.async_api import expect

from tests.pages.driving import (
    accessibility_findings,
    answered,
    button,
    composer,
    entry,
    history,
    import_messages,
    opened,
    questions,
    replies,
    say,
    transcript,
)
from tests.support.model_server import Gate, HttpError
from tests.support.person import of_kind, texts

PREVIOUS, NEXT = "Previous branch", "Next branch"


def said(page):
    return transcript(page).locator(".said, .markdown")


def arrows(within):
    return within.get_by_role("group", name="Branches")


async def edit(page, message, text):
    await button(message, "Edit").click()
    await page.get_by_role("textbox", name="Edited text").fill(text)
    await page.keyboard.press("Enter")


async def branched(user, *texts_):
    """A conversation whose second message was each of the texts in turn."""
    conversation = await answered(user, "Opening")
    seq = of_kind(await user.chat(conversation, texts_[0]), "user")[-1]["seq"]
    for text in texts_[1:]:
        await user.do(conversation, "branches", {"seq": seq, "text": text})
        await user.at_rest(conversation)
    return conversation, seq


async def test_edits_and_regenerations_stay_in_one_conversation_and_two_tabs_agree(visit, user, model):
    script = model.script("First try", "Second try", "Third try")
    conversation = await answered(user, "Opening")
    await user.chat(conversation, script.key)
    page, other = [await visit(user, f"/c/{conversation}") for _ in range(2)]
    await composer(other).fill("A draft")

    async def both_show(*last, counts):
        for tab in (page, other):
            await expect(said(tab)).to_have_text(["Opening", "echo: Opening", *last])
            await expect(arrows(tab)).to_have_text(counts)

    for reply, count in (("Second try", "2/2"), ("Third try", "3/3")):
        await button(replies(page).last, "Regenerate").dblclick()
        await both_show(script.key, reply, counts=[count])
    await expect(button(replies(page).last, NEXT)).to_be_disabled()
    await button(page, PREVIOUS).click()
    await both_show(script.key, "Second try", counts=["2/3"])
    await expect(button(page, PREVIOUS)).to_be_focused()

    await button(questions(page).last, "Edit").dblclick()
    await expect(page.get_by_role("textbox", name="Edited text")).to_be_focused()
    await page.keyboard.press("ControlOrMeta+a")
    await page.keyboard.type("Better question\n")
    await both_show("Better question", "echo: Better question", counts=["2/2"])
    await expect(composer(page)).to_be_focused()
    await button(questions(other).last, PREVIOUS).click()
    await both_show(script.key, "Second try", counts=["1/2", "2/3"])
    await expect(composer(other)).to_have_value("A draft")
    assert await accessibility_findings(page) == []
    await page.reload()
    await say(page, "Go on")
    await both_show(script.key, "Second try", "Go on", "echo: Go on", counts=["1/2", "2/3"])
    assert len((await user.history())["items"]) == 1


async def test_an_edit_stops_the_running_reply_and_a_failed_branch_can_be_left_and_retried(
    visit, user, model
):
    running, failing = model.script(["Going north", Gate()]), model.script(HttpError(400), "Mended")
    page = await visit(user, f"/c/{await user.start(running.key)}")
    await expect(replies(page)).to_have_text("Going north")
    await edit(page, questions(page), failing.key)
    await expect(transcript(page).get_by_role("alert")).to_be_visible()
    await button(page, PREVIOUS).click()
    await expect(replies(page)).to_have_text("Going northInterrupted")
    await expect(button(page, "Retry")).to_be_visible()
    await button(page, NEXT).click()
    await expect(replies(page)).to_have_count(0)
    await button(page, "Retry").click()
    await expect(replies(page)).to_have_text("Mended")

    # A regeneration that wrote nothing still has its arrows.
    await say(page, model.script("Fine", HttpError(400)).key)
    await button(replies(page).filter(has_text="Fine"), "Regenerate").click()
    await expect(arrows(page)).to_have_text(["2/2", "2/2"])
    await button(page, PREVIOUS).last.click()
    await expect(said(page).last).to_have_text("Fine")


async def test_the_arrows_stay_in_sight_however_long_the_other_branch_is(visit, user):
    conversation = await import_messages(user, 500)
    await user.do(conversation, "branches", {"seq": 21, "text": "Short way"})
    await user.at_rest(conversation)
    page = await visit(user, f"/c/{conversation}")
    for name, count in ((PREVIOUS, "1/2"), (NEXT, "2/2")) * 2:
        await button(page, name).click()
        await expect(arrows(page)).to_have_text(count)
        await expect(arrows(page)).to_be_in_viewport()


async def test_a_hit_on_another_branch_opens_it_and_waits_for_a_running_turn(visit, user, model):
    conversation, _ = await branched(user, "Aubergine", "Courgette")
    page = await visit(user)

    async def open_hit(word):
        await page.get_by_role("searchbox").fill(word)
        await expect(history(page).locator("mark")).to_have_text(word)
        await entry(page, word).get_by_role("link").click()
        await expect(said(page).nth(2)).to_have_text(word)

    await open_hit("Aubergine")
    gate = Gate()
    await say(page, key := model.script(["Busy", gate]).key)
    await expect(replies(page).last).to_have_text("Busy")
    assert texts((await user.snapshot(conversation))["rows"], "user") == ["Opening", "Aubergine", key]
    await expect(button(page, NEXT)).to_be_disabled()

    await open_hit("Courgette")
    await expect(page.get_by_text("You are reading another branch")).to_be_visible()
    await expect(composer(page)).to_have_count(0)
    gate.release()
    await button(page, "Go on from here").click()
    await say(page, "Chopped")
    assert texts((await user.at_rest(conversation))["rows"], "user") == ["Opening", "Courgette", "Chopped"]


async def test_an_operator_walks_the_branches_and_the_owner_sees_no_change(visit, site, user):
    conversation, _ = await branched(user, "One", "Two", "Three")
    before = await user.snapshot(conversation)
    page = await visit(site.person(operator=True), f"/operator/c/{conversation}")
    for name, text, count in ((PREVIOUS, "Two", "2/3"), (PREVIOUS, "One", "1/3"), (NEXT, "Two", "2/3")):
        await button(page, name).click()
        await expect(said(page)).to_have_text(["Opening", "echo: Opening", text, f"echo: {text}"])
        await expect(arrows(page)).to_have_text(count)
    await expect(page.get_by_text("Not the branch that its owner sees")).to_be_visible()
    assert await user.snapshot(conversation) == before


async def test_a_copy_is_a_new_chat_that_links_to_an_untouched_origin(visit, user, model):
    script = model.script("First try", "Second try")
    origin = await answered(user, "Opening")
    before = await user.chat(origin, f"Question {script.key}")
    page = await visit(user, f"/c/{origin}")

    await button(replies(page).last, "Copy to a new chat").dblclick()
    await expect(replies(page)).to_have_text(["echo: Opening", "Second try"])
    assert await opened(page) != origin
    await page.get_by_role("link", name="Open the original").click()
    await expect(replies(page)).to_have_text(["echo: Opening", "First try"])

    await button(questions(page).first, "Edit").click()
    await page.keyboard.press("Escape")
    await expect(page.get_by_role("textbox", name="Edited text")).to_have_count(0)
    await button(questions(page).last, "Edit").click()
    await page.get_by_role("textbox", name="Edited text").fill("Better question")
    await button(questions(page), "Copy to a new chat").click()
    await expect(said(page)).to_have_text(
        ["Opening", "echo: Opening", "Better question", "echo: Better question"]
    )
    await page.get_by_role("link", name="Open the original").click()
    await expect(questions(page)).to_have_text(["Opening", f"Question {script.key}"])
    assert len((await user.history())["items"]) == 3
    assert (await user.snapshot(origin))["rows"] == before["rows"]
