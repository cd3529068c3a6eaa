"""`/operator/users`: adding and disabling users, their roles, and sign-in links."""

from typing import Any

import reflex as rx

from inlay_ui.browser import action, view
from inlay_ui.components import kit
from inlay_ui.components.actions import act
from inlay_ui.components.console import console_page, name, polling
from inlay_ui.components.prompts import ask, confirmation, shown_once
from inlay_ui.components.tables import DAY, Column, local_time, section, table
from inlay_ui.state.console.users import User, Users


def _role(user: Any) -> rx.Component:
    role = rx.cond(user.operator, kit.badge("Operator", tone="accent"), kit.badge("Member"))
    return kit.row(role, rx.cond(user.disabled, kit.badge("Disabled", tone="warning")))


def _actions(user: Any) -> rx.Component:
    return rx.cond(
        user.disabled,
        kit.row(
            kit.button(
                "Enable", look="compact", on_click=act(Users.change(user.name, {"disabled": False}), "Enable")
            )
        ),
        kit.row(
            kit.button(
                "Sign-in link", look="compact", on_click=act(Users.make_link(user.name), "Sign-in link")
            ),
            kit.button("Change role", look="compact", on_click=ask("change-role", user)),
            kit.button("Disable", look="compact", on_click=ask("disable-user", user)),
        ),
    )


@rx.memo
def user_list() -> rx.Component:
    add = rx.el.form(
        rx.el.input(
            name="name",
            required=True,
            max_length=128,
            placeholder="Name or email",
            aria_label="Name",
            auto_complete="off",
            class_name="field",
        ),
        kit.select("Role", {"member": "Member", "operator": "Operator"}, name="role"),
        kit.button("Add user", look="primary", type="submit"),
        on_submit=lambda form: [act(Users.add(form), "Add user", action("view.resetForm", "add-user"))],
        id="add-user",
        class_name="row controls",
    )
    users = table(
        "Users",
        Users.users,
        Column("Name", lambda user: name(user.name), "lead"),
        Column("Role", _role),
        Column("Signs in with", lambda user: user.signs_in),
        Column("Added", lambda user: local_time(user.created_at, DAY)),
        Column("Actions", _actions, "buttons"),
        key="name",
        empty="",
    )
    explanation = f"Give this link to {Users.link_for}. It signs them in once, within 24 hours."
    return section("Users", shown_once(Users.link, explanation, Users.forget_link), users, beside=add)


@rx.memo
def user_dialogs() -> rx.Component:
    disabled, changed = view("disable-user", None, User), view("change-role", None, User)
    return rx.fragment(
        confirmation(
            "disable-user",
            "Disable this user?",
            rx.el.strong(disabled.name),
            " is signed out everywhere, and their turns and API tokens stop. Their conversations stay.",
            label="Disable user",
            event=Users.change(disabled.name, {"disabled": True}),
        ),
        confirmation(
            "change-role",
            "Change this user's role?",
            rx.el.strong(changed.name),
            rx.cond(
                changed.operator,
                " becomes a member, who sees only their own conversations.",
                " becomes an operator, who can read every conversation, publish agents and manage users.",
            ),
            label=rx.cond(changed.operator, "Make member", "Make operator"),
            look="primary",
            event=Users.change(changed.name, {"operator": ~changed.operator}),
        ),
    )


@rx.page("/operator/users", title="Users · Operator · Inlay", on_load=Users.forget_link)
def users_page() -> rx.Component:
    return console_page("Users", Users, polling(Users, 15_000), user_list(), user_dialogs())
