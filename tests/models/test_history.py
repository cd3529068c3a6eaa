"""Whatever a log holds, the request made from it is one that the strictest provider takes."""

import json
from dataclasses import replace
from unittest.mock import patch

from hypothesis import given, settings
from hypothesis import strategies as st
from mistral_common.protocol.instruct.request import ChatCompletionRequest
from mistral_common.protocol.instruct.validator import MistralRequestValidatorV13, ValidationMode

from inlay.config.models import ModelSettings
from inlay.core.position import Frame
from inlay.models import fitting
from inlay.models.chat_completions.request import Dialect
from inlay.models.history import in_turns, messages_of
from inlay.models.protocol import Identity, ModelRequest
from inlay.store.log import model_rows
from inlay.store.log.model_rows import HistoryRow
from tests.support.model_server import history_flaw

MISTRAL, OTHER = Identity("default", None, "mistral"), Identity("other", None, "other")
TEXTS = st.sampled_from(["", " \n", "word", "界" * 40, "word " * 90])
CALLS = st.lists(st.tuples(st.sampled_from(["a", "mcp.b c", ""]), st.none() | TEXTS), max_size=3)
STEPS = st.one_of(
    st.tuples(
        st.sampled_from(["user", "node", "stop", "error", "crash", "stray result", "node call"]), TEXTS
    ),
    st.tuples(st.sampled_from(["reply", "another's reply", "imported reply"]), TEXTS, CALLS),
)


def rows_of(steps):
    rows = []

    def add(kind, text="", state="done", **data):
        rows.append(HistoryRow(len(rows) + 1, kind, state, text, data))

    for what, text, *calls in steps:
        if what in ("user", "node"):
            add(what, text)
        elif what in ("stop", "error", "crash"):
            add("assistant", text, "interrupted", cause=what)
        elif what == "stray result":
            add("tool_result", text, call_id="lost")
        elif what == "node call":
            add("tool_call", call_id="byTheNode", name="a", arguments={}, by="node")
            add("tool_result", text, call_id="byTheNode")
        else:
            marks = {
                "reply": {"origin": MISTRAL.origin, "model_call_id": "sameAgain"},
                "another's reply": {
                    "origin": OTHER.origin,
                    "model_call_id": "c:1",
                    "extra": {"reasoning_details": "secret"},
                },
            }.get(what, {})
            reply_seq = len(rows) + 1
            if text:
                add("assistant", text, **marks)
            ids = [f"{len(rows) + n:09}" if marks else f"call {n}" for n in range(len(calls[0]))]
            for call_id, (name, _) in zip(ids, calls[0], strict=True):
                add(
                    "tool_call",
                    call_id=call_id,
                    name=name,
                    arguments={},
                    by="model",
                    reply_seq=reply_seq,
                    **marks,
                )
            for call_id, (_, result) in zip(ids, calls[0], strict=True):
                if result is not None:
                    add("tool_result", result, call_id=call_id)
    return rows


def sent(messages, system=""):
    dialect = Dialect(ModelSettings(base_url="http://localhost", name="mistral"))
    return json.loads(dialect.body(ModelRequest(messages, system)))["messages"]


@settings(derandomize=True, deadline=None, max_examples=400)
@given(
    st.lists(STEPS, max_size=14), st.sampled_from([600, 1500, 100_000]), st.sampled_from(["", "Be brief."])
)
def test_any_history_makes_a_request_that_mistral_and_alternating_templates_take(steps, budget, system):
    rows = rows_of(steps)
    latest = max((row[0] for row in rows if row[1] == "user"), default=0)
    history = fitting.History(0, Frame(path="", node=""), len(rows), latest, MISTRAL)
    with patch.multiple(
        model_rows,
        newest_first=lambda *_: reversed(rows),
        one=lambda _connection, _key, seq: rows[seq - 1],
    ):
        fitted = fitting.fit(None, history, floor=0, summary_seq=0, budget=budget, summary_room=0)
    messages = sent(fitted.messages, system)
    assert history_flaw(messages) is None
    assert ("shortened to fit" in str(messages)) == ("text_shortened" in fitted.unseen)
    assert "secret" not in str(messages)
    MistralRequestValidatorV13(ValidationMode.serving).validate_request(
        ChatCompletionRequest.from_openai(messages, model="mistral")
    )
    assert all(
        call["id"].isalnum() and len(call["id"]) == 9
        for each in messages
        for call in each.get("tool_calls", [])
    )
    # All of it is shown, or the model is known not to have seen all.
    assert fitted.unseen or messages == sent(in_turns(messages_of(rows, MISTRAL)), system)


@settings(derandomize=True, deadline=None, max_examples=150)
@given(st.lists(STEPS | st.tuples(st.just("user"), TEXTS), max_size=14), st.sampled_from([900, 100_000]))
def test_what_is_kept_from_earlier_calls_changes_no_request(steps, budget):
    rows, known, floor = rows_of(steps), None, 0
    with patch.multiple(
        model_rows,
        newest_first=lambda _connection, _key, _frame, first, last, *_: reversed(
            rows[max(first, 1) - 1 : last]
        ),
        one=lambda _connection, _key, seq: rows[seq - 1],
    ):
        for last in range(1, len(rows) + 1):
            latest = max((row.seq for row in rows[:last] if row.kind == "user"), default=0)
            model = OTHER if last % 11 == 0 else MISTRAL
            history = fitting.History(0, Frame(path="", node=""), last, latest, model, straight=True)
            bounds = {"floor": floor, "summary_seq": 0, "budget": budget, "summary_room": 0}
            fresh, again = (fitting.fit(None, history, known=each, **bounds) for each in (None, known))
            assert sent(again.messages) == sent(fresh.messages)
            assert (again.size, again.floor, again.unseen) == (fresh.size, fresh.floor, fresh.unseen)
            known, floor = again.read if again.floor == floor else None, again.floor
            # A parallel call that began earlier may come to be fitted later.
            earlier = replace(history, last=max(last - 1, latest))
            fresh, again = (fitting.fit(None, earlier, known=each, **bounds) for each in (None, known))
            assert sent(again.messages) == sent(fresh.messages)


def test_what_the_first_release_stored_goes_back_to_the_model_of_that_name():
    signed = {"reasoning_details": [{"signature": "s"}]}
    call = {
        "call_id": "abcdefghi",
        "name": "a",
        "by": "model",
        "reply_seq": 2,
        "model_call_id": "c1",
        "extra": {"x": 1},
    }
    rows = [
        HistoryRow(1, "user", "done", "hi", None),
        HistoryRow(2, "assistant", "done", "Hm.", {"model": "mistral", "extra": signed}),
        HistoryRow(3, "tool_call", "done", "", call),
    ]
    own, other = (sent(messages_of(rows, model))[1] for model in (MISTRAL, OTHER))
    assert (own["reasoning_details"], own["tool_calls"][0]["id"], own["tool_calls"][0]["x"]) == (
        [{"signature": "s"}],
        "c1",
        1,
    )
    assert (set(other), other["tool_calls"][0]["id"]) == ({"role", "content", "tool_calls"}, "abcdefghi")
