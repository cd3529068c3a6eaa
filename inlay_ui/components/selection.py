"""Ticking several conversations in the sidebar, to archive, export or delete them."""

from typing import Any

import reflex as rx

from inlay_ui.browser import call, callback, handler, set_view, view
from inlay_ui.components import kit, manage
from inlay_ui.components.actions import act
from inlay_ui.components.prompts import answers, ask
from inlay_ui.state.chat import Chat
from inlay_ui.state.sidebar import ARCHIVED, Sidebar

MOST_EXPORTED = 150
"""Their ids go in an address, which proxies limit to 8 KiB."""
_DELETE, _EXPORT = "delete-several", "export-several"

selecting = view("selecting", False)
_ticked = view("selected", [], list[str])
_finish = set_view("selecting", False)


def select_button() -> rx.Component:
    begin = [set_view("selected", []), set_view("selecting", ~selecting)]
    return kit.icon_button("list-checks", "Select conversations", aria_pressed=selecting, on_click=begin)


@rx.memo
def tick_box(conversation_id: rx.Var[str]) -> rx.Component:
    tick = callback(lambda event: call("selection.tick", event, conversation_id, Sidebar.listed))
    return rx.el.input(
        type="checkbox", checked=_ticked.contains(conversation_id), custom_attrs={"onChange": tick}
    )


def _delete_dialog() -> rx.Component:
    doomed = view(_DELETE, [], list[str])
    leave = call("actions.leaveIfOpen", doomed)
    delete = act(Chat.delete(doomed), "Delete", handler([call("view.setView", "selecting", False), leave]))
    return kit.dialog(
        _DELETE,
        "Delete the selected conversations?",
        rx.el.p(
            rx.el.strong(kit.counted(doomed.length(), "conversation")),
            " will be erased for good. Running turns are stopped.",
        ),
        answers(_DELETE, "Delete", on_click=[delete, kit.close_dialog(_DELETE)]),
    )


@rx.memo
def selection_bar() -> rx.Component:
    listed: Any = Sidebar.listed
    # What a filter has since hidden is left alone.
    chosen = listed.filter(lambda each: _ticked.contains(each))
    none, everything = ~chosen, chosen.length() == listed.length()
    archived = view("status", "") == ARCHIVED
    verb = rx.cond(archived, "Unarchive", "Archive")
    export = f"/api/export?id={chosen.join('&id=')}&format="
    formats = rx.cond(
        chosen.length() <= MOST_EXPORTED,
        rx.fragment(
            manage.download("Export as Markdown", f"{export}markdown"),
            manage.download("Export as JSON", f"{export}json"),
        ),
        rx.el.p(f"Select at most {MOST_EXPORTED}, or export all from your menu.", class_name="item"),
    )
    return rx.el.div(
        kit.row(
            rx.el.span(f"{chosen.length()} selected", class_name="grow"),
            kit.button(
                rx.cond(everything, "None", "All"),
                look="quiet",
                on_click=set_view("selected", rx.cond(everything, [], listed)),
            ),
            kit.button("Done", look="quiet", on_click=_finish, custom_attrs={"aria-keyshortcuts": "Escape"}),
        ),
        kit.row(
            kit.button(verb, disabled=none, on_click=act(Chat.archive(chosen, ~archived), verb, _finish)),
            kit.button("Export", disabled=none, custom_attrs=kit.opens(_EXPORT)),
            kit.button("Delete", disabled=none, on_click=ask(_DELETE, chosen)),
            extra_class="acts",
        ),
        kit.menu(_EXPORT, formats),
        _delete_dialog(),
        class_name="selection",
        role="group",
        aria_label="Selection",
    )
