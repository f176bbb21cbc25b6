import pytest

from tausweep.plan.cost.estimate import guess
from tausweep.plan.sweep import Sweep
from tests.support import reference


@pytest.fixture
def plan():
    reference("tau3/banking")
    usual = {"domain": "tau3-banking", "model": "openai/gpt-4.1", "retrieval": "bm25"}
    return lambda **more: Sweep.new(None, usual | more, keyless=True).plan


def test_a_range_picks_tasks_by_their_numbers(plan):
    assert plan(task_ids="2-4")[0].setup.task_ids == ["task_002", "task_003", "task_004"]


def test_an_estimate_counts_the_documents_that_searches_return(plan):
    searching, blind = (guess(each)["agent"] for each in plan(retrieval=["bm25", "no_knowledge"]))
    assert searching.input > 3 * blind.input
