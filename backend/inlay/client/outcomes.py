"""How invocations end, for the program that made them."""

from __future__ import annotations

import asyncio
from collections.abc import Generator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from inlay.client.observer import Observation
from inlay.client.types import Bindings
from inlay.core.conversations import Reply
from inlay.core.errors import InlayError
from inlay.core.invocations import Settlement
from inlay.core.text import shorten

if TYPE_CHECKING:
    from inlay.client.types import TypedReply

T = TypeVar("T")
QUOTED_CHARACTERS = 500


@dataclass(frozen=True)
class Call(Generic[Bindings]):
    """A one-shot invocation that has settled."""

    reply: TypedReply[Bindings]
    settlement: Settlement
    conversation_id: str
    observation: Observation


class InvocationError(InlayError):
    """An invocation, or the block around it, failed. It keeps everything that was learned before.

    `primary` is what went wrong first and `cleanup` what went wrong in closing; either may be None.
    Without a `settlement`, the agent is not known to have stopped.
    """

    code = "invocation_failed"

    def __init__(
        self,
        primary: BaseException | None,
        cleanup: BaseException | None = None,
        turns: Sequence[Reply] = (),
        settlement: Settlement | None = None,
        invocation_id: str | None = None,
    ) -> None:
        first = primary or cleanup
        quoted = first.detail if isinstance(first, InlayError) else f"{type(first).__name__}: {first}"
        also = " Cleaning up failed too." if primary and cleanup else ""
        code = first.code if isinstance(first, InlayError) else None
        super().__init__(shorten(quoted, QUOTED_CHARACTERS) + also, code=code)
        self.primary = primary
        self.cleanup = cleanup
        self.turns = list(turns)
        self.settlement = settlement
        self.invocation_id = invocation_id


class Pending(Generic[T]):
    """Work that has begun. Cancelling a wait for it stops nothing, and it can be awaited again."""

    def __init__(self, task: asyncio.Task[T]) -> None:
        self.awaited = False
        self._task = task
        self._abandoned: Exception | None = None
        task.add_done_callback(lambda _: self.error())

    def __await__(self) -> Generator[Any, None, T]:
        self.awaited = True
        return self._result().__await__()

    def done(self) -> bool:
        return self._task.done()

    def error(self) -> BaseException | None:
        """Why the work failed, once it has."""
        if self._task.cancelled():
            return self._abandoned or InvocationError(InlayError("The client was closed.", code="detached"))
        return self._task.exception() if self._task.done() else None

    def abandon(self, error: Exception) -> None:
        """End the work, and every wait for it with this error."""
        self._abandoned = self._abandoned or error
        self._task.cancel()

    async def _result(self) -> T:
        await asyncio.wait([self._task])
        if error := self.error():
            raise error
        return self._task.result()
