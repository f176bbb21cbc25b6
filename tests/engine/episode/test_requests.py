"""Every strategy sends what the published harness sends."""

import json
import random

import pytest

import tausweep
from tests.scripted import call, calls, in_order, only_row, scripted
from tests.support import reference_json

CASES = [
    *(f"tool-calling-{name}" for name in ("solved", "transfer", "failed-transfer", "outputs")),
    *(f"tool-calling-{name}" for name in ("outputs-beside-call", "step-limit", "respond-call")),
    *(f"tool-calling-{name}" for name in ("stop-on-last-step", "broken-arguments")),
    *("tool-calling-fourth-certificate", "react-solved", "react-missing-arguments"),
    *("act-solved", "act-unsolved", "few-shot-retail", "few-shot-airline", "user-react-solved"),
    *("user-verify-solved", "user-verify-exhausted"),
    *("user-reflection-solved", "user-reflection-exhausted"),
]
NULL_TEXT = ["tool-calling-null-text", "tool-calling-null-text-with-outputs"]
BAD_FORMAT = ["user-react-bad-format", "user-reflection-bad-format"]


@pytest.fixture(scope="module")
def recorded():
    return {case["id"]: case for case in reference_json("tau1/requests.jsonl.gz")}


def play(case, out):
    """The run, what it sent, and what was sent upstream. The last reply is given for ever."""
    config = case["config"]
    exchanges = [each for each in case["exchanges"] if not each.get("discarded")]

    def answer(request):
        return exchanges[min(len(server.requests), len(exchanges)) - 1]["reply"]

    with scripted(**{config["model"]: answer, config["user_model"]: answer}) as server:
        run = tausweep.run(
            domain=config["env"],
            split=config["task_split"],
            task_ids=[config["task_id"]],
            agent=config["agent_strategy"],
            user=config["user_strategy"],
            model=f"lab/{config['model']}",
            user_model=f"lab/{config['user_model']}",
            temperature=config["temperature"],
            endpoints={"lab": server.endpoint()},
            out=out,
        )
    return run, server.requests, [each["request"] for each in exchanges]


def test_no_recorded_case_is_left_out(recorded):
    assert sorted(recorded) == sorted(CASES + NULL_TEXT + BAD_FORMAT)


@pytest.mark.parametrize("name", CASES)
def test_requests_and_reward_are_upstreams(name, recorded, tmp_path, monkeypatch):
    case = recorded[name]
    if drawn := case.get("few_shot"):
        # Upstream draws from one generator for the whole run, and we from one per episode.
        monkeypatch.setattr(random.Random, "sample", lambda _, found, k: [found[n] for n in drawn])
    run, sent, expected = play(case, tmp_path)
    assert sent == expected
    assert only_row(run)["reward"] == case["result"]["reward"]


@pytest.mark.parametrize("name", NULL_TEXT)
def test_null_text_ends_the_episode_where_upstream_would_send_it_on(name, recorded, tmp_path):
    run, sent, expected = play(recorded[name], tmp_path)
    assert sent == expected[: len(sent)]
    assert "content" not in expected[len(sent)]["messages"][-1]
    assert (only_row(run)["stop"], only_row(run)["reward"]) == ("empty_reply", 0)


@pytest.mark.parametrize("name", BAD_FORMAT)
def test_a_customers_bad_format_is_asked_again_and_never_scored(name, recorded, tmp_path):
    run, sent, expected = play(recorded[name], tmp_path)
    assert sent == [*expected, expected[-1], expected[-1]]
    assert run.episodes.num_rows == 0
    assert [error["by"] for error in run.errors()] == ["user"]


def test_few_shot_draws_differ_by_trial_and_repeat_by_seed(recorded, tmp_path):
    def prompts(name, **options):
        with scripted(agent=["Hello."]) as server:
            server.run(
                tmp_path / name, "retail", agent="few-shot", task_ids="0", trials=3, **options
            )
        return {request["messages"][0]["content"] for request in server.sent("agent")}

    first = prompts("first")
    assert len(first) == 3
    assert prompts("again") == first
    assert prompts("other", seed=1).isdisjoint(first)


def test_tau3_requests_carry_its_seeds_greeting_and_spelling(recorded, tmp_path):
    agent = in_order([calls(call("get_user_details", '{"user_id":"nobody"}')), "No."] * 2)
    with scripted(agent=agent) as server:
        server.run(tmp_path, "tau3-airline", task_ids="0", trials=2, concurrency=1)
    assert [request["seed"] for request in server.requests] == [626729] * 4 + [373753] * 4
    opening, _, second, _ = server.requests[:4]
    assert opening.keys() == {"model", "messages", "temperature", "seed"}
    assert (second["tool_choice"], second["temperature"]) == ("auto", 0.0)
    _, greeting, _, called, result = second["messages"]
    assert greeting == {"role": "assistant", "content": "Hi! How can I help you today?"}
    assert called["tool_calls"][0]["function"]["arguments"] == json.dumps({"user_id": "nobody"})
    assert result.keys() == {"role", "content", "tool_call_id"}
