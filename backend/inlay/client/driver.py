"""Driving one invocation: turns are numbered, controls go out in order, and every wait ends."""

import asyncio
from bisect import insort
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from typing import Any, Literal, Self, TypeVar

from pydantic import TypeAdapter

from inlay.client.connection import LONG_POLL_S, Connection, api_path, checked
from inlay.client.outcomes import InvocationError, Pending
from inlay.core.conversations import Reply
from inlay.core.errors import Conflict, InlayError, NotRunning, StaleTurn
from inlay.core.invocations import Control, Invocation, Invoke, Settlement

T = TypeVar("T")
Interruption = Literal["accepted", "not_running"]
_REPLY = TypeAdapter[Reply](Reply)


class Driver:
    def __init__(self, connection: Connection, invocation: Invocation, one_shot: bool) -> None:
        self.invocation = invocation
        self.turns: list[Reply] = []
        self.settlement: Settlement | None = None
        self.ended: Exception | None = None
        self._connection = connection
        self._path = api_path("invocations", invocation.id)
        self._one_shot = one_shot
        self._turn = 0
        self._prompts_on_their_way = 0
        self._last_control: asyncio.Task[Any] | None = None
        self._waits: list[Pending[Any]] = []
        self.initial = self.wait_for(self._reply(0))

    @classmethod
    async def start(cls, connection: Connection, request: Invoke) -> Self:
        starting = Pending(connection.spawn(connection.request("POST", "/api/invocations", request)))

        async def abort() -> None:
            with suppress(InlayError):  # The flow's own clean-up is still to come.
                await connection.request("POST", f"{api_path('invocations', (await starting)['id'])}/abort")

        try:
            answer = await starting
        except asyncio.CancelledError:
            connection.spawn(abort())
            raise
        return cls(connection, Invocation.model_validate(answer), one_shot=not request.conversation)

    @property
    def turns_left(self) -> int:
        return max(self.invocation.max_turns - self._turn - 1 - self._prompts_on_their_way, 0)

    @property
    def live(self) -> bool:
        """Whether a turn has been asked for whose reply has not come."""
        return self._prompts_on_their_way > 0 or not self.turns or self.turns[-1].turn < self._turn

    def wait_for(self, work: Coroutine[Any, Any, T]) -> Pending[T]:
        """Begin work that `abandon` ends."""
        self._waits.append(wait := Pending(self._connection.spawn(work)))
        if self.ended:
            wait.abandon(self.failure(self.ended))
        return wait

    def abandon(self, error: Exception) -> None:
        """End every wait, now and later, because no reply can be expected any more."""
        self.ended = self.ended or error
        for wait in self._waits:
            wait.abandon(self.failure(self.ended))

    def failure(self, primary: BaseException | None, cleanup: BaseException | None = None) -> InvocationError:
        """An error around `primary` that holds this invocation's turns and settlement."""
        if isinstance(primary, InvocationError) and primary.invocation_id == self.invocation.id:
            primary, cleanup = primary.primary, primary.cleanup or cleanup
        return InvocationError(primary, cleanup, self.turns, self.settlement, self.invocation.id)

    def unheard_errors(self) -> list[BaseException]:
        """Failures of work that nobody awaited, such as a rejected prompt."""
        return [error for wait in self._waits if not wait.awaited and (error := wait.error())]

    def prompt(self, instructions: str) -> Pending[Reply]:
        async def send() -> int:
            try:
                await self._control(type="prompt", turn=self._turn + 1, instructions=instructions)
                self._turn += 1
                return self._turn
            finally:
                self._prompts_on_their_way -= 1

        async def receive() -> Reply:
            return await self._reply(await accepted)

        self._prompts_on_their_way += 1
        accepted = self._in_order(send)
        return self.wait_for(receive())

    def interrupt(self) -> Pending[Interruption]:
        async def send() -> Interruption:
            try:
                await self._control(type="interrupt", turn=self._turn)
            except (NotRunning, StaleTurn):
                return "not_running"
            return "accepted"

        return self._in_order(send)

    async def stop(self) -> None:
        """Interrupt the turn if it is live, and wait for its reply."""
        if self.live:
            await self.interrupt()
        for turn in sorted({*range(self._turn + 1)} - {reply.turn for reply in self.turns}):
            await self._reply(turn)

    async def close(self) -> Settlement:
        """Stop any live turn, close, and wait for the settlement."""
        if self.settlement is None:
            try:
                await self.stop()
                if not self._one_shot:
                    await self._in_order(lambda: self._control(type="close", turn=self._turn))
            except Conflict:  # A prompt whose answer never came had been accepted after all.
                await self._connection.request("POST", f"{self._path}/abort")
            self.settlement = Settlement.model_validate(await self._poll("settlement"))
        return self.settlement

    def _in_order(self, send: Callable[[], Awaitable[T]]) -> Pending[T]:
        # The place in line is taken now, not when the task first runs, so that an interrupt cannot
        # overtake the prompt before it.
        previous = self._last_control

        async def after_previous() -> T:
            if previous:
                await asyncio.wait([previous])
            return await send()

        self._last_control = self._connection.spawn(after_previous())
        return Pending(self._last_control)

    async def _control(self, **fields: Any) -> None:
        await self._connection.request("POST", f"{self._path}/controls", checked(Control, **fields))

    async def _reply(self, turn: int) -> Reply:
        try:
            reply = _REPLY.validate_python(await self._poll(f"turns/{turn}"))
        except InlayError as error:
            raise self.failure(error) from error
        if all(known.turn != turn for known in self.turns):
            insort(self.turns, reply, key=lambda each: each.turn)
        return reply

    async def _poll(self, what: str) -> Any:
        while True:
            if answer := await self._connection.get(f"{self._path}/{what}", {"wait": LONG_POLL_S}):
                return answer
