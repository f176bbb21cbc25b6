"""The nightly test of pass^1: group-sequential, with a look after each whole trial.

docs/design/statistics.md gives the reasoning.
"""

import math
from dataclasses import dataclass
from functools import lru_cache
from statistics import NormalDist
from typing import Any

import numpy as np

from tausweep.analysis.compare.gate import Gate
from tausweep.analysis.compare.significance import Outcome, ScoreDelta
from tausweep.analysis.pass_k import Floats

ALPHA = 0.03
"""Below 5%, since a baseline of nights that passed, some of them early, is a little too high."""
MISSED = 0.05
"""A bound on the chance, over all looks, of ruling out a fall that is there."""
_STEP, _REACH = 0.005, 6.0


@dataclass(frozen=True)
class Design:
    gate: Gate
    trials: int
    """The most that a night runs."""
    tests: int = 1
    """How many comparisons share the chance of a false alarm."""

    def critical(self, baseline_trials: float) -> tuple[float, ...]:
        """Give, for each look, how many standard errors make a change significant."""
        alpha = ALPHA / self.tests
        if self.gate.detect is None:
            return (NormalDist().inv_cdf(1 - alpha),) * self.trials
        return boundary(self.trials, baseline_trials, alpha)

    def rules_out(self, change: Any, error: Any) -> Any:
        """Wald's test of the fall to detect against the margin. It takes numbers or arrays."""
        if self.gate.detect is None:
            return False
        gap, middle = self.gate.detect - self.gate.margin, (self.gate.detect + self.gate.margin) / 2
        return gap * (change + middle) >= -math.log(MISSED) * error**2

    def outcome(self, found: ScoreDelta, trials: int, baseline_trials: float) -> Outcome:
        noise = self.critical(baseline_trials)[trials - 1] * found.standard_error
        if found.difference + self.gate.margin < -noise:
            return "regressed"
        return "improved" if found.difference > noise else "too close to tell"


@lru_cache(maxsize=1024)
def boundary(trials: int, baseline_trials: float, alpha: float) -> tuple[float, ...]:
    """O'Brien and Fleming's critical z at each look, for a one-sided level `alpha` over them all.

    The baseline's noise does not shrink as trials are added, so the first trial holds more than
    its share of the information.
    """
    information = 1 / (1 / np.arange(1, trials + 1) + 1 / baseline_trials)
    shares = information / information[-1]
    return tuple((_highest_point(shares, alpha) / np.sqrt(shares)).tolist())


def _highest_point(times: Floats, alpha: float) -> float:
    """The level that a Brownian motion, seen at these times, passes with probability `alpha`.

    Its maximum is x₁ + max(0, x₂ + max(0, …)), whose distribution is built from the inside out.
    """
    cells = round(_REACH / _STEP)
    mass = np.eye(1, cells)[0]
    for variance in np.diff(times, prepend=0.0)[::-1]:
        half = math.ceil(_REACH * math.sqrt(variance) / _STEP)
        step = np.exp(-((np.arange(-half, half + 1) * _STEP) ** 2) / (2 * variance))
        moved = np.convolve(mass, step / step.sum())
        mass = moved[half : half + cells].copy()
        mass[0] += moved[:half].sum()
    return float(np.interp(1 - alpha, mass.cumsum(), (np.arange(cells) + 0.5) * _STEP))
