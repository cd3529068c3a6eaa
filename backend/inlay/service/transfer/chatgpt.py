"""ChatGPT's export: a conversation is a tree in `mapping`, and `current_node` ends the branch on show."""

import re
from typing import Any

from pydantic import BaseModel

from inlay.core.transfer import Moment
from inlay.service.transfer.plain import text_of
from inlay.service.transfer.transcript import Dialogue, Transcript, branch, read_each

# Citations and widgets sit in the text between private-use characters.
_MARKER = re.compile("\ue200[^\ue200\ue201]*\ue201|[\ue203\ue204\ue206]")
_ENTITY = re.compile('\ue200entity\ue202\\["[^"]*", ?"([^"]*)"')
# Older replies cite with such a mark, and list its source by its offset in the text.
_OLD_CITATION = re.compile("【[^【】†]*†[^【】]*】")
_UNSHOWN = ("reasoning_recap", "user_editable_context", "model_editable_context")


class _Conversation(BaseModel):
    mapping: dict[str, Any]
    current_node: str | None = None
    conversation_id: str | None = None
    id: str | None = None
    title: str | None = None
    create_time: Moment | None = None
    update_time: Moment | None = None
    is_archived: bool | None = None
    is_starred: bool | None = None
    pinned_time: Moment | None = None


class _Author(BaseModel):
    role: str
    name: str | None = None


class _Thought(BaseModel):
    summary: str | None = None
    content: str | None = None


class _Content(BaseModel):
    content_type: str = "text"
    parts: list[Any] | None = None
    text: str | None = None
    result: str | None = None
    thoughts: list[_Thought] | str | None = None


class _Reference(BaseModel):
    matched_text: str | None = None
    alt: str | None = None


class _Source(BaseModel):
    url: str | None = None


class _Citation(BaseModel):
    start_ix: int | None = None
    metadata: _Source | None = None


class _Attachment(BaseModel):
    name: str | None = None


class _Metadata(BaseModel):
    is_visually_hidden_from_conversation: bool | None = None
    model_slug: str | None = None
    content_references: list[_Reference] | None = None
    citations: list[_Citation] | None = None
    attachments: list[_Attachment] | None = None


class _Message(BaseModel):
    author: _Author
    content: _Content
    create_time: Moment | None = None
    recipient: str | None = None
    metadata: _Metadata | None = None


def read(record: dict[str, Any], transcript: Transcript) -> None:
    conversation = _Conversation.model_validate(record)
    transcript.source_id = conversation.conversation_id or conversation.id or None
    transcript.describe(conversation.title, conversation.create_time, conversation.update_time)
    transcript.archived = bool(conversation.is_archived)
    transcript.pinned = bool(conversation.is_starred or conversation.pinned_time)
    dialogue = Dialogue(transcript)
    nodes = branch(conversation.mapping, conversation.current_node, "parent", dialogue)
    messages = ((name, node["message"]) for name, node in nodes if node.get("message"))
    read_each(messages, "Message", lambda each: _add(_Message.model_validate(each), dialogue))
    dialogue.finish()


def _add(message: _Message, dialogue: Dialogue) -> None:
    content, metadata, role = message.content, message.metadata or _Metadata(), message.author.role
    if metadata.is_visually_hidden_from_conversation or content.content_type in _UNSHOWN:
        return
    dialogue.at = message.create_time or dialogue.at
    text = text_of(content.parts or content.text or content.result)
    if role == "user":
        attached = [f"[attachment: {each.name}]" for each in metadata.attachments or [] if each.name]
        dialogue.say("user", "\n".join(filter(None, [text, *attached])))
    elif role == "tool":
        dialogue.result(message.author.name or "tool", text)
    elif role != "assistant":
        return
    elif isinstance(content.thoughts, str):
        dialogue.say("reasoning", content.thoughts)
    elif content.thoughts:
        parts = [part for thought in content.thoughts for part in (thought.summary, thought.content) if part]
        dialogue.say("reasoning", "\n\n".join(parts))
    elif message.recipient and message.recipient != "all":
        dialogue.finish()  # Results carry no id, so an earlier call must not take this one's.
        dialogue.call(message.recipient, text)
    else:
        dialogue.say("assistant", _without_markers(text, metadata), model=metadata.model_slug)


def _without_markers(text: str, metadata: _Metadata) -> str:
    """Put the Markdown that the export offers for a marker in its place."""
    offered = {each.matched_text: each.alt for each in metadata.content_references or []}

    def replacement(marker: re.Match[str]) -> str:
        entity = _ENTITY.match(marker[0])
        return offered.get(marker[0]) or (entity[1] if entity else "")

    if metadata.citations:
        urls = {each.start_ix: each.metadata and each.metadata.url for each in metadata.citations}
        text = _OLD_CITATION.sub(
            lambda mark: f" ([source](<{url}>))" if (url := urls.get(mark.start())) else mark[0], text
        )
    return _MARKER.sub(replacement, text)
