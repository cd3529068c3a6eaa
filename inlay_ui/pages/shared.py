"""`/s/{id}`: what a shared link shows."""

from typing import Any, TypedDict

import reflex as rx

from inlay.core.errors import Problem
from inlay.core.rows import Row
from inlay_ui.browser import hook, route_param, url_part
from inlay_ui.components import kit, messages
from inlay_ui.components.actions import act, open_conversation, toasts
from inlay_ui.state.shares import Shares


class Shown(TypedDict):
    title: str
    rows: list[Row]
    has_later: bool
    loaded: bool
    problem: Problem
    signed_in: bool
    load_later: Any


_ID = route_param("id")


def _message(row: Any) -> rx.Component:
    said, reply = messages.user_message(row=row, read_only=True), messages.reply(row=row, read_only=True)
    return rx.fragment(rx.cond(row.kind == "user", said, reply), key=row.seq)


@rx.memo
def shared_conversation() -> rx.Component:
    shown = hook("shared.useShared", Shown, f"/api/shares/{url_part(_ID)}")
    copy = rx.cond(
        shown.signed_in,
        kit.button(
            "Copy to my chats",
            look="primary",
            on_click=act(Shares.copy_to_own(_ID), "Copy", open_conversation),
        ),
        kit.plain_link("Sign in to go on", to=f"/signin?next=/s/{url_part(_ID)}", class_name="button"),
    )
    header = rx.el.header(
        kit.plain_link(rx.el.img(src="/favicon.svg", alt=""), "Inlay", to="/", class_name="row brand"),
        rx.el.h1(
            rx.el.bdi(rx.cond(shown.loaded, shown["title"] | "Untitled", "Shared link")),
            class_name="clip grow",
        ),
        rx.cond(shown.loaded & shown.signed_in.is_not_none(), copy),
        class_name="bar",
    )
    later = kit.button("Load later", custom_attrs={"onClick": shown.load_later})
    read = rx.fragment(
        kit.notice(
            "link",
            "Someone shared this conversation. It shows only messages and replies.",
            class_name="notice aside",
        ),
        rx.el.div(rx.foreach(shown.rows, _message), class_name="page"),
        rx.cond(shown.has_later, rx.el.div(later, class_name="pager")),
    )
    closed = kit.stack(
        rx.el.h2("This link cannot be opened"), kit.muted(shown.problem.detail), extra_class="blank"
    )
    column = rx.el.div(
        rx.cond(shown.loaded, read, rx.cond(shown.problem, closed, kit.loading())), class_name="column"
    )
    return rx.el.main(
        header,
        rx.el.section(column, class_name="scroller", aria_label="Transcript", tab_index=0),
        toasts(),
        class_name="plain shared",
        data_signed_in=shown.signed_in,
    )


@rx.page("/s/[id]", title="Shared conversation · Inlay", meta=[{"name": "robots", "content": "noindex"}])
def shared_page() -> rx.Component:
    return shared_conversation()
