"""The gauges that a limiter reads: a window of requests, buckets of tokens, and a pace."""

import math
import time

from asyncio_throttle import Throttler

from tausweep.messages import Usage

_WINDOW_SECONDS = 0.5
"""Providers enforce a minute's limit by the second. Two half-second bursts fit in that second
even when the network bunches them, where whole-second bursts would overlap and be refused."""


class RequestWindow(Throttler):  # type: ignore[misc]
    """Counts requests. It polls, so only the head of a queue may wait on it."""

    def __init__(self) -> None:
        super().__init__(rate_limit=1)

    def set_rate(self, per_second: float) -> None:
        self.rate_limit = max(1, int(per_second * _WINDOW_SECONDS))
        # Below two a second each request is a burst of its own, and needs a margin for jitter.
        self.period = self.rate_limit / per_second + (0.005 if per_second < 2 else 0)
        self.retry_interval = max(0.001, self.period / 400)

    def has_room(self) -> bool:
        self.flush()
        return bool(len(self._task_logs) < self.rate_limit)


class TokenBucket:
    """Holds a second's worth. Tokens are reserved before a call, on credit, and settled after."""

    def __init__(self, kind: str) -> None:
        self.kind = kind
        self.rate = self.level = 0.0
        self._at = time.monotonic()
        # Guesses that lean high, until replies correct them.
        self._per_byte = 0.0 if kind == "output_tokens" else 0.3
        self._per_reply = 0.0 if kind == "input_tokens" else 100.0
        self.typical = 1000.0
        """Tokens in a recent request."""

    def estimate(self, size: int) -> float:
        return size * self._per_byte + self._per_reply

    def delay(self, size: int) -> float:
        """Seconds until a request of `size` bytes fits. One too large needs a full bucket."""
        now = time.monotonic()
        self.level, self._at = min(self.rate, self.level + (now - self._at) * self.rate), now
        return (min(self.estimate(size), self.rate) - self.level) / self.rate

    def settle(self, reserved: float, size: int, usage: Usage) -> None:
        read = {"tokens": usage.input, "input_tokens": usage.input - usage.cached}.get(self.kind, 0)
        written = 0 if self.kind == "input_tokens" else usage.output
        self.level += reserved - read - written
        self._per_byte += 0.1 * (read / size - self._per_byte)
        self._per_reply += 0.1 * (written - self._per_reply)
        self.typical += 0.05 * (max(1, read + written) - self.typical)


class Pace:
    """The share of its limits at which an endpoint is used: cut on a 429, then raised slowly."""

    def __init__(self) -> None:
        self.share = 1.0
        self.refusals = 0.0
        """The share of recent answers that were 429s."""
        self._calm = 0.0
        self._accepted, self._at = 0.0, time.monotonic()

    @property
    def accepted(self) -> float:
        """Requests that were sent in about the last second and not refused."""
        return self._accepted

    @property
    def crowded(self) -> bool:
        """Refusals are too many to be the strays that a busy provider sends at any rate."""
        return self.refusals > 0.2

    def sent(self) -> None:
        now = time.monotonic()
        self._accepted, self._at = self._accepted * math.exp(self._at - now) + 1, now

    def served(self) -> None:
        self.refusals *= 0.95

    def refused(self) -> None:
        self.refusals += 0.05 * (1 - self.refusals)
        self._accepted -= 1

    def cut(self) -> None:
        self._calm = 0.0
        if self.crowded:
            self.share = max(0.01, self.share * 0.7)
        elif self.share > 0.4:
            self.share *= 0.9

    def rise(self, per_second: float, ceiling: float) -> None:
        """Regain a cut over some 150 requests or 15 seconds, whichever is longer; then faster."""
        step = min(1.0, 10 / per_second)
        self._calm += step
        growth = min(0.05, 0.0005 * (1 + (self._calm / 100) ** 4 / 2))
        self.share = min(ceiling, self.share * (1 + step * growth))

    def reset(self) -> None:
        self.share, self._calm = 1.0, 0.0
