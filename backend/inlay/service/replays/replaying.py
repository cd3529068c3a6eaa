"""A replay, from an agent's text to its report."""

import asyncio
import time
from collections import defaultdict
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, closing, suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import IO, cast

from inlay.agents import definition_file
from inlay.core.definitions import FrozenAgent, LlmNode
from inlay.core.errors import InlayError, Invalid, NotFound
from inlay.core.models import DEFAULT_MODEL
from inlay.core.replays import Estimate, NewReplay, Progress, ReplayedTurn, SkippedTurn
from inlay.core.rows import Usage
from inlay.core.spending import Spend, total
from inlay.models.tariff import Tariff
from inlay.runtime import daily_caps
from inlay.runtime.resources import Resources
from inlay.service import agents, console
from inlay.service.access import Caller
from inlay.service.replays import choosing
from inlay.service.replays.stage import Stage
from inlay.store import spending
from inlay.store.catalog import Catalog
from inlay.store.log.ended_turns import StoredTurn
from inlay.store.scratch import Scratch
from inlay.store.store import BareStore
from inlay.tools.code import Code
from inlay.tools.published import PublishedCode
from inlay.tools.toolbox import Toolbox

SIDE_BY_SIDE = 8
MOST_IN_A_ROW = 64
"""Neighbouring turns go to one stage, which then copies their history once."""
HEARTBEAT_S = 1
NOT_ENDED = "It has not ended, or it was imported from another product."
DELETED = "Its conversation has been deleted."


class NotReplayable(Invalid):
    code = "not_replayable"


@dataclass
class _CodeAlone:
    """In place of the toolbox: it gives an agent its code, and has no way to call a tool."""

    own: PublishedCode | None
    stored: Callable[[str], Awaitable[PublishedCode]]

    async def published(self, code_id: str) -> PublishedCode:
        return self.own if self.own and self.own.id == code_id else await self.stored(code_id)


class _OwnVersions(Catalog):
    """The candidate and its subagents, as if they were stored."""

    def __init__(self, candidate: FrozenAgent) -> None:
        super().__init__()
        self._versions = {(each.definition.id, each.version): each for each in candidate.with_subagents()}


@asynccontextmanager
async def prepare(
    resources: Resources,
    caller: Caller,
    wanted: NewReplay,
    code: Code | None = None,
    export: IO[bytes] | None = None,
) -> AsyncIterator["Replay"]:
    """Only the command line gives `code` or an `export`. Nothing is stored, and no message is read yet."""
    caller.require_operator()
    if definition_file.parse(wanted.source, wanted.filename).kind == "native":
        raise NotReplayable("A coding agent runs its own tools, so it cannot be replayed.")
    candidate, _ = await agents.examine(resources, caller, wanted.source, wanted.filename, code)
    for each in candidate.with_subagents():
        if each.python and not each.python.replayable:
            raise NotReplayable(
                f"The code of {each.definition.id} may have effects, so it is not replayed. If it is a "
                "function that acts only through `turn`, say so with @inlay.agent(replayable=True)."
            )
    await Scratch.prepare()
    async with AsyncExitStack() as stack:
        source, agent, in_file, own = resources.store, candidate.definition.id, None, None
        if export:
            from inlay.service.replays.exports import load_export

            source = stack.enter_context(closing(Scratch()))
            in_file = await load_export(source, export, agent, resources.limits.message_bytes)
        turns = await source.read(
            partial(choosing.choose, agent=agent, wanted=wanted, in_file=in_file), slow=True
        )
        if code and candidate.python:
            own = await stack.enter_async_context(resources.toolbox.on_trial(code))
        toolbox = cast(Toolbox, _CodeAlone(own, resources.toolbox.published))
        harmless = replace(resources, toolbox=toolbox, catalog=_OwnVersions(candidate))
        yield Replay(harmless, caller, candidate, source, turns)


class Replay:
    def __init__(
        self,
        resources: Resources,
        caller: Caller,
        candidate: FrozenAgent,
        source: BareStore,
        turns: list[StoredTurn],
    ) -> None:
        self._resources = resources
        self._caller = caller
        self._candidate = candidate
        self._source = source
        self._turns = turns
        self._pace = asyncio.Lock()
        self._audited: dict[str, asyncio.Task[int]] = {}
        self._models = {node.model for node in candidate.all_nodes if isinstance(node, LlmNode)}
        self._models |= {DEFAULT_MODEL for each in candidate.with_subagents() if each.python}

    async def estimate(self) -> Estimate:
        turns = [each for each in self._turns if each.seq]
        by_model = defaultdict[str | None, list[Usage]](list)
        for each in turns:
            by_model[each.model].append(each.usage)
        costs = [await self._cost(*each) for each in by_model.items()]
        return Estimate(
            agent=self._candidate.definition.id,
            turns=len(turns),
            conversations=len({each.key for each in turns}),
            usage=total([each.usage for each in turns]),
            cost=None if None in costs else sum(filter(None, costs)),
        )

    async def _cost(self, chosen: str | None, usages: list[Usage]) -> float | None:
        """At the price of the dearest model that may answer where that one has been chosen."""
        # A price may rise with the size of one request, so it is taken from the average turn.
        average = Usage(**{kind: n // len(usages) for kind, n in vars(total(usages)).items()})
        costs = [tariff.spend(average, time.time()).cost for tariff in await self._tariffs(chosen)]
        return None if None in costs else max(filter(None, costs), default=0) * len(usages)

    async def _tariffs(self, chosen: str | None) -> list[Tariff]:
        """With their prices looked up."""
        models, agent = self._resources.models, self._candidate.definition
        if not (chosen and models.is_selectable(chosen) and agent.grant.lets_choose_model(agent.id)):
            chosen = DEFAULT_MODEL
        tariffs = [models.get(chosen if name == DEFAULT_MODEL else name).tariff for name in self._models]
        for tariff in tariffs:
            await tariff.look_up()
        return tariffs

    async def run(self) -> AsyncGenerator[Progress]:
        """It says at least once a second what has ended, and stops when it is closed."""
        turns, count = [each for each in self._turns if each.seq], len(self._turns)
        yield Progress(
            total=count, skipped=[_skipped(each, NOT_ENDED) for each in self._turns if not each.seq]
        )
        for chosen in {each.model for each in turns}:
            await self._tariffs(chosen)
        # The built-in model writes one reply at a time, and people's replies wait behind ours.
        width = 1 if any(map(self._resources.models.is_built_in, self._models)) else SIDE_BY_SIDE
        size = min(len(turns) // (2 * width) + 1, MOST_IN_A_ROW)
        shares = (turns[start : start + size] for start in range(0, len(turns), size))
        ended: asyncio.Queue[ReplayedTurn | SkippedTurn | Exception] = asyncio.Queue(4 * SIDE_BY_SIDE)
        workers = [asyncio.create_task(self._work(shares, ended)) for _ in range(min(width, len(turns)))]
        left = len(turns)
        try:
            while left:
                found, progress = [], Progress(total=count)
                with suppress(TimeoutError):
                    async with asyncio.timeout(HEARTBEAT_S):
                        found.append(await ended.get())
                for each in found + [ended.get_nowait() for _ in range(ended.qsize())]:
                    left -= 1
                    if isinstance(each, ReplayedTurn):
                        progress.turns.append(each)
                    elif isinstance(each, SkippedTurn):
                        progress.skipped.append(each)
                    else:
                        yield progress
                        raise each
                yield progress
            yield Progress(total=count, done=True)
        except InlayError as error:
            yield Progress(total=count, done=True, error=error.detail)
        finally:
            for worker in workers:
                worker.cancel()
            if workers:  # Unlike `gather`, this does not cancel them again while they count their tokens.
                await asyncio.wait(workers)

    async def _work(
        self, shares: Iterator[list[StoredTurn]], ended: asyncio.Queue[ReplayedTurn | SkippedTurn | Exception]
    ) -> None:
        try:
            with closing(Stage(self._resources, self._candidate, self._source, self._pace)) as stage:
                for share in shares:
                    for found in share:
                        await ended.put(await self._one(stage, found))
        except Exception as error:
            await ended.put(error)

    async def _one(self, stage: Stage, found: StoredTurn) -> ReplayedTurn | SkippedTurn:
        resources, caller, name = self._resources, self._caller, found.conversation_id
        if caller.user_id:
            await daily_caps.check_used(resources, caller.user_id)
        try:
            if self._source is resources.store:
                if name not in self._audited:
                    opening = console.open_transcript(resources, caller, name, "replay")
                    self._audited[name] = asyncio.create_task(opening)
                await self._audited[name]
            return await stage.replay(found)
        except NotFound:
            return _skipped(found, DELETED)
        finally:
            spent, stage.spent = stage.spent, []
            await self._count(spent)

    async def _count(self, spent: list[Spend]) -> None:
        user_id, agent = self._caller.user_id, self._candidate.definition.id
        if spent:
            await self._resources.store.write(
                lambda each: spending.record(each.connection, user_id, agent, spent, each.now)
            )


def _skipped(found: StoredTurn, reason: str) -> SkippedTurn:
    return SkippedTurn(conversation_id=found.conversation_id, turn=found.turn, reason=reason)
