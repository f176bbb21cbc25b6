"""Comparing a domain with its twin, which is the same test under other names."""

from collections.abc import Sequence
from dataclasses import dataclass

from tausweep.analysis.compare.significance import ScoreDelta
from tausweep.analysis.tables.groups import Group
from tausweep.store.record import Setup


@dataclass(frozen=True)
class MemoryGap:
    """pass^1 on the plain tasks minus pass^1 on their twins. Memory makes it positive."""

    gap: float
    interval: tuple[float, float]
    interval_across_tasks: tuple[float, float] | None


def are_twins(groups: Sequence[Group]) -> bool:
    return len({group.setup.measured.disguise for group in groups}) > 1


def undisguised(setup: Setup) -> Setup:
    """The setup as it would be recorded with no disguise."""
    if setup.twin_of is None:
        return setup
    hashes = setup.measured.hashes | setup.twin_of.hashes
    measured = setup.measured.model_copy(update={"disguise": None, "hashes": hashes})
    return setup.model_copy(update={"measured": measured})


def plain_tasks(group: Group) -> set[tuple[str, str]]:
    """Each task's id, and its hash before any disguise."""
    hashes = group.setup.twin_of.tasks if group.setup.twin_of else {}
    return {(task.id, hashes.get(task.id, task.hash)) for task in group.tasks}


def left_out(groups: Sequence[Group]) -> list[str]:
    origins = filter(None, (group.setup.twin_of for group in groups))
    return list(dict.fromkeys(task_id for origin in origins for task_id in origin.left_out))


def memory_gap(baseline: Setup, candidate: Setup, change: ScoreDelta | None) -> MemoryGap | None:
    """There is one only where a single agent played both the plain tasks and their twins."""
    was, now = baseline.measured, candidate.measured
    same_agent = (was.agent.model, was.agent.strategy) == (now.agent.model, now.agent.strategy)
    if change is None or (was.disguise is None) == (now.disguise is None) or not same_agent:
        return None
    if now.disguise is None:
        return MemoryGap(change.difference, change.interval, change.interval_across_tasks)
    across = change.interval_across_tasks
    return MemoryGap(0 - change.difference, _negated(change.interval), across and _negated(across))


def _negated(interval: tuple[float, float]) -> tuple[float, float]:
    return 0 - interval[1], 0 - interval[0]
