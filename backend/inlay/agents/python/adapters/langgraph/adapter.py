"""Answering a message with a LangGraph graph."""

import copy
from functools import partial
from typing import Any

from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import merge_configs
from langgraph.graph import StateGraph
from langgraph.prebuilt import ToolNode
from langgraph.pregel import Pregel

from inlay.agents.python.adapters import earlier, given
from inlay.agents.python.adapters.calls import FrameworkCalls, model_failure, spec_of
from inlay.agents.python.adapters.langgraph import hooks, interrupts, messages, shapes
from inlay.agents.python.adapters.langgraph.bridge import Bridge, on_graph_loop
from inlay.agents.python.adapters.langgraph.replies import Replies
from inlay.agents.python.adapters.langgraph.saver import LogSaver, is_state
from inlay.agents.python.adapters.langgraph.shapes import MESSAGES, Graph
from inlay.agents.python.adapters.langgraph.watcher import PREFIX, WATCHER, Watcher
from inlay.agents.python.program import Program
from inlay.agents.python.turn import Turn
from inlay.store.log.model_rows import HistoryRow


def adapt(graph: object) -> Program | None:
    graph = graph.compile() if isinstance(graph, StateGraph) else graph
    if not isinstance(graph, Pregel):
        return None
    hooks.install()
    graphs: list[Any] = [graph, *(each for _, each in graph.get_subgraphs(recurse=True))]
    graphs = [each for each in graphs if isinstance(each, Pregel)]
    tools = [
        spec_of(tool.name, tool.description, tool.metadata)
        for each in graphs
        for node in each.nodes.values()
        if isinstance(node.bound, ToolNode)
        for tool in node.bound.tools_by_name.values()
    ]
    has_breakpoints = any(each.interrupt_before_nodes or each.interrupt_after_nodes for each in graphs)
    return Program(partial(_answer, graph, has_breakpoints), "LangGraph", tools)


async def _answer(graph: Graph, has_breakpoints: bool, turn: Turn, **options: Any) -> Any:
    context = turn.steps.context
    code = context.agent_at(turn.steps.frame.path).code
    assert code
    package = (await context.resources.toolbox.published(code)).package.name
    if "context" not in options:
        options["context"] = given.built(graph.context_schema, turn, "context")
    run = _GraphRun(graph, turn, package, options)
    try:
        return await run.answer(await earlier.kept_rows(turn.steps, PREFIX, remember=True), has_breakpoints)
    except Exception as error:
        if model := run.replies.failed_models.get(error):
            raise model_failure(model, error) from error
        raise
    finally:
        run.bridge.close()


class _GraphRun:
    def __init__(self, graph: Graph, turn: Turn, package: str, options: dict[str, Any]) -> None:
        self._turn = turn
        self._calls = FrameworkCalls(turn.steps)
        self.replies = Replies(self._calls)
        self.bridge = Bridge(turn.steps.run)
        append = partial(self.bridge.post, self._calls.keep, PREFIX)
        self._saver = LogSaver(turn.conversation_id, package, append)
        self._graph = copy.copy(graph)
        self._graph.checkpointer = self._saver
        self._thread: RunnableConfig = {"configurable": {"thread_id": turn.conversation_id}}
        caller: RunnableConfig = {"configurable": {"user_id": turn.user}}
        self._config = merge_configs(caller, options.pop("config", None), self._thread)
        self._options = options
        self._message_id = ""
        self._output: Any = None

    async def answer(self, rows: list[HistoryRow], has_breakpoints: bool) -> Any:
        turn, message_seq = self._turn, self._turn.steps.context.position.message_seq
        await on_graph_loop(self._load(rows))
        self._message_id = f"inlay-{sum(row.seq < message_seq for row in rows)}"
        if any(row.seq > message_seq and "checkpoint" in row.data["value"] for row in rows):
            goes_on, given = await self._resumption(has_breakpoints)
        else:
            states = [row for row in rows if is_state(row.data["value"])]
            goes_on, given = True, await self._input(states[-1] if states else None)
        while goes_on:
            has_paused = await on_graph_loop(self._run(given))
            await self._calls.close_those_not_taken()
            if not has_paused:
                break
            goes_on, given = await self._resumption(True)
        results = shapes.results(self._graph, self._output, turn.message) if goes_on else {}
        for name, value in results.items():
            if name.isidentifier() and value != turn.bindings.get(name):
                turn.bind(name, value)
        if not self.replies.said:
            self.replies.say_the_rest([shapes.as_reply(results)])
        return self._output

    async def _load(self, rows: list[HistoryRow]) -> None:
        for row in rows:
            self._saver.load(row.data["value"])

    async def _input(self, last: HistoryRow | None) -> Any:
        turn, state, new = self._turn, {}, []
        first = turn.steps.context.position.message_seq
        if shapes.takes_messages(self._graph):
            if last and shapes.input_fields(self._graph):
                # By its id, or the writes of a step that never finished would count.
                at = merge_configs(
                    self._thread, {"configurable": {"checkpoint_id": last.data["value"]["id"]}}
                )
                state = (await on_graph_loop(self._graph.aget_state(at))).values
            first = last.seq if last else 0
        said = await earlier.said_from(turn.steps, first)
        if shapes.takes_messages(self._graph):
            new = messages.to_add(messages.as_messages(state.get(MESSAGES)), said)
            new[-1].id = self._message_id
        # After the first message they are in the state, and the graph may have changed them.
        inputs = {} if last and new else given.declared_inputs(turn)
        return shapes.input_of(self._graph, said[-1].text, state, new, inputs)

    async def _resumption(self, may_be_at_a_breakpoint: bool) -> tuple[bool, Any]:
        """Whether the graph goes on, and with what."""
        state = await on_graph_loop(self._graph.aget_state(self._thread))
        if state.interrupts:
            return True, await interrupts.resumption(self._calls, state)
        if state.next and may_be_at_a_breakpoint:
            key = f"breakpoint/{self._saver.newest_id()}"
            return not await self._calls.refusal(key, "continue", shapes.about_to(state)), None
        return True, None

    async def _run(self, given: Any) -> bool:
        """On the graph's loop. True if the graph has paused."""
        WATCHER.set(watcher := Watcher(self._calls, self.bridge, self._saver, self.replies))
        paused = False
        events: Any = self._graph.astream(
            given,
            merge_configs(self._config, {"callbacks": [watcher]}),
            # The watcher takes the tokens, but only with "messages" do the models stream them.
            stream_mode=["values", "updates", "messages"],
            output_keys=self._graph.output_channels,
            durability="sync",
            **self._options,
        )
        async for mode, value in events:
            if mode == "updates":
                paused = paused or "__interrupt__" in value
            elif mode == "values":
                self._output = value
                state = messages.as_messages(value.get(MESSAGES) if isinstance(value, dict) else None)
                self.bridge.post(
                    self.replies.say_the_rest, messages.replies_in(state, after=self._message_id)
                )
        return paused
