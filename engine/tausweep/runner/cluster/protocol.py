"""What the driver and a worker tell each other, some forty times a second."""

from dataclasses import dataclass, field
from typing import NamedTuple

import pyarrow as pa

from tausweep.runner.executor import ExecutorStatus
from tausweep.runner.job.base import Unscored
from tausweep.runner.recorder import RowSummary


class Assignment(NamedTuple):
    setup: int
    task_id: str
    trial: int
    journalled: list[bytes]


class WorkerCommand(NamedTuple):
    assignments: list[Assignment]
    place: int
    """The worker's place among the `holders`, the workers that now share the limits."""
    holders: int
    concurrency: int | None
    dollars: float
    """The worker's share of the remaining budget. Past that, it waits for the next command."""
    request_cost: float
    halt: str | None
    last: bool
    """The worker is to abandon what is in flight, and report one more time."""


@dataclass
class Report:
    """A worker tells what has happened since its last report."""

    replies: list[tuple[str, bytes, str, str | None, float | None]] = field(default_factory=list)
    scored: list[tuple[str, RowSummary]] = field(default_factory=list)
    rows: pa.RecordBatch | None = None
    unscored: list[tuple[str, Unscored]] = field(default_factory=list)
    given_up: dict[int, str] = field(default_factory=dict)
    wants: list[int] = field(default_factory=list)
    """This is how many more jobs each lane could start."""
    in_flight_requests: int = 0
    """This includes the requests that wait only for more budget."""
    status: ExecutorStatus | None = None
