"""What the prompt cache missed, and why. A turn's request begins with the whole of the last."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from tausweep.analysis.pass_k import Floats, Mask
from tausweep.analysis.profile.bill import Bill, Saving

_LIFETIME, _LONG_LIFETIME = 300.0, 3600.0
_LEAST_CACHED = 1024
"""Vendors cache no shorter prompt."""
_BLOCK = 256
"""Caches hold whole blocks, so a hit may fall this far short of the prompt before."""
_AN_HOUR = 'cache_control = { type = "ephemeral", ttl = "1h" }'


class _Turns:
    def __init__(self, bill: Bill) -> None:
        self.bill, self.sent = bill, bill.tokens["input_tokens"]
        follows = np.r_[False, np.diff(bill.calls.row[bill.own]) == 0]
        before = np.roll(self.sent, 1)
        follows &= (before >= _LEAST_CACHED) & (before <= self.sent)
        self.prefix = np.where(follows, before, 0)
        """These tokens of each request could have been read from the cache."""
        left = bill["started"] + bill["queue_wait"] + bill["retry_wait"]
        self.idle = np.diff(left, prepend=np.nan)
        self.late = follows & (self.idle > _LIFETIME)
        self.missed = bill["cached_tokens"] < self.prefix - _BLOCK

    def saved(self, where: Mask, read: Floats, long: bool | None = None) -> float:
        """Give the dollars saved if these calls read so much from the cache, and write the rest."""
        bill = self.bill
        written = np.where(self.sent >= _LEAST_CACHED, self.sent - read, 0)
        tokens = bill.tokens | {
            "cached_tokens": np.where(where, read, bill["cached_tokens"]),
            "cache_write_tokens": np.where(where, written, bill["cache_write_tokens"]),
        }
        rates = bill.rates if long is None else replace(bill.rates, long=np.full(len(read), long))
        return float((bill["cost"] - rates.cost(tokens)).sum())

    def misses(self, where: Mask) -> str:
        return f"{where.sum():,} of {self.bill.whose} {len(where):,} requests missed the cache"

    def bound(self, kind: str, where: Mask, why: str, how: str) -> Iterator[Saving]:
        if where.any():
            dollars = self.saved(where, self.prefix)
            yield Saving(kind, self.bill.model, f"{self.misses(where)} {why}", how, dollars, True)


def cache_savings(bill: Bill) -> Iterator[Saving]:
    if bill.by not in ("agent", "user") or not (bill.rates["cached"] < bill.rates["input"]).any():
        return
    turns, cached = _Turns(bill), bill["cached_tokens"]
    table = bill.record.settings.get("endpoints", {}).get(bill.endpoint, {})
    if not turns.prefix.any():
        return
    if np.isnan(cached).any():
        change = f"Not all of {bill.whose} replies say what was cached"
        yield Saving("cache_unknown", bill.model, change, "see the provider's own bill", None)
    elif table.get("cache") is False and not cached.any():
        change = f"{turns.misses(turns.missed)}, which is off"
        dollars = turns.saved(turns.sent > 0, np.where(turns.late, 0, turns.prefix))
        how = f"cache = true under [endpoints.{bill.endpoint}]"
        yield Saving("cache_off", bill.model, change, how, dollars)
    else:
        why = "within five minutes of the turn before"
        how = "keep the prompt's start unchanged, and use a route that caches"
        yield from turns.bound("cache_missed", turns.missed & ~turns.late, why, how)
        yield from _lifetime(bill, turns)


def _lifetime(bill: Bill, turns: _Turns) -> Iterator[Saving]:
    rates, expired, extra = bill.rates, turns.missed & turns.late, f"{bill.whose} extra fields"
    why = "over five minutes after the turn before"
    if rates.long.any():
        change = f"The usual cache lifetime for {bill.whose} prompts"
        dollars = turns.saved(turns.late, np.zeros(len(expired)), long=False)
        yield Saving("cache_lifetime", bill.model, change, f"remove the ttl from {extra}", dollars)
    elif expired.any() and "claude" in bill.model.lower():
        kept = expired & (turns.idle <= _LONG_LIFETIME)
        # A user's own prices have no rate for the longer lifetime.
        priced = (rates["cache_write_long"] > rates["cache_write"]).all()
        hour = turns.saved(kept, turns.prefix, long=True) if priced else None
        change = f"{turns.misses(expired)} {why}"
        yield Saving("cache_lifetime", bill.model, change, f"{_AN_HOUR} in {extra}", hour)
    if expired.any():
        # The other roles' calls since the last turn may have queued too.
        queued = np.diff(np.nancumsum(bill.calls["queue_wait"])[bill.own], prepend=0)
        held = expired & (turns.idle - queued <= _LIFETIME)
        how = "a lower --concurrency"
        yield from turns.bound("cache_expired", held, "after queueing for the rate limit", how)
        how = "quicker replies, and no pause in the run"
        yield from turns.bound("cache_expired", expired & ~held, why, how)
