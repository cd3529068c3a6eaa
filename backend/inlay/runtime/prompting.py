"""Making a request fit its model: by a summary or a cut, and with word of all that the model does not see."""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from inlay.core.errors import TurnFailure
from inlay.core.messages import Message, Text
from inlay.core.position import Frame
from inlay.core.rows import NoticeData, SummaryData, Unseen, child_path
from inlay.core.text import byte_length, json_text
from inlay.models import fitting, summaries
from inlay.models.fitting import Fitted, History, Summary
from inlay.models.history import MESSAGE_BYTES
from inlay.models.protocol import ContextOverflow, ImagesRefused, Model, ModelReply, ModelRequest, Sent
from inlay.runtime import attached
from inlay.runtime.metering import MeteredCall, TextCall
from inlay.runtime.turn_context import TurnContext

LEAST_HISTORY_BYTES = 256
SLOW_HISTORY_BYTES = 2**20
"""Reading more than this would hold up the event loop."""
MOST_REFITS = 6
TRIMMED = "Earlier messages no longer fit the model's context, so it does not see them. They stay here."
PARTLY_SUMMARISED = (
    "There was too much to summarise at once, so the summary leaves some earlier messages out, and the model "
    "does not see them. They stay here."
)
SHORTENED = "A text was too long for the model's context, so the model saw only its beginning and end."
SEARCHED = (
    "A document is too long for the model's context, so the model sees the passages that best match each "
    "message, and not all of it."
)
LEFT_OUT = "The model sees only the newest attachments. To ask about an earlier one, attach it again."
NO_IMAGES = "The model {} takes no images, so it did not see those in this conversation."
REFUSED_IMAGES = "The model {} refused some of this conversation's images, and answered without them."
CUT = (
    "The model's server dropped part of the conversation without saying so, and this reply was written "
    "without it. Later requests are fitted to what the server takes."
)


class Passages(NamedTuple):
    seq: int = 0
    text: str = ""


NO_PASSAGES = Passages()


class Prompted(NamedTuple):
    """A request, with all that decided its messages."""

    request: ModelRequest
    history: History
    bounds: dict[str, Any]
    """What it was fitted with."""
    passages_seq: int


def add_passages(messages: list[Message], passages: str) -> None:
    """They go before the last user message, which leaves the request's prefix as it was."""
    next(each for each in reversed(messages) if each.role == "user").parts.insert(0, Text(passages))


class Prompter:
    """Puts the history into the requests of one node to one model."""

    latest: Prompted

    def __init__(self, turn: TurnContext, frame: Frame, model: Model) -> None:
        self._turn = turn
        self._log = turn.log
        self._position = turn.position
        self._read = turn.resources.store.read_with_retry
        self._frame = frame
        self._model = model
        self._summary_is_cut_short = False
        self._most_images = None if model.takes_images else 0

    async def ask(
        self, request: ModelRequest, call: MeteredCall, passages: Passages = NO_PASSAGES
    ) -> ModelReply:
        """Send the request with the history, and with less of it if the endpoint finds that too long."""
        log, context, refits = self._log, self._model.context, 0
        request, size = await self._fitted(request, passages)
        while True:
            log.model_asked()
            try:
                reply = await call.complete(self._model, request, size)
            except ImagesRefused:
                if not self._show_fewer_images(request):
                    raise
                request, size = await self._fitted(request, passages)
            except ContextOverflow as overflow:
                context.overflowed(log.key, size, overflow.limit)
                if refits == MOST_REFITS or context.room(log.key) >= size:
                    raise
                refits, refused = refits + 1, size
                request, size = await self._fitted(request, passages)
                if size >= refused:
                    raise
            else:
                if reply.usage and await context.was_cut(log.key, request, size, reply.usage.input_tokens):
                    self._note("prompt_cut", CUT)
                return reply

    async def _fitted(self, request: ModelRequest, passages: Passages) -> tuple[ModelRequest, int]:
        """The request with as much history as fits, and its size in bytes."""
        log, position, model = self._log, self._position, self._model
        fixed = byte_length(request.instructions) + byte_length(json_text(request.tools)) + MESSAGE_BYTES
        fixed += byte_length(passages.text)
        # Another step of the turn may be streaming, and a row that will change must not be kept.
        open_seqs, last = log.open_seqs, log.last_seq
        await log.flush_history()
        straight = self._turn.head.tip_seq is None
        history = History(
            log.key, self._frame, last, position.message_seq, model.identity, None, open_seqs, straight
        )
        recent = self._turn.resources.models.recent_rows
        whose = self._turn.head.id, self._frame.path, self._frame.start_seq
        while True:
            budget = model.context.room(log.key) - fixed
            which = f"{self._frame.path}:{model.context.prompt_tokens}"
            floor = position.floors.get(which, 0)
            bounds = {
                "floor": floor,
                "summary_seq": position.summaries.get(which, 0),
                "budget": max(budget, LEAST_HISTORY_BYTES),
                "summary_room": summaries.summary_room(budget) if model.can_summarise else 0,
                "most_images": self._most_images,
            }
            known = recent.take(whose)
            slow = not known and min(budget, self._turn.head.stored_bytes) > SLOW_HISTORY_BYTES
            fit = partial(fitting.fit, history=history, known=known, **bounds)
            fitted = await self._read(fit, slow=slow, snapshot=False)
            if await model.context.look_up(fixed + (fitted.size if fitted.floor == floor else budget)):
                continue
            if budget < LEAST_HISTORY_BYTES:
                raise TurnFailure(
                    "context_too_small",
                    f"The system message and tools of node {child_path(self._frame.path, self._frame.node)} "
                    f"leave no room in the context of {model.identity.name}. Shorten them or your personal "
                    "instructions, or use a model with a larger context.",
                )
            if fitted.floor == floor:
                break
            if fitted.summary or not self._take_over_summary(which):
                await self._raise_floor(history, which, fitted, budget)
            self._turn.checkpoint()
        if not open_seqs and "text_shortened" not in fitted.unseen:
            recent.keep(whose, fitted.read, fitted.size)
        for unseen in fitted.unseen:
            self._note(unseen, SHORTENED if unseen == "text_shortened" else None)
        if passages.text:
            add_passages(fitted.messages, passages.text)
        if any(message.attached for message in fitted.messages):
            await self._load_attachments(fitted.messages)
        request = replace(request, messages=fitted.messages, sent=Sent())
        self.latest = Prompted(request, history, bounds, passages.seq)
        return request, fixed + fitted.size

    async def _load_attachments(self, messages: list[Message]) -> None:
        turn, since = self._turn, self._position.message_seq
        # People are told when a file brings it about, and not again with every later message.
        is_news = any(each.attached for each in messages if each.seq >= since)
        for unseen in sorted(
            await attached.load(turn.resources.store, self._log.key, messages, turn.message)
        ):
            notice = SEARCHED if unseen == "document_searched" else LEFT_OUT
            if unseen == "attachments_left_out" and self._most_images is not None:
                name, is_news = self._model.identity.name, True
                notice = REFUSED_IMAGES.format(name) if self._model.takes_images else NO_IMAGES.format(name)
            self._note(unseen, notice if is_news else None)

    def _show_fewer_images(self, refused: ModelRequest) -> bool:
        """An earlier image must not have every later request refused. False if only new ones are left."""
        shown = sum(len(each.images) for each in refused.messages)
        new = sum(len(each.images) for each in refused.messages if each.seq == self._position.message_seq)
        if self._model.takes_images:
            self._most_images = max(new, shown // 2)
            return shown > new
        if new and (
            reason := attached.why_no_images(self._turn.resources, self._turn.root, self._turn.head.model)
        ):
            raise TurnFailure("images_unsupported", reason)
        self._most_images = 0
        return True

    def _note(self, unseen: Unseen, notice: str | None) -> None:
        self._turn.note_unseen(self._frame.path, unseen, notice)

    def _take_over_summary(self, which: str) -> bool:
        """After a change of model or of context size, go on from the newest summary made for another."""
        position, path = self._position, self._frame.path
        others = [(seq, key) for key, seq in position.summaries.items() if key.rpartition(":")[0] == path]
        seq, other = max(others, default=(0, ""))
        if seq <= max(self._frame.start_seq, position.summaries.get(which, 0)):
            return False
        position.summaries[which], position.floors[which] = seq, position.floors[other]
        return True

    async def _raise_floor(self, history: History, which: str, fitted: Fitted, budget: int) -> None:
        position, notice, floor = self._position, TRIMMED, fitted.floor
        # A regeneration or an edit need not pay again for what the first answer had summarised.
        summary = await self._read(
            partial(fitting.summary_elsewhere, history=history, floor=position.floors.get(which, 0)),
            slow=True,
        )
        if not summary and self._model.can_summarise and position.summary_calls < summaries.CALLS_PER_TURN:
            try:
                summary = await self._summarise(history, fitted, budget)
            except TurnFailure as failure:
                if isinstance(failure, ContextOverflow) and self._model.context.room(history.key) < budget:
                    return  # The context has proved smaller, so the floor is chosen anew.
                notice = f"{TRIMMED} A summary of them failed: {failure.detail}"
        if summary:
            position.summaries[which] = self._log.append(summary.data, summary.text, path=self._frame.path)
            newly_partial = summary.data.partial and not (fitted.summary and fitted.summary.data.partial)
            notice, floor = PARTLY_SUMMARISED if newly_partial else None, summary.data.from_seq
        position.floors[which] = floor
        if notice:
            self._log.append(
                NoticeData(code="history_trimmed", from_seq=floor), notice, path=self._frame.path
            )
        self._turn.checkpoint()
        await self._log.flush()

    async def _summarise(self, history: History, fitted: Fitted, budget: int) -> Summary:
        earlier = fitted.summary
        material = await self._read(
            partial(
                summaries.gather,
                history=history,
                summary=earlier.text if earlier else "",
                # From where the last summary ends, which takes in what a failed one left out.
                first=earlier.data.from_seq if earlier else 0,
                last=fitted.floor - 1,
                room=budget,
                calls=summaries.CALLS_PER_TURN - self._position.summary_calls,
            ),
            slow=True,
        )
        try:
            text = await summaries.summarise(material, budget, self._ask_for_summary)
        finally:
            self._log.set(activity=None)
        incomplete = material.partial or self._summary_is_cut_short or bool(earlier and earlier.data.partial)
        data = SummaryData(from_seq=fitted.floor, model=self._model.identity.name, partial=incomplete)
        return Summary(text, data)

    async def _ask_for_summary(self, request: ModelRequest) -> str:
        self._position.summary_calls += 1
        self._turn.checkpoint()
        self._log.set(activity="Summarising earlier messages…")
        call, context = TextCall(self._log), self._model.context
        size = byte_length(request.system) + request.messages[0].size
        try:
            reply = await call.complete(self._model, request, size)
        except ContextOverflow as overflow:
            context.overflowed(self._log.key, size, overflow.limit)
            raise
        if reply.usage and await context.was_cut(self._log.key, request, size, reply.usage.input_tokens):
            raise ContextOverflow("The model's server dropped a part of them.", None)
        self._summary_is_cut_short |= reply.outcome == "limit"
        text = call.said.strip()
        if not text or reply.outcome == "blocked":
            raise TurnFailure("empty_reply", "The model did not write one.")
        return text
