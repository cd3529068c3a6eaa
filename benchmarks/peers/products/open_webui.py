"""Open WebUI, through the requests and Socket.IO events that its page uses."""

import json
import secrets
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any
from uuid import uuid4

import aiohttp
from playwright.async_api import BrowserContext

from benchmarks.paced_model import PacedModel
from benchmarks.peers.product import Chat, Show, bearer, fetch, new_session, with_roles
from benchmarks.peers.products import socket_io
from benchmarks.peers.products.peer import Peer

MODEL = "paced"


def _text_of(message: dict[str, Any]) -> str:
    parts = (part for item in message.get("output") or [] for part in item.get("content", []))
    return "".join(part["text"] for part in parts) or message["content"]


class OpenWebUIChat:
    def __init__(
        self, http: aiohttp.ClientSession, url: str, socket: socket_io.Socket, ids: dict[str, str]
    ) -> None:
        self._http, self._url, self._socket, self._ids = http, url, socket, ids

    async def ask(self, text: str, show: Show) -> None:
        """It asks for no titles, tags or follow-ups, which would each be another model call."""
        reply = str(uuid4())
        message = {"id": str(uuid4()), "parentId": self._ids["parent_id"], "role": "user", "content": text}
        body = {**self._ids, "model": MODEL, "stream": True, "id": reply, "user_message": message}
        await fetch(self._http, "POST", f"{self._url}/api/chat/completions", json=body)
        self._ids["parent_id"] = reply
        while True:
            match await self._socket.next():
                case ["events", {"message_id": about, "data": event}] if about == reply:
                    match event:
                        case {"data": {"type": "response.output_text.delta", "delta": piece}}:
                            show(piece)
                        case {"type": "chat:active", "data": {"active": False}}:
                            return

    async def stop(self) -> None:
        await fetch(self._http, "POST", f"{self._url}/api/tasks/chat/{self._ids['chat_id']}/stop")


class OpenWebUI(Peer):
    title = "Open WebUI"
    package = "open-webui"
    requirements = ("open-webui==0.12.4",)
    # Several gigabytes that only local embeddings need. Its manual advises remote ones to save memory.
    left_out = ("torch", "accelerate", "sentence-transformers")
    health_path = "/health"

    def __init__(self, home: Path, model: PacedModel, http: aiohttp.ClientSession) -> None:
        super().__init__(home, model, http)
        self._password = secrets.token_hex()
        self._admin_token = ""
        self._tokens: dict[str, str] = {}

    @property
    def database(self) -> Path:
        return self.home / "webui.db"

    def command(self) -> list[str | Path]:
        return ["open-webui", "serve"]

    def settings(self) -> dict[str, str]:
        return {
            "DATA_DIR": str(self.home),
            "DATABASE_SQLITE_PRAGMA_BUSY_TIMEOUT": "60000",
            "OFFLINE_MODE": "true",
            "ANONYMIZED_TELEMETRY": "false",
            "CORS_ALLOW_ORIGIN": self.url,
            "GLOBAL_LOG_LEVEL": "WARNING",
            "ENABLE_OLLAMA_API": "false",
            "OPENAI_API_BASE_URL": self.model.url,
            "OPENAI_API_CONFIGS": json.dumps({"0": {"model_ids": [MODEL]}}),
            "ENABLE_BASE_MODELS_CACHE": "true",
            "BYPASS_MODEL_ACCESS_CONTROL": "true",
            "RAG_EMBEDDING_ENGINE": "openai",
            "RAG_OPENAI_API_BASE_URL": self.model.url,
        }

    async def _post(self, path: str, body: dict[str, Any], token: str) -> Any:
        headers = bearer(token) if token else {}
        return json.loads(
            await fetch(self.http, "POST", f"{self.url}/api/v1{path}", json=body, headers=headers)
        )

    async def _add_user(self, path: str) -> str:
        name = uuid4().hex
        account = {"name": name, "email": f"{name}@example.org", "password": self._password, "role": "user"}
        return (await self._post(path, account, self._admin_token))["token"]

    async def create(self, messages: Sequence[str]) -> str:
        self._admin_token = self._admin_token or await self._add_user("/auths/signup")
        # Every token goes to all of a user's sockets, so sharing a user would multiply the work.
        token = await self._add_user("/auths/add")
        ids = [None, *(str(uuid4()) for _ in messages)]
        common = {"model": MODEL, "done": True, "timestamp": int(time.time())}
        tree = {
            ids[at]: {
                **message,
                **common,
                "id": ids[at],
                "parentId": ids[at - 1],
                "childrenIds": ids[at + 1 : at + 2],
            }
            for at, message in enumerate(with_roles(messages), 1)
        }
        chat = {"title": "Earlier", "models": [MODEL], "history": {"messages": tree, "currentId": ids[-1]}}
        conversation = (await self._post("/chats/new", {"chat": chat}, token))["id"]
        self._tokens[conversation] = token
        return conversation

    async def reopen(self, conversation: str) -> bytes:
        url = f"{self.url}/api/v1/chats/{conversation}"
        return await fetch(self.http, "GET", url, headers=bearer(self._tokens[conversation]))

    def messages_in(self, reopened: Any) -> list[str]:
        return [_text_of(message) for message in reopened["chat"]["history"]["messages"].values()]

    @asynccontextmanager
    async def chat(self, conversation: str) -> AsyncIterator[Chat]:
        token = self._tokens[conversation]
        newest = json.loads(await self.reopen(conversation))["chat"]["history"]["currentId"]
        async with (
            new_session(bearer(token)) as http,
            socket_io.connect(http, self.url, {"token": token}) as (socket, session),
        ):
            await self.greet(http)
            ids = {"chat_id": conversation, "session_id": session, "parent_id": newest}
            yield OpenWebUIChat(http, self.url, socket, ids)

    async def sign_in(self, browser: BrowserContext, conversation: str) -> str:
        page = await browser.new_page()
        await page.goto(self.url + self.health_path)
        await page.evaluate("token => localStorage.setItem('token', token)", self._tokens[conversation])
        await page.close()
        return f"{self.url}/c/{conversation}"
