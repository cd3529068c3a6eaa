"""`/c/{id}`: one conversation. `?at=SEQ` opens it at a row, and `?agent=ID` binds the page to an agent."""

from typing import Any

import reflex as rx

from inlay.core.sessions import SESSION_STATES
from inlay_ui.browser import action, one_of, query_param, route_param, set_view, url_part, view, watch
from inlay_ui.components import branches, kit, manage, model_menu
from inlay_ui.components.actions import act
from inlay_ui.components.changes import changes_button, changes_panel
from inlay_ui.components.composer import composer, stop_button
from inlay_ui.components.details import details_panel
from inlay_ui.components.live import conversation, held, unsettled
from inlay_ui.components.notices import about_agent, small_model_note, version_note
from inlay_ui.components.shell import chat_page
from inlay_ui.components.shortcuts import keys
from inlay_ui.components.transcript import transcript
from inlay_ui.state.agents import Agents
from inlay_ui.state.chat import Chat

_ID = route_param("id")
_LOADED = conversation("id")
_TITLE = rx.cond(_LOADED, conversation("title") | "Untitled", "")
_FOREIGN = _LOADED & query_param("agent") & (query_param("agent") != conversation("agent"))
_READ_ONLY = (_FOREIGN | conversation("invocation_id")).bool()
_HAS_WORKSPACE = _LOADED & about_agent(_ID, "keeps_files")
_SESSION_KEPT = one_of(conversation("session"), "live", "retained")
_SESSION_STATE = rx.Var.create(SESSION_STATES)[conversation("session")]


def _session_badge() -> rx.Component:
    session = conversation("session")
    label = rx.cond(_SESSION_KEPT, f"Session {session}", "Session not retained")
    return rx.cond(
        session,
        rx.el.span(
            kit.badge(label, tone=rx.cond(_SESSION_KEPT, "", "warning"), title=_SESSION_STATE),
            class_name="session",
        ),
    )


@rx.memo
def conversation_header() -> rx.Component:
    origin = conversation("origin")
    fork = kit.link(
        kit.icon("git-branch", 12),
        rx.el.span("Open the original"),
        to=f"/c/{origin.conversation_id}?at={origin.seq}",
        class_name="badge origin",
        aria_label="Open the original",
        title="This conversation began as a copy of another.",
    )
    details = kit.icon_button(
        "panel-right",
        "Details",
        aria_expanded=view("details", False),
        on_click=set_view("details", ~view("details", False)),
        custom_attrs=keys("Show or hide the details"),
    )
    unseen = conversation("unseen") & ~view("hidden", False)
    return rx.cond(
        _LOADED,
        rx.fragment(
            rx.el.h1(rx.el.bdi(_TITLE), class_name="clip grow"),
            rx.cond(conversation("archived"), kit.badge("Archived")),
            rx.cond(origin, fork),
            _session_badge(),
            rx.cond(_HAS_WORKSPACE, changes_button()),
            details,
            manage.menu_button("Conversation options", held(lambda now: now.state.conversation)),
            watch(unseen & held(lambda now: now.state.conversation), Chat.mark_seen(_ID)),
            watch(_LOADED, lambda opened: action("drafts.reopenEdit", opened)),
        ),
    )


def _closed(text: Any, *buttons: Any) -> rx.Component:
    return kit.notice("lock", text, *buttons, class_name="notice closed")


@rx.memo
def dock() -> rx.Component:
    """The composer, or the reason why there is none."""
    owner = Agents.titles.get(conversation("agent"), conversation("agent"))
    foreign = _closed(
        f"This conversation belongs to {owner}, so it is read-only here.",
        kit.link(f"Switch to {owner}", to=f"/c/{_ID}", replace=True, class_name="button"),
    )
    driven = _closed(
        "A program is driving this conversation. It is read-only until the program has finished."
    )
    reason = about_agent(_ID, "cannot_continue")
    label = about_agent(_ID, "move_label")
    move = rx.cond(
        label & ~unsettled & ~_READ_ONLY,
        kit.button(label, on_click=act(Chat.edit(_ID, {"version": Agents.shown.move_to}), label)),
    )
    closed = _closed(reason, rx.cond(unsettled, stop_button()), move)
    # Another tab may be the one that moved it.
    described = about_agent(_ID, "version")
    moved = rx.cond(_LOADED & described & (described != conversation("version")), conversation("version"), 0)
    writable = rx.cond(reason, closed, composer(conversation_id=_ID))
    entry = rx.cond(
        _FOREIGN,
        foreign,
        rx.cond(_READ_ONLY, driven, rx.cond(branches.viewing, branches.reading_another_branch(), writable)),
    )
    lost = f"{_SESSION_STATE} Your next message carries on from this transcript."
    session_note = rx.cond(conversation("session") & ~_SESSION_KEPT & ~_READ_ONLY, kit.notice("info", lost))
    gone = held(lambda now: now.deleted | (now.problem.status == 404))
    return rx.cond(
        ~gone,
        rx.el.div(
            watch(moved, Agents.open_conversation),
            version_note(_ID, move),
            session_note,
            entry,
            small_model_note(_ID, model_menu.of_conversation),
            model_menu.regenerate_menu(),
            class_name="dock",
        ),
    )


@rx.page("/c/[id]", title=rx.cond(_LOADED, f"{_TITLE} · Inlay", "Inlay"), on_load=Agents.open_conversation)
def conversation_page() -> rx.Component:
    return chat_page(
        conversation_header(),
        transcript(f"/api/conversations/{url_part(_ID)}", at=query_param("at"), read_only=_READ_ONLY),
        dock(),
        beside=rx.fragment(
            rx.cond(view("changes_panel", False) & _HAS_WORKSPACE, changes_panel()),
            rx.cond(view("details", False) & _LOADED, details_panel()),
        ),
    )
