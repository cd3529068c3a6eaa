"""Any order of send, stop, crash, reconnect and delete keeps the rules, and live equals replay."""

import asyncio
from contextlib import AsyncExitStack

from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from inlay.core.conversations import Snapshot
from inlay.core.fold import Fold, change_from
from tests.support.agents import status
from tests.support.model_server import Gate, StreamError
from tests.support.person import DEADLINE_S, of_kind, refusal, texts

CRASHES_A_RUN = 3
"""Enough to use up a turn's resumes."""


class Viewer:
    """A tab: it opens a snapshot, and from then on knows only what events tell it."""

    def __init__(self, member, conversation, snapshot):
        self.member, self.id = member, conversation
        self.fold = Fold(Snapshot.model_validate(snapshot))
        self.connection = AsyncExitStack()

    async def reconnect(self):
        await self.connection.aclose()
        events = self.member.events(self.id, after_seq=self.fold.cursor)
        self.stream = await self.connection.enter_async_context(events)

    async def catch_up_with(self, snapshot):
        async with asyncio.timeout(DEADLINE_S):
            while self.fold.snapshot.model_dump(mode="json") != snapshot:
                event = await self.stream.next()
                self.fold.apply(change_from(event.name, event.data))


class Chat(RuleBasedStateMachine):
    """Each reply waits half way until a rule lets it end, so what the log must hold is known."""

    def __init__(self, server, member, model, run):
        super().__init__()
        self.server, self.member, self.run = server, member, run
        self.script = model.script(self.reply)
        self.viewer, self.crashes = None, 0
        self.gate, self.last_words = Gate(), ["end."]

    def reply(self, _request):
        return ["Half, ", self.gate, *self.last_words]

    def message(self):
        self.messages.append(f"{len(self.messages)} {self.script.key}")
        return self.messages[-1]

    def expect_reply(self, *, fails=False):
        self.gate, self.last_words = Gate(), [StreamError()] if fails else ["end."]
        self.replies.append(["Half, ", "open", None])
        self.status = "running"

    def settle(self, outcome, cause=None):
        self.replies[-1] = ["Half, ", "interrupted", cause] if cause else ["Half, end.", "done", None]
        self.status = outcome
        self.endings.append(outcome)
        self.resumes = 0

    @initialize()
    def start(self):
        self.messages, self.replies, self.endings, self.closed, self.resumes = [], [], [], {}, 0
        self.expect_reply()
        self.id = self.run(self.member.start(self.message()))
        self.open_a_tab()

    @rule()
    def open_a_tab(self):
        self.teardown()
        self.viewer = Viewer(self.member, self.id, self.run(self.member.snapshot(self.id)))
        self.reconnect()

    @rule()
    def reconnect(self):
        self.run(self.viewer.reconnect())

    @rule(fails=st.booleans())
    def send(self, fails):
        if self.status == "running":
            assert refusal(self.run(self.member.post(self.id, "messages", {"text": "Hi"}))) == (409, "busy")
        else:
            self.expect_reply(fails=fails)
            self.run(self.member.send(self.id, self.message()))

    @precondition(lambda self: self.status in ("failed", "cancelled"))
    @rule()
    def retry(self):
        self.expect_reply()
        self.run(self.member.do(self.id, "retry"))

    @precondition(lambda self: self.status == "running")
    @rule()
    def let_the_reply_end(self):
        self.gate.release()
        self.settle(*(["paused"] if self.last_words == ["end."] else ["failed", "error"]))

    @rule()
    def stop(self):
        response = self.run(self.member.post(self.id, "cancel"))
        if self.status == "running":
            assert response.status_code == 202
            self.settle("cancelled", "stop")
        else:
            assert refusal(response) == (409, "not_running")

    @precondition(lambda self: self.crashes < CRASHES_A_RUN)
    @rule()
    def crash(self):
        self.crashes += 1
        self.server.kill()
        if self.status == "running" and self.resumes == 2:
            self.settle("failed", "crash")
        elif self.status == "running":
            self.resumes += 1
            self.replies[-1][1:] = ["interrupted", "crash"]
            self.expect_reply()
        self.server.start()
        self.reconnect()

    @precondition(lambda self: len(self.replies) > 2)
    @rule()
    def delete_and_start_again(self):
        path = f"/api/conversations/{self.id}"
        self.run(self.member.ok("DELETE", path))
        self.run(self.viewer.stream.until_event("deleted"))
        assert self.run(self.member.request("GET", path)).status_code == 404
        assert self.run(self.member.post(self.id, "messages", {"text": "Hi"})).status_code == 404
        self.start()

    async def expected_snapshot(self):
        async with asyncio.timeout(DEADLINE_S):
            while True:
                snapshot = await self.member.snapshot(self.id)
                rows = of_kind(snapshot, "assistant")
                replies = [[row["text"], row["state"], row["data"].get("cause")] for row in rows]
                if (replies, status(snapshot)) == (self.replies, self.status):
                    return snapshot

    @invariant()
    def the_log_holds_what_happened_and_the_viewer_shows_the_same(self):
        snapshot = self.run(self.expected_snapshot())
        rows = snapshot["rows"]
        assert [row["seq"] for row in rows] == list(range(1, len(rows) + 1))
        assert texts(rows, "user") == self.messages
        ended = [(row["turn"], row["data"]["status"]) for row in of_kind(snapshot, "turn")]
        assert ended == list(enumerate(self.endings))
        assert all(self.closed.setdefault(row["seq"], row) == row for row in rows if row["state"] != "open")
        self.run(self.viewer.catch_up_with(snapshot))

    def teardown(self):
        if self.viewer:
            self.run(self.viewer.connection.aclose())


def test_any_order_of_events_keeps_the_rules(start_server, model):
    server = start_server()
    quick = settings(
        max_examples=6,
        stateful_step_count=30,
        deadline=None,
        database=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    with asyncio.Runner() as loop:
        machine = seed(3)(lambda: Chat(server, server.person(), model, loop.run))
        run_state_machine_as_test(machine, settings=quick)
