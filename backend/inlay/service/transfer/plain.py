"""Lists of {role, content}, as the Chat Completions API takes them."""

from collections.abc import Iterable
from typing import Any

from pydantic import BaseModel

from inlay.core.errors import Invalid
from inlay.core.transfer import Moment, PlainMessage
from inlay.service.transfer.transcript import Dialogue, Transcript, listed, read_each

ROLES = {
    "user": "user",
    "human": "user",
    "assistant": "assistant",
    "ai": "assistant",
    "system": "system",
    "developer": "system",
    "tool": "tool",
    "function": "tool",
}


class _Header(BaseModel):
    id: str | int | None = None
    title: str | None = None
    created_at: Moment | None = None
    updated_at: Moment | None = None


def read(record: dict[str, Any], transcript: Transcript) -> None:
    header = _Header.model_validate(record)
    transcript.source_id = None if header.id in (None, "") else str(header.id)
    transcript.describe(header.title, header.created_at, header.updated_at)
    add_messages(listed(record["messages"], "messages"), transcript)


def add_messages(messages: Iterable[Any], transcript: Transcript) -> None:
    dialogue = Dialogue(transcript)
    read_each(
        enumerate(messages, 1), "Message", lambda each: _add(PlainMessage.model_validate(each), dialogue)
    )
    dialogue.finish()


def _add(message: PlainMessage, dialogue: Dialogue) -> None:
    if not message.tool_calls and "content" not in message.model_fields_set:
        raise Invalid("content: Field required")
    text = text_of(message.content)
    dialogue.at = message.created_at or dialogue.at
    match ROLES.get(message.role.strip().lower()):
        case "user":
            dialogue.keep("user", text)
        case "assistant":
            if text or not message.tool_calls:
                dialogue.keep("assistant", text)
            for call in message.tool_calls or []:
                dialogue.call(call.function.name, call.function.arguments, call.id)
        case "system":
            # Shown but not obeyed: the system message is for the agent's author to set.
            dialogue.keep("notice", text, code="imported_system")
        case "tool":
            dialogue.result(message.name or "tool", text, message.tool_call_id)
        case _:
            raise Invalid(f"role: {message.role[:40]!r} is none of user, assistant, system and tool.")


def text_of(content: Any, between: str = "\n") -> str:
    """The text of a string or a list of parts. A part with no text leaves its type in brackets."""
    if content is None or isinstance(content, str):
        return content or ""
    if not isinstance(content, list):
        raise Invalid("content: give a string or a list of parts.")
    return between.join(text for part in content if (text := _part_text(part)))


def _part_text(part: Any) -> str:
    if not isinstance(part, dict):
        return text_of(part)
    if isinstance(text := part.get("text", part.get("refusal")), str):
        return text
    kind = str(part.get("type") or part.get("content_type"))
    return f"[{next((medium for medium in ('image', 'audio', 'video') if medium in kind), 'attachment')}]"
