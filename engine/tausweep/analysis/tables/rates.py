"""Stored rates, applied to many calls at once."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tausweep.analysis.pass_k import Floats
from tausweep.store.record import PriceList, Rates

Tokens = Mapping[str, Floats]
"""Some calls' `FIELDS`, with NaN for null."""
FIELDS = (
    "started", "input_tokens", "cached_tokens", "cache_write_tokens", "output_tokens",
    "reasoning_tokens",
)  # fmt: skip
_DAY = 86_400


@dataclass(frozen=True)
class CallRates:
    """`which` indexes `table` for each call, and is -1 where its rates are unknown."""

    table: Sequence[Rates]
    which: NDArray[np.int32]
    long: NDArray[np.bool_]
    """The call's cache writes have the longer lifetime."""

    def __getitem__(self, kind: str) -> Floats:
        """Give each call's dollars per token."""
        return np.array([*(getattr(each, kind) / 1e6 for each in self.table), np.nan])[self.which]

    def parts(self, tokens: Tokens) -> list[Floats]:
        """Give the cost of each call's uncached input, cached input, cache writes and output."""
        cached, written, reasoning = (
            np.nan_to_num(tokens[f"{name}_tokens"])
            for name in ("cached", "cache_write", "reasoning")
        )
        return [
            (tokens["input_tokens"] - cached - written) * self["input"] + self["request"],
            cached * self["cached"],
            written * np.where(self.long, self["cache_write_long"], self["cache_write"]),
            (tokens["output_tokens"] - reasoning) * self["output"] + reasoning * self["reasoning"],
        ]

    def cost(self, tokens: Tokens) -> Floats:
        return np.asarray(sum(self.parts(tokens)))


def rates_at(listed: PriceList, tokens: Tokens) -> CallRates:
    """Give the rates that this list has for each call, by its time and size."""
    started = np.nan_to_num(tokens["started"])
    which = np.full(len(started), -1, np.int32)
    for at, rates in enumerate(listed.rates):
        due = (started >= rates.since) & (started % _DAY >= rates.from_second)
        which[due & (tokens["input_tokens"] > rates.above)] = at
    return CallRates(listed.rates, which, np.zeros(len(which), np.bool_))


def rates_paid(lists: Sequence[PriceList], tokens: Tokens, costs: Floats) -> CallRates:
    """A run may change its tier or prices midway, so each call's cost says which list billed it."""
    table: list[Rates] = []
    which, long = np.full(len(costs), -1, np.int32), np.zeros(len(costs), np.bool_)
    for listed in lists:
        if which.min(initial=0) >= 0:
            break
        tried = rates_at(listed, tokens)
        for lifetime in (False, True):
            tried.long[:] = lifetime
            fits = (which < 0) & np.isclose(tried.cost(tokens), costs, rtol=1e-9, atol=0)
            which[fits], long[fits] = len(table) + tried.which[fits], lifetime
        table += listed.rates
    return CallRates(table, which, long)
