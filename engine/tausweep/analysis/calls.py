"""Numbers about each reply, read without any of its text."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from numpy.typing import NDArray

from tausweep.analysis.columns import codes, numbers
from tausweep.analysis.estimates import Floats
from tausweep.analysis.groups import Group, each_part
from tausweep.analysis.status import failed_attempts
from tausweep.store.reader import Run
from tausweep.store.record import Measured

PARTIES = ("agent", "user", "judge")


@dataclass(frozen=True)
class Calls:
    """An entry per reply. `row` is its episode, as in `Group.grid`; `by` indexes `PARTIES`."""

    row: NDArray[np.int64]
    by: NDArray[np.int64]
    fields: dict[str, Floats]

    def __getitem__(self, name: str) -> Floats:
        return self.fields[name]

    def of(self, group: Group) -> NDArray[np.bool_]:
        return np.isin(self.row, group.indices)


def load_calls(group: Group, fields: Sequence[str], only_with: str | None = None) -> Calls:
    """The calls of the group's whole run, or those whose field `only_with` is above zero."""

    def of_part(at: int) -> dict[str, Floats]:
        lists = _read(group.run, group.run.parts[at], ["by", *fields])
        calls, rows = pc.list_flatten(lists), pc.list_parent_indices(lists)
        if only_with:
            kept = pc.cast(pc.struct_field(calls, only_with), pa.bool_())
            calls, rows = calls.filter(kept), rows.filter(kept)
        by, names = codes(pc.struct_field(calls, "by"))
        return {
            "row": numbers(rows) + group.rows.part_starts[at],
            "by": np.array([PARTIES.index(name) if name in PARTIES else 0 for name in names])[by],
            **{name: _numbers(pc.struct_field(calls, name)) for name in fields},
        }

    parts = each_part(group.run, of_part)
    joined = {
        name: np.concatenate([np.zeros(0), *(part.pop(name) for part in parts)])
        for name in ("row", "by", *fields)
    }
    return Calls(joined.pop("row").astype(np.int64), joined.pop("by").astype(np.int64), joined)


def owners(groups: Sequence[Group]) -> NDArray[np.int64]:
    """For each row of a run, which of its groups holds it."""
    found = np.zeros(int(groups[0].rows.part_starts[-1]), np.int64)
    for at, group in enumerate(groups):
        found[group.indices] = at
    return found


def model_of(measured: Measured, by: str) -> str:
    party = {"agent": measured.agent, "user": measured.user, "judge": measured.judge}.get(by)
    return (party and party.model) or by


def timeouts(groups: Sequence[Group]) -> dict[Group, dict[str, int]]:
    """Requests that ran out of time, by model. `groups` are those of one run."""
    calls = load_calls(groups[0], ["timeouts"], only_with="timeouts")
    found: dict[Group, Counter[str]] = {group: Counter() for group in groups}
    totals = np.bincount(owners(groups)[calls.row] * len(PARTIES) + calls.by, calls["timeouts"])
    for key in np.flatnonzero(totals).tolist():
        group, by = groups[key // len(PARTIES)], PARTIES[key % len(PARTIES)]
        found[group][model_of(group.setup.measured, by)] += int(totals[key])
    by_id = {group.setup.id: group for group in groups}
    for entry in failed_attempts(groups[0].run):
        if entry.get("type") == "TimedOut" and (failed := by_id.get(str(entry.get("setup")))):
            found[failed][model_of(failed.setup.measured, str(entry.get("by", "agent")))] += 1
    return {group: dict(counts) for group, counts in found.items()}


def _numbers(column: pa.ChunkedArray) -> Floats:
    if pa.types.is_timestamp(column.type):
        return numbers(pc.cast(column, pa.int64())) / 1e6
    return numbers(column)


def _read(run: Run, part: Path, fields: list[str]) -> pa.ChunkedArray:
    """A part's `calls`, with those fields alone."""
    leaves = [f"calls.list.element.{name}" for name in fields]
    try:
        with pq.ParquetFile(part, page_checksum_verification=True) as file:
            return file.read(leaves, use_threads=False)["calls"]
    except (pa.ArrowException, OSError, KeyError):
        return run.read_part(part, ["calls"])["calls"]  # which names the damage
