"""Typing, drafts and sends."""

from playwright.async_api import expect

from tests.pages.agents import publish
from tests.pages.driving import answered, button, composer, entry, opened, questions, replies, say, until_true
from tests.support.model_server import Gate
from tests.support.person import texts

MIB = 1024 * 1024
CLIPBOARD = ["clipboard-read", "clipboard-write"]


async def paste(page, text):
    await composer(page).click()
    await page.evaluate("text => navigator.clipboard.writeText(text)", text)
    await page.keyboard.press("ControlOrMeta+v")


async def test_enter_sends_except_with_shift_or_during_composition(visit, user):
    page = await visit(user)
    await composer(page).fill("First line")
    await page.keyboard.press("Shift+Enter")
    devtools = await page.context.new_cdp_session(page)
    await devtools.send("Input.imeSetComposition", {"text": "にほん", "selectionStart": 3, "selectionEnd": 3})
    await devtools.send(
        "Input.dispatchKeyEvent", {"type": "rawKeyDown", "key": "Enter", "windowsVirtualKeyCode": 13}
    )
    await devtools.send("Input.insertText", {"text": "日本"})
    await page.keyboard.press("Enter")

    snapshot = await user.at_rest(await opened(page))
    assert texts(snapshot["rows"], "user") == ["First line\n日本"]
    assert len((await user.history())["items"]) == 1
    await expect(composer(page)).to_be_focused()


async def test_typing_says_nothing_to_the_server_and_survives_a_reload(visit, user):
    page = await visit(user, f"/c/{await answered(user, 'Hello')}")
    sent = []
    page.on("websocket", lambda socket: socket.on("framesent", lambda frame: sent.append(frame)))
    page.on("request", lambda request: sent.append(request.post_data or request.url))
    await page.reload()
    await expect(entry(page, "Hello")).to_be_visible()
    await composer(page).press_sequentially("unsent thought")
    await page.reload()
    await expect(composer(page)).to_have_value("unsent thought")
    assert not [each for each in sent if "unsent" in each]

    await composer(page).press("Enter")
    await expect(replies(page).last).to_have_text("echo: unsent thought")
    assert len([each for each in sent if "unsent" in each]) == 1
    await page.reload()
    await expect(composer(page)).to_have_value("")


async def test_a_send_that_is_repeated_takes_effect_once(visit, user):
    page = await visit(user)
    await composer(page).fill("Only once")
    await composer(page).evaluate("box => { box.form.requestSubmit(); box.form.requestSubmit(); }")
    await expect(replies(page)).to_have_text("echo: Only once")
    # Handlers run in order, so by the time this one is answered the repeat has been too.
    await composer(page).fill("Only once")
    await composer(page).press("Enter")
    await expect(questions(page)).to_have_count(2)
    assert len((await user.history())["items"]) == 1


async def test_a_paste_of_the_largest_size_is_sent_whole_without_being_laid_out(visit, user, model):
    script = model.script("Read it.")
    text = (f"{script.key} " + "a line of a long log\n" * MIB)[:MIB]
    page = await visit(user, permissions=CLIPBOARD)
    await paste(page, text)
    await expect(page.get_by_text("Pasted text, 1,048,576 characters")).to_be_visible()
    await expect(composer(page)).to_have_value("")
    await button(page, "Send").click()

    assert texts((await user.at_rest(await opened(page)))["rows"], "user") == [text]
    await expect(page.get_by_text("Pasted text")).to_have_count(0)
    await expect(button(questions(page), "Show all")).to_be_visible()
    assert len(await questions(page).text_content()) < 5000


async def test_a_message_past_the_limit_is_refused_by_name_and_kept(visit, user):
    page = await visit(user, permissions=CLIPBOARD)
    await paste(page, "x" * (MIB + 1))
    await button(page, "Send").click()
    await expect(page.get_by_role("alert")).to_contain_text("1 MiB")
    await page.reload()
    await expect(page.get_by_text("Pasted text, 1,048,577 characters")).to_be_visible()

    await paste(page, "x" * 2 * MIB)
    await button(page, "Send").click()
    await expect(page.get_by_role("alert")).to_contain_text("2,500,000 characters")
    await button(page, "Remove pasted text").click()
    await expect(button(page, "Send")).to_be_disabled()
    assert (await user.history())["items"] == []


async def test_a_draft_does_not_pass_to_the_next_person_who_signs_in(visit, site, user):
    page = await visit(user)
    await expect(button(page, f"Menu of {user.name}")).to_be_visible()
    await composer(page).fill("A private draft")
    await page.context.clear_cookies()

    following = site.person()
    await page.goto(site.link(following.name))
    await expect(button(page, f"Menu of {following.name}")).to_be_visible()
    await expect(composer(page)).to_have_value("")
    assert "private" not in str(await page.context.storage_state())


async def test_typing_goes_on_at_the_caret_after_a_first_send_and_after_a_reload(visit, user):
    page, following = await visit(user), "and also keep it short, " * 3
    for delay in (0, 5, 15, 30):
        await button(page, "New chat").click()
        await expect(page.get_by_role("heading", name="What shall we work on?")).to_be_visible()
        await composer(page).click()
        await page.keyboard.type(f"Plan {delay}\n{following}", delay=delay)
        await expect(replies(page)).to_have_text(f"echo: Plan {delay}")
        await expect(composer(page)).to_have_value(following)

    for keys, typed, text in (((), "ok", f"{following}ok"), (("ArrowLeft",) * 2, "so ", f"{following}so ok")):
        for key in keys:
            await page.keyboard.press(key)
        await page.reload()
        await expect(composer(page)).to_be_focused()
        await page.keyboard.type(typed)
        await expect(composer(page)).to_have_value(text)
    await button(page, "New chat").click()
    await expect(composer(page)).to_have_value("")


async def test_keys_are_kept_from_the_moment_that_the_conversations_box_is_there(visit, user):
    type_into_next_box = """(old) => new MutationObserver((_, observer) => {
      if (old.isConnected) return;
      observer.disconnect();
      for (const key of "soon") document.execCommand("insertText", false, key);
    }).observe(document.body, { subtree: true, childList: true })"""
    page = await visit(user)
    await composer(page).fill("Plan")
    await composer(page).evaluate(f"box => void ({type_into_next_box})(box)")
    await page.keyboard.press("Enter")
    await expect(replies(page)).to_have_text("echo: Plan")
    await expect(composer(page)).to_have_value("soon")


async def test_details_leave_the_composer_in_reach_on_a_small_screen(visit, user):
    page = await visit(user, f"/c/{await answered(user, 'Hello')}")
    await button(page, "Details").click()
    for width in (1000, 390):
        await page.set_viewport_size({"width": width, "height": 700})
        await say(page, f"At {width}")
        await expect(replies(page).last).to_have_text(f"echo: At {width}")


async def test_an_edit_and_an_agents_inputs_survive_a_reload(visit, site, user):
    page = await visit(user, f"/c/{await answered(user, 'Hello')}")
    editor = page.get_by_role("textbox", name="Edited text")
    await button(page, "Edit").click()
    await page.keyboard.type(" there")
    await page.reload()
    await expect(editor).to_be_focused()
    await page.keyboard.type("!")
    await expect(editor).to_have_value("Hello there!")
    await button(page, "Cancel").click()
    await page.reload()
    await button(page, "Edit").click()
    await expect(editor).to_have_value("Hello")

    await page.goto(f"/?agent={publish(site, 'Planner', inputs={'city': {'type': 'string'}})}")
    await page.get_by_label("city").fill("Porto")
    await page.reload()
    await expect(page.get_by_label("city")).to_have_value("Porto")


async def test_on_a_phone_enter_is_a_new_line_and_buttons_fit_a_finger(visit, user):
    phone = {"viewport": {"width": 390, "height": 750}, "has_touch": True, "is_mobile": True}
    page = await visit(user, **phone)
    await composer(page).press_sequentially("שלום\nעולם")
    assert await composer(page).evaluate("box => getComputedStyle(box).direction") == "rtl"
    await button(page, "Send").tap()
    assert texts((await user.at_rest(await opened(page)))["rows"], "user") == ["שלום\nעולם"]
    await expect(button(page, "Regenerate")).to_be_visible()
    for each in await page.get_by_role("button").all():
        box = await each.bounding_box()
        assert min(box["width"], box["height"]) >= 44, await each.get_attribute("aria-label")


async def test_a_draft_goes_with_its_conversation_wherever_that_is_deleted(visit, user):
    kept, deleted = await answered(user, "Kept"), await answered(user, "Deleted")
    page = await visit(user, f"/c/{deleted}")
    await composer(page).fill("Secret words")
    await page.goto(f"/c/{kept}")
    await composer(page).fill("Other words")
    await user.ok("PATCH", f"/api/conversations/{kept}", {"archived": True})
    await user.ok("DELETE", f"/api/conversations/{deleted}")
    await until_true(page, "!JSON.stringify(localStorage).includes('Secret')")
    await page.reload()
    await expect(composer(page)).to_have_value("Other words")


async def test_on_a_phone_there_is_room_to_type_while_a_reply_runs(visit, user, model):
    conversation = await user.start(model.script(["Endless", Gate()]).key)
    page = await visit(user, f"/c/{conversation}", viewport={"width": 390, "height": 700})
    await composer(page).fill("No, I meant the other one")
    await expect(button(page, "Stop and send")).to_be_visible()
    assert (await composer(page).bounding_box())["width"] >= 300
