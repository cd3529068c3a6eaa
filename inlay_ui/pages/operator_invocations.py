"""`/operator/invocations`: programs' open invocations, and native agents' retained sessions."""

from typing import Any

import reflex as rx

from inlay_ui.browser import view
from inlay_ui.components import kit
from inlay_ui.components.console import AGENT, USER, console_page, name, polling, transcript_link
from inlay_ui.components.prompts import ask, confirmation
from inlay_ui.components.tables import Column, section, show_more, table
from inlay_ui.state.console.programs import LISTED, Programs, Retained


def _status(invocation: Any) -> Any:
    return rx.match(
        invocation.status,
        ("running", kit.badge("Running", tone="accent")),
        ("awaiting_tool", kit.badge("Waiting for an answer", tone="warning")),
        kit.badge("Between turns"),
    )


@rx.memo
def open_invocations() -> rx.Component:
    invocations = table(
        "Open invocations",
        Programs.invocations,
        USER,
        AGENT,
        Column("State", _status),
        Column("Turns left", lambda each: each.turns_left, "figure"),
        Column("Deadline in", lambda each: each.deadline, "figure"),
        Column("Actions", lambda each: transcript_link(each.conversation_id), "buttons"),
        key="conversation_id",
        empty="No program has an invocation open.",
    )
    return section(
        "Open invocations",
        invocations,
        show_more("invocations_listed", LISTED, Programs.more_invocations),
        about="Programs' calls of agents, each bounded by the agent's grant and by a deadline.",
    )


@rx.memo
def retained_sessions() -> rx.Component:
    def actions(session: Any) -> rx.Component:
        revoke = kit.button("Revoke", look="compact", on_click=ask("revoke-session", session))
        return kit.row(transcript_link(session.conversation_id), revoke)

    sessions = table(
        "Retained sessions",
        Programs.sessions,
        USER,
        Column("Agent", lambda each: name(each.agent)),
        Column("Client", lambda each: name(each.client)),
        Column("Kept for", lambda each: each.kept_for),
        Column("Size", lambda each: each.size, "figure"),
        Column("Expires in", lambda each: each.expires, "figure"),
        Column("Actions", actions, "buttons"),
        key="reference",
        empty="No session is retained.",
    )
    chosen = view("revoke-session", None, Retained)
    return section(
        "Retained sessions",
        sessions,
        show_more("sessions_listed", LISTED, Programs.more_sessions),
        confirmation(
            "revoke-session",
            "Revoke this session?",
            "The records that ",
            rx.el.strong(chosen.agent),
            " saved for ",
            rx.el.strong(chosen.user),
            " are erased, so the session cannot be restored. The transcript stays.",
            label="Revoke session",
            event=Programs.revoke(chosen.reference),
        ),
        about="What native agents have saved in order to go on later. Each can be restored once.",
    )


@rx.page("/operator/invocations", title="Invocations · Operator · Inlay")
def invocations_page() -> rx.Component:
    limits = {kind: view(f"{kind}_listed", LISTED) for kind in ("invocations", "sessions")}
    poller = polling(Programs, 2000, **limits)
    return console_page("Invocations", Programs, poller, open_invocations(), retained_sessions())
