"""Agents and tools for tests. The tools keep a tally of their runs in files."""

import asyncio
import json

from tests.support.server import unique

TOOLS = '''
import time
from pathlib import Path

import inlay


def run(folder):
    folder = Path(folder)
    with (folder / "runs").open("a") as runs:
        runs.write("x")
    while (folder / "hold").exists():
        time.sleep(0.01)
    if (folder / "fail").exists():
        raise RuntimeError("it broke")
    return {"runs": len((folder / "runs").read_text())}


@inlay.tool
def act(folder: str) -> dict:
    """Has an effect."""
    return run(folder)


@inlay.tool(idempotent=True)
def look(folder: str) -> dict:
    """Has none."""
    return run(folder)


@inlay.tool
def whoami(context: inlay.ToolContext) -> str:
    """Names the caller."""
    return context.user
'''


class Tally:
    """One test's view of `act` or `look`: how often it ran, and whether it waits or fails."""

    def __init__(self, parent):
        self.folder = parent / unique("tally")
        self.folder.mkdir()
        (self.folder / "runs").touch()
        self.arguments = {"folder": str(self.folder)}

    @property
    def runs(self):
        return len((self.folder / "runs").read_text())

    def set(self, flag):
        (self.folder / flag).touch()

    def clear(self, flag):
        (self.folder / flag).unlink(missing_ok=True)

    async def reached(self, runs):
        async with asyncio.timeout(60):
            while self.runs < runs:
                await asyncio.sleep(0.01)


def publish(server, nodes, **fields):
    """Publish a graph that enters at its first node, and return its id."""
    if not getattr(server, "has_tally_tools", False):
        server.add_tools(TOOLS)
        server.has_tally_tools = True
    definition = {"id": unique("agent"), "entry": next(iter(nodes)), "nodes": nodes, **fields}
    return server.publish(json.dumps(definition)).agent


def llm(script=None, **fields):
    """An `llm` node. With a script made with `in_system=True`, that script answers and counts its calls."""
    return {"type": "llm", **({"system": script.key} if script else {}), **fields}


def tool(tally, name="act", **fields):
    return {"type": "tool", "tool": name, "arguments": tally.arguments, **fields}


def user_turn(following, **fields):
    return {"type": "user_turn", "next": following, **fields}


def said(request):
    """A model request's history without the system message, as (role, content) pairs."""
    return [(each["role"], each["content"]) for each in request.messages if each["role"] != "system"]


def status(snapshot):
    return snapshot["conversation"]["status"]


def ending(snapshot):
    return [row["data"] for row in snapshot["rows"] if row["kind"] == "turn"][-1]


def result_statuses(snapshot):
    return [row["data"]["status"] for row in snapshot["rows"] if row["kind"] == "tool_result"]
