"""The rows of a conversation's log, and the typed payload that each kind of row carries as its `data`.

A new kind of row is a subclass of `RowData`, named in `Kind` and `Payload`.
"""

from contextlib import suppress
from datetime import datetime
from typing import Annotated, Any, ClassVar, Literal, Self, get_args

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from inlay.core.attachments import Attachment
from inlay.core.changes import FileChange, NotStored
from inlay.core.knowledge import Source
from inlay.core.options import CallerTool
from inlay.core.text import sanitize_row_data

Kind = Literal[
    "user",
    "assistant",
    "reasoning",
    "tool_call",
    "tool_result",
    "plan",
    "changes",
    "binding",
    "node",
    "turn",
    "notice",
    "summary",
    "options",
    "step",
    "passages",
]
RowState = Literal["open", "done", "interrupted"]
Cause = Literal["stop", "error", "crash"]
CallStatus = Literal["ok", "error", "denied", "superseded", "cancelled", "unknown"]
CalledBy = Literal["model", "node", "native"]
Status = Literal["running", "paused", "awaiting_tool", "completed", "cancelled", "failed"]
Outcome = Literal["done", "blocked", "limit"]
Unseen = Literal[
    "history_summarised",
    "history_trimmed",
    "text_shortened",
    "prompt_cut",
    "document_searched",
    "attachments_left_out",
]
"""Why a model did not see all that it was meant to."""
Label = Annotated[str, Field(pattern=r"^[^\x00]*$")]
"""It goes into a plain text column, which on PostgreSQL cannot hold NUL."""
_Detail = Annotated[int, Field(exclude_if=lambda count: not count)]


class Usage(BaseModel):
    """Cached tokens, read or written, are part of the input, and reasoning is part of the output."""

    input_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: _Detail = 0
    cache_write_tokens: _Detail = 0
    reasoning_tokens: _Detail = 0


class RowData(BaseModel):
    """Checked when it is built. Keys that it does not know, as from a later release's export, are kept."""

    model_config = ConfigDict(extra="allow", validate_by_name=True, defer_build=True)
    kind: ClassVar[Kind]

    cause: Cause | None = None
    """Why an interrupted row was cut off."""

    def stored(self) -> dict[str, Any]:
        """The JSON for the log and the wire. Fields at their defaults are left out."""
        fields = type(self).__pydantic_fields__
        unsaid = {name for name, value in vars(self).items() if value == fields[name].default}
        return sanitize_row_data(self.model_dump(by_alias=True, exclude=unsaid))


class StepRow(RowData):
    """A row that may record a step of a Python agent, which is then not taken again."""

    step: str | None = None
    """The step's key."""
    asked: str | None = None
    """A digest of what the code asked for, to tell the step from another under that key."""


class UserData(RowData):
    kind = "user"

    files: dict[str, str] = {}
    """The texts that a program sent along, by name."""
    message_id: str | None = None
    """Its sender's own id for it."""
    attachments: list[Attachment] = []


class AssistantData(StepRow):
    kind = "assistant"

    model: str | None = None
    usage: Usage | None = None
    extra: dict[str, Any] | None = None
    """Opaque fields that the model wants back."""
    origin: str | None = None
    """Which model that is, as no other may be sent them."""
    citations: list[dict[str, Any]] = []
    """The reply's sources. The text names each as [number], unless that is 0."""


class ReasoningData(RowData):
    kind = "reasoning"


class ToolCallData(StepRow):
    kind = "tool_call"

    call_id: str
    name: str
    arguments: dict[str, Any]
    by: CalledBy
    reply_seq: int = 0
    """Calls with the same number were made by one reply of the model."""
    reply_extra: dict[str, Any] | None = None
    """The `extra` of a reply that had no text, and so no row."""
    contained: bool = False
    """A coding agent's call that only reads, or edits its workspace, so that winding back undoes it."""
    model_call_id: str | None = None
    extra: dict[str, Any] = {}
    origin: str | None = None
    """The one model that these three may be sent to."""


class ToolResultData(RowData):
    kind = "tool_result"

    call_id: str
    name: str
    by: CalledBy
    status: CallStatus
    is_json: bool = Field(default=False, validation_alias="json", serialization_alias="json")
    """Whether the row's text is a JSON value."""
    decided_by: str | None = None
    """Who approved or denied the call. The next two say when, and why."""
    decided_at: str | None = None
    reason: str | None = None
    attachments: list[Attachment] = []


class PlanData(RowData):
    kind = "plan"

    entries: list[dict[str, Any]]
    """Each has content, status and priority."""


class ChangesData(RowData):
    """What a coding agent's turn changed in its workspace."""

    kind = "changes"

    files: list[FileChange]
    patch: Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]{1,64}$")] | None = None
    """The stored file that holds the changes."""
    base: Annotated[str, Field(pattern=r"^[0-9a-f]{40}$")] | None = None
    """The commit of the client's repository on which the conversation began."""
    not_stored: list[NotStored] = []
    """What the patch leaves out, besides ignored files."""


class BindingData(StepRow):
    """The row's path is the scope that the binding belongs to."""

    kind = "binding"

    name: Annotated[Label, Field(max_length=500)]
    value: Any


class NodeData(StepRow):
    """A node began. The row's text is its rendered prompt, if it has one."""

    kind = "node"

    node: Annotated[Label, Field(max_length=500)]
    type: str
    agent: str | None = None
    """This and the next two are a subagent's."""
    version: int | None = None
    message_seq: int | None = None

    @model_validator(mode="after")
    def _names_its_subagent(self) -> Self:
        if self.type == "subagent" and self.agent is None:
            raise ValueError("agent: a subagent's row must name it")
        return self


class TurnEnd(RowData):
    """Closes a turn."""

    kind = "turn"

    type: Literal["result", "cancelled", "error"]
    status: Status
    outcome: Outcome | None = None
    answer_seq: int | None = None
    code: str | None = None
    detail: str | None = None
    stopped_by: str | None = None
    """The operator's name, when someone other than the owner stopped the turn."""
    usage: Usage | None = None
    unseen: list[Unseen] = []
    position: dict[str, Any] | None = None
    """Where the walk stood, so that a fork can start here."""


class NoticeData(RowData):
    """The row's text is the message."""

    kind = "notice"

    code: str
    scope: str | None = None
    """What the user has allowed a coding agent for the whole chat."""
    from_seq: int | None = None


class SummaryData(RowData):
    """The row's text is what a model is shown in place of the rows before `from_seq`."""

    kind = "summary"

    from_seq: int
    model: str | None = None
    partial: bool = False
    """Some of those rows were left out of it."""


class PassagesData(RowData):
    """What a search of collections gave a model to read. The row's text is what was searched for."""

    kind = "passages"

    by: CalledBy
    passages: list[Source]
    withheld: list[int] = []
    """Their numbers, in place of the passages, as the conversation's owner gets the row."""
    notice: str | None = None
    """Why all or part of the search was by words alone."""


class StepData(StepRow):
    """The result of a Python agent's step, where no other row holds it."""

    kind = "step"

    value: Any = None
    reply_seq: int | None = None
    """The model's reply. If there is an `outcome`, its text is the result."""
    outcome: Outcome | None = None
    code: str | None = None
    """With `detail`, how the step failed."""
    detail: str | None = None

    @property
    def keeps_state(self) -> bool:
        """It may hold more than a reply's text. `value` cannot tell, since an owner's copy lacks it."""
        return self.outcome is None


class OptionsData(RowData):
    """What a calling program asked for besides its messages. It holds for the turns that point to it."""

    kind = "options"

    system: str = ""
    """The system messages among them."""
    instructions: str | None = None
    tools: list[CallerTool] = []
    offered: list[str] = []
    """Those of them that the model may call."""
    call_required: bool = False
    output_schema: dict[str, Any] | None = None
    sampling: dict[str, Any] = {}
    echo: dict[str, Any] = {}
    """Fields that its protocol repeats in the answer."""

    @property
    def all_instructions(self) -> str:
        return "\n\n".join(filter(None, (self.instructions, self.system)))


Payload = (
    UserData
    | AssistantData
    | ReasoningData
    | ToolCallData
    | ToolResultData
    | PlanData
    | ChangesData
    | BindingData
    | NodeData
    | TurnEnd
    | NoticeData
    | SummaryData
    | OptionsData
    | StepData
    | PassagesData
)
PAYLOADS: dict[Kind, type[Payload]] = {each.kind: each for each in get_args(Payload)}


def payload_of(kind: Kind, data: dict[str, Any] | None) -> Payload:
    return PAYLOADS[kind].model_validate(data or {})


class WebSource(BaseModel):
    number: int = 0
    url: str = Field(pattern="^https?://")
    title: str | None = Field(default=None, exclude_if=lambda title: not title)


class Row(BaseModel):
    """One recorded fact. `path` is "" for the agent itself and "outer/inner" for a subagent's nodes."""

    seq: int
    turn: int
    kind: Kind
    state: RowState
    text: str
    path: str
    data: dict[str, Any]
    created_at: datetime

    @property
    def payload(self) -> Payload:
        return payload_of(self.kind, self.data)

    @property
    def attachments(self) -> list[Attachment]:
        return attachments_in(self.kind, self.data)

    @property
    def web_sources(self) -> list[WebSource]:
        """A reply's citations but for its passages. An imported row may hold anything."""
        sources = []
        for each in self.data.get("citations", ()) if self.kind == "assistant" else ():
            with suppress(ValidationError):
                sources.append(WebSource.model_validate(each))
        return sources


def attachments_in(kind: str, data: dict[str, Any]) -> list[Attachment]:
    """Only messages and tool results have any, whatever an imported row of another kind claims."""
    carried = data.get("attachments", ()) if kind in ("user", "tool_result") else ()
    return [Attachment.model_validate(each) for each in carried]


def child_path(path: str, node: str) -> str:
    return f"{path}/{node}" if path else node
