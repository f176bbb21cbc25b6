from itertools import combinations
from math import prod

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tausweep.analysis.pass_k import curve, pass_hat, per_task, t95

SHAPE = (0.64, 0.86)
TASKS = st.lists(st.lists(st.booleans(), min_size=1, max_size=6), min_size=1, max_size=6)


def counts(tasks):
    return np.array([sum(task) for task in tasks]), np.array([len(task) for task in tasks])


def moments(a, b):
    return np.array([prod((a + i) / (a + b + i) for i in range(k)) for k in range(1, 5)])


def covers(found, truth):
    low, high = np.array(found.intervals).T
    return (low <= truth) & (truth <= high)


@given(TASKS)
def test_pass_hat_is_the_share_of_subsets_that_all_pass(tasks):
    expected = [
        np.mean([np.mean([all(chosen) for chosen in combinations(task, k)]) for task in tasks])
        for k in range(1, min(map(len, tasks)) + 1)
    ]
    assert pass_hat(*counts(tasks)) == pytest.approx(expected)


@given(TASKS)
def test_an_interval_holds_its_estimate_and_is_never_a_point(tasks):
    found = curve([per_task(*counts(tasks))])
    for value, (low, high) in zip(*found, strict=True):
        assert 0 <= low <= value <= high <= 1
        assert high - low > 0.1


def test_intervals_cover_the_population_92_to_97_percent_of_the_time():
    draws, trials, hits = np.random.default_rng(0), np.full(50, 4), []
    for _ in range(4000):
        passes = draws.binomial(4, draws.beta(*SHAPE, 50))
        hat, at = curve([per_task(passes, trials)]), curve([1 - per_task(4 - passes, trials)])
        hits.append([*covers(hat, moments(*SHAPE)), *covers(at, 1 - moments(*SHAPE[::-1]))])
    coverage = np.mean(hits, axis=0)
    print("coverage of pass^1..4, then pass@1..4:", coverage)
    assert ((coverage >= 0.92) & (coverage <= 0.97)).all()


def test_an_average_of_unequal_domains_is_covered_too():
    draws, hits = np.random.default_rng(1), []
    shapes = {50: SHAPE, 115: (1.0, 0.65)}
    truth = np.mean([moments(*shape) for shape in shapes.values()], axis=0)
    for _ in range(2000):
        domains = [
            per_task(draws.binomial(4, draws.beta(*shape, size)), np.full(size, 4))
            for size, shape in shapes.items()
        ]
        hits.append(covers(curve(domains), truth))
    assert all(0.92 <= coverage <= 0.97 for coverage in np.mean(hits, axis=0))


def test_more_trials_of_the_same_tasks_do_not_pass_for_more_tasks():
    def width(trials):
        passes = np.array([0, trials] * 25)
        low, high = curve([per_task(passes, np.full(50, trials))]).intervals[0]
        return high - low

    assert width(1) == pytest.approx(width(100))


def test_fifty_perfect_tasks_leave_doubt():
    assert curve([np.ones((50, 1))]).intervals == [(pytest.approx(0.915, abs=0.001), 1)]


@pytest.mark.parametrize(("freedom", "point"), [(1, 12.706), (5, 2.571), (10, 2.228), (49, 2.010)])
def test_students_points(freedom, point):
    assert t95(freedom) == pytest.approx(point, abs=0.005)
