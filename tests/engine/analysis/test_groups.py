import json
import random

import pytest

from tausweep.analysis.summary import summarise
from tausweep.analysis.tables.groups import load_all, load_groups
from tausweep.errors import UsageError
from tausweep.store.reader import load_run
from tests.engine.analysis.stored import group, write_part, write_run


def test_rows_find_their_cells_in_any_order_and_any_parts(tmp_path):
    planned = [group("10. 011"), group("1 0 . 1", model="openai/other")]
    write_run(tmp_path, *((setup, suite, []) for setup, suite, _ in planned))
    rows = [row for _, _, rows in planned for row in rows]
    random.Random(0).shuffle(rows)
    for name, part in enumerate((rows[:3], [], rows[3:4], rows[4:])):
        write_part(tmp_path, name, part)
    first, second = (summary.group for summary in summarise(load_groups(load_run(tmp_path))))
    assert first.passed.tolist() == [[True, False, False], [False, True, True]]
    assert first.scored.tolist() == [[True, True, False], [True, True, True]]
    assert second.passed.ravel().tolist() == [True, False, False, True]
    assert not second.complete


def test_a_run_of_many_parts_reads_as_one_of_a_single_part(tmp_path):
    setup, suite, rows = group(" ".join(["1011", "0.10"] * 10))
    draws = random.Random(0)
    for at, row in enumerate(rows):
        row["stop"] = draws.choice(["user_stop", "transfer", "max_steps"][: 1 + at // 25])
        row["flags"] = draws.sample(["truncated", "restarted"], min(2, at // 25))
        row["calls"], row["cost"] = [{"by": "agent", "timeouts": at % 3}], at
    whole = write_run(tmp_path / "whole", (setup, suite, rows))
    pieces = write_run(tmp_path / "pieces", (setup, suite, []))
    for name, row in enumerate(reversed(rows)):
        write_part(pieces, name, [row])
    (one,), (many,) = (summarise(load_groups(load_run(run))) for run in (whole, pieces))
    assert (many.scores, many.details) == (one.scores, one.details)
    assert many.details.flags.keys() == {"truncated", "restarted"}
    assert sum(many.details.timeouts.values()) == sum(at % 3 for at in range(len(rows)))
    write_part(pieces, "stray", [rows[-1]])
    with pytest.raises(UsageError, match=r"in \w*stray\w*\.parquet.*more than once"):
        load_groups(load_run(pieces))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({}, "stored more than once"),
        ({"setup": "stranger"}, "belongs to no setup"),
        ({"setup": None}, "belongs to no setup"),
        ({"task_id": "99"}, "not among that setup's tasks"),
        ({"trial": 2}, "not among that setup's trials"),
        ({"trial": -1}, "not among that setup's trials"),
        ({"trial": None}, "not among that setup's trials"),
        ({"trial": 1, "reward": None}, "has no reward"),
        ({"trial": 1, "reward": float("nan")}, "has no reward"),
    ],
)
def test_a_row_that_does_not_belong_is_named(tmp_path, change, cause):
    planned = group("1. 01")
    write_part(write_run(tmp_path, planned), "stray", [planned[2][0] | change])
    with pytest.raises(UsageError, match=rf"damaged \(in \w+\.parquet, task .*{cause}"):
        load_groups(load_run(tmp_path))


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda record: record.update(setups=[]), "is empty"),
        (lambda record: record.update(setups=record["setups"] * 2), "a setup twice"),
        (lambda record: record["setups"][0].update(trials=0), "no trials"),
        (lambda record: record["setups"][0].update(trials=10**12), "plans more than"),
        (lambda record: record["setups"][0]["task_ids"].append("7"), "has no task '7'"),
        (lambda record: record.update(format=2), "newer"),
    ],
)
def test_a_plan_that_cannot_be_is_named(tmp_path, edit, cause):
    file = write_run(tmp_path, group("10")) / "run.json"
    record = json.loads(file.read_text())
    edit(record)
    file.write_text(json.dumps(record))
    with pytest.raises(UsageError, match=cause):
        load_groups(load_run(tmp_path))


def test_a_cut_part_is_named(tmp_path):
    (part,) = write_run(tmp_path, group("10")).glob("episodes/*")
    part.write_bytes(part.read_bytes()[:-20])
    with pytest.raises(UsageError, match=r"0000\.parquet is damaged"):
        load_groups(load_run(tmp_path))


def test_a_run_never_counts_twice(tmp_path):
    write_run(tmp_path, group("10"))
    with pytest.raises(UsageError, match="given twice"):
        load_all([load_run(tmp_path), load_run(tmp_path / "tasks" / "..")])
