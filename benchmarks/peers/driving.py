"""Holding conversations with any product, and checking that it did the job."""

import asyncio
import json
import sys
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from functools import cache

from benchmarks.harness import cpu_s
from benchmarks.library import Prose
from benchmarks.paced_model import order, reply_of
from benchmarks.peers.product import Chat, Fault, Product

RATE = 50
"""Tokens a second."""
QUIET_S = 0.1
STORE_WITHIN_S = 10
LOOK_AGAIN_S = 0.02
_prose = cache(Prose)


def say(progress: str) -> None:
    print(progress, file=sys.stderr, flush=True)


def dialogue(length: int) -> list[str]:
    """Messages of about 400 characters, the same for every product."""
    _prose().chance.seed(length)
    return [_prose().message() for _ in range(length)]


async def until_quiet(product: Product) -> None:
    """Wait for work that goes on behind an answer, so that it is charged to no later request.

    Then any other products have their turns.
    """
    for _ in range(int(STORE_WITHIN_S / QUIET_S)):
        before = cpu_s(product.pid)
        await asyncio.sleep(QUIET_S)
        if cpu_s(product.pid) == before:
            break
    if product.machine:
        product.machine.release()
        await product.machine.acquire()


async def stored(product: Product, conversation: str) -> list[str]:
    return [text.strip() for text in product.messages_in(json.loads(await product.reopen(conversation)))]


class Turn:
    """One message, and its reply as a client saw it."""

    def __init__(self, tokens: int, rate: int = RATE, about: str | None = None) -> None:
        self.question = f"{order(tokens, rate)} {about or _prose().message()}"
        self.answer = reply_of(tokens).strip()
        self.shown, self.tokens_shown = "", 0
        self.first_token_s = self.took_s = float("inf")
        self.lag_s = 0.0
        """The longest that a token came after its time, had the model begun at the instant of the send."""
        self._sent = 0.0

    async def take(self, chat: Chat, after_s: float = 0) -> None:
        await asyncio.sleep(after_s)
        self._sent = time.perf_counter()
        try:
            await chat.ask(self.question, self._show)
        except* Fault as refusal:
            # A product that refuses some turns under load still gets its figure, with the flaw beside it.
            say(f"    {refusal.exceptions[0]}")
        self.took_s = time.perf_counter() - self._sent

    def _show(self, piece: str) -> None:
        elapsed = time.perf_counter() - self._sent
        if not self.shown:
            self.first_token_s = elapsed
        self.lag_s = max(self.lag_s, elapsed - self.tokens_shown / RATE)
        self.tokens_shown += piece.count(" ")
        self.shown += piece

    @property
    def whole(self) -> bool:
        return self.shown.strip() == self.answer

    async def is_stored(self, product: Product, conversation: str) -> bool:
        return (await stored(product, conversation))[-2:] == [self.question, self.answer]


async def flaw_in(product: Product, turns: dict[str, Turn]) -> str:
    """Say what is amiss with the latest turn of each conversation, if anything."""
    if broken := sum(not turn.whole for turn in turns.values()):
        return f"{broken} of {len(turns)} replies not whole"
    missing, deadline = turns, None
    while missing := {key: turn for key, turn in missing.items() if not await turn.is_stored(product, key)}:
        deadline = deadline or time.monotonic() + STORE_WITHIN_S
        if time.monotonic() > deadline:
            return f"{len(missing)} of {len(turns)} turns not stored"
        await asyncio.sleep(LOOK_AGAIN_S)
    return ""


async def take_checked(product: Product, conversation: str, chat: Chat, turn: Turn) -> Turn:
    await turn.take(chat)
    if flaw := await flaw_in(product, {conversation: turn}):
        raise Fault(flaw)
    return turn


@asynccontextmanager
async def open_chats(product: Product, count: int) -> AsyncIterator[dict[str, Chat]]:
    """New conversations of one turn each."""
    async with AsyncExitStack() as stack:
        opening = dialogue(2)
        conversations = [await product.create(opening) for _ in range(count)]
        yield {each: await stack.enter_async_context(product.chat(each)) for each in conversations}


async def take_together(chats: dict[str, Chat], turns: Sequence[Turn], spread_s: float = 0) -> None:
    async with asyncio.TaskGroup() as group:
        for number, (chat, turn) in enumerate(zip(chats.values(), turns, strict=True)):
            group.create_task(turn.take(chat, spread_s * number / len(chats)))
