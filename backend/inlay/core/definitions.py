"""Agent definitions: what an agent file says, and the frozen form that a version keeps."""

from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from inlay.core.invocations import Capability
from inlay.core.requests import Name
from inlay.core.user_names import is_user_name

ASSISTANT_ID = "assistant"
Schema = dict[str, Any]
BindingName = Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_]{0,63}$")]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid")


class BaseNode(Section):
    next: Name | None = Field(default=None, description="The node that follows. Without one, the walk ends.")


class LlmNode(BaseNode):
    type: Literal["llm"]
    model: str = "default"
    system: str | None = Field(default=None, description="A template for the whole system message.")
    prompt: str | None = Field(
        default=None,
        description="A template for a user message that is added to the history when the node begins.",
    )
    tools: list[str] = Field(
        default=[],
        description="Python tools and client tools by name; MCP tools as `server.tool` or `server.*`.",
    )
    knowledge: list[Name] = Field(
        default=[],
        description="Collections that are searched for the message, and whose passages the answer cites.",
    )
    output: BindingName | None = None
    output_schema: Schema | None = Field(
        default=None,
        description="A JSON Schema that the answer must fit. The output is then the parsed value.",
    )


class UserTurnNode(BaseNode):
    type: Literal["user_turn"]
    output: BindingName | None = None


class ToolNode(BaseNode):
    type: Literal["tool"]
    tool: str
    arguments: dict[str, Any] = Field(
        default={},
        description="Strings are templates. One that is a single `{{ expression }}` keeps the value's type.",
    )
    output: BindingName | None = None
    on_error: Name | None = Field(
        default=None, description="Where to go when the call fails or is denied. Without it, the turn fails."
    )


class Case(Section):
    when: str = Field(description="An expression over the bindings.")
    next: Name


class BranchNode(BaseNode):
    type: Literal["branch"]
    cases: list[Case] = Field(
        min_length=1, description="The first case that holds is taken; `next` when none does."
    )


class SubagentNode(BaseNode):
    type: Literal["subagent"]
    agent: Name
    inputs: dict[BindingName, Any] = Field(default={}, description="Templates, like a tool node's arguments.")
    promote: dict[BindingName, BindingName] = Field(
        default={}, description="Parent binding: subagent binding."
    )


Node = Annotated[LlmNode | UserTurnNode | ToolNode | BranchNode | SubagentNode, Field(discriminator="type")]


class FunctionNode(BaseNode):
    """The one node of a Python agent. No agent file names it."""

    type: Literal["python"] = "python"


FUNCTION = "run"
KindName = Literal["graph", "native", "python"]


class ClientTool(Section):
    description: str = ""
    parameters: Schema = {"type": "object", "properties": {}}


class Approval(Section):
    by: Annotated[list[str], Field(min_length=1)] | None = Field(
        default=None,
        description="Who decides: users by name, or `operators`, but never whoever asked. Without "
        "it, the owner.",
    )

    @model_validator(mode="after")
    def _names_users(self) -> Self:
        if wrong := [name for name in self.by or () if not is_user_name(name)]:
            raise ValueError(f"by: {wrong[0]!r} is no user's name; list each name by itself")
        return self


def _by_the_owner(given: Any) -> Any:
    is_names = isinstance(given, list) and all(isinstance(name, str) for name in given)
    return {name: {} for name in given} if is_names else given


Approvals = Annotated[
    dict[str, Approval],
    BeforeValidator(_by_the_owner, json_schema_input_type=list[str] | dict[str, Approval]),
]


class Grant(Section):
    max_turns: int = Field(default=1, ge=1, le=8, description="The most turns that one invocation may take.")
    users: list[str] | None = Field(
        default=None, description="Who may use the agent besides operators. Without it, everyone."
    )
    guest_issuers: list[str] = Field(
        default=[],
        description="Who besides operators may ask for tokens that let a site's visitors use the agent.",
    )
    choose_model: bool | None = Field(
        default=None,
        description="Lets users send its `default` nodes to any selectable model. Without it, only "
        "`assistant` does.",
    )
    caller_tools: bool | None = Field(
        default=None,
        description="Lets OpenAI clients bring tools and a response format. Without it, only "
        "`assistant` does.",
    )
    retain_sessions: bool = False
    chat: bool = Field(default=False, description="Lets people chat with a native agent.")
    permissions: Literal["deny", "ask"] = Field(
        default="deny", description="What becomes of a native agent's permission requests."
    )
    allow_for_chat: bool = Field(
        default=True,
        description="With `ask`, lets a person allow a native agent's calls of one kind for the "
        "rest of a chat.",
    )

    def lets_choose_model(self, agent_id: str) -> bool:
        return agent_id == ASSISTANT_ID if self.choose_model is None else self.choose_model


class Definition(Section):
    """An Inlay agent: a graph of nodes, Python code, or a native coding agent."""

    id: Name
    title: str | None = None
    description: str | None = None
    entry: Name | None = None
    nodes: dict[Name, Node] = {}
    inputs: dict[BindingName, Schema] = Field(
        default={}, description="A JSON Schema for each input. One without a `default` is required."
    )
    client_tools: dict[Name, ClientTool] = {}
    approve: Approvals = Field(
        default={},
        description="Tools that wait for an approval before each call: a list, or each with who "
        "decides. `*` is all.",
    )
    native: str | None = Field(default=None, description="A `[clients.*]` entry of inlay.toml.")
    python: str | None = Field(
        default=None,
        description="An agent in Python code, as `app.py:agent`. The file's path starts at the "
        "agent file's folder.",
    )
    grant: Grant = Grant()

    @property
    def kind(self) -> KindName:
        return "native" if self.native is not None else "graph" if self.python is None else "python"

    def approvers_of(self, tool: str) -> list[str]:
        """The most exact entry decides: the tool's name, then `server.*`, then `*`."""
        naming = [pattern for pattern in self.approve if names_tool(pattern, tool)]
        exact = max(naming, key=lambda pattern: (not pattern.endswith("*"), len(pattern)), default=None)
        return [] if exact is None else self.approve[exact].by or []

    def with_approval(self, spec: "ToolSpec") -> "ToolSpec":
        """For a tool that code brings: it waits for an approval if `approve` names it."""
        is_named = any(names_tool(pattern, spec.name) for pattern in self.approve)
        return spec.model_copy(update={"approval": True}) if is_named else spec

    @property
    def default_inputs(self) -> dict[str, Any]:
        return {name: schema["default"] for name, schema in self.inputs.items() if "default" in schema}

    @property
    def outputs(self) -> set[str]:
        """The names that its nodes bind."""
        names: set[str] = set()
        for node in self.nodes.values():
            if isinstance(node, SubagentNode):
                names.update(node.promote)
            elif not isinstance(node, BranchNode) and node.output:
                names.add(node.output)
        return names

    @property
    def reserved_names(self) -> set[str]:
        """What templates trust to come from the walk. A caller may give one only as a declared input."""
        names = {"message", "claims", *self.outputs}
        return names - self.inputs.keys() if self.nodes else set()

    @model_validator(mode="after")
    def _is_of_one_kind(self) -> Self:
        if self.kind == "graph" and not (self.entry and self.nodes):
            raise ValueError(
                "give entry and nodes for a graph, or native for a coding agent, or python for your own code"
            )
        if self.python is not None:
            if self.entry or self.nodes or self.native:
                raise ValueError("a Python agent has no entry, nodes or native; remove them")
            module, _, name = self.python.rpartition(":")
            if not (module and name.isidentifier()):
                raise ValueError("python: give a file and a name in it, as in app.py:agent")
        if self.native is not None and (self.entry or self.nodes or self.client_tools):
            raise ValueError("a native agent has no entry, nodes or client_tools; remove them")
        if self.native is not None and self.approve:
            if [*self.approve] != ["*"]:
                raise ValueError('approve: a native agent words its own calls, so name only "*"')
            if self.grant.permissions != "ask":
                raise ValueError("approve: nobody would be asked; set grant.permissions to ask")
        return self


class ToolSpec(BaseModel):
    """A tool as a version froze it. `name` is what agent files call it, such as `files.read`."""

    name: str
    source: Literal["python", "mcp", "client"]
    description: str
    parameters: Schema
    returns: Schema | None = None
    idempotent: bool = False
    approval: bool = False
    code: str | None = None
    """The id of the published code that holds a Python tool. Without it, the tool is a shared one."""


def names_tool(pattern: str, name: str) -> bool:
    return name.startswith(pattern[:-1]) if pattern == "*" or pattern.endswith(".*") else name == pattern


class FrozenCode(BaseModel):
    """What a version knows of its Python agent without importing it."""

    file: str
    name: str
    framework: str | None = None
    replayable: bool = False
    """Its author says that it has no effect outside its steps."""
    tools: dict[str, ToolSpec] = {}
    """Those that the code brings itself."""
    bindings: dict[str, Schema] = {}


class FrozenAgent(BaseModel):
    """An immutable version, whole: its tools' schemas and its subagents are inside it."""

    definition: Definition
    version: int
    tools: dict[str, ToolSpec] = {}
    subagents: dict[str, "FrozenAgent"] = {}
    code: str | None = None
    """The id of the code that was published with it."""
    python: FrozenCode | None = None

    @property
    def entry(self) -> str:
        return self.definition.entry or FUNCTION

    def node_named(self, name: str) -> Node | FunctionNode | None:
        return FunctionNode() if self.python and name == FUNCTION else self.definition.nodes.get(name)

    @property
    def all_tools(self) -> dict[str, ToolSpec]:
        return (self.python.tools if self.python else {}) | self.tools

    def tools_of(self, node: LlmNode) -> list[str]:
        """The node's tools, with `server.*` spelled out."""
        return [name for name in self.tools if any(names_tool(pattern, name) for pattern in node.tools)]

    @property
    def approvers(self) -> set[str]:
        """All whom it or a subagent names."""
        rules = (rule for agent in self.with_subagents() for rule in agent.definition.approve.values())
        return {name for rule in rules for name in rule.by or ()}

    @property
    def all_nodes(self) -> list[Node]:
        """Its own and its subagents'."""
        return [node for agent in self.with_subagents() for node in agent.definition.nodes.values()]

    def nodes_along(self, names: Iterable[str]) -> list[Node | FunctionNode] | None:
        """Each name is a node of the subagent that the one before runs. None if there is no such place."""
        nodes: list[Node | FunctionNode] = []
        agent: FrozenAgent | None = self
        for name in names:
            if agent is None or (node := agent.node_named(name)) is None:
                return None
            nodes.append(node)
            agent = agent.subagents[node.agent] if isinstance(node, SubagentNode) else None
        return nodes

    def agents_along(self, path: str) -> list["FrozenAgent"]:
        """Itself, and then each subagent down to the one at `path`."""
        agents: list[FrozenAgent] = [self]
        for name in filter(None, path.split("/")):
            node = agents[-1].definition.nodes[name]
            assert isinstance(node, SubagentNode)
            agents.append(agents[-1].subagents[node.agent])
        return agents

    def with_subagents(self) -> Iterator["FrozenAgent"]:
        yield self
        for subagent in self.subagents.values():
            yield from subagent.with_subagents()


class Signature(BaseModel):
    """The JSON Schemas that a typed client is generated from."""

    inputs: dict[str, Schema]
    bindings: dict[str, Schema]
    subagent_outputs: dict[str, dict[str, Schema]]
    """By the subagent's path."""
    client_tools: dict[str, ClientTool]


class AgentInfo(BaseModel):
    """One version of an agent as its users see it. The grant is the published version's."""

    id: str
    title: str
    description: str | None
    kind: KindName
    version: int
    published_version: int | None
    draft_version: int | None
    """Shown to operators only."""
    interactive: bool
    chat: bool
    """Whether a person can start a conversation with it."""
    cannot_fork: str | None
    cannot_branch: str | None = None
    """Why its messages cannot be edited or answered anew, if they cannot."""
    withdrawn: str | None
    """The operator's reason, if this version takes no new turn."""
    agent_withdrawn: bool = False
    """Whether that holds for all its versions."""
    move_to: int | None = None
    """The version to offer a conversation on this one: a newer one, or any in use if this is withdrawn."""
    built_in_model: bool
    """Whether a node answers with the small built-in model."""
    choose_model: bool = False
    """Whether its conversations take a `model`."""
    capabilities: list[Capability]
    max_turns: int
    signature: Signature


class AgentList(BaseModel):
    items: list[AgentInfo]
    opens_on: str | None = None
    """The agent that the server was started for."""


class Review(BaseModel):
    """What a version may do, and how that differs from the published one."""

    agent: str
    version: int | None
    """The version that was made; None for a review alone."""
    replaces: int | None = None
    """The published version that it is compared with."""
    abilities: list[str]
    added: list[str]
    removed: list[str]
    diff: str
    code_changes: list[str] = []
    """The files that it adds to, changes in and removes from the published version's code."""
    warnings: list[str] = []
    """Why it would take no turn once published."""
    digest: str
    """Names exactly what was reviewed. Publishing takes it as the approval."""


class VersionInfo(BaseModel):
    agent: str
    version: int
    published: bool
    withdrawn: str | None
    author: str
    created_at: datetime
    grant: Grant
    abilities: list[str]
    diff: str
    """Against the version before it."""


class VersionList(BaseModel):
    items: list[VersionInfo]
    withdrawn: str | None
    """The reason, if the whole agent is withdrawn."""
