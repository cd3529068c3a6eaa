"""The calls of a locked conversation that have no result yet."""

from typing import Any

from inlay.core.calls import UNANSWERED, OpenCall, UnknownEffect, after_consent, is_native
from inlay.core.rows import ToolResultData
from inlay.core.text import sanitize_text
from inlay.store.log.conversation import ConversationLog
from inlay.store.tables.conversations import Head


def unknown_effects(head: Head) -> list[UnknownEffect]:
    return [UnknownEffect.model_validate(each) for each in head.unknown_effects]


def put(log: ConversationLog, call: dict[str, Any]) -> None:
    """Record a dumped OpenCall, or its new state."""
    calls = {each["call_id"]: each for each in log.head.calls}
    log.head.calls = list({**calls, call["call_id"]: call}.values())


def use_consent(log: ConversationLog, call: OpenCall) -> None:
    log.head.unknown_effects = [each.model_dump() for each in after_consent(call, unknown_effects(log.head))]


def close(log: ConversationLog, call: OpenCall, result: ToolResultData, text: str | None = None) -> None:
    """Give a call its one result. A call that got no answer needs no text."""
    head = log.head
    log.append(result, UNANSWERED[result.status] if text is None else text, path=call.path)
    call_id = sanitize_text(call.call_id)  # As it was stored.
    head.calls = [each for each in head.calls if each["call_id"] != call_id]
    if result.status == "unknown" and (not is_native(call.by) or call.effect):
        head.unknown_effects = [*head.unknown_effects, call.as_effect.model_dump()]
