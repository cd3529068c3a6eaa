import os
import re
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from itertools import groupby
from pathlib import Path

from pydantic import BaseModel

import inlay

FOLDER = Path(os.environ.get("LIBRARY_FOLDER") or Path(__file__).parent / "documents")
PASSAGES = 3
QUESTION_WORDS = 64


class Passage(BaseModel):
    source: str
    text: str


def paragraphs() -> Iterator[tuple[str, str]]:
    """Each paragraph of each document, after its file and first line."""
    for path in sorted([*FOLDER.rglob("*.md"), *FOLDER.rglob("*.txt")]):
        lines = enumerate(path.read_text("utf-8-sig", errors="replace").splitlines(), start=1)
        for filled, group in groupby(lines, key=lambda line: bool(line[1].strip())):
            if filled:
                numbers, texts = zip(*group, strict=True)
                yield f"{path.relative_to(FOLDER).as_posix()}:{numbers[0]}", " ".join(texts)


@inlay.tool(idempotent=True)
def search_documents(question: str) -> list[Passage]:
    """The paragraphs that best match a question, each with its file and line."""
    if not FOLDER.is_dir():
        raise FileNotFoundError("The folder of documents is missing; set LIBRARY_FOLDER for the server.")
    # Quoted, so that no word of the question is taken for search syntax.
    query = " OR ".join(f'"{word}"' for word in re.findall(r"\w+", question)[:QUESTION_WORDS])
    if not query:
        return []
    # Indexed anew for each question, so edits count at once. A large folder would want a kept index.
    with closing(sqlite3.connect(":memory:")) as index:
        index.execute("CREATE VIRTUAL TABLE passages USING fts5(source UNINDEXED, text, tokenize=porter)")
        index.executemany("INSERT INTO passages VALUES (?, ?)", paragraphs())
        found = index.execute("SELECT source, text FROM passages(?) ORDER BY rank LIMIT ?", (query, PASSAGES))
        return [Passage(source=source, text=text) for source, text in found]
