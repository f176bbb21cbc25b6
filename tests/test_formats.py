"""A run of each released format opens, whole. The folders in `fixtures/` are never regenerated."""

import json
import shutil

import pytest

import tausweep
from tausweep.store.record import FORMAT
from tests.support import ROOT, cli, mock_provider


@pytest.fixture
def first_format(tmp_path):
    """Two of four episodes are stored, and the journal has 11 replies of a third."""
    return shutil.copytree(ROOT / "tests" / "fixtures" / "format-1", tmp_path / "run")


def test_every_format_has_a_fixture():
    found = {folder.name for folder in (ROOT / "tests" / "fixtures").glob("format-*")}
    assert found == {f"format-{number}" for number in range(1, FORMAT + 1)}


def test_format_1_is_read(first_format):
    run = tausweep.load_run(first_format)
    assert run.episodes.select(["task_id", "reward", "requests"]).to_pylist() == [
        {"task_id": "0", "reward": 0.0, "requests": 9},
        {"task_id": "1", "reward": 1.0, "requests": 12},
    ]
    assert (run.calls.num_rows, len(run.errors())) == (21, 1)
    report = cli("report", first_format, "--json")
    (group,) = json.loads(report.stdout)["groups"]
    assert (report.returncode, group["episodes"]) == (3, 2)
    assert group["cost"] == pytest.approx(0.049485)
    assert cli("rescore", first_format).returncode == 0


def test_format_1_is_resumed_from_its_journal(first_format):
    with mock_provider("--domain", "hotel") as provider:
        result = cli("resume", first_format, env={"MOCK_BASE_URL": provider.url})
        served = provider.stats()["served"]
    assert result.returncode == 0, result.stderr
    calls = tausweep.load_run(first_format).calls
    assert (calls.num_rows, any(calls["spent"].to_pylist())) == (21 + 11 + served, False)
