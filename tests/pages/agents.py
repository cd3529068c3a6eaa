"""Agents for the page tests, each published under a fresh id."""

import json

from tests.support.server import unique

TOOLS = '''
import inlay

@inlay.tool(idempotent=True)
def pantry(item: str) -> str:
    """How much of an item is in stock."""
    return f"6 {item}"

@inlay.tool
def order(item: str) -> str:
    """Order an item."""
    return f"ordered {item}"

@inlay.tool(idempotent=True)
def inventory() -> str:
    """Everything in stock."""
    return "\\n".join(f"shelf {number}: " + "jar " * 60 for number in range(150))
'''
CHAT = {"talk": {"type": "llm", "next": "wait"}, "wait": {"type": "user_turn", "next": "talk"}}


def publish(site, title, nodes=CHAT, *, agent=None, draft=False, **fields):
    agent = agent or unique("agent")
    graph = {"entry": next(iter(nodes)), "nodes": nodes} if nodes else {}
    site.publish(json.dumps({"id": agent, "title": title, **graph, **fields}), draft=draft)
    return agent


def publish_kitchen(site):
    """Has a plain tool, one that needs approval, and a client tool."""
    (site.home / "tools").mkdir(exist_ok=True)
    (site.home / "tools" / "kitchen_tools.py").write_text(TOOLS)
    nodes = CHAT | {"talk": CHAT["talk"] | {"tools": ["pantry", "order", "inventory", "oven"]}}
    return publish(site, "Kitchen helper", nodes, approve=["order"], client_tools={"oven": {}})


def publish_with_subagent(site):
    """Answers, then has a subagent check the answer and promotes what that finds."""
    checker = publish(
        site, "Checker", {"list": {"type": "llm", "prompt": "{{ message }}", "output": "found"}}
    )
    nodes = {
        "cook": {"type": "llm", "output": "recipe", "next": "check"},
        "check": {"type": "subagent", "agent": checker, "promote": {"allergens": "found"}, "next": "wait"},
        "wait": {"type": "user_turn", "next": "cook"},
    }
    return publish(site, "Careful cook", nodes)


def publish_coder(site, **grant):
    grant = {"max_turns": 3, "retain_sessions": True, "chat": True, "permissions": "ask"} | grant
    return publish(site, "Coder", None, native="scripted", grant=grant)
