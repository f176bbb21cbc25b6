import importlib

import numpy as np
import pytest

from tausweep.analysis.compare.gate import Gate
from tausweep.analysis.compare.sequential import Design, boundary
from tausweep.analysis.compare.significance import differences
from tausweep.analysis.compare.task_changes import significant_drops
from tausweep.analysis.compare.usage import rise
from tausweep.analysis.pass_k import Tally
from tests.support import ROOT


@pytest.fixture
def simulation(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    return importlib.import_module("nights")


def tally(successes, trials):
    return Tally(np.array(successes), np.full(len(successes), trials))


@pytest.mark.parametrize(("looks", "last"), [(1, 1.960), (2, 1.977), (5, 2.040), (10, 2.087)])
def test_the_boundary_has_obrien_and_flemings_constants(looks, last):
    expected = last * np.sqrt(looks / np.arange(1, looks + 1))
    assert boundary(looks, 1e12, 0.025) == pytest.approx(expected, rel=1e-3)


def test_whole_histories_meet_the_targets(simulation):
    ours = simulation.simulate(simulation.Case(), histories=1000)
    fixed = simulation.simulate(simulation.Case(detect=None, fixed_gate=True), histories=200)
    assert 0.03 <= ours["false alarms"] <= 0.055
    assert ours["power at 10 points"] >= fixed["power at 10 points"] - 0.03
    assert ours["trials, equal night"] <= 0.4 * 8


@pytest.mark.parametrize("shape", [(0.64, 0.86), (50, 0.5)])
def test_the_simulation_measures_a_change_as_compare_does(simulation, shape):
    draws = np.random.default_rng(0)
    chances = draws.beta(*shape, 50)
    before, after = draws.binomial(5, chances), draws.binomial(1, chances, (8, 50)).cumsum(axis=0)
    change, error = simulation.changes(before[None], np.array([5]), after[None])
    found = [differences(tally(before, 5), tally(after[at], at + 1))[0] for at in range(8)]
    assert change[0] == pytest.approx([each.difference for each in found])
    assert error[0] == pytest.approx([each.standard_error for each in found])


def test_a_margin_and_further_comparisons_each_raise_the_bar():
    [found] = differences(tally([1] * 50, 1), tally([0] * 6 + [1] * 44, 1))
    designs = Design(Gate(), 1), Design(Gate(margin=0.05), 1), Design(Gate(), 1, tests=10)
    assert [each.outcome(found, 1, 1) == "regressed" for each in designs] == [True, False, False]


@pytest.mark.parametrize(("before", "after"), [(4, 4), (20, 2), (56, 8)])
def test_flaky_tasks_are_seldom_named_and_a_broken_one_among_steady_ones_is(before, after):
    draws = np.random.default_rng(0)
    alarms = [
        significant_drops(*(tally(draws.binomial(n, chances), n) for n in (before, after))).size > 0
        for chances in draws.beta(0.64, 0.86, (500, 50))
    ]
    assert np.mean(alarms) <= 0.065
    assert significant_drops(
        tally([before] * 50, before), tally([after] * 49 + [0], after)
    ).tolist() == [49]


def test_a_rise_must_pass_its_limit_by_more_than_the_noise_of_tasks_and_of_nights():
    draws = np.random.default_rng(0)

    def night(scale=1.0):
        return scale * np.linspace(1, 5, 50)[:, None] * draws.lognormal(0, 0.5, (50, 2))

    assert np.mean([rise([night()], night(1.2), 0.2).regressed for _ in range(400)]) <= 0.05
    assert rise([night() for _ in range(7)], night(1.7), 0.2).regressed
    uneven = [night(scale) for scale in (0.6, 1.0, 1.6, 0.8, 1.3)]
    assert [rise(uneven, night(scale), 0.2).regressed for scale in (1.7, 32)] == [False, True]
    assert rise([night(0)], night(), 0.2) is None
