"""Citations, and the console's page of collections."""

from playwright.async_api import expect

from tests.knowledge.documents import PICTURE, pdf
from tests.knowledge.folders import HANDBOOK, answering_from, fill, sync
from tests.pages.console import MARKUP, confirm, lines, link
from tests.pages.driving import accessibility_findings, answered, button, card, replies
from tests.support.model_server import Raw, chunk, url_citation
from tests.support.server import unique


async def test_a_citation_opens_the_passage_that_the_model_saw(visit, site, user, model, tmp_path):
    name, agent = answering_from(site, tmp_path, HANDBOOK | {"leave.md": f"Holiday {MARKUP}"})
    pages = Raw(
        chunk({"annotations": [url_citation(f"https://example.org/{at}", MARKUP) for at in range(2)]})
    )
    script = model.script(["In two weeks [1], and not [42].\n\n[1]: https://example.org/elsewhere", pages])
    chat = await answered(user, f"When is a refund paid? {script.key}", agent)
    sync(site, name, fill(tmp_path, {"policies/returns.pdf": pdf("No refunds.")}))
    page = await visit(user, f"/c/{chat}")

    await button(replies(page), "[1]").click()

    source = page.get_by_role("dialog", name="Source")
    await expect(source).to_contain_text("[1] policies/returns.pdf, page 2")
    await expect(source).to_contain_text("A refund is paid within 14 days.")
    assert not await accessibility_findings(page)
    await page.keyboard.press("Escape")
    await expect(replies(page)).to_contain_text("not [42]")
    await expect(replies(page).locator(".citation")).to_have_count(1)
    await expect(replies(page).get_by_role("link", name=MARKUP)).to_have_count(2)
    await card(page, "Searched documents").locator("summary").click()
    await expect(card(page, "Searched documents")).to_contain_text("4 passages")
    await expect(card(page, "Searched documents")).not_to_contain_text("Holiday")

    await page.close()
    page = await visit(site.person(operator=True), f"/operator/c/{chat}")
    await card(page, "Searched documents").locator("summary").click()
    await expect(card(page, "Searched documents")).to_contain_text(MARKUP)


async def test_an_operator_uploads_reads_searches_and_removes(visit, site, tmp_path):
    name, files = (
        unique("uploads"),
        {"a & b.pdf": pdf("Cover", "Refunds take a week."), "scan.pdf": pdf(PICTURE)},
    )
    page = await visit(site.person(operator=True), "/operator/knowledge")
    await button(page, "Upload documents").click()
    await page.get_by_label("Collection", exact=True).press_sequentially(name)
    await page.get_by_label("Files").set_input_files([fill(tmp_path, files) / each for each in files])

    await expect(page.get_by_role("dialog")).to_contain_text("scan.pdf is scanned")
    await expect(page.get_by_role("dialog")).to_contain_text(f"Added 1 of 2 to {name}.")
    await page.keyboard.press("Escape")
    await link(page, name).click()
    passages = page.get_by_role("dialog", name="Passages").get_by_role("figure")
    await button(lines(page, "Documents", "a & b.pdf"), "Read").click()
    await expect(passages).to_contain_text(["Cover", "Refunds take a week."])
    await page.keyboard.press("Escape")
    assert not await accessibility_findings(page)
    await page.get_by_label("Question").fill("refund")
    await page.keyboard.press("Enter")
    await expect(passages.first).to_contain_text("a & b.pdf, page 2")
    await page.keyboard.press("Escape")

    await button(lines(page, "Documents"), "Remove").click()
    await confirm(page, "Remove document")
    await expect(lines(page, "Documents")).to_have_count(0)
    await button(lines(page, "Collections", name), "Remove").click()
    await confirm(page, "Remove collection")
    await expect(link(page, name)).to_have_count(0)
