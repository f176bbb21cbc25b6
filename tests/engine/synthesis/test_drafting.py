"""Drafting ends, keeps to its budget, goes on where it stopped, and overwrites nothing."""

import json
import os
import subprocess
import threading
from collections import Counter

import pytest
from typer.testing import CliRunner

from tausweep.cli.app import build
from tausweep.errors import UsageError
from tausweep.synthesis.drafting import DRAFTS_BEFORE_ANY_IS_KEPT
from tausweep.synthesis.folder import Folder
from tausweep.tasks.read import read_tasks
from tests.engine.synthesis import desk
from tests.engine.synthesis.desk import draft, renewal, writer_of
from tests.llama import llama_url  # noqa: F401
from tests.scripted import OVERFLOW, scripted
from tests.support import ROOT, TAUSWEEP, mock_provider, reference

EACH = 0.002
"""What a scripted reply costs."""


def lab(writer=desk.faithful, agent=desk.agent):
    return scripted(agent, desk.customer, writer=writer)


def invoke(*arguments):
    return CliRunner().invoke(build(), list(map(str, arguments)), catch_exceptions=False)


def test_a_budget_stops_it_and_a_larger_one_pays_only_for_the_rest(tmp_path):
    (tmp_path / "whole").mkdir()
    with lab() as server:
        whole = draft(server, tmp_path / "whole", 4)
        needed = len(server.requests)
    with lab() as server:
        stopped = draft(server, tmp_path, 4, budget="0.03")
        paid = len(server.requests)
        assert "The budget of $0.03 is used up" in stopped.causes[0]
        assert stopped.cost == pytest.approx(paid * EACH) and 0.01 < stopped.cost <= 0.03 + EACH
        assert not (tmp_path / "new.yaml").exists()
        assert len((stopped.folder / "kept.jsonl").read_text().splitlines()) == len(stopped.tasks)
        done = draft(server, tmp_path, 4, budget="5", seed=None)
    assert (done.tasks, done.causes, len(server.requests)) == (whole.tasks, [], needed)
    assert done.cost == pytest.approx(whole.cost)


def test_after_kill_9_no_reply_is_paid_for_again(tmp_path):
    answered, reached, lock = [], threading.Event(), threading.Lock()

    def counted(model):
        def answer(request):
            with lock:
                stall = len(answered) == 15 and not reached.is_set()
                if not stall:
                    answered.append(json.dumps(request))
            if stall:
                reached.set()
                return server.hang(request)
            return model(request)

        return answer

    (tmp_path / "desk.py").write_text("from tests.engine.synthesis.desk import domain\n")
    out, env = tmp_path / "new.jsonl", {"PYTHONPATH": str(ROOT)}
    models = counted(desk.agent), counted(desk.customer)
    with scripted(*models, writer=counted(desk.faithful)) as server:
        flags = (
            "--draft 3 --writes 1 --seed 1 --concurrency 1 --model lab/writer --solver lab/agent"
        )
        command = ["tasks", tmp_path / "desk.py", *flags.split(), "--user-model", "lab/user"]
        command += ["--out", out, "--sweep", desk.sweep_file(server, tmp_path)]
        with subprocess.Popen([*TAUSWEEP, *command], env=os.environ | env) as process:
            try:
                assert reached.wait(120)
            finally:
                process.kill()
        assert not out.exists()
        done = invoke(*command)
    assert done.exit_code == 0, done.stderr
    assert Counter(Counter(answered).values()) == {1: 18}
    assert "Kept 3 of 3 tasks" in done.stdout and "cost $0.0360" in done.stdout
    assert len(read_tasks(out, desk.domain())) == 3


def test_a_larger_order_adds_to_the_tasks_and_the_file_is_never_overwritten(tmp_path):
    out = tmp_path / "new.yaml"
    with lab() as server:
        first = draft(server, tmp_path, 2)
        out.write_text("mine")
        with pytest.raises(UsageError, match=r"File exists.*move it away"):
            draft(server, tmp_path, 3)
        assert out.read_text() == "mine"
        out.unlink()
        assert draft(server, tmp_path, 3).tasks[:2] == first.tasks
    assert len(server.requests) == 18


def test_a_file_that_appears_meanwhile_is_left_alone_and_nothing_is_lost(tmp_path):
    def writer(request):
        (tmp_path / "new.yaml").write_text("mine")
        return desk.faithful(request)

    with lab(writer) as server, pytest.raises(UsageError, match="File exists"):
        draft(server, tmp_path)
    assert (tmp_path / "new.yaml").read_text() == "mine"
    assert len(read_tasks(tmp_path / "new.yaml.drafts/kept.jsonl", desk.domain())) == 1


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"seed": 2}, "with --seed 1"),
        ({"writes": None}, "with --writes 1"),
        ({"model": "lab/other"}, "with --model lab/writer"),
        ({"of": desk.domain(policy="Never renew.")}, "before the domain's policy changed"),
    ],
)
def test_drafts_of_different_orders_are_not_mixed(tmp_path, change, said):
    with lab() as server:
        draft(server, tmp_path)
        (tmp_path / "new.yaml").unlink()
        with pytest.raises(UsageError, match=said):
            draft(server, tmp_path, **change)


@pytest.mark.parametrize(
    ("typo", "said"),
    [
        ({"model": "lab/typo"}, "writer's model (--model)"),
        ({"solver": "lab/typo"}, "solver's model (--solver)"),
        ({"solver": "lab/typo", "user_model": None}, "solver's model (--solver)"),
        ({"user_model": "lab/typo"}, "customer's model (--user-model)"),
    ],
)
def test_a_misspelt_model_is_named_and_replaced_without_paying_again(tmp_path, typo, said):
    unknown = 404, {"error": {"code": "model_not_found", "message": "The model does not exist"}}
    with lab() as server:
        server.models["typo"] = lambda request: unknown
        assert said in draft(server, tmp_path, **typo).causes[0]
        assert len(draft(server, tmp_path).tasks) == 1
    assert len(server.sent("writer")) == 2


def test_a_providers_failure_is_no_verdict_on_a_draft(tmp_path):
    failures = iter([(500, {"error": {"message": "Oops."}})])
    with lab(agent=lambda request: next(failures, None) or desk.agent(request)) as server:
        stopped = draft(server, tmp_path, max_drafts=1)
        assert stopped.outcomes == [] and "The provider failed on 1" in stopped.causes[0]
        assert len(draft(server, tmp_path, max_drafts=1).tasks) == 1
    assert len(server.sent("writer")) == 2


def test_a_context_that_holds_no_brief_stops_it_at_once(tmp_path):
    with lab(lambda request: OVERFLOW) as server:
        assert "serve it with a larger context" in draft(server, tmp_path).causes[0]
    assert len(server.requests) == 1


def test_a_useless_writer_is_given_up_on_early_and_a_poor_one_at_the_limit(tmp_path):
    with lab(lambda request: "") as server:
        drafted = draft(server, tmp_path, 1000)
    assert len(server.requests) == DRAFTS_BEFORE_ANY_IS_KEPT
    assert drafted.causes == [] and not (tmp_path / "new.yaml").exists()
    with lab(lambda request: json.dumps(renewal(2))) as server:
        drafted = draft(server, tmp_path, 3, out=tmp_path / "few.json")
    assert (len(drafted.outcomes), drafted.causes) == (15, [])
    assert len(read_tasks(tmp_path / "few.json", desk.domain())) == 1


def test_a_second_process_and_a_users_own_folder_are_refused(tmp_path):
    (tmp_path / "mine.json.drafts").mkdir()
    (tmp_path / "mine.json.drafts/kept.jsonl").write_text("mine")
    with lab(writer_of()) as server:
        with Folder(tmp_path / "new.yaml").opened(), pytest.raises(UsageError, match="Another"):
            draft(server, tmp_path)
        with pytest.raises(UsageError, match="holds other files"):
            draft(server, tmp_path, out=tmp_path / "mine.json")


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        ("hotel --draft 3 --out x.yaml", "give --model"),
        ("hotel --draft 3 --model mock/a", "give --out"),
        ("hotel --model mock/a", "add --draft N"),
        ("hotel --draft 3 --generate 3", "without --generate"),
        ("hotel --draft 0 --model mock/a --out x.yaml", "give 1 to 10,000"),
        ("hotel --draft 3 --model mock/a --out x.txt", "not named as a task file"),
        ("hotel --draft 3 --model mock/a --out .", "not named as a task file"),
        ("hotel --draft 3 --model gpt --out x.yaml", "provider/name"),
        ("hotel --draft 3 --model mock/a --solver= --out x.yaml", "--solver is empty"),
        ("hotel --draft 3 --model mock/a --out x.yaml --writes 9", "give 0 to 8"),
        ("hotel --draft 3 --model mock/a --out x.yaml --max-drafts 2", "cannot give 3 tasks"),
        ("hotel --draft 3 --model mock/a --out x.yaml --budget 5", "price of mock/a is unknown"),
        ("hotel --draft 3 --model mock/a --out x.yaml --concurrency 1,2", "one number"),
        ("tau3-banking --draft 3 --model mock/a --out x.yaml", "rules are in documents"),
    ],
)
def test_bad_input_is_refused_and_leaves_nothing(tmp_path, monkeypatch, flags, said):
    if "banking" in flags:
        reference("tau3")
    monkeypatch.chdir(tmp_path)
    with pytest.raises(UsageError, match=said):
        invoke("tasks", *flags.split())
    assert list(tmp_path.iterdir()) == []


def test_the_guides_commands_draft_check_and_run_against_the_mock(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    guide = (ROOT / "docs/guides/drafting.md").read_text("utf-8")
    (command,) = (line for line in guide.splitlines() if line.startswith("tausweep tasks hotel"))
    with mock_provider("--domain", "hotel") as server:
        monkeypatch.setenv("MOCK_BASE_URL", server.url)
        drafted = invoke(*command.split()[1:])
    said = " ".join(drafted.stdout.split())
    assert drafted.exit_code == 0 and said.startswith("Kept 5 of 5 tasks, in trial.yaml")
    assert "favours tasks that the solver" in said and "Simulated models" in said
    assert invoke("check", "hotel", "--tasks", "trial.yaml").exit_code == 0
    run = invoke("run", "--domain", "hotel", "--tasks", "trial.yaml", "--agent", "reference")
    assert run.exit_code == 0 and "Model-written tasks: 5 of 5" in run.stdout


def test_it_ends_cleanly_against_a_real_server(tmp_path, monkeypatch, llama_url):  # noqa: F811
    (tmp_path / "desk.py").write_text(
        "from tests.engine.synthesis import desk\ndomain = desk.domain(tasks=[])\n"
    )
    flags = "--draft 1 --max-drafts 1 --max-tokens 4 --model llama.cpp/tiny --out new.yaml"
    monkeypatch.setenv("LLAMACPP_BASE_URL", llama_url)
    monkeypatch.chdir(tmp_path)
    done = invoke("tasks", "desk.py", *flags.split())
    assert done.exit_code == 1, done.stderr
    assert done.stdout.startswith("Kept 0 of 1 task, and wrote no task file")
    logged = json.loads((tmp_path / "new.yaml.drafts/drafts.jsonl").read_text())
    assert logged["dropped_by"] == "unusable"
