"""The frame of the operator's pages, and the parts that several of them use."""

from typing import Any

import reflex as rx

from inlay_ui.browser import hook, set_view, url_part, view, watch
from inlay_ui.components import kit
from inlay_ui.components.shell import plain_page
from inlay_ui.components.sidebar import Activity
from inlay_ui.components.tables import Column

_TABS = {
    "Live": "/operator",
    "Usage": "/operator/usage",
    "Agents": "/operator/agents",
    "Ratings": "/operator/ratings",
    "Knowledge": "/operator/knowledge",
    "Invocations": "/operator/invocations",
    "Users": "/operator/users",
    "Audit": "/operator/audit",
}
_OUT_OF_DATE = "Reconnecting to the server… What is shown here may be out of date."


def polling(state: Any, every_ms: int, /, **asked: Any) -> rx.Component:
    """Keeps a Polled state current while the tab is in view, and says so when it is not."""
    offline = view("offline", False)
    wanted = ~offline & ~(view("hidden", False) & state.loaded)
    return rx.fragment(
        Activity.create(),
        watch(rx.cond(wanted, {**asked, "tick": hook("clock.useTick", int, every_ms)}, None), state.refresh),
        rx.cond(
            offline,
            kit.notice("wifi-off", _OUT_OF_DATE, tone="warning", role="status"),
            rx.cond(state.problem, kit.notice("circle-alert", state.problem, tone="danger", role="alert")),
        ),
    )


def once_loaded(state: Any, *children: Any) -> rx.Component:
    return rx.cond(state.loaded, rx.fragment(*children), rx.cond(~state.problem, kit.loading()))


def console_page(tab: str, state: Any, poller: rx.Component, *children: Any) -> rx.Component:
    tabs = rx.el.nav(
        *(
            kit.link(name, to=path, class_name="", aria_current="page" if name == tab else "false")
            for name, path in _TABS.items()
        ),
        aria_label="Console",
        class_name="tabs",
    )
    not_for_members = kit.stack(
        rx.el.h2("This page is for operators"),
        kit.muted("An operator can make you one on the Users page."),
        kit.link("Back to the chat", to="/"),
        extra_class="blank",
    )
    content = rx.cond(state.forbidden, not_for_members, rx.fragment(tabs, once_loaded(state, *children)))
    return plain_page("Operator", poller, content)


def transcript_link(conversation_id: Any) -> rx.Component:
    to = f"/operator/c/{url_part(conversation_id)}"
    return rx.cond(conversation_id, kit.link("Open", to=to, class_name="button compact"))


def name(text: Any) -> rx.Component:
    return rx.el.span(text, title=text, class_name="name")


def listed(title: str, lines: Any) -> rx.Component:
    items = rx.el.ul(rx.foreach(lines, lambda line: rx.el.li(line)), class_name="abilities")
    return rx.cond(lines, rx.el.div(rx.el.div(title, class_name="caption"), items))


def changed_lines(lines: Any) -> rx.Component:
    """Of a unified diff."""
    return rx.el.pre(
        rx.foreach(lines, lambda line: rx.el.div(line, data_change=line[0])), class_name="changed-lines"
    )


def meter(text: Any, percent: Any, measure: str) -> rx.Component:
    """A figure beside its bar, which `measure` colours."""
    bar = rx.el.span(rx.el.span(style={"width": f"{percent}%"}), class_name="meter")
    return kit.row(rx.el.span(text), bar, extra_class="share", data_measure=measure)


def name_filter(kind: str, view_name: str, names: Any) -> rx.Component:
    """Chooses one user or agent. The chosen one stays on offer after it has left `names`."""
    chosen = view(view_name, "")
    options = rx.fragment(
        rx.el.option(f"All {kind}s", value=""),
        rx.cond(chosen & ~names.contains(chosen), rx.el.option(chosen, value=chosen)),
        rx.foreach(names.to(list[str]), lambda each: rx.el.option(each, value=each, key=each)),
    )
    return kit.select(kind.title(), options, value=chosen, on_change=lambda value: set_view(view_name, value))


USER = Column("User", lambda record: name(record["user"]), "lead")
AGENT = Column("Agent", lambda record: kit.row(name(record["agent"]), kit.muted(f"v{record['version']}")))
