"""Chainlit with its SQLAlchemy data layer, through the Socket.IO events that its page uses."""

import secrets
import sqlite3
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, closing
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any
from uuid import uuid4

import aiohttp
from playwright.async_api import BrowserContext

from benchmarks.paced_model import PacedModel
from benchmarks.peers.product import Chat, Show, fetch, new_session, with_roles
from benchmarks.peers.products import socket_io
from benchmarks.peers.products.peer import APPS, Peer

USER = "member"
ADD_THREAD = """
    INSERT INTO threads (id, createdAt, name, metadata, userId, userIdentifier)
    SELECT ?, ?, 'Earlier', '{}', id, identifier FROM users
"""
ADD_STEP = """
    INSERT INTO steps (id, threadId, name, type, output, createdAt, start, "end", streaming, metadata)
    VALUES (:id, :thread, :role, :role || '_message', :content, :at, :at, :at, FALSE, '{}')
"""


def _timestamp(seconds_ago: int = 0) -> str:
    return (datetime.now(UTC) - timedelta(seconds=seconds_ago)).strftime("%Y-%m-%dT%H:%M:%S.%fZ")


class ChainlitChat:
    def __init__(self, socket: socket_io.Socket) -> None:
        self._socket = socket

    async def ask(self, text: str, show: Show) -> None:
        step = {"id": str(uuid4()), "name": USER, "type": "user_message", "createdAt": _timestamp()}
        await self._socket.emit("client_message", {"message": {**step, "output": text}, "fileReferences": []})
        while True:
            match await self._socket.next():
                case ["stream_token", {"token": piece}] | ["stream_start", {"output": piece}]:
                    show(piece)
                case ["task_end", *_]:
                    return

    async def stop(self) -> None:
        await self._socket.emit("stop")


class Chainlit(Peer):
    title = "Chainlit"
    package = "chainlit"
    requirements = (
        "chainlit==2.12.0",
        "sqlalchemy[asyncio]==2.1.10",
        "aiosqlite==0.22.1",
        "openai==3.77.0",
        "uvicorn[standard]==0.58.0",
    )
    health_path = "/auth/config"

    def __init__(self, home: Path, model: PacedModel, http: aiohttp.ClientSession) -> None:
        super().__init__(home, model, http)
        self._secret, self._login = secrets.token_hex(), {"username": USER, "password": secrets.token_hex()}
        self._cookie: dict[str, str] = {}
        with closing(sqlite3.connect(self.database)) as database:
            database.executescript((APPS / "chainlit_schema.sql").read_text())

    @property
    def database(self) -> Path:
        return self.home / "chainlit.db"

    def command(self) -> list[str | Path]:
        return ["chainlit", "run", APPS / "chainlit_app.py", "--headless"]

    def settings(self) -> dict[str, str]:
        return {
            "CHAINLIT_AUTH_SECRET": self._secret,
            "CHAT_DATABASE": str(self.database),
            "CHAT_PASSWORD": self._login["password"],
        }

    async def create(self, messages: Sequence[str]) -> str:
        """Chainlit has no import, so this writes the rows. A real turn adds a third, which is spared it."""
        if not self._cookie:
            async with self.http.post(f"{self.url}/login", data=self._login) as response:
                self._cookie = {"Cookie": f"access_token={response.cookies['access_token'].value}"}
        thread = str(uuid4())
        steps = [
            {**message, "id": str(uuid4()), "thread": thread, "at": _timestamp(len(messages) - number)}
            for number, message in enumerate(with_roles(messages))
        ]
        with closing(sqlite3.connect(self.database, timeout=60)) as database, database:
            database.execute(ADD_THREAD, (thread, steps[0]["at"]))
            database.executemany(ADD_STEP, steps)
        return thread

    async def reopen(self, conversation: str) -> bytes:
        return await fetch(
            self.http, "GET", f"{self.url}/project/thread/{conversation}", headers=self._cookie
        )

    def messages_in(self, reopened: Any) -> list[str]:
        return [step["output"] for step in reopened["steps"] if step["type"].endswith("_message")]

    @asynccontextmanager
    async def chat(self, conversation: str) -> AsyncIterator[Chat]:
        auth = {"clientType": "webapp", "sessionId": str(uuid4()), "threadId": conversation}
        async with new_session(self._cookie) as http, socket_io.connect(http, self.url, auth) as (socket, _):
            await socket.emit("connection_successful")
            while (await socket.next())[0] != "resume_thread":
                pass
            yield ChainlitChat(socket)

    async def sign_in(self, browser: BrowserContext, conversation: str) -> str:
        await browser.request.post(f"{self.url}/login", form={**self._login}, fail_on_status_code=True)
        return f"{self.url}/thread/{conversation}"
