"""The file store. Equal contents of one owner are stored once, and go with their last reference.

`put` stores files, which expire unless a later transaction `keep`s them for a holder: a conversation, say.
So a file becomes part of something in the same commit as the row that names it, and a crash leaks nothing.
"""

import asyncio
import hashlib
import io
import os
import tempfile
import uuid
from collections import Counter
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO, Any, NamedTuple

from sqlalchemy import (
    ColumnElement,
    Connection,
    bindparam,
    delete,
    exists,
    func,
    insert,
    select,
    text,
    tuple_,
    update,
)

from inlay.core.errors import Conflict, NotFound
from inlay.store import quota
from inlay.store.db.database import StorageUnavailable
from inlay.store.db.prepared import Prepared
from inlay.store.log.conversation import Transaction
from inlay.store.store import BareStore
from inlay.store.tables.files import contents, pieces, references

INSTALLATION = 0
"""The owner of what is no user's, such as an agent's code."""
UNKEPT_FOR_S = 86400
PIECE_BYTES = 256 * 1024
BATCH_BYTES = 4 * PIECE_BYTES
BATCH_ROWS = 200
_UNKEPT = ""
_CONVERSATION = "conversation:"
# Spelled out, since an index on a condition serves only a query that names its value.
_ERASING = text("file_content.state = 'erasing'")


@dataclass(frozen=True)
class NewFile:
    name: str
    data: bytes | Path | IO[bytes]
    """A file on disk must not change until `put` returns."""
    media_type: str = "application/octet-stream"
    id: str | None = None
    """In place of a random one."""

    def open(self) -> io.BytesIO | io.BufferedReader:
        if isinstance(self.data, bytes | Path):
            return io.BytesIO(self.data) if isinstance(self.data, bytes) else self.data.open("rb")
        self.data.flush()
        os.lseek(self.data.fileno(), 0, os.SEEK_SET)
        return open(os.dup(self.data.fileno()), "rb")


class File(NamedTuple):
    id: str
    """Random, so it can be public."""
    name: str
    media_type: str
    content: str
    owner: int
    digest: str
    """SHA-256, in hexadecimal."""
    size: int


_FILES = select(
    *references.c["id", "name", "media_type", "content"], *contents.c["owner", "digest", "size"]
).join_from(references, contents, references.c.content == contents.c.key)
_ANY_OF = Prepared(select(exists().where(references.c.holder == bindparam("holder")).label("found")))


def of_conversation(key: int) -> str:
    """The holder whose files are erased with the conversation."""
    return f"{_CONVERSATION}{key}"


def no_such_file() -> NotFound:
    return NotFound("There is no such file. It may have expired or been deleted.", code="unknown_file")


def find(connection: Connection, file_id: str, *, holder: str | None = None) -> File:
    """Whoever owns it: the caller checks `owner`. Raises NotFound."""
    query = _FILES.where(references.c.id == file_id, contents.c.state == "whole")
    if holder is not None:
        query = query.where(references.c.holder == holder)
    if (found := connection.execute(query.limit(1)).first()) is None:
        raise no_such_file()
    return File(*found)


def held_by(connection: Connection, holder: str, ids: Sequence[str] | None = None) -> list[File]:
    held = _FILES.where(references.c.holder == holder)
    queries = [held] if ids is None else [held.where(references.c.id.in_(each)) for each in _groups(ids)]
    return [File(*found) for query in queries for found in connection.execute(query)]


def holds_any(connection: Connection, holder: str) -> bool:
    return bool(_ANY_OF.first(connection, holder=holder).found)


def conversations_holding(connection: Connection, file_id: str) -> list[int]:
    holders = connection.scalars(select(references.c.holder).where(references.c.id == file_id))
    return [int(each.removeprefix(_CONVERSATION)) for each in holders if each.startswith(_CONVERSATION)]


async def stream(store: BareStore, file: File) -> AsyncIterator[bytes]:
    """Raises NotFound if the file is erased meanwhile."""
    for start in range(0, file.size, PIECE_BYTES):
        query = select(pieces.c.data).where(pieces.c.content == file.content, pieces.c.start == start)
        piece = await store.read(partial(Connection.scalar, statement=query), slow=file.size > PIECE_BYTES)
        if piece is None:
            raise no_such_file()
        yield piece


async def read(store: BareStore, file: File) -> bytes:
    return b"".join([piece async for piece in stream(store, file)])


@asynccontextmanager
async def on_disk(store: BareStore, file: File) -> AsyncIterator[IO[bytes]]:
    """In a temporary file, which a worker process can be handed."""
    with tempfile.TemporaryFile() as copy:
        async for piece in stream(store, file):
            copy.write(piece)
        yield copy


async def put(store: BareStore, owner: int, new: Sequence[NewFile]) -> list[File]:
    """Store files, in order, within the owner's quota."""
    stored: list[File] = []
    try:
        for group in _groups(new):
            files = await asyncio.to_thread(list, map(partial(_measure, owner), group))
            stored += files
            entered = await store.write(partial(_enter, files=files), slow=True)
            stored[-len(files) :] = entered
            unknown = {a.content: each for a, b, each in zip(files, entered, group, strict=True) if a == b}
            await _write(store, unknown)
    except BaseException:
        with suppress(StorageUnavailable):
            await discard(store, [file.id for file in stored])
        raise
    return stored


async def discard(store: BareStore, ids: Sequence[str]) -> None:
    """Let go of files that were put and will not be kept after all."""
    await store.write(partial(drop, holder=_UNKEPT, ids=ids), slow=True)


def _groups(items: Sequence[Any]) -> Iterator[Sequence[Any]]:
    return (items[start : start + BATCH_ROWS] for start in range(0, len(items), BATCH_ROWS))


def _measure(owner: int, new: NewFile) -> File:
    with new.open() as source:
        digest, size = hashlib.file_digest(source, "sha256").hexdigest(), source.seek(0, io.SEEK_END)
    return File(new.id or str(uuid.uuid4()), new.name, new.media_type, uuid.uuid4().hex, owner, digest, size)


def _enter(transaction: Transaction, files: list[File]) -> list[File]:
    """Refer to each file, pointing it at content that its owner has already, if there is any."""
    transaction.serialize()
    connection, owner = transaction.connection, files[0].owner
    same = contents.c.owner == owner, contents.c.digest.in_({file.digest for file in files})
    known = select(contents.c.digest, contents.c.key).where(*same, contents.c.state == "whole")
    keys: dict[str, str] = {each.digest: each.key for each in connection.execute(known)}
    if fresh := [
        {"key": file.content, "owner": owner, "digest": file.digest, "size": file.size, "state": "writing"}
        for file in files
        if keys.setdefault(file.digest, file.content) == file.content
    ]:
        connection.execute(insert(contents), fresh)
        quota.add(transaction, owner, sum(int(each["size"]) for each in fresh))
        transaction.asking_for_room |= {owner} - {INSTALLATION}
    files = [file._replace(content=keys[file.digest]) for file in files]
    _refer(connection, _UNKEPT, files, transaction.now + UNKEPT_FOR_S)
    return files


def _refer(connection: Connection, holder: str, files: Sequence[File], expires_at: float | None) -> None:
    connection.execute(
        insert(references), [{**file._asdict(), "holder": holder, "expires_at": expires_at} for file in files]
    )


async def _write(store: BareStore, sources: dict[str, NewFile]) -> None:
    def add(transaction: Transaction, batch: list[dict[str, Any]], state: str) -> None:
        still_wanted = update(contents).where(contents.c.key.in_(sources), contents.c.state == "writing")
        if transaction.connection.execute(still_wanted.values(state=state)).rowcount < len(sources):
            raise Conflict("The file was deleted while it was being stored.")
        if batch:
            transaction.connection.execute(insert(pieces), batch)

    batches, state = _batches(sources), "writing"
    while sources and state == "writing":
        batch, state = await asyncio.to_thread(next, batches)
        await store.write(partial(add, batch=batch, state=state), slow=True)


def _batches(sources: dict[str, NewFile]) -> Iterator[tuple[list[dict[str, Any]], str]]:
    """Pieces to write, and the state that they leave the contents in."""
    batch, size = [], 0
    for key, new in sources.items():
        with new.open() as source:
            while data := source.read(PIECE_BYTES):
                batch.append({"content": key, "start": source.tell() - len(data), "data": data})
                if (size := size + len(data)) >= BATCH_BYTES:
                    yield batch, "writing"
                    batch, size = [], 0
    yield batch, "whole"


def keep(transaction: Transaction, holder: str, owner: int, ids: Sequence[str]) -> list[File]:
    """Hold the owner's files, new or held by others, until `drop`. Raises NotFound for anyone else's."""
    connection, found = transaction.connection, {}
    for group in _groups(ids):
        transaction.serialize()
        named = references.c.id.in_(group)
        query = _FILES.where(named, contents.c.owner == owner, contents.c.state == "whole")
        files = {record.id: File(*record) for record in connection.execute(query)}
        if files.keys() != set(group):
            raise no_such_file()
        connection.execute(delete(references).where(named, references.c.holder.in_([_UNKEPT, holder])))
        _refer(connection, holder, list(files.values()), None)
        found |= files
    return [found[file_id] for file_id in ids]


def drop(transaction: Transaction, holder: str, ids: Sequence[str] | None = None) -> None:
    """Let go of some of a holder's files, or of all. `purge` then erases what nothing refers to."""
    held = references.c.holder == holder
    for condition in [held] if ids is None else [held & references.c.id.in_(each) for each in _groups(ids)]:
        _drop_where(transaction, condition)


def _drop_where(transaction: Transaction, condition: ColumnElement[bool]) -> int:
    connection = transaction.connection
    keys = connection.scalars(delete(references).where(condition).returning(references.c.content)).all()
    unused = ~exists().where(references.c.content == contents.c.key)
    for group in _groups(keys):
        transaction.serialize()
        doomed = update(contents).where(contents.c.key.in_(group), contents.c.state != "erasing", unused)
        freed = Counter[int]()
        for owner, size in connection.execute(
            doomed.values(state="erasing").returning(contents.c.owner, contents.c.size)
        ):
            freed[owner] += size
        for owner, size in freed.items():
            quota.add(transaction, owner, -size)
    return len(keys)


async def drop_expired(store: BareStore, now: float) -> None:
    expired = select(references.c.id).where(references.c.expires_at <= now).limit(BATCH_ROWS)
    batch = partial(_drop_where, condition=(references.c.holder == _UNKEPT) & references.c.id.in_(expired))
    while await store.write(batch, slow=True):
        pass
    await purge(store)


async def purge(store: BareStore) -> None:
    """Erase the contents that nothing refers to. Safe to repeat."""
    while await store.write(_purge_batch, slow=True):
        pass


def _purge_batch(transaction: Transaction) -> bool:
    connection = transaction.connection
    keys = connection.scalars(select(contents.c.key).where(_ERASING).limit(BATCH_ROWS)).all()
    if not keys:
        return False
    left = select(pieces.c.content, pieces.c.start, func.length(pieces.c.data))
    batch, size = [], 0
    for key, start, length in connection.execute(
        left.where(pieces.c.content.in_(keys)).limit(BATCH_ROWS)
    ).all():
        if (size := size + length) <= BATCH_BYTES:
            batch.append((key, start))
    if batch:
        among = pieces.c.content.in_({key for key, _ in batch})
        connection.execute(delete(pieces).where(among, tuple_(*pieces.primary_key).in_(batch)))
    else:
        connection.execute(delete(contents).where(contents.c.key.in_(keys)))
    return True
