"""What each kind of token cost, at the rates that the run itself was charged.

A run stores each reply's tokens and cost, and no price list. Where one set of rates gives every
reply's cost, those are the rates.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tausweep.analysis.tables.calls import CallArrays

_FIELDS = ("input_tokens", "cached_tokens", "cache_write_tokens", "output_tokens")
_TOLERANCE = 1e-6


@dataclass(frozen=True)
class TokenCosts:
    uncached: float
    cached: float
    cache_write: float
    output: float


def token_costs(calls: CallArrays, own: NDArray[np.int64]) -> TokenCosts | None:
    """None where anything is unknown, the rates varied, or too few replies differ to tell."""
    costs, tokens = calls["cost"][own], np.empty((len(_FIELDS), len(own)))
    for kind, field in zip(tokens, _FIELDS, strict=True):
        kind[:] = calls[field][own]
    tokens[0] -= tokens[1] + tokens[2]
    totals = tokens.sum(axis=1)
    used = np.count_nonzero(totals)
    if not np.isfinite(totals.sum() + costs.sum()) or len(np.unique(costs)) <= used:
        return None
    # With each count as a share of its kind's total, the unknowns are the totals in dollars.
    tokens /= np.maximum(totals, 1)[:, None]
    dollars, _, rank, _ = np.linalg.lstsq(tokens @ tokens.T, tokens @ costs, rcond=1e-10)
    exact = np.allclose(dollars @ tokens, costs, rtol=_TOLERANCE, atol=0)
    if rank < used or not exact or dollars.min() < -_TOLERANCE * costs.sum():
        return None
    return TokenCosts(*np.where(totals > 0, dollars.clip(0), 0).tolist())
