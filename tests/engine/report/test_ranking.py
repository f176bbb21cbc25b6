import numpy as np
import pytest

from tausweep.analysis.compare.ranking import boards
from tausweep.analysis.summary import summarise
from tausweep.analysis.tables.groups import load_all
from tausweep.report import output
from tausweep.report.blocks import Note, TableBlock
from tausweep.report.overview import layouts
from tausweep.store.reader import load_run
from tests.engine.analysis.stored import group, write_run


def agent(name, solved, **measured):
    return group("11 " * solved + "00 " * (20 - solved), model=f"x/{name}", **measured)


@pytest.fixture
def summaries(tmp_path):
    return lambda *groups: summarise(load_all([load_run(write_run(tmp_path, *groups))]))


def test_a_board_marks_ties_and_holds_only_complete_runs_of_the_same_test(summaries):
    others = agent("e", 20, rules={"max_steps": 9}), group("1. " * 20, model="x/f")
    found = summaries(agent("c", 10), agent("a", 18), agent("d", 2), agent("b", 17), *others)
    table = next(each for each in layouts(found) if isinstance(each, TableBlock))
    assert [row[:5] for row in table.rows] == [
        ["1=", "a", "2", "0.900", "+0.050"],
        ["2=", "b", "1", "0.850", "+0.350"],
        ["3", "c", "–", "0.500", "+0.400"],
        ["4", "d", "–", "0.100", ""],
    ]
    [board] = output.report_data(found)["rankings"]
    assert [tuple(each.values()) for each in board] == [
        (1, 1, [3]), (3, 1, [1]), (0, 3, []), (2, 4, []),
    ]  # fmt: skip


def test_many_equal_agents_are_all_tied_though_some_pair_alone_would_differ(summaries):
    draws = np.random.default_rng(0).integers(0, 2, (12, 30, 2))
    outcomes = [" ".join("".join(map(str, task)) for task in each) for each in draws]
    [board] = boards(summaries(*(group(each, model=f"x/{n}") for n, each in enumerate(outcomes))))
    assert min(gap.delta.p_value for gap in board.gaps.values()) < 0.05
    assert {board.rank(place) for place in range(12)} == {1}


@pytest.mark.parametrize("across", ["customer", "persona", "policy"])
@pytest.mark.parametrize(
    ("second", "words"),
    [((12, 2), "holds with every"), ((10, 11), "within noise"), ((8, 18), "does not hold")],
)
def test_a_sentence_says_whether_the_order_holds(summaries, across, second, words):
    def under(value):
        user = {"user": {"strategy": "llm", "model": value}}
        return user if across == "customer" else {across: value}

    first = agent("a", 18, **under("one")), agent("b", 8, **under("one"))
    then = (agent(name, n, **under("two")) for name, n in zip("ab", second, strict=True))
    *_, table, note = layouts(summaries(*first, *then))
    assert (table.header[1:], table.rows[0][1]) == (["one", "two"], "0.900")
    assert isinstance(note, Note)
    assert words in note.text
    assert f"by up to {max(18 - second[0], abs(second[1] - 8)) / 20:.3f}" in note.text
