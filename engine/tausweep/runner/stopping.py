"""A setup stops after a whole trial, once a rule says that its answer is known."""

from collections import Counter
from collections.abc import Callable, Sequence

from tausweep.plan.planner import PlannedSetup
from tausweep.store.record import EarlyStop, Setup

StopRule = Callable[[Setup, Sequence[int], int], str | None]
"""A rule gives any reason to stop, from each task's successes in this many whole trials."""


class Looks:
    """One setup's trials, each of which starts only when the one before has ended."""

    def __init__(self, planned: PlannedSetup, rule: StopRule) -> None:
        self._planned, self._rule = planned, rule
        self._successes: Counter[str] = Counter()
        self._scored: Counter[int] = Counter()
        self._open = 0

    def scored(self, task_id: str, trial: int, passed: bool) -> None:
        self._successes[task_id] += passed
        self._scored[trial] += 1

    def holds(self, trial: int) -> bool:
        return trial > self._open

    def look(self, trial: int) -> int:
        """Call before `trial`, with none of the setup in flight. Gives the episodes spared."""
        if trial <= self._open:
            return 0
        self._open, setup = trial, self._planned.setup
        tasks = len(setup.task_ids)
        # Leaving out a look, as after an episode that was not scored, adds no false alarm.
        if self._scored != Counter(dict.fromkeys(range(trial), tasks)):
            return 0
        reason = self._rule(setup, [self._successes[task] for task in setup.task_ids], trial)
        if reason is None:
            return 0
        setup.early_stop = EarlyStop(planned_trials=setup.trials, reason=reason)
        spared, setup.trials = tasks * (setup.trials - trial), trial
        return spared
