"""This process's jobs: starting them, telling them what was stored for them, and handing them back."""

import asyncio
import logging
import os
import socket
from collections.abc import Callable
from contextlib import suppress
from copy import copy

from inlay.runtime.job import Job
from inlay.runtime.kinds import AgentKind
from inlay.runtime.race import cancel_and_wait, first_of
from inlay.runtime.resources import Resources
from inlay.store import Head, bus
from inlay.store.db.database import StorageUnavailable
from inlay.store.log import claims, reading, recovery
from inlay.store.log.conversation import ConversationLog
from inlay.store.log.writer import Superseded

logger = logging.getLogger(__name__)
HAND_BACK_S = 5


class Runner:
    def __init__(self, resources: Resources) -> None:
        self.name = f"{socket.gethostname()}:{os.getpid()}"
        """Stored as the `worker` of the conversations that it claims."""
        self.draining = False
        self.jobs: dict[Job, asyncio.Task[None]] = {}
        self._resources = resources
        self._signalled: set[Job] = set()
        self._any_signalled = asyncio.Event()
        self._supervisor = asyncio.create_task(self._supervise())

    def claim(self, log: ConversationLog) -> Callable[[], asyncio.Task[None]]:
        """Take the turn in this transaction. Once that commits, call the result to start it."""
        resources, head = self._resources, log.head
        kind = resources.kind_of(resources.catalog.agent_of(log.connection, head))
        claims.claim(log, self.name, hold=kind.holds_process)
        return lambda: self._start(copy(head), kind)

    def _start(self, head: Head, kind: AgentKind) -> asyncio.Task[None]:
        """The task ends when the claim does."""
        job = Job(self._resources, head)
        job.draining = self.draining
        task = self.jobs[job] = asyncio.create_task(self._run(job, kind))
        task.add_done_callback(lambda _: self.jobs.pop(job))
        return task

    async def drain(self, hurry: asyncio.Event) -> None:
        """Let turns finish for a while, then hand the rest back for another worker or the next start."""
        self.draining, grace_s = True, self._resources.config.settings.shutdown_grace_s
        for job in self.jobs:
            job.drain()
        if self.jobs:
            await first_of(asyncio.wait(list(self.jobs.values())), hurry.wait(), timeout=grace_s)
        unfinished = dict(self.jobs)
        await cancel_and_wait(unfinished.values())
        with suppress(TimeoutError):
            async with asyncio.timeout(HAND_BACK_S):
                await asyncio.gather(*(self._give_up(job, graceful=True) for job in unfinished))
        self._supervisor.cancel()

    async def _run(self, job: Job, kind: AgentKind) -> None:
        def signal() -> None:
            self._signalled.add(job)
            self._any_signalled.set()

        with self._resources.store.bus.listening(bus.control_topic(job.key), signal):
            # A stop may have committed between the claim and now.
            asyncio.get_running_loop().call_later(0.02, signal)
            try:
                await kind.run(job)
            except Superseded:
                pass
            except Exception:
                logger.exception("A job failed unexpectedly")
                await self._give_up(job, graceful=False)

    async def _give_up(self, job: Job, *, graceful: bool) -> None:
        def hand_back(log: ConversationLog) -> None:
            if log.head.worker:
                log.head.spent_s += log.transaction.now - log.head.running_since
                recovery.recover(log, graceful=graceful)

        with suppress(Superseded):
            await job.change(hand_back)

    async def _supervise(self) -> None:
        loop = asyncio.get_running_loop()
        poll_at = loop.time() + bus.POLL_S
        while True:
            await bus.woken_or_after(self._any_signalled, poll_at - loop.time())
            jobs, self._signalled = self._signalled & self.jobs.keys(), set()
            if loop.time() >= poll_at:
                jobs, poll_at = set(self.jobs), loop.time() + bus.POLL_S
            if jobs:
                with suppress(StorageUnavailable):
                    await self._refresh(jobs)

    async def _refresh(self, jobs: set[Job]) -> None:
        revisions = {job.key: job.head.revision for job in jobs}
        heads = await self._resources.store.read(
            lambda connection: reading.changed_heads(connection, revisions)
        )
        for job in jobs:
            head, task = heads.get(job.key), self.jobs.get(job)
            if head is None or task is None:
                continue
            if head.attempt == job.attempt:
                job.update(head)
            elif not task.cancelling():
                task.cancel()
