"""Keeps as many episodes going as the endpoints can serve, and no more."""

import asyncio
import time
from collections.abc import Sequence
from typing import Protocol

from tausweep.errors import EndpointError
from tausweep.messages import Call, Json
from tausweep.models.client import Client
from tausweep.models.model import Model
from tausweep.store.parts import Row
from tausweep.sweep.attempt import Unscored, attempt, open_calls
from tausweep.sweep.calls import Calls
from tausweep.sweep.lanes import Lane
from tausweep.sweep.plan import Job, Planned

_STRANDED, _MOST_GRACE = 20.0, 180.0
_MOST_STARTS_AT_ONCE = 500
"""Then the loop gets a turn, so that replies and signals are not kept waiting."""


class Ledger(Protocol):
    """Where a scheduler's results go, and what decides whether it may go on."""

    def began(self, episode_id: str) -> list[bytes]:
        """An episode starts. Gives the journal's lines for it."""

    def replied(self, episode_id: str, line: bytes, model: str, cost: float | None) -> None: ...

    def scored(self, planned: Planned, row: Row) -> None: ...

    def unscored(self, job: Job, entry: Json | None, paid: float) -> None: ...

    def passed_over(self, job: Job, reason: str) -> None:
        """The job will not be played, as its setup has been given up."""

    def may_start(self) -> bool: ...

    def doomed(self, planned: Planned) -> str | None:
        """The reason to give up on a setup, if there is one."""

    def stop(self, reason: str) -> None:
        """Part of the plan will not be played."""


class Scheduler:
    """Call `fill` often; it is also called as each episode ends."""

    def __init__(
        self, lanes: Sequence[Lane], client: Client, ledger: Ledger, concurrency: int | None
    ) -> None:
        self.lanes, self.client, self.ledger = lanes, client, ledger
        self.concurrency = concurrency
        self.most_in_flight = float("inf")
        """A bound on the ramp, such as the limit on open files."""
        self.running: dict[asyncio.Task[None], Planned] = {}
        self.halted = False
        self.slowest_reply = 0.0
        self._stranded_since: float | None = None
        self._retried: set[Lane] = set()

    def fill(self) -> None:
        for _ in range(_MOST_STARTS_AT_ONCE):
            # The lane with the fewest in flight goes first, so a slow one cannot hog the slots.
            ready = [lane for lane in self.lanes if self._ready(lane)] if self._has_slot() else ()
            if not ready or not self.ledger.may_start():
                break
            self._start(min(ready, key=lambda lane: lane.in_flight))

    @property
    def exhausted(self) -> bool:
        """Nothing more can be scored."""
        if not self.halted and any(map(self._next_job, self.lanes)):
            return False
        if not all(_stopped(planned) for planned in self.running.values()):
            return False
        # What still runs has lost an endpoint. Its replies are worth keeping, but not at any wait.
        self._stranded_since = self._stranded_since or time.monotonic()
        return not self.running or time.monotonic() - self._stranded_since > self.grace(_STRANDED)

    def grace(self, least: float) -> float:
        """How long to wait for the replies on their way, so that no straggler holds up the end."""
        return min(_MOST_GRACE, max(least, 3 * self.slowest_reply))

    def halt(self, reason: str) -> None:
        """Start nothing and send nothing more. Replies on their way are still taken."""
        self.halted = True
        self.client.halt(reason)

    async def abandon(self) -> None:
        """Stop waiting for the replies on their way."""
        self.halted = True
        await asyncio.sleep(0)  # a task that is cancelled before it starts never settles its books
        for task in self.running:
            task.cancel()
        await asyncio.gather(*self.running, return_exceptions=True)

    def _has_slot(self) -> bool:
        if self.halted or len(self.running) >= self.most_in_flight:
            return False
        if self.concurrency is None:
            return True
        # Episodes that sit out an outage send nothing, so their slots go to the other lanes.
        down = [lane.in_flight for lane in self.lanes if lane.down]
        return len(self.running) - sum(down) * (len(down) < len(self.lanes)) < self.concurrency

    def _ready(self, lane: Lane) -> bool:
        job = self._next_job(lane)
        if job is None or self.ledger.doomed(job.planned):
            return False
        if self.concurrency and lane.in_flight >= self.concurrency:
            return False
        return lane.has_room(ramping=self.concurrency is None)

    def _next_job(self, lane: Lane) -> Job | None:
        """Passes over the jobs of setups that have been given up."""
        while job := lane.peek():
            reason = _stopped(job.planned)
            # One of its episodes in flight may yet show that the setup works.
            if not reason and (doom := self.ledger.doomed(job.planned)):
                reason = None if job.planned in self.running.values() else doom
            if not reason:
                return job
            self.ledger.passed_over(job, reason)
            lane.take()
        if lane.deferred and not lane.in_flight and lane not in self._retried:
            self._retried.add(lane)
            return self._next_job(lane) if lane.retry_deferred() else None
        return None

    def _start(self, lane: Lane) -> None:
        job = lane.peek()
        assert job is not None
        lane.take()
        lane.in_flight += 1
        for limiter in lane.limiters:
            limiter.conversation_started()
        lane.started += 1
        calls = open_calls(job, lane.started, self._replied)
        recalled = self.ledger.began(calls.episode_id)
        task = asyncio.create_task(self._play(lane, job, calls, recalled))
        self.running[task] = job.planned

    async def _play(self, lane: Lane, job: Job, calls: Calls, recalled: list[bytes]) -> None:
        outcome: Row | Unscored = Unscored(None)
        try:
            outcome = await attempt(job, calls, recalled)
        finally:
            task = asyncio.current_task()
            assert task is not None
            del self.running[task]
            lane.in_flight -= 1
            self._settle(lane, job, calls, outcome)
        self.fill()

    def _settle(self, lane: Lane, job: Job, calls: Calls, outcome: Row | Unscored) -> None:
        if not isinstance(outcome, Unscored):
            lane.scored += 1
            self.ledger.scored(job.planned, outcome)
            return
        if reason := _stopped(job.planned):
            self.ledger.stop(reason)
        elif outcome.may_pass:
            lane.deferred.append((job, lane.scored))
        self.ledger.unscored(job, outcome.entry, sum(call.cost or 0.0 for call in calls.made))

    def _replied(self, episode_id: str, model: Model, call: Call, line: bytes) -> None:
        if call.latency > self.slowest_reply:
            self.slowest_reply = call.latency
        self.ledger.replied(episode_id, line, model.name, call.cost)


def _stopped(planned: Planned) -> str | None:
    """The message of an endpoint or model that this setup needs and has lost."""
    for model in planned.models.values():
        if isinstance(stopped := model.stopped, EndpointError):
            return str(stopped)
    return None
