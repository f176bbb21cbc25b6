"""Playing a sweep's episodes in this process."""

import asyncio
from collections.abc import Callable, Sequence

from tausweep.models.transport import room_for_connections
from tausweep.plan.planner import PlannedSetup, jobs
from tausweep.plan.sweep import Sweep
from tausweep.runner.executor import Executor, ExecutorStatus
from tausweep.runner.lanes import make_lanes
from tausweep.runner.recorder import Recorder
from tausweep.runner.scheduler import Scheduler


def hosts_of(plan: Sequence[PlannedSetup]) -> int:
    return len({model.endpoint.urls for planned in plan for model in planned.models.values()})


def local_executor(sweep: Sweep) -> Callable[[Recorder], Executor]:
    concurrency = 1 if sweep.attended else sweep.settings.concurrency
    wanted = concurrency and min(concurrency, sweep.episodes)
    room = room_for_connections(wanted, hosts_of(sweep.plan))

    def executor(recorder: Recorder) -> Executor:
        lanes = make_lanes(sweep.plan, jobs)
        scheduler = Scheduler(lanes, sweep.providers.client, recorder, concurrency)
        scheduler.most_in_flight = 1 if sweep.attended else room
        return _LocalPlayers(scheduler)

    return executor


class _LocalPlayers:
    def __init__(self, scheduler: Scheduler) -> None:
        self._scheduler = scheduler

    async def advance(self, seconds: float) -> None:
        self._scheduler.tend()
        await asyncio.sleep(seconds)

    def has_jobs(self) -> bool:
        return any(map(self._scheduler.next_job, self._scheduler.lanes))

    def requests_in_flight(self) -> int:
        return self._scheduler.client.in_flight

    def halt(self, reason: str) -> None:
        self._scheduler.halt(reason)

    async def close(self) -> None:
        await self._scheduler.abandon()
        await self._scheduler.client.close()

    def status(self) -> ExecutorStatus:
        return ExecutorStatus.of(self._scheduler)
