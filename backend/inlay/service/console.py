"""What an operator looks up beside the live turns, and the audited reading of transcripts."""

from collections.abc import Callable, Sequence
from typing import Any, Literal, TypeVar

from pydantic import BaseModel

from inlay.core.calls import OpenCall, has_private_name
from inlay.core.console import AuditTrail, FailureList, InvocationList, Owner, SessionList, WaitingList
from inlay.core.errors import NotFound
from inlay.runtime.resources import Resources
from inlay.service.access import Caller, record_act
from inlay.service.conversations import find_any
from inlay.store import Connection, audit, overview, sessions
from inlay.store.log import reading
from inlay.store.log.conversation import Transaction
from inlay.store.log.reading import Window

Page = TypeVar("Page", bound=BaseModel)
_IN_OUR_OWN_WORDS = {
    *("model_auth", "model_cut_off", "model_error", "model_not_found", "model_rate_limited"),
    *("model_timeout", "model_unreachable", "unknown_model", "tools_unsupported"),
    *("context_overflow", "context_too_small", "deadline", "step_limit", "limit_reached", "not_granted"),
    *("crashed", "worker_lost", "shutting_down", "internal_error", "storage_unavailable"),
    *("unknown_client", "client_misconfigured", "sandbox_unavailable"),
    *("agent_not_found", "agent_timeout", "agent_crashed", "interrupt_timeout", "output_too_large"),
}
"""Failures whose detail quotes nobody before any `It said:`. A quote can repeat a user's text."""


async def _page(
    resources: Resources,
    caller: Caller,
    kind: type[Page],
    limit: int,
    find: Callable[[Connection], Sequence[dict[str, Any]]],
) -> Page:
    """`find` gives more than `limit` items if there are more."""
    caller.require_operator()
    found = await resources.store.read(find, slow=True)
    return kind.model_validate({"items": found[:limit], "has_more": len(found) > limit})


async def waiting(resources: Resources, caller: Caller, limit: int) -> WaitingList:
    def find(connection: Connection) -> list[dict[str, Any]]:
        found = []
        for record in overview.with_open_calls(connection, limit + 1):
            if calls := [call for call in map(OpenCall.model_validate, record.calls) if call.waiting]:
                needs = "approval" if any(call.state == "approval" for call in calls) else "output"
                tools = [call.name for call in calls if not has_private_name(call.by)]
                found.append({**record._asdict(), "needs": needs, "tools": tools})
        return sorted(found, key=lambda each: each["since"], reverse=True)

    return await _page(resources, caller, WaitingList, limit, find)


def _unquoted(code: str | None, detail: str) -> str:
    """As much of a failure's cause as can be listed without an entry in the audit trail."""
    if code not in _IN_OUR_OWN_WORDS:
        return "The transcript has the cause."
    ours, quoting, _ = detail.partition(" It said:")
    return f"{ours} The transcript has what it said." if quoting else ours


async def failures(resources: Resources, caller: Caller, limit: int) -> FailureList:
    def describe(record: Any) -> dict[str, Any]:
        known = {"detail": _unquoted(record.code, (record.data or {}).get("detail", ""))}
        deleted = {"conversation_id": None, "detail": None}
        return {
            **record._asdict(),
            "at": record.ended_at,
            **(known if record.visibility == "shown" else deleted),
        }

    def find(connection: Connection) -> list[dict[str, Any]]:
        return [describe(record) for record in overview.failures(connection, limit + 1)]

    return await _page(resources, caller, FailureList, limit, find)


async def open_invocations(resources: Resources, caller: Caller, limit: int) -> InvocationList:
    def find(connection: Connection) -> list[dict[str, Any]]:
        return [record._asdict() for record in overview.open_invocations(connection, limit + 1)]

    return await _page(resources, caller, InvocationList, limit, find)


async def retained_sessions(resources: Resources, caller: Caller, limit: int) -> SessionList:
    def find(connection: Connection) -> list[dict[str, Any]]:
        return [each._asdict() for each in sessions.listed(connection)]

    return await _page(resources, caller, SessionList, limit, find)


async def audit_trail(resources: Resources, caller: Caller, before: int | None, limit: int) -> AuditTrail:
    return await _page(
        resources, caller, AuditTrail, limit, lambda connection: audit.newest(connection, before, limit + 1)
    )


async def revoke_session(resources: Resources, caller: Caller, reference: str) -> None:
    caller.require_operator()
    store = resources.store
    listed = await store.read(sessions.listed, slow=True)
    session = next((each for each in listed if each.reference == reference), None)
    if session is None or not await sessions.revoke(store, reference):
        raise NotFound("There is no such session. It may have expired or been restored.")
    await store.write(
        lambda transaction: record_act(
            transaction, caller, "revoke_session", session.conversation_id, owner=session.user
        )
    )


async def owner_of(resources: Resources, caller: Caller, conversation_id: str) -> Owner:
    caller.require_operator()

    def read(connection: Connection) -> Owner:
        return Owner(name=reading.user_name(connection, find_any(connection, conversation_id).user_id))

    return await resources.store.read(read)


async def open_transcript(
    resources: Resources, caller: Caller, conversation_id: str, action: Literal["read", "watch", "replay"]
) -> int:
    """The key of anyone's conversation, given only once the audit trail has the act."""
    caller.require_operator()

    def record(transaction: Transaction) -> int:
        head = find_any(transaction.connection, conversation_id)
        owner = reading.user_name(transaction.connection, head.user_id)
        record_act(transaction, caller, f"{action}_transcript", head.id, owner=owner)
        return head.key

    return await resources.store.write(record)


async def snapshot(resources: Resources, caller: Caller, conversation_id: str, window: Window) -> bytes:
    await open_transcript(resources, caller, conversation_id, "read")
    return await resources.store.read(
        lambda connection: reading.snapshot(
            connection, find_any(connection, conversation_id), window
        ).encoded(),
        slow=window.is_anchored,
    )
