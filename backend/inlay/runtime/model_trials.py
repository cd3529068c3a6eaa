"""Short requests that show whether a configured model works."""

import asyncio

from inlay.core.errors import Invalid, TurnFailure
from inlay.core.messages import Tool
from inlay.core.rows import Usage
from inlay.models.history import text_message
from inlay.models.protocol import Model, ModelRequest
from inlay.runtime.race import cancel_and_wait, first_of

WAIT_S = 60
CLOCK = Tool("get_time", "Tells the time.", {"type": "object", "properties": {}})


class _FirstToken(asyncio.Event):
    def text(self, piece: str) -> None:
        self.set()

    reasoning = text

    def counted(self, usage: Usage) -> None:
        pass

    def lull(self) -> None:
        pass

    def activity(self, description: str | None) -> None:
        pass


async def answers(model: Model) -> None:
    """Waits for a first token and no longer. Raises Invalid or TurnFailure."""
    sink = _FirstToken()
    asking = asyncio.create_task(model.complete(ModelRequest([text_message("user", "Say OK.")]), sink))
    try:
        await first_of(asking, sink.wait(), timeout=WAIT_S)
        if asking.done():
            asking.result()
        elif not sink.is_set():
            raise Invalid(f"{model.identity.name} sent nothing within {WAIT_S} s. Check its base_url.")
    finally:
        await cancel_and_wait([asking])


async def trouble_with_tools(model: Model) -> str | None:
    request = ModelRequest([text_message("user", f"Call {CLOCK.name} now.")], tools=[CLOCK])
    try:
        async with asyncio.timeout(WAIT_S):
            if (await model.complete(request, _FirstToken())).calls:
                return None
    except TurnFailure as failure:
        return failure.detail
    except TimeoutError:
        pass
    return f"{model.identity.name} did not call one when told to."
