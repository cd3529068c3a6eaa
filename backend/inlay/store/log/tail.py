"""The event stream is the tail of the log: each follower is told what was committed past its place.

All followers that are due are served by one read, in which each user has the same share of bytes. A
follower that is not asking gets nothing queued, so a slow reader costs no more than its last batch.
"""

import asyncio
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from inlay.core.errors import InlayError
from inlay.store import bus
from inlay.store.db.database import Database, StorageUnavailable
from inlay.store.log.advance import Place, StreamEvent, advance_all

QUIET_POLLS = 15
"""After this many polls with no news a follower gets an empty list, to keep its connection alive."""
LULL_POLLS = 2
"""After this many, it gets a `state` that was held back."""
PAUSE_S = 0.025
STATE_WITHIN_S = 0.1
"""A `state` that is owed goes with the next text, or else after this long."""
UNSENT_BYTES = 24 * 2**20
"""While a user's followers have yet to pass on this much, they get no more."""


class Start(NamedTuple):
    after_seq: int
    merges: bool = False
    """The follower takes states that leave out large bindings which have not changed."""
    by_seq: bool = False
    """It follows the log, and not the shown branch."""


class Follower:
    def __init__(self, tail: "Tail", viewer: int, place: Place) -> None:
        self.viewer = viewer
        self.place = place
        self.unsent = 0
        self.stale = True
        self.pausing = False
        self.turn_moved = asyncio.Event()
        """Ends a pause, so that the last step of a turn never waits for one."""
        self.quiet_polls = 0
        self._tail = tail
        self._asking: asyncio.Future[list[StreamEvent]] | None = None
        self._error: BaseException | None = None

    async def next(self) -> list[StreamEvent]:
        """The next events, or none after a quiet while. Raises what ended the stream."""
        self._tail.sent(self)
        if self.pausing:
            await bus.woken_or_after(self.turn_moved, PAUSE_S)
        if self._error is not None:
            raise self._error
        self._asking = asyncio.get_running_loop().create_future()
        if self.stale:
            self._tail.serve(self)
        try:
            return await self._asking
        finally:
            self._asking = None

    @property
    def asking(self) -> bool:
        return self._asking is not None and not self._asking.done()

    def wake(self) -> None:
        self.stale = True
        if self.asking:
            self._tail.serve(self)

    def deliver(self, events: list[StreamEvent]) -> None:
        if self._asking is not None and self.asking:
            self.quiet_polls = 0
            self._asking.set_result(events)

    def end(self, error: BaseException) -> None:
        self._error = error
        if self._asking is not None and self.asking:
            self._asking.set_exception(error)


class Tail:
    def __init__(self, database: Database, wakeups: bus.Bus) -> None:
        self._database = database
        self._bus = wakeups
        self._followers: set[Follower] = set()
        self._due: dict[Follower, None] = {}
        self._unsent = Counter[int]()
        self._any_due = asyncio.Event()
        self._serving_far: asyncio.Task[None] | None = None
        self._tasks = [asyncio.create_task(self._serve_due()), asyncio.create_task(self._poll())]

    @contextmanager
    def follow(self, key: int, start: Start, viewer: int) -> Iterator[Follower]:
        """`viewer` is the user who reads."""
        follower = Follower(self, viewer, Place(key, *start))

        def write_failed() -> None:
            follower.end(
                StorageUnavailable("The reply could not be stored. The turn ends when storage is back.")
            )

        self._followers.add(follower)
        try:
            with (
                self._bus.listening(bus.log_topic(key), follower.wake),
                self._bus.listening(bus.head_topic(key), follower.turn_moved.set),
                self._bus.listening(bus.failure_topic(key), write_failed),
            ):
                yield follower
        finally:
            self._followers.discard(follower)
            self.sent(follower)

    def serve(self, follower: Follower) -> None:
        self._due[follower] = None
        self._any_due.set()

    def sent(self, follower: Follower) -> None:
        if self._is_full(follower):
            self._any_due.set()
        self._unsent[follower.viewer] -= follower.unsent
        follower.unsent = 0

    async def close(self) -> None:
        tasks = [task for task in (*self._tasks, self._serving_far) if task]
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)

    async def _poll(self) -> None:
        while True:
            await asyncio.sleep(bus.POLL_S)
            for follower in self._followers:
                follower.quiet_polls += 1
                follower.wake()

    def _is_full(self, follower: Follower) -> bool:
        return self._unsent[follower.viewer] >= UNSENT_BYTES

    async def _serve_due(self) -> None:
        while True:
            await self._any_due.wait()
            self._any_due.clear()
            asking = [follower for follower in self._due if follower.asking]
            ready = [follower for follower in asking if not self._is_full(follower)]
            near = [follower for follower in ready if not follower.place.is_far]
            far = [] if self._serving_far else [follower for follower in ready if follower.place.is_far]
            served = {*near, *far}
            self._due = {follower: None for follower in asking if follower not in served}
            if far:
                self._serving_far = asyncio.create_task(self._serve_far(far))
            if near:
                await self._serve(near)
            if self._any_due.is_set():
                await asyncio.sleep(0)  # A read of SQLite lets nothing else run.

    async def _serve_far(self, due: list[Follower]) -> None:
        """Beside the others, who do not wait for it."""
        try:
            await self._serve(due, slow=True)
        finally:
            self._serving_far = None
            self._any_due.set()

    async def _serve(self, due: list[Follower], *, slow: bool = False) -> None:
        for follower in due:
            follower.stale = False
            if follower.quiet_polls >= LULL_POLLS:
                follower.place = follower.place.in_a_lull()
        wishes = [(follower.viewer, follower.place) for follower in due]
        try:
            advances = await self._database.read(
                lambda connection: advance_all(connection, wishes), slow=slow
            )
        except Exception as error:
            if len(due) == 1 or isinstance(error, InlayError):
                for follower in due:
                    follower.end(error)
            else:
                # One conversation that cannot be read must not end the others' streams.
                for follower in due:
                    await self._serve([follower], slow=slow)
            return
        for follower, advance in zip(due, advances, strict=True):
            if advance is None or self._is_full(follower) or not follower.asking:
                follower.wake()
                continue
            follower.place, follower.pausing = advance.place, advance.pausing
            if advance.owes_state:
                asyncio.get_running_loop().call_later(STATE_WITHIN_S, follower.wake)
            else:
                follower.stale |= follower.place.revision is None
            if advance.events or follower.quiet_polls >= QUIET_POLLS:
                follower.unsent = advance.size
                self._unsent[follower.viewer] += advance.size
                follower.deliver(advance.events)
            elif follower.stale:
                follower.wake()
