"""Stored rates, `--prices` and the savings."""

import json

import pytest
from typer.testing import CliRunner

import tausweep
from tausweep.analysis.profile.usage import profile
from tausweep.analysis.tables.groups import load_groups
from tausweep.cli.app import build
from tausweep.errors import UsageError
from tausweep.plan.cost.reprice import load_runs
from tausweep.store.reader import load_run
from tests.engine.analysis.stored import call, group, write_run
from tests.scripted import ASKS, KEY, SOLVES, by_turn, completion, library, scripted

USAGE = {
    "prompt_tokens": 1000,
    "completion_tokens": 100,
    "prompt_tokens_details": {"cached_tokens": 400},
}
PRICES = {"agent": {"input": 3, "cached": 0.3, "output": 15}, "lab/user": {"input": 1, "output": 2}}
FILE = """[endpoints.lab.prices]
agent = { input = 3, cached = 0.3, output = 15 }
"lab/user" = { input = 1, output = 2 }
"""
CLAUDE = {
    "input": 3, "cached": 0.3, "cache_write": 3.75, "cache_write_long": 6, "output": 15,
    "reasoning": 15, "request": 0,
}  # fmt: skip


def metered(replies):
    return lambda request: completion(by_turn(replies)(request), usage=USAGE)


def printed(*arguments):
    result = CliRunner().invoke(build(), list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def costs(value, path=""):
    """Every figure in dollars, by its place in the JSON."""
    if isinstance(value, dict | list):
        items = value.items() if isinstance(value, dict) else enumerate(value)
        return {k: v for key, each in items for k, v in costs(each, f"{path}.{key}").items()}
    return {path: value} if any(word in path for word in ("cost", "dollars", "unpriced")) else {}


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """The same sweep with no prices, and with those of the file."""
    folder = tmp_path_factory.mktemp("bill")
    with scripted(metered(SOLVES), metered(ASKS)) as server:
        for name, prices in (("bare", None), ("priced", PRICES), ("other", PRICES)):
            server.run(folder / name, library(2), trials=2, endpoints={"lab": {"prices": prices}})
    (folder / "prices.toml").write_text(FILE)
    return folder


@pytest.mark.parametrize("command", ["report", "profile", "compare"])
def test_prices_after_the_fact_give_every_figure_of_a_run_that_had_them(runs, command):
    def figures(run, *flags):
        named = [runs / "other", runs / run] if command == "compare" else [runs / run]
        found = costs(json.loads(printed(command, *named, "--json", *flags)))
        return {place: value for place, value in found.items() if ".settings" not in place}

    def files():
        return {file: file.read_bytes() for file in (runs / "bare").rglob("*") if file.is_file()}

    before, expected = files(), figures("priced")
    assert figures("bare", "--prices", runs / "prices.toml") == pytest.approx(expected)
    assert figures("bare") != pytest.approx(expected)
    assert files() == before


def test_whole_rows_are_repriced_and_other_models_keep_their_costs(runs, tmp_path):
    (file := tmp_path / "p.toml").write_text("[endpoints.lab.prices.user]\ninput=0\noutput=10")
    for name, agent in (("priced", (600 * 3 + 400 * 0.3 + 1500) / 1e6), ("bare", None)):
        (run,) = load_runs([str(runs / name)], file)
        row = run.episodes.to_pylist()[0]
        assert [c["cost"] for c in row["calls"]] == pytest.approx([0.001, agent, agent, 0.001])
        assert row["cost"] == pytest.approx(agent and 0.002 + 2 * agent)
        assert row["unpriced_requests"] == (0 if agent else 2)
    shown = printed("report", runs / "bare", "--prices", file, "--markdown")
    assert "except for lab/agent" in shown


@pytest.mark.parametrize(
    "episode",
    [
        {"flags": ["unmetered_agent"], "cost": None},
        {"calls": [call(input_tokens=None, output_tokens=None)]},
        {"calls": []},
    ],
)
def test_what_cannot_be_repriced_is_unknown(tmp_path, episode):
    folder = write_run(tmp_path / "a", group("1 1", episode=lambda at, _: episode if at else {}))
    (file := tmp_path / "p.toml").write_text('[endpoints.openai.prices."*"]\ninput=1\noutput=10')
    assert load_runs([str(folder)], file)[0].episodes["cost"].to_pylist() == [0.003, None]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[endpoints.lap.prices.agent]\ninput=1\noutput=1", r"none of the models here \(lab/agent"),
        ("[endpoints.lab.prices.agent]\ninput=1", "output is missing"),
    ],
)
def test_a_file_that_prices_nothing_is_refused(runs, tmp_path, text, message):
    (file := tmp_path / "p.toml").write_text(text)
    with pytest.raises(UsageError, match=message):
        load_runs([str(runs / "bare")], file)


def test_stored_rates_split_the_cost_of_replies_that_are_all_alike(runs):
    agent = profile(load_groups(load_run(runs / "priced"))).usage[0]
    expected = [8 * dollars / 1e6 for dollars in (600 * 3, 400 * 0.3, 0, 1500)]
    assert list(vars(agent.token_costs).values()) == pytest.approx(expected)


def test_the_saving_from_a_tier_is_what_a_run_on_it_saves(tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    with scripted(**{"gpt-5": metered(SOLVES), "gpt-5-mini": metered(ASKS)}) as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        models = {"model": "openai/gpt-5", "user_model": "openai/gpt-5-mini"}
        usual, flex = (
            profile(load_groups(tausweep.run(domain=library(), out=tmp_path / t, tier=t, **models)))
            for t in ("standard", "flex")
        )
    assert {each.how for each in usual.savings} == {"--tier flex", "--user-model"}
    saved = sum(each.dollars for each in usual.savings if not each.changes_measurement)
    assert saved == pytest.approx(usual.cost - flex.cost)
    assert [each.kind for each in flex.savings] == ["customer"]
    ending = printed("profile", tmp_path / "standard").split("Savings")[1:]
    assert "--tier flex" in ending[0]
    assert "--user-model" in ending[1]
    printed("report", tmp_path / "standard", "--html", tmp_path / "page.html")
    assert "--tier flex" in (tmp_path / "page.html").read_text("utf-8")


def turn(at, sent, cached, written, write_rate=3.75, **fields):
    cost = ((sent - (cached or 0) - written) * 3 + (cached or 0) * 0.3 + written * write_rate) / 1e6
    tokens = {"input_tokens": sent, "cached_tokens": cached, "cache_write_tokens": written}
    return call(at=at, output_tokens=0, cost=cost, **tokens, **fields)


FIRST = turn(0, 10_000, 0, 10_000)
MISS = 10_000 * (3.75 - 0.3)


@pytest.mark.parametrize(
    ("calls", "table", "expected"),
    [
        ([FIRST, turn(9, 11_000, 9_900, 1_100)], {}, {}),
        ([FIRST, turn(9, 11_000, 0, 11_000)], {}, {"cache_missed": MISS}),
        (
            [FIRST, turn(400, 11_000, 0, 11_000)],
            {},
            {"cache_lifetime": MISS - 11_000 * 2.25, "cache_expired": MISS},
        ),
        ([FIRST, turn(9, 11_000, 0, 11_000, queue_wait=4000.0)], {}, {"cache_expired": MISS}),
        (
            [turn(0, 10_000, 0, 10_000, 6), turn(9, 11_000, 10_000, 1_000, 6)],
            {},
            {"cache_lifetime": 11_000 * 2.25},
        ),
        (
            [turn(0, 10_000, 0, 0), turn(9, 11_000, 0, 0)],
            {"cache": False},
            {"cache_off": 10_000 * 2.7 - 11_000 * 0.75},
        ),
        ([turn(0, 500, 0, 0), turn(9, 900, 0, 0)], {}, {}),
        ([turn(0, 10_000, None, 0), turn(9, 11_000, None, 0)], {}, {"cache_unknown": None}),
        ([FIRST, call(cost=5.0)], {}, {"unknown": None}),
    ],
)
def test_each_cause_of_a_missed_cache_has_its_dollars(tmp_path, calls, table, expected):
    write_run(tmp_path, group("1 1", model="anthropic/claude", episode=lambda *_: {"calls": calls}))
    record = json.loads((tmp_path / "run.json").read_text())
    record["rates"] = {"anthropic/claude": [{"tier": "standard", "rates": [CLAUDE]}]}
    record["settings"] = {"endpoints": {"anthropic": table}}
    (tmp_path / "run.json").write_text(json.dumps(record))
    found = profile(load_groups(load_run(tmp_path))).savings
    per_episode = {each.kind: each.dollars and each.dollars / 2 * 1e6 for each in found}
    assert per_episode == pytest.approx(expected)
