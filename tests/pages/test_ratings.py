"""A person rates a reply, and an operator follows that to the request which the model was sent."""

import json

from playwright.async_api import expect

from tests.pages.console import MARKUP, lines, link
from tests.pages.driving import accessibility_findings, answered, button, replies
from tests.support.agents import llm, publish, user_turn


async def test_from_a_thumb_to_the_request(visit, site, user, model):
    rules = "Be kind. " * 100
    agent = publish(site, {"say": llm(system=rules, tools=["whoami"], next="wait"), "wait": user_turn("say")})
    script = model.script("Salt it.")
    conversation = await answered(user, f"{script.key} {MARKUP}", agent)
    page = await visit(user, f"/c/{conversation}")
    good, bad = button(page, "Good reply"), button(page, "Bad reply")
    await good.dblclick()
    await expect(good).to_have_attribute("aria-pressed", "true")
    await good.click()
    await expect(good).to_have_attribute("aria-pressed", "false")
    await bad.click()
    await button(page, "Add a note").click()
    await expect(page.get_by_role("textbox", name="Note")).to_be_focused()
    await page.keyboard.type(MARKUP)
    await button(page, "Save").click()
    await expect(button(page, "Edit note")).to_be_visible()
    await page.reload()
    await expect(bad).to_have_attribute("aria-pressed", "true")
    await button(page, "Edit note").click()
    await expect(page.get_by_role("textbox", name="Note")).to_have_value(MARKUP)
    await expect(button(page, "Request")).to_have_count(0)

    permissions = ["clipboard-read", "clipboard-write"]
    console = await visit(site.person(operator=True), "/operator/ratings", permissions=permissions)
    await link(lines(console, "Ratings by version", agent), "Read the 1 rated bad").click()
    listed = console.get_by_role("list", name="Rated replies")
    await expect(listed).to_contain_text(f"Salt it.{MARKUP}")
    await link(listed, "Open").click()
    await expect(console.locator(".rated")).to_have_text(f"Bad reply{MARKUP}")
    await button(replies(console), "Request").click()
    sent = console.get_by_role("group", name="What was sent")
    await expect(sent.get_by_text(f"{script.key} {MARKUP}")).to_be_visible()
    await expect(sent.locator("pre").first).to_be_hidden()
    await sent.get_by_text("system", exact=True).click()
    await expect(sent.locator("pre").first).to_have_text(rules)
    await button(console, "Copy as JSON").click()
    copied = json.loads(await console.evaluate("navigator.clipboard.readText()"))
    assert all(copied[part] == script.requests[0].body[part] for part in ("model", "messages", "tools"))
    assert await accessibility_findings(console) == []


async def test_on_a_phone_a_rated_replys_controls_stay_on_one_line(visit, start_server, model):
    server = start_server(model.toml("other", selectable=True), pages=True)
    user = server.person()
    phone = {"viewport": {"width": 390, "height": 700}, "has_touch": True, "is_mobile": True}
    page = await visit(user, f"/c/{await answered(user, 'Hello')}", server=server, **phone)
    await button(page, "Regenerate").click()
    await expect(page.get_by_role("group", name="Branches")).to_have_text("2/2")
    await button(page, "Bad reply").click()
    await expect(button(page, "Add a note")).to_be_visible()

    boxes = [await each.bounding_box() for each in await replies(page).get_by_role("button").all()]
    assert len(boxes) == 9 and len({box["y"] for box in boxes}) == 1
    assert all(box["width"] >= 32 and box["x"] + box["width"] <= 390 for box in boxes)
