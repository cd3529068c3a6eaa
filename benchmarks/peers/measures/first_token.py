"""Send to first token on an otherwise idle server, with histories of three lengths."""

import json
import statistics

from benchmarks.peers.driving import Turn, dialogue, take_checked, until_quiet
from benchmarks.peers.figures import Figure, Line
from benchmarks.peers.measures import Measure, Sizes
from benchmarks.peers.product import Fault, Product, fetch

SHORT_HISTORY = 10
TURNS_EACH = 5
TOKENS = 3


def _targets(sizes: Sizes) -> dict[int, float]:
    """How many times faster to be, for each length of history."""
    return {SHORT_HISTORY: 1.5, sizes.short: 2, sizes.history: 2.5}


def _lines(sizes: Sizes) -> list[Line]:
    return [
        Line(f"Send to first token, history of {history:,}, ms", f"{lead}× faster", least_ratio=lead)
        for history, lead in _targets(sizes).items()
    ]


async def _sent_to_model(product: Product) -> list[str]:
    request = json.loads(await fetch(product.http, "GET", f"{product.model.url}/last-request"))
    return [each["content"].strip() for each in request["messages"] if each["role"] != "system"]


async def _times_ms(product: Product, history: int) -> list[float]:
    """After a turn to warm up, the middle one of the timed turns has just that much history."""
    messages = dialogue(history - 2 - TURNS_EACH // 2 * 2)
    conversation, times = await product.create(messages), []
    async with product.chat(conversation) as chat:
        for _ in range(1 + TURNS_EACH):
            await until_quiet(product)
            turn = await take_checked(product, conversation, chat, Turn(TOKENS))
            if await _sent_to_model(product) != [*messages, turn.question]:
                raise Fault("the model was not sent the whole history")
            messages += [turn.question, turn.answer]
            times.append(turn.first_token_s * 1000)
    return times[1:]


async def _take(product: Product, sizes: Sizes) -> list[Figure]:
    figures = []
    for history in _targets(sizes):
        times = [each for _ in range(sizes.rounds) for each in await _times_ms(product, history)]
        figures.append(Figure(statistics.median(times)))
    return figures


FIRST_TOKEN = Measure(_lines, _take, interleaved=True)
