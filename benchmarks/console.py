"""The operator's page on a busy server: how soon it opens, and what keeping it open costs the server.

python -m benchmarks.console [--live 500] [--stored 100000] [--rate 10] [--seconds 32] [--database postgresql]
"""

import argparse
import asyncio
import itertools
import random
import statistics
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import psutil
from playwright.async_api import Browser, BrowserContext, Page, async_playwright
from sqlalchemy import insert, select

from benchmarks.harness import cpu_s, inlay_server, median_ms, report
from benchmarks.paced_model import order, paced_model, reply_of
from inlay.store.log.conversation import Transaction
from inlay.store.tables.accounts import users
from inlay.store.tables.conversations import Head, conversations, rows, turns
from tests.pages.driving import launch_chromium
from tests.support.databases import DATABASES
from tests.support.person import Person
from tests.support.server import Server

USERS = 20
FAILED_SHARE = 0.02
STORED_OVER_S = 30 * 86400
OPENINGS = 5
ROUNDS = 4
LIVE_ROW = "table[aria-label='Live turns'] tbody tr"
NOTE_FIRST_ROW = f"""window.shownAt = new Promise((shown) => new MutationObserver((_, observer) => {{
    if (!document.querySelector("{LIVE_ROW}")) return;
    observer.disconnect();
    requestAnimationFrame(() => setTimeout(() => shown(performance.now())));
}}).observe(document, {{ childList: true, subtree: true }})); undefined"""


def store_conversations(server: Server, count: int) -> None:
    """Writes finished one-turn conversations straight to the tables: chatting them would take minutes."""
    chance, now = random.Random(1), time.time()
    blank = Head(id="", user_id=0, agent="assistant", version=1, created_at=0, updated_at=0)
    head = blank.without_key() | {"title": "Stored", "turn": 0, "last_seq": 2}

    def write(transaction: Transaction, numbers: range) -> None:
        connection = transaction.connection
        people = connection.scalars(select(users.c.id)).all()
        heads: list[dict[str, Any]] = []
        for number in numbers:
            at = now - STORED_OVER_S * (1 - number / count)
            status = "failed" if chance.random() < FAILED_SHARE else "paused"
            own = {"id": str(uuid.uuid4()), "user_id": chance.choice(people), "status": status}
            heads.append(head | own | {"created_at": at, "updated_at": at})
        made = connection.execute(insert(conversations).returning(conversations), heads).all()
        said = [
            {"conversation": each.key, "seq": seq, "kind": kind, "created_at": each.created_at}
            for each in made
            for seq, kind in enumerate(("user", "assistant"), 1)
        ]
        connection.execute(insert(rows).values(turn=0, state="done", path="", text=reply_of(84)), said)
        ended = [
            {"conversation": each.key, "user_id": each.user_id, "status": each.status}
            | {
                "started_at": each.created_at - 5,
                "first_token_s": 1,
                "ended_at": each.created_at,
            }
            for each in made
        ]
        spent = {"turn": 0, "agent": "assistant", "closing_seq": 2, "input_tokens": 100, "output_tokens": 84}
        connection.execute(insert(turns).values(spent), ended)

    async def write_all(resources: Any, _operator: Any) -> None:
        for start in range(0, count, 5000):
            batch = range(start, min(count, start + 5000))
            await resources.store.write(lambda transaction, batch=batch: write(transaction, batch), slow=True)

    server.administer(write_all)


async def start_turns(people: list[Person], count: int, rate: int) -> None:
    for person, _ in zip(itertools.cycle(people), range(count), strict=False):
        await person.start(order(rate * 1200, rate))


async def signed_in(browser: Browser, server: Server, operator: Person) -> BrowserContext:
    context = await browser.new_context(base_url=server.url)
    await context.add_init_script(NOTE_FIRST_ROW)
    await context.request.post(await asyncio.to_thread(server.link, operator.name), max_redirects=0)
    return context


async def open_console(context: BrowserContext) -> tuple[Page, float]:
    """The page, and the milliseconds from navigation to a painted list of live turns."""
    page = await context.new_page()
    await page.goto("/operator", wait_until="commit")
    return page, await asyncio.wait_for(page.evaluate("window.shownAt"), 120)


async def time_openings(browser: Browser, server: Server, operator: Person) -> None:
    first, again = [], []
    for _ in range(OPENINGS):
        async with await signed_in(browser, server, operator) as context:
            for times in (first, again):
                page, taken = await open_console(context)
                times.append(taken)
                await page.close()
    report("Navigation to live turns on screen, empty browser cache", f"{statistics.median(first):.0f} ms")
    report("Navigation to live turns on screen, again", f"{statistics.median(again):.0f} ms")


async def core_share(server: Server, seconds: float) -> float:
    began, used = time.monotonic(), cpu_s(server.process.pid)
    await asyncio.sleep(seconds)
    return (cpu_s(server.process.pid) - used) / (time.monotonic() - began)


async def cost_of_page(context: BrowserContext, server: Server, seconds: float) -> tuple[float, float]:
    """The server's share of a core with the page closed, and what the page adds. They take turns."""
    closed, opened = [], []
    for _ in range(ROUNDS):
        closed.append(await core_share(server, seconds / ROUNDS / 2))
        page, _ = await open_console(context)
        opened.append(await core_share(server, seconds / ROUNDS / 2))
        await page.close()
    return statistics.mean(closed), statistics.mean(opened) - statistics.mean(closed)


@contextmanager
def silenced(model: psutil.Process) -> Iterator[None]:
    """With no text arriving, turns start quickly, and the page's cost is not lost in the streams' noise."""
    model.suspend()
    try:
        yield
    finally:
        model.resume()


async def measure(server: Server, model: psutil.Process, options: argparse.Namespace) -> None:
    operator, people = server.person(operator=True), [server.person() for _ in range(USERS)]
    store_conversations(server, options.stored)
    with silenced(model):
        await start_turns(people, options.live, options.rate)
    print(
        f"{options.live} live turns at {options.rate} tokens/s, {options.stored:,} stored conversations",
        flush=True,
    )

    async with async_playwright() as playwright:
        browser = await launch_chromium(playwright)
        await time_openings(browser, server, operator)
        context = await signed_in(browser, server, operator)
        busy, added = await cost_of_page(context, server, options.seconds)
        report("Server CPU, page closed", f"{busy:.1%} of a core")
        report("Added by the open page", f"{added:+.1%} of a core, {added / busy:+.1%} of the server's CPU")
        with silenced(model):
            _, added = await cost_of_page(context, server, options.seconds)
        report(
            "Added by the open page, with the model silent",
            f"{added:+.1%} of a core, {added / busy:+.1%} of the busy server's CPU",
        )

    assert (await operator.ok("GET", "/api/operator/turns?limit=0"))["running"] == options.live
    for path in ("turns?limit=25", "failures", "usage?span=day", "usage?span=month"):
        taken = await median_ms(lambda path=path: operator.ok("GET", f"/api/operator/{path}"), 3)
        report(f"GET /api/operator/{path}", f"{taken:.0f} ms")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--live", type=int, default=500)
    parser.add_argument("--stored", type=int, default=100_000)
    parser.add_argument("--rate", type=int, default=10, help="tokens a second in each live turn")
    parser.add_argument("--seconds", type=float, default=32, help="the length of each CPU measurement")
    parser.add_argument("--database", choices=DATABASES, default="sqlite")
    options = parser.parse_args()
    limits = f"[limits]\nlive_turns_per_user = {options.live}\n"
    with paced_model() as model, inlay_server(limits + model.toml(), options.database, pages=True) as server:
        asyncio.run(measure(server, psutil.Process(model.pid), options))


if __name__ == "__main__":
    main()
