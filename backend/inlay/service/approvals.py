"""The inbox: what a caller may decide, and deciding it."""

import asyncio
from functools import partial

from inlay.core.approvals import Decided, Decider, Inbox, Verdict, WaitingCall
from inlay.core.calls import is_native
from inlay.core.conversations import WINDOW_BYTES
from inlay.core.errors import NotFound, NotGranted
from inlay.core.requests import ToolAnswer
from inlay.core.text import byte_length, json_text
from inlay.runtime import approvers
from inlay.runtime.resources import Resources
from inlay.service import idempotency, turns
from inlay.service.access import Caller, Guest
from inlay.service.conversations import find_any
from inlay.store import Connection, Head, approvals, catalog, users
from inlay.store.log import open_calls, reading
from inlay.store.log.conversation import ConversationLog


def decider(caller: Caller) -> Decider:
    return Decider(caller.user_id, caller.name, caller.operator)


def inbox(caller: Caller, limit: int, offset: int, connection: Connection) -> Inbox:
    """A page ends early with the call that passes WINDOW_BYTES."""
    found = approvals.waiting_for(connection, decider(caller), limit + 1, offset)
    items, room = [], WINDOW_BYTES
    for each in found[:limit]:
        if room <= 0:
            break
        head = reading.head_of(connection, each.key)
        for call in reading.pending_calls(head):
            if call.call_id == each.call_id and decider(caller).may_decide(call.approvers, head):
                room -= byte_length(json_text(call.arguments))
                about = {"conversation_id": head.id, "agent": head.agent, "asked_at": each.asked_at}
                asker = {"user": reading.user_name(connection, head.user_id), "native": is_native(call.by)}
                items.append(WaitingCall.model_validate(vars(call) | about | asker))
    return Inbox(items=items, has_more=len(found) > limit or (room <= 0 and len(found) > len(items)))


def _nothing_to_decide() -> NotFound:
    return NotFound("No such call waits for you. It may have been decided, or its turn stopped.")


async def decide(
    resources: Resources,
    caller: Caller,
    conversation_id: str,
    call_id: str,
    verdict: Verdict,
    key: str | None,
) -> Decided:
    request = idempotency.request_key(key, "decide", conversation_id, call_id, verdict)
    given = ToolAnswer(call_id=call_id, approved=verdict.approved)

    def take(log: ConversationLog) -> None:
        head = log.head
        if head.visibility != "shown" or not _may_know_of(resources, log.connection, caller, head, call_id):
            raise _nothing_to_decide()
        owner = _owner(log.connection, head)
        try:
            turns.take_answer(resources, owner, log, given, by=decider(caller), reason=verdict.reason)
        except NotGranted:
            raise NotGranted(
                f"{owner.name} may no longer use {head.agent}, so it can only be denied."
            ) from None

    def once(log: ConversationLog) -> None:
        idempotency.once(log.transaction, caller, request, partial(take, log), conversation=log.head.key)

    try:
        found = await resources.store.read(lambda connection: find_any(connection, conversation_id))
    except NotFound:
        raise _nothing_to_decide() from None
    await resources.store.change(found.key, once)
    return Decided(conversation_id=conversation_id, call_id=call_id, approved=verdict.approved)


def _may_know_of(
    resources: Resources, connection: Connection, caller: Caller, head: Head, call_id: str
) -> bool:
    """To anyone else the conversation is no different from none. The right to decide is checked later."""
    if head.user_id == caller.user_id:
        return True
    if call := next((each for each in reading.pending_calls(head) if each.call_id == call_id), None):
        return decider(caller).may_decide(call.approvers, head)
    # An approver who comes second is told so.
    standing = catalog.standing(connection, head.agent)
    versions = {head.version, (standing and standing.published) or head.version}
    agents = [resources.catalog.version(connection, head.agent, each) for each in versions]
    return decider(caller).may_decide([name for each in agents for name in each.approvers], head)


def _owner(connection: Connection, head: Head) -> Caller:
    """The turn goes on with its owner's rights, never the approver's."""
    user = users.with_id(connection, head.user_id)
    guest = None if head.issuer_id is None else Guest(head.issuer_id, head.agent)
    return Caller(user.id, user.name, user.operator, guest=guest, claims=head.claims)


async def readdress(resources: Resources, agent_id: str) -> None:
    """Another version is published, so calls that wait go to the approvers that it names."""

    def concerned(connection: Connection) -> list[int]:
        return [
            key
            for key, agent, version in approvals.conversations_asking(connection)
            if any(
                each.definition.id == agent_id
                for each in resources.catalog.version(connection, agent, version).with_subagents()
            )
        ]

    def change(log: ConversationLog) -> None:
        root = resources.catalog.agent_of(log.connection, log.head)
        for call in reading.pending_calls(log.head):
            named = approvers.in_force(resources, log.connection, root, call.path, call.name)
            if call.state == "approval" and named and named != call.approvers:
                call.approvers, call.for_chat = named, None
                open_calls.put(log, call.model_dump())

    keys = await resources.store.read(concerned, slow=True)
    await asyncio.gather(*(resources.store.change(key, change) for key in keys))
