"""Moving between a conversation's branches."""

from typing import Any

import reflex as rx
from reflex.vars.function import FunctionStringVar

from inlay.core.conversations import BranchPoint
from inlay.core.rows import Row
from inlay_ui.browser import action, call, callback, handler, one_of, query_param, watch
from inlay_ui.components import kit
from inlay_ui.components.actions import act
from inlay_ui.components.live import conversation, held, unsettled
from inlay_ui.state.agents import Agents
from inlay_ui.state.chat import Chat

_ID = conversation("id")
follow_new = call("branches.followNewBranch", _ID)
viewing = held(lambda now: now.viewing)
"""Whether this tab reads another branch than the shown one."""


def can_branch(read_only: Any) -> Any:
    return ~read_only & Agents.shown.can_branch


def _takes_arrows(row: Any) -> Any:
    """A branch often begins with a row that is not drawn, and may hold no message at all."""
    return one_of(row.kind, "user", "turn") | ((row.kind == "assistant") & ~row.path & row.text)


@rx.memo
def branch_arrows(point: rx.vars.ObjectVar[BranchPoint], read_only: rx.Var[bool]) -> rx.Component:
    """They switch the conversation. Whoever may not do that only looks."""
    siblings: Any = point.siblings
    number = siblings.filter(lambda seq: seq <= point.seq).length()
    switches = can_branch(read_only)

    def arrow(symbol: str, label: str, seq: Any, exists: Any) -> rx.Component:
        usable = exists & (~unsettled | ~switches)
        draw = call("branches.keepingArrow", _ID, seq, siblings[0], label).to(FunctionStringVar)
        switch = call("actions.perform", Chat.edit(_ID, {"branch": seq}), label, draw)
        press = handler(rx.cond(usable, rx.cond(switches, switch, draw.call()), None))
        return kit.icon_button(symbol, label, aria_disabled=~usable, data_repeatable=True, on_click=press)

    return rx.el.span(
        arrow("chevron-left", "Previous branch", siblings[number - 2], number > 1),
        f"{number}/{siblings.length()}",
        arrow("chevron-right", "Next branch", siblings[number], number < siblings.length()),
        class_name="branches",
        role="group",
        aria_label="Branches",
        data_point=siblings[0],
    )


def arrows(row: Any, read_only: Any, wrap: Any = rx.fragment) -> rx.Component:
    found = held(
        lambda now: call("branches.pointsAt", now, row.seq, callback(_takes_arrows, Row, "row")).to(str)
    )
    points = FunctionStringVar.create("JSON.parse").call(found).to(list[BranchPoint])
    return rx.cond(
        found, wrap(rx.foreach(points, lambda each: branch_arrows(point=each, read_only=read_only)))
    )


def other_branch_notice(text: str, *buttons: Any) -> rx.Component:
    back = kit.button("Back to the current one", on_click=action("transcript.showNewest"))
    return kit.notice("git-branch", text, back, *buttons, class_name="notice closed")


@rx.memo
def reading_another_branch() -> rx.Component:
    """In place of the composer. A search hit switches to its branch by itself, unless a turn is under way."""
    last = held(lambda now: now.pages[-1].rows[-1].seq)
    event, label = Chat.edit(_ID, {"branch": last}), "Go on from here"
    switches = can_branch(rx.Var.create(False))
    by_itself = handler(rx.cond(~unsettled, call("actions.perform", event, label, None), None))
    return rx.fragment(
        other_branch_notice(
            "You are reading another branch.",
            rx.cond(switches & ~unsettled, kit.button(label, look="primary", on_click=act(event, label))),
        ),
        watch(switches & query_param("at"), lambda _: by_itself),
    )
