"""Replaying stored turns against a candidate for an agent: what is asked, and what is found."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field

from inlay.core.editing import AgentFile
from inlay.core.requests import Name, Request
from inlay.core.rows import CallStatus, Usage
from inlay.core.spending import total

Verdict = Literal["same", "reply_changed", "calls_changed", "failed"]
DEFAULT_TURNS = 100
MOST_TURNS = 100_000


class Selection(Request):
    last: Annotated[int, Field(ge=1, le=MOST_TURNS)] | None = None
    """The newest turns only. Without it, 100 of the agent's, or all that the other fields choose."""
    conversations: Annotated[list[Name], Field(max_length=1000)] = []
    marked: bool = False
    """Only turns with a reply that has a thumb."""


class NewReplay(Selection, AgentFile):
    pass


class Estimate(BaseModel):
    """It supposes that each turn uses the tokens that it used at the time."""

    agent: str
    turns: int
    conversations: int
    usage: Usage
    cost: float | None
    """In US dollars. None is an unknown price."""


class Call(BaseModel):
    name: str
    arguments: dict[str, Any]
    status: CallStatus | None
    """None if it got no result."""


class Conduct(BaseModel):
    """What an agent did in one turn."""

    reply: str
    calls: list[Call]
    error: str | None = None


class ReplayedTurn(BaseModel):
    conversation_id: str
    turn: int
    seq: int
    """The turn's closing row."""
    verdict: Verdict
    message: str
    before: Conduct
    after: Conduct
    notes: list[str]
    """What to know about the verdict, such as that the turn had been stopped."""
    usage: Usage
    cost: float | None


class SkippedTurn(BaseModel):
    conversation_id: str
    turn: int
    reason: str


class Progress(BaseModel):
    """One line of a running replay, with the turns that have ended since the line before."""

    total: int
    turns: list[ReplayedTurn] = []
    skipped: list[SkippedTurn] = []
    done: bool = False
    error: str | None = None
    """Why it ended before its last turn."""


class Report(Progress):
    usage: Usage = Usage()
    cost: float | None = 0

    @property
    def finished(self) -> int:
        return len(self.turns) + len(self.skipped)

    @property
    def passed(self) -> bool:
        """Not if no turn was replayed, since a check in CI could then never fail."""
        if self.error or not self.turns:
            return False
        return all(each.verdict in ("same", "reply_changed") for each in self.turns)

    def add(self, more: Progress) -> None:
        self.total, self.done, self.error = more.total, more.done, more.error
        self.turns += more.turns
        self.skipped += more.skipped
        if more.done:
            self.turns.sort(key=lambda each: (each.conversation_id, each.turn))
        for each in more.turns:
            self.usage = total([self.usage, each.usage])
            self.cost = None if self.cost is None or each.cost is None else self.cost + each.cost
