"""A ladder's figures, and the advice on a server's load, from calls whose times are known."""

import pytest

from tausweep.analysis.compare.comparison import compare
from tausweep.analysis.profile.usage import profile
from tausweep.analysis.tables.groups import load_groups
from tausweep.report.html.page import write_page
from tausweep.report.output import as_markdown
from tausweep.report.profile.usage import profile_report
from tausweep.store.reader import load_run
from tests.engine.analysis.stored import START, call, group, write_run

ZERO = START.timestamp()


def loaded(folder, outcomes, episode, launch=None, **measured):
    run = write_run(folder, group(outcomes, episode=episode, **measured), launch=launch)
    return load_groups(load_run(run))


def span(step, concurrency, started, settled, ended):
    times = {"started": started, "settled": settled, "ended": ended}
    times = {name: None if time is None else ZERO + time for name, time in times.items()}
    return {"step": step, "concurrency": concurrency, **times}


def stepped(task, trial):
    """Trial 0 runs one episode after another from second 0, and trial 1 all at once from 100."""
    at, latency = (100, 4.0) if trial else (10 * task, 2.0)
    timed = {"latency": latency, "first_token": latency / 4, "output_tokens": 11}
    agents = [call("agent", at + 1 + n * latency, cached_tokens=500, **timed) for n in range(2)]
    return {"calls": [call("user", at), *agents], "requests": 3}


LADDER = {"ladder": [span(0, 1, 0, 10, 40), span(1, 4, 100, 100, 110)]}


def test_each_step_has_its_own_figures(tmp_path):
    low, high = profile(loaded(tmp_path, "11 11 10 10", stepped, LADDER), latency=5).ladder
    # The customer is at the agent's endpoint, so its replies count too.
    assert (low.replies_per_second, high.replies_per_second) == pytest.approx((9 / 30, 12 / 10))
    assert (high.input_tokens_per_second, high.output_tokens_per_second) == (1200, 28.8)
    assert (low.first_token_p50, low.time_per_output_token_p50) == pytest.approx((0.5, 0.15))
    assert (low.wait_p50, high.wait_p95, high.cache_hit_rate) == pytest.approx((4, 8, 1 / 3))
    assert [(s.peak, s.within_latency) for s in (low, high)] == [(False, True), (True, False)]
    scores = [(s.episodes, s.pass_hat_1, s.cost_per_success) for s in (*low.scores, *high.scores)]
    assert scores == [(4, 1, 0.375), (4, 0.5, 0.75)]


def test_a_customer_elsewhere_is_not_the_servers_load(tmp_path):
    customer = {"strategy": "llm", "model": "other/customer"}
    step = profile(loaded(tmp_path, "11 " * 4, stepped, LADDER, user=customer)).ladder[1]
    assert step.replies_per_second == 0.8


def test_a_step_that_never_settled_is_unknown(tmp_path):
    launch = {"ladder": [span(0, 1, 0, 10, 40), span(1, 4, 100, None, 100)]}
    found = profile(loaded(tmp_path, "11 " * 4, stepped, launch), latency=1)
    assert (found.ladder[1].replies_per_second, found.ladder[1].wait_p95) == (None, None)
    text = as_markdown(list(profile_report(found, 1)))
    assert "too few episodes to settle" in text
    assert "No step is known to keep" in text


def test_the_page_draws_the_ladder(tmp_path):
    write_page([loaded(tmp_path / "run", "11 " * 4, stepped, LADDER)[0].run], tmp_path / "a.html")
    page = (tmp_path / "a.html").read_text("utf-8")
    assert 'aria-label="Replies by concurrency"' in page
    assert "█" not in page
    assert "Time per output token, median" in page


def draining(latency_at):
    """32 at a time for five rounds, and then 4 at a time, with a round every 40 seconds."""

    def episode(task, trial):
        at = task + 40 * trial
        round, load = (at // 32, 32) if at < 160 else (5 + (at - 160) // 4, 4)
        latency = latency_at(load)
        return {"calls": [call("agent", 40 * round, latency=latency)], "duration": latency}

    return episode


@pytest.mark.parametrize(
    ("latency_at", "name", "said"),
    [
        (lambda load: 1.0, "concurrency", "Raise --concurrency, to 64"),
        (lambda load: 1 + load / 32, "concurrency", "would add 33%"),
        (lambda load: max(1, load / 8), "server", "saturated"),
    ],
)
def test_the_advice_tells_a_saturated_server_from_an_idle_one(tmp_path, latency_at, name, said):
    groups = loaded(tmp_path, "11111 " * 40, draining(latency_at), {"concurrency": 32})
    found = profile(groups).bottleneck
    assert found.name == name
    assert said in found.evidence + found.remedy
    assert ("Raise" in found.remedy) == ("Raise" in said)


def test_a_peak_that_was_found_is_not_second_guessed(tmp_path):
    launch = {"peak_in_flight": 32, "peaks": {"openai": 24}}
    found = profile(loaded(tmp_path, "11111 " * 40, draining(lambda load: 1.0), launch)).bottleneck
    assert (found.name, "about 24 episodes" in found.evidence) == ("server", True)


def test_a_comparison_has_each_sides_speed(tmp_path):
    def side(name, latency):
        def episode(task, trial):
            return {"calls": [call("agent", 100 * trial, latency=latency, first_token=0.5)]}

        return loaded(tmp_path / name, "11 " * 4, episode)

    pair = compare([side("before", 2.0)], side("after", 1.0)).pairs[0]
    speeds = [
        (s.replies_per_second, s.output_tokens_per_second, s.first_token_p50)
        for s in (pair.baseline.speed, pair.candidate.speed)
    ]
    assert speeds == [(2, 100, 0.5), (4, 200, 0.5)]
