"""A framework's own tools and questions as calls, so that consent, approvals and recovery hold for them."""

import logging
from collections import Counter
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, NamedTuple

from pydantic_core import from_json, to_jsonable_python

from inlay.agents.python.adapters.earlier import FRAMEWORK
from inlay.agents.python.reply import Reply
from inlay.agents.python.steps import Steps
from inlay.core.agent import ToolDenied, ToolError
from inlay.core.definitions import ToolSpec
from inlay.core.errors import TurnFailure
from inlay.core.rows import StepData, ToolCallData
from inlay.core.tool import ToolContext
from inlay.runtime.calls import LocalTool
from inlay.tools.functions import describe_exception
from inlay.tools.output import ToolOutput

logger = logging.getLogger(__name__)
MODEL_ERROR = "model_error"
_AHEAD = "approval/"
"""Begins the key of a call that was approved before the framework came to make it."""


class Done(NamedTuple):
    """What came of running a tool."""

    output: ToolOutput
    kept: Any = None
    """JSON that gives the framework its result again. Without it, a later run makes the call anew."""


def plain(value: Any) -> Any:
    """For showing, so whatever has no JSON form is given in words."""
    return to_jsonable_python(value, fallback=str, bytes_mode="base64", inf_nan_mode="null")


def spec_of(name: str, description: str | None, metadata: Mapping[str, Any] | None) -> ToolSpec:
    """The framework checks the arguments, so the spec does not."""
    idempotent = (metadata or {}).get("idempotent") is True
    return ToolSpec(
        name=name, source="python", description=description or "", parameters={}, idempotent=idempotent
    )


def model_failure(model: str, error: Exception) -> TurnFailure:
    """The provider's words may quote a key, so only the log has them."""
    logger.warning("An agent's own model %s failed: %s", model, describe_exception(error))
    what = (
        f"answered {status}" if isinstance(status := getattr(error, "status_code", None), int) else "failed"
    )
    return TurnFailure(MODEL_ERROR, f"The model {model} {what}. Retry; operators can see why in the log.")


def _approval(spec: ToolSpec) -> LocalTool:
    async def approved(_arguments: dict[str, Any], _caller: ToolContext) -> ToolOutput:
        return ToolOutput("ok", "Approved.")

    return LocalTool(spec.model_copy(update={"approval": True}), approved)


class Keys:
    """Tells apart the steps of one name, by how many came before."""

    def __init__(self) -> None:
        self._counts = Counter[str]()

    def next(self, name: str) -> str:
        self._counts[name] += 1
        return f"{name}#{self._counts[name]}"


class FrameworkCalls:
    def __init__(self, steps: Steps) -> None:
        self.steps = steps
        self._context = steps.context
        self._limit = self._context.resources.config.settings.tools.output_characters
        self._reply_seq = 0
        approved = {each["call_id"] for each in self._context.head.calls if each["state"] == "approved"}
        self._ahead = {
            key: call
            for key, each in steps.journal.steps.items()
            if key.startswith(_AHEAD)
            and isinstance(call := each.data, ToolCallData)
            and call.call_id in approved
        }

    def output(self, value: Any) -> ToolOutput:
        return ToolOutput.of(plain(value), self._limit)

    def failure(self, cause: str | BaseException) -> ToolOutput:
        return ToolOutput.failure(cause if isinstance(cause, str) else describe_exception(cause), self._limit)

    def keep(self, key: str, value: Any) -> None:
        """Unlike a note, it replaces what the key had, and is written while the run waits for its tools."""
        if not self.steps.run.is_over:
            self._context.log.append(StepData(step=key, value=value), path=self.steps.frame.path)

    def replied(self, reply: Reply) -> None:
        """The calls that follow belong to this reply, which has just closed."""
        self._reply_seq = reply.answer.seq or self._context.log.last_seq
        self._context.checkpoint()

    async def run(
        self,
        key: str,
        spec: ToolSpec,
        arguments: dict[str, Any],
        work: Callable[[ToolContext], Awaitable[Done]],
        *,
        model_call_id: str | None,
        timeout_s: float | None,
    ) -> Any:
        """What an earlier run kept of the call, or None once `work` has made it. Raises ToolError."""
        spec = self._context.agent_at(self.steps.frame.path).definition.with_approval(spec)
        key, arguments = self._taken_over(key, spec.name, arguments)
        data = self._of_the_model(model_call_id)
        began = ended = False

        async def run(_arguments: dict[str, Any], caller: ToolContext) -> ToolOutput:
            nonlocal began, ended
            began = True
            done = await work(caller)
            ended = True
            if done.kept is not None:
                self.keep(f"{key}=", done.kept)
            return done.output

        while True:
            tool = LocalTool(spec, run, timeout_s)
            result = await self.steps.call(key, tool, plain(arguments), by="model", data=data)
            if result.status == "denied":
                raise ToolDenied(spec.name, result.text)
            if ended:
                return None
            if began:
                raise ToolError(spec.name, result.text)
            if (kept := self.steps.recorded(f"{key}=")) is not None:
                return kept
            key += "+"

    def _of_the_model(self, model_call_id: str | None) -> dict[str, Any]:
        return {"model_call_id": model_call_id, "origin": FRAMEWORK.origin, "reply_seq": self._reply_seq}

    def _taken_over(self, key: str, name: str, arguments: dict[str, Any]) -> tuple[str, dict[str, Any]]:
        """The key and arguments of the same call, if that was approved ahead. Otherwise its own."""
        taken = self.steps.recorded(f"{key}>")
        if taken is None and key not in self.steps.journal.steps:
            same = (
                at for at, call in self._ahead.items() if (call.name, call.arguments) == (name, arguments)
            )
            if taken := next(same, None):
                self.keep(f"{key}>", taken)
        if taken is None:
            return key, arguments
        self._ahead.pop(taken, None)
        return taken, self.steps.journal.steps[taken].row.data["arguments"]

    async def refusal_ahead(
        self, key: str, name: str, arguments: dict[str, Any], model_call_id: str | None
    ) -> str | None:
        """As `refusal`, but the call stays open for `run`, so that its approval and result are one call's."""
        if _AHEAD + key in self._ahead:
            return None
        code = self._context.agent_at(self.steps.frame.path).python
        tool = _approval((code and code.tools.get(name)) or spec_of(name, None, None))
        data = self._of_the_model(model_call_id)
        result = await self.steps.call(_AHEAD + key, tool, plain(arguments), by="model", data=data)
        return result.text if result.status == "denied" else None

    async def close_those_not_taken(self) -> None:
        """The framework did these in a way of its own, or with other arguments."""
        while self._ahead:
            key, call = self._ahead.popitem()
            await self.refusal(key, call.name, call.arguments)

    async def refusal(self, key: str, name: str, arguments: dict[str, Any]) -> str | None:
        """Wait for an approval of something that the framework will then do. None if it is given."""
        tool = _approval(spec_of(name, None, {"idempotent": True}))
        result = await self.steps.call(key, tool, plain(arguments))
        return None if result.status == "ok" else result.text

    async def answer(self, key: str, name: str, arguments: dict[str, Any], *, has_effect: bool) -> Any:
        """Wait for a client or a person to give a call's result. Raises ToolError."""
        spec = spec_of(name, None, {"idempotent": not has_effect}).model_copy(update={"source": "client"})
        by = "model" if has_effect else "node"
        result = await self.steps.call(key, LocalTool(spec), plain(arguments), by=by)
        if result.status != "ok":
            self.steps.failed_at[error := ToolError(name, result.text)] = result.seq
            raise error
        return from_json(result.text) if result.is_json else result.text
