import json
import re

import pytest

import tausweep
from tausweep.tasks.read import read_tasks
from tests.support import ROOT, cli

HOTEL = tausweep.load_domain("hotel")


def test_a_drawn_seed_is_told_and_makes_the_same_tasks_again(tmp_path):
    out = tmp_path / "private" / "t.yaml"
    made = cli("tasks", "hotel", "--generate", 5, "--writes", 2, "--out", out)
    seed = re.search(r"--seed (\d+)", made.stderr)[1]
    assert list(read_tasks(out, HOTEL)) == HOTEL.generate(5, int(seed), 2)
    assert seed not in (kept := out.read_text())

    again = cli("tasks", "hotel", "--out", out)
    assert again.returncode == 2 and "choose another --out" in again.stderr
    assert out.read_text() == kept


def test_a_split_is_printed_as_json():
    printed = json.loads(cli("tasks", "hotel").stdout)
    assert [task["instruction"] for task in printed] == [t.instruction for t in HOTEL.split()]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--seed", 1], "add --generate"),
        (["--generate", 0], "give 1 or more"),
        (["--generate", 1, "--split", "test"], "not both"),
    ],
)
def test_bad_options_are_refused(options, cause):
    refused = cli("tasks", "hotel", *options)
    assert (refused.returncode, refused.stdout) == (2, "") and cause in refused.stderr


def test_the_manuals_example_is_a_sound_task(tmp_path):
    manual = (ROOT / "docs/reference/task-files.md").read_text(encoding="utf-8")
    (tmp_path / "t.yaml").write_text(re.search(r"```yaml\n(.*?)```", manual, re.S)[1])
    (task,) = read_tasks(tmp_path / "t.yaml", HOTEL)
    guest = HOTEL.goal(task).world.changes()["guests"][task.actions[0].arguments["guest_id"]]
    assert guest["email"] in task.instruction and task.outputs == (str(guest["points"]),)
