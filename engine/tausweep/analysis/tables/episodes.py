"""Whole episodes, read on demand."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from tausweep.analysis.tables.columns import each_part, numbers
from tausweep.analysis.tables.groups import SUCCESS, Group
from tausweep.messages import Json
from tausweep.store.reader import Run

_COLUMNS = [
    "reward", "stop", "flags", "steps", "duration", "cost", "checks", "diff", "messages", "calls",
]  # fmt: skip


class Cell(NamedTuple):
    """A scored episode. `task` is a position in the group's tasks."""

    group: Group
    task: int
    trial: int

    @property
    def key(self) -> tuple[str, str, int]:
        return self.group.setup.id, self.group.tasks[self.task].id, self.trial


def fetch_rows(
    cells: Iterable[Cell], columns: Sequence[str] | None = None
) -> Iterator[tuple[Cell, pa.Table]]:
    """Yield each cell's row as a table, in no particular order, reading few parts at a time."""
    by_part: dict[tuple[Run, int], dict[int, Cell]] = defaultdict(dict)
    for cell in cells:
        part, row = cell.group.rows.locate(int(cell.group.grid[cell.task, cell.trial]))
        by_part[cell.group.run, part][row] = cell

    def read(where: tuple[Run, int]) -> pa.Table:
        (run, part), wanted = where, by_part[where]
        # Given a list, Arrow would import pandas, for which the end of a run should not wait.
        places = pa.py_buffer(np.fromiter(wanted, np.int64))
        rows = pa.Array.from_buffers(pa.int64(), len(wanted), [None, places])
        return run.read_part(run.parts[part], columns).take(rows)

    for wanted, table in zip(by_part.values(), each_part(by_part, read, 2), strict=True):
        yield from ((cell, table.slice(at, 1)) for at, cell in enumerate(wanted.values()))


def read_episodes(cells: Sequence[Cell]) -> Iterator[tuple[Cell, Json]]:
    return ((cell, _episode(row.to_pylist()[0])) for cell, row in fetch_rows(cells, _COLUMNS))


def sample(groups: Sequence[Group], most: int) -> list[Cell]:
    """A failing and a passing trial of every task, then the same of its next group, and so on."""
    domains, ranks = [group.setup.measured.domain for group in groups], []
    for at, group in enumerate(groups):
        failed = group.scored & ~group.passed
        turn = np.where(failed, failed.cumsum(axis=1), group.passed.cumsum(axis=1))
        tasks, trials = np.nonzero(group.scored)
        # Each task starts with another of its domain's groups, so that none is left out.
        wait = (domains[:at].count(domains[at]) - tasks) % domains.count(domains[at])
        ranks.append(np.stack([trials, np.full_like(tasks, at), tasks, wait, turn[group.scored]]))
    found = np.concatenate(ranks, axis=1)
    first = found[:3, np.lexsort(found[2:])[:most]].T.tolist()
    return [Cell(groups[at], task, trial) for trial, at, task in first]


def first_stored(group: Group, among: NDArray[np.bool_], most: int) -> list[Cell]:
    """The first of these episodes to be stored, which few parts hold, in the tasks' order."""
    first = np.sort(np.argsort(group.grid[among])[:most])
    return [Cell(group, *place) for place in np.argwhere(among)[first].tolist()]


def search(groups: Sequence[Group], text: str) -> Iterator[Cell]:
    """The episodes whose messages or calls hold `text`, in any case."""
    rows = {run: _rows_with(group, text) for run, group in {g.run: g for g in groups}.items()}
    for group in groups:
        found = np.argwhere(np.isin(group.grid, rows[group.run])).tolist()
        yield from (Cell(group, task, trial) for task, trial in found)


def _rows_with(group: Group, text: str) -> NDArray[np.float64]:
    """The rows of the group's whole run that hold `text`."""
    found = [np.zeros(0)]
    for part, start in zip(group.run.parts, group.rows.part_starts, strict=False):
        lists = group.run.read_part(part, ["messages"])["messages"]
        messages, rows = pc.list_flatten(lists), numbers(pc.list_parent_indices(lists))
        call_lists = pc.struct_field(messages, "tool_calls")
        calls = pc.list_flatten(call_lists)
        call_rows = rows[numbers(pc.list_parent_indices(call_lists)).astype(np.int64)]
        fields = (
            (messages, "content", rows),
            (calls, "name", call_rows),
            (calls, "arguments", call_rows),
        )
        for structs, field, owners in fields:
            hits = pc.match_substring(pc.struct_field(structs, field), text, ignore_case=True)
            found.append(owners[numbers(hits) == 1] + start)
    return np.concatenate(found)


def _inner(call: Json) -> str:
    """Write out a model call of a user's own agent. The first line names it."""
    tokens = f"{call['input_tokens'] or 0:,} tokens in, {call['output_tokens'] or 0:,} out"
    lines = [
        f"Model call: {call['model'] or 'unnamed'}, {tokens}",
        call["reasoning"] and f"(reasoning) {call['reasoning']}",
        call["text"],
        *(f"→ {each['name']} {each['arguments']}" for each in call["dropped_calls"] or ()),
        call["prompt"] and f"(prompt) {call['prompt']}",
    ]
    return "\n".join(filter(None, lines))


def _episode(row: Json) -> Json:
    """Put whatever else a reply held beside its message."""
    for name in ("flags", "checks", "diff", "messages"):
        row[name] = row[name] or []
    messages, row["unsaid"] = row["messages"], []
    for call in row.pop("calls") or ():
        at, led_to = call["message"], call["led_to"]
        if led_to is not None and not call["spent"] and (at is None or call["prompt"]):
            if led_to < len(messages):
                messages[led_to].setdefault("inner", []).append(_inner(call))
            else:
                row["unsaid"].append(_inner(call))
        if at is not None and 0 <= at < len(messages):
            messages[at] |= {name: call[name] for name in ("reasoning", "dropped_calls")}
        elif call["by"] == "agent" and not call["spent"] and led_to is None:
            row["unsaid"] += filter(None, [call["text"] or call["reasoning"]])
    row["messages"] = [{name: v for name, v in each.items() if v} for each in messages]
    return row | {"passed": row["reward"] >= SUCCESS}
