"""Making, listing and revoking shared links."""

from typing import Any

import reflex as rx

from inlay.core.conversations import MAX_PAGE
from inlay_ui.browser import view
from inlay_ui.components import kit
from inlay_ui.components.actions import act
from inlay_ui.components.tables import DAY, Column, local_time, section, table
from inlay_ui.state.shares import Link, Shares

_DIALOG = "share"
_READERS = {"users": "Signed-in users", "anyone": "Anyone, signed in or not"}


def open_dialog(conversation_id: Any) -> list[Any]:
    return [kit.open_dialog(_DIALOG), Shares.refresh({"conversation": conversation_id})]


def _readers(link: Any) -> Any:
    return rx.cond(link.public & Shares.public_allowed, _READERS["anyone"], _READERS["users"])


def _buttons(link: Any) -> rx.Component:
    revoke = kit.button("Revoke", look="compact", on_click=act(Shares.revoke(link.id), "Revoke"))
    return kit.row(kit.copy_button(link.url, "Copy link"), revoke)


def share_dialog(conversation_id: Any) -> rx.Component:
    def line(link: Any) -> rx.Component:
        about = rx.el.div(f"{_readers(link)} · {local_time(link.created_at, DAY)}", class_name="about")
        address = kit.plain_link(link.url, to=link.url, target="_blank", class_name="link clip")
        return rx.el.li(
            rx.el.div(address, about, class_name="grow"), _buttons(link), class_name="row", key=link.id
        )

    links: Any = Shares.links
    mine = links.filter(lambda link: link.to(Link).conversation_id == conversation_id).to(list[Link])
    problem = view("problem", "") | Shares.problem
    return kit.dialog(
        _DIALOG,
        "Share this conversation",
        kit.muted(
            "A link shows its title, your messages with their files, and the replies with their web sources, "
            "as they are now. Reasoning, tool calls, other branches and anything later stay private."
        ),
        rx.el.form(
            rx.cond(
                Shares.public_allowed,
                kit.select("Who can read it", _READERS, name="readers", class_name="field grow"),
                kit.muted("Any signed-in user who has the link can read it.", extra_class="grow"),
            ),
            kit.button("Create link", look="primary", type="submit"),
            on_submit=lambda form: [act(Shares.share(conversation_id, form), "Create link")],
            class_name="row new-link",
        ),
        # The dialog covers the page's own notices.
        rx.cond(problem, kit.notice("circle-alert", problem, tone="danger")),
        rx.cond(mine, rx.el.ul(rx.foreach(mine, line), class_name="links", aria_label="Links")),
    )


@rx.memo
def own_links() -> rx.Component:
    def title(link: Any) -> rx.Component:
        return kit.link(link["title"] | "Untitled", to=f"/s/{link.id}", class_name="link name")

    links = table(
        "Shared links",
        Shares.links,
        Column("Conversation", title, "lead"),
        Column("For", _readers),
        Column("Shared", lambda link: local_time(link.created_at, DAY)),
        Column("Actions", _buttons, "buttons"),
        key="id",
        empty="You have shared no conversation.",
    )
    more = rx.cond(
        Shares.has_more, kit.muted(f"Only the newest {MAX_PAGE:,} are listed.", extra_class="small")
    )
    return section(
        "Shared links", links, more, about="A link ends when you revoke it or delete its conversation."
    )
