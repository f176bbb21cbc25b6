"""An import keeps the instruction that its customer had, and can score by other tasks."""

import json

import pytest

import tausweep
from tausweep import UsageError
from tausweep.analysis.compare.comparison import compare
from tausweep.analysis.tables.groups import load_groups
from tausweep.rescore.verify import verify
from tausweep.store.differences import differences
from tests.engine.formats.upstream_files import exported, imported, rows
from tests.support import cli, reference

CATS = "Ask if cats may fly. Change nothing."
SAID = [
    {"role": "user", "content": "May my cat fly?"},
    {"role": "assistant", "content": "I cannot say."},
    {"role": "user", "content": "###STOP###"},
]


def tau3(task_id, **llm_args):
    reference()
    scenario, criteria = {"instructions": CATS}, {"actions": []}
    greeting = {"role": "assistant", "content": "Hi! How can I help you today?"}
    played = {"termination_reason": "user_stop", "reward_info": {"reward": 1}}
    return {
        "info": {
            "num_trials": 1, "max_steps": 200, "max_errors": 10,
            "agent_info": {"implementation": "llm_agent", "llm": "gpt-4.1", "llm_args": llm_args},
            "user_info": {"implementation": "user_simulator", "llm": "gpt-4.1"},
            "environment_info": {"domain_name": "airline"},
        },
        "tasks": [{"id": task_id, "user_scenario": scenario, "evaluation_criteria": criteria}],
        "simulations": [{"task_id": task_id, "trial": 0, "messages": [greeting, *SAID], **played}],
    }  # fmt: skip


def tau1(task_id):
    reference()
    owner = "mia_li_3668" if task_id == "0" else "a_stranger"
    task = {"user_id": owner, "instruction": CATS, "actions": [], "outputs": []}
    return [
        {"task_id": int(task_id), "trial": 0, "reward": 1, "info": {"task": task}, "traj": SAID}
    ]


@pytest.mark.parametrize(
    ("write", "domain", "task_id"), [(tau3, "tau3-airline", "7"), (tau1, "airline", "0")]
)
def test_an_import_keeps_the_instruction_that_was_given(tmp_path, write, domain, task_id):
    file = write(task_id)
    old, _ = imported(tmp_path, file, domain=domain)
    assert CATS in old.suite(old.record.setups[0]).tasks[0].instruction
    assert CATS in json.dumps(exported(old))
    assert (rows(old)[0]["reward"], verify(old).changed) == (0, {})

    today = tausweep.run(domain=domain, agent="noop", task_ids=[task_id], out=tmp_path / "today")
    with pytest.raises(UsageError, match=r"no .* task in common"):
        compare([load_groups(old)], load_groups(today))

    own = tmp_path / "own.json"
    own.write_text(json.dumps(file["tasks"] if write is tau3 else [file[0]["info"]["task"]]))
    done = cli("rescore", old.path, "--tasks", own, "--out", tmp_path / "again")
    assert done.returncode == 0, done.stderr
    assert rows(tausweep.load_run(tmp_path / "again"))[0]["reward"] == 1


@pytest.mark.parametrize(
    ("write", "domain", "task_id"),
    [(tau3, "tau3-airline", "50"), (tau1, "airline", "50"), (tau1, "airline", "3")],
)
def test_a_forks_results_are_scored_by_its_own_tasks(tmp_path, write, domain, task_id):
    with pytest.raises(UsageError, match=r"--tasks \S*results.json"):
        imported(tmp_path, write(task_id), domain=domain)
    run, _ = imported(tmp_path, write(task_id), domain=domain, tasks=tmp_path / "results.json")
    assert [(row["task_id"], row["reward"]) for row in rows(run)] == [(task_id, 1)]


def test_results_are_scored_by_a_task_file(tmp_path):
    file, own = tau3("50"), tmp_path / "own.json"
    own.write_text(json.dumps(file["tasks"]))
    assert rows(imported(tmp_path / "a", file, tasks=own)[0])[0]["reward"] == 1
    with pytest.raises(UsageError, match=r"own.json lacks \(51\)"):
        imported(tmp_path / "b", tau3("51"), tasks=own)


def test_extra_body_is_recorded_without_its_keys(tmp_path):
    def setup(thinks):
        extra = {"chat_template_kwargs": {"enable_thinking": thinks}, "gate": {"api_key": "hush"}}
        file = tau3("7", api_key="hush", extra_body=extra | {"via": ["Bearer hush"]})
        run, _ = imported(tmp_path / str(thinks), file)
        assert "hush" not in (run.path / "run.json").read_text()
        return run.record.setups[0]

    on, off = setup(True), setup(False)
    assert on.id != off.id
    (found,) = differences(on, off)
    assert found == ("agent", "agent.sent.chat_template_kwargs.enable_thinking", True, False)
