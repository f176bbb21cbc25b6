"""The two domains against what upstream did with the same input."""

import json

import pytest

from tausweep import Action, Message, ToolCall, load_domain
from tausweep.episode.outcomes import FINISHED
from tausweep.episode.reward import score
from tausweep.episode.strategies.scripted import OPENING, replay, script
from tausweep_domains.tau1.upstream_hash import upstream_hash
from tests.support import reference, reference_json

SIZES = {
    ("airline", "test"): 50,
    ("retail", "test"): 115,
    ("retail", "train"): 500,
    ("retail", "dev"): 20,
}
PASSED_BY_DOING_NOTHING = {
    ("airline", "test"): [12, 13, 15, 17, 18, 21, 24, 29, *range(35, 43), 47, 48, 49],
    ("retail", "test"): [10, 12, 25, 50, 57, 65, 106],
    ("retail", "train"): [161, 214, 229, 288, 349],
    ("retail", "dev"): [17],
}
each_domain = pytest.mark.parametrize("name", ["airline", "retail"])
each_split = pytest.mark.parametrize(("name", "split"), SIZES)


@pytest.fixture
def domain(name):
    reference()
    return load_domain(name)


def texts(changes):
    """Records as JSON text, which tells 2 from 2.0 and shows key order."""
    return {(t, key): json.dumps(record) for t in changes for key, record in changes[t].items()}


@each_domain
def test_every_vector_holds_and_none_changes_the_base(domain, name):
    vectors = reference_json(f"tau1/{name}/vectors.jsonl.gz")
    assert len(vectors) > 500
    for vector in vectors:
        world = domain.new_world()
        for step in vector["steps"]:
            given = json.dumps(step["arguments"])
            result = world.call(step["name"], step["arguments"])
            assert json.dumps(step["arguments"]) == given, vector["id"]
            assert result.aborts == step.get("aborts", False), vector["id"]
            if not step.get("python_error"):
                assert result.text == step["observation"], vector["id"]
            elif not result.aborts:
                assert result.error and result.text.startswith("Error: "), vector["id"]
        assert texts(world.changes()) == texts(vector["changed"]), vector["id"]
        assert upstream_hash(world) == vector["hash"], vector["id"]

    base = {table: stored.records for table, stored in domain.base.tables.items()}
    untouched = json.dumps(base) == json.dumps(reference_json(f"tau1/{name}/db.json.gz"))
    assert untouched


def conversation_of(actions):
    yield "user", Message.assistant(OPENING)
    for position, action in enumerate(actions, 1):
        if action["name"] == "respond":
            yield "agent", Message.assistant(action["kwargs"]["content"])
            yield "user", Message.assistant("###STOP###" if position == len(actions) else "Go on.")
        else:
            call = ToolCall(action["name"], json.dumps(action["kwargs"]), f"call{position}")
            yield "agent", Message.assistant(None, call)


@each_domain
def test_every_scoring_case(domain, name):
    cases = reference_json(f"tau1/{name}/scoring.jsonl.gz")
    assert len(cases) > 200
    for line, case in enumerate(cases):
        played = replay(
            domain, domain.split("test")[case["task"]], conversation_of(case["actions"])
        )
        result = score(played)
        assert played.stop in FINISHED, line
        assert result.reward == case["reward"], line
        assert bool(result.diff) != result.checks[0].passed, line


@each_split
def test_reference_actions_reach_the_published_goal_and_score_1(domain, name, split):
    goals = reference_json(f"tau1/{name}/goals.json")
    assert upstream_hash(domain.new_world()) == goals["initial"]
    for task, goal in zip(domain.split(split), goals[split], strict=True):
        played = replay(domain, task, script(domain, task.actions, task.outputs))
        assert score(played).reward == 1, task.id
        assert upstream_hash(played.world) == goal, task.id


@each_split
def test_doing_nothing_passes_the_known_tasks(domain, name, split):
    transfer = Action("transfer_to_human_agents", {"summary": "Over to you."})
    for idle in (script(domain, [], []), script(domain, [transfer], [])):
        passed = [int(t.id) for t in domain.split(split) if score(replay(domain, t, idle)).reward]
        assert passed == PASSED_BY_DOING_NOTHING[name, split]


@each_split
def test_tasks_are_numbered_and_keep_their_published_form(domain, name, split):
    tasks = domain.split(split)
    assert [task.id for task in tasks] == [str(n) for n in range(SIZES[name, split])]
    for task in tasks:
        domain.goal(task)
    published = reference_json(f"tau1/{name}/tasks-{split}.json")
    assert [task.source for task in tasks] == published
    assert domain.read_tasks(published) == list(tasks)


@each_domain
def test_models_are_shown_the_published_texts(domain, name):
    prompts = reference_json("tau1/prompts.json")
    examples = reference_json(f"tau1/{name}/few_shot.jsonl.gz")
    assert domain.splits[0] == "test"
    assert domain.policy.encode() == reference(f"tau1/{name}/policy.md").read_bytes()
    assert [tool.schema for tool in domain.tools] == reference_json(f"tau1/{name}/tools.json")
    assert domain.rules.greeting == prompts["user"]["greeting"]
    assert domain.prompts["user.system"] == prompts["user"]["system"]
    assert json.loads(domain.prompts["fault.type_options"]) == prompts["fault"]["type_options"]
    assert domain.examples() == [example["messages_display"] for example in examples]


@pytest.mark.parametrize("name", ["retail"])
@pytest.mark.parametrize(
    ("arguments", "ending"),
    [
        ({"zipp": "1", "x": 1}, "got an unexpected keyword argument 'zipp'"),
        ({"db": 1}, "got an unexpected keyword argument 'db'"),
        ({"zip": "1", "first_name": "A"}, "missing 1 required positional argument: 'last_name'"),
        ({"last_name": "A"}, "missing 2 required positional arguments: 'first_name' and 'zip'"),
        ({}, "missing 3 required positional arguments: 'first_name', 'last_name', and 'zip'"),
    ],
)
def test_argument_errors_keep_their_wording(domain, arguments, ending):
    result = domain.new_world().call("find_user_id_by_name_zip", arguments)
    assert result.text == f"Error: FindUserIdByNameZip.invoke() {ending}"


@each_domain
def test_a_failed_transfer_still_ends_the_episode(domain):
    result = domain.new_world().call("transfer_to_human_agents", {"data": 1, "summary": ""})
    assert result.ends
    assert result.text.endswith("invoke() got multiple values for keyword argument 'data'")


@pytest.mark.parametrize("name", ["airline"])
def test_payments_add_from_left_to_right_on_every_python(domain):
    user_id, user = next(iter(domain.data()["users"].items()))
    method = next(iter(user["payment_methods"]))
    schema = domain.toolboxes["agent"]["book_reservation"].schema["function"]["parameters"]
    arguments = dict.fromkeys(schema["properties"], "") | {
        "user_id": user_id,
        "nonfree_baggages": 0,
        "payment_methods": [{"payment_id": method, "amount": x} for x in (0.1, 0.2, 0.3)],
    }
    result = domain.new_world().call("book_reservation", arguments)
    assert result.text.endswith("total price is 0, but paid 0.6000000000000001")
