"""The three domains against what the published benchmark was recorded doing."""

import json
from functools import cache
from hashlib import sha256

import pytest

from tausweep import Message, ToolCall, load_domain
from tausweep.episode.reward import needs_judge, score
from tausweep.episode.strategies.scripted import replay, script
from tausweep_domains.tau3.tasks import COMPONENTS, SIDES
from tests.support import reference, reference_json

NAMES = ("airline", "retail", "telecom")
every_domain = pytest.mark.parametrize("name", NAMES)


def load(name):
    reference()
    return load_domain(f"tau3-{name}")


@cache
def tasks_of(name):
    return {task.id: task for task in load(name).split("full" if name == "telecom" else "base")}


def in_order(tables):
    """JSON text in which the order of tables and keys is ignored, but not that of fields."""
    return {(t, key): json.dumps(record) for t in tables for key, record in tables[t].items()}


def with_our_ids(value, ids):
    text = json.dumps(value)
    for theirs, ours in ids.items():
        text = text.replace(theirs, ours)
    return json.loads(text)


def check_vector(domain, task, vector):
    world = domain.new_world(task)
    known_bills = set(world.db.bills) if "random_ids" in vector else None
    ids = {}
    for position, step in enumerate(vector["steps"]):
        result = world.call(step["name"], with_our_ids(step["arguments"], ids), step["by"])
        if known_bills:
            new_bills = [key for key in world.db.bills if key not in known_bills]
            ids = dict(zip(vector["random_ids"], new_bills, strict=False))
        where = f"{vector['id']}, step {position}"
        assert result.error == step["error"], where
        if step.get("python_error") and "Tools." not in step["observation"]:
            assert result.text.startswith("Error: "), where
        else:
            assert result.text == with_our_ids(step["observation"], ids), where
    changed = with_our_ids(vector["changed"], ids)
    assert in_order(world.changes()) == in_order(changed["agent"] | changed["user"]), vector["id"]


@every_domain
def test_every_vector_is_reproduced_and_leaves_the_base_alone(name):
    domain, vectors = load(name), reference_json(f"tau3/{name}/vectors.jsonl.gz")
    before = json.dumps(domain.data())
    assert len(vectors) == 350
    for vector in vectors:
        check_vector(domain, vector["task"] and tasks_of(name)[vector["task"]], vector)
    assert json.dumps(domain.data()) == before


def breakdown(result, task):
    """Each component's score, as the benchmark names them, without the judge's."""
    return {
        published: float(all(c.passed for c in result.checks if c.kind == kind))
        for published, kind in COMPONENTS.items()
        if kind in task.basis and kind != "judge"
    }


def line(event):
    if "text" in event:
        return event["by"], Message.assistant(event["text"])
    call = ToolCall(event["name"], json.dumps(event["arguments"]), "call")
    return event["by"], Message.assistant(None, call)


@every_domain
def test_every_scoring_case(name):
    domain, cases = load(name), reference_json(f"tau3/{name}/scoring.jsonl.gz")
    assert len(cases) == 120
    for case in cases:
        task, (greeting, *events) = tasks_of(name)[case["task"]], case["events"]
        conversation = replay(domain, task, map(line, events))
        played = [turn.message for turn in conversation.transcript if turn.message.role != "tool"]
        assert played[0].content == greeting["text"]
        assert len(played) == len(case["events"]), case["id"]
        result = score(conversation)
        assert conversation.stop == case["termination"], case["id"]
        assert result.reward == case["reward"], case["id"]
        assert needs_judge(conversation) == case["judge_skipped"], case["id"]
        if case["checks"] is None:
            continue
        passed = {k: [c.passed for c in result.checks if c.kind == k] for k in COMPONENTS.values()}
        assert breakdown(result, task) == case["breakdown"], case["id"]
        assert case["checks"] == {
            "db_match": passed["db"][0],
            "env_assertions": passed["assertions"],
            "actions": passed["actions"],
            "communicate": passed["outputs"],
        }, case["id"]


@every_domain
def test_system_prompts_match_their_hashes(name):
    domain = load(name)

    def digest(prompt, **values):
        return sha256(domain.prompt(prompt, **values).encode()).hexdigest()

    blocks = {
        task.id: domain.prompt("user.instruction_block", instruction=task.instruction)
        for task in domain.split()
    }
    assert reference_json(f"tau3/{name}/prompt_hashes.json") == {
        "agent": digest("agent.system", policy=domain.policy),
        "user": {key: digest("user.system", instruction_block=blocks[key]) for key in blocks},
    }


@every_domain
def test_schemas_and_splits_are_the_published_ones(name):
    domain = load(name)
    user_tools = reference_json("tau3/telecom/user_tools.json") if name == "telecom" else []
    published = {"agent": reference_json(f"tau3/{name}/tools.json"), "user": user_tools}
    assert json.dumps(domain.schemas) == json.dumps(published)
    assert not any(tool.ends for tool in domain.tools)
    splits = reference_json(f"tau3/{name}/split_tasks.json")
    entries = reference_json(f"tau3/{name}/tasks.json{'.gz' if name == 'telecom' else ''}")
    assert domain.splits[0] == "base"
    assert sorted(domain.splits) == sorted(splits)
    for split, ids in splits.items():
        wanted = set(ids)
        assert [t.source for t in domain.split(split)] == [e for e in entries if e["id"] in wanted]


def test_the_workflow_policy_differs_only_in_its_support_part():
    domain = load("telecom")
    manual, workflow = (
        reference(f"tau3/telecom/tech_support_{style}.md").read_text("utf-8")
        for style in ("manual", "workflow")
    )
    assert manual in domain.policy
    assert domain.policies == {"workflow": domain.policy.replace(manual, workflow)}


def test_trial_seeds():
    seeds = [load("retail").rules.trial_seed(trial) for trial in range(8)]
    assert seeds == [626729, 373753, 361454, 1567, 514337, 363271, 554706, 863145]


def play(domain, task, actions, outputs=()):
    conversation = replay(domain, task, script(domain, actions, outputs))
    result = score(conversation)
    return result.reward, result.checks[0].passed, needs_judge(conversation)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("airline", (50, 50, 0, 142, 0, 0, 7)),
        ("retail", (114, 114, 40, 550, 18, 15, 2)),
        ("telecom", (114, 43, 0, 516, 0, 0, 0)),
    ],
)
def test_measured_facts_of_the_reference_script(name, expected):
    domain = load(name)
    tasks = domain.split()
    outcomes = [play(domain, task, task.actions, task.outputs) for task in tasks]
    failures = [sum(result.error for result in domain.goal(task).results) for task in tasks]
    assert expected == (
        *map(sum, zip(*outcomes, strict=True)),
        sum(len(task.actions) for task in tasks),
        sum(failures),
        sum(map(bool, failures)),
        sum(not task.actions for task in tasks),
    )


@pytest.mark.parametrize(
    ("name", "db_matches", "passes", "up_to_the_judge"),
    [
        ("airline", 24, "0 1 2 4 5 6 9 10 13 26 27 28 31 34 36 38 41 43 45 46 47 48 49", ""),
        ("retail", 11, "10 12 25 50 57 65", "24 62 67 68 105"),
        ("telecom", 20, "", ""),
    ],
)
def test_measured_facts_of_doing_nothing(name, db_matches, passes, up_to_the_judge):
    domain = load(name)
    outcomes = {task.id: play(domain, task, ()) for task in domain.split()}
    judged = {key: needed for key, (reward, _, needed) in outcomes.items() if reward}
    assert sum(matches for _, matches, _ in outcomes.values()) == db_matches
    assert [key for key in judged if not judged[key]] == passes.split()
    assert [key for key in judged if judged[key]] == up_to_the_judge.split()


def test_a_bare_transfer_passes_twenty_telecom_tasks():
    domain = load("telecom")
    lines = [
        {"by": "user", "text": "Help."},
        {"by": "agent", "name": "transfer_to_human_agents", "arguments": {"summary": "Over."}},
        {"by": "agent", "text": "Hold on."},
        {"by": "user", "text": "###TRANSFER###"},
    ]
    assert sum(score(replay(domain, t, map(line, lines))).reward for t in domain.split()) == 20


def recorded_lines(messages):
    for message in messages[1:]:
        if message["role"] != "tool":
            calls = (
                ToolCall(call["name"], json.dumps(call["arguments"]), call["id"])
                for call in message.get("tool_calls") or ()
            )
            yield SIDES[message["role"]], Message.assistant(message["content"], *calls)


@every_domain
def test_recorded_runs_give_their_observations_and_rewards(name):
    domain, run = load(name), reference_json(f"tau3/recorded/{name}_gpt-4.1.json.gz")
    expectations = reference_json(f"tau3/recorded/{name}_gpt-4.1.expected.json")
    embedded = {task.id: task for task in domain.read_tasks(run)}
    for simulation, expected in zip(run["simulations"], expectations, strict=True):
        task, messages = tasks_of(name)[expected["task_id"]], simulation["messages"]
        conversation = replay(domain, task, recorded_lines(messages))
        results = [t.message for t in conversation.transcript if t.message.role == "tool"]
        recorded = [(m["content"], m["error"]) for m in messages if m["role"] == "tool"]
        assert [(m.content, m.error) for m in results] == recorded, task.id
        assert len(results) == expected["observations"]
        assert conversation.stop == simulation["termination_reason"]
        result = score(conversation)
        assert result.reward == expected["reward"], task.id
        if expected["breakdown"] is not None:
            assert breakdown(result, task) == expected["breakdown"], task.id
        then = replay(domain, embedded[task.id], recorded_lines(messages))
        assert score(then).reward == expected["recorded_reward"], task.id
