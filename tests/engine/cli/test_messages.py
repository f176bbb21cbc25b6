"""What the commands print cannot be misread, and a command that they suggest works."""

import re
import shlex

import pytest
from typer.testing import CliRunner

import tausweep
from tausweep.cli.app import build
from tausweep.errors import UsageError
from tests.engine.analysis.stored import group, write_run
from tests.support import ROOT, cli, mock_provider

HOTEL = ("--domain", "hotel", "--model", "mock/reference", "--num-tasks", 6)


def flowing(text):
    return " ".join(text.split())


def printed(*arguments):
    done = CliRunner().invoke(build(), list(map(str, arguments)), catch_exceptions=False)
    return flowing(done.output)


def test_the_command_printed_after_a_budget_stop_finishes_the_run(tmp_path):
    guide = (ROOT / "docs/reference/mock.md").read_text("utf-8")
    (tmp_path / "p.toml").write_text(re.search(r"```toml\n(.*?)```", guide, re.DOTALL)[1])
    with mock_provider("--domain", "hotel") as server:
        where = {"env": {"MOCK_BASE_URL": server.url}, "cwd": tmp_path}
        # This budget ends within the first episode.
        first = cli("run", "p.toml", *HOTEL, "--budget", 0.05, "--out", "c", **where)
        assert (first.returncode, first.stderr.count("used up")) == (3, 1)
        paid = re.search(r"episodes have cost \$([\d.]+)", printed("report", tmp_path / "c"))[1]
        assert float(paid) == pytest.approx(0.05, abs=0.01)
        second = cli(*shlex.split(re.search(r"To go on: tausweep (.*)", first.stderr)[1]), **where)
        said = flowing(second.stdout + second.stderr)
        assert [said.count(each) for each in ("used up", "1 of 6", "resume")] == [1, 1, 1]
        assert "pass^k so far" in said and "for the scored episodes" in said
        command = re.search(r"To finish it: tausweep (.*)", second.stdout)[1]
        assert cli(*shlex.split(command), **where).returncode == 0


@pytest.mark.parametrize(
    ("outcomes", "cause", "remedy"),
    [
        ("1.", "It is unknown: resume with --budget none.", r"finish it: .* --budget none "),
        ("..", "It is used up: resume with a larger --budget.", r"go on: .* --budget [\d.]+ "),
        ("1.", "The run reached its --deadline of 0:01:00.", r"finish it: \S+ resume \S+ No "),
    ],
)
def test_the_remedy_has_the_flag_that_the_stop_needs(tmp_path, outcomes, cause, remedy):
    text = printed("report", write_run(tmp_path, group(outcomes), launch={"stopped": [cause]}))
    assert re.search(remedy, text) and "resume with" not in text


def test_retries_are_counted_in_the_progress_and_the_summary(tmp_path):
    with mock_provider("--domain", "hotel", "--faults", 0.1) as server:
        done = cli("run", *HOTEL, "--out", tmp_path / "run", env={"MOCK_BASE_URL": server.url})
    attempts = tausweep.load_run(tmp_path / "run").calls["attempts"].to_pylist()
    retries = sum(attempts) - len(attempts)
    assert retries > 1
    assert f"{retries} retries took" in done.stdout
    assert f" {retries} retries" in done.stderr.partition("6/6 done")[2]
    assert "it has no price. To give one, add this under [endpoints.mock.prices]" in done.stderr


def test_one_trial_calls_no_task_steady_or_flaky(tmp_path):
    text = printed("report", write_run(tmp_path, group("1. 0. ..")))
    assert "Passed: 1 task (0) Failed: 1 task (1)" in text
    assert "Always" not in text and "Flaky" not in text


def test_a_comparison_does_not_deny_that_tasks_got_worse(tmp_path):
    before = write_run(tmp_path / "a", group("11 " * 20))
    text = printed("compare", before, write_run(tmp_path / "b", group("10 " * 20), day=2))
    assert "regressed" in text and "No single task's drop or rise is significant" in text
    assert ": none" not in text and "were launched" not in text


def test_a_changed_model_is_one_row_and_a_changed_customer_has_a_remedy(tmp_path):
    def run(name, outcomes):
        role = {"model": f"x/{name}", "api": "chat", "sent": {"model": name}}
        roles = {"agent": role | {"strategy": "tool-calling"}, "user": role | {"strategy": "llm"}}
        reported = {"reported_models": {"agent": [name], "user": [name]}}
        return write_run(tmp_path / name, group(outcomes, model=name, setup=reported, **roles))

    runs = run("a", "11 10 11"), run("b", "11 10 ..")
    text = printed("compare", *runs)
    assert text.endswith(
        "Differs Baseline Candidate agent's model x/a x/b customer's model x/a x/b"
    )
    assert "the same --user-model" in text
    assert "scored so far: 2 tasks" in text and "in the baseline" not in text
    assert "agent.sent.model" in printed("compare", *runs, "--json")


@pytest.mark.parametrize(
    ("options", "words"),
    [({"task_ids": [900]}, "ids go from 0 to 49"), ({"user": "mock/reference"}, "as --user-model")],
)
def test_a_wrong_value_is_told_what_would_be_right(tmp_path, options, words):
    with pytest.raises(UsageError, match=words):
        tausweep.run(domain="hotel", agent="noop", out=tmp_path / "run", **options)


@pytest.mark.parametrize("flag", ["--rpm=0", "--faults=1.5", "--latency=inf", "--slip=nan"])
def test_the_mock_refuses_a_number_out_of_range(flag):
    assert "give a number" in printed("mock", "--port=0", "--lifetime=0.1", flag)
