"""The chat: `/` starts a conversation and `/c/{id}` shows one."""

import reflex as rx

from inlay_ui.state.api import Toast


@rx.page("/", title="Inlay")
def new_chat() -> rx.Component:
    return rx.el.main(rx.el.h1("Inlay"), Toast.text)
