"""The checks behind `inlay doctor`."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Iterable
from importlib.util import find_spec
from typing import Literal, NamedTuple

from inlay.agents.native.launch import client_named
from inlay.agents.native.qualify import Trials, Unconfirmed
from inlay.config.notify import NotifySettings
from inlay.core.approvals import OPERATORS
from inlay.core.definitions import FrozenAgent
from inlay.core.errors import InlayError, Invalid, TurnFailure
from inlay.core.models import DEFAULT_MODEL
from inlay.core.user_names import name_key
from inlay.models.local.model import CONNECT, PACKAGES
from inlay.models.protocol import too_many_tools
from inlay.runtime import courier, model_trials
from inlay.runtime.resources import Resources
from inlay.service import oidc
from inlay.store import Connection, clock, health, overview, users
from inlay.store.db import exposure

Verdict = Literal["ok", "unsure", "FAILED"]


class Finding(NamedTuple):
    verdict: Verdict
    subject: str
    detail: str
    code: str | None = None


async def _finding(subject: str, check: Awaitable[str]) -> Finding:
    try:
        return Finding("ok", subject, await check)
    except Unconfirmed as doubt:
        return Finding("unsure", subject, str(doubt))
    except (InlayError, TurnFailure) as error:
        return Finding("FAILED", subject, error.detail, error.code)


async def check_installation(resources: Resources) -> AsyncIterator[Finding]:
    yield await _finding("database", _database(resources))
    if doubt := (await clock.check(resources.store, time.time())).doubt:
        yield Finding("unsure", "clock", doubt)
    if resources.config.settings.oidc:
        yield await _finding("single sign-on", _provider(resources))
    for name, address in resources.config.settings.notify.items():
        yield await _finding(f"notify {name}", _address(resources, address))
    without_tools: dict[str, str] = {}
    for name in dict.fromkeys([DEFAULT_MODEL, *resources.config.settings.models]):
        yield await _finding(f"model {name}", _model(resources, name, without_tools))

    def published(connection: Connection) -> list[FrozenAgent]:
        return [resources.catalog.version(connection, *each) for each in overview.agents_in_use(connection)]

    for agent in await resources.store.read(published):
        yield await _finding(f"agent {agent.definition.id}", _agent(resources, agent, without_tools))


async def trust_clock(resources: Resources) -> None:
    await resources.store.write(clock.trust)


async def check_start_up(resources: Resources, client: str) -> Finding:
    return await _finding(f"client {client} start-up", Trials(resources.config, client).start_up())


async def check_surroundings(resources: Resources, client: str) -> AsyncIterator[Finding]:
    trials, settings = Trials(resources.config, client), client_named(resources.config, client)
    if settings.repository:
        yield await _finding(f"client {client} repository", trials.repository())
    if settings.sandbox:
        yield await _finding(f"client {client} sandbox", trials.sandbox())


async def check_turns(resources: Resources, client: str) -> AsyncIterator[Finding]:
    """These spend the client's tokens."""
    trials = Trials(resources.config, client)
    yield (first := await _finding(f"client {client} follow-up", trials.follow_up()))
    if first.code == "sign_in_failed":
        return
    yield await _finding(f"client {client} interruption", trials.interruption())
    yield await _finding(f"client {client} restoration", trials.restoration())


async def _database(resources: Resources) -> str:
    store = resources.store
    await store.write(lambda transaction: transaction.serialize())
    await health.check(store)
    if store.database.is_sqlite and (damage := await store.read(health.damage, slow=True)):
        raise Invalid(f"{store.database.file} is damaged ({damage}). Restore a backup.")
    shared = any(client.open_to_members for client in resources.config.settings.clients.values())
    if shared and await store.read(exposure.admits_without_password):
        raise Invalid(exposure.NO_PASSWORD)
    return str(store.database)


async def _provider(resources: Resources) -> str:
    url, _ = await oidc.begin(resources, redirect_uri="")
    return f"people sign in at {url.partition('?')[0]}; only a sign-in can try the client's secret"


async def _address(resources: Resources, address: NotifySettings) -> str:
    services = await asyncio.to_thread(courier.services_at, address)
    if await _without_account(resources, [address.user]):
        raise Unconfirmed(f"There is no user {address.user}, so nothing is sent until there is.")
    kinds = ", ".join(str(each.service_name) for each in services)
    return f"a well-formed address ({kinds}) for {address.user}; nothing was sent"


async def _without_account(resources: Resources, names: Iterable[str]) -> list[str]:
    return await resources.store.read(
        lambda connection: sorted(name for name in names if users.named(connection, name) is None)
    )


async def _model(resources: Resources, name: str, without_tools: dict[str, str]) -> str:
    """Notes in `without_tools` why the model cannot be relied on for tools, if it cannot."""
    model = resources.models.get(name)
    if resources.models.is_built_in(name):
        if not all(map(find_spec, PACKAGES)):
            raise Invalid(f"The built-in model is not installed. Install the `local` extra, or {CONNECT}.")
        without_tools[name] = "The built-in model cannot call tools."
        return f"the built-in {model.identity.name}, fetched on first use"
    await model_trials.answers(model)
    if trouble := await model_trials.trouble_with_tools(model):
        without_tools[name] = trouble
    return f"{model.identity.name} answers, {'but called no tool' if trouble else 'and calls tools'}"


async def _agent(resources: Resources, root: FrozenAgent, without_tools: dict[str, str]) -> str:
    approvers = [name for name in root.approvers if name_key(name) != OPERATORS]
    doubts = [f"The approver {name} has no account." for name in await _without_account(resources, approvers)]
    for agent in root.with_subagents():
        resources.kind_of(agent).check_configured(agent, resources.config)
        for name, node in agent.definition.nodes.items():
            if node.type == "llm":
                resources.models.get(node.model)
                if (tools := len(agent.tools_of(node))) and node.model in without_tools:
                    doubts.append(f"Node {name} needs tools. {without_tools[node.model]}")
                if warning := too_many_tools(name, tools):
                    doubts.append(warning)
        for tool in agent.tools.values():
            if tool.source != "client":
                await resources.toolbox.check(tool)
    if doubts:
        raise Unconfirmed(" ".join(doubts))
    return f"version {root.version} has all that it needs"
