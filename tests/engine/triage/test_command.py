import json
from collections import Counter
from dataclasses import replace

import pyarrow.parquet as pq
import pytest

import tausweep
from tausweep.analysis.tables.groups import load_groups
from tausweep.mock.roles.mistakes import KINDS
from tausweep.store.writer import RunWriter
from tausweep.triage.run import triage
from tests.engine.mock.stage import slip_of
from tests.scripted import library, scripted
from tests.support import cli, mock_provider, recorded_provider, reference


def played(server, out, monkeypatch, **options):
    for name, value in server.env.items():
        monkeypatch.setenv(name, value)
    return tausweep.run(out=out, **options)


@pytest.mark.parametrize("name", ["hotel", "airline", "tau3-telecom"])
def test_it_names_the_injected_slip(name, tmp_path, monkeypatch):
    if name != "hotel":
        reference()
    domain = tausweep.load_domain(name)
    ids = [task.id for task in domain.split()][-50:]
    models = {"model": "openai/slip-1", "user_model": "openai/reference"}
    with mock_provider("--domain", name) as server:
        options = {"domain": name, "task_ids": ids, **models}
        run = played(server, tmp_path / "run", monkeypatch, **options)
    rows = triage(load_groups(run)).to_pylist()
    slips = [slip_of(domain, domain.task(r["task_id"]), "slip-1", r["trial"]) for r in rows]
    assert len(rows) == 50
    assert len(set(slips) & set(KINDS)) >= 4
    assert sum(r["class"] == slip for r, slip in zip(rows, slips, strict=True)) >= 0.95 * len(rows)
    assert not any(row["customer_suspected"] or row["cosmetic"] for row in rows)


def test_the_recorded_run(tmp_path, monkeypatch):
    with recorded_provider() as server:
        options = {"domain": "airline", "model": "openai/gpt-4o", "trials": 4}
        run = played(server, tmp_path / "run", monkeypatch, **options)
    shown = json.loads(cli("triage", run.path, "--json").stdout)
    rows = pq.read_table(run.path / "triage" / "classes.parquet").to_pylist()
    assert shown["failures"] == rows
    episodes = {row["episode_id"]: row for row in run.episodes.to_pylist() if not row["reward"]}
    assert sorted(row["episode_id"] for row in rows) == sorted(episodes)
    classes = Counter(row["class"] for row in rows)
    assert classes == shown["groups"][0]["classes"]
    assert classes == {
        "wrong_decision": 43,
        "wrong_argument": 37,
        "partial_resolution": 29,
        "out_of_steps": 5,
        "missing_information": 2,
    }
    (suspected,) = (episodes[row["episode_id"]] for row in rows if row["customer_suspected"])
    assert "please go ahead and issue the certificate" in suspected["messages"][-1]["content"]
    report = cli("report", run.path).stdout
    assert ["wrong_argument", "37", "31.9%"] in map(str.split, report.splitlines())


def test_a_run_that_is_being_written_and_whose_domain_is_gone(tmp_path):
    hostile = tausweep.Task("\x1b[2J[b]", "Ask.", outputs=["\x1b]0;x\x07"])
    with scripted(agent=["No."]) as server:
        run = server.run(tmp_path / "run", replace(library(), tasks=[hostile]))
    writer = RunWriter(run.path)
    try:
        done = cli("triage", run.path)
    finally:
        writer.close()
    assert done.returncode == 0
    assert "missing_information" in done.stdout
    assert "\x1b" not in done.stdout
    schema = pq.read_schema(run.path / "triage" / "classes.parquet")
    assert [f"{field.name} {field.type}" for field in schema] == [
        "episode_id string", "setup string", "task_id string", "trial int64", "class string",
        "first_wrong_step int64", "detail string", "cosmetic bool", "customer_suspected bool",
    ]  # fmt: skip
