"""A conversation's events on the wire: as server-sent events, or over a WebSocket.

Browsers allow only six HTTP/1.1 connections to a host, so pages use the WebSocket.
"""

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable, Coroutine, Mapping
from contextlib import aclosing
from typing import Any

from pydantic_core import to_json
from starlette.responses import Response
from starlette.types import Receive, Scope, Send
from starlette.websockets import WebSocket, WebSocketDisconnect

from inlay.api.parameters import Context
from inlay.api.responses import problem_of
from inlay.core.errors import InlayError
from inlay.store.log.advance import StreamEvent
from inlay.store.log.tail import Start

STALL_S = 5
PIECE_BYTES = 64 * 1024
"""A large batch goes out in pieces, so that a slow link is not taken for a stalled one."""


async def _batches(context: Context, key: int, start: Start) -> AsyncGenerator[list[StreamEvent]]:
    cursor = start.after_seq
    with (
        context.resources.store.tail.follow(key, start, context.caller.user_id) as follower,
        context.access.watching(context.caller, follower.end),
    ):
        while True:
            try:
                events = await follower.next()
            except Exception as error:
                events = [StreamEvent("error", to_json(problem_of(error)), cursor)]
            cursor = events[-1].cursor if events else cursor
            yield events
            if events and events[-1].name in ("error", "deleted"):
                return
            del events  # A quiet stream must not keep its last batch.


async def send_in_pieces(send: Send, body: bytes | memoryview, *, is_last: bool = False) -> None:
    """Raises TimeoutError if the reader stalls."""
    for start in range(0, len(body) or 1, PIECE_BYTES):
        more = not is_last or start + PIECE_BYTES < len(body)
        piece = body[start : start + PIECE_BYTES]
        async with asyncio.timeout(STALL_S):
            await send({"type": "http.response.body", "body": piece, "more_body": more})


async def until_hung_up(scope: Scope, receive: Receive, work: Coroutine[Any, Any, None]) -> None:
    """Do the work unless the client leaves first, or stops reading."""

    async def hung_up() -> None:
        while not (await receive())["type"].endswith(".disconnect"):
            pass

    tasks = [asyncio.create_task(work), asyncio.create_task(hung_up())]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        await asyncio.gather(*done)
    except TimeoutError:
        scope["abort"]()
        await tasks[1]
    except (WebSocketDisconnect, OSError):
        pass
    finally:
        for task in tasks:
            task.cancel()


class EventStream(Response):
    """Server-sent events that are encoded already. An empty piece keeps the connection alive.

    `on_hang_up` runs if the client leaves, or stops reading, before the last piece.
    """

    media_type = "text/event-stream"

    def __init__(
        self,
        pieces: AsyncGenerator[bytes],
        status_code: int = 200,
        *,
        headers: Mapping[str, str] | None = None,
        on_hang_up: Callable[[], Awaitable[object]] | None = None,
    ) -> None:
        self.status_code, self.background = status_code, None
        # Without the header, nginx holds the whole reply back.
        self.init_headers({"X-Accel-Buffering": "no", **(headers or {})})
        self._pieces = pieces
        self._on_hang_up = on_hang_up

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        is_whole = False

        async def stream() -> None:
            nonlocal is_whole
            await send(
                {"type": "http.response.start", "status": self.status_code, "headers": self.raw_headers}
            )
            async with aclosing(self._pieces) as pieces:
                async for piece in pieces:
                    await send_in_pieces(send, piece or b": still here\n\n")
                    del piece
            is_whole = True
            await send_in_pieces(send, b"", is_last=True)

        await until_hung_up(scope, receive, stream())
        if self._on_hang_up and not is_whole:
            await self._on_hang_up()


async def server_sent_events(context: Context, key: int, start: Start) -> AsyncGenerator[bytes]:
    async with aclosing(_batches(context, key, start)) as batches:
        async for events in batches:
            yield b"".join(
                [b"event: %s\nid: %d\ndata: %s\n\n" % (name.encode(), at, data) for name, data, at in events]
            )
            del events


async def stream_to_socket(
    context: Context, socket: WebSocket, find_key: Awaitable[int], start: Start
) -> None:
    """A browser cannot read a refused handshake, so a refusal comes as an `error` event."""

    async def deliver(events: list[StreamEvent]) -> None:
        items = (
            b'{"event":"%s","id":%d,"data":%s}' % (name.encode(), cursor, data)
            for name, data, cursor in events
        )
        async with asyncio.timeout(STALL_S):
            await socket.send_text(f"[{b','.join(items).decode()}]")

    async def stream() -> None:
        try:
            key = await find_key
        except InlayError as error:
            await deliver([StreamEvent("error", to_json(error.problem()), start.after_seq)])
        else:
            async with aclosing(_batches(context, key, start)) as batches:
                async for events in batches:
                    await deliver(events)
                    del events
        await socket.close()

    await socket.accept()
    await until_hung_up(socket.scope, socket.receive, stream())
