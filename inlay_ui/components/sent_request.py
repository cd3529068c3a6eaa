"""For operators: what a model was sent for a reply."""

from typing import Any, TypedDict

import reflex as rx

from inlay.core.recipes import SentRequest
from inlay_ui.browser import call, hook, set_view, view
from inlay_ui.components import cards, kit

MESSAGES_AT_ONCE = 50
SHORT_TEXT = 400


class Fetched(TypedDict):
    value: SentRequest
    problem: str


class Described(TypedDict):
    role: str
    text: str
    images: list[str]
    rest: dict[str, Any]


@rx.memo
def sent_message(message: rx.Var[dict[str, Any]]) -> rx.Component:
    said = call("values.messageParts", message).to(Described)
    text, rest = said.text, said.rest.to(dict[str, Any])
    body = (
        rx.cond(text, cards.value_box(text)),
        rx.foreach(said.images, lambda url: rx.el.img(src=url, alt="An image that the model was shown")),
        cards.arguments_box(rest, False),
    )
    preview = (text | call("values.brief", rest)).to(str)
    size = kit.muted(f"{text.length():,} characters", extra_class="size")
    is_short = text.length() <= SHORT_TEXT
    return rx.cond(
        is_short & ~said.images & ~rest.keys(),
        rx.el.div(
            rx.el.span(said.role, class_name="card-title"),
            rx.el.div(text, class_name="said"),
            class_name="card short",
        ),
        cards.card("text", said.role, preview, rx.cond(~is_short, size), *body),
    )


def _tool(tool: Any) -> rx.Component:
    function = tool["function"].to(dict[str, str])
    whole = cards.value_box(function)
    return cards.card("wrench", function["name"], function["description"], rx.fragment(), whole)


def _described(request: Any) -> rx.Component:
    messages, drawn = request.messages, view("request_messages", MESSAGES_AT_ONCE)
    hidden = messages.length() - 1 - drawn
    more = kit.button(f"Show earlier messages ({hidden:,})", on_click=set_view("request_messages", drawn * 4))
    inexact = "These are not exactly the messages that were sent. Inlay may have been upgraded since."
    translated = (
        f"Shown in the format of Chat Completions. The {request.provider} adapter puts it into its own."
    )
    options = {"Output schema": request.output_schema, "The caller's parameters": request.sampling}
    return rx.fragment(
        kit.row(
            kit.badge(request.model),
            rx.cond(request.exact, kit.badge("As sent", tone="accent")),
            rx.el.span(class_name="grow"),
            kit.muted("Copy as JSON"),
            kit.copy_button(call("values.asJson", request), "Copy as JSON"),
            extra_class="wrap",
        ),
        rx.cond(~request.exact, kit.notice("triangle-alert", inexact, tone="warning", role="alert")),
        rx.cond(
            request.provider & (request.provider != "built-in"), kit.muted(translated, extra_class="small")
        ),
        rx.el.div(
            rx.el.h3(f"Messages ({messages.length():,})", class_name="label"),
            sent_message(message=messages[0]),
            rx.cond(hidden > 0, rx.el.div(more, class_name="pager")),
            rx.foreach(
                messages[1:][-drawn:],
                lambda each, index: rx.fragment(
                    sent_message(message=each), key=index + rx.cond(hidden > 0, hidden, 0)
                ),
            ),
            rx.cond(request.tools, rx.el.h3(f"Tools ({request.tools.length()})", class_name="label")),
            rx.foreach(request.tools, _tool),
            *(
                rx.cond(
                    (value | {}).to(dict).keys(),
                    rx.fragment(rx.el.h3(label, class_name="label"), cards.value_box(value)),
                )
                for label, value in options.items()
            ),
            class_name="sent",
            role="group",
            aria_label="What was sent",
            tab_index=0,
        ),
    )


@rx.memo
def request_dialog() -> rx.Component:
    """Each reading is audited, so it fetches only while it is open."""
    url = view("request", "")
    found = hook("fetching.useFetched", Fetched, rx.cond(url.startswith(cards.REQUESTS), url, ""), 0)
    waiting = rx.cond(
        found.problem,
        kit.notice("info", found.problem, role="alert"),
        kit.loading(""),
    )
    return kit.dialog(
        "request",
        "Request to the model",
        rx.cond(found.value, _described(found.value), waiting),
        class_name="request",
        custom_attrs={"onClose": set_view("request", "")},
    )
