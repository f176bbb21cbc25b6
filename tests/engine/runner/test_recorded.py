"""GPT-4o's 200 published airline conversations, through faults, kills and empty accounts."""

import os
import random
import signal
import subprocess

import pyarrow.parquet as pq
import pytest

import tausweep
from tests.recorded import (
    AIRLINE,
    REQUESTS,
    assert_each_once_with_its_recordings_reward,
    figures,
    started,
    wait_until_served,
)
from tests.support import PUBLISHED, TAUSWEEP, cli, recorded_provider


@pytest.mark.parametrize(
    "conditions",
    [
        ["--outage", "1", "60", "--latency", "0.1"],
        [],
        ["--faults", "0.1"],
        ["--faults", "0.3"],
        ["--rpm", "24000"],
    ],
    ids=" ".join,
)
def test_the_published_row(conditions, tmp_path):
    with recorded_provider("--strict", *conditions) as provider:
        result = cli(*AIRLINE, "--out", tmp_path, env=provider.env)
        stats = provider.stats()
    assert result.returncode == 0, result.stderr
    assert "0.420  0.273  0.220  0.200" in result.stdout
    assert figures(tmp_path) == PUBLISHED
    assert [stats.get(name, 0) for name in ("mismatches", "repeated", "unknown", "off_script")] == [
        0
    ] * 4
    rows = assert_each_once_with_its_recordings_reward(tmp_path)
    calls = [call for row in rows for call in row["calls"]]
    assert len(calls) == stats["served"] == REQUESTS
    assert sum(call["attempts"] for call in calls) == stats["requests"]
    assert sum(call["input_tokens"] for call in calls) == stats["prompt_tokens"]
    dollars = (stats["prompt_tokens"] * 2.5 + stats["completion_tokens"] * 10) / 1e6
    assert sum(row["cost"] for row in rows) == pytest.approx(dollars)
    assert list((tmp_path / "journal").iterdir()) == []
    if "--outage" in conditions:
        assert result.stderr.count("openai/gpt-4o is failing") == 1
        # Each episode meets it once, and then only probes go out.
        assert 0 < stats["faults"] < 260


def test_twenty_kills_cost_only_what_was_in_flight(tmp_path):
    concurrency, kills = 4, sorted(random.Random(0).sample(range(1, REQUESTS - 200), 20))
    with recorded_provider("--strict", "--latency", "0.005") as provider:
        command = [*AIRLINE, "--out", tmp_path, "--concurrency", concurrency]
        for at in kills:
            with started(provider, *command) as process:
                wait_until_served(provider, max(at, provider.stats().get("served", 0) + 1), process)
            for part in (tmp_path / "episodes").iterdir():
                assert pq.read_table(part).num_rows
            command = ["resume", tmp_path]
        assert cli(*command, env=provider.env).returncode == 0
        stats = provider.stats()
    rows = assert_each_once_with_its_recordings_reward(tmp_path)
    assert stats["mismatches"] == 0
    assert stats["served"] - sum(row["requests"] for row in rows) <= len(kills) * concurrency
    assert not any(call["spent"] for row in rows for call in row["calls"])


def test_an_empty_account_pays_for_nothing_twice(tmp_path):
    with recorded_provider("--quota", 1500) as provider:
        result = cli(*AIRLINE, "--out", tmp_path, env=provider.env)
        paid = provider.stats()["served"]
    assert (result.returncode, paid) == (3, 1500)
    assert result.stderr.count("no credit left") == 1
    assert cli("report", tmp_path).returncode == 3
    with recorded_provider("--strict") as provider:
        assert cli("resume", tmp_path, env=provider.env).returncode == 0
        paid += provider.stats()["served"]
    rows = assert_each_once_with_its_recordings_reward(tmp_path)
    assert paid == sum(not call["spent"] for row in rows for call in row["calls"])


def test_a_wrong_key_is_said_once_and_resumes_with_the_right_one(tmp_path):
    with recorded_provider("--key", "right-key") as provider:
        result = cli(*AIRLINE, "--out", tmp_path, env=provider.env)
        assert (result.returncode, result.stdout) == (3, "")
        assert result.stderr.count("OPENAI_API_KEY") == 1
        assert "Traceback" not in result.stderr
        assert provider.stats()["requests"] <= 8
        fixed = provider.env | {"OPENAI_API_KEY": "right-key"}
        assert cli("resume", tmp_path, "--concurrency", 50, env=fixed).returncode == 0
    assert figures(tmp_path) == PUBLISHED


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM], ids=["SIGINT", "SIGTERM"])
def test_a_signal_keeps_the_replies_on_their_way(number, tmp_path):
    with recorded_provider("--strict", "--latency", "0.1") as provider:
        with started(provider, *AIRLINE, "--out", tmp_path, "--concurrency", 100) as process:
            wait_until_served(provider, 1000, process)
            process.send_signal(number)
            out, _ = process.communicate(timeout=60)
        assert process.returncode == 130
        assert "Incomplete" in out or "INCOMPLETE" in out
        assert provider.stats()["served"] < REQUESTS
        assert cli("resume", tmp_path, env=provider.env).returncode == 0
        stats = provider.stats()
    assert (stats["served"], stats["repeated"], stats["peak_in_flight"]) == (REQUESTS, 0, 100)
    assert figures(tmp_path) == PUBLISHED


def test_a_second_signal_does_not_wait_and_a_second_writer_is_refused(tmp_path):
    with (
        recorded_provider("--latency", "500") as provider,
        started(provider, *AIRLINE, "--out", tmp_path) as process,
    ):
        wait_until_served(provider, 1, process)
        second = cli("resume", tmp_path, env=provider.env)
        assert (second.returncode, "Another process" in second.stderr) == (2, True)
        process.send_signal(signal.SIGINT)
        assert any("Ctrl-C again" in line for line in process.stderr)
        process.send_signal(signal.SIGINT)
        assert process.wait(timeout=15) == 130


def test_a_full_disk_stops_cleanly_and_loses_nothing(tmp_path):
    resource = pytest.importorskip("resource")

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (250_000, 250_000))

    with recorded_provider("--strict") as provider:
        command = [*TAUSWEEP, *AIRLINE, "--out", tmp_path, "--concurrency", "200"]
        result = subprocess.run(
            command, env=os.environ | provider.env, preexec_fn=limit, capture_output=True, text=True
        )
        assert result.returncode == 3
        assert "cannot be written" in result.stderr
        assert "Traceback" not in result.stderr
        assert cli("resume", tmp_path, env=provider.env).returncode == 0
        assert provider.stats()["served"] == REQUESTS
    assert figures(tmp_path) == PUBLISHED


def test_a_budget_finishes_what_it_starts_and_counts_across_resumes(tmp_path):
    def spent(provider):
        stats = provider.stats()
        return (stats["prompt_tokens"] * 2.5 + stats["completion_tokens"] * 10) / 1e6

    with recorded_provider("--strict") as provider:
        result = cli(
            *AIRLINE, "--out", tmp_path, "--budget", 10, "--concurrency", 200, env=provider.env
        )
        assert (result.returncode, "budget of $10" in result.stdout) == (3, True)
        assert 9 < spent(provider) < 10.1
        stored = sum(tausweep.load_run(tmp_path).episodes["cost"].to_pylist())
        assert stored > 0.6 * spent(provider)
        assert cli("resume", tmp_path, env=provider.env).returncode == 3
        assert spent(provider) < 10.1
        assert cli("resume", tmp_path, "--budget", "$20", env=provider.env).returncode == 3
        assert 19 < spent(provider) < 20.1
        assert cli("resume", tmp_path, "--budget", "none", env=provider.env).returncode == 0
        assert provider.stats()["served"] == REQUESTS
    assert figures(tmp_path) == PUBLISHED
