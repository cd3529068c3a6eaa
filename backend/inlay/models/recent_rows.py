"""The histories that were fitted last, so that the next call reads and encodes only what is new.

Closed rows never change, and neither does the path that leads to a row, so nothing here can go stale.
"""

import asyncio
from collections.abc import Collection, Hashable, Sequence
from typing import NamedTuple

from inlay.core.messages import Message
from inlay.models.protocol import Identity
from inlay.store.log.model_rows import HistoryRow

FEWEST_ROWS = 8
MOST_BYTES = 16 * 1024 * 1024
ROW_BYTES = 900
"""What a row, with its message, takes in memory besides its text."""
KEPT_S = 600


class Settled(NamedTuple):
    """The messages of a history's first rows, which end before a user's message and so can change no more."""

    model: Identity | None = None
    rows: int = 0
    weight: int = 0
    messages: Sequence[Message] = ()
    call_ids: Collection[str] = ()


class KnownRows(NamedTuple):
    """All that a history holds from a floor to the row `last`, in order."""

    floor: int
    last: int
    rows: list[HistoryRow]
    data_bytes: int = 0
    """For a reader that counts them."""
    settled: Settled = Settled()


class RecentRows:
    def __init__(self) -> None:
        self._kept: dict[Hashable, tuple[KnownRows, int, asyncio.TimerHandle]] = {}
        self._bytes = 0

    def take(self, history: Hashable) -> KnownRows | None:
        if history not in self._kept:
            return None
        known, size, expiry = self._kept.pop(history)
        expiry.cancel()
        self._bytes -= size
        return known

    def keep(self, history: Hashable, known: KnownRows, request_bytes: int) -> None:
        """The size of the request that they made stands in for that of their files and arguments."""
        self.take(history)
        size = max(sum([len(row.text) for row in known.rows]), request_bytes) + ROW_BYTES * len(known.rows)
        size += request_bytes if known.settled.rows else 0
        if len(known.rows) < FEWEST_ROWS or size > MOST_BYTES:
            return
        self._kept[history] = known, size, asyncio.get_running_loop().call_later(KEPT_S, self.take, history)
        self._bytes += size
        while self._bytes > MOST_BYTES:
            self.take(next(iter(self._kept)))
