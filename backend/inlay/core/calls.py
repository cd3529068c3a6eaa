"""Tool calls that have no result yet, and the rule that an effect is repeated only with consent."""

import hashlib
import json
import secrets
import string
from collections.abc import Sequence
from typing import Any

from pydantic import BaseModel

from inlay.core.attachments import Attachment
from inlay.core.machines import CALL, CallMove, CallState
from inlay.core.rows import CalledBy, CallStatus, ToolResultData

WAITING: tuple[CallState, ...] = ("approval", "output")
UNANSWERED: dict[CallStatus, str] = {
    "unknown": "Outcome unknown: the call was cut off after it had started, and may have taken effect.",
    "superseded": "Not run: the user sent a new message instead.",
    "cancelled": "Not completed: the turn ended first.",
    "denied": "Not run: the user denied this call.",
}


def is_native(by: CalledBy) -> bool:
    """Such a call is only recorded here: a coding agent ran it, or the product that an import came from."""
    return by == "native"


def has_private_name(by: CalledBy) -> bool:
    """A coding agent names a call by its command or file, which is part of the transcript."""
    return is_native(by)


_ID_CHARACTERS = string.ascii_letters + string.digits


def new_call_id() -> str:
    """Nine letters and digits suit every provider; Mistral takes no other form."""
    return "".join([_ID_CHARACTERS[byte % len(_ID_CHARACTERS)] for byte in secrets.token_bytes(9)])


class Decision(BaseModel):
    decided_by: str
    decided_at: str
    reason: str | None = None


class OpenCall(BaseModel):
    call_id: str
    name: str
    arguments: dict[str, Any]
    path: str = ""
    by: CalledBy
    state: CallState = "new"
    idempotent: bool = False
    repeat: bool = False
    """It may repeat an effect. Whoever approves it has been told so."""
    effect: str | None = None
    """A coding agent names each call anew, so this tells which of its calls do the same."""
    for_chat: str | None = None
    """What an approval for the whole chat would cover. One for this call alone takes it away."""
    approvers: list[str] = []
    """Who was asked in place of the conversation's owner."""
    decision: Decision | None = None

    @property
    def waiting(self) -> bool:
        return self.state in WAITING

    @property
    def in_doubt(self) -> bool:
        """It may have taken effect, so it must not run again by itself."""
        return self.state == "started" and not self.idempotent

    @property
    def as_effect(self) -> "UnknownEffect":
        return (
            UnknownEffect.of(self.effect, {}) if self.effect else UnknownEffect.of(self.name, self.arguments)
        )

    @property
    def denial(self) -> str:
        """The result that the model reads if the call is denied."""
        decision = self.decision
        text = (
            f"Not run: {decision.decided_by} denied this call."
            if decision and self.approvers
            else UNANSWERED["denied"]
        )
        return f"{text} Reason: {decision.reason}" if decision and decision.reason else text

    def move(self, move: CallMove) -> None:
        self.state = CALL.after(self.state, move)

    def result(
        self, status: CallStatus, *, is_json: bool = False, attachments: Sequence[Attachment] = ()
    ) -> ToolResultData:
        return ToolResultData(
            call_id=self.call_id,
            name=self.name,
            by=self.by,
            status=status,
            is_json=is_json,
            attachments=[*attachments],
            **(vars(self.decision) if self.decision else {}),
        )


class UnknownEffect(BaseModel):
    """A call whose outcome is unknown. It belongs to the whole conversation: no branch can undo the world."""

    tool: str
    digest: str
    acknowledged: bool = False
    """Someone who was told of it has let the tool run since, so only the very same call asks again."""

    @classmethod
    def of(cls, tool: str, arguments: dict[str, Any]) -> "UnknownEffect":
        digest = hashlib.sha256(json.dumps(arguments, sort_keys=True).encode()).hexdigest()
        return cls(tool=tool, digest=digest[:16])


def may_repeat(call: OpenCall, unknown: list[UnknownEffect]) -> bool:
    """Other arguments are no proof of another effect, since a model words the same wish in many ways."""
    return any(
        not each.acknowledged or each.digest == UnknownEffect.of(call.name, call.arguments).digest
        for each in unknown
        if each.tool == call.name
    )


def after_consent(call: OpenCall, unknown: list[UnknownEffect]) -> list[UnknownEffect]:
    """What is still unknown once a repeat has been let through."""
    same = call.as_effect
    return [
        each.model_copy(update={"acknowledged": True}) if each.tool == same.tool else each
        for each in unknown
        if (each.tool, each.digest) != (same.tool, same.digest)
    ]
