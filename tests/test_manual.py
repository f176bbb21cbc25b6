"""The manual's code runs as it is printed, and its links lead somewhere."""

import re
import subprocess
import sys
from urllib.parse import unquote, urlsplit

import pytest
from markdown_it import MarkdownIt

import tausweep
from tests.support import ROOT, cli, mock_provider

PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").rglob("*.md"))]


def tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text("utf-8"))


def examples(name, language="python"):
    found = tokens(ROOT / "docs" / name)
    return [each.content for each in found if each.type == "fence" and each.info == language]


def anchors(page):
    """As GitHub makes them from headings."""
    found = tokens(page)
    titles = [found[at + 1].content for at, each in enumerate(found) if each.type == "heading_open"]
    return {re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in titles}


def dead_links(page):
    inline = (child for each in tokens(page) for child in each.children or ())
    for link in filter(None, (each.attrGet("href") or each.attrGet("src") for each in inline)):
        scheme, _, path, _, anchor = urlsplit(link)
        target = page.parent / unquote(path) if path else page
        if scheme:
            continue
        if not target.exists() or (anchor and unquote(anchor) not in anchors(target)):
            yield link


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_and_anchor_exists(page):
    assert list(dead_links(page)) == []


def test_a_dead_link_would_be_found(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("# `--dry-run`, first\n[a](#--dry-run-first) [b](#second) ![c](gone.png)\n")
    assert list(dead_links(page)) == ["#second", "gone.png"]


@pytest.fixture(scope="module")
def provider():
    with mock_provider("--domain", "hotel") as server:
        yield server


@pytest.fixture
def folder(provider, tmp_path, monkeypatch):
    monkeypatch.setenv("MOCK_BASE_URL", provider.url)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_the_agent_is_short_and_runs_beside_the_built_in_one(folder):
    agent = examples("guides/own-agent.md")[0]
    assert len(agent.splitlines()) < 20
    (folder / "careful.py").write_text(agent)
    start, *commands = examples("guides/own-agent.md", "sh")[0].splitlines()
    assert start == "tausweep mock &"
    for command in commands:
        done = cli(*command.split()[1:])
        assert done.returncode == 0, done.stderr
    by_agent = tausweep.load_run("runs/careful").episodes.group_by("agent")
    totals = by_agent.aggregate([("reward", "mean"), ("requests", "sum")]).to_pylist()
    careful, plain = sorted(totals, key=lambda row: "careful" not in row["agent"])
    assert (careful["reward_mean"], plain["reward_mean"]) == (1, 1)
    assert careful["requests_sum"] > plain["requests_sum"]


def test_the_customer_states_its_instruction_agrees_and_hangs_up(folder):
    (folder / "blunt.py").write_text(examples("guides/own-agent.md")[1])
    players = {"agent": "noop", "user": "blunt.py:blunt", "user_model": "mock/reference"}
    [row] = tausweep.run(domain="hotel", task_ids=[0], **players).episodes.to_pylist()
    said = [each["content"] for each in row["messages"] if each["by"] == "user"]
    instruction = tausweep.load_domain("hotel").task("0").instruction
    assert said == [instruction, "Yes.", "Yes.", "Yes.", "###STOP###"]


PRINTED = [r"\S*runs\S+ True 200\n", r"50 0\.0\n", r"(.+\n)+\[.*'reservations'.*\]\n"]


@pytest.mark.parametrize("at", range(len(examples("reference/python.md"))))
def test_the_python_examples_run(folder, at):
    command = [sys.executable, "-c", examples("reference/python.md")[at]]
    done = subprocess.run(command, capture_output=True, text=True, timeout=180, check=False)
    assert done.returncode == 0, done.stderr
    assert re.fullmatch(PRINTED[at], done.stdout), done.stdout
