"""Graphs in the shapes that LangGraph's tutorials teach."""

import json

from tests.support.frameworks import EFFECTS, LANGGRAPH, Ledger, answer_all, results, said, sent, settled
from tests.support.model_server import Call
from tests.support.person import of_kind

CLERK = f"""{LANGGRAPH}{EFFECTS}
from langgraph.prebuilt import ToolNode, tools_condition

def clerk(state):
    return {{"messages": [model.bind_tools([charge]).invoke(state["messages"])]}}

builder = StateGraph(MessagesState).add_node(clerk).add_node("tools", ToolNode([charge]))
builder.add_edge(START, "clerk").add_conditional_edges("clerk", tools_condition).add_edge("tools", "clerk")
"""


async def test_a_node_that_runs_again_after_interrupts_repeats_no_word_and_no_tool(
    member, model, publish, tmp_path
):
    agent = publish(f"""{LANGGRAPH}{EFFECTS}
import asyncio

async def by_hand(state):
    reply = model.bind_tools([charge]).invoke(state["messages"])
    paid = await tool(charge).ainvoke(reply.tool_calls[0]["args"])
    name = interrupt("Your name?")
    age = interrupt({{"question": "Your age?"}}, response_schema=int)
    words = f"{{paid}} for {{name}}, {{age + 1}} next year"
    return {{"messages": [{{"role": "assistant", "content": words}}]}}

agent = StateGraph(MessagesState).add_node(by_hand).add_edge(START, "by_hand")
""")
    ledger = Ledger(tmp_path)
    script = model.script(["Charging.", ledger.call("charge")])
    chat = await member.start(script.key, agent)
    [name], _ = await answer_all(member, chat, output="Ada")
    [age], _ = await answer_all(member, chat, output="old")
    [again], snapshot = await answer_all(member, chat, output=36)

    assert (name["name"], name["arguments"]) == ("interrupt", {"value": "Your name?"})
    assert age["arguments"]["question"] == "Your age?" and "did not fit" in again["arguments"]["problem"]
    assert said(snapshot) == ["Charging.", "did charge for Ada, 37 next year"]
    assert (ledger.effects, len(script.requests)) == (["charge"], 1)
    assert [row["data"]["node"] for row in of_kind(snapshot, "node")][1:] == ["by_hand"]


async def test_a_breakpoint_is_an_approval(member, model, publish, tmp_path):
    agent = publish(f'{CLERK}\nagent = builder.compile(interrupt_before=["tools"])')
    for approved in (True, False):
        ledger = Ledger(tmp_path)
        chat = await member.start(model.script(ledger.call("charge"), "Paid.").key, agent)
        [call], snapshot = await answer_all(member, chat, approved=approved)
        assert call["arguments"]["next"] == ["tools"] and call["arguments"]["calls"][0]["name"] == "charge"
        assert (ledger.effects, said(snapshot)) == (["charge"] * approved, ["Paid."] * approved)
        await member.send(chat, "Hello")
        assert said(await settled(member, chat))[-1] == "echo: Hello"


async def test_each_approval_is_on_its_own_call_or_alone_if_no_tool_runs(member, model, publish, tmp_path):
    agent = publish(f"""{LANGGRAPH}{EFFECTS}
from langchain.agents.middleware import HumanInTheLoopMiddleware, wrap_tool_call
from langchain_core.messages import ToolMessage

@wrap_tool_call
async def by_hand(request, handler):
    call = request.tool_call
    return ToolMessage("mine", tool_call_id=call["id"]) if call["name"] == "look" else await handler(request)

asking = HumanInTheLoopMiddleware({{"refund": True, "look": True}}, interrupt_mode="per_call")
agent = create_agent(model, [refund, look], middleware=[asking, by_hand])
""")
    ledger = Ledger(tmp_path)
    calls = [ledger.call("refund"), ledger.call("refund"), ledger.call("look")]
    chat = await member.start(model.script(calls, ledger.call("look"), "Done.").key, agent)
    waiting, _ = await answer_all(member, chat, approved=True)
    _, snapshot = await answer_all(member, chat, approved=False)

    rows = of_kind(snapshot, "tool_result")
    assert [row["text"] for row in rows[:3]] == ["did refund", "did refund", "Approved."]
    assert {row["data"]["call_id"] for row in rows[:3]} == {call["call_id"] for call in waiting}
    assert (results(snapshot)[3:], ledger.effects) == ([("look", "denied")], ["refund"] * 2)


async def test_the_agents_own_classes_stay_in_the_state_across_versions_and_branches(member, publish):
    source = f"""{LANGGRAPH}
from pydantic import BaseModel

class Basket(BaseModel):
    items: list[str]

class State(MessagesState):
    basket: Basket

def add(state, config):
    basket = state.get("basket") or Basket(items=[config["configurable"]["user_id"]])
    assert isinstance(basket, Basket)
    basket.items.append(state["messages"][-1].text)
    return {{"basket": basket, "messages": [AIMessage(" ".join(basket.items))]}}

agent = StateGraph(State).add_node(add).add_edge(START, "add").compile()
"""
    chat = await member.start("eggs", agent := publish(source))
    await settled(member, chat)
    await member.chat(chat, "milk")
    publish(f"{source}\n# Edited.", id=agent)
    await member.ok("PATCH", f"/api/conversations/{chat}", {"version": 2})
    await member.send(chat, "tea")
    snapshot = await settled(member, chat)
    assert said(snapshot)[-1] == f"{member.name} eggs milk tea"

    await member.do(chat, "branches", {"seq": of_kind(snapshot, "user")[1]["seq"], "text": "jam"})
    assert said(await settled(member, chat)) == [f"{member.name} eggs", f"{member.name} eggs jam"]

    for _ in range(16):  # Enough for the server to remember the checkpoints between turns.
        jam = of_kind(await member.chat(chat, "+"), "user")[1]["seq"]
    for branch, basket in ((snapshot["rows"][-1]["seq"], "milk tea"), (jam, "jam" + " +" * 16)):
        await member.ok("PATCH", f"/api/conversations/{chat}", {"branch": branch})
        assert said(await member.chat(chat, "end"))[-1] == f"{member.name} eggs {basket} end"


async def test_a_graph_without_messages_takes_the_text_and_binds_its_results(member, model, publish):
    agent = publish(f"""{LANGGRAPH}
import operator
from typing import Annotated
from pydantic import BaseModel
from typing_extensions import TypedDict
from langgraph.types import Send

class Plan(BaseModel):
    parts: list[str]

class State(TypedDict):
    topic: str
    parts: list[str]
    written: Annotated[list, operator.add]
    report: str

def plan(state):
    planner = model.with_structured_output(Plan, method="function_calling")
    return {{"parts": planner.invoke(state["topic"]).parts}}

def write(state):
    return {{"written": [state["part"].upper()]}}

def join(state):
    return {{"report": "+".join(state["written"])}}

agent = StateGraph(State).add_node(plan).add_node(write).add_node(join).add_edge(START, "plan")
agent.add_conditional_edges("plan", lambda state: [Send("write", {{"part": p}}) for p in state["parts"]])
agent.add_edge("write", "join")
""")
    snapshot = await settled(
        member,
        await member.start(model.script(["Planning.", Call("Plan", {"parts": ["a", "b"]})]).key, agent),
    )

    assert said(snapshot) == ["A+B"]
    assert snapshot["bindings"] == {"parts": ["a", "b"], "report": "A+B"}
    assert [row["data"]["node"] for row in of_kind(snapshot, "node")][1:] == [
        "plan",
        "write",
        "write",
        "join",
    ]


async def test_the_functional_api(member, model, publish):
    agent = publish(f"""{LANGGRAPH}
from langgraph.func import entrypoint, task

@task
def draft(topic):
    return "".join(chunk.text for chunk in model.stream(topic))

@entrypoint(checkpointer=InMemorySaver())
def agent(topic: str):
    essay = draft(topic).result()
    return {{"essay": essay, "approved": interrupt("Good?")}}
""")
    script = model.script(["An ", "essay."])
    _, snapshot = await answer_all(member, await member.start(script.key, agent), output=False)
    assert (said(snapshot), len(script.requests)) == (["An essay."], 1)
    assert snapshot["bindings"] == {"output": {"essay": "An essay.", "approved": False}}


async def test_a_tool_may_interrupt_update_the_state_and_run_another_agent(member, model, publish):
    inner = model.script("Inner words.")
    agent = publish(f'''{LANGGRAPH}
from langchain.tools import ToolRuntime
from langchain_core.messages import ToolMessage

expert = create_agent(model, [])

@tool
def consult(topic: str, runtime: ToolRuntime) -> Command:
    """Asks."""
    consent = interrupt(topic)
    advice = expert.invoke({{"messages": ["{inner.key}"]}})["messages"][-1].text
    result = ToolMessage(f"{{consent}} {{advice}}", tool_call_id=runtime.tool_call_id)
    return Command(update={{"messages": [result]}})

agent = create_agent(model, [consult])
''')
    script = model.script(Call("consult", {"topic": "tax"}), "Outer words.")
    _, snapshot = await answer_all(member, await member.start(script.key, agent), output="Yes.")

    assert said(snapshot) == ["Outer words."] and results(snapshot)[-1] == ("consult", "ok")
    assert of_kind(snapshot, "tool_call")[0]["data"]["arguments"] == {"topic": "tax"}
    assert of_kind(snapshot, "tool_result")[-1]["text"] == "Yes. Inner words."
    assert sent(script.requests[1])[-1] == ("tool", "Yes. Inner words.")


async def test_storage_grows_with_what_was_said_even_through_a_subgraph(
    server, member, model, publish, tmp_path
):
    agent = publish(
        f"""{CLERK}
agent = StateGraph(MessagesState).add_node("inner", builder.compile()).add_edge(START, "inner")
"""
    )
    ledger = Ledger(tmp_path)
    script = model.script(
        lambda asked: "Paid." if asked.messages[-1]["role"] == "tool" else ledger.call("charge")
    )
    chat = await member.start(script.key, agent)
    await settled(member, chat)
    for _ in range(11):
        await member.chat(chat, script.key)

    operator, path = server.person(operator=True), f"/api/operator/conversations/{chat}"
    page, rows = {"has_later": True}, []
    while page["has_later"]:
        page = await operator.ok("GET", path, params={"after_seq": len(rows)})
        rows += page["rows"]
    early, late = (len(json.dumps([row for row in rows if row["turn"] == turn])) for turn in (2, 11))
    assert len(script.requests[-1].messages) == 47 and late < early * 1.05


async def test_a_graph_that_loops_ends_at_the_limit_of_model_calls(member, publish):
    agent = publish(f"""{LANGGRAPH}
from langchain_core.language_models import FakeListChatModel

async def ask(state):
    await FakeListChatModel(responses=["."]).ainvoke("?")

agent = StateGraph(MessagesState).add_node(ask).add_edge(START, "ask").add_edge("ask", "ask")
""")
    failed = await member.at_rest(await member.start("Go", agent))
    assert failed["rows"][-1]["data"]["code"] == "step_limit"


async def test_a_node_that_exits_ends_only_its_own_turn(member, publish):
    agent = publish(f"""{LANGGRAPH}
def leave(state):
    if state["messages"][-1].text == "Leave":
        raise SystemExit
    return {{"messages": [AIMessage("Still here.")]}}

agent = StateGraph(MessagesState).add_node(leave).add_node("beside", lambda state: None)
agent.add_edge(START, "leave").add_edge(START, "beside")
""")
    failed = await member.at_rest(await member.start("Leave", agent))
    assert failed["rows"][-1]["data"]["code"] == "agent_error"
    assert said(await settled(member, await member.start("Stay", agent))) == ["Still here."]
