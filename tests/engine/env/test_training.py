"""What trainers need: dicts, a synchronous face, a cut-off, a budget, stored rollouts and ids."""

import json
import subprocess
import sys

import pytest

import tausweep
from tausweep import Message, UsageError
from tests.engine.env.test_python import RENEW
from tests.engine.formats.upstream_files import entries, imported
from tests.engine.models.wire_kit import saying
from tests.scripted import library, scripted
from tests.support import cli, mock_provider
from tests.test_manual import examples

CALL = {"function": {"name": "renew", "arguments": {"loan_id": "L1", "weeks": 2}}}
RENEWS = {"role": "assistant", "tool_calls": [CALL]}


def environment(server, **options):
    endpoints = {"lab": server.endpoint()}
    return tausweep.Environment(library(), user_model="lab/user", endpoints=endpoints, **options)


def test_a_message_goes_through_openais_own_class_and_back():
    chat = pytest.importorskip("openai.types.chat")
    theirs = chat.ChatCompletionMessage.model_validate(RENEW.to_openai())
    assert Message.from_openai(theirs.model_dump()) == Message.from_openai(RENEWS) == RENEW
    result = Message("tool", "5", (), "c1", "renew")
    assert Message.from_openai(result.to_openai()) == result
    parts = [{"type": "text", "text": "a"}, {"type": "text", "text": "b"}]
    assert Message.from_openai({"role": "user", "content": parts}) == Message.user("ab")


@pytest.mark.parametrize(
    "bad",
    [
        {"role": "robot"},
        {"content": 7},
        {"content": [{"type": "image_url"}]},
        {"tool_calls": [{"name": "renew"}]},
        {"tool_calls": [{"function": {"name": 7}}]},
    ],
)
def test_a_dict_that_is_no_message_is_refused(bad):
    with pytest.raises(UsageError, match="not a Chat Completions message"):
        Message.from_openai({"role": "assistant"} | bad)


async def test_dicts_go_in_and_out_without_await_even_where_a_loop_runs():
    with scripted() as server, environment(server) as env:
        rollout = env.reset_sync("0")
        (result,) = rollout.step_sync(RENEWS)
        assert (result["role"], result["content"]) == ("tool", '{"weeks": 5}')
        assert result["tool_call_id"] == rollout.chat[2]["tool_calls"][0]["id"] != ""
        assert rollout.components == {}
        assert isinstance(rollout.step_sync("Done.")[0], Message)
    assert json.loads(json.dumps(rollout.chat))[3] == result
    assert (rollout.reward, rollout.components) == (0, {"db": 1, "outputs": 0})
    with pytest.raises(UsageError, match="closed"):
        env.reset_sync("0")


def test_a_budget_stops_further_steps():
    with scripted() as server, environment(server, budget=0.003) as env:
        first, _ = env.reset_sync("0"), env.reset_sync("0")
        with pytest.raises(UsageError, match=r"budget of \$0.003 is used up"):
            first.step_sync("Hello.")
        assert len(server.sent("user")) == 2
        first.cut_off()
    assert first.reward == 0


def test_stored_rollouts_are_a_run_that_bills_a_shared_step_once(tmp_path, capsys):
    out = tmp_path / "run"
    with scripted() as server, environment(server, out=out) as env:
        rollout = env.reset_sync("0")
        rollout.step_sync(RENEWS)
        cut = rollout.fork()
        rollout.step_sync("5.")
        cut.cut_off()
        with pytest.raises(UsageError, match="over"):
            cut.cut_off()
    assert cut.components == {"db": 1, "outputs": 0}
    run = tausweep.load_run(out)
    assert run.complete
    assert run.episodes.select(["trial", "reward", "stop", "cost"]).to_pydict() == {
        "trial": [0, 1],
        "reward": [1, 0],
        "stop": ["user_stop", "context_overflow"],
        "cost": [None, None],
    }
    assert sum(run.calls["cost"].to_pylist()) == pytest.approx(env.cost)
    report = cli("report", out)
    assert (report.returncode, "0.500" in report.stdout) == (0, True), report
    with pytest.raises(UsageError, match="cannot be resumed"):
        tausweep.run(out=out, resume=True)
    capsys.readouterr()
    tausweep.export_run(out, format="chat", rewards=True)
    lines = [json.loads(line) for line in capsys.readouterr().out.splitlines()]
    assert [(e["task_id"], e["trial"], e["reward"]) for e in lines] == [("0", 0, 1), ("0", 1, 0)]


UNCLOSED = """
import sys, tausweep
async def customer(view): return "Hello."
env = tausweep.Environment("hotel", user=customer, out=sys.argv[1])
env.reset_sync(0).cut_off()
env.reset_sync(1)
"""


def test_an_unclosed_environment_is_stored_at_exit_and_an_abandoned_rollout_shows(tmp_path):
    script = tmp_path / "train.py"
    script.write_text(UNCLOSED)
    subprocess.run([sys.executable, script, tmp_path / "run"], check=True, timeout=180)
    run = tausweep.load_run(tmp_path / "run")
    assert (run.episodes.num_rows, run.complete) == (1, False)
    assert run.record.setups[0].task_ids == ["0", "1"]


@pytest.mark.parametrize(
    ("top", "choice", "kept"),
    [
        ({"prompt_token_ids": [1, 2]}, {"token_ids": [3]}, ([1, 2], [3])),
        ({}, {"prompt_token_ids": [1, 2], "response_token_ids": [3]}, ([1, 2], [3])),
        ({}, {"logprobs": {"content": [{"id": 3, "token": "It"}]}}, (None, [3])),
        ({"prompt_token_ids": [2**40]}, {"token_ids": ["3"]}, (None, None)),
    ],
    ids=["vllm", "sglang", "llama.cpp", "odd"],
)
def test_token_ids_are_kept(tmp_path, top, choice, kept):
    reply = saying("chat", "It") | top
    reply["choices"][0] |= choice
    with scripted(lambda _: (200, reply)) as server:
        call = server.run(tmp_path / "run").calls.to_pylist()[1]
    assert (call["prompt_token_ids"], call["token_ids"]) == kept


def test_an_export_warns_of_test_tasks_and_of_idle_passes(tmp_path, capsys):
    run, _ = imported(tmp_path, entries(200))
    capsys.readouterr()
    tausweep.export_run(run, format="chat", successes=True, rewards=True)
    out, err = capsys.readouterr()
    assert "on test tasks: 84." in err
    assert "would earn too: 55 of 84." in err
    assert sum(json.loads(line)["noop_passes"] for line in out.splitlines()) == 55


def test_the_guides_example_runs(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    with mock_provider("--domain", "hotel") as provider:
        monkeypatch.setenv("MOCK_BASE_URL", provider.url)
        exec(examples("guides/training.md")[0], {})
    assert capsys.readouterr().out.startswith("0.0 {")
    assert tausweep.load_run("runs/rollouts").complete
