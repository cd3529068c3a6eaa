"""A conversation from a file, on its way from the reader to the store."""

import hashlib
import re
from array import array
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from inlay.core.conversations import Origin
from inlay.core.ratings import NewRating
from inlay.core.rows import Kind, RowState, Status
from inlay.core.text import json_text
from inlay.core.withholding import SEARCHED, is_search_result

MESSAGE_KINDS = ("user", "assistant")
"""The rows that count as messages, and that search covers."""
UNPREPARED = "application/x-unprepared"
"""The media type of a file from another product, which is read as an upload would be."""
_FILE_MARK = re.compile(r"^\[(image|attachment(: .{0,1000})?)\]$\n?", re.MULTILINE)


class NewRow(NamedTuple):
    turn: int
    kind: Kind
    state: RowState
    text: str
    path: str
    data: dict[str, Any]
    created_at: float
    rating: NewRating | None = None
    terms: str = ""
    """What the search index holds for it."""


class FilePiece(NamedTuple):
    """Some of a file that rows name by its id. One file's pieces follow one another."""

    id: str
    name: str
    media_type: str
    data: bytes


def _gist(kind: str, text: str, data: dict[str, Any]) -> bytes:
    """What a row is compared by, when a conversation is imported again, with its images or without."""
    if is_search_result(kind, text, data):
        text = SEARCHED  # As an export has it.
    if kind in ("user", "tool_result") and "[" in text:
        text = _FILE_MARK.sub("", text)
    return said(kind, text.rstrip("\n"), data)


def said(kind: str, text: str, data: dict[str, Any]) -> bytes:
    content = json_text([data["name"], data["arguments"]]) if kind == "tool_call" else text
    return f"{kind} {len(content)} {content}".encode()


class Outline:
    """The shape of a conversation's tree. Each row has a mark, which stands for it and all before it."""

    def __init__(self) -> None:
        self.marks = array("Q", [0])
        """By seq."""
        self.parents: dict[int, int] = {}
        """The parent of each row that does not follow the one before it."""
        self._starts: dict[int, int] = {}
        self._files: dict[int, int] = {}

    def __len__(self) -> int:
        return len(self.marks) - 1

    def parent_of(self, seq: int) -> int:
        return self.parents.get(seq, seq - 1)

    def end_below(self, seq: int) -> int:
        """The end of the newest branch that goes through a row."""
        last_child = {parent: first for first, parent in self.parents.items()}
        while seq in last_child or (seq < len(self) and seq + 1 not in self.parents):
            seq = last_child.get(seq, seq + 1)
        return seq

    def add(self, kind: str, text: str, data: dict[str, Any], parent: int) -> None:
        seq, marks, content = len(self.marks), self.marks, _gist(kind, text, data)
        if isinstance(files := data.get("attachments"), list) and files:
            self._files[seq] = len(files)
        mark = int.from_bytes(hashlib.sha256(marks[parent].to_bytes(8) + content).digest()[:8])
        if parent != seq - 1:
            while self._child(parent, mark):  # An answer may be given twice in the same words.
                mark = (mark + 1) % 2**64
            self.parents[seq], self._starts[mark] = parent, seq
        marks.append(mark)

    def places_in(self, stored: "Outline") -> "array[int]":
        """By seq here, the seq of the same row there, or 0."""
        places = array("I", [0])
        for seq in range(1, len(self.marks)):
            parent = self.parent_of(seq)
            is_lost = parent and not places[parent]
            places.append(0 if is_lost else stored._child(places[parent], self.marks[seq]))
        return places

    def files_lacking(self, stored: "Outline", places: "array[int]") -> int:
        """How many attachments those rows lack that are there already."""
        shared = ((count, places[seq]) for seq, count in self._files.items() if places[seq])
        return sum(max(0, count - stored._files.get(place, 0)) for count, place in shared)

    def _child(self, parent: int, mark: int) -> int:
        follows = parent < len(self) and self.marks[parent + 1] == mark
        return parent + 1 if follows else self._starts.get(mark, 0)


@dataclass
class Arrival:
    created_at: float
    updated_at: float = 0
    title: str | None = None
    source_id: str | None = None
    """Its id in the file."""
    keys: list[str] = field(default_factory=list)
    """What it is known by when it comes again, in order of preference."""
    pinned: bool = False
    archived: bool = False
    unseen: bool = False
    agent: str | None = None
    version: int | None = None
    model: str | None = None
    status: Status = "completed"
    origin: Origin | None = None
    unknown_effects: list[dict[str, Any]] = field(default_factory=list)
    outline: Outline = field(default_factory=Outline)
    tip: int = 0
    """The last row of the branch to show."""
    last_question: int = 0
    """The user's last message on that branch."""
    settled_rows: int = 0
    """Later rows belong to a turn that was under way."""
    merges: bool = False
    """Whether a later export may add branches anywhere. Otherwise it can only go on from the last row."""
    position: int = 0
    """Which conversation of the file, counting from 1."""
    left_out: str | None = None
    rows: list[NewRow] = field(default_factory=list)
    """All of them, or none if there are files or too many for one write. Then those follow, files first."""

    @property
    def is_long(self) -> bool:
        return len(self.rows) < len(self.outline)

    @property
    def key_by_date(self) -> str:
        """For another product's conversation whose id was lost on the way."""
        return import_key("began", f"{self.created_at:.3f}", self.title or "")


def import_key(*identity: str) -> str:
    return hashlib.sha256(json_text(identity).encode()).hexdigest()[:32]


def own_key(conversation_id: str) -> str:
    """The import key of a copy of one of Inlay's own conversations. It leads back to the original."""
    return f"id:{conversation_id}"
