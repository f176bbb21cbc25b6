from hashlib import sha256

import pytest

import tausweep
from tausweep.check.domain import check
from tausweep.episode.reward import score
from tausweep.episode.strategies.scripted import replay, script
from tausweep.tasks.write import dump_tasks

HOTEL = tausweep.load_domain("hotel")
TRANSFER = tausweep.Action("transfer_to_human", {"summary": "Help."})


def reward(task, actions, outputs):
    return score(replay(HOTEL, task, script(HOTEL, actions, outputs))).reward


def writes_of(task):
    return sum(result.write for result in HOTEL.goal(task).results)


def digest(tasks):
    return sha256(dump_tasks(tasks, "json").encode()).hexdigest()[:16]


@pytest.fixture(scope="module")
def thousand():
    return HOTEL.generate(1000, 7, None)


def test_the_same_seed_gives_the_same_tasks_everywhere(thousand):
    assert digest(HOTEL.split("test")) == "a6e67108bac13d13"
    assert digest(thousand) == "c368309caf0e1f87"
    assert HOTEL.generate(30, 7, None) == thousand[:30]
    assert HOTEL.generate(30, -7, None) != thousand[:30]


def test_the_test_split_has_several_writes_refusals_and_answers():
    tasks = HOTEL.split("test")
    assert [task.id for task in tasks] == [str(number) for number in range(50)]
    assert {writes_of(task) for task in tasks} >= {0, 1, 2, 3}
    assert sum(bool(task.outputs) for task in tasks) >= 20
    assert any(action.name == TRANSFER.name for task in tasks for action in task.actions)


def test_every_task_passes_check_and_is_distinct(thousand):
    tasks = [*HOTEL.split("test"), *thousand]
    assert check(HOTEL, tasks)[:4] == ("hotel", 1050, [], [])
    assert len({task.id for task in tasks}) == len({task.instruction for task in tasks}) == 1050


def test_only_the_whole_reference_passes(thousand):
    for task in [*HOTEL.split("test"), *thousand]:
        assert reward(task, task.actions, task.outputs) == 1
        assert reward(task, [], []) == reward(task, [TRANSFER], []) == 0
        if writes_of(task):
            assert reward(task, task.actions[1:], task.outputs) == 0


@pytest.mark.parametrize("writes", range(9))
def test_fresh_tasks_have_the_chosen_number_of_writes(writes):
    tasks = HOTEL.generate(12, 3, writes)
    assert [writes_of(task) for task in tasks] == [writes] * 12
    assert check(HOTEL, tasks).findings == []


@pytest.mark.parametrize("writes", [-1, 9])
def test_an_impossible_number_of_writes_is_refused(writes):
    with pytest.raises(tausweep.UsageError, match="choose 0 to 8"):
        HOTEL.generate(1, 0, writes)


def test_a_task_does_not_show_its_seed():
    assert "8675309" not in dump_tasks(HOTEL.generate(20, 8675309, None), "json")
