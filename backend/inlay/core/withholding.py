"""What a conversation's owner is not given of its rows."""

from typing import Any

from inlay.core.knowledge import SEARCH_TOOL_NAME
from inlay.core.quoting import PASSAGES_BEGIN
from inlay.core.rows import Row

SEARCHED = "The documents were searched. Of the passages, only those that a reply cites are shown."


def for_owner(row: Row) -> Row:
    changes = _changes(row.kind, row.text, row.data)
    return row.model_copy(update=changes) if changes else row


def withhold(rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """`for_owner`, in place, for rows that are plain dicts."""
    for row in rows:
        row |= _changes(row["kind"], row["text"], row["data"])
    return rows


def _changes(kind: str, text: str, data: dict[str, Any]) -> dict[str, Any]:
    """A step's value is the agent's own: a framework's state holds its instructions, and may hold secrets.

    Passages are their collection's, but for those that a reply cites, which that reply's row holds.
    """
    if kind == "step":
        return {"data": {name: each for name, each in data.items() if name != "value"}}
    if kind == "passages" and (found := data["passages"]):
        return {"data": data | {"passages": [], "withheld": [each["number"] for each in found]}}
    return {"text": SEARCHED} if is_search_result(kind, text, data) else {}


def is_search_result(kind: str, text: str, data: dict[str, Any]) -> bool:
    """An agent or a caller may have a tool of its own under the same name."""
    return kind == "tool_result" and data.get("name") == SEARCH_TOOL_NAME and text.startswith(PASSAGES_BEGIN)
