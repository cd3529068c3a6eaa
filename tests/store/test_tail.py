import asyncio
import json
import random

from inlay.core.rows import NoticeData
from inlay.core.turns import Ending
from inlay.store.log import branching, lifecycle, reading, tail
from inlay.store.log.advance import MANY_STEPS
from inlay.store.log.tail import Start
from inlay.store.log.turn_log import TurnLog
from tests.support.logs import claimed_turn


async def next_state(follower):
    while True:
        for event in await follower.next():
            if event.name == "state":
                return json.loads(event.data)


async def test_a_replys_first_words_come_ahead_of_its_state_which_follows_unasked(store):
    head = await claimed_turn(store)
    with store.tail.follow(head.key, Start(0), viewer=1) as follower:
        await next_state(follower)
        log = TurnLog(store.writer, head)
        log.stream("assistant").write("First")
        await log.flush()
        (row,), (state,) = await follower.next(), await follower.next()
    assert (row.name, json.loads(row.data)["text"]) == ("row", "First")
    assert (state.name, json.loads(state.data)["conversation"]["last_seq"]) == ("state", 2)


async def test_a_followers_progress_is_a_snapshots_as_the_window_slides_and_branches_change(store):
    chance, key = random.Random(1), (await claimed_turn(store)).key
    places = [("", "a"), ("", "b"), ("", "s"), ("s", "x"), ("s", "y")]

    def grow(log):
        if chance.random() < 0.1:
            branching.start(
                log, branching.plan(log.connection, log.head, chance.randint(1, log.head.last_seq))
            )
        for _ in range(chance.choice([1, 2, 5, 120])):
            path, node = chance.choices(places, [30, 1, 3, 3, 1])[0]
            if (kind := chance.random()) < 0.4:
                data = {"node": node, "type": "subagent" if node == "s" else "llm", "agent": "inner"}
                log.append_stored("node", path=path, data=data)
            elif kind < 0.6:
                position = {"frames": [{"path": path, "node": node, "began_in": 0}]}
                status = chance.choice(["failed", "cancelled", "paused"])
                log.append_stored("turn", data={"status": status, "position": position})
            else:
                log.append(NoticeData(code="filler"))

    def reopened(connection):
        return reading.snapshot(connection, reading.heads(connection, [key])[key], reading.Window())

    with store.tail.follow(key, Start(0), viewer=1) as follower:
        await next_state(follower)
        for _ in range(80):
            await store.change(key, grow)
            expected = (await store.read(reopened)).progress.model_dump()
            assert (await next_state(follower))["progress"] == expected


async def test_a_follower_that_takes_steps_in_bunches_hears_of_the_turns_end_without_its_pause(
    store, monkeypatch
):
    monkeypatch.setattr(tail, "PAUSE_S", 3600)
    head = await claimed_turn(store)
    with store.tail.follow(head.key, Start(0), viewer=1) as follower:
        log = TurnLog(store.writer, head)
        log.set(steps=MANY_STEPS + 1)
        await log.flush()
        await next_state(follower)
        assert follower.pausing
        ended = asyncio.create_task(next_state(follower))
        await log.commit(lambda locked: lifecycle.settle(locked, Ending("pause")))
        assert (await asyncio.wait_for(ended, 30))["conversation"]["status"] == "paused"
