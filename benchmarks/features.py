"""Files, branches, shares, knowledge, ratings, other protocols and replay, through each of their interfaces.

python -m benchmarks.features [--database postgresql]

It prints one Markdown table of milliseconds, for a small and a large input.
"""

import argparse
import asyncio
import itertools
import json
import statistics
import time
import uuid
from collections import defaultdict
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import httpx
from playwright.async_api import Page, async_playwright

import inlay
from benchmarks.harness import inlay_server
from benchmarks.library import Prose
from benchmarks.paced_model import order, paced_model, reply_of
from benchmarks.page import STOPWATCH, after
from inlay_ui.build import ensure_built
from tests.files.attaching import photo
from tests.pages.driving import button, composer, import_messages, launch_chromium, questions
from tests.support.databases import DATABASES
from tests.support.person import Person, of_kind
from tests.support.server import Server

INTERFACES = API, CLIENT, COMMAND, PAGE = "API", "Python client", "Command", "Page"
REPEATS = 3
MESSAGES = (20, 10_000)
IN_CHATS = "20 / 10,000 messages"
ASK = order(3)
ANSWER = "the quick brown "
NODES = {"reply": {"type": "llm", "next": "wait"}, "wait": {"type": "user_turn", "next": "reply"}}
ASSISTANT = json.dumps({"id": "assistant", "entry": "reply", "nodes": NODES})


@dataclass
class Long:
    """A conversation, and the rows of its last turn."""

    chat: inlay.Chat
    id: str
    asked: int
    answer: int


class Bench:
    def __init__(self, server: Server, person: Person, http: httpx.AsyncClient, client: inlay.Client) -> None:
        self.server, self.person, self.http, self.client = server, person, http, client
        self.prose = Prose()
        self.cells: dict[str, dict[str, str]] = defaultdict(dict)

    async def time(
        self, feature: str, interface: str, inputs: Sequence[Any], act: Callable[[Any], Awaitable[Any]]
    ) -> None:
        """A command runs once. All else is warmed up first, and the page gives its own times."""
        medians = []
        for each in inputs:
            times = []
            for _ in range(1 if interface == COMMAND else 1 + REPEATS):
                began = time.perf_counter()
                result = await act(each)
                times.append(result if interface == PAGE else (time.perf_counter() - began) * 1000)
            medians.append(statistics.median(times[-REPEATS:]))
        self.cells[feature][interface] = " / ".join(f"{each:,.0f}" for each in medians)

    async def call(self, method: str, path: str, body: Any = None, **options: Any) -> Any:
        response = await self.http.request(method, path, json=body, **options)
        assert response.is_success, response.text
        return response.json() if response.content else None

    async def command(self, *arguments: object) -> str:
        return (await asyncio.to_thread(self.server.cli, *arguments)).stdout

    async def answered(self, agent: str, **fields: Any) -> None:
        made = await self.call("POST", "/api/conversations", {"agent": agent, "text": ASK, **fields})
        async with self.http.stream("GET", f"/api/conversations/{made['id']}/events") as events:
            async for line in events.aiter_lines():
                if '"kind":"turn"' in line:
                    assert '"type":"result"' in line, line
                    return
        raise AssertionError("The stream ended before the turn.")

    def text(self, size: int) -> bytes:
        return "\n\n".join(self.prose.message() for _ in range(size // 400)).encode()

    async def long(self, count: int) -> Long:
        conversation = await import_messages(self.person, count - 2, text=lambda _: self.prose.message())
        snapshot = await self.person.chat(conversation, ASK)
        asked, answer = (of_kind(snapshot, kind)[-1]["seq"] for kind in ("user", "assistant"))
        return Long(await self.client.agent("assistant").resume(conversation), conversation, asked, answer)


async def said(reply: Awaitable[Any]) -> None:
    assert (await reply).text == ANSWER


async def attachments(bench: Bench, page: Page) -> None:
    file = bench.server.home / "attached"

    def fresh(data: bytes) -> Path:
        """Equal files are stored and indexed only once."""
        file.write_bytes(data + uuid.uuid4().hex.encode())
        return file

    async def by_api(data: bytes) -> None:
        made = await bench.call("POST", "/api/files?name=attached", content=fresh(data).read_bytes())
        await bench.answered("assistant", attachments=[made["id"]])

    async def by_client(data: bytes) -> None:
        await said(bench.client.agent("assistant").chat().send(ASK, attachments=[fresh(data)]))

    async def by_page(data: bytes) -> float:
        await page.goto("/#sidebar")
        await page.evaluate("sidebar")
        await composer(page).fill(ASK)
        began = await page.evaluate("performance.now()")
        await page.locator(".composer [type=file]").set_input_files(fresh(data))
        await page.evaluate("when(() => document.querySelector('[aria-label=\"Files to send\"] li'))")
        await page.evaluate("when(() => !document.querySelector('.composer progress'))")
        await composer(page).press("Enter")
        return await page.evaluate(f"shown('.markdown', '{ANSWER.strip()}')") - began

    texts, photos = [bench.text(2000), bench.text(2_000_000)], [photo(), photo(size=(4032, 3024))]
    for what, files in (("text of 2 KB / 2 MB", texts), ("a photo of 0.1 / 12 megapixels", photos)):
        for interface, act in ((API, by_api), (CLIENT, by_client)):
            await bench.time(f"Attach {what}, until the answer", interface, files, act)
    await bench.time("Attach a photo of 0.1 / 12 megapixels, until the answer", PAGE, photos, by_page)


async def ratings_and_requests(bench: Bench, chats: list[Long]) -> None:
    client, rate, read = bench.client, f"Rate a reply, {IN_CHATS}", f"The exact request, {IN_CHATS}"

    def put(long: Long) -> Awaitable[Any]:
        return bench.call("PUT", f"/api/conversations/{long.id}/ratings/{long.answer}", {"thumb": "up"})

    def get(long: Long) -> Awaitable[Any]:
        return bench.call("GET", f"/api/operator/conversations/{long.id}/requests/{long.answer}")

    await bench.time(rate, API, chats, put)
    await bench.time(rate, CLIENT, chats, lambda long: client.ratings.rate(long.id, long.answer, "up"))
    await bench.time(read, API, chats, get)
    await bench.time(read, CLIENT, chats, lambda long: client.sent_request(long.id, long.answer))


async def replay(bench: Bench, chats: list[Long]) -> None:
    (file := bench.server.home / "assistant.yaml").write_text(ASSISTANT)

    async def by_client(long: Long) -> None:
        report = await bench.client.replays.run(ASSISTANT, conversations=[long.id], last=1)
        assert [each.verdict for each in report.turns] == ["same"], report

    async def by_command(long: Long) -> None:
        assert "1 same" in await bench.command("replay", file, "--conversation", long.id, "--last", 1)

    await bench.time(f"Replay the last turn, {IN_CHATS}", CLIENT, chats, by_client)
    await bench.time(f"Replay the last turn, {IN_CHATS}", COMMAND, chats, by_command)


async def shares(bench: Bench, chats: list[Long], page: Page) -> None:
    links, opening = bench.client.shares, f"Open a share, {IN_CHATS}"

    async def by_page(share: str) -> float:
        await page.goto(f"/s/{share}", wait_until="commit")
        return await page.evaluate("when(() => document.querySelector('.markdown'))")

    def by_api(long: Long) -> Awaitable[Any]:
        return bench.call("POST", f"/api/conversations/{long.id}/shares", {})

    await bench.time(f"Share, {IN_CHATS}", API, chats, by_api)
    await bench.time(f"Share, {IN_CHATS}", CLIENT, chats, lambda long: links.create(long.id))
    made = [(await links.create(long.id)).id for long in chats]
    await bench.time(opening, API, made, lambda share: bench.call("GET", f"/api/shares/{share}"))
    await bench.time(opening, PAGE, made, by_page)
    await bench.time(f"Read all of a share, {IN_CHATS}", CLIENT, made, links.read)


async def branches(bench: Bench, chats: list[Long], page: Page) -> None:
    """`benchmarks.branches` has the API."""
    edit, switch = f"Edit the last message, until the answer, {IN_CHATS}", f"Switch branch, {IN_CHATS}"

    async def switch_by_client(long: Long) -> None:
        place = long.chat.snapshot.branches[-1]
        await long.chat.show_branch(place.siblings[-1] if place.seq == long.asked else long.asked)

    async def go_to(long: Long) -> None:
        if long.id not in page.url:
            await page.goto(f"/c/{long.id}")

    async def edit_by_page(long: Long) -> float:
        await go_to(long)
        await button(questions(page).last, "Edit").click()
        tokens = next(longer)
        await page.get_by_role("textbox", name="Edited text").fill(order(tokens))
        took = await after(
            page, page.keyboard.press("Enter"), f"shown('.markdown', '{reply_of(tokens).strip()}')"
        )
        await button(page, "Send").wait_for()
        return took

    async def switch_by_page(long: Long) -> float:
        await go_to(long)
        arrows = page.get_by_role("group", name="Branches").last
        label = "[...document.querySelectorAll('[aria-label=Branches]')].at(-1)?.textContent"
        changed = f"when(() => {label} != {await arrows.text_content()!r})"
        return await after(page, button(arrows, "Previous branch").click(), changed)

    longer = itertools.count(4)  # So that no earlier reply passes for the new one.
    await bench.time(edit, CLIENT, chats, lambda long: said(long.chat.branch(long.asked, ASK)))
    await bench.time(switch, CLIENT, chats, switch_by_client)
    await bench.time(edit, PAGE, chats, edit_by_page)
    await bench.time(switch, PAGE, chats, switch_by_page)


async def knowledge(bench: Bench) -> None:
    """`benchmarks.knowledge` has searching, embedding and a sync that finds no change."""
    names, asking = ["few", "many"], "Answer from 3 / 300 documents"
    for name, count in zip(names, (3, 300), strict=True):
        (folder := bench.server.home / name).mkdir()
        for number in range(count):
            (folder / f"{number}.md").write_bytes(bench.text(10_000))

    def sync(name: str) -> Awaitable[str]:
        return bench.command("knowledge", "sync", name, bench.server.home / name)

    await bench.time("Sync 3 / 300 documents of 10 KB", COMMAND, names, sync)
    for name in names:
        nodes = {
            "reply": {"type": "llm", "knowledge": [name], "prompt": f"the {bench.prose.words[50]} {ASK}"}
        }
        bench.server.publish(json.dumps({"id": name, "entry": "reply", "nodes": nodes}))
    await bench.time(asking, API, names, bench.answered)
    await bench.time(asking, CLIENT, names, lambda name: said(bench.client.agent(name).chat().send(ASK)))


async def protocols(bench: Bench, chats: list[Long]) -> None:
    """`benchmarks.protocols` has streaming, and going on with a Chat Completions chat."""

    def history(count: int) -> list[dict[str, str]]:
        earlier = [{"role": role, "content": bench.prose.message()} for role in ("user", "assistant") * count]
        return [*earlier[:count], {"role": "user", "content": ASK}]

    async def complete(messages: list[Any]) -> None:
        body = {"model": "assistant", "messages": messages, "user": uuid.uuid4().hex}
        answer = await bench.call("POST", "/v1/chat/completions", body)
        assert answer["choices"][0]["message"]["content"] == ANSWER

    async def respond(last: dict[str, Any]) -> None:
        answer = await bench.call("POST", "/v1/responses", {"model": "assistant", **last})
        assert answer["status"] == "completed"
        last.update(input=ASK, previous_response_id=answer["id"])

    async def send(long: Long) -> None:
        message = {"id": uuid.uuid4().hex, "role": "user", "parts": [{"type": "text", "text": ASK}]}
        response = await bench.http.post("/api/ai-sdk/assistant", json={"id": long.id, "messages": [message]})
        assert '"finishReason":"stop"' in response.text, response.text

    def load(long: Long) -> Awaitable[Any]:
        return bench.call("GET", f"/api/ai-sdk/assistant/{long.id}/messages")

    histories = [history(20), history(2000)]
    await bench.time("`/v1` chat that brings 20 / 2,000 new messages", API, histories, complete)
    first = [{"input": each} for each in histories]
    await bench.time("`/v1` response that follows 20 / 2,000 messages", API, first, respond)
    await bench.time(f"AI SDK send, {IN_CHATS}", API, chats, send)
    await bench.time(f"AI SDK stored messages, {IN_CHATS}", API, chats, load)


async def measure(server: Server) -> dict[str, dict[str, str]]:
    person = server.person(operator=True)
    async with (
        person.http() as http,
        inlay.Client(server.url, token=person.token) as client,
        async_playwright() as playwright,
    ):
        page = await (await launch_chromium(playwright)).new_page(base_url=server.url)
        await page.add_init_script(STOPWATCH)
        await page.request.post(server.link(person.name), max_redirects=0)
        bench = Bench(server, person, http, client)
        chats = [await bench.long(count) for count in MESSAGES]
        await attachments(bench, page)
        await ratings_and_requests(bench, chats)
        await replay(bench, chats)
        await shares(bench, chats, page)
        await branches(bench, chats, page)
        await page.close()
        await knowledge(bench)
        await protocols(bench, chats)
    return bench.cells


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--database", choices=DATABASES, default="sqlite")
    database = parser.parse_args().database
    ensure_built()
    with paced_model() as model:
        toml = model.toml().replace("1000000", "128000") + "[embeddings]\nenabled = false"
        with inlay_server(toml, database, pages=True) as server:
            cells = asyncio.run(measure(server))
    print(f"| Small / large, ms | {' | '.join(INTERFACES)} |\n| --- |{' --: |' * len(INTERFACES)}")
    for feature, row in cells.items():
        print(f"| {feature} | {' | '.join(row.get(each, '') for each in INTERFACES)} |")


if __name__ == "__main__":
    main()
