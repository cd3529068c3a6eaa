"""`/account`: the visitor's password, instructions and API tokens, and signing out."""

from typing import Any

import reflex as rx

from inlay.core.accounts import MAX_INSTRUCTIONS, MAX_LABEL, MIN_PASSWORD
from inlay_ui.browser import action, set_view, view
from inlay_ui.components import kit
from inlay_ui.components.actions import act
from inlay_ui.components.console import name, once_loaded, polling
from inlay_ui.components.news import browser_notifications
from inlay_ui.components.prompts import ask, confirmation, labelled, shown_once
from inlay_ui.components.sharing import own_links
from inlay_ui.components.shell import plain_page
from inlay_ui.components.sidebar import sign_out_button
from inlay_ui.components.tables import DAY, Column, local_time, section, table
from inlay_ui.state.account import OwnAccount, Token
from inlay_ui.state.shares import Shares

_LIFETIMES = {"30": "30 days", "90": "90 days", "365": "A year", "": "No expiry"}


def _identity() -> rx.Component:
    return kit.row(
        rx.el.span(OwnAccount.name[:1].upper(), class_name="avatar", aria_hidden="true"),
        rx.el.div(
            rx.el.h2(OwnAccount.name, class_name="clip"),
            kit.muted(f"{rx.cond(OwnAccount.operator, 'Operator', 'Member')} · {OwnAccount.storage}"),
            class_name="grow",
        ),
        sign_out_button("button"),
        extra_class="identity",
    )


@rx.memo
def own_tokens() -> rx.Component:
    def revoke(token: Any) -> rx.Component:
        return kit.button("Revoke", look="compact", on_click=ask("revoke-token", token))

    label = rx.el.input(
        name="label", required=True, max_length=MAX_LABEL, auto_complete="off", class_name="field"
    )
    create = rx.el.form(
        labelled("What it is for", label),
        labelled("Lasts", kit.select("Lasts", _LIFETIMES, name="days", default_value="90")),
        kit.button("Create token", look="primary", type="submit"),
        on_submit=lambda form: [
            act(OwnAccount.create_token(form), "Create token", action("view.resetForm", "new-token"))
        ],
        id="new-token",
        class_name="fields",
    )
    tokens = table(
        "API tokens",
        OwnAccount.tokens,
        Column("For", lambda token: name(token.label | "No label"), "lead"),
        Column("Id", lambda token: rx.el.code(token.id)),
        Column("Created", lambda token: local_time(token.created_at, DAY)),
        Column("Expires", lambda token: local_time(token.expires_at, DAY) | "Never"),
        Column("Actions", revoke, "buttons"),
        key="id",
        empty="You have no API token.",
    )
    chosen = view("revoke-token", None, Token)
    return section(
        "API tokens",
        create,
        shown_once(
            OwnAccount.secret, "Copy this token now. It is not shown again.", OwnAccount.clear_notices
        ),
        tokens,
        confirmation(
            "revoke-token",
            "Revoke this token?",
            "Any program that uses ",
            rx.el.strong(chosen.label | chosen.id),
            " is cut off at once.",
            label="Revoke token",
            event=OwnAccount.revoke_token(chosen.id),
        ),
        about="A token lets a program act as you.",
    )


@rx.memo
def own_instructions() -> rx.Component:
    title, saved = "Personal instructions", "instructions_saved"
    form = rx.el.form(
        rx.el.textarea(
            name="instructions",
            key=OwnAccount.instructions,
            aria_label=title,
            max_length=MAX_INSTRUCTIONS,
            rows=4,
            dir="auto",
            placeholder="For example: I am a nurse in Leeds. Keep answers short.",
            class_name="field",
            custom_attrs={"defaultValue": OwnAccount.instructions, "onInput": set_view(saved, False)},
        ),
        kit.row(
            kit.button("Save instructions", type="submit"),
            rx.cond(view(saved, False), rx.el.span("Saved.", class_name="muted", role="status")),
        ),
        on_submit=lambda form: [
            act(OwnAccount.set_instructions(form), "Save instructions", set_view(saved, True))
        ],
        class_name="stack",
    )
    return section(title, form, about="Assistant gets them in every chat, as do agents that ask for them.")


@rx.memo
def own_password() -> rx.Component:
    def field(
        label: str, field_name: str, kind: str = "new-password", least: int = MIN_PASSWORD
    ) -> rx.Component:
        typed = rx.el.input(
            type="password",
            name=field_name,
            auto_complete=kind,
            required=True,
            min_length=least,
            class_name="field",
        )
        return labelled(label, typed)

    form = rx.el.form(
        rx.cond(
            OwnAccount.needs_current_password, field("Current password", "current", "current-password", 1)
        ),
        field("New password", "new"),
        field("New password again", "again"),
        kit.button("Save password", type="submit"),
        on_submit=lambda form: [act(OwnAccount.set_password(form), "Save password")],
        key=OwnAccount.passwords_set,
        class_name="fields",
    )
    saved = "Your password is saved, and your other browsers are signed out."
    none_yet = "You have no password yet. Set one now, or you will need a new link to sign in again."
    problem = OwnAccount.password_problem
    return rx.cond(
        OwnAccount.single_sign_on & ~OwnAccount.has_password,
        section("Password", about="You sign in through your organisation, so you have no password here."),
        section(
            "Password",
            rx.cond(~OwnAccount.has_password, kit.notice("key-round", none_yet, tone="accent")),
            form,
            rx.cond(problem, kit.notice("circle-alert", problem, tone="danger", role="alert")),
            rx.cond(OwnAccount.password_saved, kit.notice("check", saved, tone="accent", role="status")),
            about=f"A password, of at least {MIN_PASSWORD} characters, lets you sign in without a link.",
        ),
    )


@rx.page("/account", title="Account · Inlay", on_load=[OwnAccount.clear_notices, Shares.refresh({})])
def account_page() -> rx.Component:
    content = rx.el.div(
        _identity(),
        own_password(),
        browser_notifications(),
        own_instructions(),
        own_links(),
        own_tokens(),
        class_name="account",
    )
    return plain_page("Account", polling(OwnAccount, 60_000), once_loaded(OwnAccount, content))
