"""A worker: the same scheduler, on the jobs that the driver hands it."""

import gc
import time
from collections.abc import Mapping

from tausweep.models.client import Client
from tausweep.models.transport import room_for_connections
from tausweep.runner.cluster.connect import restore
from tausweep.runner.cluster.protocol import Orders, Report
from tausweep.runner.cluster.serialise import unpack
from tausweep.runner.job.attempt import EpisodeJob, hosts_of
from tausweep.runner.job.base import Unscored
from tausweep.runner.recorder import summarise
from tausweep.runner.scheduler import Scheduler
from tausweep.store.parts import Row, to_batch

_EXCHANGE_SECONDS = 0.025
"""Also the most that a worker's death can lose of the replies that it has received."""


class Worker:
    """A Ray actor. It is also its scheduler's `Ledger`, which it passes on to the driver."""

    async def start(self, public: bytes, models: bytes, environ: Mapping[str, str | None]) -> None:
        restore(environ)
        client = Client()
        self._plan = unpack(public, models, client)
        self._tasks = [{task.id: task for task in planned.tasks} for planned in self._plan]
        most = room_for_connections(None, hosts_of(self._plan))
        self._scheduler = Scheduler[EpisodeJob](client, self, None, most)
        for planned in self._plan:
            self._scheduler.add_lane(planned.models.values()).defers = False  # The driver does.
        self._journalled: dict[str, list[bytes]] = {}
        self._given_up: dict[int, str] = {}
        self._report, self._rows = Report(), list[Row]()
        self._dollars = self._request_cost = 0.0
        self._cpu_before = time.process_time()
        gc.freeze()
        gc.set_threshold(100_000, 20, 100)

    async def exchange(self, orders: Orders) -> Report:
        scheduler = self._scheduler
        started = [lane.started for lane in scheduler.lanes]
        self._obey(orders)
        if orders.last:
            await scheduler.close()
        else:
            await scheduler.advance(_EXCHANGE_SECONDS)
        report, self._report = self._report, Report()
        report.rows, self._rows = to_batch(self._rows) if self._rows else None, []
        report.given_up, report.in_flight_requests = self._given_up, self._on_their_way()
        # Twice what it has just started, so that the supply can double with each exchange.
        lanes = zip(scheduler.lanes, started, strict=True)
        report.wants = [2 * (lane.started - n) + 1 - len(lane.queued) for lane, n in lanes]
        cpu = time.process_time() - self._cpu_before
        report.status = scheduler.status()._replace(workers_cpu_seconds=cpu)
        return report

    def _obey(self, orders: Orders) -> None:
        scheduler = self._scheduler
        scheduler.concurrency = orders.concurrency
        unreported = sum(cost or 0.0 for *_, cost in self._report.replies)
        self._dollars, self._request_cost = orders.dollars - unreported, orders.request_cost
        holding = self._overdrawn()
        for limiter in scheduler.client.limiters.values():
            limiter.set_lease(orders.place, orders.holders)
            limiter.hold(holding)
        for setup, task_id, trial, journalled in orders.assignments:
            job = EpisodeJob(self._plan[setup], self._tasks[setup][task_id], trial)
            scheduler.lanes[setup].queued.append(job)
            self._journalled[job.id] = journalled
        if orders.halt or orders.last:
            scheduler.halt(orders.halt or "the run is over")
            for each in scheduler.lanes:
                scheduler.next_job(each)  # hands back the jobs that have not started

    def _on_their_way(self) -> int:
        client = self._scheduler.client
        return client.in_flight + sum(limiter.held for limiter in client.limiters.values())

    def _overdrawn(self) -> bool:
        # No margin, unlike the driver's test: until that halts the run, each fair share passes.
        return self._on_their_way() * self._request_cost >= self._dollars

    def may_start(self, job: EpisodeJob) -> bool:
        return True

    def began(self, job: EpisodeJob) -> list[bytes]:
        return self._journalled.pop(job.id)

    def replied(self, job_id: str, line: bytes, model: str, cost: float | None) -> None:
        self._report.replies.append((job_id, line, model, cost))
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
