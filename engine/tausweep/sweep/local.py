"""Playing a sweep's episodes in this process."""

import asyncio
import math
import sys
from contextlib import suppress

from tausweep.errors import UsageError
from tausweep.messages import Json
from tausweep.sweep.books import Books
from tausweep.sweep.lanes import make_lanes
from tausweep.sweep.plan import jobs
from tausweep.sweep.scheduler import Scheduler
from tausweep.sweep.sweep import Sweep

_OTHER_FILES = 128


def room_for_connections(wanted: int | None, hosts: int) -> float:
    """Raise the limit on open files, and say how many episodes it lets be in flight."""
    if sys.platform == "win32":
        return math.inf
    import resource

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    # An episode may leave an idle connection to each host that it has used.
    needed = (wanted or 8192) * max(1, hosts) + _OTHER_FILES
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


def connections_for(sweep: Sweep, concurrency: int | None) -> float:
    models = [model for planned in sweep.plan for model in planned.models.values()]
    hosts = len({model.endpoint.urls for model in models})
    return room_for_connections(concurrency and min(concurrency, sweep.episodes), hosts)


class LocalPlayers:
    workers = 1

    def __init__(self, sweep: Sweep, books: Books) -> None:
        self._client = sweep.providers.client
        concurrency = 1 if sweep.attended else sweep.settings.concurrency
        self._scheduler = Scheduler(make_lanes(sweep.plan, jobs), self._client, books, concurrency)
        self._scheduler.most_in_flight = connections_for(sweep, concurrency)

    @property
    def requests_on_their_way(self) -> int:
        return self._client.in_flight

    def grace(self, least: float) -> float:
        return self._scheduler.grace(least)

    @property
    def exhausted(self) -> bool:
        return self._scheduler.exhausted

    async def advance(self, seconds: float) -> None:
        self._scheduler.fill()
        await asyncio.sleep(seconds)

    def halt(self, reason: str) -> None:
        self._scheduler.halt(reason)

    async def close(self) -> None:
        await self._scheduler.abandon()
        await self._client.close()

    def endpoints(self) -> dict[str, Json]:
        return self._client.describe()

    def simulated(self) -> set[str]:
        return self._client.simulated
