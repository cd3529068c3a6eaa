"""Running a turn whose every step is in the log, so that any worker can take it up again."""

import asyncio
from collections.abc import Awaitable, Callable
from copy import copy

from inlay.core.rows import UserData
from inlay.core.turns import Ending
from inlay.runtime.calls import Parked
from inlay.runtime.imported_bindings import trusted_scopes
from inlay.runtime.job import Job, failure_of
from inlay.runtime.race import first_of
from inlay.runtime.turn_context import TurnContext
from inlay.store import Connection, users
from inlay.store.log import model_rows
from inlay.store.log.turn_log import TurnLog

Steps = Callable[[TurnContext], Awaitable[Ending]]
"""Raises Parked or TurnFailure."""


async def run_turn(job: Job, steps: Steps) -> None:
    log = job.turn_log()
    finished = False

    async def work_and_end() -> None:
        nonlocal finished
        ending = await _ending_of(job, log, steps)
        # No await comes between the last step's writes and the ending, so they commit as one, and
        # a stop that arrives from here on has lost the race.
        finished = True
        await job.end_turn(log, ending)

    work = asyncio.create_task(work_and_end())
    interruption = asyncio.create_task(job.interruption(log))
    try:
        await first_of(work, interruption)
        if not finished:
            work.cancel()
        await asyncio.wait([work])
        if work.cancelled():
            await job.end_turn(log, interruption.result())
        else:
            work.result()
    finally:
        work.cancel()
        interruption.cancel()
        await asyncio.gather(work, interruption, return_exceptions=True)


async def _ending_of(job: Job, log: TurnLog, steps: Steps) -> Ending | None:
    resources, head = job.resources, copy(job.head)

    def load(connection: Connection) -> TurnContext:
        root = resources.catalog.agent_of(connection, head)
        scopes = trusted_scopes(connection, head, root)
        # A branch from before a move lacks the inputs that the new version added.
        scopes[""] = root.definition.default_inputs | scopes.get("", {})
        message = model_rows.one(connection, head.key, head.position.get("message_seq", 0))
        user, personal_instructions = users.name_and_instructions(connection, head.user_id)
        return TurnContext(
            resources,
            log,
            head,
            root,
            user=user,
            personal_instructions=personal_instructions,
            message=message.text if message else "",
            attachments=UserData.model_validate(message.data).attachments if message and message.data else [],
            scopes=scopes,
        )

    try:
        # Only this job changes the conversation now.
        turn = await resources.store.read_with_retry(load, snapshot=False)
        turn.calls.close_those_in_doubt()
        return await steps(turn)
    except Parked:
        return None
    except Exception as error:
        return failure_of(error)
