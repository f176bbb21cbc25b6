"""What the product writes is whole and reads back the same; a wrong file gets the right remedy."""

import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import tausweep
from tausweep import Action, Task, UsageError
from tausweep.analysis.tables.groups import load_groups
from tausweep.catalog import data
from tausweep.check.tasks import task_findings
from tausweep.mock.library import Library
from tausweep.mock.roles.mistakes import intent
from tausweep.plan.fingerprint import task_hash
from tausweep.report.html.page import write_page
from tausweep.tasks.read import read_tasks
from tausweep.tasks.write import dump_tasks, write_new
from tausweep.triage.run import triage
from tests.engine.catalog.test_data import SOURCE, checkout
from tests.engine.tasks.test_task_files import DOMAIN, TRICKY
from tests.scripted import library, scripted
from tests.support import reference

UNTIDY = TRICKY | st.text(" \n\r\t\xa0\x85\u2028a1#:'\"\\", min_size=1, max_size=8)


@given(UNTIDY, st.sampled_from(["json", "jsonl", "yaml"]))
def test_untidy_text_reads_back_the_same(tmp_path_factory, text, syntax):
    task = Task("a", text, (Action("ship", {"zip": text, "note": [text, 1]}),))
    file = tmp_path_factory.getbasetemp() / f"untidy.{syntax}"
    file.write_bytes(dump_tasks([task], syntax).encode())
    assert read_tasks(file, DOMAIN) == (task,)


@pytest.mark.parametrize(
    ("name", "syntax"),
    [("airline", "yaml"), ("retail", "jsonl"), ("tau3-airline", "yaml"), ("tau3-telecom", "json")],
)
def test_a_published_split_reads_back_the_same(tmp_path, name, syntax):
    reference()
    domain, file = tausweep.load_domain(name), tmp_path / f"t.{syntax}"
    write_new(file, dump_tasks(domain.split(), syntax))
    assert [*map(task_hash, read_tasks(file, domain))] == [*map(task_hash, domain.split())]


@pytest.mark.parametrize("text", ['{"train": ["0", "1"], "test": ["2"]}', "[0, 1]"])
def test_a_file_of_ids_points_to_the_flags_that_take_them(tmp_path, text):
    (tmp_path / "t.json").write_text(text)
    with pytest.raises(UsageError, match=r"lists ids and no tasks: .* --split or --task-ids"):
        read_tasks(tmp_path / "t.json", DOMAIN)


@pytest.mark.parametrize("name", ["my tasks.py", "renamed.json"])
def test_python_tasks_are_refused_with_a_command_that_converts_them(tmp_path, name):
    (tmp_path / name).write_text(
        "from types import SimpleNamespace as Task\n"
        'TASKS_DEV = [\n  Task(id="a", instruction="Go.", actions=[], outputs=[]),\n]\n'
    )
    with pytest.raises(UsageError, match="Python, which is never run") as raised:
        read_tasks(tmp_path / name, DOMAIN)
    command = str(raised.value).split("`")[1]
    subprocess.run(
        command, shell=True, cwd=tmp_path, env={"PATH": Path(sys.executable).parent}, check=True
    )
    assert read_tasks(tmp_path / "converted.json", DOMAIN) == (Task("a", "Go."),)


@pytest.mark.parametrize(("name", "entry"), [("t.json", "1,"), ("t.json", "{},"), ("t.yml", "1,")])
def test_a_file_of_tiny_values_is_refused_before_it_is_parsed(tmp_path, name, entry):
    (tmp_path / name).write_text(f"[{entry * 500_000}1]")
    with pytest.raises(UsageError, match="a value in every 10 bytes"):
        read_tasks(tmp_path / name, DOMAIN)


def test_a_failed_write_leaves_the_old_file_or_none(tmp_path):
    resource = pytest.importorskip("resource")
    with scripted() as server:
        run = server.run(tmp_path / "run")
    page, limits = tmp_path / "out" / "p.html", resource.getrlimit(resource.RLIMIT_FSIZE)
    write_page([run], page)
    good = page.read_bytes()
    for write in (
        lambda: write_page([run], page),
        lambda: write_new(page.with_name("q.yaml"), "- a\n" * 5000),
    ):
        resource.setrlimit(resource.RLIMIT_FSIZE, (8192, limits[1]))
        try:
            with pytest.raises(UsageError, match="File too large"):
                write()
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (list(page.parent.iterdir()), page.read_bytes()) == ([page], good)


def test_importing_a_checkout_names_every_wrong_file(tmp_path):
    source = replace(SOURCE, pins={**SOURCE.pins, "toy/more.md": "0"})
    with pytest.raises(UsageError) as raised:
        data.import_checkout(checkout(tmp_path / "c", {"toy/rules.md": b"Newer."}), [source])
    assert all(path in str(raised.value) for path in source.pins)


@pytest.mark.parametrize(
    ("output", "said"),
    [
        ("can\u2019t refund", "I can't refund it."),
        ("can't refund", "I can\u2019t refund it."),
        ("9\u201317 daily", "Open 9-17 daily."),
    ],
)
def test_an_output_that_hangs_on_typography_is_found_and_its_miss_is_cosmetic(
    tmp_path, output, said
):
    task = Task("a", "Ask.", outputs=(output,))
    domain = library(tasks=[task])
    assert [found.kind for found in task_findings(domain, task, [])] == ["typography"]
    with scripted([said]) as server:
        run = server.run(tmp_path, domain)
    assert triage(load_groups(run))["cosmetic"].to_pylist() == [True]


def test_the_mocks_seed_changes_the_draws_and_not_which_tasks_are_hard():
    hotel = tausweep.load_domain("hotel")

    def slips(seed):
        return [
            sum(bool(intent(hotel, task, "slip-0.3", n, seed, 0).kinds) for n in range(100))
            for task in hotel.split()[:20]
        ]

    assert 0 < max(abs(a - b) for a, b in zip(slips(1), slips(2), strict=True)) < 25


def test_the_mock_refuses_a_split_beside_a_task_file(tmp_path):
    with pytest.raises(UsageError, match="has no splits"):
        Library([DOMAIN], "test", tmp_path / "t.json")
