"""Banking against what the published benchmark was recorded doing."""

import json
from dataclasses import replace
from hashlib import sha256

import pytest

from tausweep import UsageError
from tausweep.check.domain import check
from tausweep.episode.reward import needs_judge, score
from tausweep.episode.strategies.registry import Participants
from tausweep.episode.strategies.scripted import replay
from tausweep_domains.tau3.results_writer import _published
from tests.domains.tau3.test_reference import breakdown, in_order, line, load, play
from tests.support import reference_json


@pytest.fixture
def domain():
    return load("banking").with_retrieval("no_knowledge")


def own_task(domain, agent_data=None, **fields):
    entry = {"id": "own", "user_scenario": {"instructions": "Ask."}, **fields}
    entry.setdefault("initial_state", {"initialization_data": {"agent_data": agent_data}})
    return domain.read_tasks([entry])[0]


def test_every_vector_is_reproduced_and_leaves_the_base_alone(domain):
    vectors, before = reference_json("tau3/banking/vectors.jsonl.gz"), json.dumps(domain.data())
    assert (len(vectors), sum(len(each["steps"]) for each in vectors)) == (934, 11503)
    for vector in vectors:
        task = own_task(domain, vector["setup"]) if "setup" in vector else vector["task"]
        world = domain.new_world(task)
        for position, step in enumerate(vector["steps"]):
            result = world.call(step["name"], step["arguments"], step["by"])
            exact = step["exact"] if step.get("python_error") else None
            wanted = step["error"], step["observation"][:exact]
            assert (result.error, result.text[:exact]) == wanted, (vector["id"], position)
        assert in_order(world.changes()) == in_order(vector["changed"]["agent"]), vector["id"]
    assert json.dumps(domain.data()) == before


def test_every_scoring_case(domain):
    cases = reference_json("tau3/banking/scoring.jsonl.gz")
    assert (len(cases), any(case.get("live_differs") for case in cases)) == (255, True)
    for case in cases:
        task = domain.task(case["task"])
        conversation = replay(domain, task, map(line, case["events"][1:]))
        result = score(conversation)
        assert conversation.stop == case["termination"], case["id"]
        assert result.reward == case["reward"], case["id"]
        assert needs_judge(conversation) == case["judge_skipped"], case["id"]
        if case["checks"] is not None:
            made = [check.passed for check in result.checks if check.kind == "actions"]
            assert breakdown(result, task) == case["breakdown"], case["id"]
            assert result.checks[0].passed == case["checks"]["db_match"], case["id"]
            assert made == case["checks"]["actions"], case["id"]


def test_the_reference_passes_every_task_and_doing_nothing_none(domain):
    tasks = domain.split()
    assert [play(domain, task, task.actions)[0] for task in tasks] == [1] * 97
    rewards, db_matches, _ = zip(*(play(domain, task, ()) for task in tasks), strict=True)
    assert (sum(rewards), sum(db_matches)) == (0, 4)


def test_each_customer_gets_the_published_prompt_and_tools(domain):
    participants, published = (
        Participants(domain=domain, policy=""),
        reference_json("tau3/banking/user_tools.json"),
    )
    prompts = {task.id: participants.customer_system(task).text for task in domain.split()}
    hashes = {key: sha256(text.encode()).hexdigest() for key, text in prompts.items()}
    assert hashes == reference_json("tau3/banking/prompt_hashes.json")["user"]
    for task in domain.split():
        wanted = [s for s in published if s["function"]["name"] in task.source["user_tools"]]
        assert list(domain.user_schemas(task)) == wanted
    assert list(domain.user_schemas(own_task(domain))) == published


def test_no_discoverable_tool_is_offered(domain):
    ordinary = reference_json("tau3/banking/tools.json")["no_knowledge"]
    assert list(domain.schemas["agent"]) == ordinary


def test_a_fork_keeps_its_own_unlocked_tools(domain):
    def run(world, tool, name):
        return world.call(f"{tool}_discoverable_agent_tool", {"agent_tool_name": name}).text

    early, late = "example_agent_tool_0000", "initial_transfer_to_human_agent_0218"
    world = domain.new_world()
    run(world, "unlock", early)
    twin = world.fork()
    run(twin, "unlock", late)
    assert twin.hash() == domain.new_world().hash()
    assert "successfully" in run(twin, "call", early)
    assert "has not been unlocked" in run(world, "call", late)


@pytest.mark.parametrize(
    ("fields", "fault"),
    [
        ({"agent_data": {"user": {"data": {}}}}, "agent_data: there is no table 'user'"),
        ({"agent_data": {"users": {"u1": {}}}}, 'records of users belong under "data"'),
        ({"agent_data": {"users": {"data": {"u1": 5}}}}, "users.data.u1 must be an object"),
        ({"agent_data": [1]}, "must be an object"),
        ({"user_tools": ["submit_referal"]}, "user_tools: the customer has no tool"),
        ({"initial_state": {"initialization_data": {"user_data": {"a": 1}}}}, "to agent_data"),
    ],
)
def test_a_faulty_task_is_refused_when_it_is_read(domain, fields, fault):
    with pytest.raises(UsageError, match=fault):
        own_task(domain, **fields)


def test_check_sees_refusals_and_blames_no_order_on_an_unlock(domain):
    tasks = [domain.task(f"task_{number:03}") for number in (15, 50, 78, 83)]
    found = {(each.task_id, each.kind.name) for each in check(domain, tasks).findings}
    assert found == {("task_078", "CALL_ORDER"), ("task_083", "ACTION_FAILS")}


def test_a_task_in_our_own_format_is_exported_with_its_data_and_tools(domain):
    tasks = [replace(task, source=None) for task in domain.split()]
    again = domain.read_tasks([_published(task) for task in tasks])
    assert [task.setup for task in again] == [task.setup for task in tasks]
    assert all(not (t.source["initial_state"] or {}).get("initialization_actions") for t in again)
