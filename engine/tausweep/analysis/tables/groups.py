"""A run's episodes as task × trial arrays, a group for each setup."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tausweep.analysis.pass_k import Tally
from tausweep.analysis.tables.rows import Rows, damaged
from tausweep.errors import UsageError
from tausweep.store.reader import Run
from tausweep.store.record import Setup, StoredTask

MAX_PLANNED = 20_000_000
SUCCESS = 1 - 1e-6


@dataclass(frozen=True, eq=False)
class Group:
    """A group is one setup's episodes. `grid[task, trial]` indexes `rows`; -1 is not scored."""

    run: Run
    setup: Setup
    tasks: list[StoredTask]
    rows: Rows
    grid: NDArray[np.int64]

    @cached_property
    def scored(self) -> NDArray[np.bool_]:
        return self.grid >= 0

    @cached_property
    def indices(self) -> NDArray[np.int64]:
        return self.grid[self.scored]

    @cached_property
    def passed(self) -> NDArray[np.bool_]:
        return self.where(self.column("reward") >= SUCCESS)

    @cached_property
    def tally(self) -> Tally:
        return Tally(self.passed.sum(axis=1), self.scored.sum(axis=1))

    @property
    def complete(self) -> bool:
        return self.indices.size == self.grid.size

    def column(self, name: str) -> NDArray[np.float64]:
        """Give this column's value for each scored episode."""
        return self.rows.numbers[name][self.indices]

    def where(self, holds: NDArray[np.bool_]) -> NDArray[np.bool_]:
        """Lay out a boolean for each scored episode as task × trial."""
        found = np.zeros(self.grid.shape, np.bool_)
        found[self.scored] = holds
        return found

    def ended(self, stops: Sequence[str]) -> NDArray[np.bool_]:
        wanted = [at for at, name in enumerate(self.rows.stop_names) if name in stops]
        return self.where(np.isin(self.rows.stops[self.indices], wanted))

    def stops(self) -> dict[str, int]:
        counts = np.bincount(self.rows.stops[self.indices]).tolist()
        return commonest(dict(zip(self.rows.stop_names, counts, strict=False)))

    def flags(self) -> dict[str, int]:
        return commonest({name: has[self.indices].sum() for name, has in self.rows.flags.items()})

    def only(self, task_ids: Sequence[str]) -> "Group":
        """Keep only these tasks, in this order."""
        places = {task.id: at for at, task in enumerate(self.tasks)}
        kept = [places[task_id] for task_id in task_ids]
        tasks = [self.tasks[at] for at in kept]
        return Group(self.run, self.setup, tasks, self.rows, self.grid[kept])


def commonest(counts: dict[str, Any]) -> dict[str, int]:
    """Keep the counts above zero, largest first."""
    ranked = sorted(counts.items(), key=lambda item: (-item[1], item[0]))
    return {name: int(count) for name, count in ranked if count}


def by_run(groups: Iterable[Group]) -> dict[Run, list[Group]]:
    found: dict[Run, list[Group]] = {}
    for group in groups:
        found.setdefault(group.run, []).append(group)
    return found


def load_groups(run: Run) -> list[Group]:
    _check_plan(run)
    rows, setups = Rows(run), run.record.setups
    return [Group(run, setup, _tasks(run, setup), rows, rows.grid(setup)) for setup in setups]


def load_all(runs: Sequence[Run]) -> list[Group]:
    """Load the groups of several runs, oldest run first."""
    for path, count in Counter(run.path.resolve() for run in runs).items():
        if count > 1:
            raise UsageError(f"{path} is given twice, and would count twice: give it once.")
    ordered = sorted(runs, key=lambda run: run.record.created)
    return [group for run in ordered for group in load_groups(run)]


def _check_plan(run: Run) -> None:
    setups = run.record.setups
    if not setups:
        raise UsageError(f"{run.location} is empty: its run.json plans no episode.")
    if len({setup.id for setup in setups}) < len(setups):
        raise damaged(run, "run.json lists a setup twice")
    for setup in setups:
        if setup.trials < 1 or not 0 < len(setup.task_ids) == len(set(setup.task_ids)):
            raise damaged(run, f"setup {setup.id} has no trials, no tasks or a task twice")
    if sum(setup.planned for setup in setups) > MAX_PLANNED:
        raise UsageError(
            f"{run.location} plans more than the {MAX_PLANNED:,} episodes a report takes."
        )


def _tasks(run: Run, setup: Setup) -> list[StoredTask]:
    stored = {task.id: task for task in run.suite(setup).tasks}
    try:
        return [stored[task_id] for task_id in setup.task_ids]
    except KeyError as error:
        raise damaged(run, f"{setup.tasks_file} has no task {error}") from None
