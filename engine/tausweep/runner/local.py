"""Playing a sweep's episodes in this process."""

import asyncio
import math
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress

from tausweep.errors import UsageError
from tausweep.plan.planner import Planned, jobs
from tausweep.plan.sweep import Sweep
from tausweep.runner.executor import Players, Status
from tausweep.runner.lanes import make_lanes
from tausweep.runner.recorder import Books
from tausweep.runner.scheduler import Scheduler

_OTHER_FILES, _MOST_UNASKED = 128, 32_768


def room_for_connections(wanted: int | None, hosts: int) -> float:
    """Raise the limit on open files, and say how many episodes it lets be in flight."""
    if sys.platform == "win32":
        return math.inf
    import resource

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    # An episode may leave an idle connection to each host that it has used.
    needed = (wanted or _MOST_UNASKED) * max(1, hosts) + _OTHER_FILES
    if 0 <= soft < needed:
        with suppress(ValueError, OSError):
            raised = needed if hard == resource.RLIM_INFINITY else min(hard, needed)
            resource.setrlimit(resource.RLIMIT_NOFILE, (raised, hard))
            soft = raised
    room = max(1, (soft - min(_OTHER_FILES, soft // 2)) // max(1, hosts)) if soft >= 0 else math.inf
    if wanted and wanted > room:
        raise UsageError(
            f"--concurrency {wanted} needs {needed} open files, but the limit is {soft}: raise it "
            f"with `ulimit -n`, or give at most {room}."
        )
    return room


def hosts_of(plan: Sequence[Planned]) -> int:
    return len({model.endpoint.urls for planned in plan for model in planned.models.values()})


def local_players(sweep: Sweep) -> Callable[[Books], Players]:
    concurrency = 1 if sweep.attended else sweep.settings.concurrency
    wanted = concurrency and min(concurrency, sweep.episodes)
    room = room_for_connections(wanted, hosts_of(sweep.plan))

    def players(books: Books) -> Players:
        lanes = make_lanes(sweep.plan, jobs)
        scheduler = Scheduler(lanes, sweep.providers.client, books, concurrency)
        scheduler.most_in_flight = 1 if sweep.attended else room
        return _LocalPlayers(scheduler)

    return players


class _LocalPlayers:
    def __init__(self, scheduler: Scheduler) -> None:
        self._scheduler = scheduler

    async def advance(self, seconds: float) -> None:
        self._scheduler.tend()
        await asyncio.sleep(seconds)

    def has_jobs(self) -> bool:
        return any(map(self._scheduler.next_job, self._scheduler.lanes))

    def requests_on_their_way(self) -> int:
        return self._scheduler.client.in_flight

    def halt(self, reason: str) -> None:
        self._scheduler.halt(reason)

    async def close(self) -> None:
        await self._scheduler.abandon()
        await self._scheduler.client.close()

    def status(self) -> Status:
        return Status.of(self._scheduler)
