import gzip
import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import tausweep
from tausweep import UsageError, load_run
from tausweep.formats import files as results_file
from tausweep.formats.importer.run import Given, import_file
from tausweep.rescore.verify import verify
from tests.engine.formats.upstream_files import RECORDED, entries, imported, results, rows
from tests.support import PUBLISHED, cli, mock_provider, reference, reference_json


def test_the_published_run_keeps_its_rewards_and_is_a_baseline(tmp_path):
    old, new = tmp_path / "old", tmp_path / "new"
    named = ("--domain", "airline", "--model", "openai/gpt-4o")
    done = cli("import", reference(RECORDED), *named, "--out", old, "--json")
    assert done.returncode == 0, done.stderr
    said = json.loads(done.stdout)
    assert said["pass_hat"] == said["upstream_pass_hat"] == pytest.approx(PUBLISHED, abs=5e-4)
    assert (said["observations"], said["differing_observations"]) == (1164, 120)
    assert (said["disagreements"], len(said["changed_instructions"])) == ([], 37)
    stored = {(row["task_id"], row["trial"]): row for row in rows(load_run(old))}
    recorded = {(str(e["task_id"]), e["trial"]): e["reward"] for e in reference_json(RECORDED)}
    assert {key: row["reward"] for key, row in stored.items()} == recorded
    assert {row["cost"] for row in stored.values()} == {None}
    assert {call["input_tokens"] for row in stored.values() for call in row["calls"]} == {None}

    assert verify(load_run(old)).differing_episodes == 0
    assert "Published: leaderboard" in cli("report", old).stdout
    assert tausweep.run(domain="airline", agent="noop", out=new).complete
    assert "37 missing or changed" in cli("compare", old, new).stderr
    compared = cli("compare", old, new, "--shared")
    assert compared.returncode == 0, compared.stderr


def test_a_tau3_run_is_a_baseline_for_its_split(tmp_path):
    old, new = tmp_path / "old", tmp_path / "new"
    done = cli("import", reference("tau3/recorded/airline_gpt-4.1.json.gz"), "--out", old)
    assert done.returncode == 0
    assert "task 29 trial 0 (1 → 0)" in done.stdout
    with mock_provider("--domain", "tau3-airline") as server:
        flags = ("--domain", "tau3-airline", "--split", "test", "--model", "openai/noop")
        assert cli("run", *flags, "--out", new, env=server.env).returncode == 0
    compared = cli("compare", old, new, "--shared")
    assert (compared.returncode, "9 shared" in compared.stdout) == (0, True)


def test_a_wrong_recorded_reward_is_reported_and_not_believed(tmp_path):
    file = entries()
    file[0]["reward"] = 1.0
    run, findings = imported(tmp_path, file)
    assert findings.disagreements == [{"task_id": "0", "trial": 0, "recorded": 1.0, "reward": 0.0}]
    assert rows(run)[0]["reward"] == 0
    assert "task 0 trial 0 (1 → 0)" in " ".join(run.record.notes)


def test_a_providers_failure_is_unscored_and_both_figures_are_given(tmp_path):
    file = entries(13)[11:]
    assert [entry["reward"] for entry in file] == [1, 1]
    error = "litellm.RateLimitError: slow down, sk-abcdefghijklmnop at /v1?key=hunter2"
    file[1] |= {"reward": 0.0, "traj": [], "info": {"error": error, "traceback": ""}}
    (tmp_path / "r.json").write_text(json.dumps(file))
    done = cli("import", tmp_path / "r.json", "--out", tmp_path / "run", "--json")
    said = json.loads(done.stdout)
    assert (done.returncode, said["complete"], said["exceptions"]) == (0, False, {"unscored": 1})
    assert (said["upstream_pass_hat"], said["bounds"]) == ({"1": 0.5}, {"1": [0.5, 1.0]})
    [stored] = load_run(tmp_path / "run").errors()
    assert stored["error"] == "litellm.RateLimitError: slow down, [redacted] at /v1?key=[redacted]"


def test_missing_and_unfinished_episodes_leave_the_run_incomplete(tmp_path):
    file = entries(52)
    del file[3]["traj"][-2:]
    run, findings = imported(tmp_path, file)
    assert (run.episodes.num_rows, run.complete, findings.unfinished) == (51, False, 1)
    assert "The file lacks 48 episodes of its tasks and trials." in run.record.notes


def test_gaps_in_trial_numbers_are_closed(tmp_path):
    run, _ = imported(tmp_path, [entries(1)[0] | {"trial": trial} for trial in (3, 10**12)])
    assert run.complete
    assert [row["trial"] for row in rows(run)] == [0, 1]


SAVED = {
    "bom": lambda text: text.encode("utf-8-sig"),
    "crlf": lambda text: f"\n{text}\n\n".replace("\n", "\r\n").encode(),
    "utf-16": lambda text: text.encode("utf-16"),
    "gzip": lambda text: gzip.compress(text.encode()),
    "sorted": lambda text: json.dumps(json.loads(text), sort_keys=True).encode(),
}


@pytest.mark.parametrize("saved", SAVED)
def test_a_resaved_file_imports_the_same(tmp_path, saved):
    clean, _ = imported(tmp_path / "clean", entries())
    file = tmp_path / "results.json"
    file.write_bytes(SAVED[saved](json.dumps(entries(), indent=2, ensure_ascii=False)))
    import_file(file, tmp_path / "run", Given(domain=" Airline"))
    again = load_run(tmp_path / "run")
    expected = [row | {"run_id": again.record.run_id} for row in rows(clean)]
    assert (rows(again), again.record.notes) == (expected, clean.record.notes)


def _json(value):
    return json.dumps(value).encode()


REFUSED = {
    "is empty": lambda: (b" \n", {}),
    "holds no episodes": lambda: (b"[]", {}),
    "is not JSON": lambda: (b"task_id,reward\n0,1\n", {}),
    "is not UTF-8 text": lambda: (b"PAR1\xff\xfe\x15", {}),
    "JSON, but not a results file": lambda: (reference("tau1/airline/tools.json").read_bytes(), {}),
    "nests too deeply": lambda: (b"[" * 200_000, {}),
    "goes on after": lambda: (_json(entries()) * 2, {}),
    "not valid JSON": lambda: (_json(entries()).replace(b":", b";", 1), {}),
    "no comma before a closing bracket": lambda: (_json(entries())[:-1] + b",]", {}),
    "gzip data ends early": lambda: (gzip.compress(_json(entries()))[:-50], {}),
    "is damaged": lambda: (gzip.compress(b"[]")[:-8] + bytes(8), {}),
    r"duplicate episodes \(task 0, trial 0": lambda: (_json(entries() + entries(1)), {}),
    r"entry 2 .* \(trial: field required": lambda: (
        _json([*entries(1), {"task_id": 1, "reward": 0, "traj": []}]),
        {},
    ),
    "for airline, not retail": lambda: (_json(entries()), {"domain": "retail"}),
    "for airline, not hotel": lambda: (_json(entries()), {"domain": "hotel"}),
    "another edition.*--domain airline": lambda: (_json(entries()), {"domain": "tau3-airline"}),
    "another edition.*--domain tau3-retail": lambda: (
        _json(results("retail", "5")),
        {"domain": "retail"},
    ),
    "for tau3-retail, not tau3-airline": lambda: (
        _json(results("retail", "5")),
        {"domain": "tau3-airline"},
    ),
    "split train of tau3-retail lacks": lambda: (_json(results("retail", "5")), {"split": "train"}),
    r"airline lacks \(50\)": lambda: (_json([*entries(), entries(1)[0] | {"task_id": 50}]), {}),
    "tool-calling agent's, not react's": lambda: (_json(entries()), {"agent": "react"}),
    "out of turn": lambda: (_json([e | {"traj": e["traj"][2:]} for e in entries()]), {}),
}


@pytest.mark.parametrize("cause", REFUSED)
def test_a_bad_file_is_refused_with_its_cause_and_leaves_no_folder(tmp_path, cause):
    content, flags = REFUSED[cause]()
    (tmp_path / "results.json").write_bytes(content)
    with pytest.raises(UsageError, match=cause):
        import_file(tmp_path / "results.json", tmp_path / "run", Given(**flags))
    assert not (tmp_path / "run").exists()


@settings(max_examples=150, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.data(), st.booleans())
def test_a_file_cut_anywhere_is_called_cut_short(tmp_path, data, escaped):
    entry = {"reward": -1.5e-7, "traj": [{"content": "Hi’ 😀\n", "a": None, "b": False}]}
    whole = json.dumps([entry, entry], indent=1, ensure_ascii=escaped).encode()
    (tmp_path / "r.json").write_bytes(whole[: data.draw(st.integers(1, len(whole) - 1))])
    with pytest.raises(UsageError, match="is cut short"):
        import_file(tmp_path / "r.json", tmp_path / "run", Given())


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_the_size_limit_holds_after_unpacking(tmp_path, monkeypatch, pack):
    monkeypatch.setattr(results_file, "MAX_BYTES", 1 << 20)
    (tmp_path / "r.json").write_bytes(pack(b" " * (2 << 20)))
    with pytest.raises(UsageError, match="too large, at over 1 MiB"):
        import_file(tmp_path / "r.json", tmp_path / "run", Given())


def test_the_command_exits_2_and_never_writes_over_a_run(tmp_path):
    run, _ = imported(tmp_path, entries())
    done = cli("import", tmp_path / "results.json", "--out", run.path)
    assert (done.returncode, done.stdout) == (2, "")
    assert "already holds a run" in done.stderr
