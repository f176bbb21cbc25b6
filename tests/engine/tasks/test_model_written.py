from dataclasses import replace

import pytest

import tausweep
from tausweep.plan.fingerprint import task_hash
from tausweep.report.terminal import print_scores
from tausweep.tasks.read import read_tasks
from tausweep.tasks.write import dump_tasks
from tests.scripted import library

PLAIN, OTHER = library(2).split()
MARKED = replace(PLAIN, written_by_model="lab/writer")


@pytest.mark.parametrize("syntax", ["json", "jsonl", "yaml"])
def test_the_mark_is_read_back_and_changes_no_hash(tmp_path, syntax):
    file = tmp_path / f"tasks.{syntax}"
    file.write_text(dump_tasks([MARKED, OTHER], syntax))
    marked, other = read_tasks(file, library())
    assert (marked.written_by_model, other.written_by_model) == ("lab/writer", None)
    assert task_hash(marked) == task_hash(PLAIN)


@pytest.mark.parametrize("first", [MARKED, PLAIN])
def test_a_report_says_which_tasks_are_model_written(tmp_path, capsys, first):
    domain = library(tasks=[first, OTHER])
    print_scores(tausweep.run(domain=domain, agent="reference", out=tmp_path / "run"))
    said = "Model-written tasks: 1 of 2, by lab/writer." in capsys.readouterr().out
    assert said == (first is MARKED)
