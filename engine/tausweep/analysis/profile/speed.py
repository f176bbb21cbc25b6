"""How fast a server answered. The times are defined as in NVIDIA's AIPerf."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from tausweep.analysis.pass_k import Floats, Mask, percentile
from tausweep.analysis.tables.calls import CallArrays, model_of, owners
from tausweep.analysis.tables.columns import STORED_ROLES
from tausweep.analysis.tables.groups import Group

MEASURED = ("latency", "first_token", "input_tokens", "cached_tokens", "output_tokens")
FIELDS = ("started", "queue_wait", "retry_wait", *MEASURED)
AGENT, CUSTOMER = STORED_ROLES.index("agent"), STORED_ROLES.index("user")
_LAST_CALLS, _FEWEST_CALLS = 50_000, 10


@dataclass(frozen=True)
class Speed:
    """A figure is None where a reply lacks what it needs, such as a stream's first token."""

    replies_per_second: float | None
    input_tokens_per_second: float | None
    output_tokens_per_second: float | None
    first_token_p50: float | None
    first_token_p95: float | None
    time_per_output_token_p50: float | None
    time_per_output_token_p95: float | None
    cache_hit_rate: float | None


@dataclass(frozen=True)
class Slowdown:
    """Replies took `factor` times as long with `full` requests in flight as with `light`."""

    full: float
    light: float
    factor: float

    @property
    def gain(self) -> float:
        """Estimate the gain in throughput from twice the load, if latency grows in a line."""
        growth = max(0.0, 1 - 1 / self.factor) * self.full / (self.full - self.light)
        return max(0.0, 2 / (1 + growth) - 1)


def arrivals(calls: CallArrays) -> Floats:
    ends = calls["started"] + calls["latency"]
    for wait in ("queue_wait", "retry_wait"):
        ends += np.nan_to_num(calls[wait])
    return ends


def at_agents_endpoint(groups: Sequence[Group], calls: CallArrays) -> Mask:
    """Pick the calls of every role that an agent's endpoint served. `groups` are a whole run's."""
    endpoints = np.array(
        [
            [model_of(group.setup.measured, by).split("/")[0] for by in STORED_ROLES]
            for group in groups
        ]
    )
    chosen: Mask = np.isin(endpoints, endpoints[:, AGENT])[owners(groups)[calls.row], calls.by]
    return chosen


def speed(replies: Mapping[str, Floats], seconds: float) -> Speed:
    """`replies` holds the `MEASURED` fields of replies that arrived within `seconds`."""

    def total(field: str) -> float | None:
        found = float(replies[field].sum(dtype=np.float64))
        return found if replies[field].size and np.isfinite(found) else None

    def rate(amount: float | None) -> float | None:
        return amount / seconds if amount is not None and seconds > 0 else None

    first, output = replies["first_token"], replies["output_tokens"]
    per_token = (replies["latency"] - first)[output > 1] / (output[output > 1] - 1)
    sent, cached = total("input_tokens"), replies["cached_tokens"]
    # vLLM leaves the count out of a reply that had no hit.
    hits = float(np.nansum(cached, dtype=np.float64)) if np.isfinite(cached).any() else None
    return Speed(
        replies_per_second=rate(len(first) or None),
        input_tokens_per_second=rate(sent),
        output_tokens_per_second=rate(total("output_tokens")),
        first_token_p50=percentile(first, 50),
        first_token_p95=percentile(first, 95),
        time_per_output_token_p50=percentile(per_token, 50),
        time_per_output_token_p95=percentile(per_token, 95),
        cache_hit_rate=hits / sent if sent and hits is not None else None,
    )


def busy_seconds(starts: Floats, ends: Floats) -> float:
    """Return the time during which at least one of these was under way."""
    known = np.isfinite(ends)
    # Sorting each apart pairs them differently, but covers the same time.
    starts, ends = np.sort(starts[known]), np.sort(ends[known])
    starts[1:] = np.maximum(starts[1:], ends[:-1])
    return float((ends - starts).sum())


def turns(calls: CallArrays, ends: Floats) -> tuple[Floats, Floats]:
    """Give the start and end of each wait of a customer: the agent's calls between two of its."""
    spoken = np.flatnonzero((calls.by == AGENT) | (calls.by == CUSTOMER))
    row, by = calls.row[spoken], calls.by[spoken]
    first = np.flatnonzero(np.diff(row, prepend=-1) | np.diff(by, prepend=-1))
    last = np.append(first[1:], len(spoken))[: len(first)] - 1
    # With a scripted customer, no call marks where one turn ends and the next begins.
    kept = (by[first] == AGENT) & np.isin(row[first], row[by == CUSTOMER])
    return calls["started"][spoken[first[kept]]], ends[spoken[last[kept]]]


def slowdown(calls: CallArrays, ends: Floats, served: Mask) -> Slowdown | None:
    """Compare the agent's replies at full load with those as the run filled and drained."""
    own = np.flatnonzero(served & np.isfinite(ends))
    cutoff = -np.inf
    if len(own) > _LAST_CALLS:
        cutoff = np.partition(ends[own], -_LAST_CALLS)[-_LAST_CALLS]
        own = own[ends[own] >= cutoff]
    end, latency = ends[own], calls["latency"][own]
    middle = end - latency / 2
    load = np.searchsorted(np.sort(end - latency), middle) - np.searchsorted(np.sort(end), middle)
    agent = (calls.by[own] == AGENT) & (middle >= cutoff) & (latency > 0)
    if not agent.any():
        return None
    usual = np.percentile(load[agent], 75)
    full, light = agent & (load >= 0.75 * usual), agent & (load <= usual / 2)
    if min(full.sum(), light.sum()) < _FEWEST_CALLS:
        return None
    by_reply = latency[full].mean() / latency[light].mean()
    tokens = np.fmax(1, calls["output_tokens"][own])
    # Longer replies are not slower ones, and neither are shorter ones.
    factor = min(by_reply, by_reply * tokens[light].mean() / tokens[full].mean())
    return Slowdown(float(load[full].mean()), float(load[light].mean()), float(factor))
