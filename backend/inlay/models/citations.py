"""The web pages that a provider gives as a reply's sources."""

from collections.abc import Iterable
from itertools import islice
from typing import Any

from inlay.core.text import sanitize_json

MAX_CITATIONS = 200


def of_pages(pages: Iterable[tuple[Any, Any]], *, numbered: bool = False) -> list[dict[str, Any]]:
    """From addresses and titles. Only Perplexity's text cites them by their place in the list."""
    return sanitize_json(
        [
            {"number": number if numbered else 0, "url": url, **({"title": str(title)} if title else {})}
            for number, (url, title) in enumerate(islice(pages, MAX_CITATIONS), 1)
            if isinstance(url, str) and url.startswith(("http://", "https://"))
        ]
    )


def annotated(annotations: Iterable[Any]) -> dict[str, Any]:
    """Titles by address, from Chat Completions' annotations, which name a page each time that it is cited."""
    pages = (each.get("url_citation") for each in annotations if isinstance(each, dict))
    return {str(each.get("url")): each.get("title") for each in pages if isinstance(each, dict)}
