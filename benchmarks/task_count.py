"""Counts the server's asyncio tasks, by running a tool on its event loop."""

from tests.support.agents import publish
from tests.support.person import Person
from tests.support.server import Server

_TOOL = '''
import asyncio

import inlay


@inlay.tool
async def count_tasks() -> int:
    """Counts them."""
    return len(asyncio.all_tasks())
'''


class TaskCount:
    def __init__(self, server: Server) -> None:
        server.add_tools(_TOOL)
        self._agent = publish(server, {"count": {"type": "tool", "tool": "count_tasks", "output": "tasks"}})
        self._person: Person = server.person()

    async def now(self) -> int:
        """Those of the counting turn itself are included."""
        snapshot = await self._person.at_rest(await self._person.start("Count.", self._agent))
        return snapshot["bindings"]["tasks"]
