import io
import json
import shlex
from pathlib import Path

import pytest

from tausweep import UsageError, load_run
from tausweep_domains.tau3.command import main
from tausweep_domains.tau3.command.flags import parse
from tausweep_domains.tau3.command.options import run_options
from tests.support import mock_provider, reference

SAVED = Path("data/simulations/night")


@pytest.fixture(scope="module")
def server():
    reference("tau3/banking")
    with mock_provider("--domain", "tau3-airline", "--domain", "tau3-banking") as serving:
        yield serving


@pytest.fixture
def tau2(tmp_path, monkeypatch, server):
    monkeypatch.chdir(tmp_path)
    # The command sets the last, and this has it undone.
    for name, value in (server.env | {"TAU2_DATA_DIR": "", "TAU2_AGENT_API_KEY": ""}).items():
        monkeypatch.setenv(name, value)
    return lambda flags: main(shlex.split(f"run {flags}"))


def options(flags):
    return run_options(parse(shlex.split(f"run {flags}")))


def test_it_has_upstreams_defaults_and_leaves_its_file(tau2, capsys):
    assert tau2("-d airline --num-tasks 2 --num-trials 2 --log-level INFO --verbose-logs") == 0
    [file] = Path("data/simulations").glob("*/results.json")
    model = "gpt-4.1-2025-04-14"
    assert file.parent.name.endswith(f"_airline_llm_agent_{model}_user_simulator_{model}")
    results = json.loads(file.read_bytes())
    info = results["info"]
    assert (info["seed"], info["max_steps"], info["max_errors"]) == (300, 200, 10)
    for party in (info["agent_info"], info["user_info"]):
        assert (party["llm"], party["llm_args"]) == (model, {"temperature": 0.0})
    assert [each["task_id"] for each in results["simulations"]] == ["0", "1", "0", "1"]
    assert sorted(each.name for each in file.parent.iterdir()) == ["results.json", "run"]
    out, err = capsys.readouterr()
    assert "Average Reward: 1.0000\nPass^1: 1.000\nPass^2: 1.000\n" in out
    assert "--verbose-logs has no effect" in err


def test_banking_takes_its_configuration(tau2, monkeypatch):
    monkeypatch.setenv("TAU2_DATA_DIR", "there")
    retrieval = """--retrieval-config bm25 --retrieval-config-kwargs '{"top_k": 3}'"""
    flags = f"--domain banking_knowledge --task-ids task_001 --save-to b {retrieval} --auto-resume"
    assert tau2(flags) == tau2(flags) == 0
    info = json.loads(Path("there/simulations/b/results.json").read_bytes())["info"]
    assert info["environment_info"]["domain_name"] == "banking_knowledge"
    assert (info["retrieval_config"], info["retrieval_config_kwargs"]) == ("bm25", {"top_k": 3})


def test_an_agents_own_server_and_key_are_its_alone(tau2, server, tmp_path):
    key = "sk-of-the-agent-0123456789"
    with mock_provider("--domain", "tau3-airline", "--key", key) as own:
        given = {"api_base": own.url, "api_key": key, "extra_body": {"top_k": 5}, "num_retries": 2}
        before = server.stats()["served"]
        flags = f"-d airline --num-tasks 1 --save-to night --agent-llm-args '{json.dumps(given)}'"
        assert tau2(f"{flags} --agent-llm openai/reference") == 0
        served = own.stats()["served"], server.stats()["served"] - before
    run = load_run(SAVED / "run")
    sides = run.calls["by"].to_pylist()
    assert served == (sides.count("agent"), sides.count("user"))
    sent = run.record.setups[0].measured.agent.sent
    assert sent["top_k"] == 5
    assert "temperature" not in sent
    files = (each for each in tmp_path.rglob("*") if each.is_file())
    assert not any(key.encode() in each.read_bytes() for each in files)


def test_an_incomplete_run_leaves_no_file_and_resumes(tau2, monkeypatch, capsys, server):
    flags = "-d airline --task-ids 0 1 --save-to night"
    with mock_provider("--domain", "tau3-airline", "--quota", 3) as poor:
        monkeypatch.setenv("OPENAI_BASE_URL", poor.url)
        assert tau2(flags) == 3
    assert not (SAVED / "results.json").exists()
    assert capsys.readouterr().err.endswith("--save-to night --auto-resume\n")
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    monkeypatch.setattr("sys.stdin", io.StringIO("n\ny\n"))
    for more, cause in (
        ("", "give --auto-resume"),
        ("--auto-resume --agent-llm gpt-4o", "another --agent-llm"),
        ("--auto-resume --user-llm gpt-4o", "the customer's model"),
        ("--auto-resume -d retail", "another --domain"),
    ):
        with pytest.raises(UsageError, match=cause):
            tau2(f"{flags} {more}")
    assert tau2(f"{flags} --num-trials 2") == 0
    assert len(json.loads((SAVED / "results.json").read_bytes())["simulations"]) == 4


def test_upstreams_own_file_is_never_written_over(tau2):
    SAVED.mkdir(parents=True)
    (SAVED / "results.json").write_text("{}")
    with pytest.raises(UsageError, match="not written by tausweep"):
        tau2("-d airline --save-to night --auto-resume")


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("-d telecom-workflow", {"domain": "tau3-telecom", "policy": "workflow", "split": "base"}),
        ("-d telecom --task-set-name telecom_small", {"split": "small"}),
        ("-d banking_knowledge", {"retrieval": {"name": "alltools"}, "concurrency": 3}),
        ("-d retail --retrieval-config bm25", {"retrieval": {"name": "default"}}),
        (
            "-d retail --workers 4 --max-concurrency 5 --provider-limit openai=7,gemini=2",
            {"concurrency": 20, "endpoints": {"openai": {"concurrency": 7}}},
        ),
        (
            """-d retail --user-llm claude-x --user-llm-args '{"temperature": 1, "top_k": 2}'""",
            {
                "user_model": {
                    "model": "anthropic/claude-x",
                    "temperature": 1,
                    "extra": {"top_k": 2},
                }
            },
        ),
    ],
)
def test_flags_become_options(flags, expected):
    assert options(flags).items() >= expected.items()


@pytest.mark.parametrize(
    "flag",
    [
        *("--timeout 60", "--enforce-communication-protocol", "--auto-review", "--audio-native"),
        *("--reasoning-effort high", "--tick-duration 1", "--agent llm_agent_solo"),
        *("--user dummy_user", "--domain mock", "--task-set-name retail", "--agent-llm qwen"),
        *("--num-tasks 0", "--num-trials 0"),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name(tau2, tmp_path, flag):
    with pytest.raises(UsageError, match=flag.split()[0].replace("--num-trials", "trials")):
        tau2(f"-d airline {flag}")
    assert not list(tmp_path.iterdir())
