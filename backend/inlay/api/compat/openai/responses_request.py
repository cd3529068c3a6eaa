"""The body of a Responses request."""

from typing import Annotated, Any, ClassVar, Literal

from pydantic import BeforeValidator, Field

from inlay.api.compat.openai.answer import BETWEEN_TEXTS
from inlay.api.compat.openai.common_request import (
    MOST_MESSAGES,
    TEXT_AS_A_PART,
    CommonRequest,
    Label,
    Part,
    agent_and_version,
    call_of,
    file_of,
    schema_of,
    unsupported,
)
from inlay.core.errors import Invalid
from inlay.core.options import RESPONSE_PREFIX
from inlay.core.rows import OptionsData
from inlay.core.text import JsonObject, Text
from inlay.service.exchanges.given import GivenMessage, GivenRequest


class _Content(Part):
    type: Label
    text: Text | None = None
    refusal: Text | None = None
    image_url: Text | None = None
    filename: Label | None = None
    file_data: Text | None = None


class Item(Part):
    type: Label | None = None
    id: Text | None = None
    role: Literal["system", "developer", "user", "assistant"] | None = None
    content: Annotated[list[_Content] | None, TEXT_AS_A_PART] = None
    call_id: Label = ""
    name: Label | None = None
    arguments: Text = ""
    output: Annotated[list[_Content] | None, TEXT_AS_A_PART] = None

    @property
    def reference(self) -> str | None:
        """The id of the item that this one only stands for."""
        if self.type == "item_reference" or (self.id and not (self.type or self.role)):
            return self.id or ""
        return None

    def said(self) -> GivenMessage:
        if self.type == "function_call":
            return GivenMessage(
                "assistant", calls=[call_of(self.call_id, self.name or "", self.arguments, "input")]
            )
        if self.type == "function_call_output":
            return _with_content(GivenMessage("tool", call_id=self.call_id), self.output)
        if self.type not in (None, "message"):
            raise unsupported("input", f"an item of type {self.type}")
        if self.role is None:
            raise Invalid("input: a message needs a role.")
        return _with_content(GivenMessage("system" if self.role == "developer" else self.role), self.content)


def _with_content(said: GivenMessage, content: list[_Content] | None) -> GivenMessage:
    texts = []
    for part in content or ():
        if part.type in ("input_text", "output_text", "text", "refusal"):
            texts.append(part.text or part.refusal or "")
        elif part.type in ("input_image", "input_file") and said.role == "user":
            name = part.filename or part.type.removeprefix("input_")
            said.files.append(file_of(part.image_url or part.file_data, name, "input"))
        else:
            raise unsupported("input", f"a part of type {part.type} in a {said.role} message")
    said.text = "\n".join(texts)
    return said


def _text_as_an_item(given: Any) -> Any:
    return [{"role": "user", "content": given}] if isinstance(given, str) else given


class _TextSettings(Part):
    format: JsonObject | None = None
    verbosity: Label | None = None


class _Reasoning(Part):
    effort: Label | None = None


class ResponsesRequest(CommonRequest):
    ignored: ClassVar[set[str]] = {*CommonRequest.ignored, "truncation"}
    only: ClassVar[dict[str, list[Any]]] = {
        "top_logprobs": [0],
        "include": [[], ["reasoning.encrypted_content"]],
    }

    input: Annotated[list[Item], Field(max_length=MOST_MESSAGES), BeforeValidator(_text_as_an_item)]
    instructions: Text | None = None
    previous_response_id: Label | None = None
    background: bool = False
    max_output_tokens: int | None = None
    text: _TextSettings | None = None
    reasoning: _Reasoning | None = None

    def asked(self) -> GivenRequest:
        text = self.text or _TextSettings()
        if text.verbosity not in (None, "medium"):
            raise unsupported("text.verbosity", "it")
        if not self.store and (self.background or self.previous_response_id):
            raise Invalid("store: it must be true with background or previous_response_id.")
        if self.inputs and self.previous_response_id:
            raise Invalid("inputs: only the first response of a conversation takes them.")
        effort = self.reasoning and self.reasoning.effort
        options = OptionsData(
            instructions=self.instructions,
            sampling=self.sampling(max_tokens=self.max_output_tokens, reasoning_effort=effort),
            output_schema=schema_of(text.format, "text.format") if text.format else None,
            echo=self._echo(text.format or {}),
            **self.tool_options(),
        )
        user = self.user or self.safety_identifier
        agent, version = agent_and_version(self.model)
        previous_id = self.previous_response_id or None
        return GivenRequest(
            RESPONSE_PREFIX,
            agent,
            version,
            self._messages(),
            options,
            self.inputs,
            user,
            self.store,
            previous_id,
        )

    def _echo(self, wanted: dict[str, Any]) -> dict[str, Any]:
        """What a response repeats of its request, and the other options do not hold."""
        echo = self.pin | self.model_dump(
            include={"background", "metadata", "safety_identifier", "tool_choice"}, exclude_defaults=True
        )
        if isinstance(choice := self.tool_choice, dict) and choice.get("type") == "allowed_tools":
            echo["tool_choice"] = {"mode": "auto", **choice}
        if wanted.get("type") == "json_object":
            echo["text"] = {"format": {"type": "json_object"}}
        elif wanted.get("type") == "json_schema":
            # The specification has the schema itself as null.
            named = {"name": "output", "description": None, "strict": False}
            named |= {name: wanted[name] for name in named if wanted.get(name) is not None}
            echo["text"] = {"format": {"type": "json_schema", "schema": None, **named}}
        return echo

    def _messages(self) -> list[GivenMessage]:
        """The items of one answer become one message, as Chat Completions has it."""
        messages: list[GivenMessage] = []
        for said in (item.said() for item in self.input if item.type != "reasoning"):
            if said.role == "assistant" and messages and (last := messages[-1]).role == "assistant":
                last.text += BETWEEN_TEXTS * bool(last.text and said.text) + said.text
                last.calls += said.calls
            else:
                messages.append(said)
        return messages
