"""The measures. Each gets a product that has just started on an empty database."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass

from benchmarks.peers.figures import Figure, Line
from benchmarks.peers.product import Product


@dataclass(frozen=True)
class Sizes:
    short: int = 200
    long: int = 10_000
    history: int = 2000
    streams: int = 100
    stream_tokens: int = 250
    most_streams: int = 3200
    turns: int = 200
    steps: int = 200
    rounds: int = 3


QUICK = Sizes(
    short=20, long=400, history=100, streams=20, stream_tokens=50, most_streams=20, turns=20, rounds=1
)


@dataclass(frozen=True)
class Measure:
    lines: Callable[[Sizes], Sequence[Line]]
    take: Callable[[Product, Sizes], Awaitable[Sequence[Figure]]]
    """Gives one figure for each line."""
    needs: str | None = None
    """What a product may lack."""
    interleaved: bool = False
    """The products run side by side and take turns at each sample, since a host's speed drifts in seconds."""
