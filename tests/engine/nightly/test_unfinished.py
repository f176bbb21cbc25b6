"""An unfinished night is not resumed where that would mislead, or would get nowhere."""

import shutil

import pytest

from tausweep.nightly.page import history_subject
from tausweep.nightly.tonight import tonight
from tausweep.store.history import History, Night
from tests.scripted import ASKS, completion, scripted

UNPRICED = completion("Hello.", usage=None)
OWN = ("out", "endpoints")


def first_night(server, folder, gate=None, **options):
    history = History(str(folder))
    options = server.options(None, domain="hotel", num_tasks=8, concurrency=1, **options)
    server.run(folder / "night-1", **{k: v for k, v in options.items() if k not in OWN})
    history.nights.append(Night(name="night-1", gate=gate or {}))
    return history, options


@pytest.mark.parametrize(
    ("first", "second", "said"),
    [
        ({"budget": 0.01}, {"budget": 1}, "Resuming"),
        ({"budget": 0.01}, {}, "budget is used up"),
        ({"tag": "commit=a"}, {}, "Resuming"),
        ({"tag": "commit=a"}, {"tag": "commit=b"}, "tags differ"),
    ],
)
def test_it_says_whether_it_resumes(first, second, said, tmp_path):
    notices = []
    with scripted(["Hello."]) as server:
        history, options = first_night(server, tmp_path, **first)
        night, _ = tonight(history, None, options | second, notices.append)
    assert said in notices[0]
    assert (night.name == "night-1") == (said == "Resuming")


def test_a_night_of_unknown_cost_does_not_hold_up_the_next(tmp_path):
    notices = []
    with scripted([UNPRICED], ASKS) as server:
        history, options = first_night(server, tmp_path, {"max_cost_rise": 0.25})
        night, _ = tonight(history, None, options, notices.append)
    assert night.name != "night-1"
    assert "cost is unknown" in notices[0]


def test_the_page_outlives_the_reference(tmp_path):
    with scripted(["Hello."]) as server:
        history, _ = first_night(server, tmp_path / "nights")
    reference = shutil.copytree(tmp_path / "nights" / "night-1", tmp_path / "release")
    history.nights[0].outcome, history.nights[0].reference = "passed", str(reference)
    shutil.rmtree(reference)
    assert len(history_subject(history).summaries) == 1
