"""What a coding agent has changed: a turn's row in the transcript, and the panel for the whole branch."""

from typing import Any, TypedDict

import reflex as rx

from inlay.core.changes import Changes, FileChange, NetChange, NotStored
from inlay.core.rows import Row
from inlay_ui.browser import call, hook, set_view, url_part, view
from inlay_ui.components import kit
from inlay_ui.components.coding import change_badge, diff_box
from inlay_ui.components.live import conversation

FILES_IN_A_ROW = 8
FILES_AT_ONCE = 200
FETCHED_LINES = 20_000
_BASE = f"/api/conversations/{url_part(conversation('id'))}"
# The files change only when a turn settles or another branch is shown.
_VERSION = f"{conversation('turn')} {conversation('status')} {conversation('tip_seq')}"


class Listing(TypedDict):
    value: Changes
    problem: str


def _counts(file: Any) -> rx.Component:
    return rx.el.span(
        rx.cond(file.added, rx.el.span(f"+{file.added}", class_name="added")),
        " ",
        rx.cond(file.removed, rx.el.span(f"\N{MINUS SIGN}{file.removed}", class_name="removed")),
        class_name="counts",
    )


def _name(file: Any) -> rx.Component:
    return rx.el.span(file.path, class_name="file-name")


@rx.memo
def changed_files(row: rx.vars.ObjectVar[Row], read_only: rx.Var[bool]) -> rx.Component:
    data: Any = row.data
    files = data["files"].to(list[FileChange])
    not_stored = data.get("not_stored", []).to(list[NotStored])
    return rx.el.div(
        kit.row(
            kit.icon("file-diff", 15),
            rx.el.span(f"Changed {kit.counted(files.length(), 'file')}", class_name="grow"),
            rx.cond(~read_only, kit.button("Review", on_click=set_view("changes_panel", True))),
        ),
        rx.foreach(files[:FILES_IN_A_ROW], lambda file: kit.row(_name(file), _counts(file))),
        rx.cond(
            files.length() > FILES_IN_A_ROW,
            kit.muted(f"and {files.length() - FILES_IN_A_ROW} more", extra_class="small"),
        ),
        rx.foreach(
            not_stored[:FILES_IN_A_ROW],
            lambda file: kit.row(_name(file), kit.badge(f"Not stored: {file.reason}", tone="warning")),
        ),
        class_name="changed",
        role="group",
        aria_label="Changed files",
        data_seq=row.seq,
    )


@rx.memo
def changed_file(file: rx.vars.ObjectVar[NetChange]) -> rx.Component:
    counts: Any = file
    shown = view("changed_file", "") == file.path
    drawable = ~file.binary & (counts.added + counts.removed <= FETCHED_LINES)
    query = f"path={url_part(file.path)}"
    patch = hook(
        "fetching.useFetched",
        dict[str, str],
        rx.cond(shown & drawable, f"{_BASE}/patch?{query}", ""),
        _VERSION,
    )
    hunks = call("changes.hunksOf", patch["value"]).to(str)
    fetched = rx.cond(
        patch["value"],
        rx.cond(hunks, diff_box(hunks=hunks, path=file.path), kit.muted("No line has changed.")),
        rx.cond(patch["problem"], kit.notice("circle-alert", patch["problem"], tone="danger"), kit.spinner()),
    )
    opener = kit.button(
        kit.icon("chevron-right", 14),
        _name(file),
        change_badge(file.change),
        _counts(file),
        class_name="button quiet opener",
        aria_expanded=shown,
        on_click=set_view("changed_file", rx.cond(shown, "", file.path)),
    )
    download = kit.plain_link(
        kit.icon("download"),
        to=f"{_BASE}/changes/file?{query}",
        download=True,
        class_name="button icon quiet",
        aria_label=f"Download {file.path}",
        title="Download",
    )
    undrawn = kit.muted(rx.cond(file.binary, "This is a binary file.", "This diff is too long to draw."))
    return rx.el.li(
        kit.row(opener, rx.cond(file.change != "deleted", download)),
        rx.cond(shown, rx.cond(drawable, fetched, undrawn)),
    )


@rx.memo
def changes_panel() -> rx.Component:
    listing = hook(
        "fetching.useFetched", Listing, f"{_BASE}/changes", f"{_VERSION} {view('changes_tries', 0)}"
    )
    files, not_stored, drawn = (
        listing.value.files,
        listing.value.not_stored,
        view("changed_files", FILES_AT_ONCE),
    )
    whole = kit.plain_link(
        kit.icon("download"), "Download patch", to=f"{_BASE}/patch", download=True, class_name="button"
    )
    changed = rx.fragment(
        kit.row(
            kit.muted(f"{kit.counted(files.length(), 'file')} on this branch", extra_class="grow"), whole
        ),
        rx.el.ul(rx.foreach(files[:drawn], lambda file: rx.fragment(changed_file(file=file), key=file.path))),
        rx.cond(
            files.length() > drawn,
            kit.button("Show more", on_click=set_view("changed_files", drawn + FILES_AT_ONCE)),
        ),
    )
    missing = rx.el.section(
        rx.el.h3("Not stored"),
        kit.muted("These are only in the agent's folder, and not in the patch.", extra_class="small"),
        rx.foreach(not_stored, lambda file: kit.row(_name(file), kit.badge(file.reason))),
        class_name="stack",
    )
    again = kit.button("Try again", on_click=set_view("changes_tries", view("changes_tries", 0) + 1))
    return rx.el.aside(
        kit.row(
            rx.el.h2("Changes", class_name="grow"),
            kit.icon_button("x", "Close changes", on_click=set_view("changes_panel", False)),
        ),
        rx.cond(
            listing.value,
            rx.fragment(
                rx.cond(
                    files, changed, kit.muted("No file has changed. A turn's changes appear when it ends.")
                ),
                rx.cond(not_stored, missing),
            ),
            rx.cond(
                listing.problem,
                kit.notice("circle-alert", listing.problem, again, tone="danger", role="alert"),
                kit.loading(""),
            ),
        ),
        class_name="details changes",
        aria_label="Changes",
    )


def changes_button() -> rx.Component:
    shown = view("changes_panel", False)
    return kit.icon_button(
        "file-diff", "Changes", aria_expanded=shown, on_click=set_view("changes_panel", ~shown)
    )
