"""Open WebUI's export: each chat is a tree in `history.messages`, and `currentId` ends the branch on show."""

import html
import re
from typing import Any

from pydantic import BaseModel

from inlay.core.text import as_text
from inlay.core.transfer import Moment
from inlay.service.transfer.plain import text_of
from inlay.service.transfer.transcript import Dialogue, Transcript, branch, listed, read_each

# Before replies had `output`, their reasoning and tool calls were written into the text as such blocks.
_BLOCK = re.compile(
    r'<details type="(reasoning|tool_calls|code_interpreter)"([^<>]*)>((?:(?!<details ).)*?)</details>\n*',
    re.S,
)
_ATTRIBUTE = re.compile(r' (name|arguments|result|output)="([^"]*)"')
_FENCE = re.compile(r"\A```.*\n|\n```\Z")


class _History(BaseModel):
    messages: dict[str, Any] = {}
    currentId: str | None = None


class _Chat(BaseModel):
    title: str | None = None
    timestamp: Moment | None = None
    history: _History | None = None


class _Entry(BaseModel):
    id: str | None = None
    title: str | None = None
    chat: _Chat
    created_at: Moment | None = None
    updated_at: Moment | None = None
    pinned: bool | None = None
    archived: bool | None = None


class _Item(BaseModel):
    type: str | None = None
    content: Any = None
    summary: Any = None
    call_id: str | None = None
    name: str | None = None
    arguments: Any = None
    output: Any = None
    code: str | None = None


class _File(BaseModel):
    type: str | None = None
    name: str | None = None


class _Message(BaseModel):
    role: str
    content: Any = None
    output: list[_Item] | None = None
    files: list[_File] | None = None
    error: Any = None
    model: str | None = None
    timestamp: Moment | None = None


def read(record: dict[str, Any], transcript: Transcript) -> None:
    record = record if "chat" in record else {**record, "chat": record}  # The older form has no envelope.
    entry = _Entry.model_validate(record)
    chat = entry.chat
    transcript.source_id = entry.id or None
    transcript.describe(entry.title or chat.title, entry.created_at or chat.timestamp, entry.updated_at)
    transcript.archived, transcript.pinned = bool(entry.archived), bool(entry.pinned)
    dialogue = Dialogue(transcript)
    if chat.history and chat.history.messages:
        # A late status update can leave an entry with no role, which Open WebUI passes over too.
        nodes = {name: node for name, node in chat.history.messages.items() if not _is_stray(node)}
        messages = branch(nodes, chat.history.currentId, "parentId", dialogue)
    else:
        messages = enumerate(listed(record["chat"].get("messages") or [], "messages"), 1)
    read_each(messages, "Message", lambda each: _add(_Message.model_validate(each), dialogue))
    dialogue.finish()


def _is_stray(node: Any) -> bool:
    return isinstance(node, dict) and not (node.get("role") or node.get("parentId"))


def _add(message: _Message, dialogue: Dialogue) -> None:
    dialogue.at = message.timestamp or dialogue.at
    text = text_of(message.content)
    if message.role == "user":
        attached = [f"[attachment: {each.name or each.type}]" for each in message.files or []]
        dialogue.say("user", "\n".join(filter(None, [text, *attached])))
    elif message.role != "assistant":
        dialogue.say("notice", text, code="imported_system")
    elif message.output:
        for item in message.output:
            _add_item(item, message.model, dialogue)
        if all(item.type != "message" for item in message.output):
            dialogue.say("assistant", _BLOCK.sub("", text), model=message.model)
    else:
        _add_text(text, message.model, dialogue)
    if isinstance(message.error, dict):
        dialogue.say("notice", as_text(message.error.get("content") or ""), code="imported_error")


def _add_item(item: _Item, model: str | None, dialogue: Dialogue) -> None:
    match item.type:
        case "message":
            dialogue.say("assistant", text_of(item.content, ""), model=model)
        case "reasoning":
            dialogue.say("reasoning", text_of(item.summary or item.content, ""))
        case "function_call":
            dialogue.call(item.name or "tool", item.arguments, item.call_id)
        case "function_call_output":
            dialogue.result("tool", text_of(item.output, ""), item.call_id)
        case "open_webui:code_interpreter":
            _add_code(item.code or "", as_text(item.output or ""), dialogue)


def _add_code(code: str, output: str, dialogue: Dialogue) -> None:
    dialogue.call("code_interpreter", {"code": code})
    dialogue.result("code_interpreter", output)


def _add_text(text: str, model: str | None, dialogue: Dialogue) -> None:
    start = 0
    for block in _BLOCK.finditer(text):
        dialogue.say("assistant", text[start : block.start()], model=model)
        start = block.end()
        body = html.unescape(block[3].split("</summary>", 1)[-1].strip())
        call = {name: html.unescape(value) for name, value in _ATTRIBUTE.findall(block[2])}
        if block[1] == "reasoning":
            dialogue.say("reasoning", re.sub(r"(?m)^> ?", "", body))
        elif block[1] == "code_interpreter":
            _add_code(_FENCE.sub("", body), call.get("output", ""), dialogue)
        else:
            dialogue.call(call.get("name", "tool"), call.get("arguments"))
            dialogue.result("tool", call.get("result", body))
    dialogue.say("assistant", text[start:], model=model)
