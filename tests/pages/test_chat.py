"""The main story: send, watch, leave, come back, stop, correct, and survive a killed server."""

import asyncio

from playwright.async_api import expect

from tests.pages.driving import (
    answered,
    button,
    composer,
    entry,
    opened,
    questions,
    replies,
    say,
    transcript,
)
from tests.support.model_server import Finish, Gate, HttpError, StreamError
from tests.support.person import texts


async def test_a_reply_goes_on_while_its_tab_is_closed(visit, user, model):
    first, second = Gate(), Gate()
    script = model.script(["One, ", first, "two, ", second, "three."])
    page = await visit(user)
    await expect(button(page, "Send")).to_be_disabled()
    assert (await user.history())["items"] == []
    await say(page, f"Count {script.key}")
    conversation = await opened(page)
    await expect(replies(page)).to_have_text("One,")

    context = page.context
    await page.close()
    first.release()
    page = await context.new_page()
    await page.goto(f"/c/{conversation}")
    await expect(replies(page)).to_have_text("One, two,")
    await expect(button(page, "Stop")).to_be_visible()
    second.release()
    await expect(replies(page)).to_have_text("One, two, three.")
    await expect(button(page, "Send")).to_be_visible()
    await expect(page).to_have_title(f"Count {script.key} · Inlay")


async def test_stop_keeps_the_partial_reply_and_a_correction_continues_the_thread(visit, user, model):
    script = model.script(["Take four eggs", Gate()], "Then use tofu.")
    page = await visit(user, f"/c/{await user.start(f'Omelette {script.key}')}")
    await expect(replies(page)).to_have_text("Take four eggs")
    await button(page, "Stop").click()
    await expect(replies(page)).to_contain_text("Interrupted")
    await expect(button(page, "Retry")).to_be_visible()

    await say(page, f"No eggs {script.key}")
    await expect(replies(page)).to_have_text(["Take four eggsInterrupted", "Then use tofu."])
    await expect(button(page, "Retry")).to_have_count(0)


async def test_a_send_while_running_keeps_its_draft_and_stop_and_send_takes_it(visit, user, model):
    script = model.script(["Going north", Gate()])
    page = await visit(user, f"/c/{await user.start(script.key)}")
    await expect(replies(page)).to_have_text("Going north")
    await composer(page).fill("Go south")
    await composer(page).press("Enter")
    await expect(page.get_by_role("alert")).to_contain_text("under way")
    await expect(composer(page)).to_have_value("Go south")

    await button(page, "Stop and send").click()
    await expect(replies(page)).to_have_text(["Going northInterrupted", "echo: Go south"])
    await expect(composer(page)).to_have_value("")
    await expect(page.get_by_role("alert")).to_have_count(0)


async def test_a_failed_turn_says_why_and_can_be_retried(visit, user, model):
    script = model.script(HttpError(401), ["Half a", StreamError("overheated")], ["Whole", Finish("length")])
    page = await visit(user, f"/c/{await answered(user, script.key)}")
    await expect(transcript(page).get_by_role("alert")).to_contain_text("key")
    await button(page, "Retry").click()
    await expect(replies(page)).to_have_text("Half aInterrupted by an error")
    await expect(transcript(page).get_by_role("alert").last).to_contain_text("overheated")
    await button(page, "Retry").click()
    await expect(replies(page).last).to_have_text("Whole")
    await expect(transcript(page)).to_contain_text("length limit")


async def test_what_a_turn_is_busy_with_is_shown(visit, user, model):
    script = model.script(HttpError(429, headers={"Retry-After": "20"}))
    page = await visit(user, f"/c/{await user.start(script.key)}")
    await expect(transcript(page).get_by_role("status")).to_contain_text("Trying again")
    await button(page, "Stop").click()
    await expect(transcript(page).get_by_role("status")).to_have_text("")


async def test_the_page_comes_back_by_itself_after_a_kill_with_all_that_it_showed(visit, start_server, model):
    server = start_server(pages=True)
    user = server.person()
    script = model.script(["Shown before the kill", Gate()], "Written after it")
    conversation = await user.start(script.key)
    page = await visit(user, f"/c/{conversation}", server=server)
    await expect(replies(page)).to_have_text("Shown before the kill")

    server.kill()
    await expect(page.get_by_text("Reconnecting")).to_be_visible()
    await composer(page).fill("Typed while it was away")
    await asyncio.to_thread(server.start)
    everything = ["Shown before the killInterrupted by a server restart", "Written after it"]
    await expect(replies(page)).to_have_text(everything)
    await expect(page.get_by_text("Reconnecting")).to_have_count(0)

    await button(page, "Send").click()
    await expect(replies(page)).to_have_text([*everything, "echo: Typed while it was away"])
    await expect(entry(page, script.key)).to_be_visible()


async def test_ten_tabs_agree_and_any_of_them_can_stop_the_turn(visit, user, model):
    gate = Gate()
    script = model.script(["All ", gate, "together", Gate()])
    conversation = await user.start(script.key)
    tabs = [await visit(user, f"/c/{conversation}")]
    for _ in range(9):
        tabs.append(await tabs[0].context.new_page())
        await tabs[-1].goto(f"/c/{conversation}")
    for tab in tabs:
        await expect(replies(tab)).to_have_text("All")
    gate.release()
    await expect(replies(tabs[-1])).to_have_text("All together")
    await button(tabs[-1], "Stop").click()
    await say(tabs[4], "Again")
    for tab in tabs:
        await expect(replies(tab)).to_have_text(["All togetherInterrupted", "echo: Again"])


async def test_nothing_from_the_conversation_left_behind_leaks_into_the_next(visit, user, model):
    gate = Gate()
    script = model.script(["Early ", gate, "and late"])
    await answered(user, "Quiet one")
    running = await user.start(f"Loud one {script.key}")
    page = await visit(user, f"/c/{running}")
    await expect(replies(page)).to_have_text("Early")
    await composer(page).fill("Meant for the loud one")
    await composer(page).press("Enter")
    await expect(page.get_by_role("alert")).to_contain_text("under way")

    await entry(page, "Quiet one").get_by_role("link").click()
    await expect(replies(page)).to_have_text("echo: Quiet one")
    gate.release()
    await expect(entry(page, "Loud one")).to_contain_text("Unread")
    await expect(replies(page)).to_have_text("echo: Quiet one")
    await expect(composer(page)).to_have_value("")
    await expect(page.get_by_role("alert")).to_have_count(0)

    await button(page, "New chat").click()
    await expect(page).to_have_url("/")
    await expect(questions(page)).to_have_count(0)
    assert texts((await user.snapshot(running))["rows"], "assistant") == ["Early and late"]


async def test_another_users_conversation_looks_like_none(visit, site, user):
    theirs = await answered(site.person(), "Private")
    page = await visit(user, f"/c/{theirs}")
    await expect(page.get_by_role("heading", name="cannot be opened")).to_be_visible()
    said = await transcript(page).inner_text()
    await expect(composer(page)).to_have_count(0)
    await page.goto("/c/nothing")
    await expect(transcript(page)).to_have_text(said, use_inner_text=True)
