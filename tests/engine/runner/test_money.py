"""A run's cost is right or unknown, whatever the provider says and whoever calls it."""

import asyncio
import json
import uuid

import pytest

from tausweep.analysis.profile.usage import profile
from tausweep.analysis.scores import score
from tausweep.analysis.tables.groups import load_groups
from tausweep.plan.sweep import Sweep
from tausweep.preflight.forecast import forecast, total
from tausweep.preflight.past_run import PastRun
from tausweep.report import headline
from tausweep.report.output import as_markdown
from tausweep.report.profile.usage import money
from tausweep.store.reader import load_run
from tests.scripted import KEY, STOP, USAGE, completion, library, only_row, scripted

GPT_4O, MINI = 0.0035, 0.00021
"""Dollars for a reply with the scripted usage."""


@pytest.fixture(autouse=True)
def key(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)


def agent_calls(server, out, **options):
    """Of one episode whose agent is GPT-4o, at its listed prices."""
    endpoints = {"openai": {"base_url": server.url}}
    run = server.run(out, model="openai/gpt-4o", endpoints=endpoints, **options)
    return [call for call in only_row(run)["calls"] if call["by"] == "agent"]


def saying(**fields):
    return lambda request: (200, completion("Done.")[1] | fields)


@pytest.mark.parametrize(
    ("tier", "cost"), [(None, GPT_4O), ("default", GPT_4O), ("priority", 0.00595), ("scale", None)]
)
def test_a_reply_is_priced_at_the_tier_that_served_it(tmp_path, tier, cost):
    with scripted(**{"gpt-4o": saying(service_tier=tier)}) as server:
        (call,) = agent_calls(server, tmp_path / "run")
    assert (call["tier"], call["cost"]) == (tier, pytest.approx(cost))


@pytest.mark.parametrize(
    ("details", "cached"), [(None, None), ({"audio_tokens": 0}, None), ({"cached_tokens": 0}, 0)]
)
def test_a_cached_count_that_is_not_stated_is_null(tmp_path, details, cached):
    with scripted(**{"gpt-4o": saying(usage=USAGE | {"prompt_tokens_details": details})}) as server:
        (call,) = agent_calls(server, tmp_path / "run")
    assert (call["cached_tokens"], call["cache_write_tokens"]) == (cached, cached)


def test_a_reply_is_on_disk_before_its_episode_sees_it(tmp_path):
    found = []

    async def looks(view):
        reply = await view.model(view.messages)
        files = (tmp_path / "journal").glob("*.log")
        found.append(any(reply.text.encode() in file.read_bytes() for file in files))
        return reply

    with scripted(lambda request: f"Done with {uuid.uuid4()}.") as server:
        server.run(tmp_path, library(20), agent=looks, concurrency=20)
    assert found == [True] * 20


def test_a_budget_that_only_just_covers_the_run_lets_it_end(tmp_path):
    with scripted(**{"gpt-4o": ["Done."]}) as server:
        options = {"model": "openai/gpt-4o", "endpoints": {"openai": {"base_url": server.url}}}
        cost = only_row(server.run(tmp_path / "free", **options))["cost"]
        assert server.run(tmp_path / "held", budget=1.05 * cost, **options).complete


async def thrifty(view):
    return await view.model(view.messages, model="gpt-4o-mini")


def test_a_call_that_names_another_model_is_priced_as_that_one(tmp_path):
    with scripted(**{"gpt-4o-mini": ["Done."]}) as server:
        (call,) = agent_calls(server, tmp_path / "run", agent=thrifty)
    assert call["cost"] == pytest.approx(MINI)


@pytest.mark.parametrize("secret", ["tok-0123456789abcdef", 'sé"cret/0123456789abcdef'])
def test_a_secret_from_a_header_is_kept_out_of_the_results(tmp_path, monkeypatch, secret):
    monkeypatch.setenv("LAB_PASS", secret)
    body = json.dumps(completion(f"You sent {secret}.")[1]).replace("/", "\\/").encode()
    with scripted(lambda request: (200, body)) as server:
        endpoints = {"lab": {"headers": {"X-Pass": "${LAB_PASS}"}}}
        row = only_row(server.run(tmp_path / "run", endpoints=endpoints))
    assert row["messages"][1]["content"] == "You sent [redacted]."


async def instant(view):
    return STOP


async def waiting(view):
    await asyncio.sleep(0)
    return STOP


async def mixed(view):
    return await (waiting(view) if len(view.messages) > 2 else view.model(view.messages))


@pytest.mark.parametrize(
    ("options", "flags"),
    [
        ({"agent": instant}, ["unmetered_agent"]),
        ({"agent": waiting, "model": None}, ["unmetered_agent"]),
        ({"agent": mixed}, ["unmetered_agent"]),
        ({"user": waiting}, ["unmetered_customer"]),
        ({"agent": instant, "model": None}, []),
        ({"user": instant}, []),
    ],
)
def test_the_cost_is_unknown_where_own_code_may_pay_elsewhere(tmp_path, options, flags):
    with scripted() as server:
        row = only_row(server.run(tmp_path, **options))
    assert [flag for flag in row["flags"] if flag.startswith("unmetered")] == flags
    assert row["cost"] == (None if flags else row["priced_cost"])


async def own_client(view):
    await asyncio.sleep(0.2)
    return "Done."


def test_an_agents_own_client_stops_a_budget_and_is_not_the_engines_time(tmp_path, capsys):
    with scripted() as server:
        run = server.run(tmp_path, library(5), agent=own_client, budget=3, concurrency=1)
    assert (run.episodes.num_rows, "--budget cannot be enforced" in capsys.readouterr().err) == (
        1,
        True,
    )
    groups = load_groups(load_run(tmp_path))
    assert headline.cost(score(groups[0])) == "unknown (the known part is $0.0040)"
    found = profile(groups)
    assert (found.cost, found.priced_cost) == (None, pytest.approx(0.004))
    assert found.time.unmetered >= 0.19
    assert found.time.engine == pytest.approx(0, abs=1e-6)


@pytest.mark.parametrize("details", [None, {"cached_tokens": 0}])
def test_a_run_without_cache_hits_supports_no_false_claim(tmp_path, details):
    usage = USAGE | {"prompt_tokens": 5000, "prompt_tokens_details": details}
    with scripted(**{"gpt-4o": saying(usage=usage)}, user=["Hello.", STOP]) as server:
        agent_calls(server, tmp_path / "run", domain="hotel", num_tasks=1)
    run = load_run(tmp_path / "run")
    text = as_markdown(money(profile(load_groups(run))))
    assert ("little input was cached" in text) == (details is not None)
    sweep = Sweep.new(None, {"domain": ["hotel"], "model": ["openai/gpt-4o"]}, keyless=True)
    agent = forecast(sweep, PastRun(run)).shares[:1]
    assert agent[0].basis
    assert total(agent, "cached_cost") < 0.7 * total(agent, "cost")


@pytest.mark.parametrize("dollars", [1, 2])
def test_resume_says_that_new_prices_are_for_new_replies(tmp_path, capsys, dollars):
    with scripted() as server:
        server.run(tmp_path, "hotel", num_tasks=1, max_steps=2)
    lab = server.endpoint(prices={"*": {"input": dollars, "output": 10}})
    Sweep.resumed(load_run(tmp_path), None, {"endpoints": {"lab": lab}})
    assert ("apply to new replies only" in capsys.readouterr().err) == (dollars == 2)
