"""Sending a page of rows, so that one user's many requests take little memory and time from others."""

import asyncio
from collections.abc import Awaitable, Callable
from weakref import WeakValueDictionary

from pydantic import BaseModel
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from inlay.api.responses import JsonResponse
from inlay.api.streams import PIECE_BYTES, send_in_pieces, until_hung_up

UNSENT_PAGES = 12
"""For each user. A further request waits until one of these has been read, or its reader cut off."""


class _Share:
    def __init__(self) -> None:
        self.making = asyncio.Lock()
        self.unsent = asyncio.Semaphore(UNSENT_PAGES)


_SHARES = WeakValueDictionary[int, _Share]()


class SnapshotResponse(Response):
    def __init__(self, user_id: int, make: Callable[[], Awaitable[BaseModel | bytes]]) -> None:
        self.status_code, self.background, self.raw_headers = 200, None, []
        self._share = _SHARES.setdefault(user_id, _Share())
        self._make = make

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async with self._share.unsent:
            async with self._share.making:
                page = JsonResponse(await self._make())
                if is_large := len(page.body) > 4 * PIECE_BYTES:
                    await asyncio.sleep(0)  # The user's next page waits until others have had a turn.
            if not is_large:
                await page(scope, receive, send)
                return
            await send({"type": "http.response.start", "status": 200, "headers": page.raw_headers})
            await until_hung_up(scope, receive, send_in_pieces(send, page.body, is_last=True))
