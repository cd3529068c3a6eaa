"""What can be done to a message: editing it, answering it anew, and retrying its turn."""

from typing import Any

import reflex as rx

from inlay.core.rows import Row
from inlay_ui.browser import action, call, callback, exported, handler
from inlay_ui.components import attachments, branches, kit, model_menu
from inlay_ui.components.actions import act, open_conversation
from inlay_ui.components.drafts import draft, draft_box, has_content, submit_draft
from inlay_ui.components.live import conversation
from inlay_ui.state.agents import Agents
from inlay_ui.state.chat import Chat

_ID = conversation("id")
_COPY = "Copy to a new chat"


@rx.memo
def message_editor(row: rx.vars.ObjectVar[Row]) -> rx.Component:
    scope = f"{_ID}.edit.{row.seq}.text"
    edit, close = draft(scope), call("drafts.closeEdit", _ID, row.seq)
    send = submit_draft(
        scope, Chat.branch(_ID, row.seq, edit), "Your edit", handler([close, branches.follow_new])
    )
    leave = callback(lambda made: [close, open_conversation.call(made)], str, "made")
    copy = submit_draft(scope, Chat.fork(_ID, row.seq, edit), _COPY, leave)
    blank = ~has_content(scope)
    about = rx.cond(
        conversation("status") == "running",
        "This stops the reply, and keeps it on its own branch.",
        "The earlier message is kept on its own branch.",
    )
    return rx.el.form(
        attachments.file_list(scope),
        draft_box(
            scope,
            aria_label="Edited text",
            auto_focus=True,
            custom_attrs={"onKeyDown": exported("drafts.submitOnEnter")},
        ),
        kit.row(
            kit.muted(about, extra_class="small grow"),
            rx.cond(Agents.shown.can_fork, kit.button(_COPY, look="quiet", disabled=blank, on_click=copy)),
            kit.row(
                kit.button("Cancel", on_click=handler(close), custom_attrs={"aria-keyshortcuts": "Escape"}),
                kit.button("Send edit", look="primary", type="submit", disabled=blank),
            ),
        ),
        on_submit=lambda _: [send],
        class_name="editor",
    )


def message_controls(row: Any, read_only: Any) -> rx.Component:
    edit = kit.icon_button(
        "pencil", "Edit", on_click=action("drafts.openEdit", _ID, row.seq, row.text, row.data["attachments"])
    )
    return rx.fragment(rx.cond(branches.can_branch(read_only), edit), branches.arrows(row, read_only))


def reply_controls(row: Any, read_only: Any) -> rx.Component:
    regenerate = act(Chat.branch(_ID, row.seq, None), "Regenerate", handler(branches.follow_new))
    copy = act(Chat.fork(_ID, row.seq, None), _COPY, open_conversation)
    anew = rx.fragment(
        kit.icon_button("refresh-cw", "Regenerate", on_click=regenerate),
        model_menu.regenerate_with_button(row),
        rx.cond(
            Agents.shown.can_fork,
            kit.icon_button("git-fork", _COPY, on_click=copy),
        ),
    )
    return rx.fragment(rx.cond(branches.can_branch(read_only), anew), branches.arrows(row, read_only))


def ending_controls(row: Any, read_only: Any) -> rx.Component:
    def alone(arrows: rx.Component) -> rx.Component:
        return rx.el.div(arrows, class_name="actions", data_seq=row.seq)

    return branches.arrows(row, read_only, alone)


def answer_anew_button(row: Any, read_only: Any) -> rx.Component:
    """For a turn that settled with no reply to regenerate."""
    anew = act(Chat.branch(_ID, row.seq, None), "Retry", handler(branches.follow_new))
    return rx.cond(branches.can_branch(read_only), kit.button(kit.icon("rotate-ccw"), "Retry", on_click=anew))


def retry_button() -> rx.Component:
    retry = kit.button(kit.icon("rotate-ccw"), "Retry", on_click=act(Chat.retry(_ID), "Retry"))
    return rx.cond(~Agents.shown.cannot_start & ~branches.viewing, retry)
