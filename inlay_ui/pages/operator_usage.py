"""`/operator/usage`: turns, failures, speed, tokens and cost, over time and by model, agent and user."""

from typing import Any

import reflex as rx

from inlay_ui.browser import set_view, view
from inlay_ui.components import kit
from inlay_ui.components.console import console_page, meter, name, name_filter, polling
from inlay_ui.components.tables import Column, local_time, section, table
from inlay_ui.state.console.usage import MEASURES, OF_MODELS, OF_TURNS, Usage

_SPANS = {"hour": "Last hour", "day": "Last 24 hours", "week": "Last 7 days", "month": "Last 30 days"}
_SPAN = view("usage_span", "day")
_NARROWED = {field: view(f"usage_{field}", "") for field in ("agent", "user")}
_START = {"month": "short", "day": "numeric", "hour": "numeric", "minute": "2-digit"}


def _chart(chart: Any) -> rx.Component:
    def column(each: Any) -> rx.Component:
        bar = rx.cond(each.percent, rx.el.span(style={"height": f"{each.percent}%"}))
        return rx.el.div(bar, title=f"{local_time(each.start, _START)}: {each.text}")

    return rx.el.figure(
        rx.el.figcaption(kit.muted(chart["title"]), rx.el.strong(chart.total), kit.muted(chart.peak)),
        rx.el.div(rx.foreach(chart.columns, column), class_name="columns", aria_hidden="true"),
        kit.row(local_time(chart.columns[0].start, _START), rx.el.span("Now"), extra_class="axis"),
        class_name="panel chart",
        data_measure=chart.measure,
    )


def _shares(field: str, parts: Any, measures: tuple[str, ...] = OF_TURNS) -> rx.Component:
    def measured(measure: str) -> Column:
        def cell(part: Any) -> rx.Component:
            bar = part.bars[measure]
            return meter(bar.text, bar.percent, measure)

        return Column(MEASURES[measure].title, cell, "measured")

    columns = (Column(field.title(), lambda part: name(part.name), "lead"), *map(measured, measures))
    title = f"By {field}"
    return section(title, table(title, parts, *columns, key="name", empty="No turn ended in this time."))


@rx.memo
def usage_report() -> rx.Component:
    user = name_filter("user", "usage_user", Usage.by_user.pluck("name"))
    agent = name_filter("agent", "usage_agent", Usage.by_agent.pluck("name"))
    span = kit.select("Time", _SPANS, value=_SPAN, on_change=lambda value: set_view("usage_span", value))
    return rx.fragment(
        section(
            "Usage",
            rx.el.div(rx.foreach(Usage.charts, _chart), class_name="charts"),
            beside=kit.row(user, agent, span, extra_class="wrap controls"),
            about="A turn counts once it has ended.",
        ),
        _shares("model", Usage.by_model, OF_MODELS),
        _shares("agent", Usage.by_agent),
        _shares("user", Usage.by_user),
    )


@rx.page("/operator/usage", title="Usage · Operator · Inlay")
def usage_page() -> rx.Component:
    return console_page("Usage", Usage, polling(Usage, 60_000, span=_SPAN, **_NARROWED), usage_report())
