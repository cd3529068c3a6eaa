"""Titled lists of records, which turn into cards on a narrow screen."""

from collections.abc import Callable
from typing import Any, NamedTuple

import reflex as rx

from inlay.core.conversations import MAX_PAGE
from inlay_ui.browser import call, set_view, view
from inlay_ui.components import kit

DAY = {"dateStyle": "medium"}
MOMENT = {"dateStyle": "medium", "timeStyle": "medium"}


class Column(NamedTuple):
    title: str
    cell: Callable[[Any], Any]
    look: str = ""
    """Classes of console.css: `lead`, `figure`, `measured`, `steady`, `minor`, `wide` or `buttons`."""
    heading: rx.Component | None = None
    """Takes the place of the plain `th`."""


def section(title: Any, *children: Any, beside: Any = None, about: str = "") -> rx.Component:
    heading = rx.el.div(rx.el.h2(title), kit.muted(about) if about else None, class_name="heading")
    return rx.el.section(kit.row(heading, beside, extra_class="wrap"), *children, class_name="stack")


def table(
    label: str,
    records: Any,
    *columns: Column,
    key: str,
    empty: Any,
    marked: Callable[[Any], Any] | None = None,
) -> rx.Component:
    """`key` is the field that tells records apart, and `marked` gives a record's row its `data-mark`."""

    def heading(column: Column) -> rx.Component:
        title = rx.el.span(column.title, class_name="spoken") if column.look == "buttons" else column.title
        return rx.el.th(title, class_name=column.look) if column.heading is None else column.heading

    def line(record: Any) -> rx.Component:
        cells = (rx.el.td(each.cell(record), class_name=each.look, data_label=each.title) for each in columns)
        return rx.el.tr(*cells, key=record[key], **({"data_mark": marked(record)} if marked else {}))

    drawn = rx.el.table(
        rx.el.thead(rx.el.tr(*map(heading, columns))),
        rx.el.tbody(rx.foreach(records, line)),
        class_name="table",
        aria_label=label,
    )
    return rx.el.div(rx.cond(records, drawn, rx.el.p(empty, class_name="muted none")), class_name="records")


def show_more(name: str, at_first: int, has_more: Any) -> rx.Component:
    """Doubles the view value `name`, which is a list's limit."""
    limit = view(name, at_first)
    doubled = rx.cond(limit * 2 < MAX_PAGE, limit * 2, MAX_PAGE)
    more = kit.button("Show more", look="quiet", on_click=set_view(name, doubled))
    at_most = kit.muted(f"Only the first {MAX_PAGE:,} are listed.", extra_class="small")
    return rx.cond(has_more, rx.cond(limit < MAX_PAGE, more, at_most))


def local_time(moment: Any, options: Any = MOMENT) -> Any:
    return call("clock.localTime", moment, options).to(str)
