import json
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest

import inlay
from inlay.cli.codegen.typed_client import client_module
from inlay.core.definitions import AgentInfo, Signature
from tests.sdk.helpers import STOCK, TALK, publish
from tests.support.model_server import Call
from tests.support.server import unique

VERDICT = {
    "type": "object",
    "properties": {"score": {"type": "integer"}, "why": {"$ref": "#/$defs/Reason"}},
    "required": ["score", "why"],
    "$defs": {"Reason": {"type": "string"}},
}
JUDGE = {"entry": "rate", "nodes": {"rate": {"type": "llm", "output": "verdict", "output_schema": VERDICT}}}

PROGRAM = """
from typing import assert_type

import inlay
from typed import TypedCookAgent as Cook


async def use(client: inlay.Client) -> None:
    cook = Cook(client, tools={"stock": lambda arguments: arguments["item"].upper()})
    chat = cook.chat(inputs={"diet": "vegan"})
    reply = await chat.send("Dinner?")
    if isinstance(reply, inlay.Result):
        assert_type(reply.bindings.get("recipe"), str | None)
        reply.bindings["recipes"]  # misuse
    if "rating" in chat.bindings:
        assert_type(chat.bindings["rating"]["score"], int)
    if (outputs := chat.subagent_outputs.get("judge")) and "verdict" in outputs:
        assert_type(outputs["verdict"]["why"], str)
    async with client.flow() as flow:
        once = await flow.call(cook, "Lunch?", inputs={"diet": "any", "guests": 3})
        if once.reply.type == "result":
            assert_type(once.reply.bindings.get("recipe"), str | None)
        await flow.call("untyped", "Lunch?", inputs={"anything": 1})
        await flow.call(cook, "Lunch?", inputs={"diet": 1})  # misuse
        flow.conversation(cook, "Lunch?", inputs={"diets": "any"})  # misuse

    Cook(client, "other")  # misuse
    Cook(client, id="other")  # misuse
    Cook(client, version=2)  # misuse
    Cook(client, tools={"stocks": print})  # misuse
    Cook(client, tools={"stock": lambda arguments: arguments["count"]})  # misuse
    cook.chat()  # misuse
    cook.chat(inputs={"guests": 2})  # misuse
    cook.chat(inputs={"diet": "keto"})  # misuse
    cook.chat(inputs={"diet": "any", "guests": "two"})  # misuse
    chat.subagent_outputs["judges"]  # misuse
    reply.text  # misuse
"""


@pytest.fixture(scope="module")
def generated(server):
    """The client of version 1, written after version 2 was published."""
    judge = {"type": "subagent", "agent": publish(server, JUDGE), "promote": {"rating": "verdict"}}
    cook = {
        "entry": "cook",
        "inputs": {"diet": {"enum": ["vegan", "any"]}, "guests": {"type": "integer", "default": 2}},
        "nodes": {
            "cook": {"type": "llm", "tools": ["stock"], "output": "recipe", "next": "judge"},
            "judge": judge,
        },
        "client_tools": {"stock": {"parameters": STOCK}},
    }
    publish(server, cook, "typed-cook")
    publish(server, TALK, "typed-cook")
    return server.cli("codegen", "typed-cook", "--version", 1).stdout


def load(source):
    names = {}
    exec(source, names)
    [agent] = [each for each in names.values() if isinstance(each, type) and issubclass(each, inlay.Agent)]
    return agent


def test_a_type_checker_accepts_right_use_and_rejects_each_misuse(generated, tmp_path):
    (tmp_path / "typed.py").write_text(generated)
    (tmp_path / "program.py").write_text(PROGRAM)
    (tmp_path / "pyrightconfig.json").write_text(
        json.dumps({"extraPaths": [str(Path(inlay.__file__).parents[1])]})
    )
    command = [sys.executable, "-m", "pyright", "--outputjson", "--pythonpath", sys.executable]
    found = json.loads(subprocess.run(command, cwd=tmp_path, capture_output=True).stdout)[
        "generalDiagnostics"
    ]

    misuses = {("program.py", n) for n, line in enumerate(PROGRAM.splitlines()) if line.endswith("# misuse")}
    assert {(Path(each["file"]).name, each["range"]["start"]["line"]) for each in found} == misuses, found


async def test_a_generated_client_keeps_its_version_in_chats_and_invocations(generated, client, model):
    cook = load(generated)(client, tools={"stock": lambda arguments: f"no {arguments['item']}"})
    replies = [Call("stock", {"item": "eggs"})], ["Soup"], ['{"score": 4, "why": "warm"}']
    verdict = {"score": 4, "why": "warm"}

    chat = cook.chat(inputs={"diet": "vegan"})
    await chat.send(model.script(*replies).key)
    async with client.flow() as flow:
        once = await flow.call(cook, model.script(*replies).key, inputs={"diet": "any"})

    assert (chat.bindings["rating"], chat.subagent_outputs["judge"]["verdict"]) == (verdict, verdict)
    assert once.reply.bindings["recipe"] == "Soup"
    assert [each.version for each in (await cook.history()).conversations] == [1, 1]


@pytest.mark.parametrize("agent_id", ["7up", "_", "class"])
async def test_awkward_names_and_schemas_give_a_module_that_only_declares_types(client, agent_id):
    awkward = {
        "type": "object",
        "description": '"""\nraise SystemExit',
        "customTypePath": "absent_module.Type",
        "properties": {"a'b\n": {"enum": ["it's", None]}, "far": {"$ref": "absent.json"}},
    }
    names = dict.fromkeys(["class", "tools", "inputs", "inlay", "callable"], awkward)
    signature = Signature(
        inputs=names,
        bindings=names,
        subagent_outputs={"a/b": names, "a-b": {}},
        client_tools={"a-b": {}, "a_b": {"parameters": awkward}},
    )
    source = client_module(AgentInfo.model_construct(id=agent_id, version=3, signature=signature))
    agent = load(source)(client)
    assert (agent.id, agent.version) == (agent_id, 3)
    assert "absent" not in source


def test_a_new_folder_publishes_and_runs_as_written_and_is_never_overwritten(server, model, tmp_path):
    name = unique("my-helper")
    publishing, calling = server.cli("new", name, cwd=tmp_path).stdout.splitlines()[-2:]
    script = model.script(["Hello ", "there"])
    env = {**server.env, "INLAY_URL": server.url, "PATH": ""}
    shell = partial(subprocess.check_output, shell=True, env=env, cwd=tmp_path, text=True)
    assert f"Published {name} version 1." in shell(publishing, input="y\n")
    assert shell(f"{calling} {script.key}") == "Hello there\n"
    assert "day, " in script.requests[0].system

    assert "exists already" in server.cli("new", name, cwd=tmp_path, check=False).stderr
    assert "starts with a letter" in server.cli("new", "../out", cwd=tmp_path, check=False).stderr
