"""Telling an outage from scattered failures, and deciding how long to sit it out."""

import time

from tausweep.errors import EndpointError, TransientError
from tausweep.models.endpoint import Endpoint

_FAILURES_IN_A_ROW = 8
_FIRST_PROBE, _SLOWEST_PROBE = 0.1, 5.0
_NEVER_REACHED, _LEAST_PATIENCE, _MOST_PATIENCE = 10.0, 120.0, 1800.0


class Outage:
    """While an endpoint is down its requests queue, and one at a time goes out as a probe."""

    def __init__(self, endpoint: Endpoint) -> None:
        self.endpoint = endpoint
        self.failures = 0
        self.down = False
        self._opened = self.last_reply = time.monotonic()
        self._since = 0.0
        self._reached = False
        self._probe = _FIRST_PROBE

    def failed(self, *, answered: bool) -> None:
        self._trouble(answered)
        self.failures += 1
        self.down = self.failures >= _FAILURES_IN_A_ROW

    def refused(self) -> None:
        """A 429 is no outage, but nothing else for long enough is as bad."""
        self._trouble(answered=True)

    def end(self) -> bool:
        """A reply came. Says whether the endpoint had been down."""
        was_down, self.down = self.down, False
        self.failures, self._probe = 0, _FIRST_PROBE
        return was_down

    def next_probe(self) -> float:
        self._probe = min(_SLOWEST_PROBE, self._probe * 1.5)
        return self._probe

    def verdict(self, error: TransientError) -> EndpointError | None:
        """The reason to stop the endpoint, once waiting longer is no use."""
        name, waited = self.endpoint.name, time.monotonic() - self._since
        patience = self._patience()
        if error.wait and error.wait > max(patience, _MOST_PATIENCE * (not self.endpoint.patience)):
            return EndpointError(
                f"{name} asks for a wait of {error.wait:.0f} s ({error}): resume after that."
            )
        if waited < patience or (self.failures and not self.down):
            return None
        remedy = "resume when it is back" if self._known else "check its base URL, and that it runs"
        return EndpointError(f"{name} has served nothing for {waited:.0f} s ({error}): {remedy}.")

    @property
    def _known(self) -> bool:
        return self._reached or self.last_reply > self._opened

    def _patience(self) -> float:
        if self.endpoint.patience:
            return self.endpoint.patience
        if not self._known:
            return _NEVER_REACHED
        # The longer a run has gone well, the likelier that nobody is watching it.
        return min(_MOST_PATIENCE, max(_LEAST_PATIENCE, self.last_reply - self._opened))

    def _trouble(self, answered: bool) -> None:
        self._reached |= answered
        if self._since < self.last_reply:
            self._since = time.monotonic()
