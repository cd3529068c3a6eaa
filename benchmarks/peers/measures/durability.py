"""Whether the text that a client was shown is still there after the reply was cut off."""

import asyncio

from benchmarks.peers.driving import RATE, Turn, open_chats, stored, until_quiet
from benchmarks.peers.figures import Figure, Line
from benchmarks.peers.measures import Measure, Sizes
from benchmarks.peers.product import Fault, Product

CUT_AFTER_CHARACTERS = 250
LAST_WORDS_S = 2


def _lines(_: Sizes) -> list[Line]:
    return [Line(f"Shown text kept after {cut}", "yes", yes_or_no=True) for cut in ("Stop", "`kill -9`")]


async def _keeps_shown_text(product: Product, *, kill: bool) -> bool:
    turn = Turn(60 * RATE)
    async with open_chats(product, 1) as chats:
        [(conversation, chat)] = chats.items()
        taking = asyncio.create_task(turn.take(chat))
        while len(turn.shown) < CUT_AFTER_CHARACTERS:
            if (await asyncio.wait([taking], timeout=1 / RATE))[0]:
                raise Fault("the reply ended before it could be cut off") from taking.exception()
        if kill:
            product.kill()
        else:
            await chat.stop()
        # Text that is already on its way counts as shown. The turn may then end in any way.
        await asyncio.gather(asyncio.wait_for(taking, LAST_WORDS_S), return_exceptions=True)
    if kill:
        await product.start()
    await until_quiet(product)
    return any(text.startswith(turn.shown.strip()) for text in await stored(product, conversation))


async def _take(product: Product, _: Sizes) -> list[Figure]:
    return [Figure(await _keeps_shown_text(product, kill=kill)) for kill in (False, True)]


KEPT = Measure(_lines, _take)
