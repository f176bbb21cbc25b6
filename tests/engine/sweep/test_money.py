"""A run's cost is right or unknown, whatever the provider says and whoever calls it."""

import json

import pytest

from tests.scripted import KEY, USAGE, completion, only_row, scripted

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
