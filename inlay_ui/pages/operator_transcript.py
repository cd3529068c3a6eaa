"""`/operator/c/{id}`: anyone's conversation, live and read-only. `?at=SEQ` opens it at a row."""

import reflex as rx

from inlay_ui.browser import query_param, route_param, url_part, view
from inlay_ui.components import branches, kit
from inlay_ui.components.console import console_page, name, polling
from inlay_ui.components.live import conversation, unsettled
from inlay_ui.components.prompts import ask, confirmation
from inlay_ui.components.sent_request import request_dialog
from inlay_ui.components.transcript import transcript
from inlay_ui.state.console.live import Watched

_ID = route_param("id")
_OWNER = Watched.owners.get(_ID, "")


@rx.memo
def watched_header() -> rx.Component:
    stop = kit.button(
        rx.cond(conversation("stopping"), "Stopping…", "Stop"),
        disabled=conversation("stopping"),
        on_click=ask("stop-watched", conversation("turn")),
    )
    about = kit.row(
        name(_OWNER),
        "·",
        name(conversation("agent")),
        f"v{conversation('version')}",
        rx.cond(conversation("invocation_id"), kit.badge("Invocation")),
        kit.badge(kit.icon("lock", 12), "Read-only, and in the audit trail"),
        extra_class="wrap muted",
    )
    header = kit.row(
        rx.el.div(rx.el.h2(conversation("title") | "Untitled", class_name="clip"), about, class_name="grow"),
        rx.cond(unsettled, stop),
        confirmation(
            "stop-watched",
            "Stop this turn?",
            rx.el.strong(_OWNER),
            " keeps what has been written so far, and sees that you stopped it.",
            label="Stop turn",
            event=Watched.stop(_ID, view("stop-watched", 0)),
        ),
    )
    return rx.cond(conversation("id"), header)


@rx.memo
def elsewhere() -> rx.Component:
    return rx.cond(branches.viewing, branches.other_branch_notice("Not the branch that its owner sees."))


@rx.page("/operator/c/[id]", title="Transcript · Operator · Inlay")
def watched_page() -> rx.Component:
    rows = transcript(f"/api/operator/conversations/{url_part(_ID)}", at=query_param("at"))
    poller = polling(Watched, 60_000, conversation=_ID)
    return console_page(
        "",
        Watched,
        poller,
        watched_header(),
        rx.el.div(rows, class_name="watched"),
        elsewhere(),
        request_dialog(),
    )
