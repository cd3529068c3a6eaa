"""What a running turn writes with.

Nothing here waits: changes gather in order and go into the next group commit, so all that is
written between two awaits commits together. `flush` waits until they are durable.
"""

import asyncio
import time
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from inlay.core.attachments import Attachment
from inlay.core.calls import OpenCall
from inlay.core.rows import CallStatus, Cause, Kind, Payload, RowState
from inlay.core.spending import Spend
from inlay.core.text import StreamSanitizer, byte_length, sanitize_row_data, sanitize_text
from inlay.store import search
from inlay.store.log import open_calls
from inlay.store.log.conversation import ConversationLog, Transaction
from inlay.store.log.writer import INSERT_CHUNKS, Superseded, TurnWriter, Write
from inlay.store.quota import CHECK_EVERY_BYTES
from inlay.store.tables.conversations import Head

T = TypeVar("T")


class StreamingRow:
    """A row that opens with its first text, so that an empty one never exists."""

    def __init__(self, log: "TurnLog", kind: Kind, path: str) -> None:
        self.seq: int | None = None
        self.kind: Kind = kind
        self.path = path
        self.model: str | None = None
        """Stored as the row opens, so that a reply names its model however it ends."""
        self.opened_with: dict[str, Any] = {}
        self._log = log
        self._sanitizer = StreamSanitizer()
        self._pieces: list[str] = []
        self._stored_pieces = 0
        self._stored_length = 0
        self.stored_bytes = 0

    @property
    def text(self) -> str:
        return "".join(self._pieces)

    def write(self, piece: str) -> None:
        self._add(self._sanitizer.feed(piece))

    def close(self, payload: Payload | None = None) -> None:
        self._add(self._sanitizer.finish())
        self._log.text_ended(self, "done", payload and payload.stored())

    def interrupt(self, cause: Cause) -> None:
        self._add(self._sanitizer.finish())
        self._log.text_ended(self, "interrupted", {**self.opened_with, "cause": cause})

    def take_chunk(self) -> tuple[int, str]:
        start, text = self._stored_length, "".join(self._pieces[self._stored_pieces :])
        self._stored_pieces = len(self._pieces)
        self._stored_length += len(text)
        self.stored_bytes += byte_length(text)
        return start, text

    def _add(self, piece: str) -> None:
        if piece:
            self._pieces.append(piece)
            self._log.text_added(self)


class TurnLog:
    def __init__(self, writer: TurnWriter, head: Head) -> None:
        self.key = head.key
        self.turn = head.turn
        self.last_seq = head.last_seq
        """While a turn runs nobody else adds rows, so each seq is known before its commit confirms it."""
        self.broken: asyncio.Future[BaseException] = asyncio.get_running_loop().create_future()
        """Gets the error if a write fails. Nothing more is written after that."""
        self.lull = writer.lull
        self._writer = writer
        self._fence = (head.attempt, head.turn)
        self._stored_seq = head.last_seq
        self._stored_head: Head | None = None
        self._tokens = {"input_tokens": head.input_tokens, "output_tokens": head.output_tokens}
        self._spending = list(head.spending)
        self._asked_at = head.running_since if head.first_token_s is None else None
        self._steps: list[Callable[[ConversationLog], Any]] = []
        self._fields: dict[str, Any] = {}
        self._open: dict[StreamingRow, None] = {}
        self._grown: dict[StreamingRow, None] = {}
        self._slow = False
        self._said_more = False
        self._history_flushes = 0
        self._flushes: list[asyncio.Future[None]] = []

    def append(self, payload: Payload, text: str = "", *, path: str = "") -> int:
        """Add a closed row and return its seq."""
        kind, text, data = payload.kind, sanitize_text(text), payload.stored()
        # A node row alone is not worth a commit: it rides with whatever the node does next.
        self._step(lambda log: log.append_stored(kind, text, path=path, data=data), urgent=kind != "node")
        self._said_more |= bool(text)
        self.last_seq += 1
        return self.last_seq

    def stream(self, kind: Kind, *, path: str = "") -> StreamingRow:
        return StreamingRow(self, kind, path)

    def set(self, **fields: Any) -> None:
        """Change fields of the Head, such as `position` or `activity`."""
        self._fields.update(fields)
        self._writer.schedule(self, urgent=False)

    def model_asked(self) -> None:
        """The time to the first token runs from here, so that it leaves out tools and people."""
        self._asked_at = self._asked_at and time.time()

    def model_answered(self) -> None:
        if self._asked_at is not None:
            self.set(first_token_s=time.time() - self._asked_at)
            self._asked_at = None

    def charge(self, spend: Spend, number: int | None) -> int:
        """Count a model call, and give its number, with which a later count replaces this one.

        After a crash, the text of a row that was left open is counted for you.
        """
        if number is None:
            number = len(self._spending)
            self._spending.append({})
        for kind in self._tokens:
            self._tokens[kind] += getattr(spend, kind) - self._spending[number].get(kind, 0)
        self._spending[number] = spend.model_dump(exclude_defaults=True)
        self.set(spending=list(self._spending), **self._tokens)
        return number

    def put_call(self, call: OpenCall) -> None:
        """Record a call that has no result yet, or its new state."""
        stored = sanitize_row_data(call.model_dump())
        self._step(lambda log: open_calls.put(log, stored))

    def use_consent(self, call: OpenCall) -> None:
        self._step(lambda log: open_calls.use_consent(log, call))

    def close_call(
        self,
        call: OpenCall,
        status: CallStatus,
        text: str,
        *,
        is_json: bool = False,
        attachments: Sequence[Attachment] = (),
    ) -> None:
        result, text = call.result(status, is_json=is_json, attachments=attachments), sanitize_text(text)
        self._step(lambda log: open_calls.close(log, call, result, text))
        self._said_more = True
        self.last_seq += 1

    def along(self, work: Callable[[ConversationLog], None], *, slow: bool = False) -> None:
        """Run `work` in the commit of whatever is written before the next await."""
        self._slow |= slow
        self._step(work)

    @property
    def has_open_rows(self) -> bool:
        return bool(self._open)

    @property
    def open_seqs(self) -> list[int]:
        return [row.seq for row in self._open if row.seq]

    def interrupt_open_rows(self, cause: Cause) -> None:
        for row in list(self._open):
            row.interrupt(cause)

    async def flush(self) -> None:
        """Wait until all that was written is durable. Raises what broke the log."""
        if self.broken.done():
            raise self.broken.result()
        flushed = asyncio.get_running_loop().create_future()
        self._flushes.append(flushed)
        self._writer.schedule(self, urgent=True)
        await flushed

    async def flush_history(self) -> None:
        """Like `flush`, but with no wait if nothing that a model reads has been written."""
        if self._said_more or self._history_flushes:  # Another step's flush may not have ended.
            self._said_more, self._history_flushes = False, self._history_flushes + 1
            try:
                await self.flush()
            finally:
                self._history_flushes -= 1

    async def commit(self, work: Callable[[ConversationLog], T]) -> T:
        """Run `work` behind the fence, in one commit with all that was written before it."""
        results: list[T] = []
        self._step(lambda log: results.append(work(log)))
        await self.flush()
        return results[-1]

    def text_added(self, row: StreamingRow) -> None:
        if row.seq is None:
            data = row.opened_with = {"model": sanitize_text(row.model)} if row.model else {}
            self._step(lambda log: log.append_stored(row.kind, path=row.path, data=data, state="open"))
            row.seq = self.last_seq = self.last_seq + 1
            self._open[row] = None
            self.model_answered()
        if row not in self._grown and row in self._open:
            self._grown[row] = None
            self._writer.schedule(self, urgent=False)

    def text_ended(self, row: StreamingRow, state: RowState, data: dict[str, Any] | None) -> None:
        if row.seq is None or row not in self._open:
            return
        seq, text = row.seq, row.text
        del self._open[row]
        self._grown.pop(row, None)
        self._said_more = True
        self._slow |= search.is_slow(text)
        self._step(lambda log: log.close(seq, row.kind, text, state, data, row.opened_with))

    def _step(self, step: Callable[[ConversationLog], Any], *, urgent: bool = True) -> None:
        self._steps.append(step)
        self._writer.schedule(self, urgent=urgent)

    def drain(self) -> Write | None:
        steps, fields, grown, flushes = self._steps, self._fields, self._grown, self._flushes
        slow, first_seq = self._slow, self._stored_seq
        self._steps, self._fields, self._grown, self._flushes = [], {}, {}, []
        self._slow, self._stored_seq = False, self.last_seq

        def done(head: Head | None, error: BaseException | None) -> None:
            if error is None:
                self._stored_head = head or self._stored_head
            elif not self.broken.done():
                self.broken.set_result(error)
            for flushed in flushes:
                if flushed.cancelled():
                    continue
                if error is None:
                    flushed.set_result(None)
                else:
                    flushed.set_exception(error)

        if self.broken.done() or not (steps or fields or grown):
            done(None, self.broken.result() if self.broken.done() else None)
            return None
        now = time.time()
        chunks, streamed = [], 0
        for row in grown:
            checks = row.stored_bytes // CHECK_EVERY_BYTES
            start, text = row.take_chunk()
            if row.stored_bytes // CHECK_EVERY_BYTES > checks:
                streamed = sum(each.stored_bytes for each in self._open)
            chunks.append({"conversation": self.key, "seq": row.seq, "start": start, "at": now, "text": text})
        if not (steps or fields or streamed):
            return Write(self.key, done, fence=self._fence, chunks=chunks)

        def work(transaction: Transaction) -> Head:
            log = transaction.log(self.key, self._stored_head)
            head = log.head
            if (head.attempt, head.turn) != self._fence or head.status != "running":
                raise Superseded
            assert head.last_seq == first_seq, "only the running turn may add rows"
            for name, value in fields.items():
                setattr(head, name, value)
            log.streamed_bytes = streamed
            if chunks:
                INSERT_CHUNKS.run(transaction.connection, *chunks)
            for step in steps:
                step(log)
            return head

        return Write(self.key, done, work, slow)
