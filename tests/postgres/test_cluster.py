"""Two servers and two workers behave as one Inlay."""

import asyncio
import json

from tests.native import calling
from tests.support.agents import ending, llm, publish, result_statuses, status, user_turn
from tests.support.databases import query
from tests.support.model_server import Call, Gate
from tests.support.person import of_kind, refusal, texts


async def race(people, count, request):
    answers = await asyncio.gather(*(request(people[number % 2], number) for number in range(count)))
    return sorted(answers, key=lambda answer: answer.status_code)


def test_processes_that_start_together_furnish_a_new_database_once(cluster):
    assert query(cluster.database_url, "SELECT count(*) FROM users WHERE name = 'admin'") == [(1,)]
    assert query(cluster.database_url, "SELECT version FROM agent_version WHERE agent = 'assistant'") == [
        (1,)
    ]
    assert sum("Sign in as admin" in server.output for server in cluster.servers) == 1
    assert not any(cluster.database_url in node.output for node in cluster.nodes)


async def test_a_turn_sent_to_one_server_is_watched_and_stopped_at_the_other(cluster, model):
    here, there = cluster.person()
    script = model.script(["Half\x00", Gate(), "never"])
    conversation = await here.start(script.key)
    async with there.events(conversation) as stream:
        await stream.until_shown("Half\x00")
        await there.do(conversation, "cancel")
        await stream.until_at_rest()
    await (await script.request(0)).disconnected
    snapshot = await here.snapshot(conversation)
    assert (status(snapshot), snapshot["rows"]) == ("cancelled", list(stream.rows.values()))


async def test_a_call_parked_through_one_server_takes_one_answer_from_either(cluster, model):
    people = cluster.person()
    nodes = {"ask": llm(tools=["pantry"], next="wait"), "wait": user_turn("ask")}
    agent = publish(cluster.servers[0], nodes, client_tools={"pantry": {"description": "What is in stock"}})
    conversation = await people[0].start(model.script(Call("pantry"), "Eggs.").key, agent)
    [pending] = (await people[1].at_rest(conversation))["pending_tools"]
    answer = {"call_id": pending["call_id"], "output": "eggs"}
    answers = await race(people, 8, lambda person, _: person.post(conversation, "tool-results", answer))
    assert [each.status_code for each in answers] == [202] + [409] * 7
    snapshot = await people[0].at_rest(conversation)
    assert (result_statuses(snapshot), texts(snapshot["rows"], "assistant")) == (["ok"], ["Eggs."])


async def test_a_tool_added_to_every_machine_needs_no_restart(cluster, model):
    here, _ = cluster.person()
    for node in cluster.nodes:
        node.add_tools('import inlay\n@inlay.tool\ndef latest() -> str:\n    "New."\n    return "fresh"')
    agent = publish(cluster.servers[0], {"call": {"type": "tool", "tool": "latest"}})
    assert texts((await here.at_rest(await here.start("Go", agent)))["rows"], "tool_result") == ["fresh"]


async def test_of_sends_that_race_through_both_servers_one_wins(cluster, model):
    people, gate = cluster.person(), Gate()
    conversation = await people[0].start("First")
    await people[0].at_rest(conversation)
    key = model.script([gate, "Done"]).key
    answers = await race(
        people, 12, lambda person, n: person.post(conversation, "messages", {"text": f"{n} {key}"})
    )
    gate.release()
    assert [refusal(each) for each in answers] == [(202, None)] + [(409, "busy")] * 11
    assert len(of_kind(await people[1].at_rest(conversation), "user")) == 2


async def test_a_request_repeated_at_both_servers_takes_effect_once(cluster, model):
    people, script = cluster.person(), model.script("Once")
    body, key = {"agent": "assistant", "text": script.key}, {"Idempotency-Key": "the same"}
    answers = await race(
        people, 12, lambda person, _: person.request("POST", "/api/conversations", body, headers=key)
    )
    [conversation] = {each.json()["id"] for each in answers}
    await people[0].at_rest(conversation)
    assert (len((await people[1].history())["items"]), len(script.requests)) == (1, 1)


async def test_the_limits_on_live_turns_hold_across_servers(cluster, model):
    gate, accepted = Gate(), []
    body = {"agent": "assistant", "text": model.script([gate, "Done"]).key}
    for room, limit in [(4, "limits.live_turns_per_user"), (2, "limits.live_turns)")]:
        people = cluster.person()
        answers = await race(people, 12, lambda person, _: person.request("POST", "/api/conversations", body))
        accepted += [(people[0], each.json()["id"]) for each in answers if each.is_success]
        assert [each.status_code for each in answers] == [201] * room + [429] * (12 - room)
        assert limit in answers[-1].json()["detail"]
    gate.release()
    for person, conversation in accepted:
        await person.at_rest(conversation)


async def test_deleting_at_one_server_stops_the_worker_and_tells_viewers_at_the_other(cluster, model):
    here, there = cluster.person()
    script = model.script(["Secret", Gate()])
    conversation = await here.start(script.key)
    async with there.events(conversation) as stream:
        await stream.until_shown("Secret")
        await here.ok("DELETE", f"/api/conversations/{conversation}")
        await stream.until_event("deleted")
    await (await script.request(0)).disconnected
    left = "SELECT count(*) FROM {} WHERE conversation = (SELECT key FROM conversation WHERE id = %s)"
    for table in ("log_row", "chunk", "search_entries"):
        assert query(cluster.database_url, left.format(table), [conversation]) == [(0,)]


async def test_a_native_invocation_keeps_its_process_and_is_controlled_from_either_server(cluster):
    here, there = cluster.person(operator=True)
    call = await calling.invoke(
        here, calling.publish(cluster.servers[0], max_turns=4), "inspect", conversation=True
    )
    call.person = there
    pid = json.loads((await call.reply())["text"])["pid"]
    await call.prompt("say Working\nwait")
    call.person = here
    await call.shown("Working")
    assert (await call.interrupt())["type"] == "cancelled"
    assert json.loads((await call.ask("inspect"))["text"])["pid"] == pid
    call.person = there
    assert (await call.close())["outcome"] == "done"
    assert not calling.is_running(pid)


async def test_a_session_is_claimed_once_across_servers_and_restores_on_the_other_worker(cluster):
    people, agent = cluster.person(operator=True), calling.publish(cluster.servers[0])
    call = await calling.invoke(people[0], agent, "Hello", conversation=True, session=calling.RETAIN)
    await call.reply()
    first = cluster.worker_of(call.conversation)
    reference = (await call.close())["session"]["reference"]
    first.stop()
    body = {"agent": agent, "instructions": "recall", "session": {"restore": reference}}
    answers = await race(people, 20, lambda person, _: person.request("POST", "/api/invocations", body))
    assert [each.status_code for each in answers] == [201] + [409] * 19
    restored = calling.Call(people[1], answers[0].json())
    assert (await restored.reply())["text"] == '["Hello"]'
    await restored.settlement()
    first.start()


async def test_a_flows_deadline_settles_its_turn_once_though_every_process_watches_it(cluster, model):
    here, _ = cluster.person()
    flow = await here.ok("POST", "/api/flows", {"deadline_s": 2})
    call = await calling.invoke(here, "assistant", model.script([Gate()]).key, flow=flow["id"])
    assert (await call.settlement())["error"]["code"] == "deadline"
    assert [row["data"]["code"] for row in await call.rows() if row["kind"] == "turn"] == ["deadline"]


async def test_a_stopping_worker_hands_its_turn_on_without_counting_it_as_a_crash(cluster, model):
    here, _ = cluster.person()
    script = model.script(["Cut", Gate()], ["Whole", gate := Gate()])
    conversation = await here.start(script.key)
    await calling.shown(here, conversation, "Cut")
    first = cluster.worker_of(conversation)
    first.stop()
    await gate.reached
    assert first.process.returncode == 0 and cluster.worker_of(conversation) is not first
    assert query(cluster.database_url, "SELECT resumes FROM conversation WHERE id = %s", [conversation]) == [
        (0,)
    ]
    assert query(cluster.database_url, "SELECT count(*) FROM procrastinate_workers") == [(1,)]
    gate.release()
    snapshot = await here.at_rest(conversation)
    assert (texts(snapshot["rows"], "assistant"), ending(snapshot)["type"]) == (["Cut", "Whole"], "result")
    first.start()


async def test_workers_that_the_queue_has_forgotten_register_again(cluster):
    here, _ = cluster.person()
    await calling.eventually(lambda: not query(cluster.database_url, "SELECT id FROM procrastinate_jobs"))
    query(cluster.database_url, "DELETE FROM procrastinate_workers")
    assert texts((await here.at_rest(await here.start("Hi")))["rows"], "assistant") == ["echo: Hi"]


async def test_finished_turns_leave_no_job_behind(cluster):
    here, _ = cluster.person()
    await here.at_rest(await here.start("Hi"))
    leftovers = "SELECT id FROM procrastinate_jobs UNION ALL SELECT id FROM procrastinate_events"
    await calling.eventually(lambda: not query(cluster.database_url, leftovers))
