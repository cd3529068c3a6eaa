"""Neutral messages as Pydantic AI's, and its response as a reply.

A reply's opaque `parts` list the response's parts in order: reasoning whole, text by its length, and a
place for each call. Signatures hold only when the parts go back as they came.
"""

from typing import Any, assert_never

from pydantic_ai import messages as ai
from pydantic_ai.usage import RequestUsage

from inlay.core.messages import Image, Message, Reasoning, Text, ToolCall, ToolResult
from inlay.core.rows import Outcome, Usage
from inlay.core.text import sanitize_json, sanitize_text
from inlay.models import citations
from inlay.models.history import RETURNED_IMAGES
from inlay.models.protocol import ModelReply, ModelRequest, RequestedCall

OUTCOMES: dict[str | None, Outcome] = {"length": "limit", "content_filter": "blocked"}
UNMAPPED_STOPS = ("eos", "eos_token")
"""How Together and others end a whole reply, which the library takes for no reason at all."""
MARKS = ("id", "provider_name", "provider_details")
"""What a provider attaches to a part of any kind."""


def history(request: ModelRequest, provider: str, name: str) -> list[ai.ModelMessage]:
    sent: list[ai.ModelMessage] = [
        _response(message, provider, name) if message.role == "assistant" else _request(message)
        for message in request.messages
    ]
    if isinstance(last := sent[-1], ai.ModelRequest):
        last.instructions = request.instructions or None
    return sent


def _request(message: Message) -> ai.ModelRequest:
    parts: list[ai.ModelRequestPart] = []
    for part in message.parts:
        match part:
            case Text():
                parts.append(ai.UserPromptPart(part.text))
            case ToolResult():
                parts.append(ai.ToolReturnPart(part.name, part.text, part.call_id))
            case Image() | Reasoning() | ToolCall():
                pass
            case _:
                assert_never(part)
    if images := [ai.BinaryContent(each.data, media_type=each.media_type) for each in message.images]:
        parts.append(ai.UserPromptPart([RETURNED_IMAGES, *images] if message.role == "tool" else images))
    return ai.ModelRequest(parts)


def _response(message: Message, provider: str, name: str) -> ai.ModelResponse:
    text = message.text
    calls = [
        ai.ToolCallPart(part.name, part.arguments, part.id, **_marks(part.opaque))
        for part in message.parts
        if isinstance(part, ToolCall)
    ]
    layout = next((part.opaque.get("parts") for part in message.parts if isinstance(part, Reasoning)), None)
    if layout is None:
        return ai.ModelResponse([*([ai.TextPart(text)] if text else []), *calls])
    parts: list[ai.ModelResponsePart] = []
    for each in layout:
        match each:
            case {"thinking": str(thought)}:
                parts.append(ai.ThinkingPart(thought, signature=each.get("signature"), **_marks(each)))
            case {"length": int(length)} if text:
                parts.append(ai.TextPart(text[:length], **_marks(each)))
                text = text[length:]
            case {"call": True} if calls:
                parts.append(calls.pop(0))
    parts += [ai.TextPart(text)] if text else []
    return ai.ModelResponse([*parts, *calls], provider_name=provider, model_name=name)


def _marks(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: fields[name] for name in MARKS if fields.get(name)}


def usage_of(counted: RequestUsage) -> Usage | None:
    usage = Usage(
        input_tokens=counted.input_tokens,
        output_tokens=counted.output_tokens,
        cached_tokens=counted.cache_read_tokens,
        cache_write_tokens=counted.cache_write_tokens,
        reasoning_tokens=counted.output_reasoning_tokens,
    )
    return usage if usage.input_tokens else None


def has_ended(response: ai.ModelResponse) -> bool:
    given = (response.provider_details or {}).get("finish_reason")
    if response.finish_reason == "stop":
        # The library also says so of a Chat Completions stream that broke off, before its reason and usage.
        return bool(given or response.usage.output_tokens)
    return response.finish_reason is not None or given in UNMAPPED_STOPS


def reply_of(response: ai.ModelResponse) -> ModelReply:
    outcome = OUTCOMES.get(response.finish_reason, "done")
    layout: list[dict[str, Any]] = []
    calls = []
    pages = citations.annotated((response.provider_details or {}).get("annotations") or ())
    for part in response.parts:
        marks = sanitize_json(_marks(vars(part)))
        if isinstance(part, ai.ThinkingPart):
            layout.append({"thinking": part.content, "signature": part.signature, **marks})
        elif isinstance(part, ai.TextPart):
            layout.append({"length": len(part.content), **marks})
            sources = (each for cited in part.citations or () for each in cited.sources)
            pages |= {each.url: each.title for each in sources if each.kind == "web"}
        elif isinstance(part, ai.ToolCallPart):
            layout.append({"call": True})
            arguments = part.args if isinstance(part.args, str) else part.args_as_json_str()
            calls.append(RequestedCall(part.tool_call_id, part.tool_name, sanitize_text(arguments), marks))
    reply = ModelReply(outcome, usage=usage_of(response.usage), citations=citations.of_pages(pages.items()))
    # Calls and reasoning that were cut short may be incomplete, so none of them runs or goes back.
    if outcome == "done":
        reply.calls = calls
        if any(len(each) > 1 for each in layout) or any(call.extra for call in calls):
            reply.extra = sanitize_json({"parts": layout})
    if response.finish_reason == "error":
        reply.fault = str((response.provider_details or {}).get("finish_reason") or "an error")
    return reply
