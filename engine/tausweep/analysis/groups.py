"""A run's episodes as task × trial arrays, checked against its plan. Reads no conversation."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from tausweep.analysis.columns import PARTIES, askers, codes, each_part, numbers, read_numbers
from tausweep.errors import UsageError
from tausweep.store.reader import Run
from tausweep.store.record import Setup, StoredTask
from tausweep.store.schema import EPISODES

MAX_PLANNED = 20_000_000
SUCCESS = 1 - 1e-6

_KEYS = ["setup", "task_id", "trial"]
_NUMBERS = [
    "reward", "departure", "duration", "requests", "unpriced_requests", "cost",
    "priced_cost",
]  # fmt: skip
_COLUMNS = [*_KEYS, *_NUMBERS, "stop", "flags"]
_FLAT = pa.schema([EPISODES.field(name) for name in _COLUMNS])


@dataclass(frozen=True)
class Rows:
    """The flat columns of a whole run, its parts end to end. A null number is NaN."""

    numbers: dict[str, NDArray[np.float64]]
    stops: NDArray[np.int64]
    stop_names: list[str]
    flags: dict[str, NDArray[np.bool_]]
    timeouts: NDArray[np.float64]
    """A column for each of `PARTIES`."""
    part_starts: NDArray[np.int64]

    def locate(self, row: int) -> tuple[int, int]:
        """Which part holds a row, and where in it."""
        part = int(np.searchsorted(self.part_starts, row, side="right")) - 1
        return part, row - int(self.part_starts[part])


@dataclass(frozen=True, eq=False)
class Group:
    """One setup's episodes. `grid[task, trial]` is an index into `rows`, or -1 if not scored."""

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

    @property
    def complete(self) -> bool:
        return self.indices.size == self.grid.size

    def column(self, name: str) -> NDArray[np.float64]:
        """A number for each scored episode."""
        return self.rows.numbers[name][self.indices]

    def where(self, holds: NDArray[np.bool_]) -> NDArray[np.bool_]:
        """A truth about each scored episode, laid out as task × trial."""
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
        """These of its tasks, in this order."""
        places = {task.id: at for at, task in enumerate(self.tasks)}
        kept = [places[task_id] for task_id in task_ids]
        tasks = [self.tasks[at] for at in kept]
        return Group(self.run, self.setup, tasks, self.rows, self.grid[kept])


def commonest(counts: dict[str, Any]) -> dict[str, int]:
    """The counts above zero, largest first."""
    ranked = sorted(counts.items(), key=lambda item: (-item[1], item[0]))
    return {name: int(count) for name, count in ranked if count}


def load_groups(run: Run) -> list[Group]:
    setups = run.record.setups
    _check_plan(run)
    parts = list(each_part(run, lambda part: _read(run, part))) or [_no_rows()]
    table = pa.concat_tables(flat for flat, _ in parts)
    rows = _rows(table, [timeouts for _, timeouts in parts])
    cells = _place(run, table, rows)
    groups, start = [], 0
    for setup in setups:
        end = start + len(setup.task_ids) * setup.trials
        grid = cells[start:end].reshape(-1, setup.trials)
        groups.append(Group(run, setup, _tasks(run, setup), rows, grid))
        start = end
    return groups


def load_all(runs: Sequence[Run]) -> list[Group]:
    """The groups of several runs, oldest run first."""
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
        raise _damaged(run, "run.json lists a setup twice")
    for setup in setups:
        if setup.trials < 1 or not 0 < len(setup.task_ids) == len(set(setup.task_ids)):
            raise _damaged(run, f"setup {setup.id} has no trials, no tasks or a task twice")
    if sum(len(setup.task_ids) * setup.trials for setup in setups) > MAX_PLANNED:
        raise UsageError(
            f"{run.location} plans more than the {MAX_PLANNED:,} episodes a report takes."
        )


def _read(run: Run, part: Path) -> tuple[pa.Table, NDArray[np.float64]]:
    """Its flat columns and its time-outs at once: opening a part costs more than reading them."""
    table = read_numbers(run, part, _COLUMNS, ["by", "timeouts"])
    flat = table.select(_COLUMNS)
    for field, expected in zip(flat.schema, _FLAT, strict=True):
        if field.type != expected.type:
            raise _damaged(run, f"{part.name} holds {field.name} as {field.type}")
    calls = pc.list_flatten(table["calls"])
    late = pc.cast(pc.struct_field(calls, "timeouts"), pa.bool_())
    rows = numbers(pc.list_parent_indices(table["calls"]).filter(late)).astype(np.int64)
    calls = calls.filter(late)
    timeouts = np.zeros((table.num_rows, len(PARTIES)))
    np.add.at(timeouts, (rows, askers(calls)), numbers(pc.struct_field(calls, "timeouts")))
    return flat, timeouts


def _no_rows() -> tuple[pa.Table, NDArray[np.float64]]:
    return pa.Table.from_batches([], _FLAT), np.zeros((0, len(PARTIES)))


def _rows(table: pa.Table, timeouts: list[NDArray[np.float64]]) -> Rows:
    flag_codes, flag_names = codes(pc.list_flatten(table["flags"]))
    owners = numbers(pc.list_parent_indices(table["flags"])).astype(np.int64)
    flags = {name: np.zeros(table.num_rows, np.bool_) for name in flag_names}
    for at, name in enumerate(flag_names):
        flags[name][owners[flag_codes == at]] = True
    values = {name: numbers(table[name]) for name in _NUMBERS}
    starts = np.cumsum([0, *map(len, timeouts)])
    return Rows(values, *codes(table["stop"]), flags, np.concatenate(timeouts), starts)


def _place(run: Run, table: pa.Table, rows: Rows) -> NDArray[np.int64]:
    """For each planned episode, setup by setup, the row that holds it."""
    setups, setup_names = codes(table["setup"])
    tasks, task_names = codes(table["task_id"])
    trials = numbers(table["trial"])
    first: dict[tuple[str, str], tuple[int, int]] = {}
    planned = 0
    for setup in run.record.setups:
        for task_id in setup.task_ids:
            first[setup.id, task_id] = planned, setup.trials
            planned += setup.trials

    def refuse(bad: NDArray[np.bool_], problem: str) -> None:
        if bad.any():
            row = int(bad.argmax())
            setup, task, trial = (table[key][row].as_py() for key in _KEYS)
            part = run.parts[rows.locate(row)[0]].name
            raise _damaged(run, f"in {part}, task {task} trial {trial} of setup {setup} {problem}")

    known = {setup.id for setup in run.record.setups}
    strangers = [at for at, name in enumerate(setup_names) if name not in known]
    refuse(np.isin(setups, strangers), "belongs to no setup in run.json")
    width = max(len(task_names), 1)
    pairs, pair_of = np.unique(setups * width + tasks, return_inverse=True)
    keys = ((setup_names[pair // width], task_names[pair % width]) for pair in pairs.tolist())
    spans = np.array([first.get(key, (0, 0)) for key in keys], np.int64).reshape(-1, 2)[pair_of]
    refuse(spans[:, 1] == 0, "is not among that setup's tasks")
    refuse(~((trials >= 0) & (trials < spans[:, 1])), "is not among that setup's trials")
    refuse(~np.isfinite(rows.numbers["reward"]), "has no reward")
    places, order = spans[:, 0] + trials.astype(np.int64), np.arange(table.num_rows)
    cells = np.full(planned, -1, np.int64)
    cells[places] = order
    refuse(cells[places] != order, "is stored more than once")
    return cells


def _tasks(run: Run, setup: Setup) -> list[StoredTask]:
    stored = {task.id: task for task in run.suite(setup).tasks}
    try:
        return [stored[task_id] for task_id in setup.task_ids]
    except KeyError as error:
        raise _damaged(run, f"{setup.tasks_file} has no task {error}") from None


def _damaged(run: Run, cause: str) -> UsageError:
    return UsageError(
        f"{run.location} is damaged ({cause}): restore it from a copy, or remove any file that "
        "came from elsewhere."
    )
