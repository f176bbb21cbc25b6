import json
import signal
import threading

import pytest

import tausweep
from tausweep import UsageError
from tausweep.rescore.grade import Rescore
from tausweep.rescore.verify import verify
from tests.engine.rescore.judged import CALL_COST, domain_file, edit_episodes, stopped, verdicts
from tests.scripted import in_order, scripted
from tests.support import cli, reference

REFUTES = verdicts(False)


@pytest.fixture
def server():
    with scripted(judge=verdicts(True), stern=REFUTES) as server:
        yield server


@pytest.fixture
def run(server, tmp_path):
    run = server.run(tmp_path / "run", domain_file(tmp_path / "d"), judge="lab/judge", trials=2)
    server.requests.clear()
    return run


def rescore(run, *, tasks=None, judge=None, domain=None, out=None, **limits):
    job = Rescore(run, tasks=tasks, judge=judge, domain=domain, out=out, limits=limits)
    result = job.run()
    return result, tausweep.load_run(result.run)


def by_cell(run):
    return {(row["task_id"], row["trial"]): row for row in run.episodes.to_pylist()}


def task_file(folder, *changes):
    """Task n of the domain, with the nth changes."""
    renew = {"name": "renew", "arguments": {"loan_id": "L1", "weeks": 2}}
    usual = {"actions": [renew], "outputs": ["5"], "judged": ["It was polite."]}
    tasks = [
        {"id": str(n), "instruction": f"Renew L1 (task {n}).", **usual, **change}
        for n, change in enumerate(changes)
    ]
    (folder / "new.json").write_text(json.dumps(tasks))
    return folder / "new.json"


def test_another_judge(server, run):
    result, new = rescore(run, judge="lab/stern")
    assert (result.complete, result.now_fail, result.judge_requests) == (True, 8, 8)
    assert result.judge_cost == pytest.approx(8 * CALL_COST)
    assert {request["model"] for request in server.requests} == {"stern"}
    (setup,) = new.record.setups
    assert (new.record.origin, setup.measured.judge.model) == ("rescore", "lab/stern")
    for cell, old in by_cell(run).items():
        row = by_cell(new)[cell]
        assert (row["reward"], row["setup"]) == (0, setup.id)
        assert (row["messages"], row["calls"][:-1]) == (old["messages"], old["calls"])
        assert (row["started"], row["requests"]) == (old["started"], old["requests"] + 1)
        assert row["cost"] == pytest.approx(old["cost"] + CALL_COST)
    assert verify(new).differences == []
    again, _ = rescore(run, judge="lab/stern")
    assert (again.run, again.now_fail, len(server.requests)) == (result.run, 8, 8)
    assert again.judge_cost == pytest.approx(8 * CALL_COST)
    assert not list(new.path.glob("journal/*"))


def test_it_measures_what_a_fresh_run_would(server, run, tmp_path):
    file = task_file(tmp_path, {}, {"outputs": ["6"]})
    _, new = rescore(run, tasks=file, judge="lab/stern")
    domain = str(tmp_path / "d" / "domain.py")
    fresh = server.run(tmp_path / "fresh", domain, judge="lab/stern", trials=2, tasks=file)
    assert new.record.setups[0].id == fresh.record.setups[0].id
    graded = ["episode_id", "reward", "checks", "components", "diff", "flags", "split"]
    assert new.read(graded).sort_by("episode_id") == fresh.read(graded).sort_by("episode_id")


def test_other_tasks_reuse_the_verdicts_that_still_stand(server, run, tmp_path):
    late = [{"name": "renew", "arguments": {"loan_id": "L2", "weeks": 1}}]
    file = task_file(tmp_path, {"outputs": ["6"]}, {"instruction": "Other."}, {"setup": late})
    done = cli("rescore", run.path, "--tasks", file, "--out", tmp_path / "new", "--json")
    shown = json.loads(done.stdout)
    assert (done.returncode, shown["episodes"], shown["now_fail"]) == (0, 2, 2)
    assert shown["tasks"] == {
        "criteria_changed": ["0"],
        "instruction_changed": ["1"],
        "initial_state_changed": ["2"],
        "not_in_file": ["3"],
    }
    assert server.requests == []
    report = json.loads(cli("report", tmp_path / "new", "--json").stdout)
    assert (report["complete"], report["groups"][0]["pass_hat"]["1"]) == (True, 0)


def test_only_a_new_statement_is_put_to_the_runs_judge(server, run, tmp_path):
    result, new = rescore(run, tasks=task_file(tmp_path, {}, {"judged": ["It was brief."]}))
    assert (result.tasks.criteria_changed, len(server.sent("judge"))) == (["1"], 2)
    assert by_cell(new)["1", 0]["checks"][-1]["name"] == "It was brief."
    assert by_cell(new)["0", 0]["checks"] == by_cell(run)["0", 0]["checks"]


def test_no_judge_leaves_the_statements_out(run):
    _, stern = rescore(run, judge="lab/stern")
    result, new = rescore(stern, judge="None")
    assert (result.now_pass, new.record.setups[0].measured.judge) == (8, None)


def test_a_judge_that_fails_leaves_the_rest_for_next_time(server, run):
    script = in_order([REFUTES] * 3 + [lambda _: '{"results": []}'] * 3 + [lambda _: (402, {})])
    server.models["stern"] = lambda request: script(request)(request)
    arguments = ("rescore", run.path, "--judge", "lab/stern", "--concurrency", 1, "--json")
    done = cli(*arguments)
    assert (done.returncode, json.loads(done.stdout)["episodes"]) == (3, 3)
    assert "same command" in done.stderr
    server.models["stern"] = REFUTES
    result, new = rescore(run, judge="lab/stern")
    assert (result.complete, result.judge_requests, len(new.errors())) == (True, 5, 1)
    assert result.judge_cost == pytest.approx(11 * CALL_COST)
    assert sum(new.episodes["cost"].to_pylist()) == pytest.approx(
        sum(run.episodes["cost"].to_pylist()) + 11 * CALL_COST
    )
    assert new.episodes["flags"].to_pylist().count(["judge_retried"]) == 1


@pytest.mark.parametrize(
    ("by", "status", "lost"), [(signal.SIGINT, 130, 0), (signal.SIGKILL, -signal.SIGKILL, 1)]
)
def test_a_stopped_one_goes_on(server, run, by, status, lost):
    release = threading.Event()

    def fourth_is_slow(request):
        if len(server.requests) == 4:
            release.wait(30)
        return REFUTES(request)

    server.models["stern"] = fourth_is_slow
    arguments = ("rescore", run.path, "--judge", "lab/stern", "--concurrency", 1)
    process = stopped(arguments, lambda: len(server.requests) == 4, by)
    threading.Timer(0.3, release.set).start()
    assert process.wait(60) == status
    result, new = rescore(run, judge="lab/stern")
    assert (result.complete, new.episodes.num_rows, len(server.requests)) == (True, 8, 8 + lost)


def test_the_budget_holds_across_tries(server, run):
    for _ in range(2):
        result, _ = rescore(run, judge="lab/stern", budget="0.009")
        assert "budget" in result.causes[0]
        assert 0 < len(server.requests) * CALL_COST <= 0.009
    assert rescore(run, judge="lab/stern", budget="1")[0].complete
    assert len(server.requests) == 8


def test_a_conversation_that_differs_is_not_graded(run):
    def edit(row):
        if row["task_id"] == "0":
            row["messages"][2]["content"] = "Something else."

    edit_episodes(run, edit)
    result, _ = rescore(run, judge="none")
    assert (result.complete, result.episodes) == (False, 6)
    assert "2 conversations no longer play" in result.causes[0]


def test_mistakes_are_refused_before_anything_is_spent(server, run, tmp_path):
    other = rescore(run, judge="none")[1].path
    before = set(tmp_path.iterdir()) | {tmp_path / "new.json"}
    for options, message in [
        ({"tasks": task_file(tmp_path, {"instruction": "Other."})}, "no conversation applies"),
        ({"tasks": tmp_path / "absent.json"}, "cannot be read"),
        ({"judge": "stern"}, "provider/name"),
        ({"judge": "lab/stern", "out": run.path}, "already holds another run"),
        ({"judge": "lab/stern", "out": other}, "already holds another run"),
        ({"judge": "lab/stern", "rpm": "-1"}, "--rpm"),
        ({"judge": "lab/stern", "domain": "hotel"}, "Unknown domain"),
        ({"judge": "vllm/unpriced", "budget": "5"}, "--budget cannot be enforced"),
    ]:
        with pytest.raises(UsageError, match=message):
            rescore(run, **options)
    assert (server.requests, set(tmp_path.iterdir())) == ([], before)


def test_a_published_task_file_on_a_run_of_two_domains(tmp_path):
    tasks = json.loads(reference("tau1/airline/tasks-test.json").read_text())
    tasks[0]["outputs"] = ["unsaid"]
    (tmp_path / "fixed.json").write_text(json.dumps(tasks))
    options = {"domain": ["airline", "retail"], "agent": "reference", "task_ids": "0,1"}
    run = tausweep.run(out=tmp_path / "run", **options)
    with pytest.raises(UsageError, match="say with --domain"):
        rescore(run, tasks=tmp_path / "fixed.json")
    with pytest.raises(UsageError, match="would change nothing"):
        rescore(run, judge="vllm/any")
    result, new = rescore(run, tasks=tmp_path / "fixed.json", domain="airline")
    assert result.tasks.criteria_changed == ["0"]
    assert {cell[0]: row["reward"] for cell, row in by_cell(new).items()} == {"0": 0, "1": 1}
