"""An executor runs a launch's jobs. It is either the scheduler or the driver of Ray's workers."""

from collections.abc import Mapping
from typing import NamedTuple, Protocol

from tausweep.messages import Json


class ExecutorStatus(NamedTuple):
    """What the executor knows and the recorder does not."""

    peak_in_flight: int
    slowest_reply: float
    endpoints: dict[str, Json]
    simulated: set[str]
    outages: dict[str, str]
    """A notice for each model that is down."""
    peaks: Mapping[str, int] = {}
    """The best concurrency of each endpoint for which one has been found."""
    workers: int = 1
    workers_cpu_seconds: float = 0.0
    retries: int = 0


class Executor(Protocol):
    concurrency: int | None

    async def advance(self, seconds: float) -> None:
        """Start what can be started, and let about this long pass."""

    def has_jobs(self) -> bool:
        """Return whether any job is still to be started."""

    def requests_in_flight(self) -> int: ...

    def halt(self, reason: str) -> None:
        """Send no more requests."""

    async def close(self) -> None:
        """Abandon what is still in flight."""

    def status(self) -> ExecutorStatus: ...
