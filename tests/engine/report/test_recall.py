"""Where a sign of memory is shown. `tests/engine/disguise/` tests what counts as one."""

import json

from tausweep.report import recall
from tausweep.report.terminal import print_scores
from tausweep.store.reader import load_run
from tests.engine.disguise.commands import command
from tests.engine.report.pages import remembering

SENTENCE = "In message 1, the agent used L-1077, a real id that it was never shown."


def test_the_end_of_a_run_and_the_printed_conversation_name_the_id(tmp_path, capsys):
    print_scores(load_run(remembering(tmp_path)))
    said = " ".join(capsys.readouterr().out.split())
    assert "Sign of memory (unseen_id): in 2 of 6 episodes" in said
    assert "L-1077 in trial 0 of task 0, L-1077 in trial 0 of task 2" in said
    assert SENTENCE in command("view", tmp_path, "--task", "2")
    assert "Sign of memory" not in command("view", tmp_path, "--task", "1")
    assert json.loads(command("report", tmp_path, "--json"))["recalled_sample"] is None


def test_a_count_from_a_sample_says_so_and_triage_reads_all(tmp_path, monkeypatch):
    monkeypatch.setattr(recall, "_MOST_EPISODES", 4)
    page = remembering(tmp_path) / "page.html"
    sampled = "in 1 of a sample of 4 of the 6 episodes"
    assert sampled in command("report", tmp_path, "--html", page)
    for text in (sampled, "flag: unseen_id (in a sample)"):
        assert text in page.read_text()
    assert page.read_text().count(SENTENCE) == 2  # Task 2 is outside the sample.
    data = json.loads(command("report", tmp_path, "--json"))
    assert (len(data["recalled"]), data["recalled_sample"]) == (1, {"episodes": 4, "of": 6})
    assert "in 2 of 6 episodes" in command("triage", tmp_path)
