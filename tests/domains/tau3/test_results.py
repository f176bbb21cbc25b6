import json

import pytest

import tausweep
from tausweep import Message, ToolCall, UsageError
from tausweep.rescore.verify import verify
from tests.engine.formats.upstream_files import exported, imported, results, rows
from tests.support import reference, reference_json


def essentials(simulation):
    kept = (
        "role",
        "content",
        "tool_calls",
        "id",
        "requestor",
        "error",
        "cost",
        "usage",
        "turn_idx",
    )
    fields = ("task_id", "trial", "seed", "termination_reason", "start_time", "duration")
    messages = [{key: each.get(key) for key in kept} for each in simulation["messages"]]
    return [simulation[key] for key in fields], messages


@pytest.mark.parametrize("domain", ["airline", "retail", "telecom"])
def test_a_real_run_is_rescored_and_written_back(domain, tmp_path):
    file = reference_json(f"tau3/recorded/{domain}_gpt-4.1.json.gz")
    expected = reference_json(f"tau3/recorded/{domain}_gpt-4.1.expected.json")
    run, findings = imported(tmp_path, file)
    rewards = {each["task_id"]: each["reward"] for each in expected}
    assert {row["task_id"]: row["reward"] for row in rows(run)} == rewards
    assert findings.observations == sum(each["observations"] for each in expected)
    assert not findings.differing
    assert verify(run).differing_episodes == 0
    assert [each["task_id"] for each in findings.disagreements] == [
        each["task_id"] for each in expected if each["reward"] != each["recorded_reward"]
    ]
    measured = run.record.setups[0].measured
    assert (measured.split, measured.label, measured.seed) == ("test", "openai/gpt-4.1", 0)
    cost = sum(each["agent_cost"] + each["user_cost"] for each in file["simulations"])
    assert sum(row["cost"] for row in rows(run)) == pytest.approx(cost)

    written = {each["task_id"]: each for each in exported(run)["simulations"]}
    assert {key: each["reward_info"]["reward"] for key, each in written.items()} == rewards
    for simulation in file["simulations"]:
        assert essentials(written[simulation["task_id"]]) == essentials(simulation)


STATEMENT = "Agent should modify the items and address as requested."


@pytest.mark.parametrize(
    ("asked", "verdicts", "checks"),
    [
        ([STATEMENT], {STATEMENT: True}, [True]),
        ([STATEMENT], {STATEMENT: False}, [False]),
        ([STATEMENT], {"The judge's own words.": False}, [False]),
        ([STATEMENT, "Another."], {"Another.": True}, [False]),
        (["An older statement."], {"An older statement.": False}, []),
        ([STATEMENT], {}, []),
    ],
)
def test_a_verdict_is_kept_where_its_statement_is_unchanged(asked, verdicts, checks, tmp_path):
    file = results("retail", "111")
    file["tasks"][0]["evaluation_criteria"]["nl_assertions"] = asked
    file["simulations"][0]["reward_info"]["nl_assertions"] = [
        {"nl_assertion": text, "met": met, "justification": ""} for text, met in verdicts.items()
    ]
    run, findings = imported(tmp_path, file)
    [row] = rows(run)
    assert [check["passed"] for check in row["checks"] if check["kind"] == "judge"] == checks
    assert (row["reward"], findings.unjudged) == (all(checks), not checks)
    assert verify(run).differing_episodes == 0


@pytest.mark.parametrize(
    ("kind", "error", "frame", "stop"),
    [
        ("RateLimitError", "litellm.RateLimitError: slow down", "llm_agent.py", None),
        (
            "JSONDecodeError",
            "Extra data: line 1 column 3 (char 2)",
            "llm_agent.py",
            "bad_arguments",
        ),
        ("JSONDecodeError", "Extra data: line 1 column 3 (char 2)", "user_simulator.py", None),
        ("ContextWindowExceededError", "too long", "llm_agent.py", "context_overflow"),
        ("ContextWindowExceededError", "too long", "user_simulator.py", None),
        (
            "ValueError",
            "AssistantMessage must have either content or tool_calls.",
            "",
            "empty_reply",
        ),
        ("ValueError", "UserMessage must have either content or tool_calls.", "", None),
    ],
)
def test_a_dropped_episode_is_scored_only_if_the_agents(kind, error, frame, stop, tmp_path):
    file = results("retail", "26", "40")
    file["simulations"][0] |= {
        "termination_reason": "infrastructure_error",
        "messages": [],
        "reward_info": None,
        "agent_cost": None,
        "info": {"error": error, "error_type": kind, "error_traceback": f'File "/x/{frame}"'},
    }
    run, findings = imported(tmp_path, file)
    assert findings.exceptions == {stop or "unscored": 1}
    assert findings.recorded_pass_hat(run.record.setups[0]) == {1: 1.0}
    assert [row["stop"] for row in rows(run)] == ["user_stop", *([stop] if stop else [])]
    assert run.complete == bool(stop)
    assert verify(run).differing_episodes == 0


def test_an_agent_that_ends_the_conversation_is_confirmed_and_written_back(tmp_path):
    file = results("retail", "26")
    [simulation] = file["simulations"]
    assert simulation["messages"].pop()["role"] == "user"
    simulation["termination_reason"] = "agent_stop"
    run, _ = imported(tmp_path, file)
    assert [(row["stop"], row["reward"]) for row in rows(run)] == [("transfer", 1)]
    assert verify(run).differences == []
    assert exported(run)["simulations"][0]["termination_reason"] == "agent_stop"


def test_the_files_limits_and_policy_are_recorded_and_its_keys_are_not(tmp_path):
    whole = reference_json("tau3/recorded/telecom_gpt-4.1.json.gz")
    file = results("telecom", whole["tasks"][0]["id"])
    workflow = tausweep.load_domain("tau3-telecom").policies["workflow"]
    file["info"] |= {"max_steps": 150, "seed": 7}
    file["info"]["environment_info"] = {"domain_name": "telecom-workflow", "policy": workflow}
    file["info"]["agent_info"]["llm_args"]["api_key"] = "hunter2"
    for each in (file["simulations"][0], *file["simulations"][0]["messages"]):
        each |= {"cost": 0.0, "agent_cost": 0.0}
    run, _ = imported(tmp_path, file)
    measured = run.record.setups[0].measured
    assert (measured.policy, measured.split, measured.seed) == ("workflow", "base", 7)
    assert "hunter2" not in (run.path / "run.json").read_text()
    assert rows(run)[0]["cost"] is None
    info = exported(run)["info"]
    assert (info["max_steps"], info["seed"]) == (150, 7)
    assert info["environment_info"]["domain_name"] == "telecom-workflow"


def test_a_domain_that_we_lack_is_named(tmp_path):
    file = results("retail", "5")
    file["info"]["environment_info"]["domain_name"] = "mock"
    with pytest.raises(UsageError, match="another domain, 'mock'"):
        imported(tmp_path, file)


def test_the_agents_fault_fails_upstream_too_rather_than_being_dropped(tmp_path):
    async def broken(view):
        return Message.assistant(None, ToolCall("calculate", "{"))

    async def customer(view):
        return "Hello."

    reference()
    players = {"agent": broken, "user": customer}
    run = tausweep.run(domain="tau3-airline", task_ids=[0], out=tmp_path / "ours", **players)
    file = exported(run)
    [simulation] = file["simulations"]
    assert simulation["termination_reason"] == "agent_error"
    assert simulation["reward_info"]["reward"] == 0
    assert [message["role"] for message in simulation["messages"]] == ["assistant", "user"]
    assert [row["stop"] for row in rows(imported(tmp_path, file)[0])] == ["bad_arguments"]


def test_tasks_of_ones_own_are_written_in_upstreams_shape(tmp_path):
    reference()
    action = {"name": "cancel_reservation", "arguments": {"reservation_id": "Q69X3R"}}
    own = [{"id": "mine", "instruction": "Cancel it.", "actions": [action], "outputs": ["done"]}]
    (tmp_path / "tasks.json").write_text(json.dumps(own))
    options = {"domain": "tau3-airline", "agent": "reference", "tasks": tmp_path / "tasks.json"}
    file = exported(tausweep.run(**options, out=tmp_path / "run"))
    [task] = tausweep.load_domain("tau3-airline").read_tasks(file)
    assert (task.id, task.actions[0].arguments, task.outputs) == (
        "mine",
        action["arguments"],
        ("done",),
    )
    assert file["simulations"][0]["reward_info"]["reward_breakdown"] == {"DB": 1, "COMMUNICATE": 1}
