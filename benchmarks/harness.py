"""What the benchmarks share: a real server to measure, and ways to measure it."""

import statistics
import tempfile
import time
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import psutil

from tests.support.databases import fresh_database
from tests.support.server import Server


@contextmanager
def inlay_server(toml: str, database: str = "sqlite", **options: Any) -> Iterator[Server]:
    with (
        tempfile.TemporaryDirectory() as home,
        fresh_database(database) as url,
        Server(home, toml, database_url=url, **options) as server,
    ):
        yield server


def _family(pid: int) -> list[psutil.Process]:
    process = psutil.Process(pid)
    return [process, *process.children(recursive=True)]


def cpu_s(pid: int) -> float:
    """Processor time so far, children included."""
    return sum(sum(each.cpu_times()[:4]) for each in _family(pid))


def memory_mb(pid: int) -> float:
    return sum(each.memory_info().rss for each in _family(pid)) / 2**20


def percentile(values: Sequence[float], share: float) -> float:
    return sorted(values)[min(len(values) - 1, int(len(values) * share))]


async def median_ms(call: Callable[[], Awaitable[object]], repeats: int = 15) -> float:
    times = []
    for _ in range(repeats):
        began = time.perf_counter()
        await call()
        times.append(time.perf_counter() - began)
    return statistics.median(times) * 1000


def report(label: str, figure: str) -> None:
    print(f"{label:<72} {figure}", flush=True)
