"""Whether cost or latency changed by more than noise."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tausweep.analysis.pass_k import Floats, t95


@dataclass(frozen=True)
class Rise:
    """The candidate's mean over the baseline's, less 1, with its 95% interval."""

    change: float
    interval: tuple[float, float] | None
    limit: float | None
    regressed: bool
    """The whole interval is above the limit."""


def rise(baselines: Sequence[Floats], candidate: Floats, limit: float | None) -> Rise | None:
    """Each array is a run's values as task × trial, with NaN where there is none.

    None unless both sides have a mean above zero.
    """
    if not baselines:
        return None
    pooled = np.hstack(baselines)
    both = np.isfinite(pooled).any(axis=1) & np.isfinite(candidate).any(axis=1)
    before, after = np.nanmean(pooled[both], axis=1), np.nanmean(candidate[both], axis=1)
    if not (before.any() and after.any()):
        return None
    ratio, tasks = float(after.mean() / before.mean()), len(before)
    if tasks < 2:
        return Rise(ratio - 1, None, limit, False)
    residuals = after / after.mean() - before / before.mean()
    half = t95(tasks - 1) * float(residuals.std(ddof=1)) / math.sqrt(tasks)
    # A provider is slower on some nights than on others, which no one night can show.
    nights = np.log([np.nanmean(each) for each in baselines if np.nansum(each) > 0])
    if len(nights) > 2:
        spread = float(nights.std(ddof=1)) * math.sqrt(1 + 1 / len(nights))
        half = max(half, t95(len(nights) - 1) * spread)
    low, high = ratio * math.exp(-half) - 1, ratio * math.exp(half) - 1
    return Rise(ratio - 1, (low, high), limit, limit is not None and low > limit + 1e-9)
