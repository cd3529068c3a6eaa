"""Attaching by button, paste and drop, and how files are drawn."""

import asyncio
import base64

from playwright.async_api import expect

from tests.files.attaching import attached, images_in, photo, picture, uploaded
from tests.knowledge.documents import PICTURE, pdf
from tests.pages.driving import (
    accessibility_findings,
    button,
    composer,
    opened,
    questions,
    replies,
    until_true,
)
from tests.support.agents import llm, publish
from tests.support.model_server import Call

HAND_OVER = """(target, { how, files, texts }) => {
  const data = new DataTransfer();
  for (const [name, encoded] of files)
    data.items.add(new File([Uint8Array.from(atob(encoded), (c) => c.charCodeAt())], name));
  for (const [type, text] of texts) data.setData(type, text);
  const options = { bubbles: true, cancelable: true, clipboardData: data, dataTransfer: data };
  return !target.dispatchEvent(new (how === "paste" ? ClipboardEvent : DragEvent)(how, options));
}"""
CHART = """
import inlay

@inlay.tool
def chart(context: inlay.ToolContext):
    '''Draws.'''
    return [inlay.File("chart.png", context.attachments[0].read()), inlay.File("table.csv", b"a,b")]
"""


async def hand_over(target, how, files, texts=()):
    """Whether the page took it."""
    encoded = [[name, base64.b64encode(data).decode()] for name, data in files.items()]
    return await target.evaluate(HAND_OVER, {"how": how, "files": encoded, "texts": list(texts)})


def in_draft(page):
    return page.get_by_role("list", name="Files to send").get_by_role("listitem")


async def choose_file(page, name, data):
    async with page.expect_file_chooser() as chooser:
        await button(page, "Attach files").click()
    await (await chooser.value).set_files(
        {"name": name, "mimeType": "application/octet-stream", "buffer": data}
    )


async def test_files_are_pasted_dropped_and_chosen_and_outlast_a_reload(visit, user, model):
    script = model.script("Seen.")
    page = await visit(user, permissions=["clipboard-read", "clipboard-write"])
    await composer(page).fill(script.key)
    copy = """(encoded) => navigator.clipboard.write([new ClipboardItem({ "image/png":
      new Blob([Uint8Array.from(atob(encoded), (c) => c.charCodeAt())], { type: "image/png" }) })])"""
    await page.evaluate(copy, base64.b64encode(picture()).decode())
    await page.keyboard.press("Control+v")
    cells = [["text/plain", "a\tb"], ["text/html", "<table></table>"]]
    assert not await hand_over(composer(page), "paste", {"cells.png": picture()}, cells)
    await hand_over(page.locator("h1").last, "dragover", {"terms.pdf": b""})
    await expect(page.get_by_text("Drop files to attach them")).to_be_visible()
    await hand_over(page.locator("h1").last, "drop", {"terms.pdf": pdf("Refunds"), "scan.pdf": pdf(PICTURE)})
    await choose_file(page, "wrong.txt", b"Not this one")
    await expect(in_draft(page).last).to_contain_text("1 kB")

    await page.reload()
    await expect(in_draft(page)).to_contain_text(
        ["image.png", "terms.pdf", "scan.pdf is scanned", "wrong.txt"]
    )
    await expect(composer(page)).to_have_value(script.key)
    assert await accessibility_findings(page) == []
    await button(page, "Remove wrong.txt").click()
    await button(page, "Send").click()
    conversation = await opened(page)
    await expect(replies(page)).to_have_text("Seen.")
    await expect(in_draft(page)).to_have_count(0)
    assert len(images_in(script.requests[0])) == 1 and "Refunds" in script.requests[0].prompt
    async with page.expect_download() as download:
        await questions(page).get_by_role("link", name="terms.pdf").click()
    assert (await download.value).suggested_filename == "terms.pdf"
    await button(page, "image.png").click()
    await expect(page.get_by_role("link", name="Download")).to_be_visible()
    await page.keyboard.press("Escape")
    assert await accessibility_findings(page) == []

    await questions(page).hover()
    await button(page, "Edit").click()
    await button(page, "Remove terms.pdf").click()
    await button(page, "Send edit").click()
    await script.request(1)
    assert [each["name"] for each in attached(await user.at_rest(conversation))[0]] == ["image.png"]


async def test_a_slow_lost_or_oversized_upload_says_so_and_the_draft_stays(visit, user, tmp_path):
    page, arrive = await visit(user), asyncio.Event()

    async def held_back(route):
        await arrive.wait()
        await route.continue_()

    await page.route("**/api/files?name=slow*", held_back)
    await composer(page).fill("Look")
    await choose_file(page, "slow.txt", b"Slow words")
    await expect(page.get_by_role("progressbar", name="Uploading slow.txt")).to_be_attached()
    await composer(page).press("Enter")
    await expect(page.get_by_text("A file is still uploading").first).to_be_visible()
    await page.reload()
    await expect(in_draft(page)).to_contain_text("The upload did not finish")
    arrive.set()

    with (tmp_path / "huge.txt").open("wb") as huge:
        huge.truncate(51 * 2**20)
    await page.locator(".composer [type=file]").set_input_files(tmp_path / "huge.txt")
    await expect(in_draft(page).last).to_contain_text("limit of 50 MiB")
    await expect(composer(page)).to_have_value("Look")
    assert (await user.history())["items"] == []


async def test_images_load_without_moving_the_text_also_from_tools_and_in_a_share(visit, site, user, model):
    site.add_tools(CHART)
    script = model.script([Call("chart")], "Drawn.", in_system=True)
    agent = publish(site, {"a": llm(script, tools=["chart"])})
    conversation = await user.start(
        "", agent, attachments=[await uploaded(user, "me.jpg", photo(size=(900, 1600)))]
    )
    await user.at_rest(conversation)
    page, arrive = await visit(user, viewport={"width": 390, "height": 900}), asyncio.Event()

    async def held_back(route):
        await arrive.wait()
        await route.continue_()

    await page.route("**/api/files/*", held_back)
    await page.goto(f"/c/{conversation}", wait_until="domcontentloaded")
    await expect(page.get_by_role("link", name="table.csv")).to_be_visible()
    before = await replies(page).bounding_box()
    arrive.set()
    loaded = "[...document.querySelectorAll('.picture img')].filter((each) => each.naturalWidth).length"
    await until_true(page, f"{loaded} === 2")
    assert await replies(page).bounding_box() == before
    for name in ("me.jpg", "chart.png"):
        box = await button(page, name).bounding_box()
        assert 0 <= box["x"] < box["x"] + box["width"] <= 390

    reader = await visit(site.person(), (await user.do(conversation, "shares", {}))["url"])
    await until_true(reader, f"{loaded} === 1")


async def test_a_refusal_is_in_sight_however_many_files_come_before_it(visit, user):
    page = await visit(user, viewport={"width": 390, "height": 700})
    notes = {f"The notes of the meeting in week {week}.txt": b"Leeks, week %d" % week for week in range(6)}
    await expect(composer(page)).to_be_focused()
    await hand_over(composer(page), "drop", notes | {"song.mp3": b"ID3\0\0\0\1\2"})
    refusal = in_draft(page).get_by_role("alert")
    await expect(refusal).to_contain_text("song.mp3")
    await expect(refusal).to_be_in_viewport(ratio=0.95)
