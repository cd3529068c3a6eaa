"""Putting a file's conversations into a user's history without making duplicates."""

from array import array
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, NamedTuple

from inlay.core.arrivals import MESSAGE_KINDS, Arrival, NewRow, Outline, import_key, own_key
from inlay.service.transfer.held_files import Contents, rows_after_files
from inlay.store import Connection, Head, imports
from inlay.store.imports import Addition, Made, New
from inlay.store.log import path, staging
from inlay.store.log.conversation import ConversationLog, Transaction
from inlay.store.store import Store

Record = Callable[[Transaction, Made], object]
_ORIGINAL = "original "
"""Sets a conversation that was exported from here apart from a copy of it."""


class Plan(NamedTuple):
    key: str | None = None
    """The import key of a new conversation."""
    grown: Head | None = None
    """The conversation that an earlier export of this one made."""
    places: "array[int] | None" = None
    """Where that one has each row."""
    is_branched: bool = False
    files_lacking: int = 0


class Destination:
    def __init__(
        self, store: Store, user_id: int, agent_for: Callable[[Arrival], Awaitable[dict[str, Any]]]
    ) -> None:
        self.user_id = user_id
        self._store = store
        self._agent_for = agent_for
        self._ids: dict[str, str] = {}
        """What Inlay's own conversations in this file are called here."""

    async def put_short(self, arrivals: list[Arrival]) -> list[int]:
        """Store what is new. Gives, for each conversation that was made or extended, the messages added."""
        added: list[int] = []
        while arrivals:
            known = await self._store.read(partial(self._known, arrivals), slow=True)
            outcomes: list[tuple[Arrival, int | None]] = []
            waiting: list[New] = []
            for arrival in arrivals:
                if (plan := await self._plan(arrival, known)) is None:
                    continue
                if arrival.origin or plan.grown:  # A fork's origin may be among those not yet written.
                    outcomes += await self._create_whole(waiting)
                    waiting = []
                if plan.grown:
                    outcomes.append((arrival, await self._extend(arrival, plan, _once(arrival.rows))))
                else:
                    waiting.append(await self._new(arrival, plan.key))
            outcomes += await self._create_whole(waiting)
            added += [messages for _, messages in outcomes if messages is not None]
            # Those that lost their key, to another import or to one of this batch, are compared again.
            arrivals = [arrival for arrival, messages in outcomes if messages is None]
        return added

    async def put_long(self, arrival: Arrival, rows: Contents) -> list[int] | None:
        """As `put_short`. None if another import or a send came between, since the rows come only once."""
        plan = await self._plan(arrival, await self._store.read(partial(self._known, [arrival]), slow=True))
        if plan is None:
            return []
        if plan.grown:
            messages = await self._extend(arrival, plan, rows)
        else:
            messages = await self._create_long(await self._new(arrival, plan.key), rows)
        return None if messages is None else [messages]

    async def create(self, arrival: Arrival, rows: Contents, record: Record) -> None:
        """Store a conversation as a new one. `record` runs in the write that shows it, and may undo that."""
        new = await self._new(arrival, None)

        def create_whole(transaction: Transaction) -> None:
            for made in filter(None, imports.create_whole(transaction, self.user_id, [new])):
                record(transaction, made)

        if arrival.is_long:
            await self._create_long(new, rows, record)
        else:
            await self._store.write(create_whole, slow=True)

    def _known(self, arrivals: list[Arrival], connection: Connection) -> dict[str, Head]:
        """The conversations that these may be, by import key."""
        keys = [key for each in arrivals for key in _names_of(each)]
        ids = [key.removeprefix(own_key("")) for key in keys if key.startswith(own_key(""))]
        originals = {
            own_key(name): head for name, head in imports.by_id(connection, self.user_id, ids).items()
        }
        return imports.by_import_key(connection, self.user_id, keys) | {
            _ORIGINAL + key: head for key, head in originals.items()
        }

    async def _plan(self, arrival: Arrival, known: dict[str, Head]) -> Plan | None:
        """None if all of it is here already."""
        names, growing = _names_of(arrival), None
        for name in [*(_ORIGINAL + each for each in names), *names]:
            if (head := known.get(name)) is None:
                continue
            stored = await self._outline(head)
            places = await self._store.read(
                lambda _, stored=stored: arrival.outline.places_in(stored), slow=True
            )
            lacking = arrival.outline.files_lacking(stored, places)
            # The original has gone on with a turn that was under way. A copy of it may still gain that turn.
            wanted = arrival.settled_rows if name.startswith(_ORIGINAL) else len(arrival.outline)
            if 0 not in places[1 : wanted + 1]:
                self._remember(arrival, head.id)
                _report_lacking(arrival, lacking)
                return None
            is_start = places[: len(stored) + 1] == array("I", range(len(stored) + 1))
            if growing is None and imports.is_as_imported(head) and (arrival.merges or is_start):
                growing = Plan(None, head, places, bool(stored.parents), lacking)
        return growing or Plan(next((key for key in arrival.keys if key not in known), None))

    async def _outline(self, head: Head) -> Outline:
        read, outline = partial(self._store.read, slow=True), Outline()
        parents = {} if head.tip_seq is None else await read(partial(path.parents, key=head.key))
        while await read(partial(imports.trace, head=head, parents=parents, outline=outline)):
            pass
        return outline

    async def _create_whole(self, wanted: list[New]) -> list[tuple[Arrival, int | None]]:
        create = partial(imports.create_whole, user_id=self.user_id, wanted=wanted)
        outcomes: list[tuple[Arrival, int | None]] = []
        for new, made in zip(
            wanted, await self._store.write(create, slow=True) if wanted else [], strict=True
        ):
            if made:
                self._remember(new.arrival, made.id)
            outcomes.append((new.arrival, _messages(new.arrival.rows) if made else None))
        return outcomes

    async def _create_long(self, new: New, rows: Contents, record: Record | None = None) -> int | None:
        store, parents = self._store, new.arrival.outline.parents
        messages = last_seq = 0

        def show(log: ConversationLog) -> Made | None:
            if (made := imports.show(log, new)) and record:
                record(log.transaction, made)
            return made

        key = await store.write(partial(imports.stage, user_id=self.user_id, new=new))
        async with staging.staged(store, key):
            async for added in rows_after_files(store, key, self.user_id, rows):
                seqs = range(last_seq + 1, (last_seq := last_seq + len(added)) + 1)
                starts = {seq: parents[seq] for seq in seqs if seq in parents}
                await staging.change(store, key, partial(imports.append, added=added, parents=starts))
                messages += _messages(added)
            if (made := await staging.change(store, key, show)) is None:
                return None
        self._remember(new.arrival, made.id)
        return messages

    async def _extend(self, arrival: Arrival, plan: Plan, rows: Contents) -> int | None:
        """Add the rows that the earlier copy lacks, each under the row that stands for its parent here."""
        assert plan.grown and plan.places
        head, places, is_branched = plan.grown, plan.places, plan.is_branched
        last_seq, turn, messages, seq = head.last_seq, head.turn, 0, 0
        model = (await self._agent_for(arrival))["model"] if arrival.agent else head.model
        async for given in rows_after_files(self._store, head.key, self.user_id, rows):
            added: list[NewRow] = []
            parents: dict[int, int] = {}
            for row in given:
                if places[seq := seq + 1]:
                    continue
                parent = places[arrival.outline.parent_of(seq)]
                places[seq] = here = last_seq + len(added) + 1
                if parent != here - 1:
                    parents[here], is_branched = parent, True
                turn = turn + (row.kind == "user" or here in parents) if arrival.merges else row.turn
                added.append(row._replace(turn=turn))
            if not added:
                continue
            # Until the file's own tip has come, the branch on show stays, or grows.
            tip = (places[arrival.tip] or head.tip) if is_branched else None
            addition = Addition(last_seq, added, parents, tip, places[arrival.last_question], model)
            if not await self._store.change(
                head.key, partial(imports.extend, arrival=arrival, addition=addition), slow=True
            ):
                return None
            last_seq, messages = last_seq + len(added), messages + _messages(added)
        self._remember(arrival, head.id)
        _report_lacking(arrival, plan.files_lacking)
        return messages

    def _remember(self, arrival: Arrival, name: str) -> None:
        if arrival.agent and arrival.source_id:
            self._ids[arrival.source_id] = name

    async def _new(self, arrival: Arrival, key: str | None) -> New:
        origin = arrival.origin
        name = origin and (self._ids.get(origin.conversation_id) or await self._here(origin.conversation_id))
        link = {"conversation_id": name, "seq": origin.seq} if origin and name else None
        return New(arrival, key, {**await self._agent_for(arrival), "origin": link})

    async def _here(self, name: str) -> str | None:
        """A fork links to its origin under the id that it has here, if this user has it at all."""

        def find(connection: Connection) -> dict[str, Head]:
            keys = [own_key(name), import_key("id", name)]
            found = imports.by_id(connection, self.user_id, [name])
            return found or imports.by_import_key(connection, self.user_id, keys)

        return next((head.id for head in (await self._store.read(find)).values()), None)


def _names_of(arrival: Arrival) -> list[str]:
    own = [own_key(arrival.source_id)] if arrival.agent and arrival.source_id else []
    return list(dict.fromkeys([*own, *arrival.keys, *([] if own else [arrival.key_by_date])]))


def _report_lacking(arrival: Arrival, files: int) -> None:
    """A stored row never changes, so it cannot gain the files that an earlier import of it lacked."""
    if files:
        lack = (
            f"Left out: attachments ({files:,}) of messages that were imported earlier without them. "
            "To get them, delete the conversation here and import this file again."
        )
        arrival.left_out = " ".join(filter(None, [arrival.left_out, lack]))


def _messages(rows: list[NewRow]) -> int:
    return sum(row.kind in MESSAGE_KINDS for row in rows)


async def _once(rows: list[NewRow]) -> Contents:
    yield rows
