import json
import shutil
import tomllib
from dataclasses import replace

import jsonschema
import pytest
from typer.testing import CliRunner

import tausweep
from tausweep import UsageError, export_run
from tausweep.cli.app import build
from tausweep_domains.tau3.leaderboard.entries import BASE_TASKS, CUSTOMER, leaderboard
from tests.support import mock_provider, reference, reference_json
from tests.test_manual import examples

LAB = {"submitter": "Lab"}
PRICES = {"openai": {"prices": {"slip-0.4": {"input": 1.37, "output": 9.1}}}}


@pytest.fixture(scope="module")
def play(tmp_path_factory):
    reference("tau3/banking")
    with (
        mock_provider("--domain", "tau3-airline", "--domain", "tau3-banking") as server,
        pytest.MonkeyPatch.context() as patch,
    ):
        for name, value in server.env.items():
            patch.setenv(name, value)
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        usual = {"domain": "tau3-airline", "model": "openai/slip-0.4", "endpoints": PRICES}
        usual["user_model"] = "openai/gpt-5.2"
        yield lambda **more: tausweep.run(out=tmp_path_factory.mktemp("run"), **usual | more)


@pytest.fixture(scope="module")
def airline(play):
    return play(trials=2)


@pytest.fixture(scope="module")
def banking(play):
    return play(
        domain="tau3-banking", retrieval="openai_embeddings", judge="openai/gpt-4.1-2025-04-14"
    )


def command(*arguments):
    return CliRunner().invoke(build(), list(map(str, arguments)), catch_exceptions=False)


def submitted(run, out, **details):
    export_run(run, out, format="submission", details=LAB | details)
    return json.loads((out / "submission.json").read_bytes())


def edited(run, folder, change):
    """A copy of the run, after `change` has had its setup's record."""
    shutil.copytree(run.path, folder)
    record = json.loads((folder / "run.json").read_bytes())
    change(record["setups"][0])
    (folder / "run.json").write_text(json.dumps(record))
    return folder


def setting(path, value):
    def change(table):
        *parents, last = path.split(".")
        for name in parents:
            table = table[name]
        table[last] = value

    return change


def test_a_standard_submission_has_the_reports_figures(airline, tmp_path):
    flags = ("--format", "submission", "--submitter", "Lab", "--email", "a@example.org")
    done = command("export", airline.path, *flags, "--out", tmp_path)
    assert "The submission is standard" in done.stderr
    assert "4 trials or more, and this has 2" in done.stderr
    fields = json.loads((tmp_path / "submission.json").read_bytes())
    jsonschema.validate(fields, reference_json("tau3/submission.schema.json"))
    results = json.loads((tmp_path / "trajectories" / "airline_results.json").read_bytes())
    assert fields["model_name"] == results["info"]["agent_info"]["llm"] == "openai/slip-0.4"
    assert (
        fields["methodology"]["user_simulator"] == results["info"]["user_info"]["llm"] == CUSTOMER
    )
    assert fields["contact_info"] == {"email": "a@example.org"}
    assert f"tausweep {tausweep.__version__}" in fields["methodology"]["notes"]
    [group] = json.loads(command("report", airline.path, "--json").stdout)["groups"]
    costs = [call["cost"] for call in airline.calls.to_pylist() if call["by"] == "agent"]
    expected = {f"pass_{k}": 100 * value for k, value in group["pass_hat"].items()}
    assert fields["results"] == {"airline": pytest.approx(expected | {"cost": sum(costs) / 100})}


def test_runs_of_several_domains_make_one_submission(airline, banking, tmp_path):
    fields = submitted([airline, banking], tmp_path)
    assert fields["results"]["banking_knowledge"]["retrieval_config"] == "openai_embeddings"
    files = {each.name for each in (tmp_path / "trajectories").iterdir()}
    assert files == set(fields["trajectory_files"].values())
    assert len(files) == 2
    with pytest.raises(UsageError, match=r"banking_knowledge_results\.json would be taken"):
        submitted(airline, tmp_path)


def test_details_come_from_a_file_as_people_save_it(airline, tmp_path):
    text = """submitting_organization = " Lab "
        submission_type = "Custom"
        notes = "Trained on it."
        references = [{ title = "Code", url = "https://example.org" }]
        model_release.release_date = 2026-01-02"""
    (tmp_path / "d.toml").write_text(text, "utf-8-sig", newline="\r\n")
    flags = ("--format", "submission", "--details", tmp_path / "d.toml", "--out", tmp_path / "s")
    assert "custom: its details say so" in command("export", airline.path, *flags).stderr
    fields = json.loads((tmp_path / "s" / "submission.json").read_bytes())
    assert (fields["submitting_organization"], fields["submission_type"]) == ("Lab", "custom")
    assert fields["model_release"] == {"release_date": "2026-01-02"}
    assert fields["methodology"]["notes"].startswith("Trained on it. Run with tausweep")


@pytest.mark.parametrize(
    ("field", "value", "why", "prompts"),
    [
        ("measured.persona", "terse", "the persona terse", True),
        ("measured.user.strategy", "verify", "the customer is verify", True),
        ("measured.rules.max_steps", 30, "max_steps is 30", False),
        ("measured.rules.greeting", "Yo", "other rules", False),
        ("measured.hashes.tools", "0", "other tools", False),
        ("code", {"domain": {"a.py": "0"}}, "own code", False),
    ],
)
def test_a_changed_setup_is_custom_and_says_why(airline, tmp_path, field, value, why, prompts):
    run = edited(airline, tmp_path / "run", setting(field, value))
    fields = submitted(run, tmp_path / "out")
    assert fields["submission_type"] == "custom"
    assert why in fields["methodology"]["notes"]
    assert fields["methodology"]["verification"]["modified_prompts"] is prompts
    with pytest.raises(UsageError, match=why):
        submitted(run, tmp_path / "out", submission_type="standard")


def test_a_domain_of_the_same_name_does_not_pass_for_the_published_one(play, tmp_path):
    domain = tausweep.load_domain("tau3-airline")
    prompts = dict(domain.prompts)
    prompts["agent.system"] += "\nBe careful."
    notes = submitted(play(domain=replace(domain, prompts=prompts)), tmp_path)["methodology"][
        "notes"
    ]
    assert "the prompts are not the published ones" in notes


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"num_tasks": 3}, "3 of the 50 tasks"),
        ({"agent": ["reference", "noop"]}, "one setup of each domain"),
        ({"domain": "hotel", "num_tasks": 1}, "hotel cannot be in this submission"),
        ({"domain": "tau3-telecom", "policy": "workflow", "num_tasks": 1}, "no telecom-workflow"),
    ],
)
def test_what_the_leaderboard_refuses_is_not_written(play, tmp_path, options, cause):
    run = play(**{"agent": "noop", "model": None, "user_model": None} | options)
    with pytest.raises(UsageError, match=cause):
        submitted(run, tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_other_refusals(airline, banking, tmp_path):
    hot = edited(banking, tmp_path / "hot", setting("measured.agent.sent.temperature", 1))
    short = edited(airline, tmp_path / "short", setting("trials", 3))
    for run, details, cause in (
        ([airline, hot], {}, "the same agent in every domain"),
        (short, {}, "50 not scored"),
        (airline, {"submitter": " "}, "give --submitter"),
        (
            airline,
            {"contact_info": {"mail": "a"}},
            "contact_info.mail is refused: give one of email",
        ),
    ):
        with pytest.raises(UsageError, match=cause):
            submitted(run, tmp_path / "out", **details)
    assert not (tmp_path / "out").exists()


def test_the_entries_are_the_published_ones():
    spellings = {"terminal": "terminal_use", "text-emb-3-large": "openai_embeddings", None: ""}
    expected = {domain: {} for domain in BASE_TASKS}
    for entry in reference_json("tau3/leaderboard.json")["entries"]:
        if not entry["legacy"] and entry["type"] == "standard":
            assert entry["user_simulator"] == CUSTOMER
            name = f"{entry['model']} ({entry['reasoning_effort']})".removesuffix(" (enabled)")
            for domain, figures in entry["results"].items():
                retrieval = figures.get("retrieval_config")
                boards = expected[domain.removesuffix("_knowledge")]
                board = boards.setdefault(spellings.get(retrieval, retrieval), {})
                board[name] = round(figures["pass_1"], 2)
    assert {domain: leaderboard(domain)["percent_by_retrieval"] for domain in expected} == expected


def standing(run):
    [group] = json.loads(command("report", run, "--json").stdout)["groups"]
    return group["leaderboard"], group


def test_a_report_ranks_the_run_with_its_interval(banking, tmp_path):
    found, group = standing(banking.path)
    assert len(found["entries"]) == 2
    score, (low, high) = group["pass_hat"]["1"], group["pass_hat_interval"]["1"]
    figures = [high + 0.01, high - 0.01, score, low + 0.01, low - 0.01]
    board = {"openai_embeddings": {f"model {n}": round(100 * f, 2) for n, f in enumerate(figures)}}
    change = setting("provenance.leaderboard.percent_by_retrieval", board)
    run = edited(banking, tmp_path / "run", change)
    found, _ = standing(run)
    assert (found["rank"], found["rank_interval"]) == (3, [2, 5])
    text = " ".join(command("report", run).stdout.split())
    assert "This run (simulated) would rank 3 of 6" in text
    assert f"3 This run (simulated) {score:.3f} {low:.3f}–{high:.3f} 4 model 2" in text


@pytest.mark.parametrize(
    ("field", "value", "why"),
    [
        ("measured.user.model", "openai/gpt-4.1", "their customer is gpt-5.2"),
        ("measured.persona", "terse", "a persona"),
        (
            "measured.retrieval.label",
            "openai_embeddings top_k=3",
            "configuration openai_embeddings top_k=3",
        ),
        ("measured.judge", None, "and ours none"),
        ("measured.rules.max_steps", 30, "their max_steps is 200"),
        ("provenance.leaderboard.tasks", 98, "exactly the 98 tasks"),
        ("trials", 2, "incomplete"),
    ],
)
def test_a_run_of_another_test_is_not_ranked(banking, tmp_path, field, value, why):
    found, _ = standing(edited(banking, tmp_path / "run", setting(field, value)))
    [obstacle] = found["obstacles"]
    assert why in obstacle
    assert found["rank"] is None


def test_the_guides_details_are_accepted(airline, tmp_path):
    [details] = examples("guides/leaderboard.md", "toml")
    fields = submitted(airline, tmp_path, **tomllib.loads(details))
    jsonschema.validate(fields, reference_json("tau3/submission.schema.json"))
    assert fields["references"][0]["title"] == "Code"
