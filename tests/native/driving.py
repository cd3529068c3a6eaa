"""Driving an agent's process directly, without a server."""

import contextlib

from inlay.agents.native import events
from inlay.agents.native.driver import NativeAgent
from inlay.config.native import ClientSettings
from inlay.config.settings import Config


@contextlib.asynccontextmanager
async def running(home, settings, others=None, **options):
    config = Config(home)
    clients = {"coder": settings, **(others or {})}
    config.settings.clients = {name: ClientSettings(**values) for name, values in clients.items()}
    agent = await NativeAgent.start(config, "coder", **options)
    try:
        yield agent
    finally:
        await agent.kill()


async def answer(agent, prompt):
    return "".join([event.text async for event in agent.prompt(prompt) if isinstance(event, events.Text)])
