"""A user of the HTTP API, with no SDK in between."""

import asyncio
import json
import ssl
from contextlib import asynccontextmanager
from typing import NamedTuple

import httpx
from httpx_sse import aconnect_sse

DEADLINE_S = 60
_TLS = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
"""Never used on loopback; without it each client would load the system's certificates."""


class Event(NamedTuple):
    name: str
    data: dict
    id: int


class Stream:
    """An open event stream, and what it has shown so far."""

    def __init__(self, source):
        self._events = source.aiter_sse()
        self.headers = source.response.headers
        self.events = []
        self.rows = {}
        self.state = None

    async def next(self):
        """The next event, or None at the end of the stream."""
        async for sent in self._events:
            if not sent.data:
                continue
            event = Event(sent.event, json.loads(sent.data), int(sent.id))
            self.events.append(event)
            if event.name == "row":
                self.rows[event.data["seq"]] = dict(event.data)
            elif event.name == "delta":
                self.rows[event.data["seq"]]["text"] += event.data["text"]
            elif event.name == "state":
                self.state = event.data
            return event
        return None

    async def until(self, holds):
        """Read until `holds(stream)`."""
        async with asyncio.timeout(DEADLINE_S):
            while not holds(self):
                assert await self.next(), f"the stream ended after {self.events[-3:]}"

    async def until_shown(self, text):
        await self.until(lambda _: any(text in said for said in texts(self.rows.values(), "assistant")))

    async def until_event(self, name):
        await self.until(lambda _: self.events and self.events[-1].name == name)
        return self.events[-1].data

    async def until_at_rest(self):
        await self.until(lambda _: self.state and self.state["conversation"]["status"] != "running")


def texts(rows, kind):
    return [row["text"] for row in rows if row["kind"] == kind]


def of_kind(snapshot, kind):
    return [row for row in snapshot["rows"] if row["kind"] == kind]


def refusal(response):
    return response.status_code, response.json().get("code")


class Person:
    """Requests share no connection, so a Person works on any event loop and across restarts."""

    def __init__(self, url, name, token):
        self.url, self.name, self.token = url, name, token

    def http(self):
        headers = {"Authorization": f"Bearer {self.token}"}
        return httpx.AsyncClient(
            base_url=self.url, headers=headers, timeout=DEADLINE_S, verify=_TLS, trust_env=False
        )

    async def request(self, method, path, body=None, **options):
        if body is not None:
            # The standard encoder escapes lone surrogates, as a browser does.
            options["content"] = json.dumps(body)
            options["headers"] = {"Content-Type": "application/json", **options.get("headers", {})}
        async with self.http() as http:
            return await http.request(method, path, **options)

    async def ok(self, method, path, body=None, **options):
        response = await self.request(method, path, body, **options)
        assert response.is_success, response.text
        return response.json() if response.content else None

    async def start(self, text, agent="assistant", **fields):
        """Start a conversation and return its id."""
        return (await self.ok("POST", "/api/conversations", {"agent": agent, "text": text, **fields}))["id"]

    async def post(self, conversation, action, body=None, **options):
        return await self.request("POST", f"/api/conversations/{conversation}/{action}", body, **options)

    async def do(self, conversation, action, body=None, **options):
        return await self.ok("POST", f"/api/conversations/{conversation}/{action}", body, **options)

    async def send(self, conversation, text):
        return await self.do(conversation, "messages", {"text": text})

    async def snapshot(self, conversation, **params):
        return await self.ok("GET", f"/api/conversations/{conversation}", params=params)

    async def history(self, **params):
        return await self.ok("GET", "/api/conversations", params=params)

    @asynccontextmanager
    async def events(self, conversation, *, base="/api/conversations", headers=None, **params):
        path = f"{base}/{conversation}/events"
        async with (
            self.http() as http,
            aconnect_sse(http, "GET", path, params=params, headers=headers or {}) as source,
        ):
            assert source.response.status_code == 200, await source.response.aread()
            yield Stream(source)

    async def at_rest(self, conversation):
        """Wait until no turn is running, and return the snapshot."""
        async with self.events(
            conversation, after_seq=(await self.snapshot(conversation, limit=1))["cursor"]
        ) as stream:
            await stream.until_at_rest()
        return await self.snapshot(conversation)

    async def chat(self, conversation, text):
        await self.send(conversation, text)
        return await self.at_rest(conversation)
