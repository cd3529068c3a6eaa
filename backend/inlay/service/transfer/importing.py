"""Importing a file, or one list of messages, into the caller's history."""

import asyncio
import io
from collections.abc import AsyncGenerator, Callable, Iterator
from contextlib import aclosing, suppress
from typing import IO, Any

from inlay.config.limits import MIB
from inlay.core.arrivals import Arrival
from inlay.core.errors import InlayError, NotFound, NotGranted
from inlay.core.transfer import LISTED_FAILURES, ImportedConversation, ImportFailure, ImportReport
from inlay.formats import batches
from inlay.formats.batches import Batch, Piece
from inlay.formats.transcript import Rules
from inlay.offload import processes
from inlay.runtime.resources import Resources
from inlay.service import admission, idempotency, models
from inlay.service.access import Caller
from inlay.service.admission import ResolvedAgent
from inlay.service.conversations import Target, find_own
from inlay.service.installation import ASSISTANT
from inlay.service.transfer.held_files import Contents
from inlay.service.transfer.storing import Destination
from inlay.store import Connection, erasure
from inlay.store.imports import Made
from inlay.store.log import reading
from inlay.store.log.conversation import Transaction

SMALL_BYTES = 128 * 1024
"""A file this small is read in less time than a worker takes to start."""
MEMBER_BUDGET = processes.Budget(seconds=180, memory_bytes=224 * MIB, result_bytes=96 * MIB)
OPERATOR_BUDGET = processes.Budget(seconds=3600, memory_bytes=8192 * MIB, result_bytes=1024 * MIB)
_INTERRUPTED = "It changed here while it was being imported. Import the file again."


class _Agents:
    """An imported conversation gets the agent and model that it names, if the caller may use them."""

    def __init__(self, resources: Resources, caller: Caller, default: ResolvedAgent) -> None:
        self._resources = resources
        self._caller = caller
        self._default = default
        self._chosen: dict[tuple[str, int | None], ResolvedAgent] = {}

    async def fields_for(self, arrival: Arrival) -> dict[str, Any]:
        resolved = self._default
        if arrival.agent is not None:
            named = arrival.agent, arrival.version
            if named not in self._chosen:
                self._chosen[named] = await self._resources.store.read(lambda db: self._choose(db, *named))
            resolved = self._chosen[named]
        fields = {"agent": resolved.agent.definition.id, "version": resolved.agent.version, "model": None}
        with suppress(NotGranted):
            models.check(self._resources, resolved, arrival.model)
            fields["model"] = arrival.model
        return fields

    def _choose(self, connection: Connection, agent: str, version: int | None) -> ResolvedAgent:
        for pin in (version, None):
            with suppress(NotFound, NotGranted):
                resolved = admission.resolve_agent(self._resources, connection, self._caller, agent, pin)
                admission.check_open_to(self._resources, self._caller, resolved)
                return resolved
        return self._default


async def destination(resources: Resources, caller: Caller, agent: str | None) -> Destination:
    """The caller's history, once it is sure that they may chat with the agent."""

    def resolved(connection: Connection) -> ResolvedAgent:
        found = admission.resolve_agent(resources, connection, caller, agent or ASSISTANT.id, None)
        admission.check_usable(resources, caller, found)
        admission.check_chat(found)
        return found

    agents = _Agents(resources, caller, await resources.store.read(resolved))
    return Destination(resources.store, caller.user_id, agents.fields_for)


def _rules(resources: Resources) -> Rules:
    # On PostgreSQL a write only lists its search terms, and they are put into the index later.
    return Rules(
        resources.limits.message_bytes, terms_per_weight=1 if resources.store.database.is_sqlite else 4
    )


async def import_file(
    resources: Resources, into: Destination, file: IO[bytes], *, limited: bool
) -> AsyncGenerator[ImportReport]:
    """The report so far after each batch, and then the whole. Raises if nothing at all could be imported."""
    settings, report = resources.config.settings, ImportReport()
    unpacked_bytes = settings.limits.import_bytes if limited else None
    rules = _rules(resources)._replace(
        unpacked_bytes=unpacked_bytes,
        erase_after_days=settings.erase_after_days,
        file_bytes=settings.limits.file_bytes,
    )
    budget, has_begun = MEMBER_BUDGET if limited else OPERATOR_BUDGET, False
    try:
        async with aclosing(_read(into.user_id, batches.of_file, file, rules, budget)) as pieces:
            async for batch in pieces:
                if isinstance(batch, Batch):  # Any other piece belongs to a conversation that was skipped.
                    await _store(batch, pieces, into, report)
                    report.fraction, has_begun = batch.fraction, True
                    yield report
        report.fraction = 1
    except InlayError as error:
        if not (has_begun or report.imported):
            raise
        report.error = error.detail
    await erasure.purge_index(resources.store)
    report.done = True
    yield report


async def _read(
    user_id: int,
    read: Callable[[IO[bytes], Rules], Iterator[Piece]],
    file: IO[bytes],
    rules: Rules,
    budget: processes.Budget,
) -> AsyncGenerator[Piece]:
    file.seek(0)
    start = file.read(SMALL_BYTES + 1)
    file.seek(0)
    if len(start) <= SMALL_BYTES and not start.startswith(b"PK"):
        pieces = await asyncio.to_thread(read, io.BytesIO(start), rules)
        while (piece := await asyncio.to_thread(next, pieces, None)) is not None:
            yield piece
        return
    async with aclosing(processes.stream(user_id, read, file, rules, budget=budget)) as streamed:
        async for piece in streamed:
            yield piece


async def _contents_of(arrival: Arrival, pieces: AsyncGenerator[Piece]) -> Contents:
    left = len(arrival.outline) - len(arrival.rows)
    while left:
        piece = await anext(pieces)
        assert not isinstance(piece, Batch)
        left -= len(piece) if isinstance(piece, list) else 0
        yield piece


async def _store(
    batch: Batch, pieces: AsyncGenerator[Piece], into: Destination, report: ImportReport
) -> None:
    def count(added: list[int], given: int) -> None:
        report.imported += len(added)
        report.skipped += given - len(added)
        report.messages += sum(added)

    short = [each for each in batch.arrivals if not each.is_long]
    count(await into.put_short([each for each in short if each.rows]), len(short))
    for long in batch.arrivals[len(short) :]:
        if (added := await into.put_long(long, _contents_of(long, pieces))) is None:
            batch.failures.append(_about(long, _INTERRUPTED))
        else:
            count(added, 1)
    omissions = [_about(each, each.left_out) for each in batch.arrivals if each.left_out]
    report.failed += len(batch.failures)
    report.failures += batch.failures[: LISTED_FAILURES - len(report.failures)]
    report.incomplete += len(omissions)
    report.omissions += omissions[: LISTED_FAILURES - len(report.omissions)]


def _about(arrival: Arrival, detail: str) -> ImportFailure:
    return ImportFailure(position=arrival.position, title=arrival.title, detail=detail)


class _Repeated(Exception):
    """Undoes the write of a request that has taken effect meanwhile."""


async def import_messages(
    resources: Resources,
    caller: Caller,
    body: IO[bytes],
    key: str | None,
    read: Callable[[IO[bytes], Rules], Iterator[Piece]] = batches.of_request,
) -> ImportedConversation:
    """`read` finds one conversation in `body`. Each call makes it anew, unless it repeats a key."""
    rules, name = _rules(resources), None
    async with aclosing(_read(caller.user_id, read, body, rules, MEMBER_BUDGET)) as pieces:
        batch = await anext(pieces)
        assert isinstance(batch, Batch)
        (arrival,) = batch.arrivals
        into = await destination(resources, caller, arrival.agent)
        request = idempotency.request_key(key, "import", arrival.agent, arrival.keys, arrival.left_out)

        def record(transaction: Transaction, made: Made) -> None:
            nonlocal name
            name = idempotency.once(transaction, caller, request, lambda: made.id, conversation=made.key)
            if name != made.id:
                raise _Repeated

        if request and (
            done := await resources.store.write(lambda each: idempotency.earlier(each, caller, request))
        ):
            name = done.outcome
        else:
            with suppress(_Repeated):
                await into.create(arrival, _contents_of(arrival, pieces), record)
        async for _ in pieces:  # A worker that has ended its work is kept for the next.
            pass
    if arrival.is_long:
        await erasure.purge_index(resources.store)
    made = reading.conversation_of(await find_own(resources, caller, Target(name or "")))
    return ImportedConversation(**vars(made), left_out=arrival.left_out)
