"""The `openai` package for Node, with a kill and a resume, and the AI SDK's provider for OpenAI."""

import asyncio
import json
from asyncio.subprocess import PIPE
from pathlib import Path

from tests.support.model_server import Call, Gate, Reasoning
from tests.support.person import DEADLINE_S
from tests.support.real_agents import install_packages, node_folder

PACKAGES = ["openai@7.83.0", "ai@7.1.21", "@ai-sdk/openai@4.0.145"]


async def test_it_runs_tools_and_resumes_in_both_ways(start_server, model):
    folder, server = install_packages("-".join(PACKAGES).replace("/", "-"), PACKAGES), start_server()
    member = server.person()
    calling = model.script(
        [Call("weather", {"city": "Oslo"})], lambda request: request.messages[-1]["content"]
    )
    cut_off = model.script(["First", Gate()], "Second")
    referring = model.script([Reasoning("Hm."), "Looking.", Call("weather", {"city": "Oslo"})], "Rain.")
    script = Path(__file__).with_name("openai_client.mjs")
    arguments = [script, folder, f"{server.url}/v1", member.token, calling.key, cut_off.key, referring.key]
    node = await asyncio.create_subprocess_exec(node_folder() / "node", *arguments, stdin=PIPE, stdout=PIPE)

    async def findings(count):
        async with asyncio.timeout(DEADLINE_S):
            return [json.loads(await node.stdout.readline()) for _ in range(count)]

    try:
        assert await findings(4) == ["echo: Thanks", "Rain in Oslo", ["echo: Hello"] * 2, "First"]
        assert referring.requests[1].messages[1]["content"] == "Looking."
        assert len((await member.history())["items"]) == 4
        server.kill()
        server.start()
        node.stdin.write(b"restarted\n")
        assert await findings(2) == [["", "answer_restarted"]] * 2
    finally:
        if node.returncode is None:
            node.kill()
        await node.wait()
