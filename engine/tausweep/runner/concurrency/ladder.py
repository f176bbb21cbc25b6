"""The ladder's steps follow the count of episodes started, so a resumed run goes on from there."""

import time
from bisect import bisect_left
from collections.abc import Sequence

from tausweep.runner.progress import Progress
from tausweep.store.record import LadderStep

_SETTLING = 2
"""How many times a step's episodes are replaced before it is measured, where it has enough."""


class Ladder:
    def __init__(self, steps: Sequence[int], ends: Sequence[int], log: list[LadderStep]) -> None:
        """Each step that is taken is added to `log`, with its times."""
        self._steps, self._ends, self._log = steps, ends, log
        self._step, self._settled_at = -1, 0

    def concurrency_after(self, episodes: int) -> int:
        return self._steps[self._step_of(episodes + 1)]

    def began(self, progress: Progress) -> int | None:
        """Note that an episode has started. If it opens a step, return that step's concurrency."""
        now, count = time.time(), progress.scored + progress.unscored + progress.in_flight
        if self._log:
            self._log[-1].ended = now
            if count >= self._settled_at and self._log[-1].settled is None:
                self._log[-1].settled = now
        if (step := self._step_of(count)) <= self._step:
            return None
        self._step, concurrency = step, self._steps[step]
        filled = count + max(0, concurrency - progress.in_flight)
        left = self._ends[step] - filled
        self._settled_at = filled + max(1, min(_SETTLING * concurrency, left // 2))
        self._log.append(LadderStep(step=step, concurrency=concurrency, started=now, ended=now))
        return concurrency

    def _step_of(self, count: int) -> int:
        return min(bisect_left(self._ends, count), len(self._steps) - 1)
