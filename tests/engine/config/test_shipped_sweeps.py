"""The sweep files under runs/, and their reference page."""

import re
import tomllib

import pytest

from tausweep.config import settings
from tausweep.config.overrides import OPTIONS
from tausweep.plan.sweep import Sweep
from tausweep.preflight.report import print_estimate
from tests.support import ROOT, reference

PAGE = ROOT / "docs" / "reference/settings.md"


def shipped(name):
    reference()
    return Sweep.new(ROOT / "runs" / f"{name}.toml", {}, keyless=True)


@pytest.mark.parametrize("name", sorted(file.stem for file in (ROOT / "runs").glob("*.toml")))
def test_each_passes_a_dry_run_within_its_own_limits(name, capsys):
    sweep = shipped(name)
    print_estimate(sweep, None)
    said = capsys.readouterr().out
    assert f"Plan: {sweep.episodes:,} episodes" in said
    assert "stop it early" not in " ".join(said.split())


@pytest.mark.parametrize("name", ["nightly", "local", "paper"])
def test_the_settings_in_comments_work_too(name, tmp_path, monkeypatch):
    reference()
    monkeypatch.setenv("LOCAL_API_KEY", "unused")
    text = (ROOT / "runs" / f"{name}.toml").read_text(encoding="utf-8")
    opened, found = re.subn(r'(?m)^( *)# (?=\{ |\[\w|[\w."*]+ = )', r"\1", text)
    (tmp_path / "opened.toml").write_text(opened, encoding="utf-8")
    assert found >= 3
    assert Sweep.new(tmp_path / "opened.toml", {}, keyless=True).episodes >= shipped(name).episodes


def test_the_paper_has_its_four_experiments():
    setups = [planned.setup for planned in shipped("paper").plan]
    for domain in ("retail", "airline"):
        measured = [setup.measured for setup in setups if setup.measured.domain == domain]
        assert len({each.agent.model for each in measured}) > 1
        assert {
            (each.agent.strategy, each.policy)
            for each in measured
            if each.agent.model == "openai/gpt-4o"
        } == {
            ("tool-calling", "published"),
            ("react", "published"),
            ("act", "published"),
            ("tool-calling", "none"),
        }
    assert {setup.trials for setup in setups} == {8}


@pytest.mark.parametrize(
    ("heading", "tables"),
    [
        ("The sweep", [settings.Settings]),
        ("Domains", [settings.DomainSettings]),
        ("Agents, customers and the judge", [settings.AgentSettings, settings.CustomerSettings]),
        ("Retrievals", [settings.RetrievalSettings]),
        ("Endpoints", [settings.EndpointSettings]),
        ("Prices", [settings.Prices]),
    ],
)
def test_the_page_lists_every_key_and_no_other(heading, tables):
    section = PAGE.read_text(encoding="utf-8").split(f"\n## {heading}\n")[1].split("\n## ")[0]
    first_cells = " ".join(re.findall(r"(?m)^\|([^|]*)\|", section))
    keys = {key for table in tables for key in table.model_fields}
    if heading == "Retrievals":  # the domain defines these, not the engine
        keys |= {"top_k", "grep_top_k", "case_sensitive", "reranker_min_score"}
    assert set(re.findall(r"`(\w+)`", first_cells)) == keys


def test_the_page_names_every_flag():
    flags = set(re.findall(r"`--([\w-]+)", PAGE.read_text(encoding="utf-8")))
    assert {option.replace("_", "-") for option in OPTIONS} - flags == {"endpoints"}  # no flag


def test_the_pages_examples_are_valid():
    examples = re.findall(r"```toml\n(.*?)```", PAGE.read_text(encoding="utf-8"), re.DOTALL)
    assert examples
    for example in examples:
        settings.Settings.model_validate(tomllib.loads(example))
