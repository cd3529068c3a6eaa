"""Scrolling, paging, and how text is drawn."""

import re

from playwright.async_api import expect

from tests.pages.driving import (
    answered,
    button,
    entry,
    history,
    import_messages,
    questions,
    replies,
    say,
    transcript,
)
from tests.support.model_server import Gate

HOSTILE = """<script>window.ran = true</script>

<img src="/seen-raw" onerror="window.ran = true">
<iframe srcdoc="<script>parent.ran = true</script>"></iframe>

![a chart](SITE/seen-image) [one](javascript:alert(1)) [two](JaVaScRiPt&colon;alert(1)) <data:text/html,three>
[four](/signout) [five][ref] and [safe](SITE/docs), for $5 and $10.

[ref]: vbscript:msgbox

```html"><b>
<b onmouseover="window.ran = true">bold</b>
```

```html
</code><img src="/seen-code">
```
"""
RICH = """# Title\r
\r
Some **bold**, *slanted*, ~~struck~~ and `coded` text
on two lines, with a [late link][note].

3. three
4. four
   - nested

     ```python
     def nested():

         return "code"
     ```

> quoted
>
> twice

| Left | Right |
| :-- | --: |
| a \\| b | **2** |

Underlined
---

[note]: https://example.org/note
"""
# In the page itself, because each of Playwright's look-ups would walk every row.
NOTE_FIRST_ROWS = """new MutationObserver(() => {
  const box = document.querySelector(".scroller:has(article)");
  if (box) window.firstRowsFilledIt ??= box.scrollHeight > box.clientHeight;
}).observe(document, { childList: true, subtree: true })"""
PAGE_TO_THE_START = """async () => {
  let presses = 0;
  for (let button; (button = document.querySelector(".earlier button")); presses++) {
    const top = document.querySelector("article");
    button.click();
    while (document.querySelector("article") === top) await new Promise(requestAnimationFrame);
  }
  return { presses, seqs: [...document.querySelectorAll("article")].map((each) => +each.dataset.seq) };
}"""


def messages(page):
    return transcript(page).locator("article")


async def top_of(locator):
    return (await locator.bounding_box())["y"]


async def painted(page):
    await page.evaluate("new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))")


async def test_loading_earlier_never_moves_the_row_being_read(visit, user):
    conversation = await import_messages(
        user, 1130, text=lambda seq: f"Message {seq}.\n\n" + "word " * (seq % 90)
    )
    page = await visit(user, f"/c/{conversation}")
    await expect(page.get_by_text("Message 1130.")).to_be_in_viewport()
    # One request is lost while the socket stays, which then has no news that would end the notice.
    await page.route(re.compile("before_seq=731"), lambda route: route.abort(), times=1)
    for first in range(931, 0, -200):
        await button(page, "Load earlier").scroll_into_view_if_needed()
        await expect(messages(page)).to_have_count(1131 - first)
        reading = page.get_by_text(f"Message {first}.")
        await painted(page)
        before = await top_of(reading)
        await button(page, "Load earlier").click()
        await expect(messages(page)).to_have_count(min(1331 - first, 1130))
        await painted(page)
        assert abs(await top_of(reading) - before) < 2
    await expect(button(page, "Load earlier")).to_have_count(0)
    assert await page.get_by_text("Reconnecting").count() == 0
    seqs = await messages(page).evaluate_all("all => all.map(each => Number(each.dataset.seq))")
    assert seqs == list(range(1, 1131))


async def test_ten_thousand_messages_can_be_paged_back_to_the_first(visit, user):
    await import_messages(user, 10_000)
    page = await visit(user)
    await entry(page, "Long").get_by_role("link").click()
    await expect(button(page, "Load earlier")).to_be_attached()
    assert await page.evaluate(PAGE_TO_THE_START) == {"presses": 49, "seqs": list(range(1, 10_001))}


async def test_a_conversation_is_fetched_once_and_shown_without_waiting_for_any_socket(visit, user):
    conversation = await import_messages(user, 300)
    page = await visit(user, "/favicon.svg")
    requested = []
    page.on("request", lambda request: requested.append(request.url))
    await page.route_web_socket(re.compile(""), lambda socket: None)
    await page.set_viewport_size({"width": 1200, "height": 2000})
    await page.add_init_script(NOTE_FIRST_ROWS)
    await page.goto(f"/c/{conversation}")
    await expect(page.get_by_text("Message 300.")).to_be_in_viewport()
    assert await page.evaluate("firstRowsFilledIt"), "the rest would push them down"
    assert len([url for url in requested if re.search(rf"/api/conversations/{conversation}(?!/)", url)]) == 1

    [entry_script] = [url for url in requested if "entry.client" in url]
    script = await user.request("GET", entry_script)
    assert script.headers["content-encoding"] == "gzip"
    assert "immutable" in script.headers["cache-control"]


async def test_the_view_follows_new_text_only_while_it_is_at_the_end(visit, user, model):
    def lines(name):
        return "".join(f"{name} {number}.\n\n" for number in range(60))

    gates = [Gate(), Gate(), Gate()]
    script = model.script([lines("A"), gates[0], lines("B"), gates[1], lines("C"), gates[2], lines("D")])
    page = await visit(user, f"/c/{await user.start(script.key)}")
    await expect(page.get_by_text("A 59.")).to_be_in_viewport()
    gates[0].release()
    await expect(page.get_by_text("B 59.")).to_be_in_viewport()

    await page.get_by_text("B 5.").scroll_into_view_if_needed()
    await expect(button(page, "Jump to newest")).to_be_visible()
    before = await top_of(page.get_by_text("B 5."))
    gates[1].release()
    await expect(page.get_by_text("C 59.")).to_be_attached()
    await painted(page)
    assert await top_of(page.get_by_text("B 5.")) == before

    await button(page, "Jump to newest").click()
    gates[2].release()
    await expect(page.get_by_text("D 59.")).to_be_in_viewport()
    await expect(button(page, "Jump to newest")).to_have_count(0)


async def test_a_search_hit_opens_at_its_row_and_pages_both_ways(visit, user):
    await import_messages(user, 900, text=lambda seq: f"Message {seq}." + " Crème brûlée" * (seq == 450))
    await answered(user, "Something else")
    page = await visit(user)
    await page.get_by_role("searchbox").fill("brulee CRÈME")
    await expect(history(page).get_by_role("listitem")).to_have_count(1)
    await expect(entry(page, "Long").locator("mark")).to_have_text(["Crème", "brûlée"])
    await entry(page, "Long").get_by_role("link").click()
    await expect(transcript(page).get_by_text("Message 450.")).to_be_in_viewport()
    await expect(messages(page)).to_have_count(200)
    await expect(page.get_by_role("searchbox")).to_have_value("brulee CRÈME")

    await button(page, "Load earlier").click()
    await expect(messages(page)).to_have_count(400)
    await button(page, "Load later").click()
    await expect(messages(page)).to_have_count(600)
    await expect(page.get_by_text("Message 550.")).to_be_in_viewport()
    await button(page, "Jump to newest").click()
    await expect(page.get_by_text("Message 900.")).to_be_in_viewport()
    await expect(button(page, "Load later")).to_have_count(0)


async def test_an_old_window_takes_no_live_rows_until_it_has_caught_up(visit, user, model):
    gate = Gate()
    script = model.script(["Live ", gate, "again"])
    conversation = await import_messages(user, 260)
    page = await visit(user, f"/c/{conversation}?at=10")
    await expect(page.get_by_text("Message 10.")).to_be_in_viewport()
    await user.send(conversation, script.key)
    await expect(button(page, "Stop")).to_be_visible()
    await expect(messages(page)).to_have_count(109)

    await button(page, "Load later").click()
    await expect(replies(page).last).to_have_text("Live")
    gate.release()
    await expect(replies(page).last).to_have_text("Live again")

    await page.reload()
    await say(page, "Sent from the past")
    await expect(page.get_by_text("echo: Sent from the past")).to_be_in_viewport()


async def test_hostile_text_runs_nothing_and_loads_nothing(visit, site, user, model):
    hostile = HOSTILE.replace("SITE", site.url)
    script = model.script(hostile)
    conversation = await answered(user, f"{hostile} {script.key}")
    # Without the policy, which would hide a flaw in the drawing itself.
    page = await visit(user, bypass_csp=True)
    requested = []
    page.on("request", lambda request: requested.append(request.url))
    await page.get_by_role("searchbox").fill("onerror")
    await expect(history(page).locator("mark").first).to_be_visible()
    await page.goto(f"/c/{conversation}")
    await expect(replies(page).locator(".hljs-tag").first).to_be_visible()

    await expect(questions(page)).to_contain_text(hostile)
    for text in ("<script>window.ran = true</script>", "for $5 and $10", '</code><img src="/seen-code">'):
        await expect(replies(page)).to_contain_text(text)
    await expect(history(page)).to_contain_text("<script>")
    for region in (transcript(page), history(page)):
        await expect(region.locator("img, script, iframe, b")).to_have_count(0)
    links = await transcript(page).get_by_role("link").evaluate_all("all => all.map(each => each.href)")
    assert links == [f"{site.url}/seen-image", f"{site.url}/docs"]
    assert await page.evaluate("window.ran") is None
    assert not [url for url in requested if "/seen-" in url]


async def test_markdown_that_was_streamed_ends_up_as_it_is_drawn_on_reopening(visit, user, model):
    gates = [Gate() for _ in range(0, len(RICH), 7)]
    pieces = [step for index, gate in enumerate(gates) for step in (gate, RICH[index * 7 : index * 7 + 7])]
    end = Gate()
    script = model.script([*pieces, end])
    conversation = await user.start(script.key)
    page = await visit(user, f"/c/{conversation}")
    await expect(button(page, "Stop")).to_be_visible()
    async with user.events(conversation) as stream:
        for index, gate in enumerate(gates):
            gate.release()
            await stream.until_shown(RICH[: index * 7 + 7])
    drawn = replies(page).locator(".markdown")
    await expect(drawn.locator("> *")).to_have_count(6)
    await expect(drawn.locator("h2")).to_have_text("Underlined")
    await expect(drawn.locator("ol[start='3'] ul .hljs-keyword")).to_have_text(["def", "return"])
    await expect(drawn.get_by_role("cell")).to_have_text(["a | b", "2"])
    end.release()
    await expect(drawn.get_by_role("link", name="late link")).to_be_visible()
    live = await drawn.inner_html()

    await page.reload()
    await expect(drawn.locator(".hljs-keyword")).to_have_count(2)
    assert await drawn.inner_html() == live


async def test_long_code_scrolls_inside_its_card_and_copies_whole(visit, user, model):
    code = "\n".join(f"value_{number} = '{'wide ' * 40}'" for number in range(900))
    table = "| a | b |\n|---|---|\n" + f"| {'x' * 300} | y |\n" * 50
    reply = f"```python\n{code}\n```\n\n{table}"
    script = model.script([reply[start : start + 4000] for start in range(0, len(reply), 4000)])
    page = await visit(user, permissions=["clipboard-read", "clipboard-write"])
    await say(page, script.key)
    await expect(replies(page).get_by_role("row")).to_have_count(51)

    assert (await replies(page).locator("pre").bounding_box())["height"] < 600
    assert await transcript(page).evaluate("box => box.scrollWidth == box.clientWidth")
    for name, text in (("Copy code", code), ("Copy", reply)):
        await button(replies(page), name).click()
        await expect(button(replies(page), name)).to_have_attribute("data-copied", "")
        assert await page.evaluate("navigator.clipboard.readText()") == text


async def test_a_long_reply_reopens_whole_and_at_its_end(visit, user):
    paragraphs = [f"Paragraph {number}. {'word ' * 20}end" for number in range(300)]
    conversation = await import_messages(
        user, 2, text=lambda seq: "\n\n".join(paragraphs[: 300 if seq == 2 else 1])
    )
    page = await visit(user, f"/c/{conversation}")
    await expect(replies(page).locator("p")).to_have_text(paragraphs)
    await expect(page.get_by_text("Paragraph 299.")).to_be_in_viewport()
