"""What Inlay adds to a native agent's follow-up turn and interrupt, beside the bare ACP SDK.

Both drive the same scripted agent, which answers at once. Inlay is called through its own SDK, so its
figures include HTTP and every commit. The two take turns, so that a busy machine slows both alike.
"""

import argparse
import asyncio
import json
import statistics
import tempfile
import time
from collections.abc import Awaitable
from typing import Any, cast

import acp
from acp.schema import TextContentBlock

import inlay
from benchmarks.harness import inlay_server, percentile, report
from tests.support.acp_agent import client_settings, client_toml
from tests.support.person import Person

AGENT = {"id": "coder", "native": "scripted", "grant": {"max_turns": 8}}
ANSWER, HANG = "say Done", "say Working\nwait"
PAIRS = 3
"""A follow-up and an interrupted turn each; with the first turn they fit one grant."""
Samples = dict[str, list[float]]


async def timed(samples: list[float], work: Awaitable[Any]) -> Any:
    began = time.perf_counter()
    result = await work
    samples.append((time.perf_counter() - began) * 1000)
    return result


class Listener:
    def __init__(self) -> None:
        self.spoke = asyncio.Event()

    async def session_update(self, **_: Any) -> None:
        self.spoke.set()


async def through_acp(samples: Samples) -> None:
    listener = Listener()
    with tempfile.TemporaryDirectory() as home:
        command = client_settings()["command"]
        async with acp.spawn_agent_process(cast(acp.Client, listener), *command, env={"HOME": home}) as (
            agent,
            _,
        ):
            await agent.initialize(acp.PROTOCOL_VERSION)
            session = (await agent.new_session(home)).session_id

            async def prompt(text: str) -> str:
                return (await agent.prompt(session, [TextContentBlock(text=text)])).stop_reason

            async def interrupt(turn: Awaitable[str]) -> str:
                await agent.cancel(session)
                return await turn

            await prompt(ANSWER)
            for _ in range(PAIRS):
                assert await timed(samples["follow-up turn"], prompt(ANSWER)) == "end_turn"
                listener.spoke.clear()
                turn = asyncio.create_task(prompt(HANG))
                await listener.spoke.wait()
                assert await timed(samples["interrupt"], interrupt(turn)) == "cancelled"


async def through_inlay(client: inlay.Client, person: Person, samples: Samples) -> None:
    async with client.flow() as flow, flow.conversation("coder", ANSWER) as talk:

        async def prompt(text: str) -> str:
            return (await talk.prompt(text)).type

        async def interrupt(turn: Awaitable[str]) -> str:
            await talk.interrupt()
            return await turn

        await talk.initial
        for pair in range(PAIRS):
            assert await timed(samples["follow-up turn"], prompt(ANSWER)) == "result"
            turn = asyncio.create_task(prompt(f"say Turn {pair}\n{HANG}"))
            async with person.events(talk.conversation_id) as stream:
                await stream.until_shown(f"Turn {pair}Working")
            assert await timed(samples["interrupt"], interrupt(turn)) == "cancelled"


async def main(rounds: int, database: str) -> None:
    bare: Samples = {"follow-up turn": [], "interrupt": []}
    ours: Samples = {name: [] for name in bare}
    with inlay_server(client_toml(), database) as server:
        server.publish(json.dumps(AGENT))
        person = server.person(operator=True)
        async with inlay.Client(server.url, token=person.token) as client:
            for _ in range(rounds):
                await through_acp(bare)
                await through_inlay(client, person, ours)
    for name in bare:
        for label, times in [("bare ACP SDK", bare[name]), ("Inlay", ours[name])]:
            figures = f"{statistics.median(times):.1f} / {percentile(times, 0.95):.1f} ms"
            report(f"{name}, {label}, median / p95 of {len(times)}", figures)
        added = statistics.median(ours[name]) - statistics.median(bare[name])
        report(f"{name}, added by Inlay on {database} (target: under 20 ms)", f"{added:.1f} ms")


if __name__ == "__main__":
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("--rounds", type=int, default=30)
    options.add_argument("--database", choices=["sqlite", "postgresql"], default="sqlite")
    asyncio.run(main(**vars(options.parse_args())))
