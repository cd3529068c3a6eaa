"""What a graph takes and gives. Most have `messages`; the others get the message as their input."""

from contextlib import suppress
from typing import Any, get_type_hints

from langchain_core.messages import BaseMessage, ToolCall
from langgraph.channels import LastValue
from langgraph.pregel import Pregel
from langgraph.types import StateSnapshot
from pydantic_core import from_json

from inlay.agents.python.adapters.calls import plain
from inlay.agents.python.adapters.langgraph.messages import as_messages
from inlay.core.errors import TurnFailure
from inlay.core.text import json_text

MESSAGES = "messages"
Graph = Pregel[Any, Any, Any, Any]


def input_fields(graph: Graph) -> dict[str, Any] | None:
    """With their channels. None for the functional API, whose input is one value."""
    builder = getattr(graph, "builder", None)
    return builder and {name: graph.channels[name] for name in builder.schemas[builder.input_schema]}


def takes_messages(graph: Graph) -> bool:
    if (fields := input_fields(graph)) is not None:
        return MESSAGES in fields
    return "list" in str(_parameter_type(graph)).lower()


def input_of(graph: Graph, text: str, state: Any, new: list[BaseMessage], inputs: dict[str, Any]) -> Any:
    fields = input_fields(graph)
    if fields is None:
        return (
            new if takes_messages(graph) else text if _parameter_type(graph) is str else _object(text) or text
        )
    given = {name: value for name, value in inputs.items() if name in fields}
    if MESSAGES in fields:
        has_reducer = not isinstance(fields[MESSAGES], LastValue)
        return given | {MESSAGES: new if has_reducer else [*state.get(MESSAGES, ()), *new]}
    if first := next(
        (name for name, each in fields.items() if each.ValueType is str and name not in given), None
    ):
        return given | {first: text}
    if (value := _object(text)) is None:
        detail = f"This agent takes a JSON object as its message, with any of: {', '.join(fields)}."
        raise TurnFailure("invalid_input", detail)
    return value | given


def _parameter_type(graph: Graph) -> Any:
    bound: Any = next(iter(graph.nodes.values())).bound
    function = getattr(bound, "func", None) or getattr(bound, "afunc", None)
    with suppress(NameError, TypeError):
        return next((kind for name, kind in get_type_hints(function).items() if name != "return"), None)


def _object(text: str) -> dict[str, Any] | None:
    with suppress(ValueError):
        return value if isinstance(value := from_json(text), dict) else None


def results(graph: Graph, after: Any, text: str) -> dict[str, Any]:
    """What the run set, by name. Fields with reducers are left out, as they repeat all earlier turns."""
    if input_fields(graph) is None:
        last = after[-1] if isinstance(after, list) and after else after
        return {"output": str(last.text) if isinstance(last, BaseMessage) else plain(after)}
    after = after if isinstance(after, dict) else {}
    if takes_messages(graph):
        after = {name: value for name, value in after.items() if name == "structured_response"}
        return plain(after)
    return {
        name: plain(value)
        for name, value in after.items()
        if isinstance(graph.channels.get(name), LastValue) and plain(value) != text
    }


def as_reply(results: dict[str, Any]) -> str:
    """For a graph that has said nothing."""
    texts = [each for each in results.values() if isinstance(each, str)]
    value = next(iter(results.values())) if len(results) == 1 else results
    return (
        texts[-1] if texts else f"```json\n{json_text(value)}\n```" if results and value is not None else ""
    )


def calls_wanted(state: StateSnapshot) -> list[ToolCall]:
    """Those of the last message."""
    said = as_messages(state.values.get(MESSAGES) if isinstance(state.values, dict) else None)
    return [*getattr(said and said[-1], "tool_calls", ())]


def about_to(state: StateSnapshot) -> dict[str, Any]:
    """What someone who lets a graph pass a breakpoint is told."""
    calls = [{"name": each["name"], "arguments": each["args"]} for each in calls_wanted(state)]
    return {"next": list(state.next)} | ({"calls": calls} if calls else {})
