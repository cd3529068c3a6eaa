"""Turning text into search terms, the same way for both databases.

A term is a word without case or accents. Scripts that put no spaces between words give each pair of
neighbouring characters instead, and the last character of the run alone, so that each character starts one.
"""

import re
import unicodedata
from bisect import bisect_right
from dataclasses import dataclass

SHORTEST_PREFIX = 3
MOST_TERMS = 24
QUERY_LENGTH = 2000
SNIPPET_LENGTH = 160
SNIPPET_LEAD = 30
SCAN_LENGTH = 2000

Document = tuple[int, int, str]
"""A conversation's key, a seq, and the terms of that row with a space between each two."""

# Thai and Lao, Myanmar, Khmer, ideographic marks, kana and Bopomofo, Han, Hangul.
_UNSPACED = (
    "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3005-\u3007\u3040-\u31ff"
    "\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003ffff\uac00-\ud7af"
)
_RUN = re.compile(f"([{_UNSPACED}]+)")
# Accents, Hebrew and Arabic vowel points, and what only steers rendering. Other marks, such as Indic vowel
# signs and Japanese voicing marks, spell a different word.
_IGNORED = re.compile(
    "[\u0300-\u036f\u0591-\u05bd\u05bf\u05c1\u05c2\u05c7\u0640\u064b-\u065f\u0670"
    "\u00ad\u200c\u200d\u2060\ufe00-\ufe0f\U000e0100-\U000e01ef]"
)
# Unicode gives these no decomposition, but people type them without the stroke or the ligature.
_PLAIN_LETTERS = str.maketrans({"ø": "o", "ł": "l", "đ": "d", "ħ": "h", "ı": "i", "æ": "ae", "œ": "oe"})


class _Folding(dict[int, str]):
    """A table for str.translate that works out each character when it first meets it."""

    def __missing__(self, code: int) -> str:
        character = chr(code)
        category = unicodedata.category(character)
        if category[0] in "LMN" or _IGNORED.match(character):
            bare = _IGNORED.sub("", unicodedata.normalize("NFD", character.casefold()))
            folded = unicodedata.normalize("NFC", bare).translate(_PLAIN_LETTERS)
        else:
            folded = f" {character} " if category == "So" else " "  # An emoji is a word of its own.
        if category not in ("Cn", "Co"):  # Remembering unassigned characters would let text fill the memory.
            self[code] = folded
        return folded


_FOLDING = _Folding()


def fold(text: str) -> str:
    """The words of a text without case or accents, with spaces in place of all else."""
    return unicodedata.normalize("NFKC", text).translate(_FOLDING)


def _pairs(run: str) -> list[str]:
    return [run[at : at + 2] for at in range(len(run))]


def terms_of(text: str) -> list[str]:
    """What the index holds for a text."""
    folded = fold(text)
    if not folded.isascii():
        folded = _RUN.sub(lambda run: f" {' '.join(_pairs(run[0]))} ", folded)
    return folded.split()


@dataclass(frozen=True)
class Query:
    """A text matches if it has all of `terms`, and for each of `prefixes` a term that starts with it."""

    terms: list[str]
    prefixes: list[str]
    words: list[str]

    @classmethod
    def parse(cls, typed: str) -> "Query":
        words = _RUN.sub(r" \1 ", fold(typed[:QUERY_LENGTH])).split()
        is_prefix: dict[str, bool] = {}
        for number, word in enumerate(words, 1):
            if not _RUN.match(word):
                is_prefix.setdefault(word, number == len(words) and len(word) >= SHORTEST_PREFIX)
            elif len(word) == 1:
                is_prefix[word] = True
            else:
                is_prefix.update(dict.fromkeys(_pairs(word)[:-1], False))
        # Long terms are the rare ones, so they stand in well for a pasted paragraph.
        kept = sorted(is_prefix, key=len, reverse=True)[:MOST_TERMS]
        return cls(
            terms=[term for term in kept if not is_prefix[term]],
            prefixes=[term for term in kept if is_prefix[term]],
            words=words,
        )

    def snippet(self, text: str) -> str:
        """One line of a matching text, around the query's longest word."""
        at = self._locate(text)
        start = max(0, at - SNIPPET_LEAD)
        if start and (space := text.find(" ", start, at)) >= 0:
            start = space + 1
        end = start + SNIPPET_LENGTH
        return "…" * (start > 0) + " ".join(text[start:end].split()) + "…" * (end < len(text))

    def _locate(self, text: str) -> int:
        word = max(self.words, key=len)[:SNIPPET_LENGTH]
        edge = f"[^ {_UNSPACED}]"
        if _RUN.match(word):
            patterns = [word, word[:2]]
        else:
            ending = f"(?!{edge})" if word in self.terms else ""
            patterns = [f"{word}(?<!{edge}{word}){ending}"]
        for pattern in map(re.compile, patterns):  # Folded words hold nothing that a pattern takes as syntax.
            for start in range(0, len(text), SCAN_LENGTH):
                piece = text[start : start + SCAN_LENGTH + SNIPPET_LENGTH]
                if found := pattern.search(fold(piece)):
                    return start + _unfolded_offset(piece, found.start())
        return 0


def _unfolded_offset(text: str, offset: int) -> int:
    """Folding changes lengths, so an offset in the folded text has to be traced back."""
    if text.isascii():
        return offset
    return bisect_right(range(len(text)), offset, key=lambda at: len(fold(text[: at + 1])))
