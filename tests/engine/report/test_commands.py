import json
import re
import urllib.error
import urllib.request

import pytest

from tausweep.analysis.tables.groups import load_groups
from tausweep.errors import UsageError
from tausweep.report.conversation import find_episode
from tausweep.store.reader import load_run
from tests.engine.analysis.stored import group, write_part, write_run
from tests.support import PUBLISHED, TAUSWEEP, cli, recorded_provider, serving

GOOD, BAD = "1111 " * 10, "0100 " * 10


def test_the_recorded_run_gives_the_published_row(tmp_path):
    run = tmp_path / 'it\'s a "run" [1]*?'
    with recorded_provider() as provider:
        options = ("--domain", "airline", "--model", "openai/gpt-4o", "--trials", 4)
        assert cli("run", *options, "--out", run, env=provider.env).returncode == 0
    done = cli("report", run, "--json")
    (found,) = json.loads(done.stdout)["groups"]
    assert done.returncode == 0
    assert found["pass_hat"] == pytest.approx(PUBLISHED, abs=0.0005)
    assert (found["noop"]["score"], found["stops"]["user_stop"]) == (0.38, 147)
    usage = json.loads(cli("profile", run, "--json").stdout)["usage"]
    assert sum(each["cost"] for each in usage) == pytest.approx(found["cost"])


def test_report_exits_3_when_incomplete_and_2_when_not_a_run(tmp_path):
    done = cli("report", write_run(tmp_path / "run", group("1. ..")), "--csv")
    assert (done.returncode, done.stderr[:10], done.stdout[:10]) == (3, "INCOMPLETE", "run,setup,")
    done = cli("report", tmp_path)
    assert (done.returncode, done.stdout) == (2, "")
    assert "has no run.json" in done.stderr


def test_profile_prints_in_any_encoding(tmp_path):
    done = cli("profile", write_run(tmp_path, group(GOOD)), env={"PYTHONIOENCODING": "ascii"})
    assert done.returncode == 0
    assert "Cost $10.00" in done.stdout
    assert "Bottleneck: provider" in done.stdout


@pytest.mark.parametrize(
    ("candidate", "options", "status", "words"),
    [
        (BAD, ["--gate"], 1, "Verdict: regressed"),
        (BAD, ["--json"], 0, '"outcome": "regressed"'),
        (BAD, ["--gate", "--margin", "0.7"], 0, "each run would need about"),
        ("000. " * 10, ["--gate"], 3, "INCOMPLETE"),
        ("1111", ["--gate"], 2, "--shared"),
    ],
)
def test_the_gates_exit_status(tmp_path, candidate, options, status, words):
    run = write_run(tmp_path / "at 03:00", group(GOOD), group(candidate, model="ollama/llama:8b"))
    done = cli("compare", f"{run}:m", f"{run}:llama:8b", *options)
    assert done.returncode == status
    assert words in " ".join((done.stdout + done.stderr).split())


def test_view_prints_one_conversation_as_text(tmp_path):
    toggle = [{"name": "toggle_data", "arguments": "{}"}]
    said = {"role": "user", "by": "user", "content": "\x1b]0;x\x07[bold]hi", "tool_calls": toggle}
    run = write_run(
        tmp_path, group("10", episode=lambda *_: {"messages": [said]}), group("11", label="b")
    )
    out = cli("view", run, "--task", 0, "--trial", 1, "--agent", "m").stdout
    assert "trial 1: failed" in out
    assert "[0] customer\n  \\x1b]0;x\\x07[bold]hi\n  → toggle_data {}" in out
    assert re.search(r'orders 7 status \(value\) +"refunded" +"pending"', out)


@pytest.mark.parametrize(
    ("task", "trial", "cause"),
    [("0", 0, "--agent 'b'"), ("11", 0, "nearest is '1'"), ("1", 2, "0 to 1"), ("1", 1, "resume")],
)
def test_view_says_why_it_has_no_such_conversation(tmp_path, task, trial, cause):
    groups = load_groups(load_run(write_run(tmp_path, group("10 1."), group("11", label="b"))))
    with pytest.raises(UsageError, match=cause):
        find_episode(groups, task, trial)


def get(url, **headers):
    try:
        with urllib.request.urlopen(urllib.request.Request(url, headers=headers)) as reply:
            return reply.status, reply.read().decode()
    except urllib.error.HTTPError as error:
        return error.code, error.read().decode()


def test_view_serves_a_growing_run_and_nothing_else(tmp_path):
    setup, suite, rows = group("10")
    write_run(tmp_path, (setup, suite, []))
    with serving(*TAUSWEEP, "view", tmp_path) as server:
        url, episode = server.url, f"episode/0-{setup.id}/0/1"
        assert url.startswith("http://127.0.0.1:")
        assert "INCOMPLETE" in get(url)[1]
        assert get(url + episode)[0] == 404
        write_part(tmp_path, "later", rows)
        assert "INCOMPLETE" not in get(url)[1]
        assert json.loads(get(url + episode)[1])["passed"] is False
        names = [f"0-{setup.id}/0/{trial}" for trial in (0, 1)]
        assert json.loads(get(f"{url}search?text=PLEASE+(0/1")[1]) == names[1:]
        assert json.loads(get(f"{url}search?text=order")[1]) == names
        assert get(f"{url}search/0-{setup.id}?text=order")[1] == "[[0,0],[0,1]]"
        for path in ("run.json", "tasks/", "../run.json", "episode/x/0/0", f"{episode}0"):
            assert get(url + path)[0] == 404
        for host in ("example.test", "localhost.example.test:80", "127.0.0.1.example.test", ""):
            assert get(url + episode, Host=host)[0] == 403
        assert get(url + episode, Host="localhost:9000")[0] == 200
