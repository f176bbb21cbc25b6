"""The budget and the deadline decide whether more may be started or sent."""

import math
from datetime import timedelta

from tausweep.runner.progress import Progress

_ENOUGH_EPISODES = 20

_MARGIN = 1.5
"""Starting too few costs a little time; starting too many leaves paid conversations unfinished."""


def used_up(dollars: float) -> str:
    return f"The budget of ${dollars:g} is used up"


class Budget:
    """Both limits prefer finishing conversations to starting them."""

    def __init__(
        self,
        progress: Progress,
        dollars: float | None,
        deadline: float | None,
        guess: float,
        remedy: str = "resume with",
    ) -> None:
        """`guess` is the dollars that an episode may cost, until some have shown it."""
        self.progress, self.dollars, self.deadline, self._guess = progress, dollars, deadline, guess
        self._remedy, self._spent_before = remedy, progress.spent
        self._costs = self._seconds = 0.0

    def episode_scored(self, cost: float, seconds: float) -> None:
        self._costs += cost
        self._seconds += seconds

    @property
    def left(self) -> float:
        return (self.dollars or math.inf) - self.progress.spent

    @property
    def request_cost(self) -> float:
        return (self.progress.spent - self._spent_before) / max(1, self.progress.requests)

    def forbids_start(self) -> str | None:
        """Return the reason, if another episode could probably not be finished."""
        progress = self.progress
        if self.dollars:
            each = self._episode_cost()
            # An episode that has run long is no nearer its end, so each counts as a whole one.
            needed = (progress.in_flight + 1) * each
            if not progress.in_flight:
                # With nothing else to finish, a fair chance of fitting is enough.
                needed = each / 2 if progress.finished else 0.0
            if needed >= self.left:
                return self.over_budget()
        mean = self._seconds / progress.finished if progress.finished else 0.0
        if self.deadline and progress.elapsed + mean >= self.deadline:
            return self.past_deadline()
        return None

    def forbids_requests(self, in_flight_requests: int) -> str | None:
        """Return the reason, if those in flight and one more would probably exceed a limit."""
        if self.dollars and (in_flight_requests + 0.5) * self.request_cost >= self.left:
            return self.over_budget()
        late = self.deadline and self.progress.elapsed >= self.deadline
        return self.past_deadline() if late else None

    def over_budget(self) -> str:
        return f"{used_up(self.dollars or 0)}: {self._remedy} a larger --budget."

    def past_deadline(self) -> str:
        return f"The run reached its --deadline of {timedelta(seconds=self.deadline or 0)}."

    def _episode_cost(self) -> float:
        finished = self.progress.finished
        if not finished:
            return _MARGIN * self._guess
        mean = self._costs / finished
        # The first episodes to end are the short ones, so lean on the guess until more have.
        trust = min(1.0, finished / max(_ENOUGH_EPISODES, self.progress.in_flight))
        return max(mean, trust * mean + (1 - trust) * min(_MARGIN * self._guess, 4 * mean))
