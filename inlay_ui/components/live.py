"""The open conversation as the rows hook holds it in the browser (assets/js/transcript.js)."""

from collections.abc import Callable
from typing import Any, TypedDict

import reflex as rx

from inlay.core.conversations import BranchPoint, State
from inlay.core.errors import Problem
from inlay.core.rows import Row
from inlay_ui.browser import MODULES, callback, exported, hook, one_of


class Page(TypedDict):
    number: int
    rows: list[Row]


class Held(TypedDict):
    pages: list[Page]
    calls: dict[str, Row]
    """Tool calls and results, by "KIND CALL_ID"."""
    newest: dict[str, Row]
    """The last row of each kind in each turn, by "KIND TURN"."""
    branches: list[BranchPoint]
    viewing: bool
    """The rows are of a branch other than the shown one."""
    state: State
    has_earlier: bool
    has_later: bool
    paging: bool
    dropped: bool
    deleted: bool
    problem: Problem


def held(pick: Callable[[Any], Any]) -> Any:
    """A part of what is held. The component that uses it is drawn again only when that part changes."""
    kind = pick(rx.Var("each").to(Held))._var_type
    return hook("sight.useWhileNear", kind, exported("transcript.useTranscript"), callback(pick, Held))


def conversation(field: str) -> Any:
    """A field of the open Conversation; undefined until it has loaded."""
    return held(lambda now: now.state.conversation[field])


unsettled = one_of(conversation("status"), "running", "awaiting_tool")
"""Whether a turn is running or waits for an answer."""
in_console = hook("view.usePath", str).startswith("/operator/")
"""Whether it is read as an operator."""


class Follow(rx.Component):
    library = f"{MODULES}/transcript.js"
    tag = "Follow"
    base: rx.Var[str]
    at: rx.Var[str]


class RowsPage(rx.Component):
    """What is `held` inside it is kept up to date only while it is near the screen."""

    library = f"{MODULES}/sight.js"
    tag = "RowsPage"


class Markdown(rx.Component):
    library = f"{MODULES}/markdown.js"
    tag = "Markdown"
    text: rx.Var[str]
    open: rx.Var[bool]
    citations: rx.Var[Any]
    """The sources that `[1]` stands for: each has a `number`, and a `url` and a `title` or a `document`."""
