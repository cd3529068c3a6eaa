"""State that a page reads again and again while it is open."""

import time
from typing import Any

import reflex as rx

from inlay.core.errors import Forbidden, InlayError, Unauthorized
from inlay_ui.state.api import call_api

BACKLOG_S = 0.1
"""A tick that comes this soon after a reading has waited behind it, and would only delay a click."""


class Polled(rx.State, mixin=True):
    loaded: rx.Field[bool] = rx.field(False)
    forbidden: rx.Field[bool] = rx.field(False)
    problem: rx.Field[str] = rx.field("")
    """Why what is shown is out of date."""
    _asked: dict[str, Any] = {}
    _read_at: float = 0

    async def _read(self, asked: dict[str, Any]) -> None:
        raise NotImplementedError

    @rx.event
    async def refresh(self, asked: dict[str, Any]) -> None:
        """`asked` holds the page's filters, and a `tick` that makes the browser send it again."""
        asked = {name: value for name, value in asked.items() if name != "tick" and value != ""}
        if asked != self._asked or time.monotonic() - self._read_at > BACKLOG_S:
            self._asked = asked
            await self._read_again()

    async def _read_again(self) -> None:
        try:
            await self._read(dict(self._asked))
        except Unauthorized:
            raise
        except Forbidden:
            self.reset()
            self.forbidden = True
        except InlayError as error:
            self.problem = error.detail
        else:
            self.loaded, self.forbidden, self.problem = True, False, ""
        self._read_at = time.monotonic()

    async def _get(self, path: str, **params: Any) -> Any:
        return await call_api(self, "GET", path, params=params)

    async def _change(self, method: str, path: str, body: Any = None) -> Any:
        """A refusal often means that the page was behind, so it is read again either way."""
        try:
            return await call_api(self, method, path, json=body)
        finally:
            await self._read_again()
