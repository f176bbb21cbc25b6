"""Whether two agents differ on the same tasks. docs/design/statistics.md gives the reasoning."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from statistics import NormalDist
from typing import Literal

import numpy as np

from tausweep.analysis.pass_k import Z95, Counts, Floats, Tally, all_pass, t95

ALPHA, POWER = 0.05, 0.8
MAX_K = 16
_SMALLEST_GAP = 0.01
_NORMAL = NormalDist()

Outcome = Literal["regressed", "improved", "within the margin", "too close to tell", "incomplete"]


@dataclass(frozen=True)
class ScoreDelta:
    """This is the candidate's pass^k minus the baseline's. The p-value is two-sided."""

    baseline: float
    candidate: float
    difference: float
    standard_error: float
    interval: tuple[float, float]
    p_value: float
    interval_across_tasks: tuple[float, float] | None
    """This interval holds for other tasks like these. More trials alone cannot narrow it."""


@dataclass(frozen=True)
class GateVerdict:
    """The verdict is on pass^1. `p_regression` is one-sided, and adjusted for all the pairs."""

    outcome: Outcome
    p_regression: float
    detectable: float
    gap: float
    trials_needed: int
    """Each side needs this many trials to tell a true difference of `gap` from noise."""


def differences(baseline: Tally, candidate: Tally) -> list[ScoreDelta]:
    """Give the change for k = 1, 2, …. Every task needs a trial on each side."""
    return differences_from([baseline], candidate, MAX_K)[0]


def differences_from(
    baselines: Sequence[Tally], candidate: Tally, up_to: int
) -> list[list[ScoreDelta]]:
    """Give the `differences` from each baseline. The arrays' axes are baseline, task and k."""
    successes, trials = np.stack(baselines, axis=1)
    fewest = np.minimum(trials, candidate.trials)
    known, tasks = min(int(fewest.min()), up_to), fewest.shape[1]
    before, after = all_pass(successes, trials, known), all_pass(*candidate, known)
    counts = np.broadcast_arrays(trials, candidate.trials, successes + candidate.successes)
    variances = _permutation_variances(counts, known).reshape(before.shape)
    # Where hardly any task varies, shuffling shows no noise, though a few flips are no evidence.
    floor = Z95 * np.arange(1, known + 1) / fewest.sum(axis=1, keepdims=True)
    errors = np.maximum(np.sqrt(variances.sum(axis=1)) / tasks, floor)
    changes = after - before
    spreads = changes.std(axis=1, ddof=min(1, tasks - 1)) / math.sqrt(tasks)
    means = before.mean(axis=1), after.mean(axis=0), changes.mean(axis=1)
    figures = np.stack(np.broadcast_arrays(*means, errors, spreads), axis=-1).tolist()
    return [[_difference(tasks, *each) for each in by_k] for by_k in figures]


def verdicts(
    found: Sequence[ScoreDelta], trials: Sequence[float], margin: float = 0.0
) -> list[GateVerdict]:
    """Give a verdict for each pair, with a 5% chance of any false alarm among them all.

    `trials` is the harmonic mean of each pair's trials per task.
    """
    worse = holm([_NORMAL.cdf((d.difference + margin) / d.standard_error) for d in found])
    better = holm([_NORMAL.cdf(-d.difference / d.standard_error) for d in found])
    reach = _NORMAL.inv_cdf(1 - ALPHA / max(len(found), 1)) + _NORMAL.inv_cdf(POWER)
    results = []
    for each, now, p_worse, p_better in zip(found, trials, worse, better, strict=True):
        outcome: Outcome = "too close to tell"
        if p_worse < ALPHA:
            outcome = "regressed"
        elif p_better < ALPHA:
            outcome = "improved"
        elif margin and _NORMAL.cdf(-(each.difference + margin) / each.standard_error) < ALPHA:
            outcome = "within the margin"
        detectable = reach * each.standard_error
        gap = max(abs(each.difference + margin), _SMALLEST_GAP)
        needed = math.ceil(now * (detectable / gap) ** 2)
        results.append(GateVerdict(outcome, p_worse, margin + detectable, gap, needed))
    return results


def _difference(
    tasks: int, before: float, after: float, change: float, error: float, spread: float
) -> ScoreDelta:
    across = _around(change, t95(tasks - 1) * max(spread, error)) if tasks > 1 else None
    return ScoreDelta(
        baseline=before,
        candidate=after,
        difference=change,
        standard_error=error,
        interval=_around(change, Z95 * error),
        p_value=2 * _NORMAL.cdf(-abs(change) / error),
        interval_across_tasks=across,
    )


def _around(change: float, half: float) -> tuple[float, float]:
    return max(change - half, -1.0), min(change + half, 1.0)


def hypergeometric(before: int, after: int, successes: int) -> tuple[Counts, Floats]:
    """Give each share of a task's successes that the candidate could have, and its chance."""
    ours = np.arange(max(0, successes - before), min(after, successes) + 1)
    theirs = successes - ours
    log_factorial = np.concatenate([[0.0], np.log(np.arange(1, max(before, after) + 1)).cumsum()])
    log_ways = -sum(log_factorial[n] for n in (ours, after - ours, theirs, before - theirs))
    ways = np.exp(log_ways - np.max(log_ways))
    return ours, ways / ways.sum()


def _permutation_variances(counts: Sequence[Counts], up_to: int) -> Floats:
    """Give a row for each task. Few tasks differ in their trials and their pooled successes."""
    sizes = [int(each.max()) + 1 for each in counts]
    kinds, kind_of = np.unique(np.ravel_multi_index(counts, sizes).ravel(), return_inverse=True)
    listed = np.transpose(np.unravel_index(kinds, sizes)).tolist()
    return np.array([_permutation_variance(*kind, up_to) for kind in listed])[kind_of]


@lru_cache(maxsize=4096)
def _permutation_variance(before: int, after: int, successes: int, up_to: int) -> Floats:
    """Give the variance of a task's change, over all ways to split its successes by side."""
    ours, chances = hypergeometric(before, after, successes)
    change = all_pass(ours, np.full_like(ours, after), up_to)
    change -= all_pass(successes - ours, np.full_like(ours, before), up_to)
    variance: Floats = chances @ change**2
    return variance


def holm(p_values: list[float]) -> list[float]:
    adjusted, highest = [1.0] * len(p_values), 0.0
    for rank, at in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        highest = max(highest, min(1.0, (len(p_values) - rank) * p_values[at]))
        adjusted[at] = highest
    return adjusted
