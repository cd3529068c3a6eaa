"""Many replies at once."""

import statistics
import time

import psutil

from benchmarks.harness import cpu_s, percentile
from benchmarks.peers.driving import RATE, Turn, flaw_in, open_chats, say, take_together, until_quiet
from benchmarks.peers.figures import Figure, Line
from benchmarks.peers.measures import Measure, Sizes
from benchmarks.peers.product import Product

WARMING_TOKENS = 3
SPREAD_S = 2
"""Capacity is about streams, so their sends do not all come in the same instant."""
REAL_TIME_LAG_S = 1
PRECISION = 1.1


def _burst_lines(sizes: Sizes) -> list[Line]:
    return [
        Line(f"{sizes.streams} streams: server CPU, ms per 1,000 tokens", "2× less", least_ratio=2),
        Line(f"{sizes.streams} sends at once: p95 first token, ms", "2× faster", least_ratio=2),
        Line(f"{sizes.streams} streams of {sizes.stream_tokens / RATE:g} s: all done, s"),
    ]


async def _burst(product: Product, sizes: Sizes) -> list[Figure]:
    rounds, flaw = [], ""
    async with open_chats(product, sizes.streams) as chats:
        await take_together(chats, [Turn(WARMING_TOKENS) for _ in chats])
        for _ in range(sizes.rounds):
            turns = {conversation: Turn(sizes.stream_tokens) for conversation in chats}
            await until_quiet(product)
            before = cpu_s(product.pid)
            await take_together(chats, [*turns.values()])
            await until_quiet(product)
            cpu_ms = (cpu_s(product.pid) - before) * 1000
            rounds.append(
                (
                    cpu_ms / (sizes.streams * sizes.stream_tokens / 1000),
                    percentile([turn.first_token_s for turn in turns.values()], 0.95) * 1000,
                    max(turn.took_s for turn in turns.values()),
                )
            )
            flaw = await flaw_in(product, turns) or flaw
    return [Figure(statistics.median(values), flaw=flaw) for values in zip(*rounds, strict=True)]


def _capacity_lines(_: Sizes) -> list[Line]:
    label = f"Streams of {RATE} tokens/s kept in real time"
    return [Line(label, "2.5× as many", least_ratio=2.5, more_is_better=True)]


async def _keeps_up(product: Product, streams: int, tokens: int) -> bool:
    async with open_chats(product, streams) as chats:
        turns = {conversation: Turn(tokens) for conversation in chats}
        await until_quiet(product)
        spenders = [psutil.Process(pid) for pid in (product.pid, product.model.pid, None)]
        for process in spenders:
            process.cpu_percent()
        began = time.perf_counter()
        await take_together(chats, [*turns.values()], SPREAD_S)
        server, model, clients = (process.cpu_percent() for process in spenders)
        lag_s = percentile([turn.lag_s for turn in turns.values()], 0.95)
        say(
            f"    {streams} streams, {time.perf_counter() - began:.1f} s: p95 lag {lag_s:.2f} s; "
            f"CPU of server {server:.0f}%, model {model:.0f}%, clients {clients:.0f}%"
        )
        if lag_s > REAL_TIME_LAG_S:
            return False
        if flaw := await flaw_in(product, turns):
            say(f"    {flaw}")
        return not flaw


async def _capacity(product: Product, sizes: Sizes) -> list[Figure]:
    """Double the streams until it falls behind, then close in."""
    streams = sizes.streams // 2
    async with open_chats(product, streams // 2) as chats:
        await take_together(chats, [Turn(WARMING_TOKENS) for _ in chats])
    kept, too_many = 0, None
    while too_many is None or too_many > max(kept * PRECISION, kept + 2):
        if await _keeps_up(product, streams, sizes.stream_tokens):
            kept = streams
        else:
            too_many = streams
        if kept >= sizes.most_streams:
            return [Figure(kept, capped=True)]
        streams = kept * 2 if too_many is None else (kept + too_many) // 2
    return [Figure(kept)]


STREAMS = Measure(_burst_lines, _burst)
CAPACITY = Measure(_capacity_lines, _capacity)
