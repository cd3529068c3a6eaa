"""Conversations as Markdown, in which no message can become HTML, load an image or link to a script."""

import json
import re
import signal
import unicodedata
from array import array
from contextlib import suppress
from functools import cache
from typing import TYPE_CHECKING, Any

from pydantic import ValidationError

from inlay.core.arrivals import MESSAGE_KINDS
from inlay.core.conversations import Conversation
from inlay.core.knowledge import Source
from inlay.core.rows import ChangesData, Row
from inlay.core.text import json_text

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from markdown_it.token import Token

_WORTH_PARSING = re.compile(r"<|!\[|\]\(|\]:|```|~~~")
_SAFE_LINK = re.compile(r"(?i)https?://|mailto:")
# A definition would reach into other messages, and could turn their brackets into images.
_LIVE_TOKENS = ("html_block", "html_inline", "image", "definition")
_PROGRESS_KINDS = ("options", "binding", "node", "step", "turn")
LIGHT_DATA = 2000
PARSING_S = 0.25
PARSING_S_PER_CHARACTER = 1e-5
"""Some texts take a parser quadratic time. One that takes far longer than prose is shown as code."""


def file_stem(conversation: Conversation) -> str:
    """A name that is safe in any folder or header: the date, the title's words and the start of the id."""
    title = conversation.title or "Untitled"
    kept = "".join(each if each == "_" or unicodedata.category(each)[0] in "LMN" else " " for each in title)
    day = str(conversation.created_at.astimezone().date())
    return "-".join(filter(None, [day, "-".join(kept.split())[:50], conversation.id[:8]]))


def heading(conversation: Conversation) -> str:
    title = _escaped(conversation.title or "Untitled")
    return f"# {title}\n\n{_escaped(conversation.agent)}, {conversation.created_at:%Y-%m-%d %H:%M} UTC\n"


class BranchStarts:
    """Headings for the branches that are not on show. Give it all rows, in order."""

    def __init__(self, parents: dict[int, int], shown: bytearray) -> None:
        self._parents = parents
        self._shown = shown
        self._depths = array("I", [0])

    def among(self, rows: list[Row]) -> dict[int, str]:
        headings: dict[int, str] = {}
        for row in rows:
            parent = self._parents.get(row.seq, row.seq - 1)
            depth = self._depths[parent]
            self._depths.append(depth + (row.kind in MESSAGE_KINDS))
            if not self._shown[row.seq] and (not parent or row.seq in self._parents or self._shown[parent]):
                headings[row.seq] = f"\n# Another branch, from message {depth + 1} on\n"
        return headings


def is_light(rows: list[Row]) -> bool:
    """Whether `sections` takes no time for these rows."""
    return all(
        len(data := json_text(row.data)) < LIGHT_DATA and not _WORTH_PARSING.search(row.text + data)
        for row in rows
    )


def sections(rows: list[Row], headings: dict[int, str]) -> bytes:
    """Unless the rows are light, call it in a worker process: it sets a timer."""
    return "".join(headings.get(row.seq, "") + _section(row) for row in rows).encode()


def _section(row: Row) -> str:
    """A row as a reader sees it. Rows that only track progress give nothing."""
    name = str(row.data.get("name", ""))
    match row.kind:
        case "tool_call":
            arguments = json.dumps(row.data.get("arguments"), indent=2, ensure_ascii=False)
            title, body = f"Tool call: {name}", _fenced(arguments, "json")
        case "tool_result":
            title, body = f"Tool result: {name} ({row.data.get('status')})", _fenced(row.text)
        case "plan":
            steps = (f"{each.get('status')}: {each.get('content')}" for each in row.data.get("entries", []))
            title, body = "Plan", _fenced("\n".join(steps))
        case "passages":
            title, body = "Searched documents", _fenced(row.text)
        case "changes":
            files = ChangesData.model_validate(row.data).files
            counts = (f"{each.path} +{each.added} -{each.removed}" for each in files)
            title, body = "Changes", _fenced("\n".join(counts))
        case "turn" if row.data.get("type") == "error":
            title, body = "Failed", inert(row.data.get("detail") or "")
        case kind if kind in _PROGRESS_KINDS:
            return ""
        case kind:
            title, body = kind.replace("_", " ").capitalize(), inert(row.text)
    body += "".join(f"\n\nAttached: {_escaped(each.name)}" for each in row.attachments)
    if row.kind == "assistant":
        body += "".join(map(_source, row.data.get("citations", ())))
    title += f" ({row.path})" * bool(row.path) + " (interrupted)" * (row.state == "interrupted")
    level = "##" if row.kind in MESSAGE_KINDS else "###"
    return f"\n{level} {_escaped(title)}\n\n{body}\n"


def _source(cited: Any) -> str:
    """A web page or a passage. An imported row may hold anything."""
    if isinstance(cited, dict) and (url := cited.get("url")):
        marker = f"[{number}] " if (number := cited.get("number")) else ""
        return "\n\n" + _fenced(f"{marker}{cited.get('title', '')}\n{url}".lstrip())
    with suppress(ValidationError):
        source = Source.model_validate(cited)
        return "\n\n" + _fenced(f"[{source.number}] {source.place}\n{source.text}")
    return ""


def inert(text: str) -> str:
    """The text as it is, but for blocks that a viewer would act on, which are shown as code."""
    if not _WORTH_PARSING.search(text):
        return text
    text = re.sub(r"\r\n?", "\n", text)
    _parsers()
    signal.signal(signal.SIGVTALRM, _give_up)
    try:
        signal.setitimer(signal.ITIMER_VIRTUAL, PARSING_S + len(text) * PARSING_S_PER_CHARACTER)
        try:
            return _with_live_blocks_fenced(text)
        finally:
            signal.setitimer(signal.ITIMER_VIRTUAL, 0)
    except TimeoutError:
        return _fenced(text)


def _give_up(*_: object) -> None:
    raise TimeoutError


def _with_live_blocks_fenced(text: str) -> str:
    if not (spans := _live_spans(text)):
        return text
    lines = text.split("\n")
    for start, end in reversed(spans):
        lines[start:end] = [_fenced("\n".join(lines[start:end]).rstrip("\n")), ""]
    sanitized = "\n".join(lines).rstrip("\n")
    # A fence can change how the lines around it are read.
    return _fenced(text) if _live_spans(sanitized) else sanitized


def _live_spans(text: str) -> list[tuple[int, int]]:
    """The line ranges of the top-level blocks that are live, as the first dialect to find any reads them."""
    ending = text.count("\n") + 2
    for parser in _parsers()[: 1 + ("|" in text)]:
        spans: dict[tuple[int, int], None] = {}
        span = (0, 0)
        for token in parser.parse(f"{text}\n\n#"):
            if token.level == 0 and token.map:
                span = token.map[0], token.map[1]
            swallows_what_follows = span[0] < ending < span[1]
            if swallows_what_follows or any(map(_is_live, [token, *(token.children or [])])):
                spans[span] = None
        if spans:
            return list(spans)
    return []


def _is_live(token: "Token") -> bool:
    if token.type == "link_open":
        return not _SAFE_LINK.match(str(token.attrs["href"]))
    return token.type in _LIVE_TOKENS


@cache
def _parsers() -> "list[MarkdownIt]":
    """With and without tables, whose cells cut through what would otherwise be code."""
    from markdown_it import MarkdownIt

    class Credulous(MarkdownIt):
        def validateLink(self, url: str) -> bool:
            return True

    options = {"inline_definitions": True, "maxNesting": 100}
    return [Credulous("commonmark", options), Credulous("commonmark", options).enable("table")]


def _fenced(text: str, language: str = "text") -> str:
    fence = "`" * max([2, *map(len, re.findall("`+", text))]) + "`"
    return f"{fence}{language}\n{text}\n{fence}"


def _escaped(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>&#~|]", r"\\\g<0>", " ".join(text.split()))
