"""A scripted writer makes each kind of bad task, and each is dropped for the right reason."""

import json
from dataclasses import replace

import pytest

from tausweep import Action, Task, load_domain, tool
from tausweep.check.domain import check
from tausweep.errors import UsageError
from tausweep.synthesis.drafting import Drafting, Order
from tausweep.synthesis.report import drafting_report
from tausweep.synthesis.writer import MOST_CUSTOMERS, MOST_ROUNDS
from tausweep.tasks.read import read_tasks
from tests.engine.synthesis import desk
from tests.engine.synthesis.desk import EXISTING, draft, renewal, writer_of
from tests.scripted import OVERFLOW, STOP, call, calls, in_order, scripted, turn_of
from tests.support import reference

LOOK = {"name": "get_loan", "arguments": {"loan_id": "L3"}}
ACTIONS = {"actions": renewal(1)["actions"]}
NESTED = '{"actions": [{"name": "renew", "arguments": ' + "[" * 90 + "]" * 90 + "}]}"
BAD = {
    "prose": ("I would be glad to help!", "unusable", "no whole JSON object"),
    "empty": ("", "unusable", "no whole JSON object"),
    "cut short": (json.dumps(renewal(1))[:60], "unusable", "no whole JSON object"),
    "nested": (NESTED, "unusable", "nested"),
    "unknown tool": ({"actions": [{"name": "burn"}]}, "unusable", "unknown tool"),
    "wrong type": (renewal(1, "soon"), "unusable", "weeks"),
    "other writes": ({"actions": [LOOK]}, "unusable", "its writes are none, and must be renew"),
    "too many calls": ({"actions": [LOOK] * 31}, "unusable", "over 30"),
    "only lookups": ({"lookups": [LOOK]}, "unusable", "no actions"),
    "no story": (ACTIONS, "unusable", '"instruction"'),
    "half a character": (renewal(1, story="\ud83d"), "unusable", "surrogate"),
    "overflow": ([ACTIONS, OVERFLOW], "unusable", "context length"),
    "no such record": (renewal(99), "fails_check", "no such loan"),
    "output in the story": (renewal(1, outputs=["longer"]), "fails_check", "is in the instruction"),
    "changes nothing": (renewal(1, 0), "noop_passes", "no call, scores 1"),
    "needless write": (renewal(1, 0, outputs=[1250]), "noop_passes", "leaving out renew"),
    "same outcome": (renewal(7), "near_copy", "the outcome of task old"),
    "same wording": (renewal(8, story=EXISTING.replace("7", "8")), "near_copy", "the wording of"),
    "misleading story": (
        renewal(1, story="You want loan L1 to run 5 weeks longer."),
        "unsolved",
        "at loans L1 weeks, the solver left 6, and the goal has 3",
    ),
    "output never said": (renewal(1, outputs=["4711"]), "unsolved", "missed '4711'"),
}


def lab(writer, agent=desk.agent, user=desk.customer):
    return scripted(agent, user, writer=writer)


@pytest.mark.parametrize("kind", BAD)
def test_a_bad_draft_is_dropped_and_another_takes_its_place(tmp_path, kind):
    bad, dropped_by, reason = BAD[kind]
    with lab(writer_of(bad, renewal(2))) as server:
        first, second = draft(server, tmp_path).outcomes
    assert (first.dropped_by, second.dropped_by) == (dropped_by, None)
    assert reason in first.reason
    # The solver is paid only for a draft that passed the free filters.
    assert len(server.sent("agent")) == (4 if dropped_by == "unsolved" else 2)
    assert len(server.sent("writer")) <= MOST_ROUNDS + 2
    (task,) = read_tasks(tmp_path / "new.yaml", desk.domain())
    assert task.actions == (Action("renew", {"loan_id": "L2", "weeks": 2}),)
    assert task.written_by_model == "lab/writer"


RENEW = {"name": "renew", "arguments": {"loan_id": "L1", "weeks": 2}}
AS_TEXT = RENEW | {"arguments": json.dumps(RENEW["arguments"])}


@pytest.mark.parametrize(
    "reply",
    [
        f'<think>Is it {{"impossible": "no"}}?</think>\n```json\n{json.dumps(ACTIONS)}\n```\nOK?',
        {"actions": [AS_TEXT]},
        {"actions": [{"id": "call_1", "type": "function", "function": AS_TEXT}]},
        {"actions": [{"tool": "functions.renew", "args": {"loan_id": "L1", "weeks": "2"}}]},
        {"Actions": RENEW | {"by": "assistant", "why": "It is due."}, "reasoning": "It fits."},
        {"actions": [RENEW], "lookups": [], "impossible": False},
        {"task": ACTIONS},
    ],
)
def test_a_reply_in_a_real_models_manner_is_used_at_once(tmp_path, reply):
    # A line break inside a string is not valid JSON.
    story = f'{{"instruction": "Hello.\n{renewal(1)["instruction"]}", "outputs": ["$1,250.00"]}}'
    with lab(writer_of([reply, story])) as server:
        (task,) = draft(server, tmp_path, max_drafts=1).tasks
    assert (task.actions, task.outputs) == ((Action(**RENEW),), ("1250",))
    assert len(server.sent("writer")) == 2


def test_empty_keys_do_not_hide_what_a_reply_means(tmp_path):
    looks, no = {"actions": [], "lookups": [LOOK]}, {"actions": [], "impossible": "No loan."}
    with lab(writer_of(*[[looks, no]] * MOST_CUSTOMERS)) as server:
        (outcome,) = draft(server, tmp_path, max_drafts=1).outcomes
    assert (outcome.dropped_by, outcome.reason) == ("impossible", "No loan.")
    assert '"member": "M3"' in server.sent("writer")[1]["messages"][-1]["content"]


WRONG_ID = renewal(1, story="You think that it is L77, but want loan L1 to run 2 weeks longer.")


@pytest.mark.parametrize(
    ("first", "second", "told"),
    [
        ("You want more time.", renewal(1), "no whole JSON object"),
        (renewal(1, outputs=[3]), renewal(1, outputs=[1250.0]), "the output '3' is so short"),
        (WRONG_ID, WRONG_ID, "'L77' is in no record"),
    ],
)
def test_a_doubtful_story_gets_a_second_try(tmp_path, first, second, told):
    with lab(writer_of([ACTIONS, first, second])) as server:
        (task,) = draft(server, tmp_path, max_drafts=1).tasks
    assert task.instruction == second["instruction"]
    assert told in server.sent("writer")[2]["messages"][-1]["content"]


def test_an_outline_is_tried_on_other_customers_before_it_counts_as_impossible(tmp_path):
    no = {"impossible": "They have no loan."}
    with lab(writer_of(*[no] * (MOST_CUSTOMERS + 1), renewal(2))) as server:
        first, second = draft(server, tmp_path).outcomes
    assert (first.dropped_by, first.reason) == ("impossible", "They have no loan.")
    assert second.dropped_by is None


def test_the_writer_looks_up_corrects_itself_and_sees_the_results_before_the_story(tmp_path):
    story = {"instruction": renewal(3)["instruction"], "outputs": ["1,250"]}
    turns = [{"lookups": [LOOK]}, renewal(99), {"actions": renewal(3)["actions"]}]
    with lab(writer_of([*turns, f"Here it is:\n```json\n{json.dumps(story)}\n```"])) as server:
        (task,) = draft(server, tmp_path).tasks
    system, _, looked, failed, ran = (
        m["content"] for m in server.sent("writer")[-1]["messages"] if m["role"] != "assistant"
    )
    assert "Renew loans." in system and "Extend a loan." in system
    assert 'get_loan: {"member": "M3"' in looked and "no such loan" in failed
    assert '"weeks": 3' in ran and "instruction" in ran
    assert task.outputs == ("1250",)
    assert check(desk.domain(), [task]).findings == []


def test_the_solver_learns_of_the_task_only_from_its_customer(tmp_path):
    def user(request):
        return STOP if turn_of(request) else "I need loan L2 to run 2 weeks longer."

    with lab(writer_of(renewal(2)), user=user) as server:
        (task,) = draft(server, tmp_path).tasks
    assert task.instruction not in json.dumps(server.sent("agent"))
    assert task.instruction in server.sent("user")[0]["messages"][0]["content"]
    assert "loan_id" not in json.dumps(server.sent("user"))


def test_twins_that_are_solved_at_the_same_time_are_kept_once(tmp_path):
    with lab(lambda request: json.dumps(renewal(2))) as server:
        drafted = draft(server, tmp_path, 3, max_drafts=4)
    assert sorted(str(each.dropped_by) for each in drafted.outcomes) == ["None", *["near_copy"] * 3]


def test_a_task_with_no_writes_needs_an_output(tmp_path):
    asks = {"actions": [LOOK], "instruction": "Ask what the fee for L3 is."}
    with lab(writer_of(asks, asks | {"outputs": 1250}), ["It is 1250."]) as server:
        first, second = draft(server, tmp_path, writes=0).outcomes
    assert (first.dropped_by, second.dropped_by) == ("noop_passes", None)
    assert "wants what renew does" in server.sent("writer")[0]["messages"][1]["content"]


def test_a_tool_that_crashes_on_the_solvers_call_is_reported(tmp_path):
    @tool
    def get_loan(db, loan_id: str):
        return {"it": 1 / (loan_id != "mine")}

    agent = in_order([calls(call("get_loan", {"loan_id": "mine"}))])
    with lab(desk.faithful, agent) as server:
        drafted = draft(
            server, tmp_path, of=desk.domain(tools=[get_loan, desk.renew]), max_drafts=1
        )
    warning = next(b.text for b in drafting_report(drafted) if getattr(b, "warning", False))
    assert "A tool crashed in 1 episode" in warning and "ZeroDivisionError" in warning


def test_a_domain_with_no_tasks_gets_its_first(tmp_path):
    marked = tool(writes=True)(desk.renew.function)
    with lab(desk.faithful) as server:
        drafted = draft(server, tmp_path, 2, desk.domain(tasks=[], tools=[desk.get_loan, marked]))
    assert len(drafted.tasks) == 2


def test_a_domain_whose_tool_changes_the_base_is_refused_before_anything_is_spent(tmp_path):
    @tool
    def waive(db, loan_id: str):
        desk.get_loan(db, loan_id)["fee"] -= 1
        return "Waived."

    tasks = [Task("old", "Have it waived.", [Action("waive", {"loan_id": "L1"})])]
    with lab(desk.faithful) as server, pytest.raises(UsageError, match=r"waive .*shared record"):
        draft(server, tmp_path, of=desk.domain(tools=[waive], tasks=tasks))
    assert not server.requests


def test_telecom_is_drafted_with_a_set_up_assertions_and_the_customers_own_calls(tmp_path):
    reference("tau3")
    telecom = load_domain("tau3-telecom")
    telecom = replace(telecom, tasks=telecom.split("small"))
    who = {"name": "John Smith", "phone_number": "555-123-2003"}
    weak = {
        "setup": [{"name": "set_user_info", "arguments": who}, {"name": "turn_airplane_mode_on"}],
        "actions": [{"name": "toggle_airplane_mode", "by": "user"}],
        "assertions": [
            {"name": "assert_mobile_data_usage_exceeded", "arguments": {"expected_status": False}}
        ],
        "instruction": "You have just landed, and your phone shows a little aeroplane.",
    }
    airplane = {"name": "assert_airplane_mode_status", "arguments": {"expected_status": False}}
    writer = writer_of(weak, weak | {"assertions": [airplane]})

    def user(request):
        if request["messages"][-1]["role"] == "tool":
            return STOP
        told = "Turn it off." in request["messages"][-1]["content"]
        return calls(call("toggle_airplane_mode", {})) if told else "No signal."

    with lab(writer, ["Turn it off."], user) as server:
        models = {"model": "lab/writer", "solver": "lab/agent", "user_model": "lab/user"}
        places = {"out": tmp_path / "new.json", "sweep": desk.sweep_file(server, tmp_path)}
        drafting = Drafting(telecom, Order(count=1, writes=1, seed=1, **models, **places), {})
        assert len(drafting.tools) == 21
        drafting.tools = [each for each in drafting.tools if each.name == "toggle_airplane_mode"]
        drafted = drafting.run()
    assert [each.dropped_by for each in drafted.outcomes] == ["noop_passes", None]
    assert "assert_internet_speed(expected_speed" in server.requests[0]["messages"][0]["content"]
    (task,) = read_tasks(tmp_path / "new.json", telecom)
    assert (task.basis, task.actions[0].by) == (("assertions", "outputs"), "user")
