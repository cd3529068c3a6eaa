"""What a paused graph waits for, as waiting calls and approvals."""

import asyncio
from typing import Any

from langchain_core.messages import ToolCall
from langgraph.types import Command, Interrupt, StateSnapshot

from inlay.agents.python.adapters.calls import FrameworkCalls, plain
from inlay.agents.python.adapters.langgraph.shapes import calls_wanted
from inlay.offload import schemas


async def resumption(calls: FrameworkCalls, state: StateSnapshot) -> Command[Any]:
    interrupts, wanted = state.interrupts, calls_wanted(state)
    answers = await asyncio.gather(*(_answer(calls, each, wanted) for each in interrupts))
    return Command(resume={each.id: answer for each, answer in zip(interrupts, answers, strict=True)})


async def _answer(calls: FrameworkCalls, interrupt: Interrupt, wanted: list[ToolCall]) -> Any:
    key = f"interrupt/{interrupt.id}"
    # The two forms in which LangChain's HumanInTheLoopMiddleware asks.
    match interrupt.value:
        case {"action_requests": [*actions], "review_configs": [*reviews]} if all(
            {"approve", "reject"} <= set(each["allowed_decisions"]) for each in reviews
        ):
            decisions = (
                _decision(calls, f"{key}/{at}", each, _take_id(wanted, each))
                for at, each in enumerate(actions)
            )
            return {"decisions": await asyncio.gather(*decisions)}
        case {"type": "tool_approval", "name": _, "args": _, "tool_call_id": call_id}:
            return await _decision(calls, key, interrupt.value, call_id)
    value, schema = plain(interrupt.value), getattr(interrupt, "response_schema", None)
    asked = value if isinstance(value, dict) else {"value": value}
    arguments = asked | ({"response_schema": schema} if schema else {})
    while True:
        answer = await calls.answer(key, "interrupt", arguments, has_effect=False)
        problem = schema and await schemas.misfit(calls.steps.context.head.user_id, answer, schema)
        if not problem:
            return answer
        key, arguments = f"{key}+", arguments | {"problem": f"The last answer did not fit: {problem}"}


def _take_id(wanted: list[ToolCall], action: dict[str, Any]) -> str | None:
    """A batch does not give its calls' ids, by which a later history matches them with their results."""
    same = (
        at
        for at, each in enumerate(wanted)
        if (each["name"], each["args"]) == (action["name"], action["args"])
    )
    return None if (at := next(same, None)) is None else wanted.pop(at)["id"]


async def _decision(
    calls: FrameworkCalls, key: str, action: dict[str, Any], call_id: str | None
) -> dict[str, str]:
    refusal = await calls.refusal_ahead(key, action["name"], action["args"], call_id)
    return {"type": "reject", "message": refusal} if refusal else {"type": "approve"}
