"""A limiter counts with these: a window of requests, buckets of tokens, and an adaptive rate."""

import math
import time

from asyncio_throttle import Throttler

from tausweep.messages import Usage

_WINDOW_SECONDS = 0.5
"""Providers enforce a minute's limit by the second. Two half-second bursts fit in that second
even when the network bunches them, where whole-second bursts would overlap and be refused."""
GUESSED_WINDOW_SECONDS = 0.1
"""A guess is raised until it is refused, and then the rest of that burst is refused too."""
_LEAST_AFTER_STRAYS = 0.7
_CALM_AT_FIRST = 20.0
_FEWEST_REQUESTS, _FEWEST_BYTES = 2.0, 10_000.0
_FIRST_WAVE, _WAVE_SECONDS = 16, 0.05


def metered(sent: float, cached: float, output: float) -> dict[str, float]:
    """What each kind of token limit counts. Only `tokens` includes reads from the cache."""
    return {
        "tokens": sent + output,
        "uncached_tokens": sent - cached + output,
        "input_tokens": sent - cached,
        "output_tokens": output,
    }


class RequestWindow(Throttler):  # type: ignore[misc]
    """It counts requests. It polls, so only the head of a queue may wait on it."""

    def __init__(self) -> None:
        super().__init__(rate_limit=1)

    def set_rate(self, per_second: float, guessed: bool) -> None:
        seconds = GUESSED_WINDOW_SECONDS if guessed else _WINDOW_SECONDS
        self.rate_limit = max(1, int(per_second * seconds))
        # Below two a second each request is a burst of its own, and needs a margin for jitter.
        self.period = self.rate_limit / per_second + (0.005 if per_second < 2 else 0)
        self.retry_interval = max(0.001, self.period / 400)

    def has_room(self) -> bool:
        self.flush()
        return bool(len(self._task_logs) < self.rate_limit)


class TokenBucket:
    """It holds a second's worth of tokens, which are reserved before a call and settled after.

    The kind `bytes` stands in for tokens where the limit is only guessed.
    """

    def __init__(self, kind: str) -> None:
        self.kind = kind
        self.rate = self.level = 0.0
        self._at = time.monotonic()
        # Guesses that lean high, until replies correct them.
        self._per_byte = {"output_tokens": 0.0, "bytes": 1.0}.get(kind, 0.3)
        self._counts_output = kind in ("tokens", "uncached_tokens", "output_tokens")
        self._per_reply = 100.0 * self._counts_output
        self.typical = 1000.0
        """Tokens in a recent request."""

    def estimate(self, size: int) -> float:
        return size * self._per_byte + self._per_reply

    def delay(self, size: int) -> float:
        """Seconds until a request of `size` bytes fits. One too large needs a full bucket."""
        now = time.monotonic()
        self.level, self._at = min(self.rate, self.level + (now - self._at) * self.rate), now
        return (min(self.estimate(size), self.rate) - self.level) / self.rate

    def empty(self) -> None:
        self.delay(0)  # Without this, the time since the last request would be credited later.
        self.level = min(self.level, 0.0)

    def settle(self, reserved: float, size: int, usage: Usage) -> None:
        read = metered(usage.input, usage.cached or 0, 0).get(self.kind, size)
        written = usage.output * self._counts_output
        self.level += reserved - read - written
        self._per_byte += 0.1 * (read / size - self._per_byte)
        self._per_reply += 0.1 * (written - self._per_reply)
        self.typical += 0.05 * (max(1, read + written) - self.typical)


class AdaptiveRate:
    """The share of its limits at which a quota is used: cut on 429s, then regained."""

    def __init__(self) -> None:
        self.share = 1.0
        self._limited_share = 0.0
        """The share of recent answers that were 429s."""
        self._least = _LEAST_AFTER_STRAYS
        self._calm, self._proven = _CALM_AT_FIRST, True
        self._risen_at = time.monotonic()

    @property
    def crowded(self) -> bool:
        """There are more 429s than the stray ones that a busy provider sends at any rate."""
        return self._limited_share > 0.2

    def served(self) -> None:
        self._limited_share *= 0.95
        self._proven = True

    def rate_limited(self) -> None:
        self._limited_share += 0.05 * (1 - self._limited_share)

    def cut(self) -> bool:
        """Lower the rate, except for a lone 429 or while nothing at all is served."""
        if self._limited_share < 0.065 or not self._proven:
            return False
        self._calm, self._proven, self._risen_at = 0.0, False, time.monotonic()
        if self.crowded:
            # A coarse step, which probably overshoots, so the climb back starts steeper.
            self.share, self._calm = max(0.01, self.share * 0.8), _CALM_AT_FIRST
            self._least = self.share * _LEAST_AFTER_STRAYS
        else:
            self.share = max(min(self.share, self._least), self.share * 0.9)
        return True

    def rise(self, ceiling: float) -> None:
        """Regain a tenth in about 15 calm seconds. After 30, double every few."""
        now = time.monotonic()
        seconds, self._risen_at = min(1.0, now - self._risen_at), now
        self._calm += seconds
        growth = min(0.5, 0.005 * (1 + (self._calm / 10) ** 4 / 2))
        self.share = min(ceiling, self.share * (1 + seconds * growth))
        self._least = max(self._least, self.share * _LEAST_AFTER_STRAYS / 2)

    def guessed(self) -> None:
        """A guess includes the credit that the provider had let accumulate, so it may be double."""
        self._least = min(self._least, self.share / 2)

    def reset(self) -> None:
        self.share, self._calm, self._least = 1.0, 0.0, _LEAST_AFTER_STRAYS


class Traffic:
    """What a provider accepts and refuses, from which an unstated limit is guessed."""

    def __init__(self) -> None:
        self.requests = self.bytes = 0.0
        """Sent in about the last second, and not refused."""
        self.by_size = False
        """Large requests are refused more often than small ones, so the limit is on tokens."""
        self._refused_size = 1.0
        """The size of recent rate-limited requests, as a multiple of the mean accepted size."""
        self._sent_at = time.monotonic()

    def sent(self, size: int) -> None:
        now = time.monotonic()
        kept, self._sent_at = math.exp(self._sent_at - now), now
        self.requests, self.bytes = self.requests * kept + 1, self.bytes * kept + size

    def rate_limited(self, size: int) -> None:
        self.requests, self.bytes = self.requests - 1, self.bytes - size
        if self.requests >= _FEWEST_REQUESTS and self.bytes > 0:
            ratio = min(2.0, size * self.requests / self.bytes)
            self._refused_size += 0.05 * (ratio - self._refused_size)
            self.by_size = self._refused_size > (0.9 if self.by_size else 1.25)

    def guess(self) -> tuple[str, float]:
        """The kind of limit, and how much of it passes in a second."""
        if self.by_size:
            return "bytes", max(_FEWEST_BYTES, self.bytes)
        return "requests", max(_FEWEST_REQUESTS, self.requests)


class Starts:
    """This limits the starts of conversations, whose requests reach a queue only later."""

    def __init__(self) -> None:
        self._count, self._credit = 0, math.inf
        self._at: float | None = None

    def in_waves(self) -> float:
        """Before any reply, starts double in waves, so that a 429 or a header can arrive."""
        self._at = self._at or time.monotonic()
        waves = min(30.0, (time.monotonic() - self._at) / _WAVE_SECONDS)
        return _FIRST_WAVE * math.exp2(waves) - self._count

    def at_rate(self, per_second: float) -> float:
        now = time.monotonic()
        earned = (now - (self._at or now)) * per_second
        self._credit, self._at = min(max(1.0, per_second), self._credit + earned), now
        return self._credit

    def count(self) -> None:
        self._count += 1
        self._credit = max(0.0, self._credit - 1)
