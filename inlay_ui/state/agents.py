"""Who is here, which agents they may use, and the one that the page is bound to."""

import json
from dataclasses import dataclass, field
from typing import Any

import reflex as rx

from inlay.core.definitions import AgentInfo, AgentList
from inlay.core.errors import NotFound
from inlay_ui.state.api import call_api, segment

DEFAULT_AGENT = "assistant"


@dataclass
class Input:
    name: str
    hint: str
    required: bool
    choices: dict[str, str]
    """Labels, by what the form sends; empty for an input that is typed."""


@dataclass
class Model:
    id: str
    name: str


@dataclass
class AgentOnScreen:
    """The version that the open conversation runs, or that a new one would."""

    conversation: str | None = None
    """"" on the new-chat page, and None until loaded."""
    title: str = ""
    description: str = ""
    cannot_start: str = ""
    cannot_continue: str = ""
    can_branch: bool = False
    """Whether its messages can be edited and answered anew."""
    keeps_files: bool = False
    can_fork: bool = False
    version: int = 0
    version_note: str = ""
    move_to: int = 0
    move_label: str = ""
    has_draft: bool = False
    built_in_model: bool = False
    inputs: list[Input] = field(default_factory=list)
    models: list[Model] = field(default_factory=list)
    """Empty unless its model can be chosen."""


def _cannot_start(info: AgentInfo) -> str:
    if info.withdrawn is not None:
        what = info.title if info.agent_withdrawn else f"version {info.version} of {info.title}"
        return f"An operator has withdrawn {what}, so it takes no new message: {info.withdrawn}"
    if not info.chat:
        return f"{info.title} takes work only from programs. An operator can open it to chat in its grant."
    return ""


def _can_carry_on(info: AgentInfo) -> bool:
    needs_inputs = any("default" not in schema for schema in info.signature.inputs.values())
    return info.interactive and not needs_inputs and not _cannot_start(info)


def _version_note(info: AgentInfo) -> str:
    if info.withdrawn is not None:
        return ""
    if info.version < 0:
        return f"This is a draft of {info.title}. Only operators can try it."
    if info.published_version not in (None, info.version):
        published = info.published_version
        return f"This conversation runs version {info.version} of {info.title}. New ones use {published}."
    return ""


def _move_label(info: AgentInfo) -> str:
    if info.move_to is None:
        return ""
    return "Move to the newest draft" if info.move_to < 0 else f"Move to version {info.move_to}"


def _label(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _input(name: str, schema: dict[str, Any]) -> Input:
    about = str(schema.get("description", schema.get("type", "")))
    default = f"Default: {_label(schema['default'])}" if schema.get("default", "") != "" else ""
    # The form's text is read as JSON unless the input is a string.
    sent = _label if schema.get("type") == "string" else json.dumps
    return Input(
        name=name,
        hint=about if "description" in schema else default or about,
        required="default" not in schema,
        choices={sent(each): _label(each) for each in schema.get("enum", [])},
    )


async def _on_screen(state: rx.State, info: AgentInfo, conversation: str) -> AgentOnScreen:
    models = (await call_api(state, "GET", "/api/models"))["items"] if info.choose_model else []
    pipeline = f"{info.title} is a pipeline, so it takes only one message. Start a new chat to run it again."
    return AgentOnScreen(
        conversation=conversation,
        title=info.title,
        description=info.description or "",
        cannot_start=_cannot_start(info),
        cannot_continue=_cannot_start(info) or ("" if info.interactive else pipeline),
        keeps_files=info.kind == "native" and not info.cannot_branch,
        can_branch=not (info.cannot_branch or _cannot_start(info)),
        can_fork=not info.cannot_fork,
        version=info.version,
        version_note=_version_note(info),
        move_to=info.move_to or 0,
        move_label=_move_label(info),
        has_draft=info.draft_version is not None and info.version > 0,
        built_in_model=info.built_in_model,
        models=[Model(each["id"], each["name"]) for each in models],
        inputs=[_input(name, schema) for name, schema in info.signature.inputs.items()],
    )


async def fetch_agent(state: rx.State, agent: str, version: Any) -> AgentInfo:
    params = {"version": version} if version else {}
    return AgentInfo.model_validate(
        await call_api(state, "GET", f"/api/agents/{segment(agent)}", params=params)
    )


class Agents(rx.State):
    user: rx.Field[str] = rx.field("")
    operator: rx.Field[bool] = rx.field(False)
    only_by_link: rx.Field[bool] = rx.field(False)
    titles: rx.Field[dict[str, str]] = rx.field(default_factory=dict)
    import_targets: rx.Field[list[str]] = rx.field(default_factory=list)
    """The agents that could carry on with an imported conversation, the default one first."""
    bound: str = rx.LocalStorage(DEFAULT_AGENT, name="inlay.agent")
    """The address's `?agent=`, else the open conversation's agent, else the one used last."""
    opened_on: str = rx.LocalStorage("", name="inlay.opened_on")
    """The agent that a server was last started for. It is chosen once, and then the person's choice holds."""
    model: str = rx.LocalStorage("", name="inlay.model")
    """The one that was last picked for a new chat."""
    shown: rx.Field[AgentOnScreen] = rx.field(default_factory=AgentOnScreen)

    async def _load(self) -> dict[str, AgentInfo]:
        me = await call_api(self, "GET", "/api/account")
        self.user, self.operator = me["name"], me["operator"]
        self.only_by_link = not (me["has_password"] or me["single_sign_on"])
        listed = AgentList.model_validate(await call_api(self, "GET", "/api/agents"))
        agents = listed.items
        if listed.opens_on and listed.opens_on != self.opened_on:
            self.bound = self.opened_on = listed.opens_on
        self.titles = {agent.id: agent.title for agent in agents}
        able = (agent.id for agent in agents if _can_carry_on(agent))
        self.import_targets = sorted(able, key=lambda agent: agent != DEFAULT_AGENT)
        return {agent.id: agent for agent in agents}

    @rx.event
    def pick_model(self, model: str) -> None:
        self.model = model

    @rx.event
    async def open_new_chat(self) -> None:
        agents = await self._load()
        query = self.router.url.query_parameters
        usual = (each for each in (self.bound, DEFAULT_AGENT, *agents) if each in agents)
        self.bound = query.get("agent") or next(usual, DEFAULT_AGENT)
        version = query.get("version") or (agents[self.bound].version if self.bound in agents else None)
        try:
            self.shown = await _on_screen(self, await fetch_agent(self, self.bound, version), "")
        except NotFound as error:
            self.shown = AgentOnScreen("", title=self.bound, cannot_start=error.detail)

    @rx.event
    async def open_conversation(self) -> None:
        await self._load()
        url = self.router.url
        conversation_id = url.path.rstrip("/").rpartition("/")[2]
        try:
            snapshot = await call_api(self, "GET", f"/api/conversations/{segment(conversation_id)}?limit=1")
            conversation = snapshot["conversation"]
            self.bound = url.query_parameters.get("agent") or conversation["agent"]
            info = await fetch_agent(self, conversation["agent"], conversation["version"])
        except NotFound:
            return  # The transcript says so if the conversation is gone, and a send if only its agent is.
        self.shown = await _on_screen(self, info, conversation_id)
