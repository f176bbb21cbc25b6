"""A worker runs the same scheduler, on the jobs that the driver assigns to it."""

import gc
import time
from collections.abc import Mapping

from tausweep.models.client import Client
from tausweep.models.transport import room_for_connections
from tausweep.runner.cluster.connect import restore
from tausweep.runner.cluster.protocol import Report, WorkerCommand
from tausweep.runner.cluster.serialise import unpack
from tausweep.runner.job.attempt import EpisodeJob, hosts_of
from tausweep.runner.job.base import Unscored
from tausweep.runner.recorder import summarise
from tausweep.runner.scheduler import Scheduler
from tausweep.store.parts import Row, to_batch

_EXCHANGE_SECONDS = 0.025
"""This is also the most that a worker's death can lose of the replies that it has received."""


class Worker:
    """This Ray actor is also its scheduler's `JobRecorder`, and forwards results to the driver."""

    async def start(self, public: bytes, models: bytes, environ: Mapping[str, str | None]) -> None:
        restore(environ)
        client = Client()
        self._plan = unpack(public, models, client)
        self._tasks = [{task.id: task for task in planned.tasks} for planned in self._plan]
        most = room_for_connections(None, hosts_of(self._plan))
        self._scheduler = Scheduler[EpisodeJob](client, self, None, most)
        # Each would take the others for strangers on its server, and compete with them.
        self._scheduler.auto.enabled = False
        for planned in self._plan:
            self._scheduler.add_lane(planned.models.values()).defers = False  # The driver does.
        self._journalled: dict[str, list[bytes]] = {}
        self._given_up: dict[int, str] = {}
        self._report, self._rows = Report(), list[Row]()
        self._dollars = self._request_cost = 0.0
        self._cpu_before = time.process_time()
        gc.freeze()
        gc.set_threshold(100_000, 20, 100)

    async def exchange(self, command: WorkerCommand) -> Report:
        scheduler = self._scheduler
        started = [lane.started for lane in scheduler.lanes]
        self._apply(command)
        if command.last:
            await scheduler.close()
        else:
            await scheduler.advance(_EXCHANGE_SECONDS)
        report, self._report = self._report, Report()
        report.rows, self._rows = to_batch(self._rows) if self._rows else None, []
        report.given_up, report.in_flight_requests = self._given_up, self._requests_in_flight()
        # It asks for twice what it has just started, so the supply can double each exchange.
        lanes = zip(scheduler.lanes, started, strict=True)
        report.wants = [2 * (lane.started - n) + 1 - len(lane.queued) for lane, n in lanes]
        cpu = time.process_time() - self._cpu_before
        report.status = scheduler.status()._replace(workers_cpu_seconds=cpu)
        return report

    def _apply(self, command: WorkerCommand) -> None:
        scheduler = self._scheduler
        scheduler.concurrency = command.concurrency
        unreported = sum(cost or 0.0 for *_, cost in self._report.replies)
        self._dollars, self._request_cost = command.dollars - unreported, command.request_cost
        holding = self._overdrawn()
        for limiter in scheduler.client.limiters.values():
            limiter.set_lease(command.place, command.holders)
            limiter.hold(holding)
        for setup, task_id, trial, journalled in command.assignments:
            job = EpisodeJob(self._plan[setup], self._tasks[setup][task_id], trial)
            scheduler.lanes[setup].queued.append(job)
            self._journalled[job.id] = journalled
        if command.halt or command.last:
            scheduler.halt(command.halt or "the run is over")
            for each in scheduler.lanes:
                scheduler.next_job(each)  # This hands back the jobs that have not started.

    def _requests_in_flight(self) -> int:
        client = self._scheduler.client
        return client.in_flight + sum(limiter.held for limiter in client.limiters.values())

    def _overdrawn(self) -> bool:
        # The driver's test has a margin and this has none, so a fair share passes until it halts.
        return self._requests_in_flight() * self._request_cost >= self._dollars

    def may_start(self, job: EpisodeJob) -> bool:
        return True

    def began(self, job: EpisodeJob) -> list[bytes]:
        return self._journalled.pop(job.id)

    def replied(
        self, job_id: str, line: bytes, model: str, served: str | None, cost: float | None
    ) -> None:
        self._report.replies.append((job_id, line, model, served, cost))
        self._dollars -= cost or 0.0
        # Only the driver may halt the run, since the other workers' shares may be unspent.
        if self._overdrawn():
            for limiter in self._scheduler.client.limiters.values():
                limiter.hold(True)

    def scored(self, job: EpisodeJob, result: Row) -> None:
        self._rows.append(result)
        self._report.scored.append((job.id, summarise(result)))

    def unscored(self, job: EpisodeJob, outcome: Unscored) -> None:
        self._report.unscored.append((job.id, outcome))

    def model_stopped(self, job: EpisodeJob, reason: str) -> None:
        self._given_up.setdefault(self._plan.index(job.planned), reason)

    def skips(self, job: EpisodeJob) -> bool:
        dropped = self._scheduler.halted or self._plan.index(job.planned) in self._given_up
        if dropped:
            self.unscored(job, Unscored(None, self._journalled.pop(job.id)))
        return dropped
