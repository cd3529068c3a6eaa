"""`/operator`: every live turn, what waits for an answer, and what has failed."""

from typing import Any

import reflex as rx

from inlay.core.console import STALLED_AFTER_S
from inlay_ui.browser import set_view, view
from inlay_ui.components import kit
from inlay_ui.components.actions import act
from inlay_ui.components.console import AGENT, USER, console_page, name, name_filter, polling, transcript_link
from inlay_ui.components.prompts import ask, confirmation
from inlay_ui.components.tables import Column, section, show_more, table
from inlay_ui.state.console.live import LISTED, Live, TurnLine

EVERY_MS = 850
TURNS_LISTED = 25
_STATES = {
    "stalled": "Stalled",
    "stopping": "Stopping",
    "queued": "Queued",
    "approval": "Approval",
    "tool": "In a tool",
    "thinking": "Thinking",
    "writing": "Writing",
}
_TONES = {"stalled": "danger", "stopping": "warning", "approval": "warning", "writing": "accent"}
_SORT, _DESCENDING = view("turn_order", "state"), view("turn_order_descending", False)
_FILTERS = {field: view(f"turn_{field}", "") for field in ("user", "agent", "state")}
_COUNTS: Any = Live.counts


def _tiles() -> rx.Component:
    def tile(label: str, count: str, tone: str = "") -> rx.Component:
        figure = rx.el.dd(_COUNTS[count])
        return rx.el.div(rx.el.dt(label), figure, class_name=f"panel {rx.cond(_COUNTS[count], tone, '')}")

    return rx.el.dl(
        tile("Running", "running"),
        tile(f"Stalled for {STALLED_AFTER_S} s", "stalled", "danger"),
        tile("Waiting for an answer", "waiting"),
        tile("Failed in the last hour", "failed", "warning"),
        class_name="tiles",
    )


def _sorted_by(field: str, column: Column) -> Column:
    """Figures begin with the largest."""
    chosen = field == _SORT
    arrow = rx.cond(_DESCENDING, kit.icon("arrow-down", 12), kit.icon("arrow-up", 12))
    sort = [
        set_view("turn_order_descending", rx.cond(chosen, ~_DESCENDING, column.look == "figure")),
        set_view("turn_order", field),
    ]
    heading = rx.el.th(
        kit.button(column.title, rx.cond(chosen, arrow), class_name="sorter", on_click=sort),
        class_name=column.look,
        aria_sort=rx.cond(chosen, rx.cond(_DESCENDING, "descending", "ascending"), "none"),
    )
    return column._replace(heading=heading)


def _state(turn: Any) -> rx.Component:
    spinner = rx.cond(turn.state == "stopping", kit.spinner())
    label = rx.Var.create(_STATES)[turn.state]
    return kit.badge(spinner, label, tone=rx.Var.create(_TONES).get(turn.state, ""))


def _doing(turn: Any) -> rx.Component:
    left = kit.badge(f"Turns left: {turn.turns_left}", title="An invocation, bounded by its grant")
    return kit.row(
        rx.cond(turn.node, name(turn.node)),
        rx.cond(turn.activity, rx.el.span(name(turn.activity), class_name="muted")),
        rx.cond(turn.turns_left.is_not_none(), left),
    )


def _open_or_stop(line: Any, stopping: Any = False) -> rx.Component:
    stop = kit.button("Stop", look="compact", disabled=stopping, on_click=ask("stop-turn", line))
    return kit.row(transcript_link(line.conversation_id), stop)


@rx.memo
def live_turns() -> rx.Component:
    states = {"": "All states", **_STATES}
    controls = kit.row(
        name_filter("user", "turn_user", Live.users),
        name_filter("agent", "turn_agent", Live.by_agent.keys()),
        kit.select(
            "State", states, value=_FILTERS["state"], on_change=lambda state: set_view("turn_state", state)
        ),
        kit.button(
            "Stop an agent…", disabled=~_COUNTS.running, on_click=ask("stop-agent", Live.by_agent.items())
        ),
        extra_class="wrap controls",
    )
    turns = table(
        "Live turns",
        Live.turns,
        _sorted_by("user", USER),
        _sorted_by("agent", AGENT),
        _sorted_by("state", Column("State", _state, "steady")),
        _sorted_by("node", Column("Node or tool", _doing)),
        _sorted_by("age_s", Column("Age", lambda turn: turn.age, "figure")),
        _sorted_by("quiet_s", Column("Quiet for", lambda turn: turn.quiet, "figure")),
        _sorted_by("tokens", Column("Tokens", lambda turn: turn.tokens, "figure")),
        _sorted_by("worker", Column("Worker", lambda turn: name(turn.worker), "minor")),
        Column("Actions", lambda turn: _open_or_stop(turn, turn.state == "stopping"), "buttons"),
        key="conversation_id",
        marked=lambda turn: turn.state,
        empty=rx.cond(
            _COUNTS.running,
            "No live turn matches these filters.",
            "Nothing is running. A turn appears here as soon as it begins.",
        ),
    )
    shown = Live.turns.length()
    more = kit.row(
        kit.muted(f"{shown} of {_COUNTS.matching}"),
        show_more("turns_listed", TURNS_LISTED, True),
        extra_class="more",
    )
    return section("Live turns", turns, rx.cond(_COUNTS.matching > shown, more), beside=controls)


@rx.memo
def waiting_and_failed() -> rx.Component:
    def needs(line: Any) -> rx.Component:
        what = rx.cond(line.needs == "approval", kit.badge("Approval", tone="warning"), kit.badge("Result"))
        return kit.row(what, name(line.tools))

    def cause(line: Any) -> rx.Component:
        detail = rx.cond(line.conversation_id, line.detail, "Its conversation was deleted.")
        return rx.el.div(rx.el.code(line.code), " ", kit.muted(detail), class_name="cause", title=detail)

    waiting = table(
        "Waiting",
        Live.waiting,
        USER,
        AGENT,
        Column("Needs", needs, "wide"),
        Column("Waiting for", lambda line: line.waited, "figure"),
        Column("Actions", _open_or_stop, "buttons"),
        key="conversation_id",
        empty="No conversation is waiting for an approval or a tool's result.",
    )
    failures = table(
        "Failures",
        Live.failures,
        USER,
        AGENT,
        Column("Cause", cause, "wide"),
        Column("When", lambda line: f"{line.ago} ago", "figure"),
        Column("Actions", lambda line: transcript_link(line.conversation_id), "buttons"),
        key="key",
        empty="No turn has failed.",
    )
    return rx.fragment(
        section("Waiting for an answer", waiting, show_more("waiting_listed", LISTED, Live.more_waiting)),
        section("Recent failures", failures, show_more("failures_listed", LISTED, Live.more_failures)),
    )


@rx.memo
def stop_dialogs() -> rx.Component:
    def agent(pair: Any) -> rx.Component:
        stop = kit.button(
            "Stop all",
            look="danger",
            aria_label=f"Stop all of {pair[0]}",
            on_click=[act(Live.stop_agent(pair[0]), "Stop all"), kit.close_dialog("stop-agent")],
        )
        title = rx.el.strong(pair[0], class_name="clip grow")
        return rx.el.li(title, kit.muted(f"{pair[1]} running"), stop, class_name="row", key=pair[0])

    line = view("stop-turn", None, TurnLine)
    return rx.fragment(
        confirmation(
            "stop-turn",
            "Stop this turn?",
            rx.el.strong(line.user),
            " keeps what ",
            rx.el.strong(line.agent),
            " has written so far, and sees that you stopped it.",
            label="Stop turn",
            event=Live.stop(line.conversation_id, line.turn),
        ),
        kit.dialog(
            "stop-agent",
            "Stop all turns of an agent",
            kit.muted("This stops what is running now. To refuse new turns too, withdraw the agent."),
            rx.el.ul(rx.foreach(view("stop-agent", [], list[tuple[str, int]]), agent), class_name="stack"),
        ),
    )


@rx.memo
def live_poller() -> rx.Component:
    return polling(
        Live,
        EVERY_MS,
        **_FILTERS,
        sort=_SORT,
        descending=_DESCENDING,
        limit=view("turns_listed", TURNS_LISTED),
        waiting=view("waiting_listed", LISTED),
        failures=view("failures_listed", LISTED),
    )


@rx.page("/operator", title="Live · Operator · Inlay")
def live_page() -> rx.Component:
    return console_page(
        "Live", Live, live_poller(), _tiles(), live_turns(), waiting_and_failed(), stop_dialogs()
    )
