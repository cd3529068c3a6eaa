"""Branches: what an edit, a regeneration, a switch, a delete and a reopening cost as a conversation grows.

python -m benchmarks.branches [--database postgresql] [--messages 100000]
"""

import argparse
import asyncio
import statistics
import time
from collections import defaultdict
from typing import Any

import httpx
from sqlalchemy import text

from benchmarks.harness import inlay_server, report
from benchmarks.paced_model import order, paced_model
from inlay.core.rows import AssistantData, BindingData, NodeData, TurnEnd, UserData
from inlay.runtime.resources import Resources
from inlay.store.log import reading
from inlay.store.log.conversation import ConversationLog
from tests.support.person import Person
from tests.support.server import Server

SHORT = 200
BRANCH_POINTS = 1000
REPEATS = 15
BRANCHES_WEIGHED = 100
TURNS_PER_WRITE = 500
WORDS = "the quick brown fox jumps over a lazy dog " * 10
SIZE = {
    "sqlite": "SELECT (page_count - freelist_count) * page_size"
    " FROM pragma_page_count, pragma_freelist_count, pragma_page_size",
    # Live records only: until a vacuum, the files also hold every version of the conversation's head.
    "postgresql": "SELECT "
    + " + ".join(
        f"(SELECT coalesce(sum(pg_column_size(t)), 0) FROM {table} AS t)"
        for table in ("log_row", "segment", "binding_change", "turn", "search_entries")
    ),
}


def lengthen(server: Server, conversation: str, messages: int, *, branching: bool = False) -> None:
    """Add turns like its first, straight to the log. With `branching`, each is an edit of another."""

    def add_turn(log: ConversationLog, position: dict[str, Any]) -> None:
        log.head.turn += 1
        asked = log.append(UserData(), WORDS)
        log.append(NodeData(node="reply", type="llm"))
        answer = log.append(AssistantData(), WORDS)
        log.append(BindingData(name="last", value=log.head.turn))
        log.head.position = {**position, "message_seq": asked}
        log.append(TurnEnd(type="result", status="paused", answer_seq=answer, position=log.head.position))

    def add_turns(log: ConversationLog, count: int) -> None:
        for _ in range(count):
            if branching:
                parent = log.head.tip
                add_turn(log, log.head.position)
                log.head.tip_seq = parent
            add_turn(log, log.head.position)

    async def fill(resources: Resources, _caller: object) -> None:
        head = await resources.store.read(lambda connection: reading.shown_head(connection, conversation))
        assert head
        for done in range(1, messages // 2, TURNS_PER_WRITE):
            count = min(TURNS_PER_WRITE, messages // 2 - done)
            await resources.store.change(head.key, lambda log, count=count: add_turns(log, count), slow=True)

    server.administer(fill)


async def made(server: Server, person: Person, messages: int, *, branching: bool = False) -> str:
    conversation = await person.start("Hello")
    await person.at_rest(conversation)
    lengthen(server, conversation, messages, branching=branching)
    return conversation


async def timed(http: httpx.AsyncClient, method: str, path: str, body: Any = None) -> float:
    began = time.perf_counter()
    (await http.request(method, f"/api/conversations/{path}", json=body)).raise_for_status()
    return (time.perf_counter() - began) * 1000


def newest(snapshot: Any, kind: str) -> int:
    return [row["seq"] for row in snapshot["rows"] if row["kind"] == kind][-1]


def compare(label: str, small: list[float], large: list[float]) -> None:
    before, after = statistics.median(small), statistics.median(large)
    report(label, f"{before:.1f} / {after:.1f} ms ({after / before:.2f}×)")


async def time_lengths(server: Server, person: Person, http: httpx.AsyncClient, messages: int) -> None:
    """The two conversations take turns, so that a busy machine slows both alike."""
    short, long = await made(server, person, SHORT), await made(server, person, messages)
    times: dict[tuple[str, str], list[float]] = defaultdict(list)
    for _ in range(REPEATS):
        for each in (short, long):
            replaced = newest(await person.snapshot(each), "user")
            edit = {"seq": replaced, "text": order(1)}
            times["Edit", each].append(await timed(http, "POST", f"{each}/branches", edit))
            again = {"seq": newest(await person.at_rest(each), "assistant")}
            times["Regenerate", each].append(await timed(http, "POST", f"{each}/branches", again))
            await person.at_rest(each)
            times["Switch", each].append(await timed(http, "PATCH", each, {"branch": replaced}))
            first = {"seq": 1, "text": order(1)}
            times["Edit the first message", each].append(await timed(http, "POST", f"{each}/branches", first))
            await person.at_rest(each)
            await timed(http, "PATCH", each, {"branch": replaced})
    for each in (short, long):
        times["Delete, once", each].append(await timed(http, "DELETE", each))
    for label in dict.fromkeys(label for label, _ in times):
        compare(f"{label}: {SHORT} / {messages:,} messages", times[label, short], times[label, long])


async def time_reopening(server: Server, person: Person, http: httpx.AsyncClient) -> None:
    messages = 2 * BRANCH_POINTS + 2
    straight, branched = [await made(server, person, messages, branching=each) for each in (False, True)]
    snapshot: Any = await person.snapshot(branched)
    assert len(snapshot["branches"]) == 40
    # Each window differs from the one before, so that none is served from memory.
    windows = [f"?limit={200 - number % 2}" for number in range(5 * REPEATS)]
    times = [[await timed(http, "GET", each + window) for each in (straight, branched)] for window in windows]
    compare(f"Reopen: no / {BRANCH_POINTS:,} branch points", *map(list, zip(*times, strict=True)))


async def weigh(server: Server, person: Person, database: str) -> None:
    async def size(resources: Resources, _caller: object) -> int:
        return await resources.store.read(lambda connection: connection.scalar(text(SIZE[database])))

    conversation = await made(server, person, 2000)
    snapshot = await person.chat(conversation, order(1))
    before = server.administer(size)
    for _ in range(BRANCHES_WEIGHED):
        await person.do(conversation, "branches", {"seq": newest(snapshot, "user"), "text": order(1)})
        await person.at_rest(conversation)
    each = (server.administer(size) - before) / BRANCHES_WEIGHED
    report("Stored for a branch, with a one-word reply", f"{each:,.0f} bytes")


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--database", choices=list(SIZE), default="sqlite")
    parser.add_argument("--messages", type=int, default=100_000)
    options = parser.parse_args()
    with paced_model() as model:
        # A small context, so that both conversations fill it and the turns behind the requests are alike.
        toml = model.toml().replace("1000000", "8000")
        with inlay_server(toml, options.database) as server:
            person = server.person()
            async with person.http() as http:
                await weigh(server, person, options.database)
                await time_reopening(server, person, http)
                await time_lengths(server, person, http, options.messages)


if __name__ == "__main__":
    asyncio.run(main())
