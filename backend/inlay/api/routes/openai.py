"""Agents as models, for OpenAI's clients."""

from dataclasses import replace
from typing import Annotated, Any

from fastapi import APIRouter, Header, Query, Request, Response

from inlay.api.compat.openai import chat, references, response_object, responses
from inlay.api.compat.openai.chat_request import ChatRequest
from inlay.api.compat.openai.common_request import agent_and_version
from inlay.api.compat.openai.reader import AnswerReader, TurnFailed
from inlay.api.compat.openai.responses_request import ResponsesRequest
from inlay.api.parameters import ContextDep, IdempotencyKey
from inlay.api.responses import JsonResponse
from inlay.api.streams import EventStream
from inlay.core.requests import MAX_NUMBER
from inlay.service import agents
from inlay.service.exchanges import ending

router = APIRouter(prefix="/v1", tags=["openai"])
RetryCount = Annotated[int | None, Header(alias="x-stainless-retry-count", ge=0, le=MAX_NUMBER)]


def _model(name: str) -> dict[str, Any]:
    return {"id": name, "object": "model", "created": 0, "owned_by": "inlay"}


@router.get("/models")
async def list_models(context: ContextDep) -> dict[str, Any]:
    listed = (await agents.list_agents(context.resources, context.caller)).items
    usable = [each.id for each in listed if each.chat and each.published_version and each.withdrawn is None]
    return {"object": "list", "data": [_model(name) for name in usable]}


@router.get("/models/{agent_id}")
async def get_model(context: ContextDep, agent_id: str) -> dict[str, Any]:
    await agents.describe(context.resources, context.caller, *agent_and_version(agent_id))
    return _model(agent_id)


@router.post("/chat/completions")
async def complete_chat(
    context: ContextDep,
    request: Request,
    body: ChatRequest,
    idempotency_key: IdempotencyKey = None,
    attempt: RetryCount = None,
) -> Response:
    reader = await AnswerReader.begin(context, replace(body.asked(), attempt=attempt), idempotency_key)
    if not body.stream:
        return await reader.respond(request, chat.completion(reader))
    chunks = chat.chunks(reader, with_usage=bool(body.stream_options.get("include_usage")))
    return EventStream(chunks, on_hang_up=reader.abandon)


@router.post("/responses")
async def create_response(
    context: ContextDep,
    request: Request,
    body: ResponsesRequest,
    idempotency_key: IdempotencyKey = None,
    attempt: RetryCount = None,
) -> Response:
    async def whole() -> dict[str, Any]:
        response = await responses.whole(reader)
        if error := response["error"]:
            raise TurnFailed(error["message"], code=error["code"])
        return response

    body.input = await references.resolved(context, body.input)
    reader = await AnswerReader.begin(context, replace(body.asked(), attempt=attempt), idempotency_key)
    if body.stream:
        return EventStream(responses.stream(reader), on_hang_up=None if body.background else reader.abandon)
    return await _as_it_stands(reader) if body.background else await reader.respond(request, whole())


async def _as_it_stands(reader: AnswerReader) -> Response:
    has_ended = reader.exchange.last_seq is not None
    return JsonResponse(await responses.whole(reader) if has_ended else response_object.in_progress(reader))


@router.get("/responses/{response_id}")
async def get_response(
    context: ContextDep,
    response_id: str,
    stream: bool = False,
    starting_after: Annotated[int, Query(ge=-1, le=MAX_NUMBER)] = -1,
) -> Response:
    reader = await AnswerReader.of(context, response_id)
    return EventStream(responses.stream(reader, starting_after)) if stream else await _as_it_stands(reader)


@router.post("/responses/{response_id}/cancel")
async def cancel_response(context: ContextDep, response_id: str) -> Response:
    found = await ending.find_own(context.resources, context.caller, response_id)
    await ending.stop_and_wait(context.resources, found.exchange)
    return await _as_it_stands(await AnswerReader.of(context, response_id))


@router.delete("/responses/{response_id}")
async def delete_response(context: ContextDep, response_id: str) -> dict[str, Any]:
    found = await ending.find_own(context.resources, context.caller, response_id)
    await ending.delete(context.resources, context.caller, found)
    return {"id": response_id, "object": "response.deleted", "deleted": True}
