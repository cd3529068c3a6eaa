"""What the person and the agent said, and how a turn ended."""

from typing import Any

import reflex as rx

from inlay.core.rows import Row
from inlay_ui.browser import one_of, set_view, view
from inlay_ui.components import attachments, cards, editing, kit, ratings
from inlay_ui.components.live import Markdown, held

SHOWN_CHARACTERS = 4000
_CAUSES = {"error": "Interrupted by an error", "crash": "Interrupted by a server restart"}


@rx.memo
def user_message(row: rx.vars.ObjectVar[Row], read_only: rx.Var[bool]) -> rx.Component:
    text: Any = row.text
    data: Any = row.data
    cut = (text.length() > SHOWN_CHARACTERS) & (view("unfolded", 0) != row.seq)
    bubble = rx.el.div(
        rx.el.div(rx.cond(cut, f"{text[:SHOWN_CHARACTERS]}…", text), class_name="said"),
        rx.cond(cut, kit.button("Show all", class_name="link", on_click=set_view("unfolded", row.seq))),
        rx.foreach(
            data.get("files", {}).to(dict[str, str]).keys(),
            lambda name: kit.badge(kit.icon("file", 12), name),
        ),
        class_name="bubble",
    )
    actions = rx.el.div(
        kit.WhileNear.create(kit.copy_button(text), editing.message_controls(row, read_only)),
        class_name="actions",
    )
    return rx.el.article(
        rx.cond(
            (view("editing", 0) == row.seq) & ~read_only,
            editing.message_editor(row=row),
            rx.fragment(attachments.of_row(row), rx.cond(text, bubble), actions),
        ),
        class_name="message user",
        aria_label="You",
        data_seq=row.seq,
    )


def _web_source(source: Any) -> rx.Component:
    """An imported row may hold any address."""
    url = rx.cond(source["url"], f"{source['url']}", "").to(str)
    link = rx.el.a(
        rx.cond(source["number"], f"[{source['number']}] ", kit.icon("globe", 12)),
        f"{rx.cond(source['title'], source['title'], url)}",
        href=url,
        title=url,
        target="_blank",
        rel="noopener noreferrer",
        class_name="web-source small clip",
    )
    return rx.cond(url.startswith("https://") | url.startswith("http://"), link)


@rx.memo
def reply(row: rx.vars.ObjectVar[Row], read_only: rx.Var[bool]) -> rx.Component:
    data: Any = row.data
    cause = rx.Var.create(_CAUSES).get(data["cause"].to(str), "Interrupted")
    # A shared row has no `data`, and lists by itself those that are public.
    sources = (data["citations"] | row.to(dict[str, Any])["web_sources"]).to(list[dict[str, Any]])
    article = rx.el.article(
        Markdown.create(text=row.text, open=row.state == "open", citations=sources),
        rx.cond(sources, rx.foreach(sources, _web_source)),
        rx.el.div(
            rx.cond(row.state == "interrupted", kit.badge(cause, tone="warning")),
            rx.cond(
                row.state != "open",
                kit.WhileNear.create(
                    kit.copy_button(row.text),
                    rx.cond(~read_only, ratings.thumbs(seq=row.seq)),
                    editing.reply_controls(row, read_only),
                ),
            ),
            rx.cond(read_only, cards.request_button(seq=row.seq)),
            class_name="actions",
        ),
        aria_label="Reply",
        data_seq=row.seq,
    )
    # Outside the article, whose text is the reply alone.
    written_by = rx.el.div(data["model"].to(str), class_name="muted small clip written-by")
    rated = rx.cond(read_only, ratings.rating_given(seq=row.seq))
    return rx.el.div(article, rx.cond(data["model"], written_by), rated, class_name="message assistant")


@rx.memo
def turn_end(row: rx.vars.ObjectVar[Row], read_only: rx.Var[bool]) -> rx.Component:
    end: Any = row.data
    stuck_here = held(
        lambda now: (
            (now.state.progress.run.turn == row.turn)
            & one_of(now.state.conversation.status, "failed", "cancelled")
        )
    )
    retry = rx.cond(stuck_here & ~read_only, editing.retry_button())
    stopped = rx.cond(end["stopped_by"], f"Stopped by {end['stopped_by']}, an operator.", "Stopped.")
    # A subagent's rows are folded away, but not when it had the last word.
    last_word = held(lambda now: now.newest[f"assistant {row.turn}"])
    anew = rx.cond(end["answer_seq"], rx.fragment(), editing.answer_anew_button(row, read_only))
    return rx.fragment(
        rx.cond(
            last_word.path & (last_word.seq == end["answer_seq"]), reply(row=last_word, read_only=read_only)
        ),
        rx.match(
            rx.cond(end["type"] == "result", end["outcome"], end["type"]),
            ("error", kit.notice("circle-alert", end["detail"], retry, tone="danger", role="alert")),
            ("cancelled", kit.notice("circle-stop", stopped, retry, class_name="notice aside")),
            ("limit", aside("The reply reached the model's length limit. Ask it to go on.", anew)),
            ("blocked", aside("The agent declined to go on. Try putting it another way.", anew)),
            rx.fragment(),
        ),
        editing.ending_controls(row, read_only),
    )


def summary(row: Any) -> rx.Component:
    return cards.card(
        "scroll-text",
        "Summary of earlier messages",
        row.text,
        rx.fragment(),
        kit.muted("They no longer fit, so the model sees this in their place.", extra_class="small"),
        Markdown.create(text=row.text, open=False),
        data_seq=row.seq,
    )


def aside(text: Any, *buttons: Any) -> rx.Component:
    return kit.notice("info", text, *buttons, class_name="notice aside")
