"""A step that does next to nothing, and is on disk before the next begins."""

import statistics
import time

from benchmarks.peers.driving import until_quiet
from benchmarks.peers.figures import Figure, Line
from benchmarks.peers.measures import Measure, Sizes
from benchmarks.peers.product import Fault, Product


def _lines(sizes: Sizes) -> list[Line]:
    return [Line(f"A durable tool step, in a run of {sizes.steps}, ms", "2× faster", least_ratio=2)]


async def _take(product: Product, sizes: Sizes) -> list[Figure]:
    times = []
    async with product.counter() as count:
        for _ in range(1 + 3 * sizes.rounds):
            await until_quiet(product)
            began = time.perf_counter()
            if await count(sizes.steps) != sizes.steps:
                raise Fault("it did not take every step")
            times.append((time.perf_counter() - began) * 1000 / sizes.steps)
    return [Figure(statistics.median(times[1:]))]


STEPS = Measure(_lines, _take, needs="steps", interleaved=True)
