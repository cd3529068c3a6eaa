"""A reply's events as the protocol's chunks. It does no I/O."""

from collections.abc import Collection, Iterable, Iterator
from typing import Any, assert_never

from pydantic_core import from_json

from inlay.api.compat.turn_events import (
    CallBegan,
    CallEnded,
    CutOff,
    Ended,
    Noted,
    TextAdded,
    TextBegan,
    TextEnded,
    TurnEvent,
    TurnReader,
    Waiting,
)
from inlay.core.attachments import Attachment
from inlay.core.calls import UNANSWERED, OpenCall
from inlay.core.rows import Row, ToolResultData, TurnEnd

Chunk = dict[str, Any]
FILES_PATH = "/api/files/"
REPEAT_WARNING = "This may repeat something that has already been done."
CUT_OFF = "The server was interrupted, and the reply is being written anew. Resume the stream to get it."
_PART = {"assistant": "text", "reasoning": "reasoning"}
_FINISH_REASONS = {"limit": "length", "blocked": "content-filter"}


def approval_id(call: OpenCall) -> str:
    """An approval that was given before the warning does not answer the question that has it."""
    return f"{call.call_id}-repeat" if call.repeat else call.call_id


def file_part(file: Attachment) -> Chunk:
    return {"type": "file", "url": FILES_PATH + file.id, "mediaType": file.media_type, "filename": file.name}


def error_chunk(text: str) -> Chunk:
    return {"type": "error", "errorText": text}


def stored_events(rows: Iterable[Row], waiting: list[OpenCall]) -> list[TurnEvent]:
    reader = TurnReader()
    for row in rows:
        reader.add_row(row)
    reader.add_waiting(waiting)
    # What is left of a crash here is the last that was said.
    return [TextEnded(each.row) if isinstance(each, CutOff) else each for each in reader.take()]


class Translator:
    """Every call is told as `providerExecuted`, until it waits for the page and again once it has a result.

    So `onToolCall` runs only when an output is wanted, and nothing that has been answered is sent again.
    """

    def __init__(self, open_calls: Collection[str] = (), asked: Collection[str] = ()) -> None:
        """To go on with a message: its calls that have no result, and those that it still waits for."""
        self.is_over = False
        self._open_calls = set(open_calls)
        self._asked = asked
        self._in_step = self._step_has_calls = bool(open_calls)

    def chunks(self, events: Iterable[TurnEvent]) -> Iterator[Chunk]:
        for event in events:
            match event:
                case TextAdded():
                    yield {"type": f"{_PART[event.kind]}-delta", "id": str(event.seq), "delta": event.text}
                case TextBegan(seq, kind, path):
                    yield from self._step()
                    inside = {"providerMetadata": {"inlay": {"subagent": path}}} if path else {}
                    yield {"type": f"{_PART[kind]}-start", "id": str(seq), **inside}
                case TextEnded(row):
                    yield {"type": f"{_PART[row.kind]}-end", "id": str(row.seq)}
                    yield from _sources(row)
                case CallBegan(call):
                    yield from self._step()
                    self._open_calls.add(call.call_id)
                    self._step_has_calls = True
                    yield _input(call.call_id, call.name, call.arguments, by_server=True)
                case CallEnded(row, result):
                    self._open_calls.discard(result.call_id)
                    yield _output(row.text, result)
                    yield from map(file_part, result.attachments)
                case Noted(row):
                    if row.kind == "notice":
                        yield _notice(row.data["code"], row.text)
                case Waiting(calls):
                    yield from (_question(call) for call in calls if call.call_id not in self._asked)
                    yield from self._end({"type": "finish", "finishReason": "tool-calls"})
                case Ended(end):
                    yield {"type": "message-metadata", "messageMetadata": _metadata(end)}
                    yield from self._end(_last_chunk(end))
                case CutOff():
                    yield from self._end(error_chunk(CUT_OFF))
                    return
                case _:
                    assert_never(event)

    def _step(self) -> Iterator[Chunk]:
        """The client looks for a call in the current step alone, so a step lasts until all have results."""
        if self._step_has_calls and not self._open_calls:
            self._in_step = self._step_has_calls = False
            yield {"type": "finish-step"}
        if not self._in_step:
            self._in_step = True
            yield {"type": "start-step"}

    def _end(self, last: Chunk) -> Iterator[Chunk]:
        self.is_over = True
        if self._in_step and last["type"] == "finish":
            yield {"type": "finish-step"}
        yield last


def _input(call_id: str, name: str, arguments: dict[str, Any], *, by_server: bool) -> Chunk:
    call = {"toolCallId": call_id, "toolName": name, "input": arguments, "providerExecuted": by_server}
    return {"type": "tool-input-available", **call}


def _notice(code: str, text: str) -> Chunk:
    return {"type": "data-notice", "data": {"code": code, "text": text}}


def _question(call: OpenCall) -> Chunk:
    if call.state == "approval" and call.approvers:
        return _notice("awaiting_approver", f"{call.name} is waiting for someone else's approval.")
    if call.state == "output":
        return _input(call.call_id, call.name, call.arguments, by_server=False)
    warning = {"reason": REPEAT_WARNING, "approvalDescriptor": {"repeat": True}} if call.repeat else {}
    return {
        "type": "tool-approval-request",
        "toolCallId": call.call_id,
        "approvalId": approval_id(call),
        **warning,
    }


def _output(text: str, result: ToolResultData) -> Chunk:
    if result.status == "denied":
        return {"type": "tool-output-denied", "toolCallId": result.call_id}
    call = {"toolCallId": result.call_id, "providerExecuted": True}
    if result.status == "ok":
        return {"type": "tool-output-available", **call, "output": _value(text) if result.is_json else text}
    return {
        "type": "tool-output-error",
        **call,
        "errorText": text or UNANSWERED.get(result.status, "It failed."),
    }


def _value(text: str) -> Any:
    try:
        return from_json(text, allow_inf_nan=False)
    except ValueError:  # An imported row may claim anything.
        return text


def _sources(row: Row) -> Iterator[Chunk]:
    for index, citation in enumerate(row.data.get("citations", ())):
        source = {"sourceId": f"{row.seq}-{index}", "providerMetadata": {"inlay": citation}}
        if isinstance(name := citation.get("document"), str):
            title = f"{name}, page {citation['page']}" if citation.get("page") else name
            yield {
                "type": "source-document",
                **source,
                "mediaType": "text/plain",
                "title": title,
                "filename": name,
            }
        elif isinstance(url := citation.get("url"), str) and url.lower().startswith(("http://", "https://")):
            yield {"type": "source-url", **source, "url": url, "title": str(citation.get("title") or url)}


def _metadata(end: TurnEnd) -> Chunk:
    told = end.model_dump(include={"status", "outcome", "code", "detail", "usage", "unseen"})
    return {name: value for name, value in told.items() if value}


def _last_chunk(end: TurnEnd) -> Chunk:
    if end.type == "error":
        return error_chunk(end.detail or "The reply failed.")
    if end.type == "cancelled":
        return {"type": "abort"}
    return {"type": "finish", "finishReason": _FINISH_REASONS.get(end.outcome or "", "stop")}
