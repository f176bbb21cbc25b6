"""pass^k, pass@k and their intervals. docs/statistics.md gives the reasoning."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Counts = NDArray[np.int64]
Floats = NDArray[np.float64]
Z95 = 1.959963984540054
_T95 = (12.706, 4.303, 3.182, 2.776)


class Curve(NamedTuple):
    """Estimates for k = 1, 2, …, and their 95% intervals: none from a single task."""

    values: list[float]
    intervals: list[tuple[float, float]]


def all_pass(successes: Counts, trials: Counts, up_to: int) -> Floats:
    """C(successes, k) / C(trials, k): a row per task, a column per k = 1..up_to."""
    drawn = np.arange(up_to)
    return np.cumprod(np.maximum(successes[:, None] - drawn, 0) / (trials[:, None] - drawn), axis=1)


def per_task(successes: Counts, trials: Counts) -> Floats:
    """`all_pass` for the tasks that have a trial, up to the k that every one of them reaches."""
    tried = trials > 0
    if not tried.any():
        return np.zeros((0, 0))
    return all_pass(successes[tried], trials[tried], int(trials[tried].min()))


def pass_hat(successes: Counts, trials: Counts) -> list[float]:
    values = per_task(successes, trials)
    return values.mean(axis=0).tolist() if values.size else []


def curve(domains: Sequence[Floats]) -> Curve:
    """The mean over tasks, each domain weighing the same. `domains` holds `per_task` arrays."""
    known = min(values.shape[1] for values in domains)
    if known == 0:
        return Curve([], [])
    domains = [values[:, :known] for values in domains]
    mean = np.mean([values.mean(axis=0) for values in domains], axis=0)
    sizes = [len(values) for values in domains]
    if min(sizes) < 2:
        return Curve(mean.tolist(), [])
    variance = sum(v.var(axis=0, ddof=1) / len(v) for v in domains) / len(domains) ** 2
    tasks = len(sizes) ** 2 / sum(1 / size for size in sizes)
    # Wilson's interval, on as many coin tosses as would give this variance. Tasks that all agree
    # would be worth infinitely many, so they count once each, and none counts above its trials.
    with np.errstate(divide="ignore", invalid="ignore"):
        worth = np.where(variance > 1e-18, mean * (1 - mean) / variance, tasks)
    worth = np.minimum(worth, tasks * known)
    spread = t95(sum(sizes) - len(sizes)) ** 2 / worth
    centre = (mean + spread / 2) / (1 + spread)
    half = np.sqrt(spread * mean * (1 - mean) + spread**2 / 4) / (1 + spread)
    low, high = np.clip(centre - half, 0, mean), np.clip(centre + half, mean, 1)
    return Curve(mean.tolist(), list(zip(low.tolist(), high.tolist(), strict=True)))


def t95(freedom: int) -> float:
    """Student's two-sided 95% point, within 0.005, by Fisher's expansion."""
    if freedom <= len(_T95):
        return _T95[freedom - 1]
    z = Z95
    terms = (
        (z**3 + z) / 4,
        (5 * z**5 + 16 * z**3 + 3 * z) / 96,
        (3 * z**7 + 19 * z**5 + 17 * z**3 - 15 * z) / 384,
    )
    return z + math.fsum(term / freedom**power for power, term in enumerate(terms, 1))
