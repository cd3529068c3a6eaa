"""The frames that pages are drawn in."""

from typing import Any

import reflex as rx

from inlay_ui.browser import action, call, url_part, view, watch
from inlay_ui.components import kit
from inlay_ui.components.actions import toasts
from inlay_ui.components.importing import import_dialog
from inlay_ui.components.manage import conversation_menu
from inlay_ui.components.shortcuts import keys, shortcuts_dialog
from inlay_ui.components.sidebar import close_drawer, sidebar
from inlay_ui.state.agents import Agents


def plain_page(title: Any, *children: Any) -> rx.Component:
    """A page beside the chat, with a way back to it."""
    back = kit.link(kit.icon("arrow-left"), "Chat", to="/", class_name="button quiet")
    return rx.el.main(
        rx.el.header(back, rx.el.h1(title, class_name="clip"), class_name="bar"),
        rx.el.div(*children, class_name="sheet"),
        toasts(),
        class_name="plain",
    )


@rx.memo
def header_start() -> rx.Component:
    """On a narrow screen the sidebar is a drawer, shut by default; on a wide one it is open by default."""
    narrow = call("view.isNarrow")
    toggle = action(
        "view.setView",
        rx.cond(narrow, "drawer", "collapsed"),
        ~rx.cond(narrow, view("drawer", False), view("collapsed", False)),
    )
    options = rx.fragment(
        rx.cond(~Agents.titles.contains(Agents.bound), rx.el.option(Agents.bound, value=Agents.bound)),
        rx.foreach(Agents.titles, lambda pair: rx.el.option(pair[1], value=pair[0])),
    )
    return rx.fragment(
        kit.icon_button(
            "panel-left", "Sidebar", on_click=toggle, custom_attrs=keys("Show or hide the sidebar")
        ),
        kit.select(
            "Agent",
            options,
            value=Agents.bound,
            on_change=lambda agent: rx.redirect(f"/?agent={url_part(agent)}"),
            class_name="picker",
        ),
    )


def chat_page(header: rx.Component, *children: Any, beside: Any = None) -> rx.Component:
    return rx.el.div(
        sidebar(),
        # At each key, Chromium's autofill walks from label to label, so none comes after the transcript.
        import_dialog(),
        rx.el.div(class_name="scrim", on_click=close_drawer),
        rx.el.main(rx.el.header(header_start(), header, class_name="bar"), *children, toasts()),
        beside,
        conversation_menu(),
        shortcuts_dialog(),
        watch(Agents.user, lambda user: action("drafts.claimDrafts", user)),
        class_name="chat",
        data_collapsed=view("collapsed", False),
        data_drawer=view("drawer", False),
    )
