"""Conversations: history, reading, events, and driving turns."""

import asyncio
from contextlib import ExitStack
from functools import partial
from typing import Annotated

from fastapi import APIRouter, Query, Response, WebSocket

from inlay.api.parameters import (
    AgentName,
    ContextDep,
    Cursor,
    IdempotencyKey,
    Limit,
    Offset,
    TargetDep,
    WindowDep,
)
from inlay.api.quick_route import QuickRoute
from inlay.api.snapshots import SnapshotResponse
from inlay.api.streams import STALL_S, EventStream, server_sent_events, stream_to_socket, until_hung_up
from inlay.core.conversations import Conversation, ConversationPage, Snapshot
from inlay.core.requests import Cancel, Edit, Fork, Message, Start, ToolAnswer
from inlay.core.rows import Status
from inlay.core.text import json_text
from inlay.service import branches, conversations, forks, news, snapshots, turns
from inlay.service.conversations import Listing

ACTIVITY_GAP_S = 0.25
router = APIRouter(prefix="/api", tags=["conversations"], route_class=QuickRoute)
ONE = "/conversations/{conversation_id}"


@router.post("/conversations", status_code=201)
async def start_conversation(
    context: ContextDep, body: Start, idempotency_key: IdempotencyKey = None
) -> Conversation:
    return await turns.start(context.resources, context.caller, body, idempotency_key)


@router.post(f"{ONE}/messages", status_code=202)
async def send_message(
    context: ContextDep,
    target: TargetDep,
    body: Message,
    interrupt: bool = False,
    idempotency_key: IdempotencyKey = None,
) -> Conversation:
    """With `interrupt`, a running turn is stopped first, and the message follows once it has settled."""
    return await turns.send(
        context.resources, context.caller, target, body, idempotency_key, interrupt=interrupt
    )


@router.get(f"{ONE}/events", response_class=EventStream)
async def follow_events(context: ContextDep, target: TargetDep, cursor: Cursor) -> Response:
    """Every row after the cursor, then one `state`, then `row`, `delta` and `state` events as they commit."""
    head = await conversations.find_own(context.resources, context.caller, target)
    return EventStream(server_sent_events(context, head.key, cursor))


@router.websocket(f"{ONE}/socket")
async def follow_on_socket(socket: WebSocket, context: ContextDep, target: TargetDep, cursor: Cursor) -> None:
    async def find_key() -> int:
        return (await conversations.find_own(context.resources, context.caller, target)).key

    await stream_to_socket(context, socket, find_key(), cursor)


@router.get(ONE, response_model=Snapshot)
async def open_conversation(context: ContextDep, target: TargetDep, window: WindowDep) -> Response:
    read = partial(snapshots.as_json, context.resources, context.caller, target, window)
    return SnapshotResponse(context.caller.user_id, read)


@router.get("/conversations")
async def list_conversations(
    context: ContextDep,
    agent: AgentName = None,
    status: Status | None = None,
    q: Annotated[str | None, Query(max_length=1000)] = None,
    archived: bool | None = None,
    pinned: bool | None = None,
    limit: Limit = 100,
    offset: Offset = 0,
) -> ConversationPage:
    listing = Listing(agent, status, q, archived, pinned, limit, offset)
    return await conversations.list_own(context.resources, context.caller, listing)


@router.post(f"{ONE}/retry", status_code=202)
async def retry_turn(
    context: ContextDep, target: TargetDep, idempotency_key: IdempotencyKey = None
) -> Conversation:
    return await turns.retry(context.resources, context.caller, target, idempotency_key)


@router.post(f"{ONE}/cancel", status_code=202)
async def stop_turn(
    context: ContextDep, target: TargetDep, body: Cancel | None = None, idempotency_key: IdempotencyKey = None
) -> Conversation:
    return await turns.cancel(
        context.resources, context.caller, target, body.turn if body else None, idempotency_key
    )


@router.post(f"{ONE}/tool-results", status_code=202)
async def answer_tool_call(
    context: ContextDep, target: TargetDep, body: ToolAnswer, idempotency_key: IdempotencyKey = None
) -> Conversation:
    return await turns.answer(context.resources, context.caller, target, body, idempotency_key)


@router.post(f"{ONE}/fork", status_code=201)
async def fork_conversation(
    context: ContextDep, target: TargetDep, body: Fork, idempotency_key: IdempotencyKey = None
) -> Conversation:
    return await forks.fork(context.resources, context.caller, target, body, idempotency_key)


@router.post(f"{ONE}/branches", status_code=202)
async def branch_conversation(
    context: ContextDep,
    target: TargetDep,
    body: Fork,
    interrupt: bool = False,
    idempotency_key: IdempotencyKey = None,
) -> Conversation:
    """A new turn on a new branch. With `interrupt`, a running turn is stopped first."""
    return await branches.branch(
        context.resources, context.caller, target, body, idempotency_key, interrupt=interrupt
    )


@router.patch(ONE)
async def edit_conversation(
    context: ContextDep, target: TargetDep, body: Edit, idempotency_key: IdempotencyKey = None
) -> Conversation:
    edit = conversations.edit if body.branch is None else branches.show
    return await edit(context.resources, context.caller, target, body, idempotency_key)


@router.delete(ONE, status_code=204, response_class=Response)
async def delete_conversation(context: ContextDep, target: TargetDep) -> Response:
    await conversations.delete(context.resources, context.caller, target)
    return Response(status_code=204)


@router.websocket("/activity")
async def follow_history(socket: WebSocket, context: ContextDep) -> None:
    """Gives the caller's news at once, and again whenever their history list or their inbox has changed."""
    store, changed, ended = context.resources.store, asyncio.Event(), asyncio.Event()

    def end(_error: object) -> None:
        ended.set()
        changed.set()

    async def tell() -> None:
        while not ended.is_set():
            changed.clear()
            told = await store.read_with_retry(partial(news.current, context.caller))
            async with asyncio.timeout(STALL_S):
                await socket.send_text(json_text(told))
            await asyncio.sleep(ACTIVITY_GAP_S)
            await changed.wait()
        await socket.close()

    with ExitStack() as listeners, context.access.watching(context.caller, end):
        for topic in news.topics(context.caller):
            listeners.enter_context(store.bus.listening(topic, changed.set))
        await socket.accept()
        await until_hung_up(socket.scope, socket.receive, tell())
