"""The model menu, "Regenerate with…", personal instructions, and what it all cost."""

import re

from playwright.async_api import expect

from tests.pages.driving import accessibility_findings, button, composer, replies, say
from tests.support.agents import llm, publish
from tests.support.model_server import HttpError, Usage


async def test_choosing_comparing_and_instructing(visit, start_server, model):
    far = model.toml("cloud", selectable=True).replace('"scripted"', '"claude-sonnet-4-5-20250929"')
    server = start_server(far + model.toml("private"), pages=True)
    page = await visit(server.person(operator=True), "/account", server=server)
    picker, offered = page.get_by_title("Choose a model"), page.locator(":popover-open").get_by_role("button")

    async def expect_written_by(*names):
        labels = page.locator(".written-by")
        await expect(labels).to_have_text([re.compile(name) for name in names])
        for index, name in enumerate(names):
            reply, label = replies(page).nth(index), labels.nth(index)
            await expect(reply).not_to_contain_text(name)
            await expect(label).to_be_visible()
            boxes = [await each.bounding_box() for each in (reply.locator(".actions"), label)]
            assert boxes[0]["y"] == boxes[1]["y"]

    async def pick(opener, name):
        await opener.click()
        await expect(offered).to_have_count(2)
        await offered.filter(has_text=name).click()

    await page.get_by_role("textbox", name="Personal instructions").fill("Be {{ brief }}.\nPlease.")
    await button(page, "Save instructions").dblclick()
    await expect(page.get_by_text("Saved.")).to_be_visible()
    await page.reload()
    await expect(page.get_by_role("textbox", name="Personal instructions")).to_have_value(
        "Be {{ brief }}.\nPlease."
    )

    await page.goto("/")
    await expect(picker).to_have_text("scripted")
    await pick(picker, "claude")
    await expect(picker).to_contain_text("claude")
    await expect(composer(page)).to_be_focused()
    wide = page.viewport_size
    await page.set_viewport_size({"width": 390, "height": 700})
    assert (await composer(page).bounding_box())["width"] > 300
    await page.set_viewport_size(wide)
    script = model.script(["From afar", Usage(100_000, 2000)], "From here", HttpError(400), "Recovered")
    await say(page, script.key)
    await expect_written_by("claude")
    assert script.requests[0].system.endswith("Be {{ brief }}.\nPlease.")

    await pick(button(page, "Regenerate with…"), "scripted")
    await expect_written_by("scripted")
    await expect(picker).to_have_text("scripted")
    await button(page, "Previous branch").click()
    await expect(picker).to_contain_text("claude")

    await say(page, f"{script.key} again")
    await expect(button(page, "Retry")).to_be_visible()
    await pick(picker, "scripted")
    await expect(picker).to_have_text("scripted")
    await page.reload()
    await button(page, "Retry").click()
    await expect_written_by("claude", "scripted")
    await picker.click()
    assert await accessibility_findings(page) == []

    # The model that was picked last must not make an agent without the grant refuse the message.
    await page.goto(f"/?agent={publish(server, {'a': llm()})}")
    await say(page, "Hello")
    await expect_written_by("scripted")
    await expect(button(page, "Regenerate")).to_be_visible()
    await expect(button(page, "Regenerate with…")).to_have_count(0)

    await page.goto("/operator/usage")
    costs = page.get_by_role("table", name="By model").locator('[data-measure="cost"]')
    await expect(costs).to_have_text(["$0.33", "Unknown"])
    await expect(page.locator('figure[data-measure="cost"] strong')).to_contain_text("+ unknown")
