"""Replies as programs see them, and the type parameters that a generated client fills in."""

from typing import TYPE_CHECKING, Any, Generic, Literal, TypeAlias

from pydantic import BaseModel
from typing_extensions import TypeVar

from inlay.core.conversations import Cancelled, Failed, PendingTool, Result

Inputs = TypeVar("Inputs", default=dict[str, Any])
Bindings = TypeVar("Bindings", default=dict[str, Any])
Outputs = TypeVar("Outputs", default=dict[str, dict[str, Any]])


class Waiting(BaseModel):
    """The turn has not ended: it waits for answers that this client has no handler for."""

    type: Literal["waiting"] = "waiting"
    turn: int
    pending_tools: list[PendingTool]


if TYPE_CHECKING:

    class TypedResult(Result, Generic[Bindings]):
        """How a type checker sees a Result."""

        bindings: Bindings  # pyright: ignore[reportIncompatibleVariableOverride]

    TypedReply: TypeAlias = TypedResult[Bindings] | Cancelled | Failed
    Answer: TypeAlias = TypedReply[Bindings] | Waiting
