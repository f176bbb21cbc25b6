"""The driver assigns jobs, records what comes back, and outlives any worker."""

import asyncio
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import ray
from ray.exceptions import OutOfMemoryError, RayError, RayTaskError

from tausweep.models.providers.presets import preset_of
from tausweep.plan.sweep import Sweep
from tausweep.runner.cluster.protocol import Assignment, Report, WorkerCommand
from tausweep.runner.executor import ExecutorStatus
from tausweep.runner.job.attempt import EpisodeJob, episode_jobs
from tausweep.runner.job.base import Unscored
from tausweep.runner.lanes import Lane
from tausweep.runner.recorder import Recorder

_CLOSING_SECONDS = 5.0


class _Assigned(NamedTuple):
    lane: Lane[EpisodeJob]
    job: EpisodeJob
    lines: list[bytes]
    """This is the job's journal so far, for the worker that would take it over."""


@dataclass(eq=False)
class _WorkerState:
    actor: Any
    assigned: dict[str, _Assigned] = field(default_factory=dict)
    latest: Report = field(default_factory=Report)
    lease: float = 0.0
    """The dollars in the worker's last command, less what it has since reported."""
    reserved: float = 0.0
    """The most that the worker may have spent by its next report."""


class Driver:
    """The `Executor` of a launch under Ray."""

    def __init__(self, sweep: Sweep, recorder: Recorder, actors: Sequence[Any]) -> None:
        self._sweep, self._recorder = sweep, recorder
        self._lanes = [Lane(tuple(p.models.values()), episode_jobs(p)) for p in sweep.plan]
        self._workers = [_WorkerState(actor) for actor in actors]
        self._alive = self._workers.copy()
        self._exchanges: list[asyncio.Task[None]] = []
        self._halt: str | None = None
        self._closing = False
        self.concurrency = sweep.settings.fixed_concurrency
        endpoints = (model.endpoint for lane in self._lanes for model in lane.models)
        own = [each for each in endpoints if preset_of(each).concurrency]
        if own and not sweep.settings.concurrency:
            recorder.tell(
                f"Under Ray, no search is made for the best concurrency, and {own[0].name} gets up "
                f"to {own[0].concurrency} episodes: give --concurrency, or several to compare."
            )

    async def advance(self, seconds: float) -> None:
        if not self._exchanges:
            self._exchanges = [asyncio.create_task(self._exchange_with(m)) for m in self._alive]
        await asyncio.sleep(seconds)
        for exchange in self._exchanges:
            if exchange.done():
                exchange.result()

    def has_jobs(self) -> bool:
        return any(lane.peek(self._recorder.skips) for lane in self._lanes)

    def requests_in_flight(self) -> int:
        return sum(worker.latest.in_flight_requests for worker in self._alive)

    def halt(self, reason: str) -> None:
        self._halt = reason

    async def close(self) -> None:
        self._closing = True
        if self._exchanges:
            _, late = await asyncio.wait(self._exchanges, timeout=_CLOSING_SECONDS)
            for exchange in late:
                exchange.cancel()

    def status(self) -> ExecutorStatus:
        known = [worker.latest.status for worker in self._workers if worker.latest.status]
        client = self._sweep.providers.client
        return ExecutorStatus(
            peak_in_flight=sum(each.peak_in_flight for each in known),
            slowest_reply=max((each.slowest_reply for each in known), default=0.0),
            endpoints=known[0].endpoints if known else client.describe(),
            simulated=client.simulated.union(*(each.simulated for each in known)),
            outages={name: said for each in known for name, said in each.outages.items()},
            workers=len(self._workers),
            retries=sum(each.retries for each in known),
            workers_cpu_seconds=sum(each.workers_cpu_seconds for each in known),
        )

    async def _exchange_with(self, worker: _WorkerState) -> None:
        last = False
        try:
            while not last:
                last = self._closing
                worker.latest = await worker.actor.exchange.remote(self._command(worker, last))
                self._record(worker, worker.latest)
        except RayTaskError:
            raise  # The worker is alive, so this is a bug in the engine.
        except RayError as error:
            self._on_worker_death(
                worker, " for lack of memory" if isinstance(error, OutOfMemoryError) else ""
            )

    def _command(self, worker: _WorkerState, last: bool) -> WorkerCommand:
        assignments = [] if last else self._assign(worker)
        holders = [each for each in self._alive if each.assigned or each is worker]
        concurrency = self.concurrency
        if concurrency:
            share, rest = divmod(concurrency, len(self._alive))
            concurrency = share + (self._alive.index(worker) < rest)
        return WorkerCommand(
            assignments=assignments,
            place=holders.index(worker),
            holders=len(holders),
            concurrency=concurrency,
            dollars=self._renew_lease(worker),
            request_cost=self._recorder.budget.request_cost,
            halt=self._halt,
            last=last,
        )

    def _renew_lease(self, worker: _WorkerState) -> float:
        """A worker gets enough for its requests in flight, and an equal share of the rest."""
        budget = self._recorder.budget
        if not budget.dollars:
            return math.inf
        spare = budget.left - self.requests_in_flight() * budget.request_cost
        fair = worker.latest.in_flight_requests * budget.request_cost + spare / len(self._alive)
        unreserved = budget.left - sum(m.reserved for m in self._alive if m is not worker)
        lease = max(0.0, min(fair, unreserved))
        # Until this command reaches the worker, it goes on spending the old lease.
        worker.reserved, worker.lease = max(lease, worker.lease), lease
        return lease

    def _assign(self, worker: _WorkerState) -> list[Assignment]:
        recorder, assignments = self._recorder, []
        for at, (lane, wanted) in enumerate(zip(self._lanes, worker.latest.wants, strict=False)):
            for _ in range(wanted):
                job = lane.peek(recorder.skips)
                if job is None or not recorder.may_start(job):
                    break
                lane.take()
                lines = recorder.began(job)
                worker.assigned[job.id] = _Assigned(lane, job, lines.copy())
                assignments.append(Assignment(at, job.task.id, job.trial, lines))
        return assignments

    def _record(self, worker: _WorkerState, report: Report) -> None:
        recorder = self._recorder
        for episode, line, model, served, cost in report.replies:
            recorder.replied(episode, line, model, served, cost)
            worker.lease -= cost or 0.0
            if episode in worker.assigned:
                worker.assigned[episode].lines.append(line)
        for setup, reason in report.given_up.items():
            recorder.give_up(self._sweep.plan[setup], reason)
        if report.rows is not None:
            recorder.writer.store_batch(report.rows)
        for episode, summary in report.scored:
            lane, job, _ = worker.assigned.pop(episode)
            lane.ended(job, scored=True)
            recorder.count(job, summary)
        for episode, outcome in report.unscored:
            lane, job, _ = worker.assigned.pop(episode)
            lane.ended(job, scored=False, retryable=outcome.retryable)
            recorder.unscored(job, outcome)

    def _on_worker_death(self, worker: _WorkerState, cause: str) -> None:
        """The other workers resume its episodes from the last replies that it reported."""
        ray.kill(worker.actor)  # One that was only out of reach would go on spending.
        self._alive.remove(worker)
        for lane, job, lines in worker.assigned.values():
            lane.hand_back(job)
            self._recorder.unscored(job, Unscored(None, lines, retryable=True))
        if self._alive:
            self._recorder.tell(
                f"A worker died{cause}; the other {len(self._alive)} take over its episodes."
            )
        else:
            self._recorder.supervisor.halt(f"The last of Ray's workers died{cause}.")
