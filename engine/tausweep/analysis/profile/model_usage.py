"""What one model used, and what each kind of token cost at the rates that the run was charged.

A run may lack its rates: it is of an earlier release, or the provider stated each charge. Where one
set of rates then gives every reply's cost, those are the rates.
"""

from dataclasses import dataclass

import numpy as np

from tausweep.analysis.pass_k import percentile
from tausweep.analysis.profile.bill import Bill
from tausweep.analysis.scores import known_total

_FIELDS = ("input_tokens", "cached_tokens", "cache_write_tokens", "output_tokens")
_TOLERANCE = 1e-6


@dataclass(frozen=True)
class TokenCosts:
    uncached: float
    cached: float
    cache_write: float
    output: float


@dataclass(frozen=True)
class ModelUsage:
    """This is what one model used in one role. A token count is None if no reply gave it."""

    by: str
    model: str
    requests: int
    unpriced_requests: int
    cost: float | None
    priced_cost: float | None
    token_costs: TokenCosts | None
    input_tokens: int | None
    cached_tokens: int | None
    cache_write_tokens: int | None
    output_tokens: int | None
    reasoning_tokens: int | None
    retries: int
    rate_limited: int
    latency_p50: float | None
    latency_p90: float | None
    latency_p99: float | None
    first_token_p50: float | None
    first_token_p90: float | None
    first_token_p99: float | None
    agent: str | None = None
    """The agent's name, where several agents use this model."""


def usage_of(bill: Bill) -> ModelUsage:
    def total(field: str) -> int | None:
        values = bill[field]
        return int(np.nansum(values)) if np.isfinite(values).any() else None

    costs, latency, first_token = bill["cost"], bill["latency"], bill["first_token"]
    return ModelUsage(
        by=bill.by,
        model=bill.model,
        requests=len(bill.own),
        unpriced_requests=int(np.isnan(costs).sum()),
        cost=known_total(costs),
        priced_cost=known_total(costs[np.isfinite(costs)]),
        token_costs=_token_costs(bill),
        input_tokens=total("input_tokens"),
        cached_tokens=total("cached_tokens"),
        cache_write_tokens=total("cache_write_tokens"),
        output_tokens=total("output_tokens"),
        reasoning_tokens=total("reasoning_tokens"),
        retries=int(np.nansum(bill["attempts"] - 1)),
        rate_limited=total("rate_limited") or 0,
        latency_p50=percentile(latency, 50),
        latency_p90=percentile(latency, 90),
        latency_p99=percentile(latency, 99),
        first_token_p50=percentile(first_token, 50),
        first_token_p90=percentile(first_token, 90),
        first_token_p99=percentile(first_token, 99),
    )


def _token_costs(bill: Bill) -> TokenCosts | None:
    if bill.rated and not np.isnan(bill["cached_tokens"]).any():
        return TokenCosts(*(float(part.sum()) for part in bill.rates.parts(bill.tokens)))
    return _inferred(bill)


def _inferred(bill: Bill) -> TokenCosts | None:
    """Give None where anything is unknown, the rates varied, or too few replies differ."""
    costs, tokens = bill["cost"], np.empty((len(_FIELDS), len(bill.own)))
    for kind, field in zip(tokens, _FIELDS, strict=True):
        kind[:] = bill[field]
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
