"""Which tasks changed by more than their own flakiness explains."""

from collections import Counter
from functools import lru_cache

import numpy as np

from tausweep.analysis.compare.significance import ALPHA, hypergeometric
from tausweep.analysis.pass_k import Counts, Floats, Tally


def significant_drops(baseline: Tally, candidate: Tally) -> Counts:
    """The places of the tasks that broke, surest first, with a false discovery rate of 5%.

    Each task has Fisher's exact test. Benjamini and Hochberg's rule then counts a task only for
    the p-values that it could reach, so that tasks that never vary hide no others.
    """
    pooled = baseline.successes + candidate.successes
    kinds = list(
        zip(baseline.trials.tolist(), candidate.trials.tolist(), pooled.tolist(), strict=True)
    )
    seen = candidate.successes - np.maximum(pooled - baseline.trials, 0)
    p_values = np.array([_tails(*kind)[at] for kind, at in zip(kinds, seen, strict=True)])
    order = np.argsort(p_values, kind="stable")
    ranked = p_values[order][: np.sum(p_values <= ALPHA)] * (1 + 1e-9)
    expected = np.zeros(len(ranked))
    for kind, count in Counter(kinds).items():
        tails = _tails(*kind)
        expected += count * np.append(0.0, tails)[np.searchsorted(tails, ranked)]
    named = np.flatnonzero(expected <= ALPHA * np.arange(1, len(ranked) + 1))
    return order[: named[-1] + 1 if named.size else 0]


@lru_cache(maxsize=4096)
def _tails(before: int, after: int, successes: int) -> Floats:
    """The chance of the candidate's fewest possible successes, of up to one more, and so on."""
    return hypergeometric(before, after, successes)[1].cumsum()
