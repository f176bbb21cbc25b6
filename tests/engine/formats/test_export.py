import gzip
import json

import pytest

import tausweep
from tausweep import UsageError, export_run
from tausweep.formats import export as runs
from tausweep.store import writer
from tests.engine.formats.upstream_files import entries, exported, imported
from tests.support import cli, reference_json


def test_the_published_run_comes_out_as_it_went_in(tmp_path, monkeypatch):
    monkeypatch.setattr(writer, "PART_ROWS", 64)
    monkeypatch.setattr(runs, "_EPISODES_HELD", 70)
    recorded = entries(200)
    run, _ = imported(tmp_path, recorded[::-1])
    assert len(run.parts) > 1
    goals = reference_json("tau1/airline/goals.json")["test"]
    for entry in recorded:
        # The two things that upstream has since edited.
        entry["info"]["task"]["instruction"] = (
            run.suite(run.record.setups[0]).tasks[entry["task_id"]].instruction
        )
        if "gt_data_hash" in (checks := (entry["info"]["reward_info"] or {}).get("info", {})):
            checks["gt_data_hash"] = goals[entry["task_id"]]
    assert exported(run) == recorded
    text = run.path.with_name("exported.json").read_text()
    assert text == json.dumps(json.loads(text), indent=2)


def test_chat_lines_end_on_the_agent_and_may_be_successes_only(tmp_path):
    recorded = entries(13)
    run, _ = imported(tmp_path, recorded)
    assert len(exported(run, format="chat")) == 13
    lines = exported(run, format="chat", successes=True)
    passed = [entry["traj"][:-1] for entry in recorded if entry["reward"] == 1]
    assert passed
    assert lines == [
        {"messages": traj, "tools": reference_json("tau1/airline/tools.json")} for traj in passed
    ]
    with pytest.raises(UsageError, match="add --format chat"):
        exported(run, successes=True)


def test_an_incomplete_run_is_exported_only_when_asked(tmp_path):
    run, _ = imported(tmp_path, [*entries(2), entries(1)[0] | {"trial": 1}])
    refused = cli("export", run.path, "--out", tmp_path / "out.json")
    assert refused.returncode == 3
    assert "1 not scored" in refused.stderr
    assert not (tmp_path / "out.json").exists()
    done = cli("export", run.path, "--incomplete")
    assert "is not its score" in done.stderr
    assert ["error" in each["info"] for each in json.loads(done.stdout)] == [False] * 3 + [True]


def test_each_setup_gets_a_file_of_its_own(tmp_path):
    entries()
    options = {"domain": ["airline", "retail"], "agent": ["reference", "noop"], "task_ids": [0]}
    run = tausweep.run(**options, out=tmp_path / "run")
    files = export_run(run, tmp_path / "all.json.gz")
    assert {f.name: json.loads(gzip.decompress(f.read_bytes()))[0]["reward"] for f in files} == {
        f"all-{domain}-{agent}.json.gz": agent == "reference"
        for domain in options["domain"]
        for agent in options["agent"]
    }
    [entry] = exported(run, agent="noop", domain="retail")
    assert entry["info"]["task"]["user_id"] == "yusuf_rossi_9620"
    with pytest.raises(UsageError, match="each of these 4 setups"):
        export_run(run)


def test_a_domain_with_no_upstream_has_the_chat_format_alone(tmp_path):
    run = tausweep.run(domain="hotel", agent="reference", out=tmp_path / "run")
    assert len(exported(run, format="chat")) == run.episodes.num_rows
    with pytest.raises(UsageError, match="use --format chat"):
        exported(run)
    for out, cause in ((run.path / "run.json", "would damage"), (tmp_path, "is a folder")):
        with pytest.raises(UsageError, match=cause):
            export_run(run, out, format="chat")


def test_a_chat_export_hides_the_customers_calls(tmp_path):
    entries()
    domain = tausweep.load_domain("tau3-telecom")
    task = next(t for t in domain.split() if {a.by for a in t.actions} == {"agent", "user"})
    run = tausweep.run(domain=domain, agent="reference", task_ids=[task.id], out=tmp_path / "run")
    [line] = exported(run, format="chat")
    calls = [call for m in line["messages"] for call in m.get("tool_calls", ())]
    assert [c["function"]["name"] for c in calls] == [
        a.name for a in task.actions if a.by == "agent"
    ]
    results = [m["tool_call_id"] for m in line["messages"] if m["role"] == "tool"]
    assert results == [call["id"] for call in calls]
