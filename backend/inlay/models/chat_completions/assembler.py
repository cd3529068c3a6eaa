"""Builds one reply from Chat Completions chunks. Providers differ, so it takes whatever has one meaning."""

import json
from collections.abc import Awaitable
from dataclasses import dataclass, field
from typing import Any

from pydantic_core import from_json

from inlay.core.rows import Outcome, Usage
from inlay.core.text import json_text, sanitize_json, sanitize_text
from inlay.models import citations
from inlay.models.chat_completions.think_tags import ThinkTags
from inlay.models.protocol import MAX_OUTPUT_BYTES, ModelReply, OutputTooLarge, ReplySink, RequestedCall

OUTCOMES: dict[str, Outcome] = {
    "length": "limit",
    "max_tokens": "limit",
    "model_length": "limit",
    "content_filter": "blocked",
    "refusal": "blocked",
    "safety": "blocked",
    "recitation": "blocked",
    "prohibited_content": "blocked",
    "blocklist": "blocked",
    "spii": "blocked",
    "sensitive": "blocked",
    "guardrail_intervened": "blocked",
    "model_context_window_exceeded": "limit",
}
FAILED_REASONS = {"error", "abort", "insufficient_system_resource"}
REASONING_FIELDS = ("reasoning_content", "reasoning")
# Only fields known to be wanted back are kept: providers refuse some of their own in a request.
OPAQUE_FIELDS = ("reasoning_details", "thinking_blocks", "reasoning_opaque", "extra_content")
CALL_FIELDS = {"index", "id", "type", "function"}
BLOCK_TEXTS = ("text", "summary", "thinking")
"""The fields of a reasoning block that come in pieces."""
SOURCE_FIELDS = ("search_results", "citations")
MAX_CALLS = 1000


class ReportedError(Exception):
    """The provider reported an error inside a successful response."""

    def __init__(self, body: dict[str, Any] | str) -> None:
        self.body = body


@dataclass
class PartialCall:
    index: int | None
    id: str | None = None
    name: str = ""
    arguments: list[str] = field(default_factory=list)
    extra: dict[str, Any] = field(default_factory=dict)


class Assembler:
    def __init__(self, sink: ReplySink, *, has_tools: bool = False) -> None:
        self._sink = sink
        self._has_tools = has_tools
        self._content = ThinkTags(sink)
        self._calls: list[PartialCall] = []
        self._reasoning: dict[str, list[str]] = {}
        self._opaque: dict[str, Any] = {}
        self._sources: dict[str, Any] = {}
        self._annotated: dict[str, Any] = {}
        self._usage: Usage | None = None
        self._refused = False
        self._held_bytes = 0
        self.finish_reason: str | None = None
        self.started = False
        """Whether any of the reply has arrived."""

    def feed(self, chunk: dict[str, Any]) -> None:
        if chunk.get("error") or chunk.get("object") == "error":
            raise ReportedError(chunk)
        if usage := chunk.get("usage"):
            # A repeated or running count ends at the total, so the last one wins.
            self._usage = _usage(usage)
        if chunk.get("citations") or chunk.get("search_results"):
            self._sources = chunk
        for choice in chunk.get("choices") or ():
            if choice.get("index"):
                continue
            if delta := choice.get("delta") or choice.get("message"):
                self._take(delta)
            if reason := choice.get("finish_reason"):
                if reason in FAILED_REASONS:
                    raise ReportedError({"error": choice.get("error") or f"finish reason {reason}"})
                self.finish_reason = reason.lower()

    def lull(self) -> Awaitable[object] | None:
        """Neither the first token nor the end is kept waiting."""
        return self._sink.lull() if self.started and self.finish_reason is None else None

    def reply(self) -> ModelReply:
        self._content.finish()
        reason = self.finish_reason or ""
        outcome = "blocked" if self._refused else OUTCOMES.get(reason.partition(":")[0], "done")
        # The calls of a reply that was cut short may be incomplete, so none of them runs.
        calls = [_finished(call) for call in self._calls] if outcome == "done" else []
        extra = {
            name: _merged(value) if isinstance(value, list) else value for name, value in self._opaque.items()
        }
        # Providers want reasoning back with a call, and DeepSeek with every reply that could have made one.
        for name, pieces in self._reasoning.items():
            if calls or (self._has_tools and name == "reasoning_content"):
                extra[name] = "".join(pieces)
        fault = "a malformed tool call" if "malformed" in reason or "unexpected_tool" in reason else None
        listed = _listed_pages(self._sources)
        cited = citations.of_pages(listed or self._annotated.items(), numbered=bool(listed))
        return ModelReply(outcome, calls, self._usage, sanitize_json(extra), cited, fault)

    def _take(self, delta: dict[str, Any]) -> None:
        content = delta.get("content")
        if len(delta) > 1 or not content:
            self._take_other_fields(delta)
        if content:
            self.started = True
            if isinstance(content, str):
                self._content.write(content)
            else:
                self._take_parts(content)

    def _take_parts(self, parts: list[dict[str, Any]]) -> None:
        for part in parts:
            if part.get("text"):
                self._content.write(part["text"])
            for thought in part.get("thinking") or ():
                self._sink.reasoning(thought["text"])

    def _take_other_fields(self, delta: dict[str, Any]) -> None:
        for name in REASONING_FIELDS:
            if (piece := delta.get(name)) and isinstance(piece, str):
                self.started = True
                self._sink.reasoning(piece)
                self._reasoning.setdefault(name, []).append(piece)
                break  # Some send the same text under both names.
        if refusal := delta.get("refusal"):
            self.started = self._refused = True
            self._sink.text(refusal)
        for part in delta.get("tool_calls") or ():
            self.started = True
            self._hold(part)
            self._take_call(part)
        if isinstance(annotations := delta.get("annotations"), list):
            self._hold(pages := citations.annotated(annotations))
            self._annotated |= pages
        for name in OPAQUE_FIELDS:
            if value := delta.get(name):
                self._hold(value)
                if isinstance(value, list):
                    self._take_blocks(name, value)
                else:
                    self._opaque[name] = value

    def _take_blocks(self, name: str, blocks: list[dict[str, Any]]) -> None:
        self._opaque.setdefault(name, []).extend(blocks)
        for block in blocks:
            for field_name in BLOCK_TEXTS:
                if (piece := block.get(field_name)) and isinstance(piece, str) and not self._reasoning:
                    self.started = True
                    self._sink.reasoning(piece)

    def _hold(self, value: Any) -> None:
        """Count what is kept here until the reply ends. The sink bounds the rest."""
        self._held_bytes += len(str(value))
        if self._held_bytes > MAX_OUTPUT_BYTES or len(self._calls) > MAX_CALLS:
            raise OutputTooLarge

    def _take_call(self, part: dict[str, Any]) -> None:
        function = part.get("function") or {}
        name, arguments = function.get("name") or "", function.get("arguments") or ""
        if not isinstance(arguments, str):
            arguments = json_text(sanitize_json(arguments))
        call = self._continued_call(part.get("index"), part.get("id"), name, arguments)
        if call is None:
            if not (name or arguments or part.get("id")):
                return
            self._calls.append(call := PartialCall(part.get("index")))
        call.id = call.id or part.get("id") or None
        if name != call.name:
            call.name += name
        if arguments:
            call.arguments.append(arguments)
        call.extra |= {key: value for key, value in part.items() if key not in CALL_FIELDS and value}

    def _continued_call(
        self, index: int | None, call_id: str | None, name: str, arguments: str
    ) -> PartialCall | None:
        """The call that a part continues, or None if it starts one. Index and id may be absent or reused."""
        candidates = [call for call in self._calls if index is None or call.index == index]
        if not name and not call_id:
            return next(reversed(candidates or self._calls), None)
        call = next((each for each in reversed(candidates) if call_id and each.id == call_id), None)
        if call is None and candidates:
            latest = candidates[-1]
            call = None if name and call_id and latest.id else latest
        if call and name and call.name and (not arguments or arguments.lstrip().startswith("{")):
            # A name after whole arguments starts the next call, unless it only repeats beside the same id.
            repeats = name == call.name and not arguments and call_id in (None, call.id)
            if not repeats and _is_whole(call.arguments):
                return None
        return call


def _usage(usage: dict[str, Any]) -> Usage:
    prompt, completion = usage.get("prompt_tokens") or 0, usage.get("completion_tokens") or 0
    given, written = usage.get("prompt_tokens_details") or {}, usage.get("completion_tokens_details") or {}
    return Usage(
        input_tokens=prompt,
        # Gemini and Grok leave reasoning out of the completion, but not out of the total.
        output_tokens=max(completion, (usage.get("total_tokens") or 0) - prompt),
        cached_tokens=given.get("cached_tokens") or usage.get("prompt_cache_hit_tokens") or 0,
        cache_write_tokens=given.get("cache_write_tokens") or 0,
        reasoning_tokens=written.get("reasoning_tokens") or 0,
    )


def _merged(pieces: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Reasoning streams as pieces of blocks, and providers take back only whole ones."""
    groups: list[list[dict[str, Any]]] = []
    for piece in pieces:
        last = groups[-1][-1] if groups else None
        continues = (
            last is not None
            and piece.keys() & {*BLOCK_TEXTS, "signature"}
            and (piece.get("type"), piece.get("index")) == (last.get("type"), last.get("index"))
            and not (last.get("signature") and piece.get("index") is None)
        )
        if continues:
            groups[-1].append(piece)
        else:
            groups.append([piece])
    blocks = []
    for group in groups:
        block = group[0] | {key: value for piece in group for key, value in piece.items() if value}
        for name in BLOCK_TEXTS:
            if isinstance(block.get(name), str):
                block[name] = "".join(str(piece.get(name) or "") for piece in group)
        blocks.append(block)
    return blocks


def _listed_pages(chunk: dict[str, Any]) -> list[tuple[Any, Any]]:
    """Perplexity lists its sources as addresses, or as search results."""
    results, urls = (each if isinstance(each, list) else [] for each in map(chunk.get, SOURCE_FIELDS))
    titles = {str(each.get("url")): each.get("title") for each in results if isinstance(each, dict)}
    addresses = (each.get("url") if isinstance(each, dict) else each for each in urls or results)
    return [(url, titles.get(str(url))) for url in addresses]


def _is_whole(pieces: list[str]) -> bool:
    try:
        parse_json("".join(pieces))
    except ValueError:
        return False
    return True


def parse_json(text: str | bytes) -> Any:
    try:
        return from_json(text, cache_strings="keys")
    except (ValueError, TypeError):
        # The fast parser refuses half a surrogate pair, which a provider sends when it cuts inside one.
        return json.loads(text if isinstance(text, str) else text.decode(errors="replace"))


def _finished(call: PartialCall) -> RequestedCall:
    arguments = sanitize_text("".join(call.arguments)).strip() or "{}"
    return RequestedCall(
        call.id and sanitize_text(str(call.id)),
        sanitize_text(call.name),
        arguments,
        sanitize_json(call.extra),
    )
