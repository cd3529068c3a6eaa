"""An invocation's stored replies and settlement."""

from typing import Any

from pydantic import TypeAdapter
from sqlalchemy import Connection, bindparam, delete, insert, select, update

from inlay.core.conversations import Cancelled, Failed, Reply, Result
from inlay.core.errors import SessionUnavailable
from inlay.core.invocations import (
    MAX_REPLY_BYTES,
    NotRetained,
    Receipt,
    SessionRequest,
    Settlement,
    SettlementError,
)
from inlay.core.machines import INVOCATION, InvocationMove, InvocationState
from inlay.core.rows import TurnEnd
from inlay.core.text import byte_length, json_text
from inlay.store import flows as stored_flows
from inlay.store.log import reading
from inlay.store.log.conversation import ConversationLog
from inlay.store.tables.invocations import InvocationFields, flows, invocations, replies, retained_sessions

_FIND = select(invocations).where(invocations.c.id == bindparam("id"))
_DEADLINE = (
    select(flows.c.deadline_at)
    .join(invocations, invocations.c.flow_id == flows.c.id)
    .where(invocations.c.id == bindparam("id"))
)
_ADD_REPLY = insert(replies)
_REPLY_TO = select(replies.c.reply).where(
    replies.c.conversation == bindparam("key"), replies.c.turn == bindparam("turn")
)
_REPLY: TypeAdapter[Reply] = TypeAdapter(Reply)
_SPEND_REPLY_BYTES = (
    update(flows)
    .where(flows.c.id == bindparam("flow"), flows.c.reply_bytes >= bindparam("size"))
    .values(reply_bytes=flows.c.reply_bytes - bindparam("size"))
)
DELETED = SettlementError(code="deleted", detail="The conversation was deleted.")
NOT_CLEANLY_CLOSED = NotRetained(
    reason="not-cleanly-closed",
    detail="The agent did not close cleanly, so its session was not kept. Start a new one with a summary.",
)


def find(connection: Connection, invocation_id: str) -> InvocationFields | None:
    record = connection.execute(_FIND, {"id": invocation_id}).mappings().first()
    return None if record is None else InvocationFields(**record)


def deadline_at(connection: Connection, invocation_id: str) -> float:
    return connection.execute(_DEADLINE, {"id": invocation_id}).scalar_one()


def of(log: ConversationLog) -> InvocationFields | None:
    """The invocation that drives the conversation now."""
    return None if log.head.invocation_id is None else find(log.connection, log.head.invocation_id)


def claim_session(
    log: ConversationLog, request: SessionRequest, flow_id: str, client: str, profile: str
) -> SessionRequest:
    """Take the reference for this conversation. One statement, so that of racing claims one wins."""
    session = retained_sessions.c
    claim = update(retained_sessions).where(
        session.reference == request.restore,
        session.user_id == log.head.user_id,
        session.agent == log.head.agent,
        session.client == client,
        session.profile == profile,
        ~session.chat,
        ~session.claimed,
        session.expires_at > log.transaction.now,
        session.flow_id.is_(None) | (session.flow_id == flow_id),
    )
    claim = claim.values(claimed=True, conversation=log.head.key).returning(session.flow_id)
    claimed = log.connection.execute(claim).first()
    if claimed is None:
        raise SessionUnavailable("That session is used, expired or unknown. Start a new one with a summary.")
    return SessionRequest(
        retain=True, restore=request.restore, lifetime="run" if claimed.flow_id else request.lifetime
    )


def record_reply(log: ConversationLog, end: TurnEnd) -> None:
    invocation = of(log)
    assert invocation is not None
    reply = _reply(log, end, invocation.flow_id)
    log.connection.execute(
        _ADD_REPLY, {"conversation": log.head.key, "turn": log.head.turn, "reply": reply.model_dump()}
    )
    if not invocation.keep_open:
        mark_closing(
            log, SettlementError(code=reply.code, detail=reply.detail) if reply.type == "error" else None
        )


def _reply(log: ConversationLog, end: TurnEnd, flow_id: str) -> Reply:
    head = log.head
    if end.type == "cancelled":
        return Cancelled(turn=head.turn)
    if end.type == "error":
        return Failed(turn=head.turn, code=end.code or "failed", detail=end.detail or "")
    log.save()
    text = reading.row_text(log.connection, head.key, end.answer_seq) if end.answer_seq else ""
    bindings = reading.scopes(log.connection, head.key).get("", {})
    sizes = byte_length(text), byte_length(json_text(bindings))
    where = f"row {end.answer_seq} of conversation {head.id}" if end.answer_seq else f"conversation {head.id}"
    if sizes[0] > MAX_REPLY_BYTES:
        detail = f"The answer is longer than {MAX_REPLY_BYTES // 1024} KiB. Read it whole in {where}."
        return Failed(turn=head.turn, code="reply_too_large", detail=detail)
    log.transaction.serialize()
    if not log.connection.execute(_SPEND_REPLY_BYTES, {"flow": flow_id, "size": sum(sizes)}).rowcount:
        detail = f"The flow has used up limits.flow_reply_bytes. Read the answer in {where}."
        return Failed(turn=head.turn, code="reply_too_large", detail=detail)
    return Result(
        turn=head.turn, outcome=end.outcome or "done", text=text, bindings=bindings, unseen=end.unseen
    )


def mark_closing(log: ConversationLog, error: SettlementError | None) -> None:
    """The invocation takes no further prompt. The first error is the one that it settles with."""
    head = log.head
    if _move(log, "close") == "none":
        return
    if head.held:
        log.signal()
    if error is not None:
        first = update(invocations).where(
            invocations.c.id == head.invocation_id, invocations.c.error.is_(None)
        )
        log.connection.execute(first.values(error=error.model_dump()))


def _move(log: ConversationLog, move: InvocationMove) -> InvocationState:
    head = log.head
    state = INVOCATION.after(head.invocation_state, move)
    head.invocation_id, head.closing = None if state == "none" else head.invocation_id, state == "closing"
    return state


def settle_if_idle(log: ConversationLog, receipt: Receipt | None = None) -> None:
    """Call it when no turn is running."""
    if not log.head.closing or log.head.held:
        return
    invocation = of(log)
    assert invocation is not None
    settlement = Settlement(
        outcome="failed" if invocation.error else "done",
        turns=log.head.turn + 1,
        error=SettlementError.model_validate(invocation.error) if invocation.error else None,
        session=(receipt or NOT_CLEANLY_CLOSED) if invocation.session else None,
    )
    execute = log.connection.execute
    execute(
        update(invocations)
        .where(invocations.c.id == invocation.id)
        .values(settlement=settlement.model_dump())
    )
    # A claimed session that was never restored is used up all the same.
    execute(
        delete(retained_sessions).where(
            retained_sessions.c.conversation == log.head.key, retained_sessions.c.claimed
        )
    )
    if invocation.owns_flow:
        stored_flows.finish(log.connection, invocation.flow_id)
    _move(log, "settle")


def erase_cause(log: ConversationLog) -> None:
    """A settlement outlives its deleted conversation, and its error can quote a message."""
    this = invocations.c.conversation == log.head.key
    settlement = log.connection.scalar(select(invocations.c.settlement).where(this))
    if settlement and settlement["error"]:
        error = {**settlement["error"], "detail": DELETED.detail}
        log.connection.execute(
            update(invocations).where(this).values(error=error, settlement={**settlement, "error": error})
        )


def add(connection: Connection, **fields: Any) -> None:
    """`fields` are those of InvocationFields."""
    connection.execute(insert(invocations).values(fields))


def of_conversation(connection: Connection, key: int) -> InvocationFields:
    record = connection.execute(select(invocations).where(invocations.c.conversation == key)).mappings().one()
    return InvocationFields(**record)


def reply_to(connection: Connection, key: int, turn: int) -> Reply | None:
    stored = connection.scalar(_REPLY_TO, {"key": key, "turn": turn})
    return stored and _REPLY.validate_python(stored)
