"""`tausweep mock` and `tausweep demo` as processes, through the real client."""

import json
import socket
from pathlib import Path

import pytest
from openai import OpenAI

from tausweep import load_domain
from tausweep.store.reader import load_run
from tests.engine.mock import stage
from tests.support import PUBLISHED, cli, mock_provider, reference

NOWHERE = "http://127.0.0.1:9"


def rows(run):
    return load_run(run).read(["domain", "model", "task_id", "trial", "reward"]).to_pylist()


def assert_failures_are_the_slips(found, **options):
    for row in found:
        domain = load_domain(row["domain"])
        slip = stage.slip_of(
            domain, domain.task(row["task_id"]), row["model"], row["trial"], **options
        )
        assert row["reward"] == (slip is None), row
    assert {row["reward"] for row in found} == {0, 1}


def test_the_demo_needs_nothing_and_ignores_providers_and_proxies(tmp_path):
    env = dict.fromkeys(["HTTP_PROXY", "http_proxy", "ALL_PROXY", "MOCK_BASE_URL"], NOWHERE)
    env |= {"MOCK_API_KEY": "not a key", "TAUSWEEP_DATA": str(tmp_path / "data")}
    done = cli("demo", cwd=tmp_path, env=env)
    assert done.returncode == 0, done.stderr
    assert (done.stdout + done.stderr).lower().count("simulated") == 1
    assert done.stdout.count("pass^k") == 2
    (run,) = (tmp_path / "runs").iterdir()
    assert str(Path("runs", run.name, "report.html")) in done.stdout
    assert "slip-0.4" in (run / "report.html").read_text(encoding="utf-8")
    assert not (tmp_path / "data").exists()
    assert load_run(run).read(["cost"])["cost"].null_count == 0
    assert len(rows(run)) == 800
    assert_failures_are_the_slips(rows(run)[::9])

    again = cli("demo", "--out", run)
    assert again.returncode == 2
    assert "Traceback" not in again.stderr


def test_both_sides_of_telecom_through_a_preset_that_starts_with_no_label(tmp_path):
    reference()
    with mock_provider("--slip", 0.3, "--seed", 3, "--faults", 0.02) as server:
        flags = ["--model", "openai/a", "--user-model", "openai/b", "--out", tmp_path / "run"]
        done = cli("run", "--domain", "tau3-telecom", "--split", "small", *flags, env=server.env)
        stats = server.stats()
    assert done.returncode == 0, done.stderr
    assert stats["conversations"] == len(rows(tmp_path / "run")) == 20
    assert stats["unlabelled"] > 0 == stats["unknown"] == stats["refused"]
    assert_failures_are_the_slips(rows(tmp_path / "run"), seed=3, slip=0.3)


def test_replay_gives_the_published_row(tmp_path):
    reference()
    with mock_provider("--replay") as server:
        flags = ["--model", "openai/gpt-4o", "--trials", 4, "--out", tmp_path / "run"]
        done = cli("run", "--domain", "airline", *flags, env=server.env)
        stats = server.stats()
    assert done.returncode == 0, done.stderr
    (group,) = json.loads(cli("report", tmp_path / "run", "--json").stdout)["groups"]
    assert {k: round(value, 3) for k, value in group["pass_hat"].items()} == PUBLISHED
    assert stats["off_script"] == stats["repeated"] == stats["unknown"] == 0


def test_a_run_goes_on_against_another_mock_with_its_own_domain_and_tasks(tmp_path):
    action = {"name": "renew", "arguments": {"loan_id": "L2", "weeks": 4}}
    task = {"id": "from/a file", "instruction": "You want four weeks.", "actions": [action]}
    (tmp_path / "tasks.json").write_text(json.dumps([task]))
    chosen = ["--domain", stage.__file__, "--tasks", tmp_path / "tasks.json"]
    with mock_provider(*chosen, "--quota", 3) as server:
        flags = ["--model", "mock/reference", "--out", tmp_path / "run"]
        assert cli("run", *chosen, *flags, env={"MOCK_BASE_URL": server.url}).returncode == 3
    with mock_provider(*chosen) as server:
        done = cli("resume", tmp_path / "run", env={"MOCK_BASE_URL": server.url})
        assert server.stats()["conversations"] == 0
    assert done.returncode == 0, done.stderr
    assert [row["reward"] for row in rows(tmp_path / "run")] == [1]


def test_it_never_downloads(tmp_path, monkeypatch, capfd):
    monkeypatch.setenv("TAUSWEEP_DATA", str(tmp_path / "data"))
    with mock_provider() as server, OpenAI(base_url=server.url, api_key="none") as client:
        asked = [{"role": "system", "content": "No task's instruction."}]
        client.chat.completions.create(model="any", messages=asked)
        assert server.stats()["unknown"] == 1
    assert not (tmp_path / "data").exists()
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize(
    ("flags", "named"),
    [
        (["--domain", "hotl"], "'hotel'"),
        (["--domain", "hotel", "--split", "tset"], "'test'"),
        (["--tasks", "tasks.json"], "--domain"),
        (["results.json"], "--replay"),
        (["--latency", "nan"], "--latency"),
    ],
    ids=str,
)
def test_bad_usage(flags, named):
    done = cli("mock", "--port", 0, "--lifetime", 0, *flags)
    assert (done.returncode, done.stdout) == (2, "")
    assert named in done.stderr


def test_a_taken_port_is_named_and_the_lifetime_ends_it():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        refused = cli("mock", "--port", port, "--lifetime", 0)
    assert (refused.returncode, f"port {port}" in refused.stderr) == (2, True)
    done = cli("mock", "--port", 0, "--lifetime", 0.1)
    assert (done.returncode, done.stdout.endswith("/v1\n"), done.stderr) == (0, True, "")
