"""Where turns are replayed one after another: by the ordinary runtime, on a copy that is thrown away."""

import asyncio
import time
from collections.abc import Callable, Hashable
from copy import copy
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from inlay.core.definitions import FrozenAgent
from inlay.core.position import Position
from inlay.core.replays import ReplayedTurn
from inlay.core.rows import Row
from inlay.core.spending import Spend, total
from inlay.core.text import shorten
from inlay.core.turns import Ending
from inlay.models.recent_rows import KnownRows, RecentRows
from inlay.runtime.job import Job
from inlay.runtime.resources import Resources
from inlay.service.replays.recorded_calls import RecordedCalls
from inlay.service.replays.recording import SHOWN_CHARACTERS, Actions, Recording
from inlay.store import Connection, Head, files, users
from inlay.store.log import reading
from inlay.store.log.conversation import ConversationLog, no_such_conversation
from inlay.store.log.copying import Copy
from inlay.store.log.ended_turns import StoredTurn
from inlay.store.log.path import Path
from inlay.store.log.scan import PIECE_BYTES
from inlay.store.log.turn_log import TurnLog
from inlay.store.scratch import Scratch
from inlay.store.store import BareStore

ROWS_AT_ONCE = 100
LOOK_EVERY_S = 0.05
RESTARTED = "The step that the conversation had reached is gone, so the turn began at the first."


class _Trial(Job):
    """It keeps its ending to itself, so the turn is neither settled nor counted as one."""

    ending: Ending | None = None
    is_far_enough: Callable[[], bool] | None = None

    async def interruption(self, log: TurnLog, time_up: asyncio.Future[Ending] | None = None) -> Ending:
        """A turn that was cut off is run only that far."""

        async def cut_off() -> Ending:
            while self.left_s > 0:
                if self.is_far_enough and self.is_far_enough():
                    return Ending("cancel")
                await asyncio.sleep(LOOK_EVERY_S)
            return self.overdue()

        watch = asyncio.create_task(cut_off())
        try:
            return await super().interruption(log, watch)
        finally:
            watch.cancel()

    async def end_turn(self, log: TurnLog, ending: Ending | None) -> None:
        self.ending = ending
        log.interrupt_open_rows("stop")
        await log.flush()


class _CopiedRows(RecentRows):
    """It keeps none of a replayed turn's own rows, whose seqs the next turn gives to others."""

    def __init__(self) -> None:
        self.last_seq = 0
        self._latest: dict[Hashable, KnownRows] = {}

    def take(self, history: Hashable) -> KnownRows | None:
        return self._latest.pop(history, None)

    def keep(self, history: Hashable, known: KnownRows, request_bytes: int) -> None:
        rows = [row for row in known.rows if row.seq <= self.last_seq]
        self._latest = {history: KnownRows(known.floor, min(known.last, self.last_seq), rows)}


class _Original(NamedTuple):
    head: Head
    user: tuple[str, str]
    recording: Recording
    numbering: Copy


def _read_original(connection: Connection, found: StoredTurn) -> _Original:
    head = reading.heads(connection, [found.key]).get(found.key)
    if head is None or head.visibility != "shown":
        raise no_such_conversation()
    recording = Recording(
        Path(connection, head.key, found.seq, straight=head.tip_seq is None), head.imported_seq
    )
    user = users.name_and_instructions(connection, head.user_id)
    return _Original(head, user, recording, Copy(connection, head.key, found.seq))


class Stage:
    def __init__(
        self, resources: Resources, candidate: FrozenAgent, source: BareStore, pace: asyncio.Lock
    ) -> None:
        self.spent: list[Spend] = []
        """By the latest turn, however it ended."""
        self._candidate = candidate
        self._source = source
        self._scratch = Scratch(pace)
        self._resources = replace(resources, store=self._scratch, models=copy(resources.models))
        self._recent = _CopiedRows()
        self._key = self._copied_seq = self._attempt = 0
        self._in_doubt: set[str] = set()
        self._scratch.mark("empty")

    def close(self) -> None:
        self._scratch.close()

    async def replay(self, found: StoredTurn) -> ReplayedTurn:
        """Raises NotFound if the conversation has been deleted."""
        original = await self._source.read(partial(_read_original, found=found), slow=True)
        recording, scratch = original.recording, self._scratch
        await self._copy_history(original)
        scratch.mark("history")
        try:
            await self._copy_files([each.result for each in recording.actions.calls if each.result], original)
            job, notes = await scratch.change(self._key, partial(self._begin, original=original))
            if recording.was_cut_off:
                job.is_far_enough = lambda: recording.is_reached_by(self._actions_of(job))
            try:
                await self._resources.kind_of(self._candidate).run(job)
            finally:
                await asyncio.sleep(0)  # A model call that was cancelled has just been charged.
                head = reading.head_of(scratch.connection, self._key)
                self.spent = list(map(Spend.model_validate, head.spending))
            actions = self._actions_of(job)
        finally:
            scratch.undo_since("history")
        costs = [each.cost for each in self.spent if each.input_tokens or each.output_tokens]
        return ReplayedTurn(
            conversation_id=found.conversation_id,
            turn=found.turn,
            seq=found.seq,
            verdict=recording.verdict_on(actions, job.ending),
            message=shorten(recording.message.text, SHOWN_CHARACTERS) if recording.message else "",
            before=recording.actions.conduct(recording.end),
            after=actions.conduct(job.ending),
            notes=notes + recording.notes,
            usage=total(self.spent),
            cost=None if None in costs else sum(filter(None, costs)),
        )

    def _actions_of(self, job: Job) -> Actions:
        return Actions.after(Path.shown_by_key(self._scratch.connection, self._key), job.head.last_seq)

    async def _copy_history(self, original: _Original) -> None:
        """Only what is new, if the turn follows the one before on its branch."""
        head, start, scratch = original.head, original.recording.start, self._scratch
        # What a model has learnt of a conversation goes by its key, and must not reach the real one.
        key, copied = -head.key, self._copied_seq
        if key != self._key or copied > start or not original.numbering.holds(copied):
            scratch.undo_since("empty")
            scratch.mark("empty")
            scratch.add_user(head.user_id, *original.user)
            fields = {"key": key, "id": head.id, "claims": head.claims}
            scratch.apply(
                lambda each: each.create(head.user_id, head.agent, self._candidate.version, **fields)
            )
            self._key, self._copied_seq, self._in_doubt = key, 0, set()
            self._recent = self._resources.models.recent_rows = _CopiedRows()

        def read(connection: Connection) -> list[Row]:
            path = Path(connection, head.key, start, straight=head.tip_seq is None)
            return reading.page(
                path, self._copied_seq + 1, start, forward=True, limit=ROWS_AT_ONCE, room=PIECE_BYTES
            )

        def append(log: ConversationLog, rows: list[Row]) -> None:
            for row in rows:
                data = original.numbering.renumbered(row.data)
                log.append_stored(
                    row.kind, row.text, path=row.path, data=data, state=row.state, turn=row.turn
                )

        while self._copied_seq < start:
            if not (rows := await self._source.read(read, slow=start - self._copied_seq > ROWS_AT_ONCE)):
                raise no_such_conversation()
            await self._copy_files(rows, original)
            await scratch.change(key, partial(append, rows=rows))
            self._copied_seq = rows[-1].seq
            self._in_doubt |= _in_doubt(rows)
            await asyncio.sleep(0)

    async def _copy_files(self, rows: list[Row], original: _Original) -> None:
        ids = {name for row in rows for each in row.attachments for name in each.file_ids}
        holder, scratch = files.of_conversation(self._key), self._scratch
        if not (ids := ids and ids - {file.id for file in files.held_by(scratch.connection, holder, [*ids])}):
            return
        held = partial(files.held_by, holder=files.of_conversation(original.head.key), ids=[*ids])
        for file in await self._source.read(held):
            async with files.on_disk(self._source, file) as data:
                await files.put(
                    scratch, file.owner, [files.NewFile(file.name, data, file.media_type, file.id)]
                )
            scratch.apply(partial(files.keep, holder=holder, owner=file.owner, ids=[file.id]))

    def _begin(self, log: ConversationLog, original: _Original) -> tuple[_Trial, list[str]]:
        head, recording, numbering = log.head, original.recording, original.numbering
        ended = Position.model_validate(recording.end.position or {})
        stored = recording.earlier and recording.earlier.data.get("position")
        position = Position.model_validate(numbering.renumbered(stored or {}))
        if recording.message and position.message_seq != (seq := numbering.new_seq(recording.message.seq)):
            position.take_message(seq)
        position.options_seq = numbering.new_seq(recording.options_seq)
        if is_lost := position.node_types(self._candidate) is None:
            position.frames = []
        self._attempt, self._recent.last_seq = self._attempt + 1, head.last_seq
        head.status, head.turn, head.attempt = "running", recording.turn, self._attempt
        head.position, head.model = position.stored(), ended.model
        head.imported_seq = numbering.new_seq(recording.imported_seq)
        head.started_at = head.running_since = time.time()
        repeats = {
            *ended.regenerated_tools,
            *(each["tool"] for each in original.head.unknown_effects),
            *self._in_doubt,
            *_in_doubt([each.result for each in recording.actions.calls if each.result]),
        }
        resources = replace(
            self._resources, recorded_calls=partial(RecordedCalls, recording=recording, repeats=repeats)
        )
        return _Trial(resources, copy(head)), [RESTARTED] * is_lost


def _in_doubt(rows: list[Row]) -> set[str]:
    return {row.data["name"] for row in rows if row.kind == "tool_result" and row.data["status"] == "unknown"}
