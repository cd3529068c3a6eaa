"""What clients, the model and the tools saw during a campaign, recorded apart from the log."""

from dataclasses import dataclass, field
from typing import NamedTuple


class Accepted(NamedTuple):
    conversation: str
    turn: int
    text: str


class Run(NamedTuple):
    """One execution of the tool that must never run twice."""

    call_id: str
    order: str


@dataclass
class Evidence:
    accepted: list[Accepted] = field(default_factory=list)
    shown: dict[str, list[dict]] = field(default_factory=dict)
    """For each conversation, every form in which a client saw a row, oldest first."""
    replies: list[str] = field(default_factory=list)
    """Each answer that the model meant to give, whole."""
    runs: list[Run] = field(default_factory=list)
    surprises: list[str] = field(default_factory=list)
    """Answers and errors that no fault excuses."""
    logs: dict[str, dict] = field(default_factory=dict)
    """A snapshot with all its rows of every conversation, read once the faults were over."""
