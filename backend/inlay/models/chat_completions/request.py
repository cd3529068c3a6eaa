"""Neutral messages as a Chat Completions request, in the form that an endpoint has shown it takes."""

import re
import zlib
from base64 import b64encode
from collections.abc import Collection
from typing import Any, Literal, assert_never

from pydantic_core import to_json

from inlay.config.models import ModelSettings
from inlay.core.messages import Image, Message, Reasoning, Text, ToolCall, ToolResult
from inlay.core.text import json_text
from inlay.models.chat_completions.assembler import OPAQUE_FIELDS, REASONING_FIELDS
from inlay.models.failures import Complaint
from inlay.models.history import RETURNED_IMAGES, with_calls_as_text
from inlay.models.protocol import ModelRequest

Quirk = Literal["no_schema", "needs_reasoning", "needs_signatures", "no_tool_role"]
COMPLAINTS: dict[Quirk, re.Pattern[str]] = {
    "no_schema": re.compile(r"^(?!.*invalid schema).*(response.format|json.schema|json.mode)", re.IGNORECASE),
    "needs_reasoning": re.compile(
        r"reasoning_content.{0,60}(passed back|missing)|missing.{1,4}reasoning_c", re.I
    ),
    "needs_signatures": re.compile(r"missing.{1,8}thought.signature", re.IGNORECASE),
    "no_tool_role": re.compile(r"roles must alternate|roles are supported", re.IGNORECASE),
}
NEUTRAL = "neutral"
"""In place of quirks: the messages only describe what another adapter is given."""
UNSIGNED = {"google": {"thought_signature": "skip_thought_signature_validator"}}
"""What Gemini's manual gives for a call that another model made."""


class Dialect:
    def __init__(self, settings: ModelSettings) -> None:
        self._settings = settings
        # By whether the request has tools: Groq, for one, takes a schema only without them.
        self._quirks: dict[bool, set[Quirk]] = {False: set(), True: set()}

    def learn(self, request: ModelRequest, complaint: Complaint) -> bool:
        """Whether the complaint has changed how this request is sent, now and from now on."""
        quirks = self._quirks[bool(request.tools)]
        for quirk, pattern in COMPLAINTS.items():
            if quirk not in quirks and pattern.search(complaint.message):
                before = self.body(request)
                quirks.add(quirk)
                if self.body(request) != before:
                    return True
                quirks.remove(quirk)
        return False

    def body(self, request: ModelRequest) -> bytes:
        settings, quirks = self._settings, self._quirks[bool(request.tools)]
        body: dict[str, Any] = {"model": settings.name, "stream": True}
        if settings.report_usage:
            body["stream_options"] = {"include_usage": True}
        # OpenAI's reasoning models refuse the older name, and many other servers know no other.
        is_openai = re.search(r"api\.openai\.com|\.azure\.com", settings.base_url or "")
        body |= request.parameters_over(
            settings.parameters, "max_completion_tokens" if is_openai else "max_tokens"
        )
        if request.tools:
            body["tools"] = tools_of(request)
        else:
            # Providers refuse these in a request without tools.
            body.pop("tool_choice", None)
            body.pop("parallel_tool_calls", None)
        if request.output_schema is not None and "no_schema" not in quirks:
            schema = {"name": "output", "schema": request.output_schema}
            body["response_format"] = {"type": "json_schema", "json_schema": schema}
        return encoded(request, quirks, to_json(body)[:-1] + b',"messages":', b"}")


def tools_of(request: ModelRequest) -> list[dict[str, Any]]:
    return [{"type": "function", "function": tool} for tool in request.tools]


def encoded(
    request: ModelRequest, quirks: Collection[str], opening: bytes = b"", closing: bytes = b""
) -> bytes:
    """Its messages, of which the request keeps a note. They are copied only once, as they may be long."""
    form = bool(request.tools), sorted(quirks)
    pieces = [to_json(each) for each in _system(request)]
    for message in _history(request, quirks):
        if message.encoded is None or message.encoded[0] != form:
            message.encoded = form, to_json(_sent_as(message, *form))[1:-1]
        pieces.append(message.encoded[1])
    pieces[0] = b"%b[%b" % (opening, pieces[0])
    pieces[-1] += b"]" + closing
    body = b",".join(pieces)
    checksum = zlib.crc32(memoryview(body)[len(opening) : len(body) - len(closing)])
    request.sent.quirks, request.sent.checksum = form[1], checksum
    return body


def messages_of(request: ModelRequest, quirks: Collection[str]) -> list[dict[str, Any]]:
    has_tools = bool(request.tools)
    return _system(request) + [
        each for message in _history(request, quirks) for each in _sent_as(message, has_tools, quirks)
    ]


def _system(request: ModelRequest) -> list[dict[str, Any]]:
    return [{"role": "system", "content": text}] if (text := request.instructions) else []


def _history(request: ModelRequest, quirks: Collection[str]) -> list[Message]:
    as_text = "no_tool_role" in quirks and not request.tools
    return with_calls_as_text(request.messages) if as_text else request.messages


def _sent_as(message: Message, has_tools: bool, quirks: Collection[str]) -> list[dict[str, Any]]:
    sent: list[dict[str, Any]]
    if len(message.parts) == 1 and type(only := message.parts[0]) is Text:
        sent = [{"role": message.role, "content": only.text}]
    else:
        sent = _with_parts(message, has_tools=has_tools, neutral=NEUTRAL in quirks)
    for each in sent if quirks else ():
        if "needs_reasoning" in quirks and each["role"] == "assistant":
            each.setdefault("reasoning_content", " ")
        if "needs_signatures" in quirks and "tool_calls" in each:
            each["tool_calls"][0].setdefault("extra_content", UNSIGNED)
    return sent


def _with_parts(message: Message, *, has_tools: bool, neutral: bool) -> list[dict[str, Any]]:
    said: dict[str, Any] = {"role": message.role, "content": message.text or None}
    results = []
    for part in message.parts:
        match part:
            case Text() | Image():
                pass
            case Reasoning(opaque):
                wanted = has_tools or any(isinstance(each, ToolCall) for each in message.parts)
                names = OPAQUE_FIELDS + REASONING_FIELDS if wanted else OPAQUE_FIELDS
                said |= {name: opaque[name] for name in (opaque if neutral else names) if name in opaque}
            case ToolCall():
                function = {"name": part.name, "arguments": json_text(part.arguments)}
                call = {**part.opaque, "id": part.id, "type": "function", "function": function}
                said.setdefault("tool_calls", []).append(call)
            case ToolResult():
                results.append({"role": "tool", "tool_call_id": part.call_id, "content": part.text})
            case _:
                assert_never(part)
    if not (images := [_image(each) for each in message.images]):
        return results or [said]
    if not results:
        return [said | {"content": [{"type": "text", "text": message.text}, *images]}]
    # Only a user's message can hold an image here, and strict templates want a reply before one.
    shown = {"role": "user", "content": [{"type": "text", "text": RETURNED_IMAGES}, *images]}
    reply = [] if neutral else [{"role": "assistant", "content": "Let me see the images."}]
    return [*results, *reply, shown]


def _image(image: Image) -> dict[str, Any]:
    url = f"data:{image.media_type};base64,{b64encode(image.data).decode()}"
    return {"type": "image_url", "image_url": {"url": url}}
