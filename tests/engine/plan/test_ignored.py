"""No setting is dropped or ignored in silence, and a refusal points the right way."""

import json
import tracemalloc

import pytest
from typer.testing import CliRunner

import tausweep
from tausweep import UsageError
from tausweep.cli.app import build
from tausweep.plan import sweep as sweep_module
from tausweep.plan.sweep import Sweep
from tests.scripted import library, scripted

HOTEL = {"domain": "hotel", "model": "mock/a"}


def planned(file=None, **options):
    return Sweep.new(file, HOTEL | options, keyless=True).plan


def invoke(*arguments):
    return CliRunner().invoke(build(), list(map(str, arguments)), catch_exceptions=False)


@pytest.fixture
def tasks(tmp_path):
    entries = [{"id": str(n), "instruction": f"Ask {n}."} for n in (2, 5, 11)]
    (tmp_path / "t.json").write_text(json.dumps([*entries, {"id": "1-3", "instruction": "Ask."}]))
    return str(tmp_path / "t.json")


@pytest.mark.parametrize(
    ("options", "ids"),
    [
        ({"task_ids": "0-2"}, "0 1 2"),
        ({"task_ids": "9, 3 - 4,4"}, "3 4 9"),
        ({"task_ids": ["48-49", 1]}, "1 48 49"),
        ({"num_tasks": "2"}, "0 1"),
        ({"task_ids": "10-19", "num_tasks": 2}, "10 11"),
        ({"domain": [{"name": "hotel", "num_tasks": 1}]}, "0"),
    ],
    ids=str,
)
def test_tasks_are_picked_by_range_and_by_number(options, ids):
    assert planned(**options)[0].setup.task_ids == ids.split()


def test_a_range_passes_over_gaps_and_an_id_beats_a_range(tasks):
    assert planned(tasks=tasks, task_ids="0-9")[0].setup.task_ids == ["2", "5"]
    assert planned(tasks=tasks, task_ids="1-3")[0].setup.task_ids == ["1-3"]


@pytest.mark.parametrize(
    ("options", "said"),
    [
        *(({name: []}, "is empty") for name in ("task_ids", "model", "user", "persona", "domain")),
        ({"user_model": ""}, "--user-model is empty"),
        ({"task_ids": "40-50"}, "past the last task .* 0 to 49"),
        ({"task_ids": "9-0"}, "holds no task"),
        ({"num_tasks": 0}, "--num-tasks is 0"),
        ({"agent_llm": "a"}, "called 'model'"),
        ({"num_trials": 2}, "called 'trials'"),
        ({"domain": "telecom-workflow"}, "nearest is 'tau3-telecom'"),
        ({"domain": "insurance"}, "'insurance': choose from"),
        ({"model": "deepinfra/org/name"}, r"': choose from .*\[endpoints\.deepinfra\]"),
        ({"model": "litellm_proxy/name"}, r"': choose from .*\[endpoints\.litellm_proxy\]"),
    ],
    ids=str,
)
def test_a_refusal_points_the_right_way(options, said):
    with pytest.raises(UsageError, match=said):
        planned(**options)


def test_a_hint_is_given_only_where_it_is_close():
    with pytest.raises(UsageError, match="workers is not an option: choose from"):
        tausweep.Environment("hotel", workers=3)
    with pytest.raises(UsageError, match="--agent-llm: here it is called '--model'"):
        invoke("run", "--agent-llm", "gpt-4.1")
    with pytest.raises(UsageError, match="--trails: the nearest is '--trials'"):
        invoke("resume", "run", "--trails=2")


@pytest.mark.parametrize(
    ("arguments", "warned"),
    [
        ("tasks hotel --generate 1 --seed 1 --seed=2", True),
        ("tasks hotel --generate 1 --seed 1 --seed 1", False),
        ("run --dry-run --num-tasks 1 --model mock/a --concurrency 4 --concurrency 32", True),
        ("run --dry-run --num-tasks 1 --model mock/a --model mock/b", False),
    ],
)
def test_a_second_value_for_a_flag_that_takes_one_is_announced(arguments, warned):
    result = invoke(*arguments.replace("run --", "run --domain hotel --", 1).split())
    assert (result.exit_code, "takes one value" in result.stderr) == (0, warned)


@pytest.mark.parametrize("role", ["model", "user_model", "judge"])
@pytest.mark.parametrize(
    ("extra", "said"),
    [
        ({"extra_body": {"top_k": 3}}, r"extra = \{ top_k = "),
        ({"api_base": "http://127.0.0.1:9/v1"}, r"base_url under \[endpoints"),
        ({"num_retries": 3}, r"attempts under \[endpoints"),
        ({"drop_params": True}, "drop_params, .* remove it"),
    ],
    ids=str,
)
def test_litellms_own_arguments_are_refused_in_any_role(role, extra, said):
    with pytest.raises(UsageError, match=said):
        planned(**{role: {"model": "mock/b", "extra": extra}})


def test_geminis_own_extra_body_is_sent():
    extra = {"extra_body": {"google": {"thinking_config": {}}}}
    assert (
        extra.items()
        <= planned(model={"model": "mock/a", "extra": extra})[0].models["agent"].wire.sent.items()
    )


def test_a_split_beside_a_task_file_is_refused_unless_another_domain_uses_it(tasks):
    for options in ({"split": "test"}, {"domain": [{"name": "hotel", "split": "test"}]}):
        with pytest.raises(UsageError, match="has no splits"):
            planned(tasks=tasks, **options)
    with pytest.raises(UsageError, match="has no splits"):
        tausweep.Environment("hotel", tasks=tasks, split="test", user_model="mock/a")
    domains = [{"name": "hotel", "tasks": tasks}, "hotel"]
    assert len(planned(domain=domains, split="test", num_tasks=1)) == 2


def test_a_run_that_holds_a_refused_setting_resumes_with_it(tmp_path, tasks, monkeypatch):
    model = {"model": "lab/agent", "extra": {"extra_body": {"top_k": 3}, "num_retries": 3}}
    options = {"model": model, "tasks": tasks, "split": "old"}
    with scripted(["No."]) as server:
        with monkeypatch.context() as patch:
            patch.setattr(sweep_module, "refuse_misplaced", lambda *_: None)
            server.run(tmp_path / "run", library(), **options)
        run = server.run(tmp_path / "run", library(), resume=True, trials=2, **options)
        assert (run.complete, run.episodes.num_rows) == (True, 8)
        assert all(sent["extra_body"] == {"top_k": 3} for sent in server.sent("agent"))
        with pytest.raises(UsageError, match="lab/new hold extra_body"):
            server.run(tmp_path / "run", resume=True, model=model | {"model": "lab/new"})


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({}, ""),
        ({"agent": ["noop", "react"], "persona": "terse", "user_model": "mock/b"}, ""),
        ({"agent": "reference"}, "The agent's model and parameters are not used"),
        ({"agent": "noop", "model": None, "user_model": "mock/b"}, "The customer's model"),
        ({"agent": "noop", "model": None, "persona": "terse"}, "The persona is not used"),
        ({"judge": "mock/b"}, "The judge is not used"),
        ({"examples": "shots.jsonl"}, "The examples are not used"),
        ({"model": {"model": "mock/a", "extra": {"top_p": 1}, "top_p": 0.5}}, "top_p is not used"),
        ({"num_tasks": 2}, "hotel has only 1"),
    ],
    ids=str,
)
def test_a_setting_that_nothing_uses_gets_one_warning(capsys, options, said):
    planned(task_ids="0", **options)
    warnings = capsys.readouterr().err
    assert said in warnings
    assert len(warnings.splitlines()) == bool(said)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("a" + ".a" * 5000 + " = 1", "over 32 parts"),
        ("[a" + ' . "b\\"" .\'c\'' * 2000 + "]", "over 32 parts"),
        ("trials = " + "9" * 5000, "too many digits"),
        ("max_steps = 0x" + "f" * 5000, "max_steps is too large"),
        ("agents = [" + "1," * 20_000 + "]", r"agents\[1\] should be a table"),
    ],
    ids=lambda value: value[:12],
)
def test_a_monstrous_sweep_file_is_refused_in_little_memory(tmp_path, text, said):
    (tmp_path / "sweep.toml").write_text(text)
    planned(num_tasks=1)  # so that what is built on first use is not counted
    tracemalloc.start()
    try:
        with pytest.raises(UsageError, match=said):
            planned(tmp_path / "sweep.toml")
        assert tracemalloc.get_traced_memory()[1] < 8_000_000
    finally:
        tracemalloc.stop()


def test_functions_of_one_name_get_labels_that_differ_and_a_stored_label_stays(tmp_path):
    def agents(*files):
        for file in files:
            (tmp_path / file).parent.mkdir(exist_ok=True)
            code = f"async def agent(view):\n    return await view.model(view.messages)  # {file}\n"
            (tmp_path / file).write_text(code)
        return [f"{tmp_path / file}:agent" for file in files]

    plan = planned(num_tasks=1, agent=agents("v1.py", "a/v2.py", "b/v2.py"))
    labels = [each.setup.measured.label.removeprefix("mock/a+") for each in plan]
    assert labels == ["v1.py:agent", "a/v2.py:agent", "b/v2.py:agent"]
    with scripted(["No."]) as server:
        for files in (["v1.py"], ["a/v2.py"], ["v1.py", "a/v2.py", "b/v2.py"]):
            run = server.run(tmp_path / "run", resume=True, agent=agents(*files))
    labels = [each.measured.label.removeprefix("lab/agent+") for each in run.record.setups]
    assert (labels, run.complete) == (["agent", "v2.py:agent", "b/v2.py:agent"], True)
