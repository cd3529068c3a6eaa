"""`/operator/ratings`: thumbs by version. `?agent=ID&version=N&thumb=down` also lists those replies."""

from typing import Any, TypedDict

import reflex as rx
from reflex.vars.function import FunctionStringVar

from inlay.core.ratings import RatedReply, RatedReplyList
from inlay_ui.browser import hook, query_param, url_part
from inlay_ui.components import kit
from inlay_ui.components.console import console_page, meter, name, polling
from inlay_ui.components.ratings import thumb_badge
from inlay_ui.components.tables import Column, local_time, section, table
from inlay_ui.state.console.ratings import Ratings

LISTED = 50
_PATH = "/operator/ratings"
_AGENT, _VERSION, _THUMB, _OFFSET = map(query_param, ("agent", "version", "thumb", "offset"))


class Fetched(TypedDict):
    value: RatedReplyList
    problem: str


def _number(text: Any) -> Any:
    return FunctionStringVar.create("Number").call(text).to(int)


def _version(number: Any) -> Any:
    return rx.cond(number > 0, f"v{number}", rx.cond(number < 0, f"Draft {-number}", "Imported or copied"))


@rx.memo
def rating_counts() -> rx.Component:
    def count(thumb: str, title: str) -> Column:
        def cell(each: Any) -> rx.Component:
            to = f"{_PATH}?agent={each.agent}&version={each.version}&thumb={thumb}"
            label = f"Read the {each[thumb]} rated {title.lower()}"
            return rx.cond(each[thumb], kit.link(each[thumb], to=to, aria_label=label), kit.muted("0"))

        return Column(title, cell, "figure")

    counts = table(
        "Ratings by version",
        Ratings.counts,
        Column("Agent", lambda each: kit.row(name(each.agent), kit.muted(_version(each.version))), "lead"),
        count("up", "Good"),
        count("down", "Bad"),
        Column(
            "Share of good", lambda each: meter(f"{each.percent_up}%", each.percent_up, "good"), "measured"
        ),
        key="key",
        empty="Nobody has rated a reply yet. The thumbs are under each reply in the chat.",
    )
    about = "A count opens its replies and notes, and that goes into the audit trail."
    return section("Ratings by version", counts, about=about)


def _rated(each: Any) -> rx.Component:
    to = f"/operator/c/{each.conversation_id}?at={each.seq}"
    return rx.el.li(
        kit.row(
            thumb_badge(each.thumb),
            kit.row(name(each.user), kit.muted(local_time(each.rated_at)), extra_class="wrap grow"),
            kit.link("Open", to=to, class_name="button compact"),
        ),
        rx.el.blockquote(each.excerpt, class_name="said muted"),
        rx.cond(each.note, rx.el.p(each.note, class_name="said")),
        class_name="panel stack",
        key=f"{each.conversation_id} {each.seq}",
    )


@rx.memo
def rated_replies() -> rx.Component:
    """Read once and not polled, since each reading is audited."""
    query = f"agent={url_part(_AGENT)}"
    for field, value in (("version", _VERSION), ("thumb", _THUMB)):
        query = f"{query}{rx.cond(value, f'&{field}={url_part(value)}', '')}"
    offset = _number(_OFFSET)
    url = f"/api{_PATH}?{query}&limit={LISTED}&offset={offset}"
    found = hook("fetching.useFetched", Fetched, rx.cond(_AGENT, url, ""), 0)
    items = found.value["items"].to(list[RatedReply])
    pages = kit.row(
        rx.cond(offset, kit.link("Newest", to=f"{_PATH}?{query}", class_name="button")),
        rx.cond(
            found.value.has_more,
            kit.link("Older", to=f"{_PATH}?{query}&offset={offset + LISTED}", class_name="button"),
        ),
    )
    listed = rx.cond(
        items,
        rx.el.ul(rx.foreach(items, _rated), class_name="stack rated-replies", aria_label="Rated replies"),
        kit.muted("No reply is rated so."),
    )
    waiting = rx.cond(found.problem, kit.notice("circle-alert", found.problem, tone="danger"), kit.spinner())
    title = f"Rated replies of {_AGENT}{rx.cond(_VERSION, f' · {_version(_number(_VERSION))}', '')}"
    return rx.cond(_AGENT, section(title, rx.cond(found.value, listed, waiting), beside=pages))


@rx.page(_PATH, title="Ratings · Operator · Inlay")
def ratings_page() -> rx.Component:
    return console_page("Ratings", Ratings, polling(Ratings, 10_000), rated_replies(), rating_counts())
