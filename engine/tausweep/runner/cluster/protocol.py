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


class Orders(NamedTuple):
    assignments: list[Assignment]
    place: int
    """Its place among the `holders`, the workers that now share the limits."""
    holders: int
    concurrency: int | None
    dollars: float
    """Its share of what is left of the budget. Past it, it waits for the next orders."""
    request_cost: float
    halt: str | None
    last: bool
    """Abandon what is in flight, and report one more time."""


@dataclass
class Report:
    """What has happened since the last one."""

    replies: list[tuple[str, bytes, str, float | None]] = field(default_factory=list)
    scored: list[tuple[str, RowSummary]] = field(default_factory=list)
    rows: pa.RecordBatch | None = None
    unscored: list[tuple[str, Unscored]] = field(default_factory=list)
    given_up: dict[int, str] = field(default_factory=dict)
    wants: list[int] = field(default_factory=list)
    """For each lane, how many more jobs it could start."""
    in_flight_requests: int = 0
    """Requests sent, and those that wait only for more money."""
    status: ExecutorStatus | None = None
