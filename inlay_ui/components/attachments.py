"""Files: attaching them to a draft (assets/js/attachments.js), and drawing those that rows name."""

from typing import Any

import reflex as rx

from inlay.core.attachments import MOST_ATTACHMENTS, Attachment
from inlay_ui.browser import action, call, callback, exported, hook, route_param, url_part
from inlay_ui.components import kit
from inlay_ui.components.drafts import DraftFile, draft

_RULES = {"most": MOST_ATTACHMENTS, "tooMany": f"A message takes at most {MOST_ATTACHMENTS} files."}
_LOST = "The upload did not finish. Attach the file again."
_TOO_LARGE = "The file is larger than this server takes."


def is_uploading(scope: Any) -> Any:
    return hook("attachments.useUploading", bool, draft(scope).files)


def _about(file: Any) -> Any:
    size = file.size
    amount = rx.cond(size < 1_000_000, f"{(size + 999) // 1000} kB", f"{round(size / 100_000) / 10} MB")
    unread = file.text.scanned_pages
    return rx.cond(unread, f"{amount} · scanned pages not read: {unread}", amount)


def _named(file: Any, detail: rx.Component) -> rx.Component:
    return rx.el.div(rx.el.bdi(file.name, class_name="clip"), detail)


@rx.memo
def draft_file(scope: rx.Var[str], file: rx.vars.ObjectVar[DraftFile]) -> rx.Component:
    entry: Any = file
    sent = hook("attachments.useSent", float, entry.key)
    ready: Any = file.to(Attachment)
    problem = entry.problem | rx.cond(entry.status == 413, _TOO_LARGE, _LOST)
    arrived = rx.fragment(
        rx.cond(
            ready.image, rx.el.img(src=f"/api/files/{ready.image.id}", alt=""), kit.icon("file-text", 20)
        ),
        _named(entry, kit.muted(_about(ready))),
    )
    under_way = rx.fragment(
        kit.spinner(),
        _named(entry, kit.muted(rx.cond(sent < 1, f"Uploading, {round(sent * 100)}%", "Reading…"))),
        rx.el.progress(value=sent, aria_label=f"Uploading {entry.name}"),
    )
    alert = rx.el.span(
        problem, class_name="muted", role="alert", custom_attrs={"ref": exported("attachments.showRefusal")}
    )
    failed = rx.fragment(kit.icon("circle-alert", 20), _named(entry, alert))
    return rx.el.li(
        rx.cond(entry.id, arrived, rx.cond(sent >= 0, under_way, failed)),
        kit.icon_button("x", f"Remove {entry.name}", on_click=action("attachments.removeFile", scope, entry)),
        class_name="file",
    )


def file_list(scope: Any) -> rx.Component:
    files = draft(scope).files
    listed = rx.foreach(files, lambda each: rx.fragment(draft_file(scope=scope, file=each), key=each.key))
    return rx.cond(files, rx.el.ul(listed, class_name="attachments", aria_label="Files to send"))


@rx.memo
def draft_files(scope: rx.Var[str]) -> rx.Component:
    """The composer's, which also takes what is pasted or dropped."""
    return rx.fragment(
        file_list(scope),
        rx.cond(
            hook("attachments.useDropAndPaste", bool, scope, _RULES),
            rx.el.div(kit.icon("paperclip", 20), "Drop files to attach them", class_name="drop-here"),
        ),
    )


def attach_button(scope: Any) -> rx.Component:
    chosen = callback(lambda event: call("attachments.attachChosen", event, scope, _RULES))
    return rx.fragment(
        kit.icon_button(
            "paperclip", "Attach files", custom_attrs={"onClick": exported("attachments.chooseFiles")}
        ),
        rx.el.input(type="file", multiple=True, hidden=True, custom_attrs={"onChange": chosen}),
    )


def _picture(file: Any, base: Any, name: Any) -> rx.Component:
    def image(alt: Any) -> rx.Component:
        return rx.el.img(src=f"{base}/{file.image.id}", alt=alt, loading="lazy", decoding="async")

    heading = kit.row(
        rx.el.bdi(file.name, class_name="clip grow"),
        kit.plain_link("Download", to=f"{base}/{file.id}", download=True, class_name="button quiet"),
        kit.icon_button("x", "Close", custom_attrs=kit.opens(name)),
    )
    return rx.fragment(
        rx.el.button(
            image(file.name),
            type="button",
            class_name="picture",
            style={"--width": file.image.width, "--height": file.image.height},
            custom_attrs=kit.opens(name),
        ),
        rx.el.div(heading, image(""), id=name, class_name="enlarged", custom_attrs={"popover": "auto"}),
    )


@rx.memo
def row_files(seq: rx.Var[int], files: rx.Var[list[Attachment]]) -> rx.Component:
    is_shared = hook("view.usePath", str).startswith("/s/")
    base = rx.cond(is_shared, f"/api/shares/{url_part(route_param('id'))}/files/{seq}", "/api/files")

    def drawn(file: Any, index: Any) -> rx.Component:
        link = kit.plain_link(
            kit.icon("file-text", 20),
            _named(file, kit.muted(_about(file))),
            to=f"{base}/{file.id}",
            download=True,
            class_name="file",
        )
        return rx.el.li(rx.cond(file.image, _picture(file, base, f"image-{seq}-{index}"), link))

    return rx.el.ul(rx.foreach(files, drawn), class_name="attachments", aria_label="Attachments")


def of_row(row: Any) -> rx.Component:
    """A shared row has no `data`, and lists them by itself."""
    files = (row.data["attachments"] | row.to(dict[str, Any])["attachments"]).to(list[Attachment])
    return rx.cond(files, row_files(seq=row.seq, files=files))
