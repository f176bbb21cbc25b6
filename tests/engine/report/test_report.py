import csv
import io
import json
import re
import subprocess
import sys

import pytest
from markdown_it import MarkdownIt

from tausweep.analysis.summary import summarise
from tausweep.analysis.tables.groups import load_all
from tausweep.errors import UsageError
from tausweep.replay.stored import scored_groups
from tausweep.report import output
from tausweep.report.blocks import dollars
from tausweep.report.conversation import conversation, find_episode
from tausweep.report.overview import full_report
from tausweep.report.terminal import print_scores, show
from tausweep.store.reader import load_run
from tests.engine.analysis.stored import call, group, write_run, write_triage

HOSTILE = "=1+1 </script><b>x</b> [red]y[/red] \x1b[31m\x9b2J | *z* [a](http://b.c) @all\n# h"


class Report:
    def __init__(self, capsys, folders):
        self.summaries = summarise(load_all([load_run(folder) for folder in folders]))
        self.data = json.loads(output.as_json(output.report_data(self.summaries)))
        self.first = self.data["groups"][0]
        show(full_report(self.summaries))
        self.raw = capsys.readouterr().out
        self.text = " ".join(self.raw.split())


@pytest.fixture(autouse=True)
def eighty_columns(monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")


@pytest.fixture
def report(tmp_path, capsys):
    return lambda *groups, **run: Report(capsys, [write_run(tmp_path, *groups, **run)])


def test_the_contract(report):
    found = report(group("11 10 00 10"))
    expected = {
        "domain": "shop", "model": "openai/m", "tasks": 4, "episodes": 8, "cost": 2.0,
        "pass_hat": {"1": 0.5, "2": 0.25}, "pass_at": {"1": 0.5, "2": 0.75}, "bounds": None,
        "cost_per_success": 0.5, "always_pass": ["0"], "flaky": ["1", "3"], "always_fail": ["2"],
    }  # fmt: skip
    assert found.data["complete"] is True
    assert {name: found.first[name] for name in expected} == expected


def test_holes_give_bounds_first_and_never_a_bare_score(report):
    planned = group("1. ..")
    outage = {"setup": planned[0].id, "task_id": "1", "trial": 0, "error": "503 from openai"}
    mended = outage | {"task_id": "0", "error": "since scored"}
    found = report(planned, errors=[mended, outage], launch={"stopped": ["The budget is spent."]})
    assert found.text.startswith("INCOMPLETE: 1 of 4 episodes scored.")
    bounds = "between 0.250 (if the rest fail) and 1.000"
    for words in (bounds, "pass^2 is not yet", "is spent", "1 not scored: 503", "tausweep resume"):
        assert words in found.text
    assert "since scored" not in found.text
    assert found.data["complete"] is False
    assert found.first["pass_hat"] == {"1": 1.0}
    assert found.first["bounds"] == {"1": [0.25, 1.0], "2": [0.0, 1.0]}


@pytest.mark.parametrize(
    ("origin", "remedy"),
    [("run", "tausweep resume"), ("import", "import that file"), ("rescore", "tausweep rescore")],
)
def test_resume_is_offered_only_where_it_works(tmp_path, capsys, origin, remedy):
    file = write_run(tmp_path, group("..")) / "run.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | {"origin": origin}))
    run = load_run(tmp_path)
    with pytest.raises(UsageError) as viewing:
        find_episode(load_all([run]), "0", 1)
    with pytest.raises(UsageError) as rescoring:
        scored_groups(run)
    for text in (Report(capsys, [tmp_path]).text, str(viewing.value), str(rescoring.value)):
        assert remedy in text
        assert ("tausweep resume" in text) == (origin == "run")


def test_an_imported_result_is_printed_as_the_model_was_shown_it(tmp_path, capsys):
    result = {"role": "tool", "by": "agent", "content": "4 seats", "source": "5 seats"}
    write_run(tmp_path, group("1", episode=lambda *_: {"messages": [result]}))
    show(conversation(find_episode(load_all([load_run(tmp_path)]), "0", 0)))
    assert "(as the model was shown it) 5 seats" in capsys.readouterr().out


def test_a_run_with_nothing_scored_has_no_number(report):
    found = report(group(".. .."), launch={"ended": None})
    assert (found.first["pass_hat"], found.first["cost"]) == ({}, None)
    assert "still running, or was killed" in found.text


def test_one_unpriced_request_makes_the_cost_unknown(report):
    unpriced = {"cost": None, "priced_cost": 0.125, "unpriced_requests": 1}
    found = report(group("1 1", episode=lambda task, _: unpriced if task else {}))
    assert (found.data["cost"], found.first["cost"], found.first["priced_cost"]) == (
        None,
        None,
        0.375,
    )
    assert "cost unknown (1 of 4 requests unpriced; the others cost $0.3750)" in found.text


def test_doing_nothing_and_success_by_writes(report):
    tasks = [{"noop_passes": True, "writes": 0}, {"writes": 2}, {"writes": 2}, {}]
    found = report(group("11 10 00 11", task=tasks.__getitem__)).first
    assert (found["noop"]["tasks"], found["noop"]["score"]) == (1, 0.25)
    assert found["noop"]["pass_hat_on_the_rest"] == {"1": 0.5, "2": pytest.approx(1 / 3)}
    assert [tuple(each.values()) for each in found["by_writes"]] == [
        (0, 1, 1),
        (1, 1, 1),
        (2, 2, 0.25),
    ]


def test_departures_failed_and_upstreams_drops(report):
    changes = {(0, 0): {"departure": True}} | {
        cell: {"stop": "empty_reply"} for cell in [(1, 1), (2, 0), (2, 1)]
    }
    rules = {"dropped_stops": ["empty_reply", "bad_arguments"]}
    found = report(group("11 10 00", rules=rules, episode=lambda *cell: changes.get(cell, {})))
    assert found.first["pass_hat"]["1"] == 0.5
    assert found.first["departures_failed"]["pass_hat"] == {"1": pytest.approx(1 / 3), "2": 0}
    # The last task drops out, and the second has one trial left.
    assert found.first["upstream_dropped"] == {"episodes": 3, "pass_hat": {"1": 1.0}}
    assert "would leave out 3 episodes that we score 0 (empty_reply)" in found.text


def test_flags_name_the_cap_and_time_outs_the_model(report):
    odd = {"flags": ["truncated", "suspected_role_swap"], "calls": [call(timeouts=2), call("user")]}
    agent = {"strategy": "tool-calling", "model": "openai/m", "sent": {"max_tokens": 512}}
    planned = group("10 1.", agent=agent, episode=lambda _, trial: odd if trial else {})
    lost = {"setup": planned[0].id, "task_id": "1", "trial": 1, "type": "TimedOut", "by": "user"}
    found = report(planned, group("1", model="x/other"), errors=[lost])
    assert [g["timeouts"] for g in found.data["groups"]] == [
        {"openai/m": 2, "openai/customer": 1},
        {},
    ]
    assert "In 33.3% of episodes a reply was cut off. The agent's output cap is 512" in found.text
    assert "are guesses" in found.text


def test_domains_weigh_equally_and_conditions_never_pool(report):
    found = report(
        group("1 1 1 1 1 1"),
        group("0 1", domain="bank"),
        group("0 0", domain="inn", edition="second"),
        group("0 0", domain="gym", split="dev"),
        group("0 0", domain="spa", user={"strategy": "llm", "model": "x/other"}),
    )
    (average,) = found.data["averages"]
    assert (average["domains"], average["pass_hat"]) == (["shop", "bank"], {"1": 0.75})


def figures(*entries):
    defaults = {"source": "paper", "model": "gpt-4o", "strategy": "tool-calling", "split": "test"}
    return {"provenance": {"published": [defaults | entry for entry in entries]}}


@pytest.mark.parametrize(
    ("ours", "caveats"),
    [
        ({}, []),
        (
            {"model": "openai/gpt-4o-2024-08-06"},
            ["it does not say which snapshot of gpt-4o it used"],
        ),
        ({"user": {"strategy": "llm", "model": "x/y"}}, ["its customer is customer, and ours x/y"]),
        ({"outcomes": "1"}, ["we ran only 1 of the 2 tasks"]),
        ({"model": "openai/gpt-4o-mini"}, None),
        ({"agent": {"strategy": "react", "model": "openai/gpt-4o"}}, None),
        ({"policy": "none"}, None),
        ({"split": "dev"}, None),
        ({"setup": {"simulated": True}}, None),
    ],
)
def test_published_figures_stand_only_beside_their_like(report, ours, caveats):
    setup = figures({"user_model": "customer", "tasks": 2, "pass_hat": {"1": 0.612}})
    given = {"outcomes": "1 0", "model": "openai/gpt-4o"} | ours
    found = report(group(**given | {"setup": setup | ours.get("setup", {})}))
    assert [f["caveats"] for f in found.first["published"]] == (
        [] if caveats is None else [caveats]
    )
    assert ("Published: paper 0.612" in found.text) == (caveats is not None)


def test_the_papers_three_tables(report):
    shop = figures({"pass_hat": {"1": 0.6}}, {"source": "leaderboard", "pass_hat": {"1": 0.9}})
    ablation = figures({"policy": "none", "pass_hat": {"1": 0.1}, "with_policy": {"1": 0.55}})
    common = {"model": "openai/gpt-4o"}
    react = {"strategy": "react", "model": "openai/gpt-4o"}
    found = report(
        group("1 1", setup=shop, **common),
        group("1 0", domain="bank", setup=figures({"pass_hat": {"1": 0.3}}), **common),
        group("0 0", agent=react, label="react", **common),
        group("1 0", policy="none", label="bare", setup=ablation, **common),
    ).text
    assert "Agent shop bank Average 95% interval gpt-4o 1.000 0.500 0.750" in found
    assert "↳ paper † 0.600 0.300 0.450 ↳ leaderboard † 0.900 – –" in found
    assert "by strategy Model tool-calling react openai/gpt-4o 1.000 0.000" in found
    assert "by policy Model published none openai/gpt-4o 1.000 0.500 ↳ paper † 0.550 0.100" in found


def test_an_ablation_alone_stands_beside_its_own_published_baseline(report):
    ablation = figures({"policy": "none", "pass_hat": {"1": 0.1}, "with_policy": {"1": 0.55}})
    found = report(group("1 0", model="openai/gpt-4o", policy="none", setup=ablation))
    assert "Published: paper 0.100 Published: paper, with the policy 0.550" in found.text


def test_several_nights_give_a_trend_in_date_order(tmp_path, capsys):
    nights = [
        write_run(tmp_path / "wed", group("1 0", hashes={"policy": "new"}), day=3),
        write_run(tmp_path / "mon", group("1 1"), day=1),
        write_run(tmp_path / "fewer", group("0"), day=2),
    ]
    found = Report(capsys, nights)
    assert found.data["trends"] == [[0, 2]]
    assert re.search(r"mon 2030-01-01 1\.000 .* wed † 2030-01-03 0\.500 \S+ -0\.500", found.text)


def test_triage_is_shown_and_a_judges_labels_are_marked(tmp_path, capsys):
    planned = group("00 01")
    write_run(tmp_path, planned)
    keys = {"setup": planned[0].id, "task_id": "0"}
    wrong = keys | {"class": "wrong_argument", "customer_suspected": False}
    write_triage(tmp_path, "classes", [wrong | {"cosmetic": flag} for flag in (True, False)])
    write_triage(
        tmp_path, "faults", [keys | {"judge": "j", "author": "agent", "fault_type": "other"}]
    )
    found = Report(capsys, [tmp_path])
    assert found.first["triage"]["classes"] == {"wrong_argument": 2}
    for words in ("1 differ from the goal only in", "covers 2 of 3", "At fault (model-labelled)"):
        assert words in found.text
    (tmp_path / "triage" / "faults.parquet").write_text("cut")
    with pytest.raises(UsageError, match=r"faults\.parquet is damaged"):
        Report(capsys, [tmp_path])


def test_hostile_text_stays_text(report):
    found = report(group("10", label=HOSTILE, task=lambda _: {"id": HOSTILE}), group("11"))
    assert not re.search("[\x1b\x9b]", found.raw + output.as_json(found.data))
    assert "[red]y[/red] \\x1b[31m" in found.text
    row = next(csv.DictReader(io.StringIO(output.as_csv(found.summaries))))
    assert row["agent"].startswith("'=1+1")
    assert (row["k"], row["pass_hat"]) == ("1", "0.5")
    html = MarkdownIt().enable("table").render(output.as_markdown(full_report(found.summaries)))
    assert set(re.findall(r"<(\w+)", html)) == {
        *("details", "summary", "ul", "li"),
        "h2",
        "p",
        "table",
        "thead",
        "tbody",
        "tr",
        "th",
        "td",
    }
    assert re.search(r"<td>=1\+1 &lt;/script&gt;.* \| \*z\* .*# h</td>\n<td[^>]*>0\.500", html)


@pytest.mark.parametrize("trials", [8, 20])
def test_every_number_fits_80_columns(tmp_path, capsys, trials):
    planned = group("1" * trials, label="a-very-long-label-" * 3, setup={"simulated": True})
    print_scores(load_run(write_run(tmp_path, planned, group("0" * trials))))
    short = capsys.readouterr().out
    assert short.startswith("Simulated models")
    assert short.count("1.000") == 2 * min(trials, 17)
    assert max(map(len, (short + Report(capsys, [tmp_path]).raw).splitlines())) <= 80
    assert trials > 8 or "  pass^k" + "  1.000" * 8 in short


@pytest.mark.parametrize(
    ("amount", "text"),
    [(7.6e-5, "$0.000076"), (1.04e-4, "$0.00010"), (0.0046, "$0.0046"), (0, "$0.00")],
)
def test_a_small_cost_keeps_two_digits_and_has_no_exponent(amount, text):
    assert dollars(amount) == text


def test_the_short_table_imports_nothing_heavy(tmp_path):
    code = (
        "import sys, tausweep; from tausweep.report.terminal import print_scores\n"
        "print_scores(tausweep.load_run(sys.argv[1]))\n"
        "sys.exit(sorted({'pandas', 'matplotlib', 'duckdb', 'jinja2'} & set(sys.modules)) or 0)"
    )
    command = [sys.executable, "-c", code, write_run(tmp_path, group("10 1."))]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
