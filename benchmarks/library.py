"""A large library: import beside live replies, history pages, search, deletion and export.

python -m benchmarks.library [--conversations 100000] [--messages 100000] [--database postgres]
"""

import argparse
import asyncio
import itertools
import json
import random
import statistics
import tempfile
import time
from collections.abc import AsyncIterator, Iterable, Iterator
from contextlib import asynccontextmanager
from typing import IO, Any

import psutil

from tests.data.samples import START, chatgpt, messages
from tests.support.databases import fresh_database
from tests.support.model_server import ModelServer, Pace
from tests.support.person import Person
from tests.support.server import Server

ROWS_EACH = 10
MESSAGE_CHARACTERS = 400
LIVE_REPLIES = 5
REPEATS = 15
REVIVED_SHARE = 0.05
"""This share of the conversations was last active at a random later time, as when people return to one."""


class Prose:
    """Text whose words follow Zipf's law, so that `words[0]` is in nearly every message."""

    def __init__(self) -> None:
        self.chance = random.Random(1)
        letters = "etaoinshrdlcumwfgypb"
        made = ("".join(self.chance.choices(letters, k=self.chance.randint(4, 9))) for _ in range(30_000))
        self.words = ["the", "and", "that", *made]
        weights = list(itertools.accumulate(1 / rank for rank in range(1, len(self.words) + 1)))
        self._text = " ".join(self.chance.choices(self.words, cum_weights=weights, k=1_000_000))

    def message(self) -> str:
        start = self._text.index(" ", self.chance.randrange(len(self._text) - 2 * MESSAGE_CHARACTERS))
        return self._text[start + 1 : self._text.index(" ", start + MESSAGE_CHARACTERS)]

    def dialogue(self) -> list[str]:
        return [self.message() for _ in range(ROWS_EACH)]


def file_of(records: Iterable[Any]) -> IO[bytes]:
    file = tempfile.TemporaryFile()  # noqa: SIM115
    file.writelines(json.dumps(each).encode() + b"\n" for each in records)
    return file


async def upload(person: Person, file: IO[bytes]) -> dict[str, Any]:
    async def chunks() -> AsyncIterator[bytes]:
        file.seek(0)
        while chunk := file.read(2**20):
            yield chunk

    with file:
        report = await person.ok("POST", "/api/imports", content=chunks(), timeout=None)
    assert not report["failed"] and not report["error"], report
    return report


@asynccontextmanager
async def measured(server: Server, label: str) -> AsyncIterator[list[str]]:
    """Prints the time, the server's CPU time and memory growth, and whatever the block adds to the list."""
    process, notes = psutil.Process(server.process.pid), []
    before = peak = process.memory_info().rss

    async def watch() -> None:
        nonlocal peak
        while True:
            peak = max(peak, process.memory_info().rss)
            await asyncio.sleep(0.05)

    watcher, cpu, began = asyncio.create_task(watch()), sum(process.cpu_times()[:2]), time.perf_counter()
    yield notes
    watcher.cancel()
    figures = f"{time.perf_counter() - began:.1f} s, CPU {sum(process.cpu_times()[:2]) - cpu:.1f} s"
    print(f"{label}: {figures}, memory +{(peak - before) / 2**20:.0f} MB", *notes, sep=", ", flush=True)


@asynccontextmanager
async def live_replies(person: Person, model: ModelServer) -> AsyncIterator[list[float]]:
    """Streams replies of 50 tokens a second, and gives the waits between their pieces."""
    gaps: list[float] = []

    async def follow(conversation: str, flowing: asyncio.Event) -> None:
        async with person.events(conversation) as stream:
            await stream.until_shown("word")
            flowing.set()
            while (since := time.perf_counter()) and await stream.next():
                gaps.append(time.perf_counter() - since)

    key = model.script([Pace(0.02), *["word "] * 50_000]).key
    replies = {await person.start(key): asyncio.Event() for _ in range(LIVE_REPLIES)}
    followers = [asyncio.create_task(follow(*each)) for each in replies.items()]
    await asyncio.gather(*(each.wait() for each in replies.values()))
    yield gaps
    for conversation, follower in zip(replies, followers, strict=True):
        follower.cancel()
        await person.do(conversation, "cancel")


async def time_imports(server: Server, model: ModelServer, prose: Prose, count: int) -> None:
    numbers = range(count // ROWS_EACH)
    shapes: dict[str, Iterator[Any]] = {
        "ChatGPT's export": (chatgpt(f"chat {number}", *prose.dialogue()) for number in numbers),
        "message lists": ({"messages": messages(*prose.dialogue())} for _ in numbers),
        "one conversation": (message for _ in numbers for message in messages(*prose.dialogue())),
    }
    for shape, records in shapes.items():
        file, person = file_of(records), server.person()
        label = f"import {count:,} messages, {shape} ({file.tell() / 2**20:.0f} MB)"
        async with live_replies(person, model) as gaps, measured(server, label) as notes:
            assert (await upload(person, file))["messages"] == count
            median, longest = statistics.median(gaps) * 1000, max(gaps) * 1000
            notes.append(f"live text every {median:.0f} ms, longest wait {longest:.0f} ms")


async def fill(person: Person, prose: Prose, count: int) -> None:
    def conversation(number: int) -> dict[str, Any]:
        texts = prose.dialogue()
        texts[-1] += {count // 7: " zygomorphic", count // 3: " 我们明天去北京看猫"}.get(number, "")
        active = prose.chance.uniform(number, count) if prose.chance.random() < REVIVED_SHARE else number
        return {"id": number, "updated_at": START + 60 * active, "messages": messages(*texts)}

    for first in range(0, count, 20_000):
        await upload(person, file_of(map(conversation, range(first, min(first + 20_000, count)))))


async def time_reads(person: Person, prose: Prose, count: int) -> None:
    words = prose.words
    reads: dict[str, dict[str, Any]] = {
        "history, first page": {},
        "history, 50th page": {"offset": min(4900, count // 2)},
        "search, absent word": {"q": "xylophone"},
        "search, one match": {"q": "zygomorphic"},
        "search, Chinese character": {"q": "猫"},
        **{f"search, word of rank {rank + 1:,}": {"q": words[rank]} for rank in (0, 100, 1000, 5000, 20_000)},
        "search, three common words": {"q": "the and that"},
        "search, a rare and a common word": {"q": "zygomorphic the"},
        "search, prefix": {"q": words[50][:3]},
        "search, pasted message": {"q": prose.message()},
    }
    async with person.http() as http:
        for label, params in reads.items():
            times = []
            for _ in range(REPEATS):
                began = time.perf_counter()
                response = await http.get("/api/conversations", params=params)
                times.append((time.perf_counter() - began) * 1000)
            found = len(response.raise_for_status().json()["items"])
            print(f"{label}: median {statistics.median(times):.1f} ms, {found} shown", flush=True)


async def time_leaving(server: Server, person: Person) -> None:
    [conversation] = (await person.history(q="zygomorphic"))["items"]
    async with measured(server, "delete one conversation"):
        await person.ok("DELETE", f"/api/conversations/{conversation['id']}")
    for form in ("json", "markdown"):
        async with (
            measured(server, f"export as {form}") as notes,
            person.http() as http,
            http.stream("GET", "/api/export", params={"format": form}) as response,
        ):
            size = sum([len(chunk) async for chunk in response.raise_for_status().aiter_raw()])
            notes.append(f"{size / 2**20:.0f} MB written")


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--conversations", type=int, default=100_000, help="of ten rows each")
    parser.add_argument("--messages", type=int, default=100_000, help="in each timed import")
    parser.add_argument("--database", default="sqlite")
    options, prose = parser.parse_args(), Prose()
    with (
        ModelServer() as model,
        tempfile.TemporaryDirectory() as home,
        fresh_database(options.database) as url,
        Server(home, model.toml(), database_url=url) as server,
    ):
        if options.messages:
            await time_imports(server, model, prose, options.messages)
        if count := options.conversations:
            person = server.person()
            async with measured(server, f"fill with {count:,} conversations, {count * ROWS_EACH:,} rows"):
                await fill(person, prose, count)
            await time_reads(person, prose, count)
            await time_leaving(server, person)


if __name__ == "__main__":
    asyncio.run(main())
