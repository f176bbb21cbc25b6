import json
import signal
import threading

import pyarrow.parquet as pq
import pytest

import tausweep
from tausweep.replay.stored import scored_groups
from tausweep.triage.judge import AUTHORS, read_choice
from tausweep.triage.labels import FaultJudge
from tests.engine.rescore.judged import CALL_COST, edit_episodes, numbered, stopped
from tests.scripted import KEY, SOLVES, library, scripted
from tests.support import cli, reference_json


def blames(letter):
    def answer(request):
        classifying = "classification" in request["messages"][0]["content"]
        return json.dumps({"classification": letter}) if classifying else "Because."

    return answer


@pytest.fixture
def server():
    with scripted(agent=numbered("Done."), wise=blames("B"), other=blames("A")) as server:
        yield server


@pytest.fixture
def run(server, tmp_path):
    run = server.run(tmp_path / "run", library(3))
    server.requests.clear()
    return run


def label(run, judge="lab/wise", **limits):
    return FaultJudge(scored_groups(run), judge, limits).label()


def stored(run):
    return pq.read_table(run.path / "triage" / "faults.parquet").to_pylist()


def test_the_requests_are_upstreams(tmp_path):
    expected = reference_json("tau1/fault_requests.json.gz")
    results = [entry | {"trial": at} for at, entry in enumerate(expected["results"])]
    (tmp_path / "results.json").write_text(json.dumps(results))
    cli("import", tmp_path / "results.json", "--domain", "airline", "--out", tmp_path / "run")

    def key(request):
        return json.dumps(request, sort_keys=True)

    replies = {key(each["request"]): each["reply"]["content"] for each in expected["exchanges"]}
    model = expected["exchanges"][0]["request"]["model"]
    with scripted(**{model: lambda request: replies.get(key(request), (401, {}))}) as server:
        env = {"OPENAI_BASE_URL": server.url, "OPENAI_API_KEY": KEY}
        done = cli("triage", tmp_path / "run", "--judge", f"openai/{model}", env=env)
    assert sorted(map(key, server.requests)) == sorted(replies)
    assert (done.returncode, "At fault (model-labelled)" in done.stdout) == (0, True)
    rows = sorted(stored(tausweep.load_run(tmp_path / "run")), key=lambda row: row["trial"])
    assert expected["output"] == {
        "fault_assignment_analysis": [
            {
                "task_id": int(r["task_id"]),
                "author": r["author"],
                "description": r["author_description"],
            }
            for r in rows
        ],
        "fault_type_analysis": [
            {
                "task_id": int(r["task_id"]),
                "fault_type": r["fault_type"],
                "description": r["fault_description"],
            }
            for r in rows
            if r["fault_type"]
        ],
    }


def test_labels_are_billed_stored_and_reported(server, run):
    shown = json.loads(cli("triage", run.path, "--judge", "lab/wise", "--json").stdout)
    assert shown["groups"][0]["model_labelled"] == {
        "authors": {"agent": 3},
        "types": {"used_wrong_tool_argument": 3},
    }
    assert shown["judge"]["cost"] == pytest.approx(12 * CALL_COST)
    rows = stored(run)
    assert [(row["judge"], len(row["calls"])) for row in rows] == [("lab/wise", 4)] * 3
    assert [row["cost"] for row in rows] == pytest.approx([4 * CALL_COST] * 3)
    assert 'Agent calls renew: {"loan_id"' in server.requests[0]["messages"][1]["content"]
    assert "Model-labelled by lab/wise" in cli("report", run.path).stdout


def test_no_judge_is_asked_anything_twice(server, run):
    label(run)
    first = stored(run)
    label(run, "lab/other")
    assert {(row["author"], row["fault_type"]) for row in stored(run)} == {("user", None)}
    again = label(run)
    assert (again.requests, again.cost) == (0, pytest.approx(12 * CALL_COST))
    assert (stored(run), len(server.requests)) == (first, 12 + 6)
    server.models["refused"] = lambda request: (401, {})
    assert label(run, "lab/refused").unlabelled == 3
    assert stored(run) == first


def test_identical_episodes_share_one_answer(server, tmp_path):
    server.models["agent"] = lambda request: "No."
    run = server.run(tmp_path / "run", trials=3)
    assert label(run).requests == 4
    assert [row["cost"] for row in stored(run)] == pytest.approx([4 * CALL_COST, 0, 0])


def test_nothing_failed(tmp_path):
    with scripted(agent=SOLVES) as server:
        run = server.run(tmp_path / "run")
        done = cli("triage", run.path, "--judge", "lab/wise")
    assert (done.returncode, stored(run)) == (0, [])
    assert "0 of 1 episode failed" in done.stdout


def test_an_episode_with_no_messages(server, run):
    edit_episodes(run, lambda row: row.update(messages=[]))
    assert cli("triage", run.path, "--judge", "lab/wise").returncode == 0
    assert len(stored(run)) == 3


def test_a_bad_classification_costs_only_its_own_episode(server, run):
    def picky(request):
        return blames("Z" if "task 1" in request["messages"][1]["content"] else "B")(request)

    server.models["wise"] = picky
    done = cli("triage", run.path, "--judge", "lab/wise")
    assert (done.returncode, [row["task_id"] for row in stored(run)]) == (3, ["0", "2"])
    assert "library task 1, trial 0" in done.stderr
    server.models["wise"] = blames("B")
    assert label(run).requests == 4
    assert [len(row["calls"]) for row in stored(run)] == [4, 7, 4]


def test_a_useless_judge_is_given_up(server, tmp_path):
    run = server.run(tmp_path / "run", library(30))
    server.models["wise"] = lambda request: "Hm."
    labelled = label(run, concurrency="1")
    assert (labelled.requests, labelled.unlabelled) == (30, 30)
    assert "No episode could be judged" in labelled.causes[0]


def test_a_killed_one_goes_on_from_its_last_reply(server, run):
    release = threading.Event()

    def seventh_is_slow(request):
        if len(server.requests) == 7:
            release.wait(30)
        return blames("B")(request)

    server.models["wise"] = seventh_is_slow
    arguments = ("triage", run.path, "--judge", "lab/wise", "--concurrency", 1)
    stopped(arguments, lambda: len(server.requests) == 7, signal.SIGKILL).wait(60)
    release.set()
    labelled = label(run)
    assert (labelled.requests, labelled.cost) == (6, pytest.approx(12 * CALL_COST))


def test_the_budget(server, run):
    labelled = label(run, budget="0.012")
    assert "budget" in labelled.causes[0]
    assert 0 < labelled.cost <= 0.012
    assert (label(run).unlabelled, len(server.requests)) == (0, 12)


def test_anthropic_gets_one_message_and_no_response_format(server, run, monkeypatch):
    reply = {"type": "message", "content": [{"type": "text", "text": '{"classification": "C"}'}]}
    server.models["claude"] = lambda request: (200, reply | {"stop_reason": "end_turn"})
    monkeypatch.setenv("ANTHROPIC_BASE_URL", server.url)
    monkeypatch.setenv("ANTHROPIC_API_KEY", KEY)
    assert label(run, "anthropic/claude").cost is None
    assert {(row["author"], row["cost"]) for row in stored(run)} == {("environment", None)}
    for request in server.requests:
        assert (len(request["messages"]), {"system", "response_format"} & set(request)) == (
            1,
            set(),
        )


@pytest.mark.parametrize(
    "text",
    [
        '{"classification": "B"}',
        '```json\n{\n  " classification ": "B. The agent"\n}\n```',
        'Given {"order": 1}, I say:\n{"classification": "B"}\nThat is all.',
    ],
)
def test_a_choice_is_read_wherever_it_stands(text):
    assert read_choice(text, AUTHORS) == "agent"


@pytest.mark.parametrize(
    "choice", ['"D"', '"b"', '""', "null", '["A"]', '"Agent"', "[" * 100_000], ids=lambda c: c[:9]
)
def test_what_is_no_choice(choice):
    with pytest.raises(ValueError, match="none of the choices"):
        read_choice(f'{{"classification": {choice}}}', AUTHORS)
