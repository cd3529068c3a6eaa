"""Finding, reading, changing and deleting one's own conversations."""

import asyncio
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from inlay.core.conversations import Conversation, ConversationPage
from inlay.core.errors import ForeignAgent
from inlay.core.requests import NAME_PATTERN, Edit
from inlay.core.rows import Status
from inlay.runtime.resources import Resources
from inlay.service import admission, idempotency, models, moves, search
from inlay.service.access import Caller
from inlay.store import Connection, Head, erasure, listing
from inlay.store.db.database import StorageUnavailable
from inlay.store.log import reading, staging
from inlay.store.log.conversation import ConversationLog, no_such_conversation
from inlay.store.requests import RequestKey

_ERASING: set[asyncio.Task[None]] = set()


@dataclass(frozen=True)
class Target:
    """A conversation as a client names it. `agent` is the agent that the client is bound to."""

    id: str
    agent: str | None = None
    allow_foreign_agent: bool = False


@dataclass(frozen=True)
class Listing:
    agent: str | None = None
    status: Status | None = None
    q: str | None = None
    archived: bool | None = None
    pinned: bool | None = None
    limit: int = 100
    offset: int = 0


def find_any(connection: Connection, conversation_id: str) -> Head:
    """With no access check: for operators."""
    head = (
        reading.shown_head(connection, conversation_id)
        if re.fullmatch(NAME_PATTERN, conversation_id)
        else None
    )
    if head is None:
        raise no_such_conversation()
    return head


def own(connection: Connection, caller: Caller, target: Target, *, driving: bool = False) -> Head:
    """The one access check for a conversation. Another user's is no different from none."""
    head = find_any(connection, target.id)
    if head.user_id != caller.user_id:
        raise no_such_conversation()
    if target.agent not in (None, head.agent) and (driving or not target.allow_foreign_agent):
        remedy = "Switch to it to go on" if driving else "Pass allow_foreign_agent=true to read it"
        raise ForeignAgent(f"This conversation belongs to the agent {head.agent}. {remedy}.")
    return head


async def find_own(resources: Resources, caller: Caller, target: Target, *, driving: bool = False) -> Head:
    return await resources.store.read(
        partial(own, caller=caller, target=target, driving=driving), snapshot=False
    )


def still_shown(log: ConversationLog) -> Head:
    """A delete may have come between the access check and the lock."""
    if log.head.visibility != "shown":
        raise no_such_conversation()
    return log.head


def current_conversation(log: ConversationLog) -> Conversation:
    return reading.conversation_of(log.head)


async def change_own(
    resources: Resources,
    caller: Caller,
    target: Target,
    request: RequestKey | None,
    work: Callable[[ConversationLog], None],
    *,
    driving: bool = True,
    slow: bool = False,
) -> Conversation:
    """Do `work` on one of the caller's conversations, unless this request has done it."""

    def change(log: ConversationLog) -> Conversation:
        key = still_shown(log).key
        idempotency.once(log.transaction, caller, request, lambda: work(log), conversation=key)
        return current_conversation(log)

    head = await find_own(resources, caller, target, driving=driving)
    return await resources.store.change(head.key, change, slow=slow)


async def list_own(resources: Resources, caller: Caller, wanted: Listing) -> ConversationPage:
    query, limit, offset = (wanted.q or "").strip(), wanted.limit + 1, wanted.offset
    archived = False if wanted.archived is None and not query else wanted.archived
    narrow = listing.shown_to(
        caller.user_id, agent=wanted.agent, status=wanted.status, archived=archived, pinned=wanted.pinned
    )

    def newest(connection: Connection) -> list[Conversation]:
        return [reading.conversation_of(head) for head in listing.newest(connection, narrow, limit, offset)]

    if query:
        found = await search.find(resources.store, caller.user_id, query, narrow, limit, offset)
    else:
        found = await resources.store.read(newest, slow=True)
    return ConversationPage.model_construct(items=found[: wanted.limit], has_more=len(found) > wanted.limit)


async def edit(
    resources: Resources,
    caller: Caller,
    target: Target,
    changes: Edit,
    key: str | None = None,
    *,
    switch: Callable[[ConversationLog], None] | None = None,
    slow: bool = False,
) -> Conversation:
    """`switch` shows the branch that `changes` names."""
    request = idempotency.request_key(key, "edit", target.id, changes.model_dump(exclude_unset=True))

    def change(log: ConversationLog) -> None:
        if switch:
            switch(log)
        if changes.version is not None:
            moves.move(resources, caller, log, changes.version)
        if changes.model is not None:
            resolved = admission.resolve_agent(
                resources, log.connection, caller, log.head.agent, log.head.version
            )
            models.choose(resources, resolved, log.head, changes.model)
        if "title" in changes.model_fields_set:
            log.rename(" ".join((changes.title or "").split()) or None)
        for name, value in changes.model_dump(
            exclude={"title", "version", "branch", "model"}, exclude_none=True
        ).items():
            setattr(log.head, name, value)

    # Marking as seen is part of reading.
    driving = changes.model_fields_set != {"unseen"}
    return await change_own(resources, caller, target, request, change, driving=driving, slow=slow)


async def delete(resources: Resources, caller: Caller, target: Target) -> None:
    """A short conversation is erased before this returns, and a long one soon after."""
    store = resources.store

    def hide(log: ConversationLog) -> bool:
        still_shown(log)
        erasure.hide(log)
        return erasure.is_short(log)

    async def erase() -> None:
        # It is gone for good by now; if erasing fails, housekeeping finishes it.
        with suppress(StorageUnavailable):
            await erasure.erase(store, key)
            await staging.drop_abandoned(store, caller.user_id)  # They may be copies of this one.
            for kind in resources.kinds.values():
                await kind.tidy(resources, target.id)

    key = (await find_own(resources, caller, target)).key
    is_short = await store.change(key, hide)
    _ERASING.add(erasing := asyncio.create_task(erase()))
    erasing.add_done_callback(_ERASING.discard)
    if is_short:
        await asyncio.shield(erasing)
