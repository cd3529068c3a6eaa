"""A conversation's rows, live. They come straight from the API and never pass through Reflex's state."""

from typing import Any, TypedDict

import reflex as rx

from inlay.core.rows import Row
from inlay_ui.browser import action, call, callback, exported, one_of, view
from inlay_ui.components import approvals, cards, kit, messages, ratings, sources
from inlay_ui.components.changes import changed_files
from inlay_ui.components.live import Follow, RowsPage, conversation, held


class Run(TypedDict):
    name: str
    first: Row
    rows: list[Row]


@rx.memo
def any_row(row: rx.vars.ObjectVar[Row], read_only: rx.Var[bool]) -> rx.Component:
    """`binding` rows draw nothing here; the details panel shows what they add up to."""
    return rx.fragment(
        rx.match(
            row.kind,
            ("user", messages.user_message(row=row, read_only=read_only)),
            ("assistant", rx.cond(row.text, messages.reply(row=row, read_only=read_only))),
            ("reasoning", cards.reasoning(row)),
            ("tool_call", "tool_result", cards.tool_use(row=row)),
            ("changes", changed_files(row=row, read_only=read_only)),
            ("plan", cards.plan(row=row)),
            ("node", cards.step_name(row)),
            ("turn", messages.turn_end(row=row, read_only=read_only)),
            ("summary", messages.summary(row)),
            ("passages", sources.passages_card(row)),
            ("notice", messages.aside(row.text)),
            rx.fragment(),
        )
    )


def _subagent_of(row: Any) -> Any:
    return rx.cond(one_of(row.kind, "user", "turn", "notice", "summary"), "", row.path.split("/")[0])


@rx.memo
def subagent(run: rx.vars.ObjectVar[Run]) -> rx.Component:
    rows: Any = run.rows
    latest = rows[-1]
    working = held(
        lambda now: (now.state.conversation.status == "running") & (now.pages[-1].rows[-1].seq == latest.seq)
    )
    return cards.card(
        "bot",
        run.name,
        rx.cond(working & (latest.kind == "assistant"), latest.text[-80:], "Subagent"),
        rx.cond(working, kit.spinner()),
        rx.foreach(rows, lambda row: rx.fragment(any_row(row=row, read_only=True), key=row.seq)),
    )


@rx.memo
def page_of_rows(rows: rx.Var[list[Row]], read_only: rx.Var[bool]) -> rx.Component:
    runs = call("transcript.runsOf", rows, callback(_subagent_of, Row)).to(list[Run])
    return RowsPage.create(
        rx.foreach(
            runs,
            lambda run: rx.fragment(
                rx.cond(run.name, subagent(run=run), any_row(row=run.first, read_only=read_only)),
                key=run.first.seq,
            ),
        )
    )


def _pager(label: str, flag: str, function: str, side: str) -> rx.Component:
    button = kit.button(label, on_click=action(function), aria_busy=held(lambda now: now.paging))
    return rx.cond(held(lambda now: now[flag]), rx.el.div(button, class_name=f"pager {side}"))


@rx.memo
def turn_in_progress(read_only: rx.Var[bool]) -> rx.Component:
    pending = held(lambda now: now.state.pending_tools)
    writing = held(lambda now: now.pages[-1].rows[-1].state == "open")
    doing = rx.cond(conversation("stopping"), "Stopping…", conversation("activity"))
    busy = (conversation("status") == "running") & ~pending & (doing | ~writing)
    return rx.fragment(
        rx.foreach(
            pending,
            lambda each: rx.fragment(
                approvals.pending_call(pending=each, read_only=read_only), key=each.call_id
            ),
        ),
        rx.el.div(
            rx.cond(busy, kit.row(kit.spinner(), kit.muted(doing | "Working…"))),
            role="status",
            class_name="working",
        ),
    )


def _placeholder() -> rx.Component:
    def gone(title: str, detail: Any) -> rx.Component:
        return kit.stack(
            rx.el.h2(title), kit.muted(detail), kit.link("Start a chat", to="/"), extra_class="blank"
        )

    problem = held(lambda now: now.problem)
    return rx.cond(
        held(lambda now: now.deleted),
        gone("This conversation was deleted", "Its messages are erased for good."),
        rx.cond(
            problem,
            gone("This conversation cannot be opened", problem.detail),
            kit.loading(),
        ),
    )


def connection_notice(dropped: Any) -> rx.Component:
    text = "Reconnecting to the server… Everything shown here is saved."
    return rx.cond(dropped, kit.notice("wifi-off", text, tone="warning", role="status"))


@rx.memo
def transcript_view(base: rx.Var[str], at: rx.Var[str], read_only: rx.Var[bool]) -> rx.Component:
    loaded = held(lambda now: now.state.conversation.id)
    has_later = held(lambda now: now.has_later)
    problem = held(lambda now: now.problem)
    column = rx.el.div(
        _pager("Load earlier", "has_earlier", "transcript.loadEarlier", "earlier"),
        rx.foreach(
            held(lambda now: now.pages),
            lambda page: rx.fragment(page_of_rows(rows=page.rows, read_only=read_only), key=page.number),
        ),
        _pager("Load later", "has_later", "transcript.loadLater", "later"),
        rx.cond(loaded, rx.cond(~has_later, turn_in_progress(read_only=read_only)), _placeholder()),
        class_name="column",
    )
    to_newest = kit.button(kit.icon("arrow-down"), "Jump to newest", on_click=action("transcript.showNewest"))
    return rx.el.div(
        rx.el.section(
            column,
            class_name="scroller",
            aria_label="Transcript",
            tab_index=0,
            custom_attrs={"ref": exported("scroll.scroller")},
        ),
        rx.el.div(
            rx.cond(view("away_from_end", False) | has_later, to_newest),
            rx.cond(
                loaded & problem,
                kit.notice("circle-alert", problem.detail, tone="danger", role="alert"),
                connection_notice(held(lambda now: now.dropped)),
            ),
            class_name="floating",
        ),
        sources.citation_dialog(),
        ratings.ratings_of_window(),
        Follow.create(base=base, at=at),
        class_name="transcript",
        data_steps=cards.several_steps(),
    )


def transcript(base: Any, *, at: Any = "", read_only: Any = True) -> rx.Component:
    """`base` is the conversation's API path. It fills a flex column, and a page shows one at a time."""
    return transcript_view(base=base, at=at, read_only=read_only)
