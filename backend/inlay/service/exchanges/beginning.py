"""Beginning the turn that answers a request: in a stored conversation, on a branch of it, or in a new one."""

import asyncio
import secrets
from contextlib import suppress
from copy import copy
from dataclasses import replace
from functools import partial
from itertools import takewhile

from inlay.core.attachments import Attachment
from inlay.core.calls import OpenCall
from inlay.core.errors import Invalid, TooLarge
from inlay.core.position import Position
from inlay.core.requests import ToolAnswer
from inlay.core.rows import BindingData, OptionsData, UserData, child_path
from inlay.core.turns import Ending
from inlay.runtime.resources import Resources
from inlay.service import admission, attachments, idempotency, inline_files
from inlay.service.access import Caller
from inlay.service.admission import ResolvedAgent
from inlay.service.exchanges import checks, finding, rows
from inlay.service.exchanges.finding import Continuation, LoadedExchange, Rewind
from inlay.service.exchanges.given import (
    GivenMessage,
    GivenRequest,
    HistoryDigests,
    check_order,
    nothing_to_answer,
)
from inlay.service.exchanges.repeats import Attempt
from inlay.service.exchanges.rows import NewRow
from inlay.service.inputs import Inputs
from inlay.service.turns import create_for, next_turn
from inlay.store import Connection, exchanges, search
from inlay.store.log import branching, lifecycle, open_calls, reading, staging
from inlay.store.log.conversation import ConversationLog, Transaction
from inlay.store.log.path import Path

INSTRUCTIONS_FILE = "instructions.md"


class _Overtaken(Exception):
    """The conversation has changed since the place was found."""


class _Repeated(Exception):
    """Its argument is the id of the exchange that this request has begun before."""


async def begin(
    resources: Resources, caller: Caller, asked: GivenRequest, key: str | None
) -> tuple[LoadedExchange, HistoryDigests]:
    if asked.previous_id is None:
        check_order(asked.messages)
        if not any(each.role == "user" for each in asked.messages):
            raise Invalid("There is no message from the user. Add one.")
    digest = partial(HistoryDigests, asked, caller.credential_id)
    size = sum(len(each.text) for each in asked.messages)
    is_long = size > search.SLOW_CHARACTERS or any(each.files for each in asked.messages)
    history = await asyncio.to_thread(digest) if is_long else digest()
    beginning = _Beginning(resources, caller, asked, history, key)
    try:
        if key is not None:
            await resources.store.write(beginning.check_not_repeated)
        async with inline_files.erased_if_refused(resources, beginning.uploaded):
            while True:
                with suppress(_Overtaken):
                    return await beginning.attempt(), history
    except _Repeated as repeated:
        first = repeated.args[0]
    return await resources.store.read(lambda reader: finding.own(resources, reader, caller, first)), history


class _Beginning:
    def __init__(
        self,
        resources: Resources,
        caller: Caller,
        asked: GivenRequest,
        history: HistoryDigests,
        key: str | None,
    ) -> None:
        self._resources = resources
        self._store = resources.store
        self._caller = caller
        self._asked = asked
        self._history = history
        self._id = asked.id_prefix + secrets.token_hex(16)
        request = history.digest, asked.version, asked.options, asked.store, asked.previous_id
        self._request = idempotency.request_key(key, *request)
        self._attempt = None
        if key is None and asked.attempt is not None and not asked.adds_nothing:
            self._attempt = Attempt(idempotency.digest_of(caller.user_id, *request), asked.attempt)
        self._options = asked.options
        self.uploaded: list[Attachment] = []

    def check_not_repeated(self, transaction: Transaction) -> None:
        if done := idempotency.earlier(transaction, self._caller, self._request):
            raise _Repeated(done.outcome)

    async def attempt(self) -> LoadedExchange:
        asked = self._asked
        resolved, place = await self._store.read(self._find)
        if asked.adds_nothing and not place:
            raise nothing_to_answer()
        system = [each.text for each in asked.messages if each.role == "system"]
        inherited = [place.parent.options.system] if place and asked.previous_id else []
        self._options = asked.options.model_copy(
            update={"system": "\n\n".join(filter(None, dict.fromkeys(inherited + system)))}
        )
        await checks.check_options(self._caller, resolved, self._options)
        if place:
            results = list(takewhile(lambda said: said.role == "tool", place.new))
            batches = await self._batches(resolved, place.new, len(results), place.parent.options)
            if len(batches) == 1:
                return await self._go_on(place, results, batches[0])
            if asked.previous_id:
                raise TooLarge("input: too much is added to the previous response at once. Send less.")
        said = [each for each in asked.messages if each.role != "system"]
        return await self._start(resolved, await self._batches(resolved, said, 0, OptionsData()))

    def _find(self, connection: Connection) -> tuple[ResolvedAgent, Continuation | None]:
        resources, caller, asked = self._resources, self._caller, self._asked
        if asked.previous_id:
            place = finding.after_previous(resources, connection, caller, asked)
            self._admit(place.parent.resolved)
            return place.parent.resolved, place
        resolved = admission.resolve_agent(resources, connection, caller, asked.agent, asked.version)
        self._admit(resolved)
        if not (asked.store and asked.answered):
            return resolved, None
        version = resolved.agent.version
        return resolved, finding.after_history(resources, connection, caller, asked, self._history, version)

    def _admit(self, resolved: ResolvedAgent) -> None:
        admission.check_usable(self._resources, self._caller, resolved)
        admission.check_chat(resolved)

    async def _batches(
        self, resolved: ResolvedAgent, new: list[GivenMessage], results: int, before: OptionsData
    ) -> list[list[NewRow]]:
        """The rows for all but the first `results` of the new messages."""
        checks.check_sizes(self._resources, replace(self._asked, options=self._options), new)
        made = await rows.rows_of(self._resources, self._caller, new[results:], self.uploaded)
        instructions = self._options.all_instructions
        if instructions not in ("", before.all_instructions) and not checks.takes_options(resolved):
            for question in _questions(made)[-1:]:
                question.files = {INSTRUCTIONS_FILE: instructions}
        return list(rows.in_batches(made))

    async def _start(self, resolved: ResolvedAgent, batches: list[list[NewRow]]) -> LoadedExchange:
        resources, caller = self._resources, self._caller
        given = Inputs(caller.user_id, self._asked.inputs)
        first = next(row for batch in batches for row in batch if isinstance(row.payload, UserData))
        title = attachments.title_of(first.text, _questions([first])[0].attachments)

        def create(transaction: Transaction, **fields: object) -> ConversationLog:
            # Inputs are known by being the first rows. Any later binding passes for the agent's own.
            inputs = given.checked(resolved.agent.definition)
            log = create_for(transaction, caller, resolved, title=title, **fields)
            bindings = [NewRow(BindingData(name=name, value=value)) for name, value in inputs.items()]
            rows.append(resources, log, resolved, bindings)
            return log

        def finish(log: ConversationLog) -> LoadedExchange:
            self.check_not_repeated(log.transaction)
            asked, connection = self._asked, log.connection
            self._admit(admission.resolve_agent(resources, connection, caller, asked.agent, log.head.version))
            admission.check_capacity(resources, log.transaction, caller)
            log.head.visibility, log.head.transient = "shown", not asked.store
            self._send(log, resolved, batches[-1])
            return self._record(log, resolved, None)

        if len(batches) == 1:
            slow = _is_slow(batches[0])
            return await given.during(lambda: self._store.write(lambda each: finish(create(each)), slow=slow))
        key = await given.during(
            lambda: self._store.write(lambda each: create(each, visibility="staged").head.key)
        )
        async with staging.staged(self._store, key):
            for batch in batches[:-1]:
                add = partial(rows.append, resources, resolved=resolved, rows=batch)
                await staging.change(self._store, key, add)
            return await staging.change(self._store, key, finish)

    async def _go_on(
        self, place: Continuation, results: list[GivenMessage], new: list[NewRow]
    ) -> LoadedExchange:
        parent, rewind, begun = place.parent, None, list[LoadedExchange]()
        if place.branch_at:
            plan = partial(finding.plan_rewind, place=place, branch_at=place.branch_at)
            rewind = await self._store.read(plan, slow=True)

        def work(log: ConversationLog, resolved: ResolvedAgent) -> None:
            self.check_not_repeated(log.transaction)
            head, was = log.head, parent.head
            if any(getattr(head, name) != getattr(was, name) for name in ("last_seq", "switches", "status")):
                raise _Overtaken
            admission.check_capacity(self._resources, log.transaction, self._caller)
            if rewind or new:
                self._begin_turn(log, resolved, place, rewind, results, new)
            else:
                for said in results:
                    lifecycle.answer(log, ToolAnswer(call_id=said.call_id or "", output=said.text))
            begun.append(self._record(log, resolved, parent))

        slow = bool(rewind) or _is_slow(new)
        await next_turn(self._resources, self._caller, parent.head.key, None, work, slow=slow)
        return begun[-1]

    def _begin_turn(
        self,
        log: ConversationLog,
        resolved: ResolvedAgent,
        place: Continuation,
        rewind: Rewind | None,
        results: list[GivenMessage],
        new: list[NewRow],
    ) -> None:
        head, outputs = log.head, {said.call_id: said.text for said in results}
        calls = place.parent.exchange.waiting if results else []
        if not rewind:
            _close(log, [call for call in calls if call.call_id in outputs], outputs)
        if head.status == "awaiting_tool":
            lifecycle.settle(log, Ending("cancel", superseded=True))
        head.model = None  # One that was chosen on the page is not what this client asked for.
        if rewind:
            branching.start(log, rewind.move)
            head.position = rewind.position.stored()
            if not new:
                lifecycle.begin(log, "send")
            _close(log, calls, outputs)
        if new:
            self._send(log, resolved, new)
        if rewind:
            tools = {*head.position.get("regenerated_tools", ()), *rewind.regenerated_tools}
            head.position = {**head.position, "regenerated_tools": sorted(tools)}

    def _send(self, log: ConversationLog, resolved: ResolvedAgent, new: list[NewRow]) -> None:
        rows.append(self._resources, log, resolved, new)
        lifecycle.begin(log, "send")
        position = Position.model_validate(log.head.position)
        log.save()
        position.take_message(
            next(reading.rows_of(Path.shown(log.connection, log.head), kinds=("user",))).seq
        )
        log.head.position = position.stored()

    def _record(
        self, log: ConversationLog, resolved: ResolvedAgent, parent: LoadedExchange | None
    ) -> LoadedExchange:
        if self._attempt:
            self._attempt.admit(log.transaction, resolved)
        head, options = log.head, self._options
        position = Position.model_validate(head.position)
        if parent and parent.options == options:
            position.options_seq = parent.exchange.options_seq
        else:
            position.options_seq = log.append(options) if options.stored() else 0
        head.position = position.stored()
        frames, before = position.frames, parent and parent.exchange
        exchange = exchanges.begin(
            log,
            self._id,
            node=child_path(frames[-1].path, frames[-1].node) if frames else "",
            options_seq=position.options_seq,
            previous_id=self._asked.previous_id,
            hides=bool(before and (before.hides or any(call.state == "approval" for call in before.waiting))),
        )
        if head.status != "running":  # An approval is still missing.
            exchanges.end(log)
        idempotency.once(
            log.transaction, self._caller, self._request, lambda: self._id, conversation=head.key
        )
        return LoadedExchange(exchange, copy(head), resolved, options)


def _close(log: ConversationLog, calls: list[OpenCall], outputs: dict[str | None, str]) -> None:
    for call in calls:
        status = "ok" if call.call_id in outputs else "superseded"
        open_calls.close(log, call, call.result(status), outputs.get(call.call_id))


def _questions(new: list[NewRow]) -> list[UserData]:
    return [row.payload for row in new if isinstance(row.payload, UserData)]


def _is_slow(new: list[NewRow]) -> bool:
    return len(new) > 50 or search.is_slow(*(row.text for row in new))
