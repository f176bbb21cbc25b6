"""The example agents, with their real libraries, against GPT-4o's recorded conversations."""

import re
import sys
from contextlib import contextmanager

import pytest

import tausweep
from tests.recorded import started, wait_until_served
from tests.support import ROOT, recorded_provider, reference_json, serving

EXAMPLES = ROOT / "examples" / "agents"
TASKS, IN_FLIGHT = "12,18,35,38", 2


@contextmanager
def example(name):
    if name == "a2a_server":
        with serving(sys.executable, EXAMPLES / "a2a_server.py", 0) as server:
            yield f"a2a:{server.url}"
    else:
        yield f"{EXAMPLES / name}.py:agent"


@pytest.mark.parametrize("name", ["openai_agents_sdk", "langgraph_agent", "a2a_server"])
def test_recorded_rewards_and_the_providers_bill_through_a_kill(name, tmp_path, monkeypatch):
    recordings = reference_json("tau1/airline/recorded-gpt-4o.json.gz")
    command = ["run", "--domain", "airline", "--model", "openai/gpt-4o", "--task-ids", TASKS]
    with recorded_provider("--latency", 0.02) as provider, example(name) as agent:
        for variable, value in provider.env.items():
            monkeypatch.setenv(variable, value)
        command += ["--agent", agent, "--concurrency", IN_FLIGHT, "--out", tmp_path / "killed"]
        with started(provider, *command) as process:
            wait_until_served(provider, 14, process)
        killed = tausweep.run(out=tmp_path / "killed", resume=True).episodes.to_pylist()
        before = provider.stats()
        options = {"domain": "airline", "model": "openai/gpt-4o", "task_ids": "18"}
        (whole,) = tausweep.run(**options, agent=agent, out=tmp_path / "whole").episodes.to_pylist()
        after = provider.stats()
    assert len(killed) == 4
    for row in (*killed, whole):
        recording = recordings[int(re.search(r"\(ref (\d+)\.", row["messages"][0]["content"])[1])]
        assert (row["reward"], row["cost"] is None) == (recording["reward"], False)
        assert len(row["messages"]) >= len(recording["traj"]) - 1
        assert not any(call["spent"] for call in row["calls"])
    assert 0 <= before["served"] - sum(row["requests"] for row in killed) <= IN_FLIGHT
    read, written = (after[key] - before[key] for key in ("prompt_tokens", "completion_tokens"))
    assert whole["cost"] == pytest.approx((read * 2.5 + written * 10) / 1e6)
