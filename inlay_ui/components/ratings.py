"""Thumbs and notes on replies. They are fetched after the rows, so that no chat waits for them to open."""

from typing import Any, TypedDict

import reflex as rx

from inlay.core.ratings import LONGEST_NOTE, Rating, RatingList
from inlay_ui.browser import action, call, handler, hook, set_view, url_part, view, watch
from inlay_ui.components import kit
from inlay_ui.components.actions import act
from inlay_ui.components.live import conversation, held, in_console
from inlay_ui.components.prompts import answers, ask
from inlay_ui.state.chat import Chat

THUMBS = {"up": "Good reply", "down": "Bad reply"}
_ID = conversation("id")
_HELD = f"ratings {_ID}"
_NOTE = "rating-note"
_READ_AGAIN = call("view.setView", "ratings_read", call("actions.randomKey"))


class Fetched(TypedDict):
    value: RatingList


def thumb_badge(thumb: Any) -> rx.Component:
    return rx.cond(
        thumb == "up",
        kit.badge(kit.icon("thumbs-up", 12), THUMBS["up"], tone="accent"),
        kit.badge(kit.icon("thumbs-down", 12), THUMBS["down"], tone="danger"),
    )


def _of(seq: Any) -> Any:
    return (view(_HELD, None, list[Rating]) | []).to(list[Rating]).filter(lambda each: each.seq == seq)[0]


@rx.memo
def thumbs(seq: rx.Var[int]) -> rx.Component:
    rating = _of(seq)

    def button(thumb: str, label: str) -> rx.Component:
        pressed = rating.thumb == thumb
        wanted = rx.cond(pressed, None, {"thumb": thumb, "note": rating.note | ""})
        rate = act(Chat.rate(_ID, seq, wanted), label, handler(_READ_AGAIN))
        return kit.icon_button(
            f"thumbs-{thumb}", label, extra_class="thumb", aria_pressed=pressed, on_click=rate
        )

    write = [*ask(_NOTE, rating), action("view.focus", f"#{_NOTE} textarea")]
    note = rx.cond(
        rating.note,
        kit.icon_button("message-square-text", "Edit note", on_click=write),
        kit.icon_button("message-square-plus", "Add a note", on_click=write),
    )
    return rx.fragment(*(button(*each) for each in THUMBS.items()), rx.cond(rating, note))


@rx.memo
def rating_given(seq: rx.Var[int]) -> rx.Component:
    """For those who only read."""
    rating = _of(seq)
    shown = rx.el.div(
        thumb_badge(rating.thumb), rx.el.span(rating.note, class_name="said"), class_name="rated"
    )
    return rx.cond(rating, shown)


@rx.memo
def ratings_of_window() -> rx.Component:
    """Draws only the dialog for a note."""
    first = held(lambda now: now.pages[0].rows[0].seq)
    # Rounded down, so that it is not fetched again each time that the window grows.
    own = f"/api/conversations/{url_part(_ID)}/ratings?after_seq={first - 1 - (first - 1) % 1000}"
    url = rx.cond(in_console, f"/api/operator/ratings?conversation={url_part(_ID)}&limit=200", own)
    # Another tab may have rated while this one was hidden.
    version = (
        f"{view('ratings_read', '')} {~in_console & view('hidden', False)} {held(lambda now: now.dropped)}"
    )
    found = hook("fetching.useFetched", Fetched, rx.cond(first, url, ""), version).value
    items, noted = found["items"], view(_NOTE, None, Rating)
    form = rx.el.form(
        rx.el.textarea(
            name="note",
            default_value=noted.note,
            key=f"{noted.seq} {noted.rated_at}",
            aria_label="Note",
            placeholder=rx.cond(noted.thumb == "up", "What was good about it?", "What was wrong with it?"),
            max_length=LONGEST_NOTE,
            rows="4",
            dir="auto",
            class_name="field",
            auto_focus=True,
        ),
        kit.muted("This server's operators can read it, with the conversation.", extra_class="small"),
        answers(_NOTE, "Save", "primary", type="submit"),
        on_submit=lambda form: [
            act(
                Chat.rate(_ID, noted.seq, {"thumb": noted.thumb, "note": form.to(dict)["note"]}),
                "Your note",
                handler([call("view.closeDialog", _NOTE), _READ_AGAIN]),
            )
        ],
        class_name="stack",
    )
    return rx.fragment(
        watch(found, lambda _: set_view(_HELD, rx.cond(items, items, None))),
        kit.dialog(_NOTE, "Note on this reply", form),
    )
