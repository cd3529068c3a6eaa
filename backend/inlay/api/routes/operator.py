"""The operator's view of everyone's turns and conversations."""

from functools import partial
from typing import Annotated

from fastapi import APIRouter, Query, Response, WebSocket

from inlay.api.parameters import (
    AgentName,
    ContextDep,
    Cursor,
    IdempotencyKey,
    Identifier,
    Limit,
    RowSeq,
    Seq,
    WindowDep,
)
from inlay.api.responses import JsonResponse
from inlay.api.snapshots import SnapshotResponse
from inlay.api.streams import EventStream, server_sent_events, stream_to_socket
from inlay.core.console import (
    STALLED_AFTER_S,
    AuditTrail,
    FailureList,
    InvocationList,
    LiveOrder,
    LiveState,
    LiveTurns,
    Owner,
    SessionList,
    Stopped,
    UsageReport,
    WaitingList,
)
from inlay.core.conversations import Conversation, Snapshot
from inlay.core.recipes import SentRequest
from inlay.core.requests import Cancel
from inlay.service import console, live, sent_requests, turns, usage

router = APIRouter(prefix="/api/operator", tags=["operator"])
ONE = "/conversations/{conversation_id}"


@router.get("/turns", response_model=LiveTurns)
async def list_live_turns(
    context: ContextDep,
    user: str | None = None,
    agent: AgentName = None,
    state: LiveState | None = None,
    sort: LiveOrder = "state",
    descending: bool = False,
    limit: Annotated[int | None, Query(ge=0)] = None,
    stalled_after_s: Annotated[float, Query(gt=0)] = STALLED_AFTER_S,
) -> Response:
    """Every running turn. By default the stalled come first, then the stopping, then the oldest."""
    view = live.View(user, agent, state, sort, descending, limit, stalled_after_s)
    return JsonResponse(await live.list_turns(context.resources, context.caller, view))


@router.post(f"{ONE}/cancel", status_code=202)
async def stop_anyones_turn(
    context: ContextDep,
    conversation_id: str,
    body: Cancel | None = None,
    idempotency_key: IdempotencyKey = None,
) -> Conversation:
    turn = body.turn if body else None
    return await turns.cancel_as_operator(
        context.resources, context.caller, conversation_id, turn, idempotency_key
    )


@router.post("/agents/{agent_id}/cancel", status_code=202)
async def stop_turns_of_agent(context: ContextDep, agent_id: Identifier) -> Stopped:
    return await live.stop_all(context.resources, context.caller, live.View(agent=agent_id))


@router.get(ONE, response_model=Snapshot)
async def read_anyones_conversation(context: ContextDep, conversation_id: str, window: WindowDep) -> Response:
    """Audited, as are the events."""
    read = partial(console.snapshot, context.resources, context.caller, conversation_id, window)
    return SnapshotResponse(context.caller.user_id, read)


@router.get(f"{ONE}/requests/{{seq}}", response_model=SentRequest)
async def read_request(context: ContextDep, conversation_id: str, seq: RowSeq) -> Response:
    """What the model was sent for the reply at `seq`. Audited."""
    read = partial(sent_requests.of_reply, context.resources, context.caller, conversation_id, seq)
    return SnapshotResponse(context.caller.user_id, read)


@router.get(f"{ONE}/owner")
async def name_owner(context: ContextDep, conversation_id: str) -> Owner:
    return await console.owner_of(context.resources, context.caller, conversation_id)


@router.get(f"{ONE}/events", response_class=EventStream)
async def follow_anyones_events(context: ContextDep, conversation_id: str, cursor: Cursor) -> Response:
    key = await console.open_transcript(context.resources, context.caller, conversation_id, "watch")
    return EventStream(server_sent_events(context, key, cursor))


@router.websocket(f"{ONE}/socket")
async def follow_anyones_socket(
    socket: WebSocket, context: ContextDep, conversation_id: str, cursor: Cursor
) -> None:
    key = console.open_transcript(context.resources, context.caller, conversation_id, "watch")
    await stream_to_socket(context, socket, key, cursor)


@router.get("/waiting")
async def list_waiting(context: ContextDep, limit: Limit = 100) -> WaitingList:
    return await console.waiting(context.resources, context.caller, limit)


@router.get("/failures")
async def list_failures(context: ContextDep, limit: Limit = 100) -> FailureList:
    return await console.failures(context.resources, context.caller, limit)


@router.get("/usage")
async def report_usage(
    context: ContextDep, span: usage.Span = "day", agent: AgentName = None, user: str | None = None
) -> UsageReport:
    return await usage.report(context.resources, context.caller, span, agent, user)


@router.get("/invocations")
async def list_open_invocations(context: ContextDep, limit: Limit = 100) -> InvocationList:
    return await console.open_invocations(context.resources, context.caller, limit)


@router.get("/sessions")
async def list_retained_sessions(context: ContextDep, limit: Limit = 100) -> SessionList:
    return await console.retained_sessions(context.resources, context.caller, limit)


@router.delete("/sessions/{reference}", status_code=204, response_class=Response)
async def revoke_retained_session(context: ContextDep, reference: Identifier) -> None:
    await console.revoke_session(context.resources, context.caller, reference)


@router.get("/audit")
async def read_audit_trail(context: ContextDep, before: Seq = None, limit: Limit = 100) -> AuditTrail:
    """Newest first. `before` is an entry's id."""
    return await console.audit_trail(context.resources, context.caller, before, limit)
