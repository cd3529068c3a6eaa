"""What a change does to the verdicts, which turns are taken, and what is refused."""

import asyncio
import json
import sys
from contextlib import aclosing
from subprocess import PIPE

import pytest
from sqlalchemy import update

import inlay
from inlay.core.errors import InlayError
from inlay.store.tables.spending import model_calls
from tests.files.attaching import uploaded
from tests.operator.turns import execute
from tests.python_agents.writing import decide, publish_code, publish_target
from tests.replay.corpus import deterministic
from tests.support.agents import TOOLS, llm, publish, tool, user_turn
from tests.support.model_server import Gate
from tests.support.person import of_kind
from tests.support.server import Server, unique

SCHEMA = {"type": "object", "required": ["digest"]}


class Shop:
    """A published graph. `changed` gives its text with other fields in its nodes."""

    def __init__(self, server, tally, **fields):
        self.id, self.fields = unique("shop"), fields
        self.nodes = {
            "see": tool(tally, "look", next="do"),
            "do": tool(tally, next="say", on_error="say"),
            "say": llm(system="Be kind.", output_schema=SCHEMA, next="wait"),
            "wait": user_turn("see"),
        }
        server.publish(self.changed())

    def changed(self, **changes):
        nodes = {name: node | changes.pop(name, {}) for name, node in self.nodes.items()}
        return json.dumps({"id": self.id, "entry": "see", "nodes": nodes, **self.fields, **changes})


@pytest.fixture
async def replays(server, operator):
    async with inlay.Client(server.url, token=operator.token) as client:
        yield client.replays


async def chat(member, agent, *texts, **fields):
    await member.at_rest(conversation := await member.start(texts[0], agent, **fields))
    for text in texts[1:]:
        await member.chat(conversation, text)
    return conversation


async def verdicts(replays, source, **turns):
    return [each.verdict for each in (await replays.run(source, **turns)).turns]


async def test_each_kind_of_change_gets_its_verdict(server, member, tally, replays):
    shop = Shop(server, tally)
    await chat(member, shop.id, "One", "Two")
    other = {"folder": f"{tally.folder}/"}
    changes = {
        "same": [{}, {"approve": ["act"]}],
        "reply_changed": [{"say": {"system": "Be curt."}}],
        "calls_changed": [
            {"do": {"arguments": other}},
            {"do": {"type": "tool", "tool": "look"}},
            {"do": {"arguments": {"folder": "{{ 7 }}"}}},
            {"see": {"tool": "act"}, "do": {"tool": "look"}},
        ],
        "failed": [{"say": {"output_schema": SCHEMA | {"required": ["price"]}}}],
    }
    for verdict, each_change in changes.items():
        for change in each_change:
            assert await verdicts(replays, shop.changed(**change)) == [verdict] * 2, change

    first, _ = (await replays.run(shop.changed(do={"arguments": other}))).turns
    assert (first.message, first.after.reply, json.loads(first.before.reply).keys()) == (
        "One",
        "",
        {"digest"},
    )
    assert first.before.calls[1].model_dump() == {"name": "act", "arguments": tally.arguments, "status": "ok"}
    assert first.after.calls[1].model_dump() == {"name": "act", "arguments": other, "status": None}
    first, second = (await replays.run(shop.changed().replace('"wait"', '"listen"'))).turns
    assert (first.notes, second.verdict) == ([], "same") and "is gone" in second.notes[0]
    estimate, report = await replays.estimate(shop.changed()), await replays.run(shop.changed())
    assert [estimate.cost, report.cost] == pytest.approx([2 * (10 * 1 + 1 * 2) / 1e6] * 2)
    assert tally.runs == 4
    assert (await server.person(operator=True).ok("GET", f"/api/agents/{shop.id}"))["draft_version"] is None


async def test_a_denied_call_that_would_now_run_unasked_is_a_change(server, member, tally, replays):
    shop = Shop(server, tally, approve=["act"])
    await decide(member, await member.start("One", shop.id), approved=False)

    assert await verdicts(replays, shop.changed()) == ["same"]
    assert await verdicts(replays, shop.changed(approve=[])) == ["calls_changed"]
    assert tally.runs == 1


async def test_a_stopped_turn_is_compared_as_far_as_it_came(server, member, model, tally, replays):
    shop, gate = Shop(server, tally), Gate()
    script = model.script(lambda request: [request.system.split()[1], gate])
    conversation = await member.start(script.key, shop.id)
    async with member.events(conversation) as stream:
        await stream.until_shown("kind.")
    await member.do(conversation, "cancel")
    await member.at_rest(conversation)

    (turn,) = (await replays.run(shop.changed())).turns
    assert (turn.verdict, turn.notes) == ("same", ["It had been stopped, so it is compared only that far."])
    assert await verdicts(replays, shop.changed(say={"system": "Be curt."})) == ["reply_changed"]
    assert await verdicts(replays, shop.changed(do={"tool": "look"})) == ["calls_changed"]


async def test_turns_are_chosen_by_age_conversation_or_thumb(server, member, tally, replays):
    shop = Shop(server, tally)
    old, new = await chat(member, shop.id, "a", "b", "c"), await chat(member, shop.id, "d")
    await member.ok("DELETE", f"/api/conversations/{await chat(member, shop.id, 'deleted')}")
    reply = of_kind(await member.snapshot(old), "assistant")[1]
    await member.ok("PUT", f"/api/conversations/{old}/ratings/{reply['seq']}", {"thumb": "down"})

    async def taken(**turns):
        return "".join(sorted(each.message for each in (await replays.run(shop.changed(), **turns)).turns))

    assert [await taken(), await taken(last=2), await taken(marked=True)] == ["abcd", "cd", "b"]
    assert [await taken(conversations=[new]), await taken(conversations=[old], last=1)] == ["d", "c"]
    with pytest.raises(InlayError, match=f"no conversation {new} with the agent other"):
        await replays.run(shop.changed(id="other"), conversations=[new])

    tally.set("hold")
    await member.send(new, "running")
    report = await replays.run(shop.changed(), conversations=[new])
    only_skipped = await replays.run(
        shop.changed(), conversations=[await member.start("held", agent=shop.id)]
    )
    tally.clear("hold")
    assert [(each.turn, each.reason[:17]) for each in report.skipped] == [(1, "It has not ended,")]
    assert report.passed and not only_skipped.passed


async def test_a_replay_stops_when_its_caller_leaves_and_its_tokens_count(
    server, member, operator, model, tally, replays
):
    shop, gate = Shop(server, tally), Gate()
    script = model.script(deterministic, ["Half", gate])
    await chat(member, shop.id, script.key)

    async with aclosing(replays.watch(shop.changed())) as reports:
        await anext(reports)
        await gate.reached
    await script.requests[1].disconnected

    async with asyncio.timeout(60):
        mine = {"user": operator.name}
        while not (await operator.ok("GET", "/api/operator/usage", params=mine))["total"]["tokens"]:
            await asyncio.sleep(0.02)


async def test_code_that_may_have_effects_is_refused(server, member, tally, replays):
    code = """
        @inlay.agent(replayable={})
        async def agent(turn):
            if turn.message == "framework":
                await turn.run(object())
            try:
                async with asyncio.timeout(0.05):
                    await turn.call(look, FOLDER)
            except TimeoutError:
                await turn.say("Too slow.")
    """
    agent = publish_code(server, tally, code.format(False))
    parent = {"id": "parent", "entry": "a", "nodes": {"a": {"type": "subagent", "agent": agent}}}
    for refused in ({"id": agent, "python": "app.py:agent"}, parent, {"id": "coder", "native": "codex"}):
        with pytest.raises(InlayError) as raised:
            await replays.run(json.dumps(refused))
        assert raised.value.code == "not_replayable"

    agent = publish_code(server, tally, code.format(True))
    tally.set("hold")
    await chat(member, agent, "slow", "framework")
    tally.clear("hold")
    slow, framework = (await replays.run(json.dumps({"id": agent, "python": "app.py:agent"}))).turns
    assert (slow.verdict, slow.after.reply) == ("same", "Too slow.")
    assert (framework.verdict, framework.after.error[:15]) == ("failed", "not_replayable:")


async def test_an_export_is_a_regression_set_on_an_empty_home(server, member, toml, tally, tmp_path):
    shop = Shop(server, tally)
    attached = [await uploaded(member, "note.txt", b"The code is 4711.")]
    conversation = await chat(member, shop.id, "One \x1b[2J", "Two", attachments=attached)
    await chat(member, "assistant", "Another agent's")
    *_, last = of_kind(await member.snapshot(conversation), "user")
    await member.do(conversation, "branches", {"seq": last["seq"], "text": "Three"})
    *_, reply = of_kind(await member.at_rest(conversation), "assistant")
    await member.ok("PUT", f"/api/conversations/{conversation}/ratings/{reply['seq']}", {"thumb": "up"})
    (export := tmp_path / "set.json").write_bytes((await member.request("GET", "/api/export")).content)
    (tmp_path / "tools").mkdir()
    (tmp_path / "tools/shop.py").write_text(TOOLS + "print('imported')")
    ci, file, runs = Server(tmp_path / "home", toml), tmp_path / "agent.yaml", tally.runs

    file.write_text(shop.changed())
    turns = json.loads(ci.cli("replay", file, "--from", export, "--json").stdout)["turns"]
    assert [(each["conversation_id"], each["message"][:5], each["verdict"]) for each in turns] == [
        (conversation, text, "same") for text in ("One \x1b", "Two", "Three")
    ]

    file.write_text(shop.changed(do={"tool": "whoami", "arguments": {}}))
    done = ci.cli("replay", file, "--from", export, "--marked", check=False)
    assert (done.returncode, tally.runs) == (1, runs)
    assert done.stdout.startswith(f"calls_changed: conversation {conversation}, turn 2\n  > Three\n")
    assert "| whoami {}: no result\n" in done.stdout and "\n1 calls_changed. Used 0 tokens" in done.stdout
    assert b"4711" not in b"".join(each.read_bytes() for each in ci.home.glob("inlay.db*"))

    export.write_text(export.read_text().replace('"done"', '"Done"'))
    done = ci.cli("replay", file, "--from", export, check=False)
    assert done.returncode == 1 and "Conversation 1 of the file cannot be read: Row 1: state" in done.stderr


async def test_a_replay_of_no_turns_does_not_pass(server, tally, replays, tmp_path):
    shop = Shop(server, tally)
    (file := tmp_path / "agent.yaml").write_text(shop.changed())
    done = server.cli("replay", file, check=False)
    assert done.returncode == 1 and f"No turn of {shop.id} that has ended is stored" in done.stderr
    assert not (await replays.run(shop.changed())).passed


async def test_code_keeps_its_order_only_where_it_had_waited(server, member, tally, replays):
    code = """
        @inlay.agent(replayable=True)
        async def agent(turn):
            calls = [turn.call(each, FOLDER) for each in [{}]]
            if turn.message == "together":
                await asyncio.gather(*calls)
            else:
                for each in calls:
                    await each
    """
    agent = publish_code(server, tally, code.format("look, act"))
    await chat(member, agent, "together", "in turn")
    (file,) = tally.folder.glob("*/app.py")
    file.write_text(file.read_text().replace("[look, act]", "[act, look]"))
    publish_target(server, file.with_name("agent.yaml"))

    assert await verdicts(replays, file.with_name("agent.yaml").read_text()) == ["same", "calls_changed"]


async def test_a_chosen_model_is_priced_and_the_operators_token_cap_holds(start_server, model):
    dear = f'[models.dear]\nbase_url = "{model.url}"\nname = "dear"\nselectable = true\n'
    server = start_server(
        f"{dear}price = {{ input = 100, output = 0 }}\n[limits]\ndaily_tokens_per_user = 20"
    )
    member, operator = server.person(), server.person(operator=True)
    source = json.dumps({"id": "a", "entry": "say", "nodes": {"say": llm()}, "grant": {"choose_model": True}})
    server.publish(source)
    await chat(member, "a", model.script("Hello").key, model="dear")

    async with inlay.Client(server.url, token=operator.token) as client:
        estimate = await client.replays.estimate(source)
        first, _ = [await client.replays.run(source) for _ in range(2)]
        # Were midnight to fall just now, those calls would be yesterday's.
        execute(server, update(model_calls).values(counted_at=model_calls.c.counted_at + 600))
        third = await client.replays.run(source)

    assert [estimate.cost, first.cost] == pytest.approx([10 * 100 / 1e6] * 2)
    assert third.turns == [] and "limits.daily_tokens_per_user" in third.error


async def test_an_interrupted_command_reports_what_was_paid_for(server, member, operator, model, tally):
    agent, gate = publish(server, {"say": llm()}), Gate()
    await chat(member, agent, "Quick")
    await chat(member, agent, model.script("Whole", ["Half", gate]).key)
    file = tally.folder / "agent.yaml"
    file.write_text(json.dumps({"id": agent, "entry": "say", "nodes": {"say": llm()}}))
    before = (await operator.ok("GET", "/api/operator/usage"))["total"]["tokens"]
    arguments = "-m", "inlay", "replay", file, "--json"
    command = await asyncio.create_subprocess_exec(
        sys.executable, *arguments, env=server.env, stdout=PIPE, stderr=PIPE
    )
    await command.stderr.readuntil(b"1 of 2\n")
    await gate.reached

    command.terminate()

    report = json.loads((await command.communicate())[0])
    assert [each["message"] for each in report["turns"]] == ["Quick"]
    assert (command.returncode, report["error"]) == (1, "It was interrupted after 1 of 2 turns.")
    after = (await operator.ok("GET", "/api/operator/usage"))["total"]["tokens"]
    assert after > before + sum(report["usage"].values())
