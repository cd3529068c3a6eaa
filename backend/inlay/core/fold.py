"""The fold: how events and further pages turn one snapshot into the next. It does no I/O.

The rows in view never have a gap, so a row is found by its seq alone. A closed row never changes,
so whatever arrives late or twice is harmless.
"""

from collections.abc import Mapping
from typing import Any

from inlay.core.conversations import Delta, Snapshot, State
from inlay.core.progress import Tracker
from inlay.core.rows import Row

Change = Row | Delta | State
_CHANGES: dict[str, type[Change]] = {"row": Row, "delta": Delta, "state": State}


def change_from(event: str, data: Mapping[str, Any]) -> Change | None:
    """The change that an event carries. None for one that changes no snapshot, such as `error`."""
    kind = _CHANGES.get(event)
    return kind.model_validate(data) if kind else None


class Fold:
    """Takes over a snapshot and keeps it current, in place."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        # Rows from the stream that do not touch the window yet. They join it when pages close the gap.
        self._aside: dict[int, Row] = {}
        self._tracker = Tracker(snapshot.rows)
        self._progress_is_stale = False

    @property
    def snapshot(self) -> Snapshot:
        view = self._snapshot
        if self._progress_is_stale:
            self._progress_is_stale = False
            view.progress = self._tracker.progress(view.conversation.status, view.subagent_outputs)
        return view

    @property
    def cursor(self) -> int:
        return self._snapshot.cursor

    def row(self, seq: int) -> Row | None:
        index = self._index(seq)
        return self._aside.get(seq) if index is None else self._snapshot.rows[index]

    def apply(self, change: Change) -> None:
        match change:
            case Row():
                self._upsert(change.model_copy())
            case Delta():
                row = self.row(change.seq)
                if row and row.state == "open":
                    row.text += change.text
            case State():
                for name in State.model_fields:
                    setattr(self._snapshot, name, getattr(change, name))
                self._progress_is_stale = True

    def add_page(self, page: Snapshot) -> int:
        """Join a page that touches or overlaps the window, and return how many rows are new."""
        view = self._snapshot
        held = len(view.rows)
        for row in page.rows:
            # An open row's text is left to the stream, whose next delta continues its own copy.
            if row.state != "open" or self.row(row.seq) is None:
                self._keep(row)
        if page.rows and not view.rows:
            self._append(self._aside.pop(page.rows[0].seq))
        view.conversation.last_seq = max(view.conversation.last_seq, page.conversation.last_seq)
        self._join()
        return len(view.rows) - held

    def _index(self, seq: int) -> int | None:
        rows = self._snapshot.rows
        return seq - rows[0].seq if rows and rows[0].seq <= seq <= rows[-1].seq else None

    def _keep(self, row: Row) -> None:
        known = self.row(row.seq)
        if known and known.state != "open":
            return
        index = self._index(row.seq)
        if index is None:
            self._aside[row.seq] = row
        else:
            self._snapshot.rows[index] = row

    def _upsert(self, row: Row) -> None:
        view = self._snapshot
        self._keep(row)
        if not view.rows and not view.has_later:
            self._append(self._aside.pop(row.seq))
        view.conversation.last_seq = max(view.conversation.last_seq, row.seq)
        self._join(earlier=False)

    def _append(self, row: Row) -> None:
        self._snapshot.rows.append(row)
        self._tracker.add(row)
        self._progress_is_stale = True

    def _join(self, *, earlier: bool = True) -> None:
        """Move the rows that now touch the window into it, then bring the flags and the cursor up to date."""
        view = self._snapshot
        if rows := view.rows:
            above: list[Row] = []
            while earlier and (row := self._aside.pop(rows[0].seq - len(above) - 1, None)):
                above.append(row)
            rows[:0] = reversed(above)
            # Only a node that has not been seen makes earlier rows matter, so this is rare.
            if not all(map(self._tracker.supersedes, above)):
                self._tracker, self._progress_is_stale = Tracker(rows), True
            while row := self._aside.pop(rows[-1].seq + 1, None):
                self._append(row)
            view.has_earlier = rows[0].seq > 1
            view.has_later = rows[-1].seq < view.conversation.last_seq
        while (row := self.row(view.cursor + 1)) and row.state != "open":
            view.cursor += 1
