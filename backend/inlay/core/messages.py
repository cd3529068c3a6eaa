"""What a model is shown, in no provider's format. Each adapter in `inlay.models` maps these to its own.

A new kind of content, such as audio, is a class here, named in `Part`, and a case in each adapter.
"""

from dataclasses import dataclass, field
from typing import Any, Literal

from inlay.core.attachments import Attachment

Role = Literal["user", "assistant", "tool"]


class _Worded:
    __slots__ = ()
    text: str

    def add(self, paragraph: str) -> None:
        self.text = f"{self.text}\n\n{paragraph}" if self.text else paragraph


@dataclass(slots=True)
class Text(_Worded):
    text: str


@dataclass(slots=True)
class Image:
    """In a user's message, or after the results that it came with."""

    media_type: str
    data: bytes


@dataclass(slots=True)
class Reasoning:
    """The thinking behind a reply, often signed or encrypted. Only the model that wrote it is shown it."""

    opaque: dict[str, Any]


@dataclass(slots=True)
class ToolCall:
    id: str
    name: str
    arguments: dict[str, Any]
    opaque: dict[str, Any] = field(default_factory=dict)
    """As with `Reasoning`, empty for every model but the one that made the call."""


@dataclass(slots=True)
class ToolResult(_Worded):
    call_id: str
    name: str
    text: str


Part = Text | Image | Reasoning | ToolCall | ToolResult


@dataclass(slots=True)
class Attached:
    """A file whose contents are read only once a request is sure to hold them."""

    file: Attachment
    beside: Text | ToolResult
    room: int = 0
    """How many bytes of the request it may take."""

    @property
    def rendition(self) -> str:
        """The id of what a model can be shown of it, if there is anything."""
        shown = self.file.image or self.file.text
        return shown.id if shown else ""


@dataclass(slots=True)
class Message:
    """A `tool` message follows a reply that made calls, and holds one result for each."""

    role: Role
    parts: list[Part]
    seq: int = 0
    """The row that it begins at, if it comes from the log. Results have the seq of their reply."""
    size: int = 0
    """Roughly how many bytes of a request it takes."""
    attached: tuple[Attached, ...] = ()
    """They have become parts by the time that an adapter gets the message."""
    encoded: tuple[object, bytes] | None = field(default=None, init=False, compare=False, repr=False)
    """The form in which it was last sent, and its JSON in that form. Whoever changes it clears this."""

    @property
    def text(self) -> str:
        return "\n\n".join(part.text for part in self.parts if isinstance(part, Text))

    @property
    def images(self) -> list[Image]:
        return [part for part in self.parts if isinstance(part, Image)]


@dataclass(slots=True)
class Tool:
    name: str
    description: str
    parameters: dict[str, Any]
