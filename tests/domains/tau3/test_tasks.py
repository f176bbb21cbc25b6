"""Task files in τ³-bench's shape, as people write them."""

import json

import pytest

from tausweep import UsageError, load_domain
from tausweep.episode.reward import score
from tausweep.episode.strategies.scripted import replay, script
from tausweep.world.task import Action
from tausweep_domains.tau3.tasks import read_task, select
from tests.support import reference


def entry(**fields):
    return {"id": "t1", "user_scenario": {"instructions": "Ask."}, **fields}


def criteria(**fields):
    return {"evaluation_criteria": fields}


def call(name, /, **arguments):
    return [{"env_type": "user", "func_name": name, "arguments": arguments}]


@pytest.fixture
def telecom():
    reference()
    return load_domain("tau3-telecom")


def test_scenario_text_skips_null_parts_and_keeps_empty_ones():
    parts = {
        "domain": "d",
        "reason_for_call": "a\n \nb",
        "known_info": "",
        "task_instructions": "c",
    }
    assert read_task(
        entry(user_scenario={"persona": "Shy", "instructions": parts})
    ).instruction == (
        "Persona:\n\tShy\nInstructions:\n\tDomain: d\n\tReason for call:\n\t\ta\n \n\t\tb\n"
        "\tKnown info:\n\n\tTask instructions:\n\t\tc"
    )
    assert read_task(entry()).instruction == "Instructions:\n\tAsk."


@pytest.mark.parametrize(
    ("fields", "reward"),
    [
        ({}, 1),
        (criteria(), 1),
        (criteria(communicate_info=["42"]), 0),
        (criteria(actions=[]), 0),
        (criteria(env_assertions=[]), 0),
        (criteria(actions=[], reward_basis=["COMMUNICATE", "NL_ASSERTION"]), 1),
    ],
)
def test_null_criteria_pass_where_empty_ones_forbid_a_change(telecom, fields, reward):
    (task,) = telecom.read_tasks([entry(**fields)])
    lines = script(telecom, [Action("toggle_wifi", by="user")], ())
    assert score(replay(telecom, task, lines)).reward == reward


def test_numbers_letter_case_and_stray_spaces_are_forgiven():
    action = {"requestor": "User ", "name": "toggle_wifi", "arguments": {}, "compare_args": []}
    given = criteria(actions=[action], communicate_info=[327], reward_basis=[" db", "Action"])
    task = read_task(entry(id=7, annotations=None, **given))
    assert (task.id, task.outputs, task.basis) == ("7", ("327",), ("db", "actions"))
    assert task.actions == (Action("toggle_wifi", by="user", compare=[]),)


@pytest.mark.parametrize(
    "parsed", [None, 3, [], {}, [1], {"tasks": 1}, [{"id": "a", "instruction": "Ask."}]]
)
def test_other_formats_are_left_to_other_readers(telecom, parsed):
    assert telecom.read_tasks(parsed) is None


@pytest.mark.parametrize(
    ("fields", "complaint"),
    [
        ({"user_scenario": {}}, ", user_scenario.instructions: Field required"),
        ({"user_scenario": {"instructions": {}}}, ", user_scenario.instructions.domain: Field"),
        ({"Evaluation_Criteria": {}}, ": 'Evaluation_Criteria' is not a field; write 'evaluation_"),
        (criteria(action=[]), ", evaluation_criteria: 'action' is not a field; write 'actions'"),
        (criteria(reward_basis=["LUCK"]), ", evaluation_criteria.reward_basis.0: Input should be"),
        (
            criteria(actions=[{"name": "toggle_wifi", "arguments": {}}]),
            ", evaluation_criteria.actions.0: the agent has no tool 'toggle_wifi'",
        ),
        (
            criteria(env_assertions=call("break_vpn")),
            ", evaluation_criteria.env_assertions.0: 'break_vpn' cannot run",
        ),
        (
            criteria(env_assertions=call("assert_can_send_mms")),
            ", evaluation_criteria.env_assertions.0: 'assert_can_send_mms' cannot run",
        ),
        (
            criteria(env_assertions=call("assert_service_status", expected_status="up")),
            ", evaluation_criteria.env_assertions.0: 'assert_service_status' cannot run (expected_",
        ),
        (
            {"initial_state": {"initialization_actions": call("drop_phone")}},
            ", initial_state.initialization_actions.0: 'drop_phone' cannot run",
        ),
        (
            {
                "initial_state": {
                    "initialization_actions": call("set_user_info", name="A", phone_number="0")
                }
            },
            ", initial_state.initialization_actions.0: 'set_user_info' cannot run (Line with phone",
        ),
        (
            {"initial_state": {"initialization_data": {"agent_data": {"plans": []}}}},
            ", initial_state.initialization_data: ",
        ),
        ({"initial_state": {"message_history": [{}]}}, ", initial_state.message_history: "),
        ({"user_tools": ["toggle_wifi"]}, ", user_tools: "),
    ],
)
def test_a_task_that_cannot_run_is_refused_by_id_and_field(telecom, fields, complaint):
    with pytest.raises(UsageError) as caught:
        telecom.read_tasks([entry(**fields)])
    assert str(caught.value).startswith(f"Task 't1'{complaint}")


def test_a_task_without_an_id_is_named_by_its_position(telecom):
    with pytest.raises(UsageError, match=r"^Task number 2: Input should be a valid dictionary\.$"):
        telecom.read_tasks([entry(), "t2"])


@pytest.mark.parametrize("indent", [2, 4, None])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize("ids", [{"a"}, {"c", "a"}, {"a", "é"}, {"b", "c"}])
def test_selecting_tasks_does_not_depend_on_the_layout(indent, newline, ids):
    decoy = '\n  {\n    "id": "c",'
    entries = [{"id": key, "note": decoy, "issues": [{"id": "c"}]} for key in ("a", "é", "b", "c")]
    content = json.dumps(entries, indent=indent).replace("\n", newline).encode()
    assert select(content, ids) == [each for each in entries if each["id"] in ids]
