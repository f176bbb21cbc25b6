"""A run that release 0.1 (fd33b90) made, and that was killed midway, resumes and compares.

`fixtures/killed-run` came from its `sweep.toml` and `provider()`, with loopback taken for each
vendor's own host. Task 0 is stored, and task 1 was killed at each agent's third request. The
folder that it was made in is written as FOLDER. It is never regenerated.
"""

import json
import shutil
from collections import Counter
from contextlib import contextmanager

import pytest
from typer.testing import CliRunner

import tausweep
from tausweep.cli.app import build
from tausweep.models.providers import presets
from tests.engine.models.wire_kit import output_text
from tests.scripted import STOP, completion, scripted, turn_of
from tests.support import ROOT

AGENTS, REQUESTS, JOURNALLED = 7, 7, 5
"""An episode's requests, and those of task 1's that were answered before the kill."""
COUNTS = {"input_tokens": 1000, "output_tokens": 100}


def agent(request):
    if "input" in request:
        return 200, {"status": "completed", "output": [output_text("Go on.")], "usage": COUNTS}
    if "system" in request:
        content = [{"type": "text", "text": "Go on."}]
        return 200, {"stop_reason": "end_turn", "content": content, "usage": COUNTS}
    return completion("Go on.")


def customer(request):
    return ["Hello.", "And then?", "Thank you.", STOP][turn_of(request)]


@contextmanager
def provider(setenv):
    names = ("gpt-4o", "gpt-5.4", "gpt-4.1", "claude-opus-4-7", "gemini-3.8-flash", "qwen3")
    with scripted(**dict.fromkeys(names, agent), **{"gemini-3.6-flash": customer}) as server:
        for name in ("OPENAI", "AZURE_OPENAI", "ANTHROPIC", "GEMINI", "OLLAMA"):
            setenv(f"{name}_ENDPOINT" if "AZURE" in name else f"{name}_BASE_URL", server.url)
            setenv(f"{name}_API_KEY", "test-key")
        yield server


@pytest.fixture
def server(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "tests" / "fixtures" / "killed-run", tmp_path, dirs_exist_ok=True)
    record = tmp_path / "run" / "run.json"
    record.write_text(record.read_text().replace("FOLDER", tmp_path.as_posix()))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(presets.Preset, "owns", lambda preset, url: bool(preset.hosts))
    with provider(monkeypatch.setenv) as server:
        yield server


def command(*arguments):
    """In this process, where loopback passes for the vendors' hosts."""
    result = CliRunner().invoke(build(), arguments, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result


def sent(server, model, field):
    return {request.get(field) for request in server.sent(model)}


def test_it_resumes_paying_for_nothing_twice_and_compares_with_a_new_run(server):
    before = tausweep.load_run("run")
    assert before.episodes.num_rows == AGENTS
    command("resume", "run")
    assert len(server.requests) == AGENTS * (REQUESTS - JOURNALLED)
    run = tausweep.load_run("run")
    assert Counter(run.calls["spent"].to_pylist()) == {False: 2 * AGENTS * REQUESTS}
    assert [(s.id, s.measured) for s in run.record.setups] == [
        (s.id, s.measured) for s in before.record.setups
    ]
    assert sent(server, "claude-opus-4-7", "max_tokens") == {20_000}

    server.requests.clear()
    warnings = command("run", "sweep.toml", "--out", "tonight").stderr
    assert sent(server, "claude-opus-4-7", "max_tokens") == {64_000}
    assert sent(server, "gpt-4o", "prompt_cache_key") == {None}
    assert sent(server, "gemini-3.8-flash", "temperature") == {None}
    assert sent(server, "claude-opus-4-7", "stream") == {True}
    assert warnings.count("gemini/gemini-3.8-flash ignores temperature") == 1
    assert warnings.count("ollama/qwen3 ignores parallel_tool_calls") == 1
    compared = command("compare", "run", "tonight", "--gate", "--json").stdout
    assert len(json.loads(compared)["pairs"]) == AGENTS
    assert "agent.sent.max_tokens" in compared


def test_an_agent_that_joins_it_sends_todays_requests_at_every_resume(server):
    server.models["gemini-4"] = agent
    command("resume", "run", "--model", "gemini/gemini-4")
    command("resume", "run", "--trials", "2")
    # Two strategies, two tasks and two trials, of three turns each.
    assert len(server.sent("gemini-4")) == 2 * 2 * 2 * 3
    assert sent(server, "gemini-4", "temperature") == {None}
    assert sent(server, "gemini-3.8-flash", "temperature") == {0}
