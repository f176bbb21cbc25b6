"""Lanes: the jobs that share the same quotas, so that a slow endpoint holds up only its own."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

from tausweep.models.limiter import Limiter
from tausweep.sweep.plan import Job, Planned

_FIRST_CONVERSATIONS = 8
_MOST_UNLIMITED, _MOST_LIMITED = 256, 4096


@dataclass(eq=False)
class Lane:
    limiters: tuple[Limiter, ...]
    jobs: Iterator[Job]
    in_flight: int = 0
    started: int = 0
    scored: int = 0
    deferred: list[tuple[Job, int]] = field(default_factory=list)
    """Jobs to try once more at the end, each with the number scored when it failed."""
    _next: Job | None = None

    def peek(self) -> Job | None:
        self._next = self._next or next(self.jobs, None)
        return self._next

    def take(self) -> None:
        self._next = None

    def retry_deferred(self) -> bool:
        """Queue again those after whose failure the endpoints have shown that they work."""
        again = [job for job, scored in self.deferred if self.scored > scored]
        self.deferred.clear()
        if again:
            self.jobs = iter(again)
        return bool(again)

    @property
    def down(self) -> bool:
        return any(limiter.outage.down for limiter in self.limiters)

    def has_room(self, *, ramping: bool) -> bool:
        """With `ramping`, no concurrency was given: each reply makes room for one more."""
        if any(limiter.room() < 1 for limiter in self.limiters):
            return False
        return not ramping or self.in_flight < self._ramp()

    def _ramp(self) -> float:
        if not self.limiters:
            return _MOST_UNLIMITED
        most = _MOST_LIMITED if any(each.limited for each in self.limiters) else _MOST_UNLIMITED
        most = min(each.endpoint.concurrency or most for each in self.limiters)
        replies = max(each.replies for each in self.limiters)
        return min(most, _FIRST_CONVERSATIONS + replies)


def make_lanes(
    plan: Sequence[Planned], jobs_of: Callable[[Sequence[Planned]], Iterator[Job]]
) -> list[Lane]:
    grouped: dict[frozenset[Limiter], list[Planned]] = {}
    for planned in plan:
        limiters = frozenset(model.limiter for model in planned.models.values())
        grouped.setdefault(limiters, []).append(planned)
    return [Lane(tuple(limiters), jobs_of(members)) for limiters, members in grouped.items()]
