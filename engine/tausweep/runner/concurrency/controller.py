"""Automatic concurrency: the number of episodes in flight that gets the most from a server.

At the start, each reply adds an episode until replies slow down, and a start that overshot is cut
back. From then on the search climbs the hill: it measures the throughput at one number, tries a
higher or a lower one, and keeps the better. A *slowdown* is how many times longer replies take
than they did at their quickest.
"""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

FIRST, MOST_AT_START = 8, 256
_DOUBLING_SECONDS = 0.7
"""However quick the replies. An episode too many takes far longer to end than to start."""
_IDLE, _LOADED, _NEAR_PEAK, _OVERLOADED = 1.25, 1.5, 2.5, 4.0
"""Slowdowns."""
_SETTLING = _MEASURING = 8
"""In replies for each episode in flight. New episodes are short and fit any cache, so a rise
flatters the server until they have grown."""
_FEWEST_REPLIES, _ENOUGH_REPLIES, _ENOUGH_SECONDS = 30, 400, 10.0
_FEWEST_SECONDS = 2.0
"""A machine's speed wavers, and shorter measurements of a quick server would follow that."""
_SMALL_STEP, _STEP, _LARGE_STEP = 1.17, 1.3, 2.0
_WORTH_IT, _WORTH_IT_IF_LATE = 0.15, 0.7
"""The least gain in throughput that justifies more episodes, as a share of their rise."""
_LATE = 0.4
"""The share of the time-out from which a reply counts as late."""
_UNEVEN = 0.5
"""The weight of the slowest replies. One replica's cache overflows long before the total falls."""
_CLEAR, _CHANGED = 0.1, 0.2
"""Differences in score: one that needs no second look, and one that means another server."""
_NEW_WEIGHT, _LONGEST_REST = 0.35, 4
_LONG_QUEUE = 0.25
"""A share of the running requests. A few wait even at a server that has room."""


class _Measurement(NamedTuple):
    limit: int
    score: float
    """The logarithm of the output tokens a second, less a penalty for uneven replies."""
    slowdown: float
    hit_rate: float
    slowest: float
    """The 95th percentile of the latency, as a share of the time-out."""


@dataclass
class _Window:
    began: float
    latencies: list[float] = field(default_factory=list)
    per_token: list[float] = field(default_factory=list)
    input: int = 0
    cached: int = 0
    output: int = 0


class Controller:
    """The controller keeps `limit` from the replies and times that it is told. It does no I/O."""

    def __init__(self, timeout: float, most: int, first: int = FIRST, now: float = 0.0) -> None:
        self.limit = self._first = min(first, most)
        self.queueing = False
        """Whether the server's own metrics show a queue."""
        self._timeout, self._most, self._began = timeout, most, now
        self._window, self._settled = _Window(now), False
        self._starting = self._growing = self._bold = self._up = True
        self._eager = self._overshot = False
        self._confirming = self._idle = self._passed_peak = False
        self._quickest, self._lowest = [math.inf, math.inf], most
        self._base: _Measurement | None = None
        self._checks = self._rest = self._failures = 0
        self._slots = 0.0

    @property
    def peak(self) -> int | None:
        """The best number, once a higher one has been seen to gain too little."""
        return self._base.limit if self._base and self._passed_peak else None

    def replied(self, latency: float, input: int = 0, cached: int = 0, output: int = 1) -> None:
        window = self._window
        window.latencies.append(latency)
        window.per_token.append(latency / (output or 1))
        window.input += input
        window.cached += cached
        window.output += output

    def timed_out(self) -> None:
        self.replied(self._timeout, output=0)

    def polled(self, running: float, queued: float) -> None:
        """Take the server's own counts of requests.

        A queue that stands twice behind the same number shows the server's slots. A start then
        goes straight to one waiting request for each slot, which keeps the batches full. The climb
        would take minutes on a server that small.
        """
        self.queueing = queued > _LONG_QUEUE * max(1, running)
        if self.queueing and self._starting and running == self._slots > 0:
            # Some requests may be another client's, so we make only our share of the change.
            change = round((running - queued) * min(1, self.limit / (running + queued)))
            self.limit = min(self._most, max(1, self.limit + change))
            self._first = min(self._first, self.limit)
            self._starting = self._growing = self._bold = False
            self._overshot = True
        self._slots = running if self.queueing else 0

    def grow(self, now: float, replies: int) -> None:
        """At the start, add an episode for each reply, which doubles them with each round trip."""
        if self._growing:
            most = min(self._most, MOST_AT_START)
            paced = self._first * 2 ** min(30.0, (now - self._began) / _DOUBLING_SECONDS)
            self.limit = min(most, self.limit + replies, int(paced))
            self._growing = self.limit < most

    def update(self, now: float, in_flight: int, throttled: bool = False) -> None:
        """Call it often. `throttled` says that requests are waiting for a rate limit."""
        replies, limit = len(self._window.latencies), self.limit
        seconds = now - self._window.began
        if self._growing:
            # By Little's law, this is how long a reply would take if the rate rose no further.
            wait = limit * seconds / replies if replies >= self._first else 0
            soon = replies < max(2 * self._first, limit // 3) or seconds < _DOUBLING_SECONDS / 4
            if soon and wait < _LATE * self._timeout:
                return
            self._growing = self._may_grow(self._slowdown()) and wait < _LATE * self._timeout
        elif throttled or not 0.9 * limit - 1 <= in_flight <= 1.05 * limit + 1:
            self._settled = False  # something else sets the pace, or a cut has yet to take effect
        elif self._starting:
            if replies < 2 * max(self._first, limit):
                return
            self._check_start()
        elif not self._settled:
            if replies < _SETTLING * limit:
                return
            self._settled = True
        else:
            long = seconds >= _ENOUGH_SECONDS
            wanted = max(_MEASURING * limit, _FEWEST_REPLIES if long else _ENOUGH_REPLIES)
            if replies < wanted or seconds < _FEWEST_SECONDS:
                return
            self._climb(self._measure(now))
            self._settled = self.limit == limit
        self._window = _Window(now)

    def _slowdown(self) -> float:
        """The lesser of that by reply and that by token, since replies differ in length."""
        ratios = []
        for at, times in enumerate((self._window.latencies, self._window.per_token)):
            # The median of a few replies may be quick by luck, so take its upper bound.
            bound = _quantile(times, 0.5 + 0.5 / math.sqrt(len(times) + 1))
            self._quickest[at] = min(self._quickest[at], bound)
            ratios.append(_quantile(times, 0.5) / self._quickest[at])
        return min(ratios)

    def _may_grow(self, slowdown: float) -> bool:
        return slowdown < _LOADED and not self.queueing

    def _check_start(self) -> None:
        slowdown = self._slowdown()
        self._checks += 1
        if self._cut_back(slowdown, _OVERLOADED):
            self._checks = 0
        elif self._bold and self._may_grow(slowdown) and self._has_room():
            self._checks, self._growing = 0, True  # it had stopped for noise
        elif 2 * self._checks >= _SETTLING:
            self._starting, self._settled = False, True

    def _has_room(self) -> bool:
        return self.limit < min(self._most, MOST_AT_START) and self._slowest() < _LATE

    def _slowest(self) -> float:
        return _quantile(self._window.latencies, 0.95) / self._timeout

    def _cut_back(self, slowdown: float, most: float) -> bool:
        """Past the peak throughput is flat, so small steps would not find the way back."""
        lateness = self._slowest() / _LATE if slowdown > _IDLE else 0
        if (slowdown <= most and lateness <= 1) or self.limit <= self._first:
            return False
        cut = max(_STEP, slowdown / _NEAR_PEAK, lateness)
        self.limit, self._bold = max(self._first, int(self.limit / cut)), False
        self._overshot = True
        return True

    def _measure(self, now: float) -> _Measurement:
        window = self._window
        score = math.log(max(1, window.output) / max(1e-9, now - window.began))
        if len(window.per_token) >= _ENOUGH_REPLIES:
            spread = _quantile(window.per_token, 0.9) / _quantile(window.per_token, 0.5)
            score -= _UNEVEN * math.log(spread)
        slowdown, slowest = self._slowdown(), self._slowest()
        if slowdown < _IDLE and slowest < 2 * _LATE:
            slowest = 0.0  # The model is slow at any load, which is no reason to hold back.
        return _Measurement(
            self.limit, score, slowdown, window.cached / (window.input or 1), slowest
        )

    def _climb(self, found: _Measurement) -> None:
        base = self._base
        self._lowest = min(self._lowest, found.limit)
        # Fewer episodes cannot do better where replies are about as quick as they were with fewer.
        self._idle = found.slowdown < _IDLE and self._lowest < found.limit
        # Far below the peak, small and careful steps would be lost in the noise.
        self._eager = found.slowdown < _LOADED and not self._overshot
        if base is None:
            if not self._cut_back(found.slowdown, _NEAR_PEAK):
                self._base = found
                self._try(found.slowest < _LATE and not self.queueing, _STEP)
        elif found.limit > base.limit:
            self._judge(base, found)
        elif (loss := _unexplained_loss(base, found)) > _CHANGED:
            # The cache has overflowed by degrees, or someone else has started to use the server.
            self._base, self._failures = found, 2
            far = found.slowdown > _OVERLOADED or loss > 3 * _CHANGED
            self._try(False, _LARGE_STEP if far else _STEP)
        elif found.limit < base.limit:
            self._judge(base, found)
        elif found.slowest > _LATE >= base.slowest:
            self._base = found
            self._try(False, _STEP)
        else:
            self._base = found._replace(score=base.score + _NEW_WEIGHT * (found.score - base.score))
            self._rest -= 1
            if self._rest < 0:
                far = not self._up and self._eager
                self._try(not self._up, _STEP if far else _SMALL_STEP)

    def _judge(self, base: _Measurement, found: _Measurement) -> None:
        """Keep the number that was tried and go further, or go back."""
        rise = math.log(found.limit / base.limit)
        late = max(found.slowest, base.slowest) > _LATE
        margin = found.score - base.score - rise * (_WORTH_IT_IF_LATE if late else _WORTH_IT)
        if margin < 0:
            self.limit, self._rest = base.limit, min(self._failures, _LONGEST_REST)
            self._failures += 1
            self._bold, self._passed_peak = False, self._passed_peak or rise > 0
        elif margin < _CLEAR and not (self._confirming or (rise > 0 and self._eager)):
            self._confirming = True
        else:
            self._base, self._failures, self._passed_peak = found, 0, rise < 0
            self._go_on(found, (found.score - base.score) / rise, base.hit_rate - found.hit_rate)

    def _go_on(self, found: _Measurement, gain: float, hits_lost: float) -> None:
        """Take a further step, whose size depends on how near the peak seems."""
        if not self._up:
            far = found.slowdown > _OVERLOADED or found.slowest > 2 * _LATE
            self._try(False, _LARGE_STEP if far else _SMALL_STEP if gain < -0.3 else _STEP)
        elif (gain < 0.5 and not self._eager) or hits_lost > 0.1 or self.queueing:
            # An overflowing cache shows late and heals slowly, so wait before going higher.
            self._up, self._rest = False, 1
        else:
            far = self._bold and self._idle and gain > 0.8
            self._try(True, _LARGE_STEP if far else _STEP)

    def _try(self, up: bool, step: float) -> None:
        limit, self._confirming = self.limit, False
        self._up = (up or limit == 1) and limit < self._most
        if self._up:
            self.limit = min(self._most, max(limit + 1, round(limit * step)))
        elif not self._idle:
            self.limit = max(1, min(limit - 1, round(limit / step)))


def _unexplained_loss(base: _Measurement, found: _Measurement) -> float:
    """Fewer episodes can lower the throughput in proportion, but by no more."""
    return base.score - found.score - math.log(base.limit / found.limit)


def _quantile(values: list[float], share: float) -> float:
    values.sort()
    return max(1e-9, values[int(share * len(values))])
