"""A server that is rented by the hour shares its price among the requests in flight."""

import time
from collections.abc import Callable


class HourlyMeter:
    """The replies' costs add up to the price of the time from the first request to the last reply.

    Each second is split equally among the requests then in flight. Idle time, and that of failed
    requests, is charged to the next reply.
    """

    def __init__(self, per_hour: float, clock: Callable[[], float] = time.monotonic) -> None:
        self._per_second, self._clock = per_hour / 3600, clock
        self._at: float | None = None
        self._in_flight = 0
        self._each = self._uncharged = 0.0

    def sent(self, share: float) -> float:
        """Note a request, and return its mark. `share` is this process's part of the server."""
        self._advance(share)
        self._in_flight += 1
        return self._each

    def ended(self, mark: float, share: float) -> None:
        self._advance(share)
        self._in_flight -= 1
        self._uncharged += self._each - mark

    def charge(self) -> float:
        """Return the dollars for the request that has just ended with a reply."""
        dollars, self._uncharged = self._uncharged, 0.0
        return dollars

    def _advance(self, share: float) -> None:
        now = self._clock()
        dollars = 0.0 if self._at is None else (now - self._at) * self._per_second * share
        self._at = now
        if self._in_flight:
            self._each += dollars / self._in_flight
        else:
            self._uncharged += dollars
