"""The import dialog. The file goes from the browser to the API as it is (assets/js/upload.js)."""

from typing import Any, TypedDict

import reflex as rx

from inlay.core.errors import Problem
from inlay.core.transfer import ImportReport
from inlay_ui.browser import action, call, callback, set_view, url_part, view
from inlay_ui.components import kit
from inlay_ui.components.prompts import labelled
from inlay_ui.state.agents import DEFAULT_AGENT, Agents

DIALOG = "import"
open_dialog = [action("upload.forgetFinished"), kit.open_dialog(DIALOG)]


class Upload(TypedDict):
    name: str
    sent: float
    report: ImportReport
    problem: Problem
    finished: bool


def _progress(upload: Any) -> rx.Component:
    report = upload.report
    return kit.stack(
        kit.muted(
            rx.cond(report, f"Importing {upload.name}: {report.imported} so far", f"Uploading {upload.name}")
        ),
        rx.el.progress(value=rx.cond(report, report.fraction, upload.sent), max=1, aria_label="Progress"),
    )


def _outcome(report: Any) -> rx.Component:
    def failure(each: Any) -> rx.Component:
        return rx.el.li(rx.el.strong(each["title"] | f"Conversation {each.position}"), ": ", each.detail)

    summary = rx.fragment(
        f"Imported {kit.counted(report.imported, 'conversation')} ",
        f"with {kit.counted(report.messages, 'message')}.",
        rx.cond(report.skipped, f" Skipped {report.skipped:,} that were empty or already here.", ""),
        rx.cond(report.failed, f" {kit.counted(report.failed, 'conversation')} could not be read.", ""),
        rx.cond(
            report.incomplete,
            f" Parts of {kit.counted(report.incomplete, 'conversation')} were left out.",
            "",
        ),
    )
    return kit.stack(
        rx.cond(
            report.failed | report.error | report.incomplete,
            kit.notice("triangle-alert", summary, tone="warning"),
            kit.notice("circle-check", summary, tone="accent"),
        ),
        rx.cond(report.error, kit.notice("circle-alert", report.error, tone="danger")),
        rx.cond(
            report.failed | report.incomplete,
            rx.el.ul(
                rx.foreach(report.failures, failure),
                rx.foreach(report.omissions, failure),
                class_name="failures",
                tab_index=0,
            ),
        ),
    )


@rx.memo
def import_dialog() -> rx.Component:
    upload = view("upload", None, Upload)
    busy = upload & ~upload.finished
    agent = view("import_agent", "") | Agents.import_targets[0] | DEFAULT_AGENT
    url = f"/api/imports?progress=true&agent={url_part(agent)}"
    targets = rx.foreach(Agents.import_targets, lambda each: rx.el.option(Agents.titles[each], value=each))
    target = kit.select(
        "Carry on with", targets, value=agent, on_change=lambda chosen: set_view("import_agent", chosen)
    )
    ended = rx.cond(
        upload.problem,
        kit.notice("circle-alert", upload.problem.detail, tone="danger"),
        _outcome(upload.report),
    )
    return kit.dialog(
        DIALOG,
        "Import conversations",
        kit.muted(
            "Choose an export from ChatGPT, Claude.ai, LibreChat, Open WebUI or Inlay, or a list of messages."
        ),
        labelled("Carry on with", target),
        rx.el.input(
            type="file",
            aria_label="File to import",
            disabled=busy.bool(),
            custom_attrs={"onChange": callback(lambda event: call("upload.upload", event, url))},
        ),
        rx.el.div(rx.cond(upload, rx.cond(busy, _progress(upload), ended)), role="status"),
    )
