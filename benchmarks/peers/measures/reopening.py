"""Opening an old conversation, through the API and in a browser."""

import asyncio
import os
import shutil
import statistics
from functools import partial

from playwright.async_api import BrowserContext, async_playwright

from benchmarks.harness import median_ms
from benchmarks.peers.driving import dialogue, stored, until_quiet
from benchmarks.peers.figures import Figure, Line
from benchmarks.peers.measures import Measure, Sizes
from benchmarks.peers.product import Fault, Product

NEWEST = 200
PAGE_CAP_S = 30
LAST_WORD = "zygomorphic"
# Peers' pages ask other hosts for fonts. Those requests fail at once, so nothing leaves the machine.
ONLY_LOOPBACK = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
# It looks only at what is added, since searching a large page on every frame would slow that page down.
WATCH_FOR_WORD = """word => window.wordInView = new Promise(resolve => {
  const view = new IntersectionObserver(entries => {
    if (entries.some(entry => entry.isIntersecting)) resolve(performance.now());
  });
  const look = node => {
    if (!node.textContent?.includes(word)) return;
    if (node.nodeType !== Node.TEXT_NODE) node.childNodes.forEach(look);
    else if (node.parentElement) view.observe(node.parentElement);
  };
  new MutationObserver(changes => {
    for (const change of changes)
      (change.type === "characterData" ? [change.target] : change.addedNodes).forEach(look);
  }).observe(document, { childList: true, characterData: true, subtree: true });
})"""


def _api_lines(sizes: Sizes) -> list[Line]:
    return [
        Line(f"Open {sizes.short:,} messages for the first time, API, ms"),
        Line(f"Reopen {sizes.short:,} messages, API, ms", "2× faster", least_ratio=2),
        Line(f"Reopen {sizes.long:,} messages, API, ms", "30× faster", least_ratio=30),
    ]


async def _through_api(product: Product, sizes: Sizes) -> list[Figure]:
    unopened = [await product.create(dialogue(sizes.short)) for _ in range(sizes.rounds * 17)]
    await until_quiet(product)
    figures = [Figure(await median_ms(lambda: product.reopen(unopened.pop()), len(unopened)))]
    for length in (sizes.short, sizes.long):
        messages = dialogue(length)
        conversation = await product.create(messages)
        if (await stored(product, conversation))[-NEWEST:] != messages[-NEWEST:]:
            raise Fault("reopening did not give the newest messages")
        await until_quiet(product)
        reopen = partial(product.reopen, conversation)
        warming_ms = await median_ms(reopen, 3)
        figures.append(Figure(await median_ms(reopen, sizes.rounds * (3 if warming_ms > 100 else 17))))
    return figures


def _page_lines(sizes: Sizes) -> list[Line]:
    return [
        Line(f"Last of {sizes.short:,} messages visible, s", "6× faster", least_ratio=6),
        Line(f"Last of {sizes.long:,} messages visible, s", "12× faster", least_ratio=12),
    ]


async def _visit(product: Product, browser: BrowserContext, url: str) -> float:
    """Seconds from the start of navigation until the last word is in view, by the page's own clock."""
    page = await browser.new_page()
    await until_quiet(product)
    try:
        async with asyncio.timeout(PAGE_CAP_S):
            await page.goto(url, wait_until="commit", timeout=0)
            return await page.evaluate("window.wordInView") / 1000
    finally:
        await page.close()


async def _in_browser(product: Product, sizes: Sizes) -> list[Figure]:
    on_path = filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome")))
    executable = os.environ.get("INLAY_TEST_CHROMIUM") or next(on_path, None)
    figures = []
    async with (
        async_playwright() as playwright,
        # A profile on disk caches as a user's browser does, which a private window does not.
        await playwright.chromium.launch_persistent_context(
            product.home / "browser", executable_path=executable, args=[ONLY_LOOPBACK]
        ) as browser,
    ):
        await browser.add_init_script(f"({WATCH_FOR_WORD})({LAST_WORD!r})")
        for length in (sizes.short, sizes.long):
            messages = dialogue(length)
            messages[-1] += f" {LAST_WORD}"
            url = await product.sign_in(browser, await product.create(messages))
            try:
                # The first visit fills the browser's cache and is not counted.
                _, *times = [await _visit(product, browser, url) for _ in range(1 + sizes.rounds)]
                figures.append(Figure(statistics.median(times)))
            except TimeoutError:
                figures.append(Figure(PAGE_CAP_S, capped=True))
    return figures


REOPEN = Measure(_api_lines, _through_api, interleaved=True)
PAGE = Measure(_page_lines, _in_browser, needs="page")
