"""The text box for an agent file, and what the server found in it."""

from typing import Any, TypedDict

import reflex as rx

from inlay_ui.browser import action, exported, hook, query_param
from inlay_ui.components import kit
from inlay_ui.components.console import changed_lines, listed
from inlay_ui.components.drafts import draft_box
from inlay_ui.state.console.editor import Editor

_BOX = "agent-file"


class Typed(TypedDict):
    text: str
    key: str
    original: str
    """What was opened, before any edit."""
    base: str


SCOPE = f"file.{query_param('agent')}"
typed = hook("drafts.useDraft", Typed, SCOPE)
checked: Any = Editor.checked
is_checked = checked & (checked.key == typed.key)
faults = rx.cond(checked, checked.faults, []).to(Editor.checked.faults._var_type)


@rx.memo
def agent_file_box() -> rx.Component:
    faulty = faults.map(lambda fault: fault.line)
    lines = rx.foreach(
        typed.text.split("\n"),
        lambda line, index: rx.el.div(rx.el.span(line), data_faulty=faulty.contains(index + 1)),
    )
    box = draft_box(
        SCOPE,
        id=_BOX,
        dir="ltr",
        aria_label="Agent file",
        aria_describedby="key-hint",
        custom_attrs={
            "onKeyDown": exported("editor.editorKey"),
            "spellCheck": False,
            "autoCapitalize": "off",
            "autoCorrect": "off",
        },
    )
    return kit.stack(
        rx.el.div(
            rx.el.div(rx.el.div(lines, class_name="lines", aria_hidden="true"), box), class_name="source"
        ),
        rx.el.span(
            "Tab indents. Escape and then Tab leaves the box.",
            id="key-hint",
            class_name="muted small key-hint",
        ),
    )


def _fault(fault: Any) -> rx.Component:
    return kit.button(
        rx.cond(fault.line, rx.el.strong(f"Line {fault.line} ")),
        rx.el.span(fault.text),
        class_name="item fault",
        on_click=action("editor.goToLine", _BOX, fault.line),
    )


def abilities(review: Any) -> rx.Component:
    def ability(text: Any) -> rx.Component:
        is_new = review.replaces & review.gains.contains(text)
        return rx.el.li(text, rx.cond(is_new, kit.badge("New", tone="warning")))

    return rx.fragment(
        rx.foreach(review.warnings, lambda warning: kit.notice("ban", warning, tone="warning")),
        rx.el.div(
            rx.el.div("Grant and abilities", class_name="caption"),
            rx.el.ul(rx.foreach(review.abilities, ability), class_name="abilities"),
        ),
        listed("No longer", review.loses),
    )


@rx.memo
def findings() -> rx.Component:
    compared = rx.fragment(
        rx.cond(
            checked.file_changes,
            rx.el.div(
                rx.el.div(f"Changes from {checked.replaces}", class_name="caption"),
                changed_lines(checked.file_changes),
            ),
            kit.muted(f"The file is the same as in {checked.replaces}."),
        ),
        rx.cond(
            checked.changes,
            rx.el.details(
                rx.el.summary("All changes, with its tools and subagents"), changed_lines(checked.changes)
            ),
        ),
    )
    review = rx.fragment(abilities(checked), rx.cond(checked.replaces, compared))
    title = rx.cond(faults, kit.counted(faults.length(), "fault"), "Review")
    return rx.el.section(
        kit.row(rx.el.h3(title, aria_live="polite"), rx.cond(~is_checked, kit.spinner())),
        rx.cond(faults, rx.el.div(rx.foreach(faults, _fault)), rx.cond(checked, review)),
        class_name="panel stack findings",
        aria_label="Review",
        aria_busy=~is_checked,
        tab_index=0,
    )
