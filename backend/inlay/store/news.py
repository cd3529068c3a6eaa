"""What a write means for people who are elsewhere: their inboxes and notifications commit with it."""

from collections.abc import Iterator
from typing import Any

from sqlalchemy import Connection, exists, select

from inlay.config.settings import Config
from inlay.core.approvals import Decider, owner_key
from inlay.core.calls import WAITING
from inlay.core.news import ENDINGS, Happening
from inlay.core.turns import UNSETTLED
from inlay.core.user_names import name_key
from inlay.store import approvals, listing, notifications, users
from inlay.store.log import reading
from inlay.store.log.conversation import ConversationLog, Transaction
from inlay.store.notifications import EnqueueDelivery
from inlay.store.tables.approvals import approvals as approval_table
from inlay.store.tables.conversations import Head, conversations


def record(transaction: Transaction, config: Config, enqueue: EnqueueDelivery) -> None:
    """Sees every write when it is done, so no way of parking or settling a turn can leave this out."""
    for log in transaction.logs:
        head, was = log.head, log.as_loaded
        if head.status == was["status"] and head.calls is was["calls"] and head.held == was["held"]:
            continue
        waits = any(call["state"] in WAITING for call in (*head.calls, *was["calls"]))
        asked = _update_inboxes(log) if waits else set()
        if head.visibility != "shown" or head.transient or not (addresses := config.settings.notify):
            continue
        for user, happening in _to_be_told(log, asked, {each.user for each in addresses.values()}):
            for name, address in addresses.items():
                if name_key(address.user) == name_key(user.name):
                    enqueue(transaction, notifications.add(log, name, user.id, happening))


def _update_inboxes(log: ConversationLog) -> set[str]:
    """Gives the keys of those who have something new to answer."""
    head = log.head
    before, now = reading.pending_calls(Head(**log.as_loaded)), reading.pending_calls(head)
    asked = approvals.update(log, before, now)
    handed_over = [{call.call_id for call in calls if call.state == "output"} for calls in (before, now)]
    if handed_over[1] - handed_over[0] and not _is_for_a_program(log):
        asked.add(owner_key(head.user_id))
    return asked


def _to_be_told(
    log: ConversationLog, asked: set[str], names: set[str]
) -> Iterator[tuple[users.User, Happening]]:
    own = owner_key(log.head.user_id)
    if happening := "waiting" if own in asked else _ending(log):
        yield users.with_id(log.connection, log.head.user_id), happening
    if others := asked - {own}:
        for user in {users.named(log.connection, name) for name in names}:
            if (
                user
                and user.id not in (log.head.user_id, log.head.issuer_id)
                and others & Decider(user.id, user.name, user.operator).keys
            ):
                yield user, "approval"


def _is_for_a_program(log: ConversationLog) -> bool:
    return any(log.as_loaded[name] is not None for name in ("invocation_id", "exchange"))


def _ending(log: ConversationLog) -> Happening | None:
    """A program is told of its own replies, and nobody needs to be told of their own Stop."""
    head = log.head
    if log.as_loaded["status"] not in UNSETTLED or _is_for_a_program(log):
        return None
    if head.status == "cancelled":
        closing = reading.closing_row(log.connection, head.key)
        return "stopped" if closing and closing.data.get("stopped_by") else None
    return ENDINGS.get(head.status)


def unseen(connection: Connection, user_id: int, among: int) -> list[Any]:
    """Those of a user's newest conversations that ended or parked unseen, other than for an approval."""
    head = conversations.c
    asks = exists().where(approval_table.c.conversation == head.key).label("asks")
    newest = (
        select(head.id, head.agent, head.turn, head.status, head.unseen, asks)
        .where(listing.shown_to(user_id, archived=False))
        .order_by(head.updated_at.desc(), head.key.desc())
    )
    return [each for each in connection.execute(newest.limit(among)) if each.unseen and not each.asks]
