"""Storing the files that come with an imported conversation. They get new ids, which its rows must follow."""

import tempfile
from collections.abc import AsyncIterator
from typing import IO, Any

from inlay.core.arrivals import UNPREPARED, FilePiece, NewRow
from inlay.core.attachments import Attachment, plain_name
from inlay.runtime import uploads
from inlay.store import files
from inlay.store.log.conversation import ConversationLog, no_such_conversation
from inlay.store.store import BareStore

Contents = AsyncIterator[FilePiece | list[NewRow]]
"""A conversation's files, and then its rows."""


async def rows_after_files(
    store: BareStore, key: int, user_id: int, contents: Contents
) -> AsyncIterator[list[NewRow]]:
    new_ids: dict[str, str | Attachment] = {}
    piece = await anext(contents, None)
    while isinstance(first := piece, FilePiece):
        with tempfile.TemporaryFile() as whole:
            while isinstance(piece, FilePiece) and piece.id == first.id:
                whole.write(piece.data)
                piece = await anext(contents, None)
            new_ids[first.id] = await _keep(store, key, user_id, first, whole)
    while isinstance(piece, list):
        yield [row._replace(data=_renamed(row.data, new_ids)) for row in piece] if new_ids else piece
        piece = await anext(contents, None)


async def _keep(
    store: BareStore, key: int, user_id: int, about: FilePiece, whole: IO[bytes]
) -> str | Attachment:
    """Gives its new id, or all that a row is to say of it."""

    def keep(log: ConversationLog) -> None:
        if log.head.visibility not in ("staged", "shown"):
            raise no_such_conversation()
        files.keep(log.transaction, files.of_conversation(key), user_id, ids)

    if about.media_type == UNPREPARED:
        stored = await uploads.put_any(store, user_id, plain_name(about.name), whole)
        ids = stored.file_ids
    else:
        (file,) = await files.put(store, user_id, [files.NewFile(about.name, whole, about.media_type)])
        stored, ids = file.id, [file.id]
    await store.change(key, keep)
    return stored


def _renamed(value: Any, new_ids: dict[str, str | Attachment]) -> Any:
    """Wherever the id stands, so that a new kind of row needs nothing here."""
    if isinstance(value, dict):
        if isinstance(prepared := new_ids.get(str(value.get("id"))), Attachment):
            return prepared.model_dump()
        return {name: _renamed(each, new_ids) for name, each in value.items()}
    if isinstance(value, list):
        return [_renamed(each, new_ids) for each in value]
    return new if isinstance(value, str) and isinstance(new := new_ids.get(value), str) else value
