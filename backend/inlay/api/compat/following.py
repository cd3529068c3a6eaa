"""Following one turn on the tail, and sending what a protocol makes of it."""

from collections.abc import AsyncGenerator

from pydantic_core import from_json, to_json

from inlay.api.compat.turn_events import TurnEvent, TurnReader
from inlay.api.parameters import Context
from inlay.core.calls import OpenCall
from inlay.core.rows import Row
from inlay.store.log.conversation import no_such_conversation
from inlay.store.log.tail import Start

DONE = b"data: [DONE]\n\n"


def data_event(value: object) -> bytes:
    return b"data: %s\n\n" % to_json(value)


async def follow_turn(
    context: Context, key: int, after_seq: int, *, skip_cut_off: bool = False
) -> AsyncGenerator[list[TurnEvent]]:
    """The events of the rows after `after_seq`, on whatever branch, up to the first Ended or Waiting.

    A batch is empty after a quiet while. Raises what ends any stream: a delete, lost access, lost storage.
    The caller has checked access to the conversation.
    """
    reader, tail = TurnReader(skip_cut_off=skip_cut_off), context.resources.store.tail
    with (
        tail.follow(key, Start(after_seq, by_seq=True), context.caller.user_id) as follower,
        context.access.watching(context.caller, follower.end),
    ):
        while not reader.is_over:
            batch = await follower.next()
            for name, data, _ in batch:
                if name == "delta":
                    reader.add_delta(**from_json(data))
                elif name == "row":
                    reader.add_row(Row.model_validate(from_json(data)))
                elif name == "waiting":
                    reader.add_waiting([OpenCall.model_validate(each) for each in from_json(data)])
                else:
                    raise no_such_conversation()
            if (events := reader.take()) or not batch:
                yield events
