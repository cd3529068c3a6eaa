"""What earlier runs of the code have recorded for this message, read back from the rows."""

import hashlib
import json
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Any

from inlay.core.position import Frame
from inlay.core.rows import BindingData, Row, StepRow, ToolCallData, ToolResultData
from inlay.core.schemas import inputs_for_tools
from inlay.runtime.turn_context import TurnContext
from inlay.store import Connection
from inlay.store.log import bindings, reading
from inlay.store.log.inputs import given_inputs
from inlay.store.log.path import Path

_CANONICAL = json.JSONEncoder(sort_keys=True, default=str)


def digest_of(asked: Any) -> str:
    return hashlib.sha256(_CANONICAL.encode(asked).encode()).hexdigest()[:12]


@dataclass(slots=True)
class Recorded:
    row: Row
    data: StepRow
    end: Row | None
    """The row at which the step finished. For a call it is the result, if there is one yet."""


@dataclass
class Journal:
    steps: dict[str, Recorded] = field(default_factory=dict)
    replies: dict[int, str] = field(default_factory=dict)
    """Their texts, by seq."""
    inputs: dict[str, Any] = field(default_factory=dict)
    bindings: dict[str, Any] = field(default_factory=dict)
    """As they were when the message came, since the code starts from there each time."""


def floor_of(turn: TurnContext, frame: Frame) -> int:
    """The run's rows come after this one. No row from a file is ever taken for a finished step."""
    return max(turn.position.message_seq, frame.start_seq, turn.head.imported_seq)


async def read(turn: TurnContext, frame: Frame) -> Journal:
    if turn.log.last_seq == floor_of(turn, frame) and not turn.scopes.get(frame.path):
        return Journal()
    if frame.path or turn.log.last_seq > turn.head.last_seq:
        await turn.log.flush()
    return await turn.resources.store.read_with_retry(
        lambda connection: _read(connection, turn, frame), slow=frame.began_in is not None
    )


def _read(connection: Connection, turn: TurnContext, frame: Frame) -> Journal:
    journal, path = Journal(), Path.shown_by_key(connection, turn.head.key)
    calls: dict[str, Recorded] = {}
    first_bound = 0
    for row in reading.rows_of(path, floor_of(turn, frame) + 1, scope=frame.path, forward=True):
        data = row.payload
        if row.kind == "assistant":
            journal.replies[row.seq] = row.text
        if isinstance(data, ToolResultData) and data.call_id in calls:
            calls[data.call_id].end = row
        elif isinstance(data, StepRow) and data.step is not None:
            step = journal.steps[data.step] = Recorded(row, data, row)
            if isinstance(data, ToolCallData):
                step.end, calls[data.call_id] = None, step
            elif isinstance(data, BindingData):
                first_bound = first_bound or row.seq
    if turn.scopes.get(frame.path):
        _read_values(journal, turn, frame, path, first_bound)
    return journal


def _read_values(journal: Journal, turn: TurnContext, frame: Frame, path: Path, first_bound: int) -> None:
    connection, head, definition = path.connection, turn.head, turn.agent_at(frame.path).definition
    if frame.path:
        rows = reading.rows_of(path, frame.start_seq + 1, scope=frame.path, forward=True)
        opening = list(takewhile(lambda row: row.kind == "binding", rows))
        journal.inputs = {row.data["name"]: row.data["value"] for row in opening}
        given_until = opening[-1].seq if opening else 0
    else:
        given = given_inputs(connection, head.key)
        journal.inputs = inputs_for_tools(definition, given, imported=head.imported_seq > 0)
        given_until = max(len(given), head.imported_seq)
    if first_bound:
        before = Path(connection, head.key, path.before(first_bound), straight=path.straight)
        pointers = bindings.at_tip(before)
    else:
        pointers = bindings.current(connection, head.key)
    # Nobody can know which names the code will set, so nothing that a caller gave may stand in for one.
    own = {name: seq for name, seq in pointers.items() if name[0] == frame.path and seq > given_until}
    declared = {name: value for name, value in journal.inputs.items() if name in definition.inputs}
    journal.bindings = declared | bindings.values(connection, head.key, own).get(frame.path, {})
