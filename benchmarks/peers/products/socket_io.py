"""Socket.IO's text events over a WebSocket. A full client spends about as much on a token as a server."""

import asyncio
import json
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import aiohttp

from benchmarks.peers.product import Fault

PING, PONG, CONNECT, EVENT = "2", "3", "40", "42"


class Socket:
    def __init__(self, wire: aiohttp.ClientWebSocketResponse) -> None:
        self._wire = wire
        self._packets = asyncio.Queue[str]()

    async def listen(self) -> None:
        """Pings need their answer between turns too."""
        async for frame in self._wire:
            if frame.data == PING:
                await self._wire.send_str(PONG)
            else:
                self._packets.put_nowait(str(frame.data))
        self._packets.put_nowait("the end of the connection")

    async def emit(self, name: str, *data: Any) -> None:
        await self._wire.send_str(EVENT + json.dumps([name, *data]))

    async def next(self) -> list[Any]:
        """The next event's name and data."""
        if not (packet := await self._packets.get()).startswith(EVENT):
            raise Fault(f"expected an event, got {packet[:200]}")
        return json.loads(packet.removeprefix(EVENT))


@asynccontextmanager
async def connect(
    http: aiohttp.ClientSession, url: str, auth: dict[str, str]
) -> AsyncIterator[tuple[Socket, str]]:
    """Gives the socket and its id."""
    path = f"{url}/ws/socket.io/?EIO=4&transport=websocket"
    async with http.ws_connect(path, max_msg_size=0) as wire:
        await wire.receive_str()
        await wire.send_str(CONNECT + json.dumps(auth))
        if not (answer := await wire.receive_str()).startswith(CONNECT):
            raise Fault(f"the socket was refused: {answer}")
        socket = Socket(wire)
        listening = asyncio.create_task(socket.listen())
        try:
            yield socket, json.loads(answer.removeprefix(CONNECT))["sid"]
        finally:
            listening.cancel()
