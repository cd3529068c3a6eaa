"""A conversation's rows as messages, in an order that every provider takes.

The strictest want the user first and last, users and replies by turns, every call answered, and a reply
after a tool's result. Stops, failures, graphs and imports all leave logs that break those rules.
"""

import hashlib
import re
from collections.abc import Sequence
from typing import Any

from inlay.core.calls import UNANSWERED
from inlay.core.messages import Message, Part, Reasoning, Role, Text, ToolCall, ToolResult
from inlay.core.text import byte_length, json_text
from inlay.models.attached import attach, label
from inlay.models.protocol import Identity
from inlay.store.log.model_rows import HistoryRow

MESSAGE_BYTES = 12
FILLERS: dict[tuple[Role | None, Role | None], tuple[Role, str]] = {
    (None, "assistant"): ("user", "[The conversation begins.]"),
    ("assistant", "assistant"): ("user", "[Continue, as your instructions say.]"),
    ("user", "user"): ("assistant", "I'm listening."),
    ("tool", "user"): ("assistant", "I was interrupted here."),
}
"""What goes between two roles that may not follow each other."""
RETURNED_IMAGES = "[The images that the tools returned, in order. Go on with your task.]"
_PLAIN_ID = re.compile(r"[A-Za-z0-9]{9}")
_TAGGED_REASONING = re.compile(r"<think>.*?</think>\s*", re.DOTALL)


def model_name_of(tool: str) -> str:
    """Providers allow only letters, digits, _ and - in a tool's name, and 64 of them."""
    return re.sub(r"[^A-Za-z0-9_-]", "_", tool.replace(".", "__"))[:64] or "_"


def with_files(text: str, files: dict[str, str]) -> str:
    return "\n\n".join([text, *(f"File {json_text(name)}:\n{content}" for name, content in files.items())])


def text_message(role: Role, text: str, seq: int = 0) -> Message:
    return Message(role, [Text(text)], seq, byte_length(text) + MESSAGE_BYTES)


def messages_of(
    rows: Sequence[HistoryRow], model: Identity, call_ids: set[str] | None = None
) -> list[Message]:
    """What was said, each call with one result. `in_turns` makes a request of it.

    `call_ids` are those that earlier messages have used. These rows' are added.
    """
    messages: list[Message] = []
    results: dict[str, tuple[Message, ToolResult]] = {}
    call_ids = set() if call_ids is None else call_ids
    author = None
    for index, (seq, kind, state, text, data) in enumerate(rows):
        if kind == "assistant":
            if text.startswith("<think>"):  # As an import may bring it.
                text = _TAGGED_REASONING.sub("", text, count=1)
            if text.isspace() or not text:
                continue
            # A cut-off reply matters only if the user answered it. One lost to a crash was written anew.
            if state != "done":
                answered = index + 1 < len(rows) and rows[index + 1].kind == "user"
                if not answered or (data and data.get("cause") == "crash"):
                    continue
            messages.append(reply := text_message("assistant", text, seq))
            author = data and data.get("model")
            if data and data.get("extra") and model.wrote(data.get("origin"), author):
                _add(reply, Reasoning(data["extra"]), json_text(data["extra"]))
        elif kind == "tool_call":
            if data and data.get("by") == "model" and "call_id" in data:
                reply_seq = data.get("reply_seq") or seq
                if not messages or messages[-1].seq != reply_seq or messages[-1].role == "user":
                    messages.append(Message("assistant", [], reply_seq, MESSAGE_BYTES))
                    author = None
                if messages[-1].role == "assistant":
                    messages.append(Message("tool", [], reply_seq))
                own = model.wrote(data.get("origin"), author)
                result = _add_call(messages[-2], messages[-1], data, call_ids, own=own)
                results[data["call_id"]] = messages[-1], result
        elif kind == "tool_result":
            if data and data.get("call_id") in results:
                answers, result = results.pop(data["call_id"])
                result.text = text
                if data.get("attachments"):
                    answers.size += attach(answers, result, data["attachments"])
                elif text.isspace() or not text:
                    result.text = "(no output)"
        else:
            if data and "files" in data:
                text = with_files(text, data["files"])
            if data and data.get("attachments"):
                messages.append(message := Message("user", [said := Text(text)], seq))
                message.size = byte_length(text) + MESSAGE_BYTES + attach(message, said, data["attachments"])
            else:
                messages.append(text_message("user", "(empty)" if text.isspace() or not text else text, seq))
    if call_ids:
        for message in messages:
            if message.role == "tool":
                texts = (part.text for part in message.parts if isinstance(part, ToolResult))
                message.size += sum(byte_length(text) + MESSAGE_BYTES for text in texts)
    return messages


def _add(message: Message, part: Part, content: str) -> None:
    message.parts.append(part)
    message.size += byte_length(content) + MESSAGE_BYTES


def _add_call(
    reply: Message, answers: Message, data: dict[str, Any], used_ids: set[str], *, own: bool
) -> ToolResult:
    if own and data.get("reply_extra"):
        _add(reply, Reasoning(data["reply_extra"]), json_text(data["reply_extra"]))
    # Some providers want their own ids back, and some hand out the same id every time.
    call_id = data.get("model_call_id") if own else None
    if not call_id or call_id in used_ids:
        call_id = data["call_id"]
        # Mistral takes only nine letters and digits, as ours are. An import's may not be.
        while call_id in used_ids or not _PLAIN_ID.fullmatch(call_id):
            call_id = hashlib.sha256(f"{call_id}{len(used_ids)}".encode()).hexdigest()[:9]
    used_ids.add(call_id)
    name, opaque = model_name_of(data.get("name", "")), (own and data.get("extra")) or {}
    call = ToolCall(call_id, name, data.get("arguments", {}), opaque)
    _add(reply, call, json_text(call))
    answers.parts.append(result := ToolResult(call_id, name, UNANSWERED["cancelled"]))
    return result


def in_turns(messages: list[Message]) -> list[Message]:
    """Fill each gap in the order. No message changes, so an earlier request stays the prefix of a later."""
    ordered: list[Message] = []
    previous = None
    for message in messages:
        if filler := FILLERS.get((previous, message.role)):
            ordered.append(text_message(*filler))
        ordered.append(message)
        previous = message.role
    if filler := FILLERS.get((previous, "assistant")):
        ordered.append(text_message(*filler))
    return ordered


def in_words(message: Message) -> str:
    """The message with its calls and results in words."""
    lines = [message.text]
    for part in message.parts:
        if isinstance(part, ToolCall):
            lines.append(f"[Called {part.name} with {json_text(part.arguments)}]")
        elif isinstance(part, ToolResult):
            lines.append(f"[Result of {part.name}]\n{part.text}")
    lines += [f"[{label(each)}]" for each in message.attached]
    return "\n".join(filter(None, lines))


def with_calls_as_text(messages: list[Message]) -> list[Message]:
    """For a model whose chat template knows nothing of tools."""
    worded = []
    for each in messages:
        worded.append(text_message("assistant" if each.role == "assistant" else "user", in_words(each)))
        worded[-1].parts += each.images
    return in_turns(worded)
