"""A run's flat columns as NumPy arrays, each row checked against the plan. Reads no text."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from tausweep.analysis.tables.columns import STORED_ROLES, codes, each_part, numbers, roles_of
from tausweep.errors import UsageError
from tausweep.store.reader import Run
from tausweep.store.record import Setup
from tausweep.store.schema import EPISODES

_KEYS = ["setup", "task_id", "trial"]
_NUMBERS = [
    "reward", "departure", "duration", "requests", "unpriced_requests", "cost",
    "priced_cost",
]  # fmt: skip
_COLUMNS = [*_KEYS, *_NUMBERS, "stop", "flags"]
_FLAT = pa.schema([EPISODES.field(name) for name in _COLUMNS])
_PARTS_AT_ONCE = 16
"""These are enough to spread each step's cost, and few enough to take little memory."""

_Part = tuple[pa.Table, NDArray[np.float64]]


class Rows:
    """The rows of all parts stand end to end here. A null number is NaN."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._spans: dict[tuple[str, str], tuple[int, int]] = {}
        """Each setup and task has its first cell here, and its number of trials."""
        planned = 0
        for setup in run.record.setups:
            for task_id in setup.task_ids:
                self._spans[setup.id, task_id] = planned, setup.trials
                planned += setup.trials
        self._cells = np.full(planned, -1, np.int64)
        """This gives the row of each planned episode, setup by setup."""
        # No sound run has more rows than it plans, and room that is never written takes no memory.
        self.numbers = {name: np.zeros(planned) for name in _NUMBERS}
        self.stops = np.zeros(planned, np.int32)
        self.stop_names: list[str] = []
        self.flags: dict[str, NDArray[np.bool_]] = defaultdict(lambda: np.zeros(planned, np.bool_))
        self.timeouts = np.zeros((planned, len(STORED_ROLES)), np.int32)
        self.part_starts = [0]
        """This gives each part's first row, and ends with the number of rows."""
        for parts in _batches(run):
            self._add(parts)
        self.numbers = {name: each[: self.part_starts[-1]] for name, each in self.numbers.items()}

    def grid(self, setup: Setup) -> NDArray[np.int64]:
        """Give the row of each of the setup's episodes, as task × trial, or -1 if not scored."""
        first, trials = self._spans[setup.id, setup.task_ids[0]]
        return self._cells[first : first + len(setup.task_ids) * trials].reshape(-1, trials)

    def locate(self, row: int) -> tuple[int, int]:
        """Say which part holds a row, and where in it."""
        part = bisect_right(self.part_starts, row) - 1
        return part, row - self.part_starts[part]

    def _add(self, parts: list[_Part]) -> None:
        start, table = self.part_starts[-1], pa.concat_tables(flat for flat, _ in parts)
        for flat, _ in parts:
            self.part_starts.append(self.part_starts[-1] + flat.num_rows)
        self._place(table, start)
        these = slice(start, self.part_starts[-1])
        for name, values in self.numbers.items():
            values[these] = numbers(table[name])
        self.timeouts[these] = np.concatenate([timeouts for _, timeouts in parts])
        stops, names = codes(table["stop"])
        self.stop_names = list(dict.fromkeys([*self.stop_names, *names]))
        self.stops[these] = np.array([self.stop_names.index(name) for name in names])[stops]
        flags, names = codes(pc.list_flatten(table["flags"]))
        owners = start + numbers(pc.list_parent_indices(table["flags"])).astype(np.int64)
        for at, name in enumerate(names):
            self.flags[name][owners[flags == at]] = True

    def _place(self, table: pa.Table, start: int) -> None:
        def refuse(bad: NDArray[np.bool_], problem: str) -> None:
            if bad.any():
                row = int(bad.argmax())
                setup, task, trial = (table[key][row].as_py() for key in _KEYS)
                part = self._run.parts[self.locate(start + row)[0]].name
                which = f"task {task} trial {trial} of setup {setup}"
                raise damaged(self._run, f"in {part}, {which} {problem}")

        setups, setup_names = codes(table["setup"])
        tasks, task_names = codes(table["task_id"])
        trials = numbers(table["trial"])
        known = {setup.id for setup in self._run.record.setups}
        strangers = [at for at, name in enumerate(setup_names) if name not in known]
        refuse(np.isin(setups, strangers), "belongs to no setup in run.json")
        width = max(len(task_names), 1)
        pairs, pair_of = np.unique(setups * width + tasks, return_inverse=True)
        keys = ((setup_names[pair // width], task_names[pair % width]) for pair in pairs.tolist())
        spans = np.array([self._spans.get(key, (0, 0)) for key in keys], np.int64).reshape(-1, 2)
        first, planned = spans[pair_of].T
        refuse(planned == 0, "is not among that setup's tasks")
        refuse(~((trials >= 0) & (trials < planned)), "is not among that setup's trials")
        refuse(~np.isfinite(numbers(table["reward"])), "has no reward")
        places, rows = first + trials.astype(np.int64), start + np.arange(table.num_rows)
        taken = self._cells[places] >= 0
        self._cells[places] = rows
        refuse(taken | (self._cells[places] != rows), "is stored more than once")


def damaged(run: Run, cause: str) -> UsageError:
    return UsageError(
        f"{run.location} is damaged ({cause}): restore it from a copy, or remove any file that "
        "came from elsewhere."
    )


def _batches(run: Run) -> Iterator[list[_Part]]:
    parts = each_part(run.parts, lambda part: _read(run, part))
    while batch := list(islice(parts, _PARTS_AT_ONCE)):
        yield batch


def _read(run: Run, part: Path) -> _Part:
    """Read flat columns and time-outs at once, as opening a part costs more than reading it."""
    table = run.read_part(part, [*_COLUMNS, "calls"], of_calls=["by", "timeouts"])
    flat = table.select(_COLUMNS)
    for field, expected in zip(flat.schema, _FLAT, strict=True):
        if field.type != expected.type:
            raise damaged(run, f"{part.name} holds {field.name} as {field.type}")
    calls = pc.list_flatten(table["calls"])
    late = pc.cast(pc.struct_field(calls, "timeouts"), pa.bool_())
    rows = numbers(pc.list_parent_indices(table["calls"]).filter(late)).astype(np.int64)
    calls = calls.filter(late)
    timeouts = np.zeros((table.num_rows, len(STORED_ROLES)))
    np.add.at(timeouts, (rows, roles_of(calls)), numbers(pc.struct_field(calls, "timeouts")))
    return flat, timeouts
