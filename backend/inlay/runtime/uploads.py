"""Storing a file together with its rendition, which is what a model is shown: a scaled image, or text.

A rendition's media type says, in its parameters, what a row wants to know of it.
"""

import asyncio
import mimetypes
import tempfile
import uuid
from collections.abc import Sequence
from pathlib import PurePosixPath
from typing import IO

from inlay.config.limits import MIB
from inlay.core import tool
from inlay.core.attachments import MOST_ATTACHMENTS, Attachment, ExtractedText, ScaledImage, plain_name
from inlay.core.errors import BadFile, InlayError, NotFound
from inlay.knowledge import extraction, one_document
from inlay.offload import images, processes
from inlay.runtime.resources import Resources
from inlay.store import Connection, files
from inlay.store.files import File, NewFile
from inlay.store.store import BareStore

IMAGE_BUDGET = processes.Budget(seconds=30, memory_bytes=1024 * MIB)


async def put(store: BareStore, owner: int, name: str, source: IO[bytes]) -> Attachment:
    """It expires unless a conversation keeps its `file_ids`. Raises BadFile."""
    file_id = str(uuid.uuid4())
    media_type, rendition = await _render(owner, name, source, _rendition_id(file_id))
    return described(*await files.put(store, owner, [NewFile(name, source, media_type, file_id), rendition]))


async def put_returned(
    resources: Resources, owner: int, returned: Sequence[tool.File]
) -> tuple[list[Attachment], str | None]:
    """The files of a tool's result, or why they cannot be stored."""
    limit = resources.limits.file_bytes
    if len(returned) > MOST_ATTACHMENTS:
        return [], f"It returned more than the limit of {MOST_ATTACHMENTS} files."
    if any(len(each.data) > limit for each in returned):
        return [], f"It returned a file larger than the limit of {limit / MIB:g} MiB (limits.file_bytes)."
    try:
        store = resources.store
        return [await _put_bytes(store, owner, each) for each in returned], None
    except InlayError as error:
        return [], f"Its files could not be stored. {error.detail}"


async def _put_bytes(store: BareStore, owner: int, file: tool.File) -> Attachment:
    with tempfile.TemporaryFile() as source:
        await asyncio.to_thread(source.write, file.data)
        return await put_any(store, owner, plain_name(file.name), source)


async def put_any(store: BareStore, owner: int, name: str, source: IO[bytes]) -> Attachment:
    """A file that a model cannot read is stored for people to download."""
    try:
        return await put(store, owner, name, source)
    except BadFile:
        return described(*await files.put(store, owner, [NewFile(name, source, _named_type(name))]))


def find(connection: Connection, file: File) -> Attachment | None:
    """None for a file that did not come through `put`, such as one from an import."""
    try:
        return described(file, files.find(connection, _rendition_id(file.id)))
    except NotFound:
        return None


async def render_anew(store: BareStore, file: File) -> Attachment:
    async with files.on_disk(store, file) as source:
        _, rendition = await _render(file.owner, file.name, source, None)
    return described(file, *await files.put(store, file.owner, [rendition]))


def _rendition_id(file_id: str) -> str:
    return f"{file_id}-shown"


def _named_type(name: str, otherwise: str = "application/octet-stream") -> str:
    return mimetypes.guess_type(f"file{PurePosixPath(name).suffix}")[0] or otherwise


async def _render(owner: int, name: str, source: IO[bytes], file_id: str | None) -> tuple[str, NewFile]:
    """The file's media type, and its rendition."""
    source.seek(0)
    try:
        if images.is_image(source.read(16)):
            scaled = await processes.run(owner, images.scale, source, name, budget=IMAGE_BUDGET)
            media_type = f"{scaled.media_type}; width={scaled.width}; height={scaled.height}"
            return scaled.original_type, NewFile(scaled.name, scaled.data, media_type, file_id)
        text, scanned = await processes.run(owner, one_document.read, source, name, budget=extraction.BUDGET)
    except processes.OverBudget as error:
        raise BadFile(f"{name} could not be read. {error.detail}") from None
    rendition = NewFile(f"{name}.txt", text, f"text/plain; scanned_pages={scanned}", file_id)
    return _named_type(name, "text/plain"), rendition


def described(file: File, rendition: File | None = None) -> Attachment:
    attachment = Attachment(
        id=file.id, name=file.name, media_type=file.media_type.partition(";")[0], size=file.size
    )
    if rendition:
        kind, *parameters = rendition.media_type.split("; ")
        facts = dict(each.split("=") for each in parameters) | {"id": rendition.id, "size": rendition.size}
        if kind == "text/plain":
            attachment.text = ExtractedText.model_validate(facts)
        else:
            attachment.image = ScaledImage.model_validate(facts)
    return attachment
