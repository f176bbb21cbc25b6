from itertools import combinations
from math import comb

import numpy as np
import pytest

from tausweep.analysis.compare.significance import differences, verdicts
from tausweep.analysis.pass_k import Tally

SHAPE = (0.64, 0.86)
TWELVE_POINTS = 1 - 0.12 / (SHAPE[0] / sum(SHAPE))


def tally(successes, trials):
    return Tally(np.array(successes), np.full(len(successes), trials))


def verdict(before, after, margin=0.0):
    return verdicts(differences(before, after)[:1], [after.trials[0]], margin)[0]


def alarms(scale=1.0, *, nights=1, trials=4, domains=1, margin=0.0, shape=SHAPE, rounds=2000):
    draws, fired = np.random.default_rng(0), 0
    for _ in range(rounds):
        found = []
        for _ in range(domains):
            chances = draws.beta(*shape, 50)
            before = tally(draws.binomial(trials * nights, chances), trials * nights)
            found += differences(before, tally(draws.binomial(trials, chances * scale), trials))[:1]
        fired += any(v.outcome == "regressed" for v in verdicts(found, [trials] * domains, margin))
    print("the gate fired on", fired / rounds)
    return fired / rounds


@pytest.mark.parametrize(
    "case",
    [
        {},
        {"nights": 7},
        {"trials": 1},
        {"domains": 3},
        {"shape": (19, 1), "nights": 7},
        {"scale": TWELVE_POINTS, "margin": 0.12},
    ],
    ids=str,
)
def test_the_gate_raises_about_5_percent_false_alarms(case):
    assert 0.035 <= alarms(**case) <= 0.065


@pytest.mark.parametrize("nights", [1, 7])
def test_the_gate_catches_a_fall_of_12_points(nights):
    assert alarms(TWELVE_POINTS, nights=nights) >= 0.85


def test_intervals_cover_the_change_on_these_tasks():
    draws, hits = np.random.default_rng(0), []
    for _ in range(2000):
        old = draws.beta(*SHAPE, 50)
        new = old * TWELVE_POINTS
        found = differences(tally(draws.binomial(4, old), 4), tally(draws.binomial(4, new), 4))
        truths = [(new**k - old**k).mean() for k in range(1, 5)]
        hits.append(
            [d.interval[0] <= t <= d.interval[1] for d, t in zip(found, truths, strict=True)]
        )
    print("coverage:", np.mean(hits, axis=0))
    assert all(0.92 <= coverage <= 0.97 for coverage in np.mean(hits, axis=0))


def test_the_stated_detectable_drop_is_caught_4_times_in_5():
    draws = np.random.default_rng(0)
    stated = np.mean(
        [
            verdict(tally(draws.binomial(4, p), 4), tally(draws.binomial(4, p), 4)).detectable
            for p in draws.beta(*SHAPE, (100, 50))
        ]
    )
    assert 0.72 <= alarms(1 - stated / (SHAPE[0] / sum(SHAPE)), rounds=1000) <= 0.88


def test_the_standard_error_is_that_of_every_shuffle():
    episodes, tasks = [1, 1, 1, 1, 0, 0, 0, 0], 400
    found = differences(tally([3] * tasks, 5), tally([1] * tasks, 3))
    for k, difference in enumerate(found, 1):
        changes = [
            comb(sum(ours), k) / comb(3, k) - comb(4 - sum(ours), k) / comb(5, k)
            for ours in combinations(episodes, 3)
        ]
        assert difference.standard_error == pytest.approx(np.std(changes) / tasks**0.5)


@pytest.mark.parametrize(
    ("before", "after", "outcome"),
    [
        (([1], 1), ([0], 1), "too close to tell"),
        (([1, 1, 1], 1), ([0, 0, 0], 1), "too close to tell"),
        (([8], 8), ([0], 8), "regressed"),
        (([4] * 50, 4), ([4] * 50, 4), "too close to tell"),
        (([0] * 50, 4), ([0] * 50, 4), "too close to tell"),
        (([28] * 50, 28), ([3] + [4] * 49, 4), "too close to tell"),
        (([4] * 50, 4), ([0, 0] + [4] * 48, 4), "regressed"),
        (([0] * 10, 1), ([1] * 10, 1), "improved"),
    ],
)
def test_degenerate_runs(before, after, outcome):
    found = verdict(tally(*before), tally(*after))
    assert found.outcome == outcome
    assert found.detectable > 0
    assert 0 <= found.p_regression <= 1


def test_the_trials_that_it_would_take_do_settle_it():
    close = verdict(tally([2] * 50, 4), tally([1] * 8 + [2] * 42, 4))
    assert close.outcome == "too close to tell"
    draws, needed = np.random.default_rng(0), close.trials_needed
    outcomes = [
        verdict(*(tally(draws.binomial(needed, p, 50), needed) for p in (0.5, 0.46))).outcome
        for _ in range(300)
    ]
    assert 0.7 <= outcomes.count("regressed") / 300 <= 0.9


def test_a_margin_can_be_shown_to_hold():
    same = tally([2] * 50, 4)
    assert verdict(same, same, margin=0.15).outcome == "within the margin"
    assert verdict(same, same, margin=0.01).outcome == "too close to tell"
