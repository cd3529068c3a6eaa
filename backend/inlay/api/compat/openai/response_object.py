"""A response and its items, as the Open Responses specification has them."""

from typing import Any

from inlay.api.compat.openai.reader import AnswerReader, failure_of
from inlay.core.calls import OpenCall
from inlay.core.errors import InlayError
from inlay.core.options import RESPONSE_PREFIX
from inlay.core.text import json_text

Json = dict[str, Any]
_INCOMPLETE = {"limit": "max_output_tokens", "blocked": "content_filter"}


def item_id(reader: AnswerReader, prefix: str, own: int | str) -> str:
    return f"{prefix}_{reader.exchange.id.removeprefix(RESPONSE_PREFIX)}_{own}"


def response_id_in(item_id: str) -> str:
    return RESPONSE_PREFIX + item_id.partition("_")[2].partition("_")[0]


def text_part(kind: str, text: str) -> Json:
    if kind == "reasoning":
        return {"type": "summary_text", "text": text}
    return {"type": "output_text", "text": text, "annotations": [], "logprobs": []}


def text_item(reader: AnswerReader, kind: str, seq: int, status: str, text: str | None = None) -> Json:
    parts = [] if text is None else [text_part(kind, text)]
    if kind == "reasoning":
        return {"type": "reasoning", "id": item_id(reader, "rs", seq), "summary": parts}
    own = {"id": item_id(reader, "msg", seq), "status": status}
    return {"type": "message", **own, "role": "assistant", "content": parts}


def call_item(reader: AnswerReader, call: OpenCall) -> Json:
    return {
        "type": "function_call",
        "id": item_id(reader, "fc", call.call_id),
        "call_id": call.call_id,
        "name": call.name,
        "arguments": json_text(call.arguments),
        "status": "completed",
    }


def in_progress(reader: AnswerReader) -> Json:
    exchange, options = reader.exchange, reader.found.options
    sampling = options.sampling
    return {
        "id": exchange.id,
        "object": "response",
        "created_at": int(exchange.created_at),
        "completed_at": None,
        "status": "in_progress",
        "incomplete_details": None,
        "error": None,
        "output": [],
        "usage": None,
        "model": reader.model,
        "previous_response_id": exchange.previous_id,
        "instructions": options.instructions,
        "tools": [{"type": "function", **tool.model_dump()} for tool in options.tools],
        "tool_choice": "auto",
        "parallel_tool_calls": sampling.get("parallel_tool_calls", True),
        "truncation": "auto",
        "text": {"format": {"type": "text"}},
        "temperature": sampling.get("temperature", 1),
        "top_p": sampling.get("top_p", 1),
        "presence_penalty": sampling.get("presence_penalty", 0),
        "frequency_penalty": sampling.get("frequency_penalty", 0),
        "top_logprobs": 0,
        "reasoning": {"effort": sampling.get("reasoning_effort"), "summary": None},
        "max_output_tokens": sampling.get("max_tokens"),
        "max_tool_calls": None,
        "store": not reader.found.head.transient,
        "background": False,
        "service_tier": "default",
        "metadata": {},
        "safety_identifier": None,
        "prompt_cache_key": None,
        "inlay": reader.answer.notes,
        **options.echo,
    }


def failed(reader: AnswerReader, output: list[Json], error: InlayError) -> Json:
    cause = {"code": error.code, "message": error.detail}
    return in_progress(reader) | {"status": "failed", "error": cause, "output": output}


def ended(reader: AnswerReader, output: list[Json]) -> Json:
    end, usage = reader.answer.end, reader.usage
    response = in_progress(reader) | {"output": output}
    if end and end.type == "cancelled":
        response["status"] = "cancelled"
    elif failure := failure_of(end):
        response = failed(reader, output, failure)
    elif reason := _INCOMPLETE.get((end and end.outcome) or "done"):
        response |= {"status": "incomplete", "incomplete_details": {"reason": reason}}
    else:
        at = reader.exchange.ended_at or reader.exchange.created_at
        response |= {"status": "completed", "completed_at": int(at)}
    response["usage"] = {
        "input_tokens": usage.input_tokens,
        "output_tokens": usage.output_tokens,
        "total_tokens": usage.input_tokens + usage.output_tokens,
        "input_tokens_details": {
            "cached_tokens": usage.cached_tokens,
            "cache_write_tokens": usage.cache_write_tokens,
        },
        "output_tokens_details": {"reasoning_tokens": usage.reasoning_tokens},
    }
    return response
