"""The text box. Typing stays in the browser; a draft is dropped only once the server has accepted it."""

from typing import Any

import reflex as rx
from reflex.vars.function import FunctionVar

from inlay_ui.browser import action, call, callback, exported, handler, query_param, watch
from inlay_ui.components import attachments, kit, model_menu
from inlay_ui.components.actions import act, clear_problem
from inlay_ui.components.drafts import draft, draft_box, has_content, submit_draft
from inlay_ui.components.live import conversation
from inlay_ui.components.shortcuts import keys
from inlay_ui.state.agents import Agents, Input
from inlay_ui.state.chat import INPUT_PREFIX, Chat

LONG_PASTE = 20_000
_QUOTED = 200
_NEW = "new"


def _submit(scope: Any, event: Any) -> list[Any]:
    kept = draft(scope)
    label = f"Send “{(kept.text | kept.pasted | kept.files[0].name | '').to(str)[:_QUOTED]}”"
    wait = action("actions.showProblem", "A file is still uploading. Send the message once it has arrived.")
    send = rx.cond(attachments.is_uploading(scope), wait, submit_draft(scope, event, label))
    return [action("transcript.showNewest"), handler(send.to(FunctionVar).call())]


def _send_button(scope: Any) -> rx.Component:
    return kit.icon_button(
        "arrow-up",
        "Send",
        look="primary",
        type="submit",
        disabled=~has_content(scope) | attachments.is_uploading(scope),
    )


def _form(scope: Any, on_submit: Any, menu: Any, buttons: Any, fields: Any = None) -> rx.Component:
    pasted = kit.row(
        kit.icon("file-text"),
        rx.el.span(f"Pasted text, {draft(scope).pasted.length():,} characters", class_name="clip"),
        kit.icon_button(
            "x", "Remove pasted text", on_click=action("drafts.editDraft", scope, {"pasted": ""})
        ),
        extra_class="pasted",
    )
    box = draft_box(
        scope,
        aria_label="Message",
        placeholder="Write a message",
        rows=1,
        auto_focus=call("view.isFocusFree").to(bool),
        custom_attrs={
            # Without one, React copies the text into the document at each key, and Chromium's autofill
            # then searches all of that for labels again.
            "defaultValue": "",
            "onKeyDown": exported("drafts.submitOnEnter"),
            "onPaste": callback(lambda event: call("drafts.holdLongPaste", event, scope, LONG_PASTE)),
            **keys("Write a message"),
        },
    )
    return rx.el.form(
        fields,
        rx.cond(draft(scope).pasted, pasted),
        attachments.draft_files(scope=scope),
        rx.el.div(attachments.attach_button(scope), box, menu, buttons, class_name="entry"),
        # "A turn is under way" is no longer true once it has ended.
        watch(conversation("status"), lambda _: clear_problem),
        on_submit=on_submit,
        class_name="composer",
    )


@rx.memo
def input_field(wanted: rx.vars.ObjectVar[Input]) -> rx.Component:
    field: Any = {"name": f"{INPUT_PREFIX}{wanted.name}", "required": wanted.required, "class_name": "field"}
    scope = f"{_NEW}.{Agents.bound}.{wanted.name}"
    options = rx.fragment(
        rx.el.option(wanted.hint, value=""),
        rx.foreach(wanted.choices, lambda pair: rx.el.option(pair[1], value=pair[0])),
    )
    return rx.el.label(
        rx.el.span(wanted.name, rx.cond(~wanted.required, " (optional)", ""), class_name="label"),
        rx.cond(
            wanted.choices,
            draft_box(scope, rx.el.select, options, **field),
            draft_box(scope, rx.el.input, placeholder=wanted.hint, **field),
        ),
    )


@rx.memo
def first_composer() -> rx.Component:
    agent = query_param("agent") | Agents.bound
    inputs = rx.cond(Agents.shown.conversation == "", Agents.shown.inputs, [])
    return _form(
        _NEW,
        lambda form: _submit(
            _NEW, Chat.start(agent, query_param("version"), model_menu.for_new_chat, draft(_NEW), form)
        ),
        model_menu.first_model_menu(),
        _send_button(_NEW),
        rx.cond(
            inputs,
            rx.el.div(
                rx.foreach(Agents.shown.inputs, lambda each: input_field(wanted=each)), class_name="inputs"
            ),
        ),
    )


def stop_button(look: kit.Look = "primary") -> rx.Component:
    return kit.icon_button(
        "square",
        "Stop",
        look=look,
        extra_class="stop",
        on_click=act(Chat.stop(conversation("id"), conversation("turn")), "Stop"),
        custom_attrs=keys("Stop"),
    )


@rx.memo
def composer(conversation_id: rx.Var[str]) -> rx.Component:
    scope, status = conversation_id, conversation("status")

    def send(interrupt: bool) -> list[Any]:
        return _submit(scope, Chat.send(scope, draft(scope), interrupt))

    correct = kit.button("Stop and send", class_name="button stop-and-send", on_click=send(True))
    while_running = rx.fragment(rx.cond(has_content(scope), correct), stop_button())
    otherwise = rx.fragment(rx.cond(status == "awaiting_tool", stop_button("")), _send_button(scope))
    return _form(
        scope,
        lambda _: send(False),
        model_menu.model_menu(),
        rx.cond(status == "running", while_running, otherwise),
    )
