"""What model calls cost, and the cap on it."""

import json
from datetime import UTC, datetime

import pytest
from genai_prices import Usage as ListedUsage
from genai_prices.data import providers

from inlay.core.rows import Usage as Tokens
from inlay.models import price_list, tariff
from tests.python_agents.writing import publish_code
from tests.support.acp_agent import client_toml
from tests.support.agents import Tally, ending, llm, publish, user_turn
from tests.support.model_server import Call, End, Gate, HttpError, Raw, Reasoning, chunk
from tests.support.person import of_kind, refusal

PRICE = "price = { input = 2, output = 10, cached_input = 0.5 }\n"
COST = (600 * 2 + 400 * 0.5 + 100 * 10) / 1e6
COUNTS = {
    "prompt_tokens": 1000,
    "completion_tokens": 100,
    "prompt_tokens_details": {"cached_tokens": 400},
    "completion_tokens_details": {"reasoning_tokens": 30},
}
DETAILED = [Raw(chunk({}, "stop")), Raw({"choices": [], "usage": COUNTS}), Raw("data: [DONE]\n\n"), End()]


def table(model, alias, name, more="", **settings):
    return model.toml(alias, selectable=True, **settings).replace('"scripted"', f'"{name}"') + more


async def used(operator, by="model", **narrowed):
    report = await operator.ok("GET", "/api/operator/usage", params=narrowed)
    return {each["name"]: each for each in report[f"by_{by}"]} | {"total": report["total"]}


def test_listed_rates_give_the_librarys_own_sums(monkeypatch):
    models = [(each, model) for each in providers for model in each.models]
    varying = [pair for pair in models if "Tier" in repr(pair[1].prices) or isinstance(pair[1].prices, list)]
    for provider, model in [*varying, *models[::20]]:
        monkeypatch.setattr(price_list, "_sold", lambda *_, model=model: model)
        monkeypatch.setitem(tariff._listed, ("any", ""), price_list._periods("any", ""))
        for read, at in ((1000, (2025, 1, 1, 2)), (200_000, (2026, 6, 1, 12)), (900_000, (2027, 1, 1, 20))):
            moment = datetime(*at, tzinfo=UTC)
            counts = {"input_tokens": read, "output_tokens": 70, "cache_write_tokens": 50}
            theirs = ListedUsage(**counts, cache_read_tokens=300, output_reasoning_tokens=20)
            ours = Tokens(**counts, cached_tokens=300, reasoning_tokens=20)
            expected = model.calc_price(theirs, provider, genai_request_timestamp=moment).total_price
            spend = tariff.Tariff("any", seller="").spend(ours, moment.timestamp())
            assert spend.cost == pytest.approx(float(expected)), model.id


@pytest.mark.parametrize("name", ["deepseek-r1", "mistral-small-latest", "gpt-oss-120b", "kimi-k2-thinking"])
def test_a_model_that_anyone_can_run_has_a_price_only_where_it_is_sold(name):
    makers = {"d": "deepseek", "m": "mistral", "g": "openai", "k": "moonshotai"}
    assert price_list._periods(name, makers[name[0]])
    for elsewhere in ("http://127.0.0.1:8000/v1", "https://llm.example.org/v1", "ollama", ""):
        assert price_list._periods(name, elsewhere) == []


async def test_cost_by_model_agent_and_user_through_stops_and_crashes(start_server, model, database):
    toml = table(model, "own", "priced", PRICE) + table(model, "listed", "gpt-4o")
    server = start_server(
        toml + table(model, "free", "gpt-4.1", "price = { input = 0, output = 0 }\n"), database=database
    )
    member, operator = server.person(), server.person(operator=True)
    agent = publish(server, {"a": llm(model="own", tools=["whoami"])})
    script = model.script([Call("whoami"), *DETAILED], ["Done", *DETAILED])
    conversation = await member.start(script.key, agent)
    assert ending(await member.at_rest(conversation))["usage"]["cached_tokens"] == 800
    await member.ok("DELETE", f"/api/conversations/{conversation}")
    for choice in ("listed", "free", "default"):
        await operator.at_rest(await operator.start(model.script(["Hi", *DETAILED]).key, model=choice))
    await operator.at_rest(await operator.start(model.script(HttpError(400)).key, model="own"))

    models, listed = await used(operator), (600 * 2.5 + 400 * 1.25 + 100 * 10) / 1e6
    assert {name: each["cost"] for name, each in models.items()} == pytest.approx(
        {"priced": 2 * COST, "gpt-4o": listed, "gpt-4.1": 0, "scripted": None, "total": 2 * COST + listed}
    )
    assert [models["priced"][kind] for kind in ("calls", "cached_tokens", "reasoning_tokens")] == [2, 800, 60]
    assert models["total"]["unpriced_tokens"] == 1100
    assert (await used(operator, "agent"))[agent]["cost"] == pytest.approx(2 * COST)
    assert (await used(operator, "user"))[operator.name]["cost"] == pytest.approx(listed)
    metrics = (await operator.request("GET", "/metrics")).text
    assert 'inlay_model_cost_total{agent="assistant",model="gpt-4o"} 0.003' in metrics
    assert 'inlay_model_unpriced_tokens_total{agent="assistant",model="scripted"} 1100' in metrics
    assert 'inlay_model_cost_total{agent="assistant",model="scripted"}' not in metrics

    for crash in (False, True):
        person = server.person()
        script = model.script([Reasoning("think " * 200), "word " * 300, Gate()], ["Again", *DETAILED])
        conversation = await person.start(script.key, model="own")
        async with person.events(conversation) as stream:
            await stream.until_shown("word " * 300)
        if crash:
            server.kill()
            server.start()
        else:
            await person.do(conversation, "cancel")
        await person.at_rest(conversation)
        spent = (await used(operator, user=person.name))["priced"]
        assert spent["calls"] == 1 + crash
        assert spent["output_tokens"] - 100 * crash > 600 and spent["reasoning_tokens"] > 250
        fresh = spent["input_tokens"] - spent["cached_tokens"]
        expected = fresh * 2 + spent["cached_tokens"] * 0.5 + spent["output_tokens"] * 10
        assert spent["cost"] == pytest.approx(expected / 1e6)


async def test_a_coding_agent_costs_what_its_table_says(start_server):
    server = start_server(
        f"[limits]\ndaily_cost_per_user = 1\n{client_toml('paid')}{PRICE}{client_toml('other')}"
    )
    operator = server.person(operator=True)
    counts = {"inputTokens": 600, "cachedReadTokens": 400, "outputTokens": 100, "totalTokens": 1100}
    endings = []
    for client in ("paid", "other"):
        server.publish(json.dumps({"id": client, "native": client, "grant": {"chat": True}}))
        endings.append(
            ending(await operator.at_rest(await operator.start(f"usage {json.dumps(counts)}", client)))
        )
    assert [each.get("code") for each in endings] == [None, "price_unknown"]
    assert (await used(operator))["paid"]["cost"] == pytest.approx(COST)


OWN_MODEL = """
from inlay.core.rows import Usage

@inlay.agent
async def agent(turn):
    async def produce(reply):
        reply.model = turn.message
        reply.text(turn.personal_instructions)
        reply.charge(Usage(input_tokens=1000, cached_tokens=400, output_tokens=100))

    await turn.steps.reply("own", produce)
"""


async def test_a_model_that_an_agents_code_asks_is_priced_by_its_name(start_server, model, tmp_path):
    server = start_server("[limits]\ndaily_cost_per_user = 1\n" + table(model, "own", "priced", PRICE))
    operator, agent = server.person(operator=True), publish_code(server, Tally(tmp_path), OWN_MODEL)
    await operator.ok("PATCH", "/api/account", {"personal_instructions": "Be brief."})
    ended = [
        await operator.at_rest(await operator.start(name, agent)) for name in ("priced", "gpt-4o", "rare")
    ]
    assert [ending(each).get("code") for each in ended] == [None, None, "price_unknown"]
    assert of_kind(ended[0], "assistant")[0]["text"] == "Be brief."
    costs = {name: each["cost"] for name, each in (await used(operator)).items()}
    assert costs == pytest.approx({"priced": COST, "gpt-4o": 0.003, "rare": None, "total": COST + 0.003})


async def test_a_summary_is_priced(start_server, model):
    server = start_server(table(model, "own", "priced", PRICE, context_tokens=2000))
    member, script = server.person(operator=True), model.script(["Short", *DETAILED])
    messages = [
        {"role": role, "content": f"{script.key} {'word ' * 100}"} for role in ("user", "assistant") * 8
    ]
    made = await member.ok("POST", "/api/conversations/import", {"agent": "assistant", "messages": messages})
    await member.do(made["id"], "messages", {"text": script.key, "model": "own"})
    assert of_kind(await member.at_rest(made["id"]), "summary")
    spent, calls = (await used(member))["priced"], len(script.requests)
    assert calls > 1
    assert (spent["calls"], spent["cached_tokens"]) == (calls, 400 * calls)
    assert spent["cost"] == pytest.approx(calls * COST)


async def test_the_daily_cap_needs_prices_and_holds_within_a_turn(start_server, model, database):
    toml = f"[limits]\ndaily_cost_per_user = {2 * COST}\n" + table(model, "own", "priced", PRICE)
    server = start_server(toml + table(model, "listed", "gpt-4o"), database=database)
    member, other = server.person(), server.person(operator=True)
    script = model.script([Call("whoami"), *DETAILED])
    failed = ending(await member.at_rest(await member.start(script.key)))
    assert (failed["code"], "price = " in failed["detail"], script.requests) == ("price_unknown", True, [])

    agent = publish(server, {"a": llm(model="own", tools=["whoami"], next="b"), "b": user_turn("a")})
    conversation = await member.start(script.key, agent)
    assert "daily_cost_per_user" in ending(await member.at_rest(conversation))["detail"]
    assert len(script.requests) == 2
    await member.ok("DELETE", f"/api/conversations/{conversation}")
    refused = await member.request("POST", "/api/conversations", {"agent": agent, "text": "More"})
    assert refusal(refused) == (429, "limit_reached")
    assert ending(await other.at_rest(await other.start("Hello", model="listed")))["type"] == "result"
