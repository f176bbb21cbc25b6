"""Whether two agents differ on the same tasks. docs/design/statistics.md gives the reasoning."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from statistics import NormalDist
from typing import Literal, NamedTuple

import numpy as np

from tausweep.analysis.pass_k import Z95, Counts, Floats, all_pass, t95

ALPHA, POWER = 0.05, 0.8
MAX_K = 16
_SMALLEST_GAP = 0.01
_NORMAL = NormalDist()

Outcome = Literal["regressed", "improved", "within the margin", "too close to tell", "incomplete"]


class Tally(NamedTuple):
    """A tally holds the successes and the scored trials of each task."""

    successes: Counts
    trials: Counts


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


def differences(baseline: Tally, candidate: Tally, up_to: int = MAX_K) -> list[ScoreDelta]:
    """Give the change for k = 1, 2, …. Every task needs a trial on each side."""
    fewest = np.minimum(baseline.trials, candidate.trials)
    known, tasks = min(int(fewest.min()), up_to), len(fewest)
    before, after = all_pass(*baseline, known), all_pass(*candidate, known)
    pooled = baseline.successes + candidate.successes
    kinds = Counter(
        zip(baseline.trials.tolist(), candidate.trials.tolist(), pooled.tolist(), strict=True)
    )
    variance = sum(count * _shuffled_variance(*kind, known) for kind, count in kinds.items())
    # Where hardly any task varies, shuffling shows no noise, though a few flips are no evidence.
    floor = Z95 * np.arange(1, known + 1) / fewest.sum()
    errors = np.maximum(np.sqrt(variance) / tasks, floor)
    return [_difference(before[:, at], after[:, at], float(errors[at])) for at in range(known)]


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


def _difference(before: Floats, after: Floats, error: float) -> ScoreDelta:
    change, tasks = float((after - before).mean()), len(before)
    across = None
    if tasks > 1:
        spread = max(float((after - before).std(ddof=1)) / math.sqrt(tasks), error)
        across = _around(change, t95(tasks - 1) * spread)
    return ScoreDelta(
        baseline=float(before.mean()),
        candidate=float(after.mean()),
        difference=change,
        standard_error=error,
        interval=_around(change, Z95 * error),
        p_value=2 * _NORMAL.cdf(-abs(change) / error),
        interval_across_tasks=across,
    )


def _around(change: float, half: float) -> tuple[float, float]:
    return max(change - half, -1.0), min(change + half, 1.0)


def shuffles(before: int, after: int, successes: int) -> tuple[Counts, Floats]:
    """Give each share of a task's successes that the candidate could have, and its chance."""
    ours = np.arange(max(0, successes - before), min(after, successes) + 1)
    theirs = successes - ours
    log_factorial = np.concatenate([[0.0], np.log(np.arange(1, max(before, after) + 1)).cumsum()])
    log_ways = -sum(log_factorial[n] for n in (ours, after - ours, theirs, before - theirs))
    ways = np.exp(log_ways - np.max(log_ways))
    return ours, ways / ways.sum()


@lru_cache(maxsize=4096)
def _shuffled_variance(before: int, after: int, successes: int, up_to: int) -> Floats:
    """Give the variance of a task's change, over all ways to split its successes by side."""
    ours, chances = shuffles(before, after, successes)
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
