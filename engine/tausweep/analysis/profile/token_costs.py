"""What each kind of token cost, at the rates that the run itself was charged.

A run may lack its rates: it is of an earlier release, or the provider stated each charge. Where one
set of rates then gives every reply's cost, those are the rates.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tausweep.analysis.profile.bill import Bill
from tausweep.analysis.tables.calls import CallArrays

_FIELDS = ("input_tokens", "cached_tokens", "cache_write_tokens", "output_tokens")
_TOLERANCE = 1e-6


@dataclass(frozen=True)
class TokenCosts:
    uncached: float
    cached: float
    cache_write: float
    output: float


def token_costs(bill: Bill) -> TokenCosts | None:
    if bill.rated and not np.isnan(bill["cached_tokens"]).any():
        return TokenCosts(*(float(part.sum()) for part in bill.rates.parts(bill.tokens)))
    return _inferred(bill.calls, bill.own)


def _inferred(calls: CallArrays, own: NDArray[np.int64]) -> TokenCosts | None:
    """Give None where anything is unknown, the rates varied, or too few replies differ."""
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
