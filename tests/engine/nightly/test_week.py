"""A week of the guide's job on the mock, with a bad night, a killed one and a change of model."""

import json
import subprocess
import time

import pytest
from typer.testing import CliRunner

import tausweep
from tausweep.cli.app import build
from tausweep.mock.library import Library
from tausweep.mock.provider import Conditions, Provider
from tausweep.mock.server import Server
from tausweep.mock.simulation import Simulation
from tausweep.store.history import History
from tests.engine.mock.stage import in_background
from tests.support import TAUSWEEP

SWEEP = """\
domains = ["hotel"]
num_tasks = 30
trials = 3
[[customers]]
model = "mock/customer"
[[agents]]
label = "ours"
model = "mock/{model}"
[endpoints.mock.prices]
customer = {{ input = 1, output = 1 }}
{model} = {{ input = 1, output = 1 }}
"""
NIGHTLY = ["nightly", "nightly.toml", "--history", "nights", "--detect", "0.25"]


def test_each_morning_is_right(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("COLUMNS", raising=False)  # As under cron. pytest-xdist sets it.
    library = Library([tausweep.load_domain("hotel")])

    def serving(seed, slip=0.1, **conditions):
        server = Server(
            Provider(Simulation(library, seed=seed, slip=slip), Conditions(**conditions))
        )
        monkeypatch.setenv("MOCK_BASE_URL", server.url)
        return server

    def night(seed, *options, slip=0.1, model="first"):
        (tmp_path / "nightly.toml").write_text(SWEEP.format(model=model))
        with in_background(serving(seed, slip)):
            done = CliRunner().invoke(build(), [*NIGHTLY, *options], catch_exceptions=False)
        history = History("nights")
        return done, tausweep.load_run(history.run_of(history.nights[-1]))

    def opening(done):
        lines = done.stdout.partition("\n\n")[0].splitlines()
        assert len(lines) <= 10
        return lines[0], " ".join(" ".join(lines).split())

    done, monday = night(1)
    assert (done.exit_code, opening(done)[0]) == (0, "Verdict: nothing to compare with yet")
    assert monday.episodes.num_rows == 90

    done, tuesday = night(2)
    verdict, text = opening(done)
    assert (done.exit_code, verdict) == (0, "Verdict: passed")
    assert tuesday.complete
    assert tuesday.episodes.num_rows in (30, 60)
    assert f"spared {90 - tuesday.episodes.num_rows} more" in text
    assert tuesday.record.setups[0].early_stop.reason == "a fall of 0.25 is ruled out"

    done, wednesday = night(3, slip=0.7)
    verdict, text = opening(done)
    assert (done.exit_code, verdict) == (1, "Verdict: regressed")
    assert "hotel · ours regressed 0." in text
    assert "Main new failure: " in text
    assert wednesday.record.setups[0].early_stop.reason == "a fall is established"

    server = serving(4, latency=0.02)
    with in_background(server):
        command = [*TAUSWEEP, *NIGHTLY, "--concurrency", "2"]
        with subprocess.Popen(command, stderr=subprocess.DEVNULL) as job:
            while server.provider.stats["served"] < 40 and job.poll() is None:
                time.sleep(0.01)
            with pytest.raises(tausweep.UsageError, match="Another job is using"):
                CliRunner().invoke(build(), NIGHTLY, catch_exceptions=False)
            job.kill()
    assert History("nights").nights[-1].outcome == "incomplete"

    done, thursday = night(4, "--json")
    data = json.loads(done.stdout)
    assert (done.exit_code, data["outcome"], len(thursday.record.launches)) == (0, "passed", 2)
    assert f"Resuming the unfinished {thursday.path.name}" in done.stderr
    [pair] = data["comparison"]["pairs"]
    assert pair["baseline"]["runs"] == [monday.location, tuesday.location]

    done, friday = night(5, slip=0.5, model="second")
    assert (done.exit_code, friday.episodes.num_rows) == (0, 90)
    assert 'new line starts, as agent.model was "mock/first" and is now' in opening(done)[1]

    done, _ = night(6, "--markdown", slip=0.5, model="second")
    assert (done.exit_code, opening(done)[0]) == (0, "## Verdict: passed")
    assert done.stdout.partition("\n\n")[2].startswith("<details>")

    nights = History("nights").nights
    assert [each.outcome for each in nights] == ["passed"] * 2 + ["regressed"] + ["passed"] * 3
    page = (tmp_path / "nights" / "index.html").read_text("utf-8")
    assert all(each.name in page for each in nights)

    with in_background(serving(2)):
        assert CliRunner().invoke(build(), ["resume", tuesday.location]).exit_code == 0
    finished = tausweep.load_run(tuesday.path)
    assert (finished.episodes.num_rows, finished.record.setups[0].early_stop) == (90, None)
