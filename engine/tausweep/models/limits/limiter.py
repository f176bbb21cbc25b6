"""One quota's queue: every request to it leaves from here, first come first served."""

import asyncio
import math
import time
from collections import deque
from collections.abc import Mapping
from contextlib import suppress

from tausweep.errors import EndpointError, Halted
from tausweep.messages import Usage
from tausweep.models.limits.buckets import (
    GUESSED_WINDOW_SECONDS,
    AdaptiveRate,
    RequestWindow,
    Starts,
    TokenBucket,
    Traffic,
)
from tausweep.models.providers.endpoint import Endpoint

Reserved = list[tuple[TokenBucket, float]]

_HEADROOM = 0.99


class Limiter:
    """It keeps to the limits given, else to those advertised, else to one guessed from 429s."""

    def __init__(self, endpoint: Endpoint) -> None:
        self.endpoint = endpoint
        given = {"requests": endpoint.rpm, "tokens": endpoint.tpm}
        self.given = {kind: limit for kind, limit in given.items() if limit}
        self.learned: dict[str, float] = {}
        """The limits per minute that the provider's headers state."""
        self.starts = Starts()
        self.replies = self.timeouts = 0
        self.closed: BaseException | None = None
        self.lease = 1.0
        """The share of the limits that this process holds, where several share them."""
        self._guess: dict[str, float] = {}
        """The limit on requests or bytes per minute that is guessed from bare 429s."""
        self._rate, self._traffic = AdaptiveRate(), Traffic()
        self._window: RequestWindow | None = None
        self._buckets: dict[str, TokenBucket] = {}
        self._queue: deque[tuple[int, asyncio.Future[Reserved]]] = deque()
        self._pump: asyncio.Task[None] | None = None
        self._changed = asyncio.Event()
        self._holding = False
        self._paused_until = self._adjusted_at = self._guessed_at = 0.0
        self._apply()

    @property
    def limited(self) -> bool:
        return bool(self._window or self._buckets)

    @property
    def per_second(self) -> float:
        """About how many requests the limits allow."""
        rates = [bucket.rate / bucket.typical for bucket in self._buckets.values()]
        if self._window:
            rates.append(self._window.rate_limit / self._window.period)
        return min(rates, default=math.inf)

    @property
    def waiting(self) -> bool:
        return bool(self._queue)

    @property
    def held(self) -> int:
        """How many requests wait for a hold to be lifted."""
        return len(self._queue) if self._holding else 0

    async def admit(self, size: int) -> Reserved:
        """Wait for the turn of a request of `size` bytes, and reserve its tokens."""
        if self.closed:
            raise _again(self.closed)
        window = self._window
        if not self._queue and self._delay(size) <= 0 and (not window or window.has_room()):
            if window:
                await window.acquire()
            return self._reserve(size)
        turn: asyncio.Future[Reserved] = asyncio.get_running_loop().create_future()
        self._queue.append((size, turn))
        if self._pump is None or self._pump.done():
            self._pump = asyncio.create_task(self._serve_queue())
        return await turn

    def served(self, reserved: Reserved, size: int, usage: Usage | None) -> None:
        self.replies += 1
        if usage:
            for bucket, tokens in reserved:
                bucket.settle(tokens, size, usage)
        self._rate.served()
        if self._rate.share < 1 or (self._guess and self._queue):
            self._rate.rise(math.inf if self._guess else 1.0)
            self._apply()
        if self._queue:
            self._changed.set()

    def rate_limited(
        self, reserved: Reserved, size: int, sent_at: float, wait: float | None
    ) -> None:
        """After a 429, every request waits as long as the provider asks, and then goes slower."""
        now = time.monotonic()
        self.refund(reserved)
        self._rate.rate_limited()
        self._traffic.rate_limited(size)
        self._paused_until = max(self._paused_until, now + (wait or 0))
        kind, per_second = self._traffic.guess()
        if self._guess and kind not in self._guess:  # the other kind of limit, so guess afresh
            self._guessed_at = now
            self._rate.reset()
        if sent_at < self._guessed_at or (not self.limited and self._rate.crowded):
            self._guessed_at = self._adjusted_at = self._guessed_at or now
            self._guess = {kind: 60 * per_second / self.lease}
            self._rate.guessed()
        # Requests that left before the last cut say nothing about the rate since.
        elif self.limited and sent_at > self._adjusted_at and self._rate.cut():
            self._adjusted_at = now
        self._apply()
        # The provider's bucket is empty, so credit in ours would buy more 429s, and more cuts.
        for bucket in self._buckets.values():
            bucket.empty()
        if guessed := self._buckets.get("bytes"):
            guessed.level = min(guessed.level, -size)
        elif self._guess and self._rate.crowded:
            self._paused_until = max(self._paused_until, now + GUESSED_WINDOW_SECONDS)

    def refund(self, reserved: Reserved) -> None:
        for bucket, tokens in reserved:
            bucket.level += tokens

    def learn(self, advertised: Mapping[str, float]) -> None:
        """Take up limits from headers. Where models that share a quota differ, keep the lowest."""
        lower = {k: v for k, v in advertised.items() if v < self.learned.get(k, math.inf)}
        if not lower:
            return
        self.learned |= lower
        if any(limit < self.given.get(kind, math.inf) for kind, limit in lower.items()):
            self._guess, self._guessed_at = {}, 0.0
            self._rate.reset()
            self._apply()
            # What went out before the limit was known has used some of it.
            self._adjusted_at = now = time.monotonic()
            used = min(1.0, max(0.0, self._traffic.requests) / self.per_second)
            self._paused_until = max(self._paused_until, now + used)

    def set_lease(self, place: int, holders: int) -> None:
        """Hold an equal share, out of step with the others so that their bursts do not meet."""
        if self.lease != 1 / holders:
            self.lease = 1 / holders
            self._apply()
            if self.limited:
                turn = time.monotonic() + place / holders / self.per_second
                self._paused_until = max(self._paused_until, turn)

    def hold(self, holding: bool) -> None:
        """Keep every request waiting, or let them go on at the usual rate."""
        if holding != self._holding:
            self._holding = holding
            self._changed.set()

    def room(self) -> float:
        """How many more conversations the limits could keep moving, if they started now."""
        if time.monotonic() < self._paused_until:
            return 0
        if self.limited:
            rate = self.per_second
            return self.starts.at_rate(rate) if len(self._queue) < max(2.0, rate / 2) else 0
        return math.inf if self.replies else self.starts.in_waves()

    def close(self, reason: BaseException) -> None:
        """Send nothing more: those who wait, now or later, get `reason`."""
        self.closed = self.closed or reason
        if self._pump:
            self._pump.cancel()
        while self._queue:
            if not (turn := self._queue.popleft()[1]).done():
                turn.set_exception(_again(self.closed))
        self._changed.set()

    async def _serve_queue(self) -> None:
        while self._queue:
            size, turn = self._queue[0]
            if turn.done():
                self._queue.popleft()
            elif (delay := self._delay(size)) > 0:
                self._changed.clear()
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._changed.wait(), max(delay, 0.001))
            else:
                if self._window:
                    await self._window.acquire()
                if not turn.done() and self._delay(size) <= 0:
                    self._queue.popleft()
                    turn.set_result(self._reserve(size))

    def _delay(self, size: int) -> float:
        delay = math.inf if self._holding else self._paused_until - time.monotonic()
        for bucket in self._buckets.values():
            delay = max(delay, bucket.delay(size))
        return delay

    def _reserve(self, size: int) -> Reserved:
        self._traffic.sent(size)
        if not self._buckets:
            return []
        reserved = [(bucket, bucket.estimate(size)) for bucket in self._buckets.values()]
        for bucket, tokens in reserved:
            bucket.level -= tokens
        return reserved

    def _apply(self) -> None:
        limits = {kind: limit * _HEADROOM for kind, limit in self.learned.items()}
        for kind, limit in self.given.items():
            limits[kind] = limit if limit <= self.learned.get(kind, math.inf) else limits[kind]
        limits |= self._guess
        if "bytes" not in limits:
            self._buckets.pop("bytes", None)
        if "requests" not in limits:
            self._window = None
        for kind, per_minute in limits.items():
            rate = per_minute / 60 * self._rate.share * self.lease
            if kind == "requests":
                self._window = self._window or RequestWindow()
                self._window.set_rate(rate, guessed=kind in self._guess)
            else:
                if kind not in self._buckets:
                    self._buckets[kind] = TokenBucket(kind)
                    self._buckets[kind].level = rate / 2
                self._buckets[kind].rate = rate


def _again(reason: BaseException) -> BaseException:
    """A copy, since one exception raised many times would gather every traceback."""
    assert isinstance(reason, EndpointError | Halted)
    return type(reason)(*reason.args)
