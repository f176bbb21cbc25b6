"""Each setup's jobs have a lane, so that a slow or dead model holds up only its own."""

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from tausweep.models.limits.circuit_breaker import Stalls
from tausweep.models.model import Model
from tausweep.runner.concurrency.automatic import AutoConcurrency
from tausweep.runner.concurrency.controller import FIRST
from tausweep.runner.job.base import Runnable

J = TypeVar("J", bound=Runnable)
MOST_UNLIMITED, MOST_LIMITED = 256, 4096
_MOST_STALLED = 64
"""How many episodes that keep failing may give their slots to new ones."""


@dataclass(eq=False)
class Lane(Generic[J]):
    models: tuple[Model, ...]
    jobs: Iterator[J]
    defers: bool = True
    """Whether a job that met a transient error is tried once more, at the end."""
    expects_more: bool = False
    """More jobs may yet be put in `queued`, so the end has not come."""
    in_flight: int = 0
    started: int = 0
    place: tuple[int, int] = (0, 0)
    """The lane's progress, as the trial of its last job, and the number started."""
    stalls: Stalls = field(default_factory=Stalls)
    _scored: int = 0
    queued: deque[J] = field(default_factory=deque)
    _deferred: list[tuple[J, int]] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.limiters = frozenset(model.limiter for model in self.models)
        self.siblings = [self]
        """The lanes on the same quotas, which share one ramp and keep in step."""

    def peek(self, skips: Callable[[J], bool]) -> J | None:
        """Return the next job to run, dropping those that are to be skipped."""
        while job := self.queued.popleft() if self.queued else next(self.jobs, None):
            if not skips(job):
                self.queued.appendleft(job)
                return job
        if not self._deferred or self.in_flight or self.expects_more:
            return None
        # A job is retried only if the endpoints have been seen to work since it failed.
        self.jobs = iter([job for job, scored in self._deferred if self._scored > scored])
        self._deferred, self.defers = [], False
        return self.peek(skips)

    def take(self) -> J:
        """Start the job that `peek` gave."""
        self.in_flight += 1
        self.started += 1
        for limiter in self.limiters:
            limiter.starts.count()
        job = self.queued.popleft()
        self.place = job.episode[-1], self.started
        return job

    def hand_back(self, job: J) -> None:
        """Queue a job that was taken, so that it runs again before any new one."""
        self.in_flight -= 1
        self.queued.append(job)

    def ended(self, job: J, *, scored: bool, retryable: bool = False) -> None:
        self.in_flight -= 1
        self._scored += scored
        if retryable and self.defers:
            self._deferred.append((job, self._scored))

    @property
    def down(self) -> bool:
        return any(model.breaker.down for model in self.models)

    @property
    def needs_probe(self) -> bool:
        """Every episode waits for a model that seems down, and a new one may yet be served."""
        if self.in_flight > self.stalls.waiting or self._active > _MOST_STALLED:
            return False
        return all(model.breaker.unconfirmed for model in self.models if model.breaker.down)

    @property
    def _active(self) -> int:
        return self.in_flight - min(self.stalls.alone, _MOST_STALLED)

    @property
    def load(self) -> int:
        """Count the jobs that use this lane's quotas. Those in an outage send nothing."""
        return sum([lane._active for lane in self.siblings if not lane.down])

    def has_room(self, auto: AutoConcurrency | None) -> bool:
        """`auto` is None where a concurrency was given, which the scheduler keeps to."""
        if self.down:
            return not self.in_flight or self.needs_probe
        if any(model.rejections.undecided for model in self.models):
            return False
        if any(limiter.room() < 1 for limiter in self.limiters):
            return False
        return auto is None or self.load < self._most(auto)

    def _most(self, auto: AutoConcurrency) -> float:
        """A quota that has no controller gains an episode with each reply, up to a ceiling."""
        if not self.limiters:
            return MOST_UNLIMITED
        usual = MOST_LIMITED if any(each.limited for each in self.limiters) else MOST_UNLIMITED
        ramp = FIRST + max(each.replies for each in self.limiters)
        return min(
            auto.limit(each) or min(ramp, (each.endpoint.concurrency or usual) * each.lease)
            for each in self.limiters
        )
