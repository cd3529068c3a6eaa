"""A reply on the wire. A reader that hangs up stops nothing, since a reload looks just the same."""

from collections.abc import AsyncGenerator, Iterable
from contextlib import aclosing, suppress

from starlette.responses import Response

from inlay.api.compat.ai_sdk.chunks import CUT_OFF, Chunk, Translator, error_chunk, stored_events
from inlay.api.compat.following import DONE, data_event, follow_turn
from inlay.api.parameters import Context
from inlay.api.responses import problem_of
from inlay.api.streams import EventStream
from inlay.service import site_chats
from inlay.store import Head
from inlay.store.db.database import StorageUnavailable


def _encoded(chunks: Iterable[Chunk]) -> bytes:
    return b"".join(map(data_event, chunks))


async def _pieces(
    context: Context, head: Head, translator: Translator, chunks: list[Chunk], after_seq: int | None
) -> AsyncGenerator[bytes]:
    try:
        if after_seq is not None:
            yield _encoded(chunks)
            async with aclosing(follow_turn(context, head.key, after_seq, skip_cut_off=True)) as batches:
                async for events in batches:
                    chunks = list(translator.chunks(events))
                    if translator.is_over:
                        break
                    if chunks or not events:
                        yield _encoded(chunks)
    except Exception as error:
        yield _encoded([error_chunk(problem_of(error).detail)])
    else:
        yield _encoded(chunks[:-1])
        # Before the last chunk, so that a client which has had it finds nothing to resume.
        if chunks[-1] != error_chunk(CUT_OFF):
            with suppress(StorageUnavailable):
                await site_chats.mark_seen(context.resources, head)
        yield _encoded(chunks[-1:])
    yield DONE


def _stream(pieces: AsyncGenerator[bytes], head: Head) -> Response:
    return EventStream(
        pieces, headers={"x-vercel-ai-ui-message-stream": "v1", "x-inlay-conversation": head.id}
    )


async def whole_reply(context: Context, conversation_id: str, seq: int) -> Response:
    """The reply to the last message up to `seq`, from its start, in place of any that the client has."""
    head, reply = await site_chats.reply_at(context.resources, context.caller, conversation_id, seq)
    translator, start = Translator(), {"type": "start", "messageId": site_chats.reply_id(reply.message)}
    chunks = [start, *translator.chunks(stored_events(reply.rows, []))]
    return _stream(_pieces(context, head, translator, chunks, reply.goes_on_after), head)


def rest_of_reply(context: Context, head: Head, still_asked: list[str]) -> Response:
    """What comes after `head`, for a client that adds it to the message which it has."""
    translator = Translator([call["call_id"] for call in head.calls], still_asked)
    return _stream(_pieces(context, head, translator, [{"type": "start"}], head.last_seq), head)
