import pytest
from markdown_it import MarkdownIt
from typer.testing import CliRunner

from tausweep.cli.app import build
from tausweep.errors import UsageError
from tests.engine.analysis.stored import call, group, write_run

GOOD, BAD = "1111 " * 10, "0000 " * 3 + "1111 " * 7


def invoke(*arguments):
    done = CliRunner().invoke(
        build(), list(map(str, arguments)), env={"COLUMNS": None}, catch_exceptions=False
    )
    return done.exit_code, done.stdout.partition("\n\n")[0].splitlines(), done.stdout


@pytest.mark.parametrize("form", [[], ["--markdown"]])
def test_the_answer_keeps_to_ten_lines_with_the_worst_first(tmp_path, form):
    def run(name, last):
        agents = [group(GOOD, model=f"x/agent-{n}", setup={"simulated": True}) for n in range(11)]
        return write_run(tmp_path / name, *agents, group(last, model="x/last"))

    runs = run("before", GOOD), run("after", BAD)
    status, lines, text = invoke("compare", *runs, "--gate", *form)
    assert (status, len(lines)) == (1, 9 + len(form))
    assert "Verdict: regressed (4 of 12 rows" in lines[0]
    assert "last" in lines[2 + len(form)]
    assert "Simulated models (agent-0, " in lines[-1] and text.lower().count("simulated") == 1
    assert "in 30% of all episodes, up from 0%. What broke: tasks 0, 1, 2." in lines[-2]
    if form:
        opening = MarkdownIt().enable("table").render(text).partition("<details>")[0]
        assert (opening.count("<tr>"), opening.count("<li>")) == (5, 3)
    status, lines, text = invoke("report", runs[1], *form)
    assert (text.count("Simulated"), text.count("how far it could move")) == (1, 1)
    assert (status, len(lines)) == (0, 9 + len(form))
    assert "The best pass^1 is 1.000, and the worst 0.700" in lines[0]


@pytest.mark.parametrize(
    ("episode", "options", "status", "words"),
    [
        ({"cost": 8.0}, [], 0, "(+3,100%)"),
        ({"cost": 8.0}, ["--max-cost-rise", 0.25], 1, "costs more"),
        ({"cost": 0.3}, ["--max-cost-rise", 0.25], 0, "(+20%)"),
        ({"calls": [call(latency=3.0)]}, ["--max-latency-rise", 0.5], 1, "slower (+200%)"),
        ({"calls": [call(), call("user", latency=9.0)]}, ["--max-latency-rise", 0], 0, "no sig"),
        ({"calls": []}, ["--max-latency-rise", 0.5], 0, "--max-latency-rise was not checked"),
    ],
)
def test_cost_and_latency_are_gated_if_asked(tmp_path, episode, options, status, words):
    before = write_run(tmp_path / "before", group(GOOD))
    after = write_run(tmp_path / "after", group(GOOD, episode=lambda *_: episode))
    found, lines, _ = invoke("compare", before, after, "--gate", *options)
    assert (found, "regressed" in lines[0]) == (status, bool(status))
    assert words in " ".join(lines)


def test_an_unknown_cost_never_passes_its_gate(tmp_path):
    before = write_run(tmp_path / "before", group(GOOD))
    after = write_run(tmp_path / "after", group(GOOD, episode=lambda *_: {"cost": None}))
    with pytest.raises(UsageError, match="cost of m is unknown"):
        invoke("compare", before, after, "--max-cost-rise", 0.25)
