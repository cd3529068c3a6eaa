"""The events that take a follower from its place in a log to the end of the shown branch."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from pydantic_core import to_json
from sqlalchemy import Connection

from inlay.core.conversations import WINDOW_ROWS, State
from inlay.store.log import bindings, reading
from inlay.store.log.bindings import Name
from inlay.store.log.path import Path
from inlay.store.tables.conversations import Head

SHARE_BYTES = 256 * 1024
"""What one user's followers are given in one read. The row that passes it is still given whole."""
FAR_ROWS = 2000
"""Finding the way from further back than this, through any number of segments, is a slow read."""
LARGE_STATE = 32 * 1024
MANY_STEPS = 10
"""After this many steps of one turn, its followers take several at a time: a `state` costs as much as one."""


class StreamEvent(NamedTuple):
    name: str
    data: bytes
    cursor: int


class LargeState(NamedTuple):
    """The last `state`, if it was too large to be sent again at every step."""

    pointers: frozenset[tuple[Name, int]]
    standing: tuple[Any, ...]
    is_behind: bool = False


@dataclass(frozen=True)
class KnownLifecycle:
    """The rows that the last `state`'s progress came from. They only save reading, so any two are equal."""

    rows: Sequence[Any] = field(default=(), compare=False)


class Place(NamedTuple):
    """What a follower has been told."""

    key: int
    last_seq: int
    merges: bool
    by_seq: bool = False
    open: tuple[tuple[int, tuple[int, int]], ...] = ()
    """The seq of each row that it knows as open, with the row's length and the seq before it."""
    revision: int | None = None
    """The head's, when it was last up to date; None while it is catching up."""
    switches: int | None = None
    """The head's, when it last looked; None before that."""
    large: LargeState | None = None
    is_far: bool = False
    """It may take a slow read to serve it."""
    lifecycle: KnownLifecycle = KnownLifecycle()

    def in_a_lull(self) -> "Place":
        return self._replace(revision=None, large=None) if self.large and self.large.is_behind else self


class Advance:
    def __init__(self, place: Place) -> None:
        self.events: list[StreamEvent] = []
        self.size = 0
        self.pausing = False
        self.owes_state = False
        """A reply has begun, and its first words do not wait for the `state` that goes with them."""
        self._place = place
        self._last_seq = place.last_seq
        self._open = dict(place.open)

    @property
    def place(self) -> Place:
        return self._place._replace(last_seq=self._last_seq, open=tuple(self._open.items()))

    def add_text(self, texts: dict[reading.TextFrom, list[str]]) -> None:
        for seq, (length, before) in self._open.items():
            if text := "".join(texts.get((self._place.key, seq, length), ())):
                self._open[seq] = length + len(text), before
                self._tell("delta", {"seq": seq, "text": text})

    def add_changes(self, connection: Connection, head: Head) -> None:
        if head.visibility != "shown":
            self._tell("deleted", {})
            return
        was_current, was_open = self._place.revision is not None, bool(self._open)
        is_far = head.tip_seq is not None and head.tip_seq - self._last_seq > FAR_ROWS
        was_far, self._place = self._place.is_far, self._place._replace(is_far=is_far, revision=None)
        if is_far and not was_far:
            return
        self._add_closed(connection, head)
        path = Path.shown(connection, head)
        self._last_seq = min(self._last_seq, head.last_seq)
        if self._is_on_another_branch(path, head):
            self._last_seq = path.before(self._last_seq + 1)
            self._place = self._place._replace(large=None, lifecycle=KnownLifecycle())
            self._tell("reset", {})
        first = self._last_seq + 1
        for row in reading.page_to_send(path, first, path.tip, limit=WINDOW_ROWS, room=SHARE_BYTES):
            if row["state"] == "open":
                self._open[row["seq"]] = len(row["text"]), self._last_seq
            self._last_seq = row["seq"]
            self._tell("row", row)
        at_end = self._last_seq >= path.tip
        self.owes_state = at_end and was_current and not was_open and path.tip in self._open
        at_end &= not self.owes_state
        self._place = self._place._replace(revision=head.revision if at_end else None, switches=head.switches)
        if at_end:
            self._add_state(path, head)
            self.pausing = head.status == "running" and head.steps > MANY_STEPS

    def _add_closed(self, connection: Connection, head: Head) -> None:
        for seq in [seq for seq in self._open if seq not in head.open_seqs]:
            del self._open[seq]
            self._tell("row", reading.rows_between(connection, head.key, seq, seq)[0])

    def _tell(self, name: str, data: object) -> int:
        cursor = self._open[min(self._open)][1] if self._open else self._last_seq
        encoded = to_json(data, inf_nan_mode="null")
        self.events.append(StreamEvent(name, encoded, cursor))
        self.size += len(encoded)
        return len(encoded)

    def _is_on_another_branch(self, path: Path, head: Head) -> bool:
        if self._place.switches is not None:
            return self._place.switches != head.switches
        # Only the cursor says what a newcomer holds. Past it, that may be open rows of any branch.
        cursor = self._last_seq
        if cursor == 0:
            return False
        # The next snapshot would end its cursor before an open row too, and be reset again.
        return not path.holds(cursor) or any(
            point.seq not in head.open_seqs for point in path.turns_after(cursor)
        )

    def _add_state(self, path: Path, head: Head) -> None:
        connection, large = path.connection, self._place.large
        waiting = tuple(call.call_id for call in reading.pending_calls(head))
        standing = head.status, head.turn, head.stop is None, head.title, waiting
        if large and self._place.merges:
            large = LargeState(self._add_changed_state(path, head, dict(large.pointers)), standing)
        elif large and head.status == "running" and standing == large.standing:
            large = large._replace(is_behind=True)
        elif self._tell("state", self._state(path, head, reading.scopes(connection, head.key))) > LARGE_STATE:
            large = LargeState(frozenset(bindings.current(connection, head.key).items()), standing)
        else:
            large = None
        self._place = self._place._replace(large=large)

    def _state(self, path: Path, head: Head, values: bindings.Scopes) -> State:
        rows = reading.newest_lifecycle(path, self._place.lifecycle.rows)
        kept = rows if sum(row.size for row in rows) <= LARGE_STATE else ()
        self._place = self._place._replace(lifecycle=KnownLifecycle(kept))
        return reading.state(head, values, rows)

    def _add_changed_state(
        self, path: Path, head: Head, told: bindings.Pointers
    ) -> frozenset[tuple[Name, int]]:
        """Of each scope that has lost no name, only what is new."""
        now = bindings.current(path.connection, head.key)
        merged = {scope for scope, _ in told} - {scope for scope, _ in told.keys() - now.keys()}
        new = {name: seq for name, seq in now.items() if name[0] not in merged or told.get(name) != seq}
        values = {scope: {} for scope in merged} | bindings.values(path.connection, head.key, new)
        self._tell("state", {**vars(self._state(path, head, values)), "merge": sorted(merged)})
        return frozenset(now.items())


class AdvanceBySeq(Advance):
    """For a follower of one turn, whose rows are neighbours in the log whichever branch is shown.

    Each commit's text is a `delta` of its own, and in place of a `state` comes `waiting`, with the calls.
    """

    def add_text(self, texts: dict[reading.TextFrom, list[str]]) -> None:
        for seq, (length, before) in self._open.items():
            for piece in texts.get((self._place.key, seq, length), ()):
                length += len(piece)
                self._tell("delta", {"seq": seq, "text": piece})
            self._open[seq] = length, before

    def add_changes(self, connection: Connection, head: Head) -> None:
        if head.visibility != "shown":
            self._tell("deleted", {})
            return
        self._add_closed(connection, head)
        path, first = Path(connection, head.key, head.last_seq, straight=True), self._last_seq + 1
        for row in reading.page_to_send(path, first, path.tip, limit=WINDOW_ROWS, room=SHARE_BYTES):
            if row["state"] == "open":
                self._open[row["seq"]], row["text"] = (0, self._last_seq), ""
            self._last_seq = row["seq"]
            self._tell("row", row)
        self.add_text(reading.open_pieces(connection, [(head.key, n, 0) for n in self._open if n >= first]))
        at_end = self._last_seq >= path.tip
        self._place = self._place._replace(revision=head.revision if at_end else None)
        if at_end and (waiting := reading.pending_calls(head)):
            self._tell("waiting", waiting)


def advance_all(connection: Connection, wishes: list[tuple[int, Place]]) -> list[Advance | None]:
    """For each viewer and place. Those at one place share its events; None is for one past its share."""
    places = {place for _, place in wishes}
    known: dict[int, int] = {}
    for place in places:
        revision = -1 if place.revision is None else place.revision
        known[place.key] = min(revision, known.get(place.key, revision))
    heads = reading.changed_heads(connection, known)
    wanted = {(place.key, seq, length) for place in places for seq, (length, _) in place.open}
    texts = reading.open_pieces(connection, wanted)
    advances: dict[Place, Advance] = {}
    spent = Counter[int]()
    for viewer, place in wishes:
        if place not in advances and spent[viewer] < SHARE_BYTES:
            advance = advances[place] = (AdvanceBySeq if place.by_seq else Advance)(place)
            advance.add_text(texts)
            if (head := heads.get(place.key)) and head.revision != place.revision:
                advance.add_changes(connection, head)
            spent[viewer] += advance.size
    return [advances.get(place) for _, place in wishes]
