"""What a product must offer in order to be measured."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager
from itertools import cycle
from pathlib import Path
from typing import Any, Protocol

import aiohttp
from playwright.async_api import BrowserContext

from benchmarks.paced_model import PacedModel

Show = Callable[[str], None]
Count = Callable[[int], Awaitable[int]]
"""Has an agent take that many durable steps, each of which adds one, and returns its sum."""


class Fault(Exception):
    """The product did not do the job that was being timed."""


class Chat(Protocol):
    """A conversation that is open as in a tab, with its connections made."""

    async def ask(self, text: str, show: Show) -> None:
        """Send a message, show each piece of the reply as it arrives, and return when the turn is over."""

    async def stop(self) -> None:
        """Do what the Stop button does."""


class Product(ABC):
    """A server with a folder of its own. Messages are plain texts: the user's, then a reply, and so on."""

    title: str
    has: tuple[str, ...] = ("page",)
    url: str
    pid: int

    def __init__(self, home: Path, model: PacedModel, http: aiohttp.ClientSession) -> None:
        self.home, self.model, self.http = home, model, http
        self.machine: asyncio.Lock | None = None
        """Held while it is measured, if it shares the machine with others."""

    @classmethod
    @abstractmethod
    def install(cls) -> None:
        """Do, once, whatever is no part of a start."""

    @property
    @abstractmethod
    def database(self) -> Path: ...

    @abstractmethod
    async def start(self) -> None:
        """Return once it answers requests. A later start finds the same data at the same address."""

    @abstractmethod
    def kill(self) -> None:
        """`kill -9`, if it is running."""

    @abstractmethod
    async def create(self, messages: Sequence[str]) -> str:
        """Store a conversation, and return its id."""

    @abstractmethod
    async def reopen(self, conversation: str) -> bytes:
        """Make the request with which a client opens a conversation, and return the answer unparsed."""

    @abstractmethod
    def messages_in(self, reopened: Any) -> list[str]:
        """The messages in that answer's JSON, oldest first."""

    @abstractmethod
    def chat(self, conversation: str) -> AbstractAsyncContextManager[Chat]: ...

    async def sign_in(self, browser: BrowserContext, conversation: str) -> str:
        """Sign the browser in as the conversation's owner, and return the address of its page."""
        raise Fault(f"{self.title} has no page")

    def counter(self) -> AbstractAsyncContextManager[Count]:
        raise Fault(f"{self.title} has no durable steps")


async def _refuse_errors(response: aiohttp.ClientResponse) -> None:
    if not response.ok:
        raise Fault(f"{response.status} from {response.url.path}: {(await response.text())[:300]}")


def new_session(headers: dict[str, str] | None = None, keep_alive_s: float = 4) -> aiohttp.ClientSession:
    """Unless told otherwise, uvicorn drops a connection after 5 idle seconds, even as it is being reused."""
    return aiohttp.ClientSession(
        # On loopback compression only costs, and would be charged to the products that offer it.
        headers={"Accept-Encoding": "identity", **(headers or {})},
        connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=keep_alive_s),
        cookie_jar=aiohttp.DummyCookieJar(),
        timeout=aiohttp.ClientTimeout(),
        read_bufsize=2**20,
        raise_for_status=_refuse_errors,
    )


def bearer(token: str) -> dict[str, str]:
    return {"Authorization": f"Bearer {token}"}


async def fetch(http: aiohttp.ClientSession, method: str, url: str, **options: Any) -> bytes:
    async with http.request(method, url, **options) as response:
        return await response.read()


def with_roles(messages: Sequence[str]) -> list[dict[str, str]]:
    return [{"role": role, "content": text} for role, text in zip(cycle(("user", "assistant")), messages)]
