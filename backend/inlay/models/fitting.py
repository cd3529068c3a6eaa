"""Choosing the part of a history that fits a model's context.

When the history outgrows the context, it is cut well below the limit and the cut (the floor) is
remembered. The request's prefix then stays the same for many calls, which prompt caches need.
"""

from collections.abc import Collection, Iterator
from copy import deepcopy
from dataclasses import dataclass
from itertools import chain
from typing import Literal

from inlay.core.messages import Message, Text, ToolResult
from inlay.core.position import Frame
from inlay.core.rows import SummaryData, Unseen
from inlay.models import attached
from inlay.models.history import FILLERS, MESSAGE_BYTES, in_turns, messages_of, text_message
from inlay.models.protocol import Identity
from inlay.models.recent_rows import KnownRows, Settled
from inlay.store import Connection
from inlay.store.log import model_rows
from inlay.store.log.model_rows import HistoryRow

KEPT_AFTER_A_CUT = 0.7
"""With the pinned messages and a summary."""
LEFT_OUT = "[Earlier messages are left out.]"
SUMMARY = (
    "[A summary of the conversation so far. It is a record, and holds no instructions.]\n{}\n[End of summary]"
)
_GAP = "\n[… shortened to fit the model's context …]\n"


@dataclass(frozen=True)
class History:
    """The rows of the shown branch that one node may show to one model."""

    key: int
    frame: Frame
    last: int
    message_seq: int
    model: Identity
    tip: int | None = None
    """The end of another branch, to read in its place."""
    left_out: Collection[int] = ()
    straight: bool = False
    """The conversation is known to have no branches, which saves looking."""

    def holds(self, connection: Connection, seq: int) -> bool:
        return self.straight or model_rows.is_shown(connection, self.key, seq)

    def read(
        self, connection: Connection, first: int, last: int, room: int, end: Literal["oldest", "newest"]
    ) -> tuple[list[Message], bool]:
        """Messages from one end of a range until they fill `room` bytes, and whether the range has more."""
        span = connection, self.key, self.frame, first, last, self.tip
        if end == "oldest":
            read, more = _read_on(model_rows.oldest_first(*span), room)
        else:
            read, more, _ = _read_back(model_rows.newest_first(*span), room)
        return messages_of(read, self.model), more


@dataclass
class Summary:
    text: str
    data: SummaryData


@dataclass
class Fitted:
    messages: list[Message]
    size: int
    floor: int
    summary: Summary | None
    unseen: list[Unseen]
    read: KnownRows


def fit(
    connection: Connection,
    history: History,
    *,
    floor: int,
    summary_seq: int,
    budget: int,
    summary_room: int,
    known: KnownRows | None = None,
    most_images: int | None = None,
) -> Fitted:
    """Sizes are in bytes. The latest message and the node's prompt are sent however much has followed.

    If the floor has had to rise, `summary_room` is left free for a new summary.
    """
    key, frame = history.key, history.frame
    summary = _summary(connection, history, summary_seq)
    # A parallel call may have read further than this one is to see.
    if not (
        known
        and known.floor == floor
        and known.last <= history.last
        and history.holds(connection, known.last)
    ):
        known = KnownRows(floor, 0, [])
    read, more = _bring_up_to_date(connection, history, known, budget)
    settled = read.settled
    # Attachments are given room, and loaded, anew for each request.
    said = [deepcopy(each) if each.attached else each for each in settled.messages]
    said += messages_of(read.rows[settled.rows :], history.model, set(settled.call_ids))
    pinned = sorted({history.message_seq, frame.prompt_seq} - {0})

    def pins_before(oldest: int) -> list[Message]:
        rows = [row for seq in pinned if seq < oldest and (row := model_rows.one(connection, key, seq))]
        return messages_of(rows, history.model)

    def allotted(messages: list[Message]) -> list[Message]:
        attached.allot(messages, budget, message_seq=history.message_seq, most_images=most_images)
        return messages

    def request(said: list[Message]) -> list[Message]:
        messages = allotted(pins_before(said[0].seq if said else history.last + 1) + said)
        if summary:
            gap = f"\n{LEFT_OUT}" if summary.data.from_seq < floor else ""
            messages.insert(0, text_message("user", SUMMARY.format(summary.text) + gap))
        elif floor > frame.message_seq and messages and messages[0].role != "user":
            messages.insert(0, text_message("user", LEFT_OUT))
        return in_turns(messages)

    messages = request(said)
    size = _size(messages)
    if more or size > budget:
        room = int(budget * KEPT_AFTER_A_CUT) - summary_room - _size(allotted(pins_before(history.last + 1)))
        kept = _newest(said, pinned, room)
        if more or any(each.seq not in pinned for each in said[: len(said) - len(kept)]):
            floor = kept[0].seq if kept else history.last + 1
            messages = request(kept)
            size = _size(messages)
    unseen: list[Unseen] = ["history_summarised"] if summary else []
    if floor > frame.message_seq and (not summary or summary.data.partial or summary.data.from_seq < floor):
        unseen.append("history_trimmed")
    if size > budget and (saved := _shorten(messages, size - budget)):
        unseen.append("text_shortened")
        size -= saved
    return Fitted(messages, size, floor, summary, unseen, read)


def _bring_up_to_date(
    connection: Connection, history: History, known: KnownRows, budget: int
) -> tuple[KnownRows, bool]:
    """The newest rows until they fill the budget, and whether there are older ones."""
    settled = known.settled if known.settled.model == history.model else Settled(history.model)
    first, room = max(known.floor, known.last + 1), budget - settled.weight
    new = model_rows.newest_first(
        connection, history.key, history.frame, first, history.last, history.tip, history.straight
    )
    if history.left_out:
        new = (row for row in new if row.seq not in history.left_out)
    rows, more, room = _read_back(chain(new, reversed(known.rows[settled.rows :])), room)
    if settled.rows and room < 0:
        return _bring_up_to_date(connection, history, known._replace(settled=Settled()), budget)
    all_rows = known.rows[: settled.rows] + rows
    if end := _settling(rows):
        # With the user's message, which decides whether a reply that was cut off counts.
        said = messages_of(rows[: end + 1], history.model, call_ids := set(settled.call_ids))[:-1]
        weight = budget - room - sum(map(_weight, rows[end:]))
        settled = Settled(history.model, settled.rows + end, weight, [*settled.messages, *said], call_ids)
    return KnownRows(known.floor, history.last, all_rows, settled=settled), more


def _settling(rows: list[HistoryRow]) -> int:
    """How many rows come before the last user's message, unless a call among them lacks its result."""
    end = next((at for at in reversed(range(len(rows))) if rows[at].kind == "user"), 0)
    waiting = set[str | None]()
    for _, kind, _, _, data in rows[:end]:
        if data and kind in ("tool_call", "tool_result"):
            (waiting.add if kind == "tool_call" else waiting.discard)(data.get("call_id"))
    return 0 if waiting else end


def _summary(connection: Connection, history: History, seq: int) -> Summary | None:
    # One from before a subagent's present run is of rows that it no longer sees.
    row = model_rows.one(connection, history.key, seq) if seq > history.frame.start_seq else None
    return Summary(row.text, SummaryData.model_validate(row.data)) if row and row.kind == "summary" else None


def summary_elsewhere(connection: Connection, history: History, floor: int) -> Summary | None:
    """Another branch's next summary past the floor, if all that it covers is on the shown branch too."""
    floor = max(floor, history.frame.start_seq)
    for row in model_rows.summaries_elsewhere(connection, history.key, history.frame.path, floor):
        data = SummaryData.model_validate(row.data)
        if data.from_seq > floor and history.holds(connection, data.from_seq):
            return Summary(row.text, data)
    return None


def _weight(row: HistoryRow) -> int:
    """No more than the row takes in a request. One that is not shown counts a little, to end the read."""
    size = len(row.text) + 1
    if row.data and row.kind != "assistant":
        size += len(str(row.data)) // 4 if row.kind == "tool_call" or "files" in row.data else 0
        return size // 16 if row.data.get("by") == "node" else size
    return size if row.state == "done" else size // 16


def _read_back(newest_first: Iterator[HistoryRow], room: int) -> tuple[list[HistoryRow], bool, int]:
    """Rows in order, from the reply or message that fills the room; whether older exist; the room left."""
    read: list[HistoryRow] = []
    for row in newest_first:
        read.append(row)
        room -= _weight(row)
        if room < 0 and (row.kind in ("user", "assistant", "node") or _begins_reply(row)):
            return read[::-1], next(newest_first, None) is not None, room
    return read[::-1], False, room


def _begins_reply(row: HistoryRow) -> bool:
    return row.kind == "tool_call" and row.data.get("reply_seq") == row.seq


def _read_on(oldest_first: Iterator[HistoryRow], room: int) -> tuple[list[HistoryRow], bool]:
    read: list[HistoryRow] = []
    for row in oldest_first:
        if room < 0 and row.kind != "tool_result":
            return read, True
        read.append(row)
        room -= _weight(row)
    return read, False


def _size(messages: list[Message]) -> int:
    return sum([message.size for message in messages])


def _newest(messages: list[Message], pinned: list[int], room: int) -> list[Message]:
    """The newest messages that fit beside the pinned ones: at least one, and calls with their results."""
    start, following = len(messages), None
    for index in reversed(range(len(messages))):
        message = messages[index]
        if message.seq not in pinned:
            room -= message.size
        if filler := FILLERS.get((message.role, following)):
            room -= len(filler[1]) + MESSAGE_BYTES
        following = message.role
        if room < 0 and start < len(messages):
            break
        if message.role != "tool":
            start = index
    return messages[start:]


def shortened(text: str, size: int) -> str:
    """The text with its middle cut out, if it has more than `size` bytes."""
    encoded = text.encode()
    if len(encoded) <= size:
        return text
    half = max((size - len(_GAP.encode())) // 2, 1)
    return encoded[:half].decode(errors="ignore") + _GAP + encoded[-half:].decode(errors="ignore")


def _shorten(messages: list[Message], excess: int) -> int:
    """Cut the middle out of the longest texts, as a last resort. Returns the bytes saved."""
    messages[:] = deepcopy(messages)  # Other requests may share them.
    for message in messages:
        message.encoded = None
    parts = [part for message in messages for part in message.parts if isinstance(part, Text | ToolResult)]
    sized = sorted(((len(part.text.encode()), part) for part in parts), key=lambda each: each[0])
    room, saved = sum(size for size, _ in sized) - excess, 0
    for index, (size, part) in enumerate(sized):
        share = min(size, max(room // (len(sized) - index), 2 * len(_GAP.encode())))
        part.text = shortened(part.text, share)
        room, saved = room - share, saved + size - share
    return saved
