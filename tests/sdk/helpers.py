"""Agents, a faulty network and small readers for the client's tests."""

import asyncio
import json
import re

import httpx

import inlay
from tests.support.server import unique

TALK = {
    "entry": "answer",
    "nodes": {
        "answer": {"type": "llm", "output": "answer", "next": "wait"},
        "wait": {"type": "user_turn", "next": "answer"},
    },
}
PIPELINE = {"entry": "answer", "nodes": {"answer": {"type": "llm", "output": "answer"}}}
STOCK = {"type": "object", "properties": {"item": {"type": "string"}}, "required": ["item"]}
SHOP = {
    "entry": "answer",
    "nodes": {**TALK["nodes"], "answer": {**TALK["nodes"]["answer"], "tools": ["stock", "sdk_buy"]}},
    "client_tools": {"stock": {"parameters": STOCK}},
    "approve": ["sdk_buy"],
}
SHOP_TOOLS = """
import inlay

@inlay.tool
def sdk_buy(item: str) -> str:
    "Buy an item."
    return f"bought {item}"
"""


def publish(server, definition, id=None, **grant):
    return server.publish(json.dumps({**definition, "id": id or unique("agent"), "grant": grant})).agent


def connect(person, **options):
    return inlay.Client(person.url, token=person.token, **options)


def said(chat, kind):
    return [row.text for row in chat.snapshot.rows if row.kind == kind]


def streamed(events):
    return "".join(each.text for each in events if isinstance(each, inlay.TextDelta))


def numbered(count):
    return [{"role": ("user", "assistant")[n % 2], "content": f"message {n + 1}"} for n in range(count)]


async def until_text(events, text):
    """Read a stream until it has shown this text, and return the events read."""
    seen = []
    while text not in streamed(seen):
        seen.append(await anext(events))
    return seen


class Held:
    def __init__(self):
        self.reached, self.released = asyncio.Event(), asyncio.Event()


class Network(httpx.AsyncHTTPTransport):
    """Real requests, with faults for those whose `METHOD URL` holds a given text."""

    def __init__(self):
        super().__init__()
        self.requests = []
        self.refused = set()
        """These never reach the server."""
        self.lose_once = set()
        """The server acts on these, but its answer is lost."""
        self._held = {}
        self._streams = []

    def hold_answer(self, text):
        return self._held.setdefault(text, Held())

    async def cut_streams(self):
        while self._streams:
            await self._streams.pop().extensions["network_stream"].aclose()

    async def handle_async_request(self, request):
        line = f"{request.method} {request.url.path}"
        self.requests.append(line)
        if any(text in line for text in self.refused):
            raise httpx.ConnectError("refused by the test")
        response = await super().handle_async_request(request)
        if line.endswith("/events"):
            self._streams.append(response)
        for text in [text for text in self.lose_once if text in line]:
            self.lose_once.remove(text)
            await response.aclose()
            raise httpx.ReadError("lost by the test")
        for text in [text for text in self._held if re.search(text, line)]:
            held = self._held.pop(text)
            held.reached.set()
            await held.released.wait()
        return response
