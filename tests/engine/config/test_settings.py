"""Sweep files, flags and resuming: what they mean, and what is refused before any spending."""

import os

import pytest

import tausweep
from tausweep import Tool, UsageError
from tausweep.config.overrides import overridden
from tausweep.config.sweep_file import load_env
from tausweep.plan.sweep import Sweep
from tests.scripted import get_loan, library, renew, scripted
from tests.support import cli, reference

SWEEP = """
domains = ["hotel"]
trials = 2
task_ids = [1, "2"]
customers = ["lab/user"]

[[agents]]
label = "cold"
model = "lab/agent"

[[agents]]
label = "hot"
model = "lab/agent"
temperature = 0.9
max_tokens = 50
extra = { top_k = 3 }
policy = "règles/short.md"

[endpoints.lab]
base_url = "URL"
key_env = "LAB_KEY"
"""


IDLE_RENEW = Tool(lambda db, **arguments: "Done.", published=renew.schema)


def write_sweep(folder, url="http://127.0.0.1:9/v1", saved=str.encode):
    (folder / "règles").mkdir(parents=True)
    (folder / "règles" / "short.md").write_bytes(saved("Be brief.\nBe kind.\n"))
    (folder / ".env").write_bytes(saved("LAB_KEY = from-the-env-file\n"))
    (folder / "sweep.toml").write_bytes(saved(SWEEP.replace("URL", url)))
    return folder / "sweep.toml"


def labels(file=None, **options):
    return [planned.setup.measured.label for planned in Sweep.new(file, options, keyless=True).plan]


def test_a_sweep_file_reads_the_same_however_it_was_saved(tmp_path):
    def on_windows(text):
        return b"\xef\xbb\xbf" + text.replace("\n", "\r\n").replace('"hotel"', '" Hotel "').encode()

    found = []
    for name, saved in (("clean", str.encode), ("é t é", on_windows)):
        with scripted(["No."]) as server:
            file = write_sweep(tmp_path / name, server.url, saved)
            result = cli(
                "run", file, "--out", file.parent / "run", env={"PYTHON_DOTENV_DISABLED": ""}
            )
        assert result.returncode == 0, result.stderr
        assert server.headers[0]["Authorization"] == "Bearer from-the-env-file"
        hot = [request for request in server.sent("agent") if request["temperature"] == 0.9]
        assert (len(hot), len(server.sent("agent"))) == (4, 8)
        assert hot[0]["messages"][0]["content"] == "Be brief.\nBe kind.\n"
        found.append(tausweep.load_run(file.parent / "run").record.setups)
    assert found[0] == found[1]
    assert found[0][1].measured.agent.sent == {
        "model": "agent",
        "temperature": 0.9,
        "max_tokens": 50,
        "top_k": 3,
    }


def test_flags_override_the_file(tmp_path):
    file = write_sweep(tmp_path)
    assert labels(file) == ["cold", "hot"]
    assert labels(file, model=["hot", "lab/new"]) == ["hot", "lab/new"]
    assert labels(file, agent=["react", "noop"]) == ["cold+react", "noop", "hot+react"]
    assert labels(file, model="hot", policy=["published", "none"]) == ["hot", "hot+policy=none"]
    sweep = Sweep.new(file, {"trials": "5", "task_ids": " 7, 3,", "rpm": "60"}, keyless=True)
    assert (sweep.episodes, sweep.plan[0].setup.task_ids) == (20, ["3", "7"])
    assert sweep.plan[0].models["agent"].endpoint.rpm == 60


@pytest.mark.parametrize("table", ["LlamaCpp", '"llama.cpp"'])
def test_an_endpoints_table_is_found_however_it_is_spelled(tmp_path, table):
    (tmp_path / "sweep.toml").write_text(
        f'domains = "hotel"\nagents = "llama.cpp/m"\n[endpoints.{table}]\nrpm = 7\n'
        'headers = { X-Key = "${NOT_SET}" }\nprices."llamacpp/m" = { input = 1, output = 2 }'
    )
    model = Sweep.new(tmp_path / "sweep.toml", {}, keyless=True).plan[0].models["agent"]
    assert (model.endpoint.rpm, model.price.matched) == (7, "m")


def test_a_variable_with_a_value_beats_the_env_file_and_a_bad_line_is_named(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, value in {"PYTHON_DOTENV_DISABLED": "", "ONE": "set", "TWO": ""}.items():
        monkeypatch.setenv(name, value)
    (tmp_path / ".env").write_text("ONE=file\nTWO=file\n")
    load_env(None)
    assert (os.environ["ONE"], os.environ["TWO"]) == ("set", "file")
    (tmp_path / ".env").write_text("ONE=file\nKEY: sk-secret\n")
    with pytest.raises(UsageError, match=r"^Line 2 of .*\.env cannot be read: write it as NAME"):
        load_env(None)


def test_customers_and_personas_are_dimensions():
    options = {"domain": "hotel", "model": ["mock/a", "mock/b"], "user": ["llm", "verify"]}
    plan = Sweep.new(None, options | {"persona": ["none", "terse"]}, keyless=True).plan
    assert len({planned.setup.id for planned in plan}) == 8
    assert {planned.setup.measured.user.model for planned in plan} == {"mock/a"}


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("trials", "trails", r"trails is not a setting: the nearest is 'trials'"),
        ("temperature", "temprature", r"agents\[2\]\.temprature .* 'temperature'"),
        ("key_env", "keyenv", r"endpoints\.lab\.keyenv .* 'key_env'"),
        ("trials = 2", 'trials = "many"', r"trials should be a whole number"),
        ("trials = 2", "trials = true", "trials should be a number"),
        ("trials = 2", 'models = ["lab/a"]', "nearest is 'agents'"),
        ("trials = 2", "temperature = 1", r"belongs under \[\[agents\]\]"),
        ("max_tokens = 50", "budget = 5", "move it above"),
        ("max_tokens = 50", "top_p = 5", "top_p should be less than or equal to 1"),
        ("top_k = 3", "top_k = nan", "such as nan"),
        ('key_env = "LAB_KEY"', 'api_key = "sk-secret"', "'key_env'"),
        ('key_env = "LAB_KEY"', "prices.gpt-4.1 = { input = 1, output = 2 }", "in quotes"),
        ('key_env = "LAB_KEY"', "[endpoints.opneai]\nrpm = 5", "nearest is 'openai'"),
        ('"hotel"', "“hotel”", "straight quotes"),
        ("trials = 2", "trials = 2\ntrials = 3", r"not valid TOML.*line 4"),
        ("trials = 2", 'deadline = "soon"', r"deadline should be seconds, or a time"),
        ('label = "hot"', 'label = "cold"', "Two agents are called cold"),
        ("top_k = 3", 'api_key = "sk-secret"', r"extra holds api_key.*key_env"),
        ('key_env = "LAB_KEY"', 'headers = { X-Api-Key = "sk-secret" }', r"\$\{VARIABLE\}"),
        ("http://", "http://me:sk-secret@", "holds a password"),
        ("short.md", "long.md", r"policy file .*long\.md cannot be read"),
        ("trials = 2", "trials = " + "[" * 5000, "nests too deeply"),
    ],
    ids=lambda value: value[:24],
)
def test_a_mistake_in_a_sweep_file_is_named_with_its_place(tmp_path, old, new, said):
    file = write_sweep(tmp_path)
    file.write_text(file.read_text().replace(old, new))
    with pytest.raises(UsageError, match=said) as raised:
        Sweep.new(file, {}, keyless=True)
    assert "sk-secret" not in str(raised.value)


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"--domain": "airlin"}, "'airline'"),
        ({"--split": "tset"}, "'test'"),
        ({"--task-ids": "3,50"}, "from 0 to 49"),
        ({"--model": "opnai/gpt-4o"}, "'openai'"),
        ({"--model": "gpt-4o"}, "'openai/gpt-4o'"),
        ({"--model": "anthropic/claude-sonnet-4-5"}, "ANTHROPIC_API_KEY"),
        ({"--trials": "0"}, "at least 1"),
        ({"--agent": "raect"}, "'react'"),
        ({"--model": "openai/my-finetune", "--budget": "5"}, "price of openai/my-finetune"),
    ],
    ids=str,
)
def test_bad_input_is_one_line_and_leaves_nothing(tmp_path, change, said):
    reference()
    flags = {"--domain": "airline", "--model": "openai/gpt-4o", "--out": tmp_path / "run"} | change
    result = cli(
        "run", *(part for pair in flags.items() for part in pair), env={"OPENAI_API_KEY": "k"}
    )
    assert (result.returncode, result.stdout, list(tmp_path.iterdir())) == (2, "", [])
    assert len(result.stderr.splitlines()) == 1
    assert said in result.stderr


def test_a_folder_that_holds_anything_is_not_written_over(tmp_path):
    with scripted() as server:
        server.run(tmp_path / "run")
        with pytest.raises(UsageError, match=r"already holds a run.*tausweep resume.*run-2"):
            server.run(tmp_path / "run")
        with pytest.raises(UsageError, match="not an empty folder"):
            server.run(tmp_path)
    assert len(server.requests) == 4


def test_more_concurrency_than_open_files_is_explained(tmp_path):
    resource = pytest.importorskip("resource")
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    if not 0 < most < 5_000_000:
        most = 10**9
    options = {"trials": 100_000, "concurrency": most, "model": "mock/a", "out": tmp_path / "run"}
    with pytest.raises(UsageError, match="ulimit -n"):
        tausweep.run(domain="hotel", **options)
    assert list(tmp_path.iterdir()) == []


def test_a_finished_run_grows_without_repeating_an_episode(tmp_path):
    with scripted(other=["No."]) as server:
        first = server.run(tmp_path, library(3), trials=2).episodes
        again = server.run(tmp_path, library(3), resume=True)
        assert (len(server.requests), again.complete) == (6 * 4, True)
        grown = server.run(tmp_path, library(3), resume=True, trials=3, model="lab/other", rpm=1e6)
    assert (len(server.sent("agent")), len(server.sent("other"))) == (9 * 2, 9)
    ids = grown.episodes["episode_id"].to_pylist()
    assert len(ids) == len(set(ids)) == 18
    assert set(first["episode_id"].to_pylist()) < set(ids)


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"user_model": "lab/other"}, r'user_model was "lab/user" and is now "lab/other"'),
        ({"temperature": 0.5}, r"temperature was 0.0 and is now 0.5"),
        ({"max_tokens": 9}, r"max_tokens was null"),
        ({"user": "verify"}, "customer's strategy"),
        ({"trials": 1}, "trials was 2"),
        ({"task_ids": "0"}, "task_ids"),
        ({"domain": library(2, tools=[get_loan, IDLE_RENEW])}, "another goal"),
        ({"endpoints": {"lab": {"tool_names": False}}}, "tool_names was null"),
        ({"max_steps": 5}, "max_steps was 40"),
        ({"domain": library(2, policy="Refuse.")}, "the policy changed"),
        ({"domain": library(2, data={"loans": {"L1": {"weeks": 0}}})}, "the database changed"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_resume_refuses_what_would_change_the_measurement(tmp_path, change, said):
    with scripted() as server:
        server.run(tmp_path, library(2), trials=2)
        before = (tmp_path / "run.json").read_bytes()
        with pytest.raises(UsageError, match=said):
            server.run(tmp_path, **{"domain": library(2), "resume": True} | change)
    assert (tmp_path / "run.json").read_bytes() == before


def test_resume_keeps_nested_fields_and_gives_a_new_model_the_shared_parameters(tmp_path):
    def sweep(extra):
        text = f'[[agents]]\nmodel = "lab/agent"\ntemperature = 0.7\nextra.kwargs = {extra}\n'
        (tmp_path / "sweep.toml").write_text(text)
        return {"sweep": tmp_path / "sweep.toml", "model": None}

    with scripted(other=["No."]) as server:
        server.run(tmp_path / "run", **sweep("{ a = 1 }"))
        with pytest.raises(UsageError, match=r"kwargs\.b was null"):
            server.run(tmp_path / "run", resume=True, **sweep("{ a = 1, b = 2 }"))
        server.run(tmp_path / "run", resume=True, model="lab/other")
    assert server.sent("other")[0]["temperature"] == 0.7


def test_a_run_that_stops_early_is_balanced(tmp_path):
    with scripted(other=["No."]) as server:
        models = ["lab/agent", "lab/other"]
        run = server.run(tmp_path, library(5), model=models, trials=8, budget=0.2, concurrency=1)
    tries = run.episodes.group_by(["agent", "task_id"]).aggregate([("trial", "count")])
    counts = tries["trial_count"].to_pylist()
    assert (len(counts), run.complete) == (10, False)
    assert max(counts) - min(counts) <= 1


def test_bounds_from_a_script_with_crlf_read_as_clean_ones():
    settings = overridden({}, {"deadline": "6h\r", "budget": " $5\r", "ray": "None\r"})
    assert (settings.deadline, settings.budget, settings.ray) == (21_600, 5, None)
    assert overridden({}, {"timeout": "1m\t30S\r"}).timeout == 90
