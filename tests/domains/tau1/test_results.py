import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

import tausweep
from tausweep.rescore.verify import verify
from tausweep_domains.tau1.command import main
from tests.engine.formats.upstream_files import (
    entries,
    exported,
    imported,
    rows,
    scripted,
    without_nulls,
)

AGENTS = [
    *(f"tool-calling-{case}" for case in ("solved", "transfer", "failed-transfer", "outputs")),
    *(f"tool-calling-{case}" for case in ("outputs-beside-call", "step-limit", "respond-call")),
    *("tool-calling-stop-on-last-step", "react-solved", "act-solved", "act-unsolved"),
    *("few-shot-retail", "few-shot-airline"),
]
USERS = [
    *("user-react-solved", "user-verify-solved", "user-verify-exhausted"),
    *("user-reflection-solved", "user-reflection-exhausted"),
]


def comparable(entry):
    return entry | {"traj": without_nulls(entry["traj"]), "info": entry["info"] | {"user_cost": 0}}


@contextmanager
def replying(replies, monkeypatch):
    """A provider that gives these replies in order. Yields the requests that it gets."""
    requests, left = [], iter(replies)

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            requests.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            reply = next(left, None)
            answer = {"choices": [{"message": reply, "finish_reason": "stop"}]}
            body = json.dumps(answer if reply else {"error": {"message": "Bad key."}}).encode()
            self.send_response(200 if reply else 401)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("OPENAI_BASE_URL", f"http://127.0.0.1:{server.server_port}/v1")
        monkeypatch.setenv("OPENAI_API_KEY", "test-key-0123456789abcdef")
        try:
            yield requests
        finally:
            server.shutdown()


def played(name, tmp_path, monkeypatch):
    """Upstream's scripted episode through `tausweep tau-bench`: our entry, and our requests."""
    episode = scripted()[name]
    config = episode["config"]
    flags = ["--model-provider", "openai", "--user-model-provider", "openai"]
    for key in config.keys() - {"task_id"}:
        flags += [f"--{key.replace('_', '-')}", str(config[key])]
    replies = [each["reply"] for each in episode["exchanges"] if not each.get("discarded")]
    with replying(replies, monkeypatch) as requests:
        assert main([*flags, "--task-ids", str(config["task_id"]), "--log-dir", str(tmp_path)]) == 0
    [file] = tmp_path.glob("*.json")
    [entry] = json.loads(file.read_bytes())
    return entry, requests


@pytest.mark.parametrize("name", AGENTS + USERS)
def test_a_live_episode_leaves_upstreams_entry(name, tmp_path, monkeypatch):
    expected = comparable(scripted()[name]["result"])
    entry, requests = played(name, tmp_path, monkeypatch)
    if name.startswith("few-shot"):  # our draws are our own
        expected["traj"][0] = requests[1]["messages"][0]
    assert comparable(entry) == expected


@pytest.mark.parametrize("name", AGENTS)
def test_every_strategys_entry_is_rescored_and_written_back(name, tmp_path):
    episode = scripted()[name]
    run, findings = imported(tmp_path, [episode["result"]])
    measured, config = run.record.setups[0].measured, episode["config"]
    assert (measured.domain, measured.split) == (config["env"], config["task_split"])
    assert (measured.policy, measured.agent.strategy) == ("published", config["agent_strategy"])
    assert not findings.disagreements
    assert not findings.differing
    assert verify(run).differing_episodes == 0
    assert [comparable(entry) for entry in exported(run)] == [comparable(episode["result"])]


def test_null_text_that_upstream_passed_on_keeps_its_reward(tmp_path):
    run, _ = imported(tmp_path, [scripted()["tool-calling-null-text"]["result"]])
    assert [(row["reward"], row["stop"]) for row in rows(run)] == [(1, "user_stop")]


@pytest.mark.parametrize(
    ("name", "stop"),
    [
        ("tool-calling-broken-arguments", "bad_arguments"),
        ("tool-calling-fourth-certificate", "aborted"),
        ("react-missing-arguments", "bad_arguments"),
    ],
)
def test_the_agents_fault_is_an_error_entry_that_imports_again(name, stop, tmp_path, monkeypatch):
    entry, _ = played(name, tmp_path / "live", monkeypatch)
    assert (entry["reward"], set(entry["info"])) == (0, {"error", "traceback"})
    run, findings = imported(tmp_path, [entry])
    assert (rows(run)[0]["stop"], findings.exceptions) == (stop, {stop: 1})
    assert verify(run).differing_episodes == 0


def _trace(*frames, last="Exception"):
    return "".join(f'  File "/x/{file}", line 1, in {name}\n' for file, name in frames) + last


SOLVE = "tau_bench/agents/tool_calling_agent.py", "solve"
CUSTOMER = "tau_bench\\envs\\user.py", "generate_next_message"
PARSE = "tau_bench/agents/chat_react_agent.py", "generate_next_step"
OVERFLOW = "litellm.ContextWindowExceededError: too long"
NO_TEXT = "'NoneType' object has no attribute 'lower'"


@pytest.mark.parametrize(
    ("error", "traceback", "stop"),
    [
        ("Expecting value: line 1 column 13 (char 12)", "", "bad_arguments"),
        ("litellm.APIError: Expecting value: line 1 column 1 (char 0)", _trace(SOLVE), None),
        ("litellm.RateLimitError: slow down", _trace(SOLVE), None),
        (OVERFLOW, _trace(SOLVE), "context_overflow"),
        (OVERFLOW, _trace(SOLVE, CUSTOMER), None),
        (OVERFLOW, "", None),
        (NO_TEXT, _trace(SOLVE), "empty_reply"),
        (NO_TEXT, _trace(SOLVE, CUSTOMER), None),
        ("", _trace(PARSE, last="AssertionError\n"), "bad_arguments"),
        ("", "", None),
        ("1 validation error for Action\nkwargs", _trace(SOLVE), "bad_arguments"),
        ("1 validation error for EnvResponse\nobservation", _trace(SOLVE), None),
        ("Invalid response format: hello", "", None),
    ],
)
def test_only_an_exception_that_is_plainly_the_agents_is_scored(error, traceback, stop, tmp_path):
    failed = {"reward": 0.0, "traj": [], "info": {"error": error, "traceback": traceback}}
    run, findings = imported(tmp_path, [entries(1)[0] | failed], domain="airline")
    assert findings.exceptions == {stop or "unscored": 1}
    scored = [(row["stop"], row["reward"], row["cost"]) for row in rows(run)]
    assert scored == ([(stop, 0, None)] if stop else [])
    assert len(run.errors()) == (stop is None)


def test_the_files_name_gives_its_models(tmp_path):
    name = "tool-calling-claude-3-opus-0.7_range_0--1_user-gpt-4o-mini-verify_0515150000.json.gz"
    measured = imported(tmp_path / "a", entries(1), name)[0].record.setups[0].measured
    assert (measured.label, measured.agent.sent) == (
        "anthropic/claude-3-opus",
        {"temperature": 0.7},
    )
    assert (measured.user.model, measured.user.strategy) == ("openai/gpt-4o-mini", "verify")
    [row] = rows(imported(tmp_path / "b", entries(1), user_model="vllm/mine")[0])
    assert (row["model"], row["user_model"]) == ("unknown", "vllm/mine")


def test_the_split_is_found_from_the_tasks(tmp_path):
    entries()
    options = {"domain": "retail", "agent": "reference", "split": "dev", "task_ids": [1, 2]}
    file = exported(tausweep.run(**options, out=tmp_path / "ours"))
    run, findings = imported(tmp_path, file, domain="retail")
    assert (run.record.setups[0].measured.split, findings.disagreements) == ("dev", [])
    with pytest.raises(tausweep.UsageError, match="of the split dev, not test"):
        imported(tmp_path / "other", file, split="test")


def test_published_figures_keep_the_ablation_apart_from_the_table():
    entries()
    figures = tausweep.load_domain("airline").provenance["published"]
    gpt = {
        (each["source"], each["policy"]): each
        for each in figures
        if (each["model"], each["strategy"]) == ("gpt-4o", "tool-calling")
    }
    assert gpt["paper", "published"]["pass_hat"] == {"1": 0.352}
    assert gpt["paper", "none"]["with_policy"] == {"1": 0.332}
    assert gpt["leaderboard", "published"]["pass_hat"]["4"] == 0.2
