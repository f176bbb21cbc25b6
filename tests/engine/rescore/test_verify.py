import json
from dataclasses import replace

import pytest

import tausweep
from tausweep import UsageError
from tausweep.rescore.verify import verify
from tests.engine.rescore.judged import domain_file, edit_episodes, verdicts
from tests.scripted import OVERFLOW, RENEW, SOLVES, call, calls, library, only_row, scripted
from tests.support import cli, reference

LOOK = calls(call("get_loan", {"loan_id": "L1"}))
TWICE = calls(*RENEW["tool_calls"] * 2)
GREETING = {"agent_greets": True, "every_turn_is_a_step": True}
ECHO = """
import json
from tausweep import Rules, tool

@tool
def echo(db, text: list):
    "Say it back."
    return json.dumps(text)

domain = replace(domain, tools=[*domain.tools, echo], rules=Rules(**{rules}))
"""


def played(tmp_path, agent, *, rules=None, met=True, **options):
    domain = domain_file(tmp_path / "library", ECHO.format(rules=rules or {}))
    with scripted(agent=agent, judge=verdicts(met)) as server:
        return server.run(tmp_path / "run", domain, task_ids="0", judge="lab/judge", **options)


@pytest.mark.parametrize(
    ("agent", "options", "stop", "reward"),
    [
        (SOLVES, {}, "user_stop", 1),
        (SOLVES, {"met": False}, "user_stop", 0),
        (["(the greeting)", *SOLVES], {"rules": GREETING}, "user_stop", 1),
        ([TWICE, "5"], {"rules": {"run_all_calls": False}}, "user_stop", 1),
        ([calls(call("echo", '{"text": ["\ud83d", "😀"]}')), *SOLVES], {}, "user_stop", 1),
        ([calls(call("echo", '{"text": ["\\ud83d"]}', id="")), *SOLVES], {}, "user_stop", 1),
        ([RENEW, OVERFLOW], {}, "context_overflow", 0),
        ([{"content": None}], {}, "empty_reply", 0),
        (["\n"], {}, "empty_reply", 0),
        ([calls(call("renew", '{"loan'))], {}, "bad_arguments", 0),
        ([LOOK], {"max_steps": 3}, "max_steps", 0),
        ([LOOK] * 45 + SOLVES, {"max_steps": 50}, "user_stop", 1),
        ([calls(call("nope", {}))], {"max_errors": 2}, "too_many_errors", 0),
    ],
)  # fmt: skip
def test_every_ending_is_confirmed(tmp_path, agent, options, stop, reward):
    run = played(tmp_path, agent, **options)
    assert (only_row(run)["stop"], only_row(run)["reward"]) == (stop, reward)
    found = verify(run)
    assert (found.episodes, found.differences, found.changed) == (1, [], {})


def test_a_react_action_that_could_not_be_parsed(tmp_path):
    with scripted(agent=['Action: {"name": 5}'], judge=verdicts(True)) as server:
        options = {"agent": "react", "task_ids": "0", "judge": "lab/judge"}
        run = server.run(tmp_path / "run", domain_file(tmp_path / "library"), **options)
    assert only_row(run)["stop"] == "bad_arguments"
    assert verify(run).differences == []


def test_a_task_file_that_is_gone(tmp_path, monkeypatch):
    # A stored run may name one of the domain's splits beside its file.
    monkeypatch.setattr("tausweep.plan.sweep.refuse_misplaced", lambda *_: None)
    file = tmp_path / "tasks.json"
    file.write_text(json.dumps([{"id": "0", "instruction": "Ask.", "outputs": ["no"]}]))
    run = played(tmp_path, ["No."], tasks=file, split="test")
    file.unlink()
    assert only_row(run)["reward"] == 1
    assert (verify(run).differences, verify(run).changed) == ([], {})


def test_edited_episodes_are_named(tmp_path):
    run = played(tmp_path, SOLVES, trials=3)

    def edit(row):
        if row["trial"] == 1:
            row["reward"] = 0.0
        if row["trial"] == 2:
            row["messages"][2]["content"] = "\x1b[2J"

    edit_episodes(run, edit)
    done = cli("rescore", run.path)
    assert done.returncode == 1
    assert "task 0, trial 1: the reward" in done.stdout
    assert "task 0, trial 2: the observation at message 2" in done.stdout
    assert "have not changed" in done.stdout
    assert "\x1b" not in done.stdout
    assert verify(run).differing_episodes == 2


def test_a_conversation_that_no_longer_plays(tmp_path):
    run = played(tmp_path, SOLVES, trials=2)
    edit_episodes(run, lambda row: row["messages"].pop(-row["trial"]))
    found = {(each["trial"], each["what"]) for each in verify(run).differences}
    assert found == {(0, "conversation"), (1, "stop"), (1, "reward")}


def test_changed_data_is_named(tmp_path):
    run = played(tmp_path, SOLVES)
    assert cli("rescore", run.path).returncode == 0
    more = "\ndomain.data['loans']['L1']['weeks'] = 9\ndomain.tasks[0].outputs.append('x')\n"
    domain_file(tmp_path / "library", ECHO.format(rules={}) + more)
    done = cli("rescore", run.path, "--json")
    shown = json.loads(done.stdout)
    assert (done.returncode, shown["changed"]) == (1, {"library": ["database", "tasks"]})
    (difference,) = shown["differences"]
    assert (difference["stored"], difference["replayed"]) == ('{"weeks": 5}', '{"weeks": 11}')
    refused = cli("rescore", run.path, "--judge", "none")
    assert (refused.returncode, "database of library has changed" in refused.stderr) == (2, True)


def test_what_cannot_be_replayed_is_refused(tmp_path):
    with scripted() as server:
        run = server.run(tmp_path / "run", replace(library(), name="handed-over"))
    with pytest.raises(UsageError, match="handed-over is neither installed nor at a path"):
        verify(run)
    run.parts[0].unlink()
    with pytest.raises(UsageError, match="no scored episode"):
        verify(tausweep.load_run(run.path))


@pytest.mark.parametrize(
    ("file", "episodes", "observations"),
    [
        ("tau1/airline/recorded-gpt-4o.json.gz", 200, 1164),
        ("tau3/recorded/telecom_gpt-4.1.json.gz", 40, 689),
    ],
)
def test_imported_runs(tmp_path, file, episodes, observations):
    assert cli("import", reference(file), "--out", tmp_path / "run").returncode == 0
    found = verify(tausweep.load_run(tmp_path / "run"))
    assert (found.episodes, found.observations) == (episodes, observations)
    assert (found.differences, found.changed) == ([], {})
