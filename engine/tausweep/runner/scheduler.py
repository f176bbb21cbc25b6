"""Keeps as many episodes going as the endpoints can serve, and no more."""

import asyncio
from collections.abc import Iterator, Sequence
from typing import Protocol

from tausweep.errors import EndpointError
from tausweep.messages import Call
from tausweep.models.client import Client
from tausweep.models.model import Model
from tausweep.plan.planner import Job, PlannedSetup
from tausweep.runner.job.attempt import Unscored, attempt, open_calls
from tausweep.runner.job.call_log import CallLog
from tausweep.runner.lanes import Lane
from tausweep.store.parts import Row

_MOST_STARTS_AT_ONCE = 500
"""Then the loop gets a turn, so that replies and signals are not kept waiting."""


class JobRecorder(Protocol):
    """Where a scheduler's results go, and what decides whether it may go on."""

    def may_start(self, job: Job) -> bool: ...

    def began(self, job: Job, episode_id: str) -> list[bytes]:
        """An episode starts. Gives the journal's lines for it."""

    def replied(self, episode_id: str, line: bytes, model: str, cost: float | None) -> None: ...

    def scored(self, job: Job, row: Row) -> None: ...

    def unscored(self, job: Job, outcome: Unscored) -> None: ...

    def give_up(self, planned: PlannedSetup, reason: str) -> None:
        """No more of this setup can be played."""

    def passes_over(self, job: Job) -> bool:
        """Whether the job's setup has been given up, so that it is dropped."""


class Scheduler:
    def __init__(
        self, lanes: Sequence[Lane], client: Client, recorder: JobRecorder, concurrency: int | None
    ) -> None:
        self.lanes, self.client, self.recorder = lanes, client, recorder
        self.concurrency = concurrency
        self.most_in_flight = float("inf")
        """A bound on the ramp, such as the limit on open files."""
        self.running: dict[asyncio.Task[None], PlannedSetup] = {}
        self.peak_in_flight = 0
        self.halted = False
        self.slowest_reply = 0.0
        self._groups = list({lane.limiters: lane.siblings for lane in lanes}.values())
        self._crash: Exception | None = None

    def tend(self) -> None:
        """Call often. It also raises a bug that was met in settling an episode."""
        if self._crash:
            raise self._crash
        self._fill()

    def _fill(self) -> None:
        for _ in range(_MOST_STARTS_AT_ONCE):
            lane = next(filter(self._ready, self._in_turn()), None) if self._has_slot() else None
            if lane is None:
                break
            self._start(lane)

    def next_job(self, lane: Lane) -> Job | None:
        return lane.peek(self._given_up)

    def halt(self, reason: str) -> None:
        """Start nothing and send nothing more. Replies on their way are still taken."""
        self.halted = True
        self.client.halt(reason)

    async def abandon(self) -> None:
        """Stop waiting for the replies on their way."""
        self.halt("the run is over")
        await asyncio.sleep(0)  # a task that is cancelled before it starts never settles its books
        for task in self.running:
            task.cancel()
        await asyncio.gather(*self.running, return_exceptions=True)

    def _has_slot(self) -> bool:
        if self.halted or len(self.running) >= self.most_in_flight:
            return False
        if self.concurrency is None or len(self.running) < self.concurrency:
            return True
        # Episodes that sit out an outage send nothing, so their slots go to the other lanes.
        return sum(group[0].load for group in self._groups) < self.concurrency

    def _in_turn(self) -> Iterator[Lane]:
        """The quotas with the fewest in flight go first, so a slow one cannot hog the slots."""
        for group in sorted(self._groups, key=lambda group: sum(lane.in_flight for lane in group)):
            yield from sorted(group, key=lambda lane: lane.place)

    def _ready(self, lane: Lane) -> bool:
        full = self.concurrency and len(self.running) >= self.concurrency
        if full and lane.down and not (lane.in_flight and lane.needs_probe):
            return False
        job = self.next_job(lane)
        return bool(
            job and lane.has_room(ramping=not self.concurrency) and self.recorder.may_start(job)
        )

    def _given_up(self, job: Job) -> bool:
        self._check_models(job.planned)
        return self.recorder.passes_over(job)

    def _check_models(self, planned: PlannedSetup) -> None:
        for model in planned.models.values():
            if isinstance(stopped := model.stopped, EndpointError):
                self.recorder.give_up(planned, str(stopped))

    def _start(self, lane: Lane) -> None:
        job = lane.take()
        calls = open_calls(job, lane.started, self._replied)
        calls.affinity.stalls = lane.stalls
        calls.on_result = self._fetched
        recalled = self.recorder.began(job, calls.episode_id)
        self.running[asyncio.create_task(self._play(lane, job, calls, recalled))] = job.planned
        self.peak_in_flight = max(self.peak_in_flight, len(self.running))

    async def _play(self, lane: Lane, job: Job, calls: CallLog, recalled: list[bytes]) -> None:
        task, outcome = asyncio.current_task(), None
        assert task is not None
        try:
            outcome = await attempt(job, calls, recalled)
        finally:
            del self.running[task]
            try:
                self._settle(lane, job, outcome or Unscored(None, calls.lines))
                self._fill()
            except Exception as error:
                self._crash = error

    def _settle(self, lane: Lane, job: Job, outcome: Row | Unscored) -> None:
        if isinstance(outcome, Unscored):
            self._check_models(job.planned)
            lane.ended(job, scored=False, retryable=outcome.retryable)
            self.recorder.unscored(job, outcome)
        else:
            lane.ended(job, scored=True)
            self.recorder.scored(job, outcome)

    def _fetched(self, episode_id: str, line: bytes) -> None:
        self.recorder.replied(episode_id, line, "", 0.0)

    def _replied(self, episode_id: str, model: Model, call: Call, line: bytes) -> None:
        if call.latency > self.slowest_reply:
            self.slowest_reply = call.latency
        self.recorder.replied(episode_id, line, model.name, call.cost)
