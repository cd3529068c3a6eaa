"""Keyboard shortcuts. A control declares its keys, and assets/js/view.js presses it."""

import reflex as rx

from inlay_ui.components import kit

DIALOG = "shortcuts"
_SHORTCUTS = {
    "Start a chat": "Control+Shift+O",
    "Search": "Control+K",
    "Write a message": "Shift+Escape",
    "Stop": "Control+.",
    "Show or hide the sidebar": "Control+Shift+S",
    "Show or hide the details": "Control+Shift+E",
    "Show these shortcuts": "Control+/",
}


def keys(purpose: str) -> dict[str, str]:
    return {"aria-keyshortcuts": _SHORTCUTS[purpose]}


def shortcuts_dialog() -> rx.Component:
    listed = {"Send": "Enter", "New line": "Shift+Enter", **_SHORTCUTS}
    lines = (
        kit.row(
            rx.el.span(purpose, class_name="grow"),
            *map(rx.el.kbd, pressed.replace("Control", "Ctrl").split("+")),
        )
        for purpose, pressed in listed.items()
    )
    return kit.dialog(DIALOG, "Keyboard shortcuts", *lines, kit.muted("On a Mac, ⌘ works in place of Ctrl."))
