"""The requests of OpenAI clients."""

from dataclasses import dataclass
from typing import Any

from sqlalchemy import BigInteger, Double, Table

from inlay.core.calls import OpenCall
from inlay.core.position import Position
from inlay.core.rows import Unseen
from inlay.store.db.columns import JsonText
from inlay.store.tables.fields import columns_of, metadata, partial_index, stored


@dataclass(kw_only=True)
class Exchange:
    """Which rows answer one request: a turn, or the part of one up to a call that waits."""

    conversation: int = stored(primary_key=True)
    id: str = stored(primary_key=True, index=True)
    turn: int
    after_seq: int
    node: str = ""
    """The node that goes on, if the turn had begun before."""
    options_seq: int = 0
    previous_id: str | None = None
    created_at: float = stored(Double)
    hides: bool = False
    """The conversation holds tool results or bindings that its caller's messages do not show."""
    digest: str | None = None
    """Of who asked and of all messages, the answer included. A request that begins so may go on from here."""

    last_seq: int | None = None
    ended_at: float | None = stored(Double, default=None)
    parked: dict[str, Any] | None = stored(JsonText, default=None)
    """The `position` and the `calls`, if it ended with the turn waiting."""
    input_tokens: int = stored(BigInteger, default=0)
    output_tokens: int = stored(BigInteger, default=0)
    """Until it has ended, these are minus what the turn had used before."""

    @property
    def waiting(self) -> list[OpenCall]:
        calls = map(OpenCall.model_validate, self.parked["calls"] if self.parked else ())
        return [call for call in calls if call.waiting]

    @property
    def unseen(self) -> list[Unseen]:
        return Position.model_validate(self.parked["position"]).unseen if self.parked else []


exchanges = Table(
    "exchange",
    metadata,
    *columns_of(Exchange),
    partial_index("exchange_by_digest", "digest", "created_at", where="digest IS NOT NULL"),
)
