"""Queries about shared links."""

import secrets
from typing import Any, get_args

from pydantic_core import to_json
from sqlalchemy import Connection, delete, func, insert, select

from inlay.core.attachments import Attachment
from inlay.core.rows import Row
from inlay.core.shares import Shared, SharedKind, SharedRow
from inlay.store import files
from inlay.store.log import reading
from inlay.store.log.conversation import ConversationLog
from inlay.store.log.path import Path
from inlay.store.tables.accounts import users
from inlay.store.tables.conversations import conversations
from inlay.store.tables.shares import shares

PAGE_BYTES = 4 * 1024 * 1024
ATTACHMENT_BYTES = 4096
"""What one counts toward a page, for the look-up that it takes."""
_LINKS = select(shares, conversations.c.id.label("conversation_id")).join(
    conversations, conversations.c.key == shares.c.conversation
)


def create(log: ConversationLog, *, public: bool) -> str:
    """Gives the id of a link to the shown branch. It ends before any text that is still being written."""
    head, name = log.head, secrets.token_hex(16)
    tip = Path.shown(log.connection, head).before(min(head.open_seqs, default=head.last_seq + 1))
    link = {"id": name, "conversation": head.key, "user_id": head.user_id, "title": head.title}
    log.connection.execute(
        insert(shares).values(**link, tip_seq=tip, public=public, created_at=log.transaction.now)
    )
    return name


def count(connection: Connection, key: int) -> int:
    return connection.scalar(select(func.count()).where(shares.c.conversation == key)) or 0


def find(connection: Connection, name: str) -> Any:
    """None also while its owner is disabled."""
    enabled = _LINKS.join(users, users.c.id == shares.c.user_id).where(~users.c.disabled)
    return connection.execute(enabled.where(shares.c.id == name)).first()


def of_user(
    connection: Connection, user_id: int, conversation_id: str | None, limit: int, offset: int
) -> list[Any]:
    query = _LINKS.where(shares.c.user_id == user_id).order_by(shares.c.created_at.desc(), shares.c.id)
    if conversation_id is not None:
        query = query.where(conversations.c.id == conversation_id)
    return list(connection.execute(query.limit(limit).offset(offset)))


def revoke(connection: Connection, user_id: int, name: str) -> bool:
    own = shares.c.id == name, shares.c.user_id == user_id
    return connection.execute(delete(shares).where(*own)).rowcount > 0


def revoke_all(connection: Connection, key: int) -> None:
    connection.execute(delete(shares).where(shares.c.conversation == key))


def page(connection: Connection, link: Any, after_seq: int, limit: int) -> Shared:
    path = Path(connection, link.conversation, link.tip_seq)
    rows: list[SharedRow] = []
    room = PAGE_BYTES
    for row in reading.rows_of(path, after_seq + 1, kinds=get_args(SharedKind), scope="", forward=True):
        if len(rows) == limit or room <= 0:
            return Shared(title=link.title, rows=rows, has_later=True)
        if (attached := _shown_of(connection, link, row)) or row.text:
            rows.append(SharedRow.model_validate(row, from_attributes=True))
            rows[-1].attachments = attached
            room -= len(to_json(rows[-1])) + ATTACHMENT_BYTES * len(attached)
    return Shared(title=link.title, rows=rows, has_later=False)


def _shown_of(connection: Connection, link: Any, row: Row) -> list[Attachment]:
    """An image that has no scaled copy is left out, since its metadata may say where it was taken."""
    attached = [each for each in row.attachments if each.image or each.text]
    if not (scaled := [each.image.id for each in attached if each.image]):
        return attached
    held = {
        file.id: file for file in files.held_by(connection, files.of_conversation(link.conversation), scaled)
    }
    shown = []
    for each in attached:
        if each.image is None:
            shown.append(each)
        elif file := held.get(each.image.id):
            kind = file.media_type.partition(";")[0]
            shown.append(
                each.model_copy(update={"id": file.id, "media_type": kind, "size": file.size, "text": None})
            )
    return shown


def files_at(connection: Connection, link: Any, seq: int) -> list[files.File]:
    """Those that the link shows with one message."""
    path = Path(connection, link.conversation, link.tip_seq)
    rows = [*reading.rows_of(path, seq, seq, kinds=("user",), scope="")] if 0 < seq <= link.tip_seq else []
    ids = [name for row in rows for each in _shown_of(connection, link, row) for name in each.file_ids]
    return files.held_by(connection, files.of_conversation(link.conversation), ids)
