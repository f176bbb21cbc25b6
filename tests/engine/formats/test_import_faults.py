"""An import shows what went wrong in the run, and blames the agent for no fault of the file."""

import pytest

from tausweep.rescore.verify import verify
from tests.engine.formats.upstream_files import imported, results, rows
from tests.support import reference

MISREAD = [
    {"role": "user", "content": "<think>I hold back the refund for now.</think>Hello."},
    {"role": "assistant", "content": '<tool_call>{"name": "list_all_airports"}</tool_call>'},
    {"role": "user", "content": "<think>Too early for ###STOP###.</think>What was that?"},
]


def entry(trajectory, task_id=1):
    reference()
    return [{"task_id": task_id, "trial": 0, "reward": 0, "traj": trajectory}]


@pytest.mark.parametrize("edition", ["tau1", "tau3"])
def test_leaked_reasoning_and_unparsed_calls_are_flagged_as_in_a_live_run(tmp_path, edition):
    if edition == "tau1":
        run, _ = imported(tmp_path, entry(MISREAD), domain="airline")
    else:
        file = results("airline", "8")
        file["simulations"][0]["messages"][1:] = MISREAD
        run, _ = imported(tmp_path, file)
    row = rows(run)[0]
    assert {"leaked_reasoning", "unparsed_call"} <= set(row["flags"])
    assert (row["reward"], row["stop"], row["departure"]) == (0, "user_stop", False)
    assert row["messages"][-1]["content"] == MISREAD[-1]["content"]
    assert "not comparable with a live run's" in " ".join(run.record.notes)
    assert verify(run).differing_episodes == 0


@pytest.mark.parametrize(("result", "stops"), [("", []), ("Error: bad JSON", ["bad_arguments"])])
def test_arguments_that_ran_but_are_not_json_leave_the_episode_unscored(tmp_path, result, stops):
    call = {"id": "a", "function": {"name": "think", "arguments": "{'thought': 'Nothing.'}"}}
    trajectory = [
        {"role": "user", "content": "Hello."},
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "content": result},
        {"role": "assistant", "content": "I cannot help."},
        {"role": "user", "content": "###STOP###"},
    ]
    run, _ = imported(tmp_path, entry(trajectory, 12), domain="airline")
    assert [row["stop"] for row in rows(run)] == stops
    assert ("not stored as JSON" in " ".join(run.record.notes)) == (not stops)
