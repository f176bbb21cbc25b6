"""A tier changes the bill, and nothing that is measured."""

import pytest
from openai.types.chat.completion_create_params import CompletionCreateParamsNonStreaming
from pydantic import TypeAdapter

import tausweep
from tausweep.errors import UsageError
from tests.scripted import ASKS, KEY, SOLVES, by_turn, completion, library, only_row, scripted

FULL = 429, {"error": {"message": "Resource Unavailable", "code": "resource_unavailable"}}
LIMITED = 429, {"error": {"message": "Rate limit reached", "code": "rate_limit_exceeded"}}


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.setattr("tausweep.models.limits.capacity._LONGEST_WAIT", 0.005)


def options(server, out, endpoint=None, **more):
    endpoints = {"openai": {"base_url": server.url, **(endpoint or {})}}
    models = {"model": "openai/gpt-5", "user_model": "openai/gpt-5-mini"}
    return {"domain": library(), "out": out, "endpoints": endpoints, **models, **more}


def serving(agent=SOLVES, user=ASKS):
    return scripted(**{"gpt-5": agent, "gpt-5-mini": user})


def after(errors, replies=SOLVES):
    left = list(errors)
    return lambda request: left.pop() if left else by_turn(replies)(request)


@pytest.mark.parametrize(("tier", "factor"), [("Flex", 0.5), ("priority", 2)])
def test_a_tier_changes_the_bill_and_not_the_setup(tmp_path, tier, factor):
    with serving() as server:
        usual = tausweep.run(**options(server, tmp_path / "a"))
        plain, server.requests = server.requests, []
        tiered = tausweep.run(**options(server, tmp_path / "b", tier=tier))
    assert server.requests == [each | {"service_tier": tier.lower()} for each in plain]
    TypeAdapter(CompletionCreateParamsNonStreaming).validate_python(server.requests[0])
    assert usual.record.setups[0].id == tiered.record.setups[0].id
    agent = [
        [c["cost"] for c in only_row(r)["calls"] if c["by"] == "agent"] for r in (usual, tiered)
    ]
    assert agent[1] == pytest.approx([factor * cost for cost in agent[0]])


def test_one_model_may_have_a_tier_of_its_own_until_the_flag_overrules_it(tmp_path):
    (file := tmp_path / "s.toml").write_text('agents = [{model = "openai/gpt-5", tier = "flex"}]')
    with serving() as server:
        for at, tier in enumerate((None, "standard")):
            tausweep.run(file, **options(server, tmp_path / str(at), tier=tier))
    asked = [each.get("service_tier") for each in server.requests]
    assert asked == [None, "flex", "flex", None] + [None] * 4


def test_a_reply_is_billed_at_the_tier_that_served_it(tmp_path):
    def overflowed(request):
        return 200, completion(by_turn(SOLVES)(request))[1] | {"service_tier": "default"}

    with serving(overflowed) as server:
        run = tausweep.run(**options(server, tmp_path / "a", tier="priority"))
    costs = [call["cost"] for call in only_row(run)["calls"] if call["by"] == "agent"]
    assert costs == pytest.approx([(1000 * 1.25 + 100 * 10) / 1e6] * 2)


@pytest.mark.parametrize(
    ("errors", "limited"), [([FULL] * 30, 0), ([(503, {})] * 30, 0), ([LIMITED], 1)]
)
def test_want_of_capacity_is_waited_out_and_is_no_rate_limit(tmp_path, errors, limited):
    with serving(after(errors)) as server:
        run = tausweep.run(**options(server, tmp_path / "a", {"attempts": 2}, tier="flex"))
    row = only_row(run)
    assert row["reward"] == 1
    assert sum(call["rate_limited"] for call in row["calls"]) == limited
    assert sum(call["retry_wait"] for call in row["calls"]) > 0


def test_a_tier_that_stays_full_stops_and_another_goes_on_from_the_journal(tmp_path):
    def agent(request):
        return FULL if "service_tier" in request else by_turn(SOLVES)(request)

    with serving(agent) as server:
        run = tausweep.run(**options(server, tmp_path / "a", {"patience": 0.2}, tier="flex"))
        assert "no capacity on the flex tier" in run.record.launches[0].stopped[0]
        run = tausweep.run(**options(server, tmp_path / "a", tier="standard", resume=True))
    assert only_row(run)["reward"] == 1
    assert len(server.sent("gpt-5-mini")) == len(ASKS)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"tier": "flx"}, "flex"),
        ({"tier": "flex", "user_model": "mock/a"}, "'mock' has no flex tier"),
        ({"tier": "flex", "model": "openai/gpt-6.2-sol"}, "gpt-6.2-sol has no flex tier"),
        (
            {"tier": "flex", "model": {"model": "openai/o3", "extra": {"service_tier": "auto"}}},
            "both a tier and",
        ),
    ],
)
def test_a_tier_that_cannot_be_had_is_refused_before_any_request(tmp_path, changes, message):
    with serving() as server, pytest.raises(UsageError, match=message):
        tausweep.run(**options(server, tmp_path / "a") | changes)
    assert not server.requests
