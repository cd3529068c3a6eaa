"""Links that show a conversation's messages, and nothing else of it, to other people."""

from datetime import datetime
from typing import Literal

from pydantic import BaseModel, Field

from inlay.core.attachments import Attachment
from inlay.core.requests import Name, Request
from inlay.core.rows import WebSource

SharedKind = Literal["user", "assistant"]
LINKS_PER_CONVERSATION = 100


class NewShare(Request):
    public: bool = False
    """Whether the link works without signing in."""


class CopyShare(Request):
    agent: Name | None = None


class Share(BaseModel):
    """A link, as its owner sees it."""

    id: str
    url: str
    conversation_id: str
    title: str | None
    public: bool
    created_at: datetime


class ShareList(BaseModel):
    items: list[Share]
    has_more: bool
    public_allowed: bool


class SharedRow(BaseModel):
    """These fields are the allow-list: whatever rows come to hold stays private until it is named here."""

    seq: int
    kind: SharedKind
    state: Literal["done", "interrupted"]
    text: str
    attachments: list[Attachment] = Field(default=[], exclude_if=lambda files: not files)
    """A message's. Of an image there is only the scaled copy, which has no metadata."""
    web_sources: list[WebSource] = Field(default=[], exclude_if=lambda sources: not sources)


class Shared(BaseModel):
    """What a link shows."""

    title: str | None
    rows: list[SharedRow]
    has_later: bool
