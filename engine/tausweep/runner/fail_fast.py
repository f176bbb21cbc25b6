"""This module notices that a setup is broken before a whole sweep has been paid for."""

from collections import Counter
from collections.abc import Sequence

from tausweep.plan.planner import PlannedSetup

_FAILURES_BEFORE_ANY_SCORE = 10
_EPISODES_WITHOUT_CALLS = 5


class FailFast:
    def __init__(self, plan: Sequence[PlannedSetup]) -> None:
        self._failures: dict[PlannedSetup, Counter[str]] = {
            planned: Counter() for planned in plan if not planned.stored
        }
        """The errors of each setup that has never had an episode scored."""
        self._silent = {planned: 0 for planned in plan if "agent" in planned.models}

    def scored(self, planned: PlannedSetup, called_tools: bool) -> str | None:
        """Return a warning, if this episode makes one due."""
        self._failures.pop(planned, None)
        if called_tools:
            self._silent.pop(planned, None)
        if planned not in self._silent:
            return None
        self._silent[planned] += 1
        if self._silent[planned] != _EPISODES_WITHOUT_CALLS:
            return None
        return (
            f"Warning: {planned.setup.measured.label} made no tool call in its first "
            f"{_EPISODES_WITHOUT_CALLS} episodes. Its server may lack a tool parser: check with "
            "`tausweep run --probe`."
        )

    def failed(self, planned: PlannedSetup, error: str) -> None:
        if planned in self._failures:
            self._failures[planned][error] += 1

    def reason_to_stop(self, planned: PlannedSetup) -> str | None:
        """Return the reason to give up on a setup, if all its episodes fail."""
        failures = self._failures.get(planned)
        if not failures or failures.total() < _FAILURES_BEFORE_ANY_SCORE:
            return None
        measured, commonest = planned.setup.measured, failures.most_common(1)[0][0]
        return f"No episode of {measured.label} on {measured.domain} could be scored: {commonest}"
