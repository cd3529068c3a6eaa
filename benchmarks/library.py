"""A large library: import beside live replies, history pages, search, deletion and export.

python -m benchmarks.library [--conversations 100000] [--messages 100000] [--database postgresql]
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
from functools import partial
from typing import IO, Any

from benchmarks.harness import cpu_s, inlay_server, median_ms, memory_mb, report
from tests.data.samples import START, chatgpt, messages, seeded
from tests.support.model_server import ModelServer, Pace
from tests.support.person import Person
from tests.support.server import Server

ROWS_EACH = 10
MESSAGE_CHARACTERS = 400
LIVE_REPLIES = 5
REPEATS = 15
FILL_BATCH = 10_000
REVIVED_SHARE = 0.05
"""This share of the conversations was last active at a random later time, as when people return to one."""

Reads = dict[str, dict[str, Any]]
"""Parameters of the history's route, by label."""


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
        outcome = await person.ok("POST", "/api/imports", content=chunks(), timeout=None)
    assert not outcome["failed"] and not outcome["error"], outcome
    return outcome


@asynccontextmanager
async def measured(server: Server, label: str) -> AsyncIterator[list[str]]:
    """Prints the time, the server's CPU time and memory growth, and whatever the block adds to the list."""
    pid, notes = server.process.pid, []
    before = peak = memory_mb(pid)

    async def watch() -> None:
        nonlocal peak
        while True:
            peak = max(peak, memory_mb(pid))
            await asyncio.sleep(0.2)

    watcher, cpu, began = asyncio.create_task(watch()), cpu_s(pid), time.perf_counter()
    yield notes
    watcher.cancel()
    figures = f"{time.perf_counter() - began:.2f} s, CPU {cpu_s(pid) - cpu:.2f} s"
    report(label, ", ".join([figures, f"memory +{peak - before:.0f} MB", *notes]))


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
        if shape == "message lists":
            await time_exports(server, person, count)


async def fill(person: Person, neighbour: Person, prose: Prose, count: int) -> None:
    """The neighbour gets a few conversations, spread over the whole time."""

    def conversation(number: int) -> dict[str, Any]:
        texts = prose.dialogue()
        texts[-1] += {count // 7: " zygomorphic", count // 3: " 我们明天去北京看猫"}.get(number, "")
        active = prose.chance.uniform(number, count) if prose.chance.random() < REVIVED_SHARE else number
        return {"id": number, "updated_at": START + 60 * active, "messages": messages(*texts)}

    for first in range(0, count, FILL_BATCH):
        await seeded(neighbour, *prose.dialogue())
        await upload(person, file_of(map(conversation, range(first, min(first + FILL_BATCH, count)))))
    await seeded(neighbour, *prose.dialogue())


def reads_of(prose: Prose, count: int) -> Reads:
    words = prose.words
    return {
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


async def time_reads(server: Server, person: Person, reads: Reads) -> None:
    async with person.http() as http:
        for label, params in reads.items():
            read = partial(http.get, "/api/conversations", params=params)
            found = len((await read()).raise_for_status().json()["items"])
            before = cpu_s(server.process.pid)
            taken_ms = await median_ms(read, REPEATS)
            cpu_ms = (cpu_s(server.process.pid) - before) * 1000 / REPEATS
            report(label, f"{taken_ms:.1f} ms, CPU {cpu_ms:.0f} ms, {found} shown")


async def time_deletion(server: Server, person: Person) -> None:
    [conversation] = (await person.history(q="zygomorphic"))["items"]
    async with measured(server, "delete one conversation"):
        await person.ok("DELETE", f"/api/conversations/{conversation['id']}")


async def time_exports(server: Server, person: Person, count: int) -> None:
    for form in ("json", "markdown"):
        async with (
            measured(server, f"export {count:,} messages as {form}") as notes,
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
    with ModelServer() as model, inlay_server(model.toml(), options.database) as server:
        if options.messages:
            await time_imports(server, model, prose, options.messages)
        if count := options.conversations:
            person, neighbour = server.person(), server.person()
            async with measured(server, f"fill with {count:,} conversations, {count * ROWS_EACH:,} rows"):
                await fill(person, neighbour, prose, count)
            await time_reads(server, person, reads_of(prose, count))
            few = {f"a user with few conversations: search, {q!r}": {"q": q} for q in ("the", "eta")}
            await time_reads(server, neighbour, few)
            await time_deletion(server, person)


if __name__ == "__main__":
    asyncio.run(main())
