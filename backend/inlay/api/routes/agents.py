"""Agents and their versions."""

from typing import Annotated

from fastapi import APIRouter
from pydantic import Field

from inlay.api.parameters import Called, Identifier
from inlay.core.definitions import AgentInfo, AgentList, Review, VersionList
from inlay.core.requests import Number, Pin, Request
from inlay.core.text import Text
from inlay.service import agents

router = APIRouter(prefix="/api/agents", tags=["agents"])


class AgentFile(Request):
    source: Text
    filename: Annotated[Text, Field(max_length=500)] = "agent.yaml"


class Publication(AgentFile):
    digest: Text | None = None
    draft: bool = False


class Rollback(Request):
    version: Number


class Reinstatement(Request):
    version: Number | None = None


class Withdrawal(Reinstatement):
    reason: Annotated[Text, Field(max_length=500)]


@router.get("")
async def list_agents(called: Called) -> AgentList:
    return await agents.list_agents(called.resources, called.caller)


@router.post("", status_code=201)
async def publish_agent(called: Called, body: Publication) -> Review:
    """The `digest` of a review is the approval. A draft needs none."""
    return await agents.publish(
        called.resources, called.caller, body.source, body.filename, body.digest, draft=body.draft
    )


@router.post("/review")
async def review_agent(called: Called, body: AgentFile) -> Review:
    return await agents.review(called.resources, called.caller, body.source, body.filename)


@router.get("/{agent_id}")
async def describe_agent(called: Called, agent_id: Identifier, version: Pin | None = None) -> AgentInfo:
    return await agents.describe(called.resources, called.caller, agent_id, version)


@router.get("/{agent_id}/versions")
async def list_versions(called: Called, agent_id: Identifier) -> VersionList:
    return await agents.versions(called.resources, called.caller, agent_id)


@router.post("/{agent_id}/rollback")
async def roll_back(called: Called, agent_id: Identifier, body: Rollback) -> VersionList:
    return await agents.rollback(called.resources, called.caller, agent_id, body.version)


@router.post("/{agent_id}/withdraw")
async def withdraw(called: Called, agent_id: Identifier, body: Withdrawal) -> VersionList:
    return await agents.withdraw(called.resources, called.caller, agent_id, body.version, body.reason)


@router.post("/{agent_id}/reinstate")
async def reinstate(called: Called, agent_id: Identifier, body: Reinstatement) -> VersionList:
    return await agents.withdraw(called.resources, called.caller, agent_id, body.version, None)
