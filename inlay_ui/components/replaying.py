"""Replaying stored turns against the file in the editor: the estimate, the progress and the report."""

from functools import reduce
from operator import add
from typing import Any, TypedDict

import reflex as rx

from inlay.core.replays import DEFAULT_TURNS, MOST_TURNS
from inlay_ui.browser import action, call, callback, set_view, url_part, view
from inlay_ui.components import kit
from inlay_ui.components.actions import act
from inlay_ui.components.agent_file import SCOPE, faults, typed
from inlay_ui.components.tables import section
from inlay_ui.state.console.editor import Editor

# The worst first.
_VERDICTS: dict[str, tuple[str, kit.Tone]] = {
    "failed": ("Failed", "danger"),
    "calls_changed": ("Calls changed", "warning"),
    "reply_changed": ("Reply changed", "accent"),
    "same": ("Same", ""),
}
_PAGE = 20


class Call(TypedDict):
    name: str
    arguments: dict[str, Any]


class Conduct(TypedDict):
    reply: str
    calls: list[Call]
    error: str


class Turn(TypedDict):
    conversation_id: str
    turn: int
    seq: int
    verdict: str
    message: str
    before: Conduct
    after: Conduct
    notes: list[str]


class Skipped(TypedDict):
    reason: str


class Report(TypedDict):
    """As assets/js/replay.js keeps it."""

    scope: str
    source: str
    total: int
    turns: list[Turn]
    skipped: list[Skipped]
    tokens: int
    cost: float
    running: bool
    stopped: bool
    done: bool
    error: str


class Estimate(TypedDict):
    asked: dict[str, Any]
    turns: int
    conversations: int
    tokens: int
    cost: float


_report = view("replay", None, Report)
_is_here = _report.scope == SCOPE


def _spent(figures: Any) -> Any:
    cost = figures.cost
    price = rx.cond(cost == 0, "$0", rx.cond(cost < 0.01, "under $0.01", f"${cost:,.2f}"))
    return f"{figures.tokens:,} tokens, {rx.cond(cost.is_not_none(), price, 'at an unknown price')}"


@rx.memo
def replay_choice() -> rx.Component:
    def ask_for_estimate(form: Any) -> Any:
        show = callback(lambda found: call("view.setView", "estimate", found))
        return act(Editor.estimate(typed.text, form), "Estimate the replay", show)

    return rx.el.form(
        rx.el.label("The last", html_for="replay-count"),
        rx.el.input(
            id="replay-count",
            name="last",
            type="number",
            min=1,
            max=MOST_TURNS,
            required=True,
            default_value=str(DEFAULT_TURNS),
            class_name="field replay-count",
        ),
        kit.select("Which turns", {"all": "turns", "marked": "turns with a thumb"}, name="which"),
        kit.button("Estimate", type="submit", disabled=faults.bool() | (_is_here & _report.running).bool()),
        on_submit=ask_for_estimate,
        custom_attrs={"onChange": set_view("estimate", None)},
        class_name="row wrap",
    )


@rx.memo
def replay_estimate() -> rx.Component:
    found, forget = view("estimate", None, Estimate), set_view("estimate", None)
    start = kit.button(
        "Start replay",
        look="primary",
        auto_focus=True,
        on_click=[
            action("replay.startReplay", SCOPE, found.asked, found.turns),
            forget,
            set_view("verdict", ""),
            set_view("replayed", _PAGE),
        ],
    )
    what = f"{kit.counted(found.turns, 'turn')} of {kit.counted(found.conversations, 'conversation')}"
    offer = kit.notice(
        "info",
        f"{what}: about {_spent(found)}. Reading them is written to the audit trail.",
        kit.button("Cancel", on_click=forget),
        start,
        role="status",
    )
    nothing = kit.notice("info", "This agent has no such turn to replay yet.", role="status")
    return rx.cond(found & (found.asked["source"] == typed.text), rx.cond(found.turns, offer, nothing))


def _call_text(made: Any) -> Any:
    return f"{made.name}\n{rx.cond(made.arguments, call('values.readable', made.arguments, '  '), '')}"


def _conduct(title: str, turn: Any, own: Any, other: Any, silence: Any = "No reply") -> rx.Component:
    def drawn(made: Any, index: Any) -> rx.Component:
        twin = other.calls[index]
        is_same = (twin.name == made.name) & (twin.arguments.to_string() == made.arguments.to_string())
        return rx.el.pre(_call_text(made), data_changed=(turn.verdict != "same") & ~is_same)

    return kit.stack(
        rx.el.div(title, class_name="caption"),
        rx.foreach(own.calls, drawn),
        rx.cond(own.reply, rx.el.p(own.reply, dir="auto"), rx.cond(~own.error, kit.muted(silence))),
        rx.cond(own.error, kit.notice("circle-alert", own.error, tone="danger")),
        role="group",
        aria_label=title,
    )


@rx.memo
def replayed_turn(turn: rx.vars.ObjectVar[Turn]) -> rx.Component:
    look = rx.Var.create(_VERDICTS).to(dict[str, list[str]])[turn.verdict]
    to = f"/operator/c/{url_part(turn.conversation_id)}?at={turn.seq}"
    silence = rx.cond(
        turn.verdict == "calls_changed", "No reply, since a replay ends at a new call.", "No reply"
    )
    return rx.el.details(
        rx.el.summary(
            kit.icon("chevron-right"),
            kit.badge(look[0], tone=look[1]),
            rx.el.bdi(turn.message | "(No message)", class_name="clip grow"),
            class_name="row",
        ),
        kit.stack(
            rx.el.div(
                _conduct("At the time", turn, turn.before, turn.after),
                _conduct("With this file", turn, turn.after, turn.before, silence),
                class_name="compared",
            ),
            rx.foreach(turn.notes, lambda note: kit.muted(note, extra_class="small")),
            kit.row(kit.link("Open the conversation", to=to), extra_class="small"),
        ),
        open=turn.verdict != "same",
        class_name="panel replayed",
    )


def _with_verdict(verdict: str) -> Any:
    return _report.turns.filter(lambda turn: turn.verdict == verdict)


def _filter(verdict: str) -> rx.Component:
    chosen, count = view("verdict", ""), _with_verdict(verdict).length()
    button = kit.button(
        f"{_VERDICTS[verdict][0]}: {count:,}",
        look="compact",
        aria_pressed=chosen == verdict,
        on_click=set_view("verdict", rx.cond(chosen == verdict, "", verdict)),
    )
    return rx.cond(count, button)


@rx.memo
def replay_report() -> rx.Component:
    chosen, limit = view("verdict", ""), view("replayed", _PAGE)
    turns = reduce(add, map(_with_verdict, _VERDICTS)).filter(lambda turn: ~chosen | (turn.verdict == chosen))
    finished = _report.turns.length() + _report.skipped.length()
    state = rx.cond(_report.running, "Replaying", rx.cond(_report.stopped, "Stopped after", "Replayed"))
    lost = rx.cond(_report.running | _report.stopped | _report.done, "", "The connection was lost.")
    problem = _report.error | lost
    skipped = rx.el.details(
        rx.el.summary(f"Skipped {kit.counted(_report.skipped.length(), 'turn')}", class_name="muted"),
        rx.el.ul(
            rx.foreach(_report.skipped[:_PAGE], lambda each: rx.el.li(each.reason)), class_name="abilities"
        ),
    )
    report = kit.stack(
        kit.row(
            rx.el.span(
                f"{state} {finished:,} of {kit.counted(_report.total, 'turn')} · {_spent(_report)}",
                class_name="grow",
            ),
            rx.cond(_report.running, kit.button("Stop", on_click=action("replay.stopReplay"))),
        ),
        rx.cond(_report.running, rx.el.progress(value=finished, max=_report.total, aria_label="Replay")),
        rx.cond(problem, kit.notice("circle-alert", problem, tone="danger", role="alert")),
        rx.cond(
            _report.source != typed.text, kit.notice("history", "The file has changed since this replay.")
        ),
        kit.row(*map(_filter, _VERDICTS), extra_class="wrap verdicts"),
        rx.foreach(
            turns[:limit],
            lambda turn: rx.el.div(replayed_turn(turn=turn), key=f"{turn.conversation_id} {turn.turn}"),
        ),
        rx.cond(
            turns.length() > limit,
            kit.button("Show more", look="quiet", on_click=set_view("replayed", limit * 2)),
        ),
        rx.cond(_report.skipped, skipped),
        extra_class="report",
        tab_index=-1,
    )
    return rx.cond(_is_here, report)


def replay_section() -> rx.Component:
    about = "Runs stored turns against this file. No tool runs, and no chat changes."
    return rx.el.div(
        section("Replay", replay_estimate(), replay_report(), beside=replay_choice(), about=about),
        class_name="replay",
    )
