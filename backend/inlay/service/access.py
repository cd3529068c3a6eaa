"""Who is calling: credentials, and the watch that ends a stream when its credential does."""

import asyncio
import time
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Any, TypeVar

from inlay.core.errors import Forbidden, InlayError, Unauthorized
from inlay.runtime.resources import Resources
from inlay.store import Connection, audit, bus, catalog, credentials
from inlay.store.db.database import StorageUnavailable
from inlay.store.log.conversation import Transaction

T = TypeVar("T")


@dataclass(frozen=True)
class Guest:
    issuer_id: int
    agent: str


@dataclass(frozen=True)
class Caller:
    user_id: int
    name: str
    operator: bool
    credential_id: str | None = None
    guest: Guest | None = None
    claims: dict[str, Any] | None = field(default=None, compare=False)
    """Those of a guest's token."""

    def require_operator(self) -> None:
        if not self.operator:
            raise Forbidden("Only an operator can do this.")


COMMAND_LINE = Caller(0, "command line", operator=True)
"""Whoever can run `inlay` on the home folder can read the database anyway."""


def not_signed_in() -> Unauthorized:
    return Unauthorized("Sign in, or send a valid API token as `Authorization: Bearer TOKEN`.")


def _has_lapsed(held: credentials.Held) -> bool:
    return held.kind == "token" and held.tokens_lapse_at is not None and held.tokens_lapse_at <= time.time()


def _caller(held: credentials.Held) -> Caller:
    guest = None if held.issuer_id is None else Guest(held.issuer_id, held.agent or "")
    return Caller(held.user_id, held.name, held.operator, held.id, guest, held.claims)


def why_no_guests(
    resources: Resources, connection: Connection, agent_id: str, issuer: str, is_operator: bool
) -> str | None:
    standing = catalog.standing(connection, agent_id)
    if standing is None or standing.published is None:
        return f"There is no published agent {agent_id}."
    agent = resources.catalog.version(connection, agent_id, standing.published)
    if not is_operator and issuer.lower() not in map(str.lower, agent.definition.grant.guest_issuers):
        return f"You may not issue guests for {agent_id}. Ask an operator to add you to grant.guest_issuers."
    if reason := resources.kind_of(agent).why_no_guests(agent):
        return reason
    if any("claims" in each.definition.outputs for each in agent.with_subagents()):
        return f"{agent_id} has an output named `claims`, which a guest's claims would hide. Rename it."
    return None


def record_act(transaction: Transaction, caller: Caller, action: str, subject: str, **detail: Any) -> None:
    """Add to the audit trail, in the commit of the act itself. Never put message text in it."""
    audit.add(transaction, caller.name, action, subject, detail)


class Access:
    def __init__(self, resources: Resources) -> None:
        self._resources = resources
        self._store = resources.store
        self._streams: dict[Callable[[InlayError], None], Caller] = {}
        self._ended: InlayError | None = None

    async def authenticate(self, kind: credentials.Kind, secret: str) -> Caller:
        def read(connection: Connection) -> Caller:
            held = credentials.by_secret(connection, kind, secret)
            if held is None or (
                held.issuer_id and not self._may_issue(connection, held.issued_with, held.agent)
            ):
                raise not_signed_in()
            if _has_lapsed(held):
                raise Unauthorized("This token has lapsed. It works again once its owner has signed in.")
            return _caller(held)

        return await self._store.read(read, snapshot=False)

    def _may_issue(self, connection: Connection, credential_id: str | None, agent: str | None) -> bool:
        """A guest's token holds only while it could be issued again."""
        issuer = credentials.by_id(connection, credential_id)
        if issuer is None or _has_lapsed(issuer):
            return False
        return not why_no_guests(self._resources, connection, agent or "", issuer.name, issuer.operator)

    @contextmanager
    def watching(self, caller: Caller, end: Callable[[InlayError], None]) -> Iterator[None]:
        """Call `end` if the caller loses access, or the server stops, while a stream is open."""
        self._streams[end] = caller
        if self._ended is not None:
            end(self._ended)
        try:
            yield
        finally:
            del self._streams[end]

    async def while_allowed(self, caller: Caller, wait: Coroutine[Any, Any, T]) -> T:
        """A long poll ends when a stream would."""
        refusals: list[InlayError] = []
        waiting = asyncio.create_task(wait)

        def end(error: InlayError) -> None:
            refusals.append(error)
            waiting.cancel()

        with self.watching(caller, end):
            try:
                return await waiting
            except asyncio.CancelledError as cancelled:
                raise (refusals[0] if refusals else cancelled) from None

    def end_all(self, error: InlayError) -> None:
        self._ended = error
        for end in list(self._streams):
            end(error)

    async def watch(self) -> None:
        """Runs for as long as the process serves."""
        revoked = asyncio.Event()
        with self._store.bus.listening(bus.ACCESS, revoked.set):
            while True:
                await bus.woken_or_after(revoked, bus.POLL_S)
                if self._streams:
                    with suppress(StorageUnavailable):
                        await self._end_revoked(dict(self._streams))

    async def _end_revoked(self, streams: dict[Callable[[InlayError], None], Caller]) -> None:
        ids = {caller.credential_id for caller in streams.values()}

        def still_valid(connection: Connection) -> set[Caller]:
            may_issue = cache(partial(self._may_issue, connection))
            return {
                _caller(held)
                for held in credentials.by_ids(connection, ids)
                if not _has_lapsed(held) and (not held.issuer_id or may_issue(held.issued_with, held.agent))
            }

        valid = await self._store.read(still_valid)
        for end, caller in streams.items():
            if caller not in valid and end in self._streams:
                end(not_signed_in())
