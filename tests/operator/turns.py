"""Turns for an operator to look at."""

import json

from tests.support.model_server import Gate
from tests.support.server import unique


def publish_chat(server, name=None, **fields):
    """An agent of its own keeps a test's turns apart from those of other tests."""
    name = name or unique("agent")
    nodes = {
        "answer": {"type": "llm", "next": "wait", "tools": list(fields.get("client_tools", []))},
        "wait": {"type": "user_turn", "next": "answer"},
    }
    server.publish(json.dumps({"id": name, "entry": "answer", "nodes": nodes, **fields}))
    return name


async def hold(model, person, agent="assistant", said="So far. "):
    """Start a turn that says something and then waits at the gate."""
    gate = Gate()
    script = model.script([said, gate, "The rest."] if said else [gate, "The rest."])
    conversation = await person.start(script.key, agent)
    await gate.reached
    if said:
        async with person.events(conversation) as stream:
            await stream.until_shown(said)
    return conversation, gate


def execute(server, statement):
    """Change the database behind the server's back, as the passing of time would."""
    server.administer(
        lambda resources, _: resources.store.write(lambda each: each.connection.execute(statement))
    )
