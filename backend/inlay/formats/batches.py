"""What a worker makes of an upload: batches, each small enough for one write that holds up no live reply."""

import pickle
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain
from typing import IO

from pydantic import ValidationError

from inlay.core.arrivals import MESSAGE_KINDS, Arrival, FilePiece, NewRow
from inlay.core.errors import BadFile, Invalid
from inlay.core.search_terms import BATCH_COST, is_long, terms_of
from inlay.core.text import json_text
from inlay.core.transfer import ImportFailure, ImportMessages
from inlay.formats import plain
from inlay.formats.dialogue import Dialogue
from inlay.formats.files import ImportFile
from inlay.formats.records import read_records
from inlay.formats.spool import Spool
from inlay.formats.transcript import Rules, Transcript, in_words

# A batch is full at BATCH_COST. These say what else weighs as much as one search term.
ROW_WEIGHT = 10
BINDING_WEIGHT = 100
BRANCHED_WEIGHT = 600
CONVERSATION_WEIGHT = 100
CHARACTERS_PER_WEIGHT = 50


@dataclass
class Batch:
    """Only its last arrival can be a long one. That one's files and rows then come before the next batch."""

    arrivals: list[Arrival] = field(default_factory=list)
    failures: list[ImportFailure] = field(default_factory=list)
    fraction: float = 0


Piece = Batch | FilePiece | list[NewRow]


def of_file(file: IO[bytes], rules: Rules) -> Iterator[Piece]:
    source = ImportFile(file, rules)
    for piece in _batched(source.transcripts()):
        if isinstance(piece, Batch):
            piece.fraction = source.fraction
        yield piece


def of_request(body: IO[bytes], rules: Rules) -> Iterator[Piece]:
    """The one conversation of an ImportMessages."""
    try:
        records = read_records(body)
        given, more = next(records, None), next(records, None)
    except BadFile as error:
        raise Invalid(error.detail.replace("The file", "The body")) from None
    if more is not None or not isinstance(given, dict):
        raise Invalid("The body must be one JSON object with `agent` and `messages`.")
    messages = given.get("messages")
    if isinstance(messages, Spool):
        # The messages are checked one at a time below, so a stand-in takes their place here.
        given["messages"] = [{"role": "user"}] * bool(messages)
    try:
        wanted = ImportMessages.model_validate(given)
    except ValidationError as error:
        raise Invalid(in_words(error)) from None
    transcript = Transcript(rules)
    transcript.describe(wanted.title, None, None)
    plain.add_messages(messages or [], transcript)
    arrival = transcript.finish()
    arrival.agent, arrival.updated_at = wanted.agent, arrival.created_at
    return _batched([transcript])


def of_share(records: IO[bytes], rules: Rules) -> Iterator[Piece]:
    """What this server has pickled: the agent and title, lists of messages, pieces of files, and None."""
    agent, title = pickle.load(records)
    transcript = Transcript(rules)
    transcript.describe(title, None, None)
    dialogue = Dialogue(transcript)
    while (record := pickle.load(records)) is not None:
        if isinstance(record, FilePiece):
            transcript.file_pieces.append(record, len(record.data))
        else:
            for row in record:
                data = {"attachments": row.get("attachments"), "citations": row.get("web_sources")}
                dialogue.keep(row["kind"], row["text"], **data)
    if not transcript.rows:
        raise Invalid("The link shows no messages, so there is nothing to copy.")
    arrival = transcript.finish()
    arrival.agent, arrival.updated_at = agent, arrival.created_at
    return _batched([transcript])


def _batched(transcripts: Iterable[Transcript | ImportFailure]) -> Iterator[Piece]:
    batch, weight = Batch(), 0
    try:
        for each in transcripts:
            if isinstance(each, ImportFailure):
                batch.failures.append(each)
                weight += CONVERSATION_WEIGHT
            else:
                lists = _lists(each.rows, each.rules)
                rows, added = next(lists)
                if weight and weight + added > BATCH_COST:
                    yield batch
                    batch, weight = Batch(), 0
                batch.arrivals.append(each.arrival)
                if len(rows) < len(each.rows) or (rows and each.file_pieces):
                    yield from chain([batch], each.file_pieces, [rows])
                    yield from (more for more, _ in lists)
                    batch, weight = Batch(), 0
                else:
                    each.arrival.rows = rows
                    weight += added + (
                        BRANCHED_WEIGHT if each.arrival.outline.parents else CONVERSATION_WEIGHT
                    )
            if weight >= BATCH_COST:
                yield batch
                batch, weight = Batch(), 0
    except BadFile:
        if batch.arrivals:  # What came before the fault is kept.
            yield batch
        raise
    yield batch


def _lists(rows: Iterable[NewRow], rules: Rules) -> Iterator[tuple[list[NewRow], int]]:
    """The rows with their search terms, in lists that each come with their weight."""
    taken: list[NewRow] = []
    weight = 0
    for row in rows:
        if weight >= BATCH_COST:
            yield taken, weight
            taken, weight = [], 0
        if row.kind in MESSAGE_KINDS:
            row = NewRow(*row[:-1], terms_of(row.text))
            weight += 0 if is_long(row.text) else row.terms.count(" ") // rules.terms_per_weight
        data = json_text(row.data) if row.data else ""
        weight += (len(row.text) + len(row.terms) + len(data)) // CHARACTERS_PER_WEIGHT + data.count(",") // 4
        weight += ROW_WEIGHT + len(row.rating.note) // CHARACTERS_PER_WEIGHT if row.rating else 0
        weight += BINDING_WEIGHT if row.kind in ("binding", "node") else ROW_WEIGHT
        taken.append(row)
    yield taken, weight
