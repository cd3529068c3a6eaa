"""The menu of one conversation, shared by the sidebar and the header, with its dialogs."""

from typing import Any, TypedDict

import reflex as rx

from inlay_ui.browser import action, set_view, view
from inlay_ui.components import kit, sharing
from inlay_ui.components.actions import act
from inlay_ui.components.prompts import answers
from inlay_ui.state.chat import Chat

_MENU = "conversation-menu"


class Chosen(TypedDict):
    id: str
    title: str
    pinned: bool
    archived: bool


def menu_button(label: str, chosen: Any) -> rx.Component:
    """`chosen` is any object with the fields of Chosen."""
    return kit.icon_button(
        "ellipsis", label, custom_attrs=kit.opens(_MENU), on_click=set_view("chosen", chosen)
    )


def download(label: str, url: Any) -> rx.Component:
    return kit.plain_link(kit.icon("download"), label, to=url, class_name="item", download=True)


@rx.memo
def conversation_menu() -> rx.Component:
    chosen = view("chosen", None, Chosen)
    export = f"/api/conversations/{chosen.id}/export?format="

    def toggle(field: str, symbol: str, do: str, undo: str) -> rx.Component:
        label = rx.cond(chosen[field], undo, do)
        return kit.menu_item(
            symbol, label, on_click=act(Chat.edit(chosen.id, {field: ~chosen[field]}), label)
        )

    rename = rx.el.form(
        rx.el.input(
            name="title",
            default_value=chosen["title"],
            key=f"{chosen.id} {chosen['title']}",
            aria_label="Title",
            max_length=200,
            required=True,
            pattern=r".*\S.*",
            title="A title needs more than spaces.",
            dir="auto",
            class_name="field",
        ),
        kit.row(kit.button("Save", look="primary", type="submit"), extra_class="end"),
        on_submit=lambda form: [act(Chat.edit(chosen.id, form), "Rename"), kit.close_dialog("rename")],
        class_name="stack",
    )
    delete = [
        act(Chat.delete([chosen.id]), "Delete", action("actions.leaveIfOpen", [chosen.id])),
        kit.close_dialog("delete"),
    ]
    return rx.fragment(
        kit.menu(
            _MENU,
            kit.menu_item("pencil", "Rename", on_click=kit.open_dialog("rename")),
            toggle("pinned", "pin", "Pin", "Unpin"),
            toggle("archived", "archive", "Archive", "Unarchive"),
            rx.el.hr(),
            kit.menu_item("share-2", "Share", on_click=sharing.open_dialog(chosen.id)),
            download("Export as Markdown", f"{export}markdown"),
            download("Export as JSON", f"{export}json"),
            rx.el.hr(),
            kit.menu_item("trash-2", "Delete", class_name="item danger", on_click=kit.open_dialog("delete")),
        ),
        sharing.share_dialog(chosen.id),
        kit.dialog("rename", "Rename conversation", rename),
        kit.dialog(
            "delete",
            "Delete this conversation?",
            rx.el.p(
                rx.el.strong(chosen["title"] | "Untitled"),
                " will be erased for good. A running turn is stopped.",
            ),
            answers("delete", "Delete", on_click=delete),
        ),
    )
