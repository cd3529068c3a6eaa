"""What genai-prices lists about a model. Its tables take 27 MB, so a worker process reads them."""

from __future__ import annotations

import re
from contextlib import suppress
from datetime import UTC, date, datetime, time
from decimal import Decimal
from typing import TYPE_CHECKING, NamedTuple

from inlay.offload import processes

if TYPE_CHECKING:
    from genai_prices import types

OLLAMA_PORT = ":11434"
_ONLY_HOSTED = re.compile(r"gpt-(?!oss)|o\d|claude|gemini|grok")
"""Models whose weights are not published, so that any other address which serves one is a proxy."""


class Rates(NamedTuple):
    """In US dollars for one token."""

    input: float
    cached_input: float
    cache_write: float
    output: float
    reasoning: float
    call: float = 0
    above: int = -1
    """They hold for the whole of a call whose input has more tokens than this."""


class Period(NamedTuple):
    tiers: list[Rates]
    first_day: date = date.min
    hours: tuple[time, time] | None = None

    def holds_at(self, timestamp: float) -> bool:
        moment = datetime.fromtimestamp(timestamp, UTC)
        if self.hours is None:
            return moment.date() >= self.first_day
        (start, end), now = self.hours, moment.timetz()
        return start <= now < end if start <= end else not end <= now < start


async def listed_size(name: str, address: str) -> int | None:
    with suppress(processes.OverBudget):
        return await processes.run(__name__, _size, name, address)
    return None


async def listed_prices(name: str, seller: str) -> list[Period]:
    """Of those that hold at a time, the last one counts. `seller` is an address or a provider's name."""
    return await processes.run(__name__, _periods, name, seller)


def _find(name: str, seller: str = "") -> types.ModelInfo | None:
    """Without a seller, at the model's maker."""
    from genai_prices.data_snapshot import get_snapshot

    provider, url = (None, seller) if "://" in seller else (seller or None, None)
    with suppress(LookupError):
        return get_snapshot().find_provider_model(name, None, provider, url)[1]
    return None


def _sold(name: str, seller: str) -> types.ModelInfo | None:
    if seller and (model := _find(name, seller)):
        return model
    # Ollama's manual has people copy a model to one of OpenAI's names.
    model = None if seller == "ollama" or OLLAMA_PORT in seller else _find(name)
    return model if model and _ONLY_HOSTED.match(model.id) else None


def _size(name: str, address: str) -> int | None:
    model = _find(name, address) or _find(name)
    return model and model.context_window


def _periods(name: str, seller: str) -> list[Period]:
    from genai_prices import types

    model = _sold(name, seller)
    if model is None:
        return []
    if isinstance(model.prices, types.ModelPrice):
        return [Period(_tiers(model.prices))]
    periods = [Period(_tiers(model.prices[0].prices))]
    for each in model.prices:
        period = Period(_tiers(each.prices))
        if isinstance(when := each.constraint, types.StartDateConstraint):
            period = period._replace(first_day=when.start_date)
        elif when is not None:
            start, end = (at.replace(tzinfo=at.tzinfo or UTC) for at in (when.start_time, when.end_time))
            period = period._replace(hours=(start, end))
        periods.append(period)
    return periods


def _tiers(price: types.ModelPrice) -> list[Rates]:
    from genai_prices.types import TieredPrices

    tiered = (each for each in vars(price).values() if isinstance(each, TieredPrices))
    starts = {tier.start for each in tiered for tier in each.tiers}
    return [_rates(price, above) for above in sorted({-1, *starts})]


def _rates(price: types.ModelPrice, above: int) -> Rates:
    """The library's own sums show what one more token of each kind costs."""
    from genai_prices import Usage

    def cost(more: int = 0, **tokens: int) -> Decimal:
        return price.calc_price(Usage(input_tokens=above + 2 + more, **tokens))["total_price"]

    least = cost()
    one = cost(1) - least
    return Rates(
        input=float(one),
        cached_input=float(cost(1, cache_read_tokens=1) - least),
        cache_write=float(cost(1, cache_write_tokens=1) - least),
        output=float(cost(output_tokens=1) - least),
        reasoning=float(cost(output_tokens=1, output_reasoning_tokens=1) - least),
        call=float(least - one * (above + 2)),
        above=above,
    )
