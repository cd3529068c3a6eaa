"""A steady mix of work for 20 minutes, during which memory, tasks and file handles must stay flat."""

import argparse
import asyncio
import random
import time
from collections import Counter

import psutil
from playwright.async_api import Browser, async_playwright

import inlay
from benchmarks.harness import inlay_server, memory_mb, report
from benchmarks.library import Prose
from benchmarks.paced_model import order, paced_model
from benchmarks.task_count import TaskCount
from tests.pages.driving import launch_chromium
from tests.support.agents import llm, publish
from tests.support.person import Person
from tests.support.server import Server

USERS = 8
SAMPLES = 10


async def converse(client: inlay.Client, asking: str, prose: Prose, chance: random.Random) -> int:
    """One conversation's life. Returns its number of turns."""
    chat = client.agent("assistant").chat()
    assert (await chat.send(f"{order(50, 50)} {prose.message()}")).type == "result"
    async for event in chat.stream(order(500, 50)):
        if isinstance(event, inlay.TextDelta):
            break
    assert (await chat.send(prose.message(), interrupt=True)).type == "result"
    fork = await chat.edit(1, prose.message())
    assert (await fork.wait()).type == "result"
    await client.search(prose.words[chance.randrange(100)])
    await chat.export("markdown")
    parked = client.agent(asking).chat()
    assert (await parked.send("Go.")).type == "waiting"
    async with client.flow() as flow:
        assert (await flow.call("assistant", prose.message())).reply.type == "result"
    await chance.choice([chat, fork, parked]).delete()
    return 6


async def visit(browser: Browser, server: Server, person: Person) -> None:
    async with await browser.new_context() as context:
        page = await context.new_page()
        await page.goto(await asyncio.to_thread(server.link, person.name))
        await page.get_by_role("textbox", name="Message").fill(order(100, 50))
        await page.get_by_role("button", name="Send", exact=True).click()
        await page.get_by_text("the quick brown fox").first.wait_for()


async def soak(server: Server, browser: Browser, minutes: float) -> None:
    assert server.process
    process, tasks, prose, done = (
        psutil.Process(server.process.pid),
        TaskCount(server),
        Prose(),
        Counter[str](),
    )
    nodes = {"ask": {"type": "tool", "tool": "question", "next": "reply"}, "reply": llm()}
    asking = publish(server, nodes, client_tools={"question": {}})
    people = [server.person() for _ in range(USERS)]

    async def program(person: Person, until: float) -> None:
        async with inlay.Client(server.url, token=person.token) as client:
            while time.monotonic() < until:
                turns = await converse(client, asking, prose, random.Random(done["turns"]))
                done["turns"] += turns

    async def visitor(until: float) -> None:
        while time.monotonic() < until:
            await visit(browser, server, people[0])
            done["pages"] += 1
            await asyncio.sleep(5)

    for sample in range(1, SAMPLES + 1):
        until = time.monotonic() + minutes * 60 / SAMPLES
        await asyncio.gather(visitor(until), *(program(person, until) for person in people))
        await asyncio.sleep(3)
        report(
            f"minute {minutes * sample / SAMPLES:g}: {done['turns']:,} turns, {done['pages']} page visits",
            f"{memory_mb(process.pid):.0f} MB, {await tasks.now()} tasks, "
            f"{process.num_fds()} file handles, {process.num_threads()} threads",
        )


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=20)
    parser.add_argument("--database", default="sqlite")
    options = parser.parse_args()
    with paced_model() as model, inlay_server(model.toml(), options.database, pages=True) as server:
        async with async_playwright() as playwright:
            try:
                await soak(server, await launch_chromium(playwright), options.minutes)
            finally:
                errors = [line for line in server.output.splitlines() if '"level": "error"' in line]
                report("errors in the server's log", "\n".join([str(len(errors)), *errors[:5]]))


if __name__ == "__main__":
    asyncio.run(main())
