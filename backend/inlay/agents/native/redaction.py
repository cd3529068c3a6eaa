"""Keeping the credentials that a process was given out of what it says and saves."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

REDACTED = "[redacted]"
# Shorter values are placeholders such as "none", and blanking those would ruin ordinary text.
SHORTEST_CREDENTIAL = 8
CREDENTIAL_NAME = re.compile(r"(key|token|secret|password|authorization|^access|^refresh)$", re.IGNORECASE)
ASSIGNMENT = re.compile(r"""([\w-]+)\\?["']?[ \t]*[=:][ \t]*\\?["']?(?:Bearer )?([^\s"',\\]+)""")


def named_credentials(text: str) -> Iterator[str]:
    """The values in JSON, TOML, YAML or `NAME=value` text whose names say that they are credentials."""
    return (value for name, value in ASSIGNMENT.findall(text) if CREDENTIAL_NAME.search(name))


def credentials_in_file(text: str) -> list[str]:
    """A file that names no credential, such as a bare token, is one line by line."""
    return list(named_credentials(text)) or [line.strip() for line in text.splitlines()]


class Redactor:
    def __init__(self, credentials: Iterable[str]) -> None:
        literal = {each for each in map(str.strip, credentials) if len(each) >= SHORTEST_CREDENTIAL}
        escaped = {json.dumps(each)[1:-1] for each in literal}
        # Longest first, so that a credential that contains another is replaced whole.
        self.credentials = sorted(literal | escaped, key=len, reverse=True)

    def text(self, text: str) -> str:
        for credential in self.credentials:
            text = text.replace(credential, REDACTED)
        return text

    def value(self, value: Any) -> Any:
        """Redact every string in a JSON value."""
        if isinstance(value, str):
            return self.text(value)
        if isinstance(value, dict):
            return {self.text(key): self.value(each) for key, each in value.items()}
        if isinstance(value, list):
            return [self.value(each) for each in value]
        return value

    def found_in(self, content: bytes) -> bool:
        return any(credential.encode(errors="replace") in content for credential in self.credentials)


class StreamRedactor:
    """Redacts text that arrives in pieces, by holding back an end that a credential could start with."""

    def __init__(self, redactor: Redactor) -> None:
        self._redactor = redactor
        self._held = ""

    def feed(self, piece: str) -> str:
        text = self._held + piece
        cut = min((_unfinished_at(text, each) for each in self._redactor.credentials), default=len(text))
        cut = self._before_whole_credentials(text, cut)
        self._held = text[cut:]
        return self._redactor.text(text[:cut])

    def finish(self) -> str:
        """What was held back. Most of a credential, cut off by an interrupt, is as bad as all of it."""
        rest, self._held = self._redactor.text(self._held), ""
        cut_off = (each.startswith(rest) and 2 * len(rest) > len(each) for each in self._redactor.credentials)
        return REDACTED if any(cut_off) else rest

    def _before_whole_credentials(self, text: str, cut: int) -> int:
        """The end of one credential can look like the start of the next, and must not be cut from it."""
        for credential in self._redactor.credentials:
            start = text.find(credential, max(0, cut - len(credential) + 1))
            if 0 <= start < cut:
                return self._before_whole_credentials(text, start)
        return cut


def _unfinished_at(text: str, credential: str) -> int:
    """Where the longest end of the text that begins the credential starts."""
    start = max(0, len(text) - len(credential) + 1)
    while (start := text.find(credential[0], start)) >= 0:
        if credential.startswith(text[start:]):
            return start
        start += 1
    return len(text)
