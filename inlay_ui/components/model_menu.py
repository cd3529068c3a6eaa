"""Choosing the model that answers: in the composer, or for one more answer to a message."""

from collections.abc import Callable
from typing import Any

import reflex as rx

from inlay.core.models import DEFAULT_MODEL
from inlay_ui.browser import action, handler, set_view, view
from inlay_ui.components import branches, kit
from inlay_ui.components.actions import act
from inlay_ui.components.live import conversation
from inlay_ui.state.agents import Agents
from inlay_ui.state.chat import Chat

_MENU, _REGENERATE = "model-menu", "regenerate-with"
_ID = conversation("id")
_MODELS: Any = Agents.shown.models
_OFFERED = _MODELS.length() > 1


def _if_offered(model: Any) -> Any:
    return rx.cond(_MODELS.pluck("id").contains(model), model, "").to(str)


for_new_chat = _if_offered(Agents.model)
"""The model that was picked last, or "" if the agent on screen cannot take it."""
of_conversation = _if_offered(conversation("model"))


def _menu(name: str, current: Any, pick: Callable[[Any], Any]) -> rx.Component:
    def item(model: Any) -> rx.Component:
        return kit.button(
            rx.el.span(rx.el.span(model.name), kit.muted(model.id, extra_class="small"), class_name="grow"),
            kit.icon("check"),
            class_name="item model",
            aria_current=model.id == current,
            on_click=pick(model.id),
        )

    return kit.menu(name, rx.foreach(_MODELS, item))


def _picker(chosen: Any, pick: Callable[[Any], Any]) -> rx.Component:
    current = chosen | DEFAULT_MODEL
    name = _MODELS.filter(lambda model: model.id == current).pluck("name").join("")
    button = kit.button(
        rx.el.span(name, class_name="clip"),
        kit.icon("chevron-down", 14),
        class_name="button quiet model-picker",
        aria_label=f"Model: {name}",
        title="Choose a model",
        custom_attrs=kit.opens(_MENU),
    )
    back_to_typing = action("view.focus", ".composer textarea")
    return rx.cond(
        _OFFERED, rx.fragment(button, _menu(_MENU, current, lambda id: [pick(id), back_to_typing]))
    )


@rx.memo
def first_model_menu() -> rx.Component:
    return rx.cond(Agents.shown.conversation == "", _picker(for_new_chat, Agents.pick_model))


@rx.memo
def model_menu() -> rx.Component:
    """The choice is stored at once, so Retry, Edit and Regenerate follow it too."""
    picker = _picker(of_conversation, lambda id: act(Chat.edit(_ID, {"model": id}), "Change the model"))
    return rx.cond(Agents.shown.conversation == _ID, picker)


@rx.memo
def regenerate_menu() -> rx.Component:
    """One for the page, which each reply's button opens."""
    seq, follow = view("regenerate", 0), handler(branches.follow_new)
    return _menu(_REGENERATE, "", lambda id: act(Chat.regenerate_with(_ID, seq, id), "Regenerate", follow))


def regenerate_with_button(row: Any) -> rx.Component:
    button = kit.icon_button(
        "shuffle",
        "Regenerate with…",
        custom_attrs=kit.opens(_REGENERATE),
        on_click=set_view("regenerate", row.seq),
    )
    return rx.cond(_OFFERED, button)
