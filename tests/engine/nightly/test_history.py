"""The history's rules, with an agent whose skill is set by a file beside it."""

import json
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Barrier

import pytest
from typer.testing import CliRunner

import tausweep
from tausweep.cli.app import build
from tausweep.errors import UsageError
from tausweep.store import history as histories
from tausweep.store.history import History, Night
from tests.engine.store.test_mirror import s3, s3_server  # noqa: F401

DOMAIN = """\
from tausweep import Domain, Task
tasks = [Task(str(n), f"Task {n}", [], ["yes"]) for n in range(30)]
domain = Domain(name="quiz", policy="Answer.", tools=[], data={}, tasks=tasks)
"""
PLAYERS = """\
import os
from tausweep import Message

async def agent(view):
    task = int(view.messages[-1].text.split()[-1])
    if str(task) == os.environ.get("CRASHES"):
        raise RuntimeError("down")
    return Message.assistant("yes" if task < int(os.environ["KNOWS"]) else "no")

async def customer(view):
    said = any("Task" in each.text for each in view.messages if each.role == "assistant")
    return Message.assistant("###STOP###" if said else view.instruction)
"""
SWEEP = """\
domains = ["./quiz.py"]
trials = 4
[[customers]]
strategy = "players.py:customer"
[[agents]]
strategy = "players.py:agent"
"""


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    for name, text in {"quiz.py": DOMAIN, "players.py": PLAYERS, "sweep.toml": SWEEP}.items():
        (tmp_path / name).write_text(text)
    monkeypatch.chdir(tmp_path)
    for name in ("XDG_CACHE_HOME", "XDG_STATE_HOME", "HOME"):
        monkeypatch.setenv(name, str(tmp_path / "home"))
    # The page has tests of its own, and takes longer than these runs.
    monkeypatch.setattr("tausweep.nightly.job.write_trend", lambda history: None)


def invoke(*arguments, **env):
    env = {name: str(value) for name, value in env.items()}
    return CliRunner().invoke(build(), list(map(str, arguments)), env=env, catch_exceptions=False)


def night(knows, *options, history="nights", **env):
    done = invoke(
        "nightly", "sweep.toml", "--history", history, "--json", *options, KNOWS=knows, **env
    )
    return json.loads(done.stdout) | {"status": done.exit_code, "stderr": done.stderr}


def baseline(morning):
    return [Path(run).name for run in morning["comparison"]["pairs"][0]["baseline"]["runs"]]


def test_a_failed_night_stays_out_until_accepted_and_the_baseline_then_starts_from_it():
    good, bad, again = night(30), night(20), night(20)
    assert [each["status"] for each in (good, bad, again)] == [0, 1, 1]
    assert baseline(again) == [good["night"]]
    with pytest.raises(UsageError, match="nothing to accept"):
        invoke("nightly", "--history", "nights", "--accept", good["night"])
    assert again["night"] in invoke("nightly", "--history", "nights", "--accept", "last").stdout
    after = night(20)
    assert (after["status"], baseline(after)) == (0, [again["night"]])


def test_the_baseline_rolls_and_a_reference_catches_what_it_follows():
    options = "--trials", 1
    nights = [night(30 - day // 2, *options) for day in range(9)]
    assert [each["status"] for each in nights] == [0] * 9
    assert baseline(nights[-1]) == [each["night"] for each in nights[1:8]]
    pinned = night(25, *options, "--reference", nights[0]["night"])
    failed = {pair["pinned"]: pair["failed"] for pair in pinned["comparison"]["pairs"]}
    assert (pinned["status"], failed) == (1, {False: [], True: ["pass^1"]})


def test_an_edit_to_the_agent_is_gated_and_other_tasks_start_a_new_line():
    night(30)
    Path("players.py").write_text(f"{PLAYERS}# edited\n")
    edited = night(20)
    assert edited["status"] == 1
    assert "players.py changed" in edited["comparison"]["pairs"][0]["caveats"][0]
    fewer = night(0, "--num-tasks", 10)
    assert (fewer["status"], [*fewer["new_lines"].values()]) == (0, ["other tasks are chosen"])


def test_a_night_with_a_gap_never_stops_early_and_is_resumed_unless_its_settings_changed():
    night(30)
    gap = night(30, "--detect", 0.2, CRASHES=7)
    assert (gap["status"], gap["outcome"], gap["episodes"]) == (3, "incomplete", 116)
    resumed = night(30, "--detect", 0.2)
    assert (resumed["status"], resumed["night"], resumed["episodes"]) == (0, gap["night"], 120)
    gap = night(30, CRASHES=7)
    other = night(30, "--max-steps", 9)
    assert f"{gap['night']} is left unfinished" in other["stderr"]
    assert [each.outcome for each in History("nights").nights[-2:]] == ["incomplete", "passed"]


def test_an_old_night_that_cannot_be_finished_makes_way():
    stuck = night(30, CRASHES=7)
    record = Path(stuck["run"], "run.json")
    old = json.loads(record.read_text()) | {"created": "2020-01-01T00:00:00+00:00"}
    record.write_text(json.dumps(old))
    assert [night(30, CRASHES=7)["night"] == stuck["night"] for _ in "ab"] == [True, False]


@pytest.mark.parametrize("history", ["runs/baseline", "runs", "elsewhere"])
def test_a_scripts_baseline_is_adopted(history):
    for out, knows in (("runs/baseline/night-1", 30), ("runs/night-2", 0)):
        invoke("run", "sweep.toml", "--out", out, KNOWS=knows)
    first = night(20, history=history)
    assert (first["status"], baseline(first)) == (1, ["night-1"])
    assert "adopts the runs in runs/baseline" in first["stderr"]


def test_a_night_that_is_removed_is_passed_over():
    first, second = night(30), night(30)
    shutil.rmtree(second["run"])
    assert baseline(night(30)) == [first["night"]]


def test_another_machine_goes_on_with_a_history_in_a_store(s3, tmp_path):  # noqa: F811
    night(30, history=s3)
    gap = night(20, history=s3, CRASHES=7)
    shutil.rmtree(tmp_path / "home")
    resumed = night(20, history=s3)
    assert (resumed["status"], resumed["night"]) == (1, gap["night"])
    assert tausweep.load_run(resumed["run"]).episodes.num_rows == 120
    assert list(History(s3).workspace.glob("night-*")) == []


def machines(url, folder, count):
    found = [History(url) for _ in range(count)]
    for at, history in enumerate(found):
        history.workspace = folder / str(at)
    return found


def test_jobs_that_start_together_never_both_hold_a_store(s3, tmp_path):  # noqa: F811
    start, tried = Barrier(4), Barrier(4)

    def job(history):
        start.wait()
        try:
            with history.locked():
                tried.wait()
        except UsageError as error:
            tried.wait()
            return str(error)[:11]

    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(job, machines(s3, tmp_path, 4)))
    assert found.count("Another job") >= 3
    with History(s3).locked():
        pass


def test_a_killed_jobs_lease_runs_out(s3, tmp_path, monkeypatch):  # noqa: F811
    [history] = machines(s3, tmp_path, 1)
    history.write("leases/killed", b"")
    with pytest.raises(UsageError, match="if it was killed"), history.locked():
        pass
    monkeypatch.setattr(histories, "_LEASE_SECONDS", 0.9)
    time.sleep(1)
    with history.locked():
        history.nights.append(Night(name="night-1"))
        history.save()
    assert History(s3).nights == [Night(name="night-1")]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--detect", 10], "such as 0.10"),
        (["--detect", 0.02, "--margin", 0.05], "between the margin"),
        (["--max-cost-rise", 25], "such as 0.25"),
        (["--max-cost-rise", 0.5, "--model", "mock/unpriced"], "price of mock/unpriced"),
        (["--reference", "nowhere"], "not a run"),
        (["--out", "here"], "leave out --out"),
        (["--accept", "last"], "no finished night"),
    ],
)
def test_bad_input_is_refused_before_a_night_begins(options, cause):
    with pytest.raises(UsageError, match=cause):
        night(30, *options)
    assert History("nights").nights == []


@pytest.mark.parametrize(
    "text", ["", '{"format": 2, "nights": []}', '{"nights": [{"name": "../x"}]}']
)
def test_an_unreadable_index_is_never_written_over(text):
    Path("history.json").write_text(text)
    with pytest.raises(UsageError, match=r"history\.json cannot be read"):
        night(30, history=".")
    assert Path("history.json").read_text() == text
