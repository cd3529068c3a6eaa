"""The sidebar: a new chat, search, the history by day, and the user's menu."""

from typing import Any

import reflex as rx

from inlay.core.news import NEWEST
from inlay_ui.browser import MODULES, action, call, exported, route_param, set_view, view, watch
from inlay_ui.components import importing, kit, manage, selection, shortcuts
from inlay_ui.components.shortcuts import keys
from inlay_ui.state.agents import Agents
from inlay_ui.state.sidebar import ARCHIVED, PAGE, Entry, Sidebar

_STATUSES = {
    "": "Any status",
    "running": "Running",
    "awaiting_tool": "Waiting for you",
    "paused": "Answered",
    "completed": "Completed",
    "cancelled": "Stopped",
    "failed": "Failed",
    ARCHIVED: "Archived",
}
_MARKS = {
    "running": "Running",
    "waiting": "Waiting for you",
    "others": "Waiting for approval",
    "failed": "Failed",
    "unseen": "Unread",
}
_SEARCH_PAUSE_MS = 200
close_drawer = set_view("drawer", False)


class Activity(rx.Component):
    library = f"{MODULES}/socket.js"
    tag = "Activity"


@rx.memo
def history_loader() -> rx.Component:
    asked = {
        "words": view("words", ""),
        "status": view("status", ""),
        "agent": Agents.bound,
        "only_this_agent": view("scope", "") == "this",
        "limit": view("limit", PAGE),
        "minutes_behind_utc": call("view.minutesBehindUtc"),
        "changes": view("changes", 0),
    }
    # A hidden tab catches up when it is shown again.
    wanted = rx.State.is_hydrated & ~(view("hidden", False) & Sidebar.loaded)
    return rx.fragment(
        Activity.create(),
        watch(rx.cond(wanted, asked, None), Sidebar.refresh),
        watch(rx.cond(Sidebar.loaded, Sidebar.listed, None), lambda ids: action("drafts.forgetDeleted", ids)),
    )


@rx.memo
def history_entry(
    entry: rx.vars.ObjectVar[Entry], current: rx.Var[bool], agent_title: rx.Var[str]
) -> rx.Component:
    mark = rx.el.span(rx.Var.create(_MARKS)[entry.mark], class_name="mark", data_mark=entry.mark)
    snippet = rx.foreach(
        entry.snippet, lambda piece: rx.cond(piece.matched, rx.el.mark(piece.text), piece.text)
    )
    about = rx.fragment(
        rx.el.span(entry.title, class_name="clip title", dir="auto"),
        rx.cond(entry.snippet, rx.el.span(snippet, class_name="snippet")),
        rx.el.span(
            rx.el.span(agent_title, class_name="clip"),
            rx.cond(entry.archived, rx.el.span("Archived")),
            rx.cond(entry.mark, mark),
            class_name="row about",
        ),
    )
    here = rx.cond(current, "page", "false")
    link = kit.link(about, to=entry.link, class_name="", aria_current=here, on_click=close_drawer)
    ticked = rx.el.label(selection.tick_box(conversation_id=entry.id), rx.el.span(about), class_name="row")
    return rx.el.li(
        rx.cond(selection.selecting, ticked, rx.fragment(link, manage.menu_button("Options", entry)))
    )


@rx.memo
def history_list() -> rx.Component:
    def entry(each: Any) -> rx.Component:
        title = Agents.titles.get(each.agent, each.agent)
        return rx.fragment(
            history_entry(entry=each, current=each.id == route_param("id"), agent_title=title), key=each.id
        )

    def group(each: Any) -> rx.Component:
        return rx.el.div(rx.el.h2(each.label), rx.el.ul(rx.foreach(each["entries"], entry)), key=each.label)

    narrowed = view("words", "") | view("status", "") | view("scope", "")
    nothing = rx.cond(
        narrowed, "Nothing matches. Try other words or filters.", "Your conversations will appear here."
    )
    more = kit.button("Load more", look="quiet", on_click=set_view("limit", view("limit", PAGE) + PAGE))
    return rx.el.nav(
        rx.foreach(Sidebar.groups, group),
        rx.cond(Sidebar.loaded & ~Sidebar.groups, rx.el.p(nothing, class_name="muted nothing")),
        rx.cond(Sidebar.has_more, more),
        aria_label="History",
        class_name="history",
        custom_attrs={"ref": exported("view.keepScroll")},
    )


@rx.memo
def history_filters() -> rx.Component:
    def narrow(name: str) -> Any:
        return lambda value: [set_view(name, value), set_view("limit", PAGE)]

    search = rx.el.input(
        type="search",
        placeholder="Search",
        aria_label="Search conversations",
        max_length=200,
        dir="auto",
        on_change=lambda words: [
            action("view.setViewSoon", "words", words, _SEARCH_PAUSE_MS),
            set_view("limit", PAGE),
        ],
        # The shortcut may come while the sidebar is out of sight.
        on_click=[set_view("collapsed", False), set_view("drawer", True)],
        custom_attrs={**keys("Search"), "ref": exported("view.keepWords")},
    )
    scopes = {"": "All agents", "this": "This agent"}
    return rx.fragment(
        rx.el.label(kit.icon("search"), search, class_name="search"),
        kit.row(
            kit.select("Agents shown", scopes, value=view("scope", ""), on_change=narrow("scope")),
            kit.select("Status", _STATUSES, value=view("status", ""), on_change=narrow("status")),
            selection.select_button(),
            extra_class="filters",
        ),
    )


def sign_out_button(class_name: str) -> rx.Component:
    leave = [action("drafts.forgetDrafts"), action("view.submitForm", "signout")]
    return rx.fragment(
        rx.el.form(id="signout", action="/signout", method="post"),
        kit.button(kit.icon("log-out"), "Sign out", class_name=class_name, on_click=leave),
    )


def _inbox_link() -> rx.Component:
    count = view("approvals", 0)
    badge = kit.badge(count, rx.cond(count >= NEWEST, "+", ""), tone="warning")
    label = rx.el.span("Approvals", class_name="grow")
    return kit.link(
        kit.icon("inbox"), label, badge, to="/approvals", class_name="item", on_click=close_drawer
    )


def _user_menu() -> rx.Component:
    def page(symbol: str, label: str, to: str) -> rx.Component:
        return kit.link(kit.icon(symbol), label, to=to, class_name="item")

    return kit.menu(
        "user-menu",
        page("user-round", "Account", "/account"),
        page("inbox", "Approvals", "/approvals"),
        rx.el.hr(),
        kit.menu_item("upload", "Import", on_click=importing.open_dialog),
        manage.download("Export all as Markdown", "/api/export?format=markdown"),
        manage.download("Export all as JSON", "/api/export?format=json"),
        rx.el.hr(),
        kit.menu_item("sun-moon", "Switch light or dark", on_click=rx.toggle_color_mode),
        kit.menu_item(
            "keyboard",
            "Keyboard shortcuts",
            on_click=kit.open_dialog(shortcuts.DIALOG),
            custom_attrs=keys("Show these shortcuts"),
        ),
        rx.el.hr(),
        sign_out_button("item"),
    )


@rx.memo
def sidebar() -> rx.Component:
    new_chat = [action("view.focus", ".composer textarea"), close_drawer, rx.redirect("/")]
    return rx.el.aside(
        kit.row(rx.el.img(src="/favicon.svg", alt=""), "Inlay", extra_class="brand"),
        kit.menu_item("square-pen", "New chat", on_click=new_chat, custom_attrs=keys("Start a chat")),
        history_filters(),
        history_list(),
        rx.cond(selection.selecting, selection.selection_bar()),
        rx.el.div(
            rx.cond(view("approvals", 0), _inbox_link()),
            rx.cond(
                Agents.only_by_link,
                kit.link(kit.icon("key-round"), "Set a password", to="/account", class_name="item"),
            ),
            rx.cond(
                Agents.operator, kit.link(kit.icon("activity"), "Operator", to="/operator", class_name="item")
            ),
            kit.button(
                rx.el.span(Agents.user[:1].upper(), class_name="avatar", aria_hidden="true"),
                rx.el.span(Agents.user, class_name="clip grow"),
                kit.icon("chevrons-up-down"),
                class_name="item",
                aria_label=f"Menu of {Agents.user}",
                custom_attrs=kit.opens("user-menu"),
            ),
            _user_menu(),
            class_name="foot",
        ),
        history_loader(),
        class_name="sidebar",
        aria_label="Sidebar",
    )
