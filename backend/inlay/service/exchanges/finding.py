"""Finding the place in a stored conversation from which a request goes on."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache, partial

from inlay.core.errors import Busy, Invalid, NotFound, NotInteractive
from inlay.core.position import Position
from inlay.core.rows import OptionsData, StepData
from inlay.runtime.resources import Resources
from inlay.service import admission
from inlay.service.access import Caller
from inlay.service.admission import ResolvedAgent
from inlay.service.cuts import CannotFork, Cutter, tools_started_for
from inlay.service.exchanges.given import (
    GivenMessage,
    GivenRequest,
    HistoryDigests,
    check_order,
    nothing_to_answer,
)
from inlay.store import Connection, Head, exchanges
from inlay.store.exchanges import Exchange
from inlay.store.log import branching, model_rows, reading
from inlay.store.log.branching import Move
from inlay.store.log.path import Path


@dataclass
class LoadedExchange:
    exchange: Exchange
    head: Head
    resolved: ResolvedAgent
    options: OptionsData


@dataclass
class Continuation:
    parent: LoadedExchange
    new: list[GivenMessage]
    """The messages that the conversation lacks, without system messages."""
    branch_at: int | None
    """The row to branch from, unless the conversation stands there."""


def own(resources: Resources, connection: Connection, caller: Caller, exchange_id: str) -> LoadedExchange:
    """The one access check for an exchange. Another user's is no different from none."""
    exchange = exchanges.find(connection, exchange_id) if exchange_id.isprintable() else None
    found = exchange and _with_conversation(resources, connection, caller, exchange)
    if not found:
        raise NotFound("There is no such response. It may have been deleted, or not stored.")
    return found


def _with_conversation(
    resources: Resources, connection: Connection, caller: Caller, exchange: Exchange
) -> LoadedExchange | None:
    key, seq = exchange.conversation, exchange.options_seq
    head = reading.head_of(connection, key)
    if not _is_own(caller, head):
        return None
    resolved = admission.resolve_agent(resources, connection, caller, head.agent, head.version)
    return LoadedExchange(exchange, head, resolved, reading.options_at(connection, key, seq))


def own_replies(
    connection: Connection, caller: Caller, places: Iterable[tuple[str, int]], room: int
) -> dict[tuple[str, int], str]:
    """Texts by exchange and seq, of those that are the caller's finished replies, until they fill `room`."""
    head_of, texts = cache(partial(reading.head_of, connection)), {}
    for exchange_id, seq in places:
        exchange = exchanges.find(connection, exchange_id)
        if room > 0 and exchange and exchange.after_seq < seq <= (exchange.last_seq or 0):
            row = model_rows.one(connection, exchange.conversation, seq)
            if (
                row
                and (row.kind, row.state) == ("assistant", "done")
                and _is_own(caller, head_of(exchange.conversation))
            ):
                texts[exchange_id, seq], room = row.text, room - len(row.text)
    return texts


def _is_own(caller: Caller, head: Head) -> bool:
    return head.user_id == caller.user_id and head.visibility == "shown"


def after_previous(
    resources: Resources, connection: Connection, caller: Caller, asked: GivenRequest
) -> Continuation:
    try:
        parent = own(resources, connection, caller, asked.previous_id or "")
        if parent.head.transient:
            raise NotFound("That response is not stored.")
    except NotFound as error:
        raise Invalid(f"previous_response_id: {error.detail}", code="previous_response_not_found") from None
    head = parent.head
    if asked.agent != head.agent or asked.version not in (None, head.version):
        raise Invalid(
            f"model: the previous response is of {head.agent}@{head.version}, and cannot change it."
        )
    if asked.adds_nothing:
        return _still_waiting(parent)
    if head.status == "running":
        raise Busy("A response in this conversation is under way. Wait for it to end, or cancel it.")
    check_order(asked.messages, (call.call_id for call in parent.exchange.waiting if call.state == "output"))
    if [each.role for each in asked.messages if each.role != "system"][-1] == "assistant":
        raise nothing_to_answer()
    return _place(resources, connection, parent, asked.messages)


def _still_waiting(parent: LoadedExchange) -> Continuation:
    """Where a turn stands whose caller was told only of an approval."""
    exchange, head = parent.exchange, parent.head
    if head.turn == exchange.turn and {call.state for call in exchange.waiting} == {"approval"}:
        if head.status == "running":
            raise Busy("The turn has gone on after its approval, and is under way. Ask again.")
        if head.status == "awaiting_tool":
            return Continuation(parent, [], None)
    raise nothing_to_answer()


def after_history(
    resources: Resources,
    connection: Connection,
    caller: Caller,
    asked: GivenRequest,
    history: HistoryDigests,
    version: int,
) -> Continuation | None:
    """Of the conversations that hold the request's history, one that stands at its end is best."""
    branch = None
    for exchange in exchanges.with_digest(connection, history.up_to_last_answer(version)):
        parent = _with_conversation(resources, connection, caller, exchange)
        if parent is None or parent.head.version != version:
            continue
        if asked.adds_nothing:
            return _still_waiting(parent)
        if parent.head.status == "running":
            continue
        try:
            place = _place(resources, connection, parent, asked.messages[asked.answered :])
        except (CannotFork, NotInteractive):
            continue
        if place.branch_at is None:
            return place
        if branch or parent.head.status == "awaiting_tool":  # Someone else's turn waits there.
            continue
        if asked.user or exchange.parked or not _hides_after(connection, parent.head, place.branch_at):
            branch = place
    return branch


def _hides_after(connection: Connection, head: Head, seq: int) -> bool:
    """On any branch. No reader has told of what came after an approval, a hang-up or a crash."""
    everything = Path.all_branches(connection, head)
    later = reading.rows_of(everything, seq + 1, kinds=("tool_result", "step"))
    return any(not isinstance(data := row.payload, StepData) or data.keeps_state for row in later)


def _place(
    resources: Resources, connection: Connection, parent: LoadedExchange, messages: list[GivenMessage]
) -> Continuation:
    exchange, head, agent = parent.exchange, parent.head, parent.resolved.agent
    new = [each for each in messages if each.role != "system"]
    if not parent.resolved.kind.is_interactive(agent) and any(each.role != "tool" for each in new):
        raise NotInteractive(f"{head.agent} is a pipeline: it takes only its first message. Start a new one.")
    if new[0].role == "tool":
        waits = any(call.call_id == new[0].call_id for call in reading.pending_calls(head))
        branch_at = None if waits else exchange.last_seq
    else:
        # After an approval the turn has gone on without the caller.
        last_seq = exchanges.closing_seq(connection, exchange)
        branch_at = None if last_seq == head.tip else last_seq
    if branch_at and (reason := parent.resolved.kind.why_no_branch(agent, resources.config.settings)):
        raise CannotFork(reason)
    return Continuation(parent, new, branch_at)


@dataclass
class Rewind:
    move: Move
    position: Position
    regenerated_tools: list[str]
    """The agent's own tools that have run for the same message. To run one again takes consent."""


def plan_rewind(connection: Connection, place: Continuation, branch_at: int) -> Rewind:
    parent, first = place.parent, place.new[0]
    agent, parked = parent.resolved.agent, parent.exchange.parked
    if first.role == "tool" and parked:
        position = Position.model_validate(parked["position"])
        again = position.message_seq
    else:
        position = Cutter(connection, parent.head, agent, branch_at).position_at(branch_at)
        # The newest answer's position also lists what the earlier ones ran.
        again = branching.newest_asking(connection, parent.head, branch_at, first.text)
    on_the_server = {
        name
        for each in agent.with_subagents()
        for name, tool in each.all_tools.items()
        if tool.source != "client"
    }
    started = tools_started_for(connection, parent.head, again) if again else []
    ran = [name for name in started if name in on_the_server]
    return Rewind(branching.plan(connection, parent.head, branch_at), position, ran)
