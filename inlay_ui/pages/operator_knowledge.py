"""`/operator/knowledge?collection=NAME`: uploading documents, and seeing what was read and is found."""

from typing import Any, TypedDict

import reflex as rx

from inlay_ui.browser import call, callback, query_param, set_view, view
from inlay_ui.components import kit
from inlay_ui.components.actions import act
from inlay_ui.components.console import console_page, polling
from inlay_ui.components.prompts import ask, confirmation, labelled
from inlay_ui.components.sources import passage
from inlay_ui.components.tables import Column, section, show_more, table
from inlay_ui.state.console.knowledge import Knowledge

_PATH = "/operator/knowledge"
_LISTED = 50


class Upload(TypedDict):
    collection: str
    done: int
    total: int
    problems: list[str]


def _standing(collection: Any) -> rx.Component:
    return kit.row(
        rx.cond(
            collection.unembedded,
            kit.badge(f"{collection.unembedded:,} by words alone"),
            kit.badge("Ready", tone="accent"),
        ),
        rx.cond(collection.problems, kit.badge(f"{collection.problems:,} not read in full", tone="warning")),
        extra_class="wrap",
    )


@rx.memo
def collection_list() -> rx.Component:
    collections = table(
        "Collections",
        Knowledge.collections,
        Column("Name", lambda each: kit.link(each.name, to=f"{_PATH}?collection={each.name}"), "lead"),
        Column("Documents", lambda each: f"{each.documents:,}", "figure"),
        Column("Passages", lambda each: f"{each.passages:,}", "figure"),
        Column("Status", _standing),
        Column(
            "Actions",
            lambda each: kit.button("Remove", look="compact", on_click=ask("remove-collection", each.name)),
            "buttons",
        ),
        key="name",
        empty="None yet. Upload documents, or run: inlay knowledge sync NAME FOLDER",
    )
    upload = kit.button(
        "Upload documents", look="primary", on_click=ask("upload-documents", Knowledge.chosen)
    )
    notice = rx.cond(Knowledge.notice, kit.notice("triangle-alert", Knowledge.notice, tone="warning"))
    about = "An agent answers from the collections that its nodes name under knowledge."
    return section("Collections", notice, collections, beside=upload, about=about)


@rx.memo
def document_list() -> rx.Component:
    show = kit.open_dialog("passages")

    def actions(each: Any) -> rx.Component:
        return kit.row(
            rx.cond(
                each.passages,
                kit.button("Read", look="compact", on_click=act(Knowledge.inspect(each.path), "Read", show)),
            ),
            kit.button("Remove", look="compact", on_click=ask("remove-document", each.path)),
        )

    documents = table(
        "Documents",
        Knowledge.documents,
        Column("Path", lambda each: rx.el.span(each.path, class_name="document-path"), "lead"),
        Column("Passages", lambda each: f"{each.passages:,}", "figure"),
        Column("Problem", lambda each: each.problem, "wide"),
        Column("Actions", actions, "buttons"),
        key="path",
        empty="There are none.",
    )
    search = rx.el.form(
        kit.select(
            "Listed",
            {"false": "All documents", "true": "With a problem"},
            value=view("document_problems", "false"),
            on_change=lambda value: set_view("document_problems", value),
        ),
        rx.el.input(
            name="q", required=True, placeholder="Try a question", aria_label="Question", class_name="field"
        ),
        kit.button("Search", type="submit"),
        on_submit=lambda form: act(Knowledge.search(form), "Search", show),
        class_name="row controls",
    )
    more = show_more("documents_listed", _LISTED, Knowledge.has_more)
    return rx.fragment(rx.cond(Knowledge.chosen, section(Knowledge.chosen, documents, more, beside=search)))


@rx.memo
def upload_dialog() -> rx.Component:
    name, upload = view("upload-documents", ""), view("documents_upload", None, Upload)
    busy = upload & (upload.done < upload.total)
    added = f"Added {upload.done - upload.problems.length()} of {upload.total} to {upload.collection}."
    progress = kit.stack(
        kit.muted(added),
        rx.cond(busy, rx.el.progress(value=upload.done, max=upload.total, aria_label="Progress")),
        rx.cond(
            upload.problems,
            rx.el.ul(rx.foreach(upload.problems, rx.el.li), class_name="failures", tab_index=0),
        ),
    )
    return kit.dialog(
        "upload-documents",
        "Upload documents",
        kit.muted("A new name makes a collection. A file replaces the document of the same name."),
        labelled(
            "Collection",
            rx.el.input(
                max_length=64,
                class_name="field",
                custom_attrs={
                    "value": name,
                    "onChange": callback(
                        lambda event: call("view.setView", "upload-documents", event["target"]["value"]),
                        dict[str, dict[str, str]],
                    ),
                },
            ),
        ),
        rx.el.input(
            type="file",
            multiple=True,
            aria_label="Files",
            disabled=(busy | ~name).bool(),
            custom_attrs={"onChange": callback(lambda event: call("documents.uploadDocuments", event, name))},
        ),
        rx.el.div(rx.cond(upload, progress), role="status"),
    )


@rx.memo
def knowledge_dialogs() -> rx.Component:
    collection, path = view("remove-collection", ""), view("remove-document", "")
    return rx.fragment(
        kit.dialog(
            "passages",
            "Passages",
            rx.cond(Knowledge.about_excerpts, kit.muted(Knowledge.about_excerpts)),
            rx.el.div(
                rx.foreach(Knowledge.excerpts, lambda each: passage(each)), class_name="passages", tab_index=0
            ),
            class_name="reading",
        ),
        confirmation(
            "remove-collection",
            "Remove this collection?",
            rx.el.strong(collection),
            " and its documents are erased, and agents that name it fail. Conversations keep their passages.",
            label="Remove collection",
            event=Knowledge.remove(collection),
        ),
        confirmation(
            "remove-document",
            "Remove this document?",
            rx.el.strong(path, class_name="document-path"),
            " is erased. A sync brings it back if it is still in the folder.",
            label="Remove document",
            event=Knowledge.remove_document(path),
        ),
    )


@rx.page(_PATH, title="Knowledge · Operator · Inlay")
def knowledge_page() -> rx.Component:
    asked = {
        "collection": query_param("collection"),
        "limit": view("documents_listed", _LISTED),
        "problems": view("document_problems", "false"),
    }
    parts = collection_list(), document_list(), upload_dialog(), knowledge_dialogs()
    return console_page("Knowledge", Knowledge, polling(Knowledge, 2000, **asked), *parts)
