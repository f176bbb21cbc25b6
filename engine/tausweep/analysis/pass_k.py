"""pass^k, pass@k and their intervals. docs/design/statistics.md gives the reasoning."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Counts = NDArray[np.int64]
Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]
Z95 = 1.959963984540054
_T95 = (12.706, 4.303, 3.182, 2.776)


class Tally(NamedTuple):
    """A tally holds the successes and the scored trials of each task."""

    successes: Counts
    trials: Counts


class Curve(NamedTuple):
    """Estimates for k = 1, 2, …, and their 95% intervals."""

    values: list[float]
    intervals: list[tuple[float, float]]


def all_pass(successes: Counts, trials: Counts, up_to: int) -> Floats:
    """Give C(successes, k) / C(trials, k), with a row per task and a column per k = 1..up_to."""
    drawn = np.arange(up_to)
    next_passes = np.maximum(successes[..., None] - drawn, 0) / (trials[..., None] - drawn)
    return np.asarray(np.cumprod(next_passes, axis=-1), dtype=np.float64)


def per_task(successes: Counts, trials: Counts) -> Floats:
    """Give `all_pass` for the tasks that have a trial, up to the k that they all reach."""
    tried = trials > 0
    if not tried.any():
        return np.zeros((0, 0))
    return all_pass(successes[tried], trials[tried], int(trials[tried].min()))


def pass_hat(successes: Counts, trials: Counts) -> list[float]:
    values = per_task(successes, trials)
    return values.mean(axis=0).tolist() if values.size else []


def curve(domains: Sequence[Floats]) -> Curve:
    """Average over tasks, weighing each domain the same. `domains` holds `per_task` arrays."""
    known = min(values.shape[1] for values in domains)
    if known == 0:
        return Curve([], [])
    # Agresti and Coull's imagined tasks, half that always pass and half that always fail, keep
    # the interval honest where the real ones are few or all agree.
    imagined = Z95**2 / len(domains)
    mean, centre, variance = np.zeros((3, known))
    for values in (each[:, :known] for each in domains):
        tasks = len(values) + imagined
        middle = (values.sum(axis=0) + imagined / 2) / tasks
        square = ((values**2).sum(axis=0) + imagined / 2) / tasks
        mean += values.mean(axis=0) / len(domains)
        centre += middle / len(domains)
        variance += (square - middle**2) / tasks / len(domains) ** 2
    half = Z95 * np.sqrt(variance)
    low, high = np.clip(centre - half, 0, mean), np.clip(centre + half, mean, 1)
    return Curve(mean.tolist(), list(zip(low.tolist(), high.tolist(), strict=True)))


def t95(freedom: int) -> float:
    """Give Student's two-sided 95% point, within 0.005, by Fisher's expansion."""
    if freedom <= len(_T95):
        return _T95[freedom - 1]
    z = Z95
    terms = (
        (z**3 + z) / 4,
        (5 * z**5 + 16 * z**3 + 3 * z) / 96,
        (3 * z**7 + 19 * z**5 + 17 * z**3 - 15 * z) / 384,
    )
    return z + math.fsum(term / freedom**power for power, term in enumerate(terms, 1))


def percentile(values: Floats, rank: float) -> float | None:
    known = values[np.isfinite(values)]
    return float(np.percentile(known, rank)) if known.size else None
