"""The one place that runs tool calls: it records them, asks for consent, and parks for clients."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Coroutine, Mapping, Sequence
from copy import deepcopy
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from inlay.core.attachments import Attachment
from inlay.core.calls import UNANSWERED, OpenCall, after_consent, may_repeat, new_call_id
from inlay.core.definitions import ToolSpec
from inlay.core.machines import CallMove
from inlay.core.rows import CalledBy, CallStatus, Row, ToolCallData, ToolResultData
from inlay.core.schemas import inputs_for_tools
from inlay.core.tool import ToolContext
from inlay.offload import schemas
from inlay.runtime import approvers, attached, uploads
from inlay.store.log import attachments, open_calls, reading
from inlay.store.log.inputs import given_inputs
from inlay.tools.output import ToolOutput

if TYPE_CHECKING:
    from inlay.runtime.turn_context import TurnContext


class Parked(Exception):
    """The turn cannot go on until a client answers."""


class CallResult(NamedTuple):
    status: CallStatus
    text: str
    is_json: bool
    turn: int
    seq: int

    @classmethod
    def of(cls, row: Row) -> CallResult:
        result = ToolResultData.model_validate(row.data)
        return cls(result.status, row.text, result.is_json, row.turn, row.seq)


class LocalTool(NamedTuple):
    """A tool as its caller brings it. Without `run`, the toolbox or a client has it."""

    spec: ToolSpec
    run: Callable[[dict[str, Any], ToolContext], Coroutine[Any, Any, ToolOutput]] | None = None
    timeout_s: float | None = None


@cache
def _data_folder(home: Path, agent: str) -> Path:
    return home / "data" / agent


class Calls:
    def __init__(self, turn: TurnContext) -> None:
        self._turn = turn
        self._log = turn.log
        self._open = [OpenCall.model_validate(each) for each in turn.head.calls]
        self._unknown = open_calls.unknown_effects(turn.head)
        """Ahead of the stored ones, which follow at the next commit."""
        self._results: dict[str, CallResult] = {}
        self._approvers: dict[tuple[str, str], list[str]] = {}
        self._inputs: dict[str, Any] | None = None
        self._attachments: list[Attachment] | None = None

    def request(
        self,
        path: str,
        name: str,
        arguments: dict[str, Any],
        *,
        by: Literal["model", "node"],
        refusal: str | None = None,
        result: str | None = None,
        data: dict[str, Any] | None = None,
        consented: bool = False,
    ) -> str:
        """Record a call and return its id. One that is refused, or has its result already, closes at once.

        `consented` says that a person has asked for it, knowing that it may repeat an effect.
        """
        call_id = new_call_id()
        call = OpenCall(call_id=call_id, name=name, arguments=arguments, path=path, by=by)
        recorded = ToolCallData(call_id=call_id, name=name, arguments=arguments, by=by, **(data or {}))
        self._log.append(recorded, path=path)
        if refusal is not None:
            self._close(call, "error", f"Not run. {refusal}")
            return call_id
        if result is not None:
            self._close(call, "ok", result)
            return call_id
        call.repeat = consented
        self._open.append(call)
        self._log.put_call(call)
        return call_id

    def is_open(self, call_id: str) -> bool:
        return any(each.call_id == call_id for each in self._open)

    def close_those_in_doubt(self) -> None:
        """Before any step: those that an earlier attempt had started."""
        for call in [each for each in self._open if each.in_doubt]:
            self._close(call, "unknown", UNANSWERED["unknown"])

    def abandon(self, call_id: str | None = None) -> None:
        """Close a call that nothing waits for any more, or all of them."""
        for call in [each for each in self._open if call_id in (None, each.call_id)]:
            status = "unknown" if call.in_doubt else "cancelled"
            self._close(call, status, UNANSWERED[status])

    async def resolve(self, by: CalledBy, local: Mapping[str, LocalTool] | None = None) -> None:
        """Give the open calls of models, or of nodes, their results. Raises Parked if some must wait."""
        calls = [each for each in self._open if each.by == by]
        await self._resolve([(each, (local or {}).get(each.name) or self._frozen(each)) for each in calls])
        for call in calls if by == "model" else ():
            del self._results[call.call_id]

    async def resolve_one(self, call_id: str, tool: LocalTool) -> CallResult:
        """Beside any others that are under way. Raises Parked."""
        await self._resolve([(each, tool) for each in self._open if each.call_id == call_id])
        return self._results.pop(call_id)

    async def _resolve(self, calls: list[tuple[OpenCall, LocalTool]]) -> None:
        runnable = []
        for call, tool in calls:
            spec = tool.spec
            if call.in_doubt:  # The step that started it was cancelled.
                self.abandon(call.call_id)
                continue
            if call.waiting:
                continue
            if call.state == "new":
                call.idempotent = spec.idempotent
                if not await self._fits(call, spec):
                    continue
            named = call.approvers if call.state == "started" else await self._approvers_of(call)
            if not call.repeat and self._may_repeat(call):
                call.repeat = True
                self._ask(call, named)
            # An approval does not count if others have been named since it was given.
            elif (call.state == "new" and spec.approval) or (named and named != call.approvers):
                self._ask(call, named)
            elif spec.source == "client":
                self._begin(call, "hand_over")
            else:
                runnable.append((call, tool))
        if runnable:
            await self._run(runnable)
        if any(call.call_id not in self._results for call, _ in calls):
            raise Parked

    async def _fits(self, call: OpenCall, spec: ToolSpec) -> bool:
        """A call whose arguments do not is closed."""
        if problem := await schemas.misfit(self._turn.head.user_id, call.arguments, spec.parameters):
            self._close(call, "error", f"Not run. The arguments do not fit the tool's schema: {problem}")
        return not problem

    async def result_of(self, call_id: str) -> CallResult | None:
        """The result of a node's call, which a client or an earlier attempt may have stored."""
        if call_id in self._results:
            return self._results.pop(call_id)
        row = await self._turn.resources.store.read_with_retry(
            lambda connection: reading.row_of_call(connection, self._log.key, "tool_result", call_id)
        )
        return row and CallResult.of(row)

    async def arguments_of(self, call_id: str) -> dict[str, Any]:
        row = await self._turn.resources.store.read_with_retry(
            lambda connection: reading.row_of_call(connection, self._log.key, "tool_call", call_id)
        )
        call = row and row.payload
        assert isinstance(call, ToolCallData)
        return call.arguments

    async def _approvers_of(self, call: OpenCall) -> list[str]:
        turn, which = self._turn, (call.path, call.name)
        if which not in self._approvers:
            self._approvers[which] = await turn.resources.store.read_with_retry(
                lambda connection: approvers.in_force(turn.resources, connection, turn.root, *which)
            )
        return self._approvers[which]

    def _ask(self, call: OpenCall, named: list[str]) -> None:
        call.approvers, call.decision = named, None
        self._move(call, "ask")

    def _may_repeat(self, call: OpenCall) -> bool:
        regenerated = call.name in self._turn.position.regenerated_tools
        return not call.idempotent and (regenerated or may_repeat(call, self._unknown))

    async def _run(self, calls: list[tuple[OpenCall, LocalTool]]) -> None:
        for _, tool in calls:
            if tool.run is None:
                await self._turn.resources.toolbox.check(tool.spec)
        if self._inputs is None:
            given = await self._turn.resources.store.read_with_retry(partial(given_inputs, key=self._log.key))
            self._inputs = inputs_for_tools(
                self._turn.root.definition, given, imported=self._turn.head.imported_seq > 0
            )
        if self._attachments is None:
            self._attachments = await self._turn.resources.store.read_with_retry(
                partial(attachments.offered, key=self._log.key)
            )
        for call, _ in calls:
            self._begin(call, "start")
        self._log.set(activity=", ".join(dict.fromkeys(call.name for call, _ in calls)))
        # The start is durable before the effect, so that a crash can never cause a silent second run.
        await self._log.flush()
        if len(calls) == 1:
            # With no task to wait for, its result shares a commit with the next step's start.
            await self._execute(*calls[0])
        else:
            async with asyncio.TaskGroup() as parallel:
                for call, tool in calls:
                    parallel.create_task(self._execute(call, tool))
        self._log.set(activity=None)

    async def _execute(self, call: OpenCall, tool: LocalTool) -> None:
        turn, toolbox = self._turn, self._turn.resources.toolbox
        agent = turn.agent_at(call.path).definition.id
        caller = ToolContext(
            user=turn.user,
            claims=deepcopy(turn.head.claims or {}),
            conversation_id=turn.head.id,
            call_id=call.call_id,
            inputs=deepcopy(self._inputs or {}),
            agent=agent,
            data_folder=_data_folder(turn.resources.config.home, agent),
            attachments=attached.readers(turn.resources.store, self._log.key, self._attachments or []),
        )
        if tool.run:
            output = await toolbox.run(tool.run(deepcopy(call.arguments), caller), tool.timeout_s)
        else:
            output = await toolbox.call(tool.spec, call.arguments, caller, for_model=call.by == "model")
        # Not knowing what became of an idempotent call is only a failure, since it may be made again.
        status = "error" if output.status == "unknown" and call.idempotent else output.status
        stored, problem = await uploads.put_returned(turn.resources, turn.head.user_id, output.files)
        if problem:
            self._close(call, "error", f"The tool ran. {problem}\n{output.text}")
            return
        if stored:
            self._attachments = [*(self._attachments or []), *stored][-attachments.MOST_OFFERED :]
            self._log.along(partial(attachments.keep, attachments=stored))
        self._close(call, status, output.text, is_json=output.is_json, files=stored)

    def _frozen(self, call: OpenCall) -> LocalTool:
        return LocalTool(self._turn.agent_at(call.path).tools[call.name])

    def _begin(self, call: OpenCall, move: CallMove) -> None:
        if call.repeat:
            self._unknown = after_consent(call, self._unknown)
            self._log.use_consent(call)
        call.approvers = []  # A client tool's result comes from the owner, whoever approved it.
        self._move(call, move)

    def _move(self, call: OpenCall, move: CallMove) -> None:
        call.move(move)
        self._log.put_call(call)

    def _close(
        self,
        call: OpenCall,
        status: CallStatus,
        text: str,
        *,
        is_json: bool = False,
        files: Sequence[Attachment] = (),
    ) -> None:
        self._open = [each for each in self._open if each is not call]
        if status == "unknown":
            self._unknown.append(call.as_effect)
        self._log.close_call(call, status, text, is_json=is_json, attachments=files)
        self._results[call.call_id] = CallResult(status, text, is_json, self._log.turn, self._log.last_seq)
