"""An invocation as a block: prompts, interrupts and handoff inside it, and clean-up on the way out."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Generic, Self, cast

from inlay.client.connection import Connection
from inlay.client.driver import Driver, Interruption
from inlay.client.handlers import Handlers
from inlay.client.handoff import SUMMARY_PROMPT, summary_from, updated, with_summary
from inlay.client.observer import Observation, Observer, OnEvent
from inlay.client.outcomes import InvocationError, Pending
from inlay.client.turns import serve_calls
from inlay.client.types import Bindings
from inlay.core.errors import Busy, Conflict, InlayError, TurnLimit
from inlay.core.invocations import Invoke, Settlement
from inlay.core.rows import Kind

if TYPE_CHECKING:
    from inlay.client.types import TypedReply


@dataclass(frozen=True)
class Surroundings:
    """What a talk gets from its flow, and passes on to a successor."""

    connection: Connection
    begun: list[Talk[Any]]
    handlers: Handlers
    on_event: OnEvent | None
    event_kinds: Collection[Kind] | None


class Talk(Generic[Bindings]):
    """Made by `Flow.conversation`. Use it with `async with`."""

    def __init__(self, around: Surroundings, brief: Invoke, inherited_summary: str | None = None) -> None:
        self.summary: str | None = None
        """What the agent wrote for its successor."""
        self.successor: Talk[Bindings] | None = None
        self._around = around
        self._brief = brief
        self._request = brief if inherited_summary is None else with_summary(brief, inherited_summary)
        self._started: Driver | None = None
        self._observer: Observer | None = None
        self._handoff: Pending[Talk[Bindings]] | None = None

    @property
    def conversation_id(self) -> str:
        return self._driver.invocation.conversation_id

    @property
    def initial(self) -> Pending[TypedReply[Bindings]]:
        """The reply to the instructions."""
        return cast(Any, self._driver.initial)

    @property
    def turns(self) -> list[TypedReply[Bindings]]:
        """The replies received so far."""
        return cast(Any, self._driver.turns)

    @property
    def turns_left(self) -> int:
        """How many more prompts the grant allows."""
        return self._driver.turns_left

    @property
    def settlement(self) -> Settlement | None:
        return self._driver.settlement

    @property
    def observation(self) -> Observation:
        return self._observer.observation if self._observer else "unobserved"

    @property
    def observation_error(self) -> Exception | None:
        return self._observer.error if self._observer else None

    async def __aenter__(self) -> Self:
        if self._started:
            raise Conflict("This invocation has begun already; ask the flow for another.", code="reused")
        around = self._around
        self._started = driver = await Driver.start(around.connection, self._request)
        around.begun.append(self)
        if around.on_event:
            self._observer = Observer(
                around.connection, self.conversation_id, around.on_event, around.event_kinds
            )
        if around.handlers != Handlers():
            driver.wait_for(self._serve_calls())
        return self

    async def __aexit__(self, _: object, error: BaseException | None, __: object) -> None:
        # In a task of its own, so that a cancellation does not cut the clean-up short.
        failure = await Pending(self._around.connection.spawn(self._leave(error)))
        if failure and (error is None or isinstance(error, Exception)):
            raise failure from failure.primary or failure.cleanup

    def prompt(self, instructions: str) -> Pending[TypedReply[Bindings]]:
        """Begin the next turn now. Awaiting gives its reply, or raises the rejection, such as Busy."""
        if self._handoff and not self._handoff.error():
            raise Busy("A handoff has begun; prompt the successor that it returns.")
        self._check_open()
        return cast(Any, self._driver.prompt(instructions))

    async def interrupt(self) -> Interruption:
        """Ask the current turn to stop. Its reply says whether it did."""
        return "not_running" if self.settlement else await self._driver.interrupt()

    def handoff(
        self, *, files: Mapping[str, str] | None = None, instructions: str | None = None
    ) -> Pending[Talk[Bindings]]:
        """Pass the work to one successor, with files replaced by name or instructions appended.

        Further calls join the same handoff until the successor is dispatched. A refusal changes nothing.
        """
        if self._handoff and (error := self._handoff.error()):
            raise error
        if self.successor:
            raise Conflict("The successor has been dispatched; give the update to it.", code="handed_off")
        self._check_open()
        brief = updated(self._brief, files or {}, instructions)
        if not self._handoff:
            if not self.turns_left:
                raise TurnLimit("No turn is left for a summary, so nothing was interrupted or handed off.")
            self._handoff = self._driver.wait_for(self._hand_over())
        self._brief = brief
        return self._handoff

    def abandon(self, error: Exception) -> None:
        """End every wait with this error. It says nothing to the server."""
        self._driver.abandon(error)

    @property
    def _driver(self) -> Driver:
        if self._started is None:
            raise Conflict("The invocation has not begun; enter it with `async with`.", code="not_started")
        return self._started

    def _check_open(self) -> None:
        if self._driver.ended:
            raise self._driver.failure(self._driver.ended)

    async def _serve_calls(self) -> None:
        try:
            await serve_calls(self._around.connection, self.conversation_id, self._around.handlers)
        except Exception as error:
            self.abandon(error)

    async def _hand_over(self) -> Talk[Bindings]:
        driver = self._driver
        try:
            await driver.stop()
            self.summary = summary_from(await driver.prompt(SUMMARY_PROMPT))
            if error := _failure_of(await driver.close()):
                raise error
            # Reading the brief and naming the successor are one step, so an update is in it or is refused.
            brief = self._brief.model_copy(update={"version": driver.invocation.version})
            self.successor = Talk(self._around, brief, self.summary)
            return await self.successor.__aenter__()
        except Exception as error:
            raise driver.failure(error) from error

    async def _leave(self, primary: BaseException | None) -> InvocationError | None:
        driver = self._driver
        primary = primary or driver.ended or next(iter(driver.unheard_errors()), None)
        if driver.live or (self._handoff and not self._handoff.done()):
            primary = primary or Conflict(
                "The block was left before a turn's reply had come, so the turn was told to stop. "
                "Await each reply, after interrupt() too.",
                code="turn_live",
            )
        if self._handoff and primary:
            self._handoff.abandon(driver.failure(primary))
        cleanup = None
        try:
            settlement = await driver.close()
            primary = primary or _failure_of(settlement)
        except Exception as error:
            cleanup = error
        driver.abandon(Conflict("The invocation's block has been left.", code="closed"))
        if self._observer:
            await self._observer.finish(self.settlement.turns if self.settlement else None)
        successor = self.successor
        if successor and successor._started and (later := await successor._leave(None)):
            primary, cleanup = primary or later, cleanup or later.cleanup
        return driver.failure(primary, cleanup) if primary or cleanup else None


def _failure_of(settlement: Settlement) -> InlayError | None:
    if settlement.outcome == "done":
        return None
    error = settlement.error
    return InlayError(error.detail, code=error.code) if error else InlayError("The invocation failed.")
