"""The circuit breaker tells an outage from scattered failures, and waits for it to end."""

import asyncio
import time
from collections import Counter, deque
from collections.abc import Hashable
from dataclasses import dataclass

from tausweep.errors import ModelError, Overloaded, RateLimited, TransientError, Unreachable
from tausweep.models.limits.rejections import gist
from tausweep.models.providers.endpoint import Endpoint
from tausweep.models.providers.presets import url_remedy

_FAILURES_IN_A_ROW, _NEW_TASKS_FAILED = 8, 3
_WORTH_TELLING = 5.0
_FIRST_PROBE, _SLOWEST_PROBE = 0.1, 5.0
_NEVER_REACHED, _LEAST_PATIENCE, _MOST_PATIENCE = 10.0, 120.0, 1800.0


@dataclass
class Stalls:
    """How many requests of one lane's episodes are held up by failures."""

    waiting: int = 0
    """These wait for a retry, or for the end of an outage."""
    alone: int = 0
    """Those of them that keep failing while the model serves others."""


class CircuitBreaker:
    """One model's health. While it is down its requests wait, and go out one by one as probes."""

    def __init__(self, endpoint: Endpoint, name: str) -> None:
        self.endpoint, self.name = endpoint, name
        self.failures = 0
        self.down = False
        self.last_reply = self._opened = time.monotonic()
        self._since = self._down_at = 0.0
        self.last_served_sent = 0.0
        self.alone = Counter[Hashable]()
        """The tasks and words of requests that failed while others were served, and still do."""
        self.hopeless: set[str] = set()
        """The hashes of requests that failed alone until their tries ran out."""
        self._new_tasks: set[Hashable] = set()
        self._reached = self._unreachable = False
        self._cause = ""
        self._advice: str | None = None
        self._waiting: deque[asyncio.Future[None]] = deque()
        self._probing: asyncio.TimerHandle | None = None

    @property
    def notice(self) -> str | None:
        """What to tell whoever is watching, once it has lasted long enough to be seen."""
        if self.down and time.monotonic() - self._since > _WORTH_TELLING:
            return f"{self.name} is failing ({self._cause}). Its requests wait, and one probes."
        return self._advice

    @property
    def unconfirmed(self) -> bool:
        """Too few new conversations have failed to show that the old ones are not to blame."""
        return not self._unreachable and len(self._new_tasks) < _NEW_TASKS_FAILED

    async def turn(self) -> None:
        """Wait to be the next probe, or for the end of the outage."""
        self._waiting.append(asyncio.get_running_loop().create_future())
        await self._waiting[-1]

    def failed(
        self, error: TransientError, task: Hashable = None, opening: bool = True
    ) -> ModelError | None:
        """Return the reason to stop the model, once waiting longer is no use."""
        self._cause = str(error)
        self._unreachable = isinstance(error, Unreachable)
        self._reached |= not self._unreachable
        if isinstance(error, Overloaded) and error.remedy:
            self._advice = self._cause
        if self._since < self.last_reply:
            self._since = time.monotonic()
        # A 429 is no outage, but a model that sends only 429s for long enough is stopped too.
        limited = isinstance(error, RateLimited)
        if not limited and not (self.alone and self.alone[task if opening else gist(error)]):
            self.failures += 1
            if opening:
                self._new_tasks.add(task)
        if self.failures >= _FAILURES_IN_A_ROW and not self.down:
            self.down, self._down_at = True, time.monotonic()
            self._probe_after(max(_FIRST_PROBE, error.wait or 0))
        if error.wait and error.wait > (self.endpoint.patience or _MOST_PATIENCE):
            return ModelError(
                f"{self.name} asks for a wait of {error.wait:.0f} s ({error}): resume then."
            )
        waited = time.monotonic() - self._since
        if waited < self._patience() or not (limited or self.down):
            return None
        remedy = "resume when it is back" if self._known else url_remedy(self.endpoint)
        if not (limited or self._new_tasks or self._unreachable):
            remedy += ", unless it fails on these conversations alone, as no new one was tried"
        return ModelError(f"{self.name} has served nothing for {waited:.0f} s ({error}): {remedy}.")

    def served(self, sent_at: float) -> None:
        """A slow reply to a request from before the outage does not show that it is over."""
        self.last_reply = time.monotonic()
        if sent_at > self.last_served_sent:
            self.last_served_sent = sent_at
        if self.failures and not (self.down and sent_at < self._down_at):
            self.end()

    def discount(self, failures: int) -> None:
        """Take back failures that have turned out to be one request's own."""
        self.failures = max(0, self.failures - failures)
        if self.down and self.failures < _FAILURES_IN_A_ROW:
            self.end()

    def end(self) -> None:
        """Let every request go on: a reply has come, or they are all to be told to stop."""
        self.failures, self.down = 0, False
        self._new_tasks.clear()
        if self._probing:
            self._probing.cancel()
        while self._release_one():
            pass

    def _probe_after(self, seconds: float) -> None:
        def probe() -> None:
            self._release_one()
            self._probe_after(min(_SLOWEST_PROBE, seconds * 1.5))

        self._probing = asyncio.get_running_loop().call_later(seconds, probe)

    def _release_one(self) -> bool:
        while self._waiting:
            if not (waiter := self._waiting.popleft()).done():
                waiter.set_result(None)
                return True
        return False

    @property
    def answered(self) -> bool:
        return self.last_reply > self._opened

    @property
    def _known(self) -> bool:
        return self._reached or self.answered

    def _patience(self) -> float:
        if self.endpoint.patience:
            return self.endpoint.patience
        if not self._known:
            return _NEVER_REACHED
        # The longer a run has gone well, the likelier that nobody is watching it.
        return min(_MOST_PATIENCE, max(_LEAST_PATIENCE, self.last_reply - self._opened))
