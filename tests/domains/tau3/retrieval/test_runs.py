"""Whole runs: what is stored, billed, resumed and replayed."""

import json
import subprocess
import threading
from collections import Counter
from unittest.mock import Mock

import pytest

import tausweep
from tausweep.replay import stored
from tausweep.replay.history import Histories
from tausweep_domains.tau3.banking.retrieval import sandbox
from tests.scripted import turn_of
from tests.support import TAUSWEEP, cli, mock_provider, program

MODELS = {"model": "openai/agent", "user_model": "openai/user"}
FLAGS = ["--domain", "tau3-banking", "--model", "openai/agent", "--user-model", "openai/user"]
RANDOM = "echo $RANDOM$RANDOM$RANDOM"
ALL_TOOLS = [
    ("KB_search_dense", {"query": "fees"}),
    ("shell", {"command": RANDOM}),
    ("KB_search_bm25", {"query": "fees", "k": "3"}),
    ("KB_search_dense", {"query": "limits"}),
]
WRITES = [("shell", {"command": f"{RANDOM} | tee kept"}), *[("shell", {"command": "cat kept"})] * 3]


def results(row):
    return [message["content"] for message in row["messages"] if message["role"] == "tool"]


@pytest.mark.parametrize(
    ("name", "script", "held"),
    [
        ("alltools", ALL_TOOLS, lambda request: request.get("input") == ["limits"]),
        ("terminal_use_write", WRITES, lambda request: turn_of(request) == 3),
    ],
)
def test_a_killed_run_repeats_only_the_request_in_flight(server, tmp_path, name, script, held):
    program("bwrap")
    reached, killed, out = threading.Event(), threading.Event(), str(tmp_path / "run")

    def hold(request):
        if held(request) and not reached.is_set():
            reached.set()
            killed.wait(120)

    server.script, server.intercept = script, hold
    command = [*TAUSWEEP, "run", *FLAGS, "--task-ids", "task_001", "--retrieval", name]
    with subprocess.Popen([*command, "--out", out], stderr=subprocess.DEVNULL) as process:
        arrived = reached.wait(60)
        process.kill()
    killed.set()
    assert arrived
    journal = b"".join(file.read_bytes() for file in (tmp_path / "run/journal").glob("*.log"))
    assert (b"[Timing: " in journal) == (script is ALL_TOOLS) and b"Content: " not in journal
    (row,) = tausweep.run(out=out, resume=True).read().to_pylist()

    sent = Counter(json.dumps(request) for _, request in server.requests)
    assert [held(json.loads(request)) for request, times in sent.items() if times > 1] == [True]
    assert row["requests"] == len(sent) and not any(call["spent"] for call in row["calls"])
    by_retrieval = [call for call in row["calls"] if call["by"] == "retrieval"]
    assert len(by_retrieval) == sum('"input"' in request[:9] for request in sent)
    assert all(call["cost"] > 0 for call in by_retrieval)
    if script is WRITES:
        assert len(set(results(row))) == 1


def test_configurations_are_a_dimension_and_replays_fetch_nothing(server, tmp_path, monkeypatch):
    program("bwrap")
    server.script = [*ALL_TOOLS, ("KB_search", {"query": "fees"})]
    retrievals = ["alltools", "bm25_reranker", {"name": "bm25_reranker", "top_k": 2}]
    run = tausweep.run(
        domain="tau3-banking",
        task_ids="task_001",
        retrieval=retrievals,
        out=str(tmp_path / "run"),
        **MODELS,
    )
    labels = [setup.measured.retrieval["label"] for setup in run.record.setups]
    assert labels == ["alltools", "bm25_reranker", "bm25_reranker top_k=2"]
    report = " ".join(cli("report", run.path).stdout.split())
    assert all(f"retrieval {label}" in report for label in labels)

    server.requests.clear()
    monkeypatch.setattr(sandbox, "run", None)
    setups = {setup.id: setup for setup in run.record.setups}
    for row in run.read().to_pylist():
        domain = stored.domain_of(run, setups[row["setup"]])
        conversation = stored.replayed(domain, domain.task("task_001"), row)
        assert conversation.errors == sum(message["error"] for message in row["messages"]) > 0
        assert not stored.changed_observations(conversation, row)
    assert not server.requests


def test_the_histories_of_many_episodes_look_for_their_domain_once(server, tmp_path, monkeypatch):
    chosen = {"retrieval": "golden_retrieval", "out": str(tmp_path / "run")}
    server.script = []
    run = tausweep.run(domain="tau3-banking", task_ids="task_001,task_002", **chosen, **MODELS)
    monkeypatch.setattr(stored, "find_domain", finding := Mock(wraps=stored.find_domain))
    histories = Histories(run, run.record.setups[0])
    first, second = (histories.of(row)[0]["content"] for row in run.read().to_pylist())
    assert first != second
    assert finding.call_count == 1


def test_an_export_imports_with_its_configuration_and_results(server, tmp_path):
    server.script = [("KB_search", {"query": "fees"}), ("KB_search", {"query": 5})]
    chosen = {"retrieval": {"name": "bm25_reranker", "top_k": 4}, "out": str(tmp_path / "run")}
    run = tausweep.run(domain="tau3-banking", task_ids="task_001", **chosen, **MODELS)
    tausweep.export_run(run.path, tmp_path / "results.json")
    server.requests.clear()
    done = cli("import", tmp_path / "results.json", "--out", tmp_path / "imported")
    assert done.returncode == 0, done.stderr
    imported = tausweep.load_run(tmp_path / "imported")
    assert imported.record.setups[0].measured.retrieval["label"] == "bm25_reranker top_k=4"
    shown = [
        [(message["content"], message["error"]) for message in row["messages"]]
        for each in (run, imported)
        for row in each.read().to_pylist()
    ]
    assert shown[0] == shown[1] and not server.requests


def test_a_domain_without_documents_refuses_the_flag(tmp_path):
    with pytest.raises(tausweep.UsageError, match="no retrieval configuration for hotel"):
        tausweep.run(domain="hotel", agent="noop", retrieval="bm25", out=str(tmp_path / "run"))


SEARCHER = """
from tausweep import Message, ToolCall

async def agent(view):
    calls = [("KB_search", '{"query": "fees"}'), ("grep", '{"pattern": "fee"}')]
    if view.memory.setdefault("calls", calls):
        return Message.assistant(None, ToolCall(*view.memory["calls"].pop()))
    return "Sorry, no."
"""


def test_the_mock_embeds_and_reranks_for_workers(tmp_path):
    pytest.importorskip("ray")
    (tmp_path / "searcher.py").write_text(SEARCHER)
    (tmp_path / "sweep.toml").write_text(
        'retrievals = [{name = "qwen_embeddings_reranker_grep", embedder = "mock/e", '
        'reranker = "mock/r", reranker_min_score = 0}]'
    )
    with mock_provider("--domain", "tau3-banking") as mock:
        done = cli(
            *("run", "sweep.toml", "--domain", "tau3-banking", "--task-ids", "task_001,task_002"),
            *("--agent", "searcher.py:agent", "--user-model", "mock/u", "--max-steps", 8),
            *("--workers", 2, "--out", "run"),
            env={"MOCK_BASE_URL": mock.url},
            cwd=tmp_path,
        )
        assert done.returncode == 0, done.stderr
        rows = tausweep.load_run(tmp_path / "run").read().to_pylist()
        assert sum(row["requests"] for row in rows) == mock.stats()["served"]
    assert [[text.count("   Score: ") for text in results(row)[:2]] for row in rows] == [
        [10, 10]
    ] * 2
