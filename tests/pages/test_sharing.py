"""Sharing a conversation by a link."""

import re

import httpx
from playwright.async_api import expect

from tests.knowledge.folders import answering_from
from tests.pages.console import MARKUP, lines, link
from tests.pages.driving import (
    accessibility_findings,
    answered,
    button,
    choose,
    import_messages,
    open_user_menu,
    opened,
    questions,
    replies,
    say,
)
from tests.support.model_server import Raw, chunk, url_citation

SIGN_IN = re.compile("/signin")


async def create_link(page, count=1):
    links = page.get_by_role("list", name="Links").get_by_role("link")
    await button(page, "Create link").dblclick()
    await expect(links).to_have_count(count)
    return await links.first.inner_text()


async def test_a_colleague_reads_a_link_and_copies_it_until_it_is_revoked(visit, site, user):
    conversation = await import_messages(user, 120, MARKUP, lambda seq: f"**Message {seq}** {MARKUP}")
    page = await visit(user, f"/c/{conversation}")
    await choose(page, "Share")
    url = await create_link(page)
    await expect(page.get_by_role("combobox", name="Who can read it")).to_have_count(0)
    assert await accessibility_findings(page) == []
    await user.chat(conversation, "Later")

    await expect(await visit(None, url)).to_have_url(SIGN_IN)
    colleague = site.person()
    reader = await visit(colleague, url)
    await expect(reader.get_by_role("heading", level=1)).to_have_text(MARKUP)
    await button(reader, "Load later").dblclick()
    await expect(replies(reader)).to_have_count(60)
    await expect(replies(reader).last).to_have_text(f"Message 120 {MARKUP}")
    for control in ("Edit", "Regenerate", "Load later"):
        await expect(button(reader, control)).to_have_count(0)
    await button(reader, "Copy to my chats").dblclick()
    await opened(reader)
    await say(reader, "Mine now")
    await expect(questions(reader)).to_have_count(61)
    assert len((await colleague.history())["items"]) == 1

    await page.keyboard.press("Escape")
    await button(questions(page).first, "Edit").click()
    await open_user_menu(page)
    await link(page, "Account").click()
    await link(page, MARKUP).click()
    await expect(page.get_by_text("Someone shared this")).to_be_visible()
    assert await page.get_by_role("textbox").count() == 0, "the edit that was left open is not of this page"

    await page.go_back()
    await button(lines(page, "Shared links", MARKUP), "Revoke").click()
    await expect(page.get_by_text("You have shared no conversation.")).to_be_visible()
    await reader.goto(url)
    await expect(reader.get_by_text("It may have been revoked")).to_be_visible()
    assert await accessibility_findings(reader) == []


async def test_a_link_for_anyone_opens_nothing_else_and_ends_with_the_setting(visit, start_server, model):
    server = start_server("public_shares = true", pages=True)
    user = server.person()
    page = await visit(user, f"/c/{await answered(user, 'Hello')}", server=server)
    await choose(page, "Share")
    private = await create_link(page)
    await page.get_by_role("combobox", name="Who can read it").select_option("anyone")
    public = await create_link(page, 2)
    await page.set_viewport_size({"width": 390, "height": 700})
    clipped = """all => all.map((each) => {
      if (!each.matches("select")) return each.scrollWidth > each.clientWidth;
      const width = each.offsetWidth;
      each.style.minWidth = "max-content";
      return each.offsetWidth > width;
    })"""
    assert await page.locator("#share :is(select, .about)").evaluate_all(clipped) == [False] * 3

    stranger = await visit(None, public, server=server)
    await expect(replies(stranger)).to_have_text("echo: Hello")
    await expect(stranger.get_by_role("link", name="Sign in to go on")).to_be_visible()
    sockets = []
    stranger.on("websocket", lambda socket: sockets.append(socket.url))
    await stranger.wait_for_timeout(4500)  # Reflex would try again at least every 2 s.
    assert len(sockets) <= 1, "A retry may have been due, but none follows it."
    share = f"/api/shares/{public.rpartition('/')[2]}"
    async with httpx.AsyncClient(base_url=server.url, trust_env=False) as http:
        for method, path in (
            ("GET", "/api/shares"),
            ("DELETE", share),
            ("POST", f"{share}/copy"),
            ("GET", "/_event/"),
        ):
            assert (await http.request(method, path)).status_code == 401
        for address in (private, "/account"):
            await stranger.goto(address)
            await expect(stranger).to_have_url(SIGN_IN)

        server.configure(model.toml())
        while (await user.ok("GET", "/api/shares"))["public_allowed"]:
            await stranger.wait_for_timeout(100)
        assert [(await http.get(each)).status_code for each in (share, public)] == [401, 303]


async def test_a_link_and_its_copy_list_web_sources_but_no_passage(visit, site, user, model, tmp_path):
    _, agent = answering_from(site, tmp_path, {"PRIVATE.md": "A refund is PRIVATE."})
    script = model.script(
        ["Soon [1].", Raw(chunk({"annotations": [url_citation("https://example.org/a", MARKUP)]}))],
        Raw(chunk({"content": "Later [9]."}) | {"citations": [*[None] * 8, "https://example.org/b"]}),
    )
    conversation = await answered(user, f"A refund? {script.key}", agent)
    assert "PRIVATE" in str((await user.chat(conversation, script.key))["rows"])
    share, colleague = await user.do(conversation, "shares"), site.person()
    reader = await visit(colleague, share["url"])
    sources = [MARKUP, "[9]", "[9] https://example.org/b"]

    await expect(replies(reader).get_by_role("link")).to_have_text(sources)
    await expect(link(reader, MARKUP)).to_have_attribute("href", "https://example.org/a")
    await expect(button(reader, "[1]")).to_have_count(0)
    assert "PRIVATE" not in str(await colleague.ok("GET", f"/api/shares/{share['id']}"))

    await button(reader, "Copy to my chats").click()
    assert "PRIVATE" not in str(await colleague.snapshot(await opened(reader)))
    await expect(button(reader, "Edit")).to_have_count(2)
    await expect(replies(reader).get_by_role("link")).to_have_text(sources)
