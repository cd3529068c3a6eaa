"""Sharing a conversation by a link, and what the link's readers may do."""

import pickle
import re
import tempfile
from datetime import UTC, datetime
from typing import Any

from inlay.core.arrivals import FilePiece
from inlay.core.conversations import MAX_PAGE, Conversation
from inlay.core.errors import Forbidden, LimitReached, NotFound, TooLarge
from inlay.core.requests import NAME_PATTERN
from inlay.core.shares import LINKS_PER_CONVERSATION, NewShare, Share, Shared, ShareList
from inlay.runtime.resources import Resources
from inlay.service import idempotency, installation
from inlay.service.access import Caller, not_signed_in
from inlay.service.conversations import Target, find_own, still_shown
from inlay.store import Connection, files, shares
from inlay.store.log.conversation import ConversationLog, Transaction


def _no_such_link() -> NotFound:
    return NotFound("There is no such link. It may have been revoked, or its conversation deleted.")


def _described(link: Any, base_url: str) -> Share:
    derived = {"url": f"{base_url}/s/{link.id}", "created_at": datetime.fromtimestamp(link.created_at, UTC)}
    return Share.model_validate(link._asdict() | derived)


async def create(
    resources: Resources, caller: Caller, target: Target, wanted: NewShare, key: str | None
) -> Share:
    if wanted.public and not resources.config.settings.public_shares:
        raise Forbidden(
            "Links here are for signed-in users only. An operator can allow others with public_shares."
        )
    request = idempotency.request_key(key, "share", target.id, wanted)

    def add(log: ConversationLog) -> Any:
        head = still_shown(log)

        def new_link() -> str:
            if shares.count(log.connection, head.key) >= LINKS_PER_CONVERSATION:
                raise LimitReached(
                    f"A conversation has at most {LINKS_PER_CONVERSATION} links. Revoke one first."
                )
            return shares.create(log, public=wanted.public)

        name = idempotency.once(log.transaction, caller, request, new_link, conversation=head.key)
        return shares.find(log.connection, name)

    link = await resources.store.change((await find_own(resources, caller, target, driving=True)).key, add)
    if link is None:
        raise _no_such_link()
    return _described(link, await installation.public_url(resources))


async def list_own(
    resources: Resources, caller: Caller, conversation_id: str | None, limit: int, offset: int
) -> ShareList:
    base_url = await installation.public_url(resources)
    found = await resources.store.read(
        lambda connection: shares.of_user(connection, caller.user_id, conversation_id, limit + 1, offset)
    )
    return ShareList(
        items=[_described(each, base_url) for each in found[:limit]],
        has_more=len(found) > limit,
        public_allowed=resources.config.settings.public_shares,
    )


async def revoke(resources: Resources, caller: Caller, name: str, key: str | None) -> None:
    request = idempotency.request_key(key, "unshare", name)

    def remove(transaction: Transaction) -> None:
        if not shares.revoke(transaction.connection, caller.user_id, name):
            raise _no_such_link()

    await idempotency.write_once(resources.store, caller, request, remove)


def _readable(resources: Resources, connection: Connection, caller: Caller | None, name: str) -> Any:
    """`caller` is None for someone who is not signed in, who cannot tell a private link from none."""
    link = shares.find(connection, name) if re.fullmatch(NAME_PATTERN, name) else None
    if caller is None and not (link and link.public and resources.config.settings.public_shares):
        raise not_signed_in()
    if link is None:
        raise _no_such_link()
    return link


async def read(resources: Resources, caller: Caller | None, name: str, after_seq: int, limit: int) -> Shared:
    def page(connection: Connection) -> Shared:
        return shares.page(connection, _readable(resources, connection, caller, name), after_seq, limit)

    return await resources.store.read(page, slow=True)


async def _files_at(resources: Resources, caller: Caller | None, name: str, seq: int) -> list[files.File]:
    return await resources.store.read(
        lambda connection: shares.files_at(connection, _readable(resources, connection, caller, name), seq),
        slow=True,
    )


async def file(resources: Resources, caller: Caller | None, name: str, seq: int, file_id: str) -> files.File:
    for each in await _files_at(resources, caller, name, seq):
        if each.id == file_id:
            return each
    raise files.no_such_file()


async def copy(
    resources: Resources, caller: Caller, name: str, agent: str | None, key: str | None
) -> Conversation:
    """It imports what the caller can read, so nothing else can come along."""
    from inlay.formats import batches
    from inlay.service.transfer import importing

    page, most = await read(resources, caller, name, 0, MAX_PAGE), resources.limits.import_bytes
    copied: set[str] = set()
    with tempfile.TemporaryFile() as scratch:

        def add(record: object) -> None:
            pickle.dump(record, scratch)
            if scratch.tell() > most:
                raise TooLarge(
                    f"The conversation is larger than the {most:,} bytes that can be copied at once."
                )

        add((agent or installation.ASSISTANT.id, page.title))
        while True:
            add([row.model_dump() for row in page.rows])
            for seq in [row.seq for row in page.rows if row.attachments]:
                for held in await _files_at(resources, caller, name, seq):
                    if held.id not in copied:
                        copied.add(held.id)
                        async for data in files.stream(resources.store, held):
                            add(FilePiece(held.id, held.name, held.media_type, data))
            if not page.has_later:
                break
            page = await read(resources, caller, name, page.rows[-1].seq, MAX_PAGE)
        add(None)
        return await importing.import_messages(resources, caller, scratch, key, batches.of_share)
