"""The scheduler keeps as many jobs in flight as the endpoints can serve, and no more."""

import asyncio
from collections.abc import Iterable, Iterator
from typing import Any, Generic, Protocol, TypeVar

from tausweep.errors import EndpointError
from tausweep.messages import Call
from tausweep.models.client import Client
from tausweep.models.limits.limiter import Limiter
from tausweep.models.model import Model
from tausweep.runner.concurrency.automatic import AutoConcurrency
from tausweep.runner.executor import ExecutorStatus
from tausweep.runner.job.base import Runnable, Unscored, open_call_log
from tausweep.runner.job.call_log import CallLog
from tausweep.runner.lanes import J, Lane

_MOST_STARTS_AT_ONCE = 500
"""After this many, the event loop gets a turn, so that replies and signals do not wait."""
_Recorded = TypeVar("_Recorded", bound=Runnable, contravariant=True)


class JobRecorder(Protocol[_Recorded]):
    """A recorder receives a scheduler's results, and decides whether it may go on."""

    def may_start(self, job: _Recorded) -> bool: ...

    def began(self, job: _Recorded) -> list[bytes]:
        """Note that a job starts, and return the lines that the journal has for it."""

    def replied(
        self, job_id: str, line: bytes, model: str, served: str | None, cost: float | None
    ) -> None:
        """`model` is the one that was asked for, and `served` the id that its reply names."""

    def scored(self, job: _Recorded, result: Any) -> None: ...

    def unscored(self, job: _Recorded, outcome: Unscored) -> None: ...

    def model_stopped(self, job: _Recorded, reason: str) -> None:
        """Note that one of the job's models takes no more requests."""

    def skips(self, job: _Recorded) -> bool:
        """Return whether the job is to be dropped without being started."""


class Scheduler(Generic[J]):
    """This is also the `Executor` of whatever runs in one process."""

    def __init__(
        self, client: Client, recorder: JobRecorder[J], concurrency: int | None, most: float
    ) -> None:
        """`most` bounds the jobs in flight, for a reason such as the limit on open files."""
        self.client, self.recorder = client, recorder
        self.concurrency, self._most = concurrency, most
        self.lanes: list[Lane[J]] = []
        self.halted = False
        self.auto = AutoConcurrency()
        self._groups: dict[frozenset[Limiter], list[Lane[J]]] = {}
        self._running: set[asyncio.Task[None]] = set()
        self._peak_in_flight, self._slowest_reply = 0, 0.0
        self._crash: Exception | None = None

    def add_lane(self, models: Iterable[Model], jobs: Iterable[J] = ()) -> Lane[J]:
        lane = Lane(tuple(models), iter(jobs))
        lane.siblings = self._groups.setdefault(lane.limiters, [])
        lane.siblings.append(lane)
        self.lanes.append(lane)
        return lane

    async def advance(self, seconds: float) -> None:
        if not self.concurrency:
            self.auto.update({quotas: group[0].load for quotas, group in self._groups.items()})
        self._fill()
        await asyncio.sleep(seconds)
        if self._crash:
            raise self._crash

    def has_jobs(self) -> bool:
        return any(map(self.next_job, self.lanes))

    def requests_in_flight(self) -> int:
        return self.client.in_flight

    def halt(self, reason: str) -> None:
        self.halted = True
        self.client.halt(reason)

    async def close(self) -> None:
        self.halt("the run is over")
        await asyncio.sleep(0)  # A task that is cancelled before it starts is never recorded.
        for task in self._running:
            task.cancel()
        await asyncio.gather(*self._running, return_exceptions=True)
        await self.auto.close()
        await self.client.close()

    def status(self) -> ExecutorStatus:
        client = self.client
        return ExecutorStatus(
            peak_in_flight=self._peak_in_flight,
            slowest_reply=self._slowest_reply,
            endpoints=client.describe(),
            simulated=client.simulated,
            outages={name: said for name, each in client.breakers.items() if (said := each.notice)},
            peaks=self.auto.peaks(),
            retries=client.retries,
        )

    def next_job(self, lane: Lane[J]) -> J | None:
        def skips(job: J) -> bool:
            self._check_models(lane, job)
            return self.recorder.skips(job)

        return lane.peek(skips)

    def _fill(self) -> None:
        for _ in range(_MOST_STARTS_AT_ONCE):
            lane = next(filter(self._ready, self._in_turn()), None) if self._has_slot() else None
            if lane is None:
                break
            self._start(lane)

    def _has_slot(self) -> bool:
        if self.halted or self._crash or len(self._running) >= self._most:
            return False
        if self.concurrency is None or len(self._running) < self.concurrency:
            return True
        # Jobs that wait out an outage send nothing, so their slots go to the other lanes.
        return sum(group[0].load for group in self._groups.values()) < self.concurrency

    def _in_turn(self) -> Iterator[Lane[J]]:
        """The quotas with the fewest in flight go first, so a slow one cannot hog the slots."""
        for group in sorted(self._groups.values(), key=lambda g: sum(lane.in_flight for lane in g)):
            yield from sorted(group, key=lambda lane: lane.place)

    def _ready(self, lane: Lane[J]) -> bool:
        full = self.concurrency and len(self._running) >= self.concurrency
        if full and lane.down and not (lane.in_flight and lane.needs_probe):
            return False
        job = self.next_job(lane)
        auto = None if self.concurrency else self.auto
        return bool(job and lane.has_room(auto) and self.recorder.may_start(job))

    def _check_models(self, lane: Lane[J], job: J) -> None:
        for model in lane.models:
            if isinstance(stopped := model.stopped, EndpointError):
                self.recorder.model_stopped(job, str(stopped))

    def _start(self, lane: Lane[J]) -> None:
        job = lane.take()
        calls = open_call_log(job, lane.started, self._replied)
        calls.affinity.stalls = lane.stalls
        calls.on_result = self._fetched
        self._running.add(
            asyncio.create_task(self._run(lane, job, calls, self.recorder.began(job)))
        )
        self._peak_in_flight = max(self._peak_in_flight, len(self._running))

    async def _run(self, lane: Lane[J], job: J, calls: CallLog, journalled: list[bytes]) -> None:
        """A job's own failures are its outcome. Any other is a bug, which `advance` raises."""
        task, outcome = asyncio.current_task(), Unscored(None, calls.lines)
        assert task is not None
        try:
            try:
                if journalled:
                    calls.load(journalled)
                outcome = await job.run(calls)
            finally:
                self._running.remove(task)
                self._record(lane, job, outcome)
                self._fill()
        except Exception as error:
            self._crash = error

    def _record(self, lane: Lane[J], job: J, outcome: object) -> None:
        if isinstance(outcome, Unscored):
            self._check_models(lane, job)
            lane.ended(job, scored=False, retryable=outcome.retryable)
            self.recorder.unscored(job, outcome)
        else:
            lane.ended(job, scored=True)
            self.recorder.scored(job, outcome)

    def _fetched(self, job_id: str, line: bytes) -> None:
        self.recorder.replied(job_id, line, "", None, 0.0)

    def _replied(self, job_id: str, model: Model, call: Call, line: bytes) -> None:
        if call.latency > self._slowest_reply:
            self._slowest_reply = call.latency
        if not self.concurrency:
            self.auto.replied(model, call)
        self.recorder.replied(job_id, line, model.name, call.reply.model, call.cost)
