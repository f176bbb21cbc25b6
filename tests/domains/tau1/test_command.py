import json
import re
import shlex

import pytest

from tausweep import UsageError, load_run
from tausweep_domains.tau1.command import main
from tests.support import cli, mock_provider, reference

MODELS = "--model reference --model-provider openai --user-model-provider openai"


@pytest.fixture(scope="module")
def server():
    reference()
    with mock_provider("--domain", "airline") as serving:
        yield serving


@pytest.fixture
def tau_bench(tmp_path, monkeypatch, server):
    monkeypatch.chdir(tmp_path)
    for name, value in server.env.items():
        monkeypatch.setenv(name, value)
    return lambda flags: main(shlex.split(f"--env airline {flags}"))


def test_it_leaves_the_file_and_the_lines_that_scripts_expect(tau_bench, tmp_path, capsys):
    assert tau_bench(f"{MODELS} --start-index 47 --end-index 99 --num-trials 2 --shuffle 1") == 0
    [file] = tmp_path.glob("results/*.json")
    assert re.fullmatch(r"tool-calling-reference-0.0_range_47-99_user-gpt-4o-llm_\d{10}", file.stem)
    order = [(entry["trial"], entry["task_id"]) for entry in json.loads(file.read_bytes())]
    assert order == [(trial, task) for trial in (0, 1) for task in (47, 48, 49)]
    assert load_run(file.with_suffix("")).complete
    out, path = capsys.readouterr().out, f"results/{file.name}"
    assert f"Running tasks 47 to 50 (checkpoint path: {path})\n" in out
    assert out.count("✅ task_id=") == 6
    assert out.endswith(
        "🏆 Average reward: 1.0\n📈 Pass^k\n  k=1: 1.0\n  k=2: 1.0\n"
        f"\n📄 Results saved to {path}\n\n"
    )


def test_litellms_provider_names_and_variables_work(tau_bench, tmp_path, monkeypatch, server):
    monkeypatch.setenv("HOSTED_VLLM_API_BASE", server.url)
    monkeypatch.setenv("XAI_API_BASE", server.url)
    agent = "--model hosted_vllm/noop --model-provider hosted_vllm"
    assert tau_bench(f"{agent} --user-model a/b --user-model-provider xai --task-ids 0") == 0
    [file] = tmp_path.glob("results/*_user-b-llm_*.json")
    [row] = load_run(file.with_suffix("")).episodes.to_pylist()
    assert (row["model"], row["user_model"], row["reward"]) == ("vllm/noop", "xai/a/b", 0)


def test_an_incomplete_run_leaves_no_file_and_says_how_to_get_one(
    tau_bench, tmp_path, monkeypatch, capsys, server
):
    with mock_provider("--domain", "airline", "--quota", 3) as poor:
        monkeypatch.setenv("OPENAI_BASE_URL", poor.url)
        assert tau_bench(f"{MODELS} --task-ids 0 1") == 3
    assert not list(tmp_path.glob("results/*.json"))
    for line in capsys.readouterr().err.splitlines()[-2:]:
        assert cli(*shlex.split(line)[1:], env=server.env, cwd=tmp_path).returncode == 0
    [file] = tmp_path.glob("results/*.json")
    assert [entry["reward"] for entry in json.loads(file.read_bytes())] == [1, 1]


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (f"{MODELS} --task-ids 50", "Unknown task id '50'"),
        (f"{MODELS} --start-index -2", "Unknown task id '-1'"),
        (f"{MODELS} --start-index 5 --end-index 5", "No task lies between"),
        (f"{MODELS} --task-split dev", "Unknown airline split"),
        (f"{MODELS} --model-provider bedrock", "set BEDROCK_API_BASE"),
        ("--model a --model-provider openai", "give --user-model-provider"),
    ],
)
def test_bad_flags_are_refused_before_anything_is_written(tau_bench, tmp_path, flags, cause):
    with pytest.raises(UsageError, match=cause):
        tau_bench(flags)
    assert not list(tmp_path.iterdir())
