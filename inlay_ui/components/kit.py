"""The basic components. assets/css/base.css styles them and holds the design tokens."""

from typing import Any, Literal

import reflex as rx

from inlay_ui.browser import MODULES, action, call, callback

Tone = Literal["", "accent", "warning", "danger"]
Look = Literal["", "primary", "danger", "quiet", "compact"]


class WhileNear(rx.Component):
    """Leaves its children out while they are in a page of rows that is far from the screen."""

    library = f"{MODULES}/sight.js"
    tag = "WhileNear"


def icon(name: str, size: int = 16) -> rx.Component:
    """A Lucide icon, hidden from screen readers."""
    return WhileNear.create(rx.icon(name, size=size, aria_hidden="true"))


def button(*children: Any, look: Look = "", **props: Any) -> rx.Component:
    return rx.el.button(*children, **{"type": "button", "class_name": f"button {look}", **props})


def icon_button(
    name: str, label: Any, *, look: Look = "quiet", extra_class: str = "", **props: Any
) -> rx.Component:
    return button(
        icon(name), aria_label=label, title=label, class_name=f"button icon {look} {extra_class}", **props
    )


def copy_button(text: Any, label: str = "Copy") -> rx.Component:
    return button(
        icon("copy"),
        icon("check"),
        aria_label=label,
        title=label,
        class_name="button icon quiet copy",
        custom_attrs={"onClick": callback(lambda event: call("view.copy", event, text))},
    )


def link(*children: Any, to: Any, **props: Any) -> rx.Component:
    """A link to another page, followed without a reload."""
    return rx.el.a(*children, href=to, **{"class_name": "link", **props})


def plain_link(*children: Any, to: Any, **props: Any) -> rx.Component:
    """A link that the browser follows itself: a download, or a page that Reflex does not serve."""
    return link(*children, to=to, reload_document=True, **props)


def row(*children: Any, extra_class: str = "", **props: Any) -> rx.Component:
    return rx.el.div(*children, class_name=f"row {extra_class}", **props)


def stack(*children: Any, extra_class: str = "", **props: Any) -> rx.Component:
    return rx.el.div(*children, class_name=f"stack {extra_class}", **props)


def muted(*children: Any, extra_class: str = "") -> rx.Component:
    return rx.el.span(*children, class_name=f"muted {extra_class}")


def spinner() -> rx.Component:
    return rx.el.span(class_name="spinner")


def loading(extra_class: str = "blank loading") -> rx.Component:
    """By default in the middle of a page, and only once the wait is long enough to notice."""
    return row(spinner(), muted("Loading…"), extra_class=extra_class)


def counted(number: Any, noun: str) -> Any:
    return rx.cond(number == 1, f"1 {noun}", f"{number:,} {noun}s")


def badge(*children: Any, tone: Tone | rx.Var = "", **props: Any) -> rx.Component:
    return rx.el.span(*children, class_name=f"badge {tone}", **props)


def notice(symbol: str, text: Any, *buttons: Any, tone: Tone = "", **props: Any) -> rx.Component:
    """Says what happened; the buttons are what to do next."""
    return rx.el.div(
        icon(symbol),
        rx.el.div(text, class_name="grow"),
        *buttons,
        **{"class_name": f"notice {tone}", **props},
    )


def select(label: str, options: Any, **props: Any) -> rx.Component:
    """`options` maps values to their labels, or is a component that draws them."""
    if isinstance(options, dict):
        options = rx.fragment(*(rx.el.option(text, value=value) for value, text in options.items()))
    return rx.el.select(options, aria_label=label, **{"class_name": "field", **props})


def dialog(name: str, title: str, *children: Any, **props: Any) -> rx.Component:
    """A modal dialog, which `open_dialog(name)` opens and Escape closes."""
    return rx.el.dialog(
        stack(
            row(rx.el.h2(title, class_name="grow"), icon_button("x", "Close", on_click=close_dialog(name))),
            *children,
        ),
        id=name,
        aria_label=title,
        **props,
    )


def open_dialog(name: str) -> Any:
    return action("view.openDialog", name)


def close_dialog(name: str) -> Any:
    return action("view.closeDialog", name)


def menu(name: str, *items: Any) -> rx.Component:
    """A list of `menu_item`s that appears beside any button with `custom_attrs=opens(name)`."""
    return rx.el.div(
        *items,
        id=name,
        class_name="menu",
        custom_attrs={"popover": "auto"},
        on_click=action("view.closeMenu", name),
    )


def opens(name: str) -> dict[str, Any]:
    return {"popoverTarget": name}


def menu_item(symbol: str, label: Any, **props: Any) -> rx.Component:
    return button(icon(symbol), label, **{"class_name": "item", **props})
