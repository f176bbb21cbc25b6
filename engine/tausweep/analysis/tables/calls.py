"""Numbers about each reply, read without any of its text."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from tausweep.analysis.pass_k import Floats
from tausweep.analysis.status import failed_attempts
from tausweep.analysis.tables.columns import STORED_ROLES, each_part, numbers, roles_of
from tausweep.analysis.tables.groups import Group, commonest
from tausweep.messages import RETRIEVAL
from tausweep.store.record import SetupConfig

_MEASURES = ("started", "queue_wait", "retry_wait", "latency", "first_token", "cost")
"""The other fields are counts, which single precision holds exactly but must not add up."""


@dataclass(frozen=True)
class CallArrays:
    """For each reply, `row` is its episode, as in `Group.grid`, and `by` indexes `STORED_ROLES`."""

    row: NDArray[np.int32]
    by: NDArray[np.int8]
    fields: dict[str, Floats]

    def __getitem__(self, name: str) -> Floats:
        return self.fields[name]

    def of(self, group: Group) -> NDArray[np.bool_]:
        return np.isin(self.row, group.indices)


def load_calls(group: Group, fields: Sequence[str]) -> CallArrays:
    """Load the calls of the group's whole run."""
    run = group.run
    starts = dict(zip(run.parts, group.rows.part_starts, strict=False))

    def of_part(part: Path) -> dict[str, NDArray[Any]]:
        lists = run.read_part(part, ["calls"], of_calls=["by", *fields])["calls"]
        calls = pc.list_flatten(lists)
        return {
            "row": numbers(pc.list_parent_indices(lists)) + starts[part],
            "by": roles_of(calls),
            **{name: _numbers(pc.struct_field(calls, name)) for name in fields},
        }

    types: dict[str, type[np.number[Any]]] = {"row": np.int32, "by": np.int8}
    types |= {name: np.float64 if name in _MEASURES else np.float32 for name in fields}
    # A run has millions of calls. Growing in place never holds them twice, as joining would.
    grown = {name: bytearray() for name in types}
    for part in each_part(run.parts, of_part):
        for name, values in part.items():
            grown[name] += values.astype(types[name]).tobytes()
    joined: dict[str, NDArray[Any]] = {n: np.frombuffer(grown[n], types[n]) for n in types}
    return CallArrays(joined.pop("row"), joined.pop("by"), joined)


def owners(groups: Sequence[Group]) -> NDArray[np.int64]:
    """For each row of a run, say which of its groups holds it."""
    found = np.zeros(groups[0].rows.part_starts[-1], np.int64)
    for at, group in enumerate(groups):
        found[group.indices] = at
    return found


def model_of(measured: SetupConfig, by: str) -> str:
    if by == "retrieval" and (used := measured.retrieval):
        return " + ".join(used[role]["model"] for role in RETRIEVAL if role in used) or by
    role = measured.roles.get(by)
    return (role and role.model) or by


def timeouts(groups: Sequence[Group]) -> dict[Group, dict[str, int]]:
    """Count the requests that timed out, by model. `groups` are those of one run."""
    found: dict[Group, Counter[str]] = {group: Counter() for group in groups}
    for group, counts in found.items():
        for by, number in zip(
            STORED_ROLES, group.rows.timeouts[group.indices].sum(axis=0), strict=True
        ):
            counts[model_of(group.setup.measured, by)] += int(number)
    by_id = {group.setup.id: group for group in groups}
    for entry in failed_attempts(groups[0].run):
        if entry.get("type") == "TimedOut" and (failed := by_id.get(str(entry.get("setup")))):
            found[failed][model_of(failed.setup.measured, str(entry.get("by", "agent")))] += 1
    return {group: commonest(counts) for group, counts in found.items()}


def _numbers(column: pa.ChunkedArray) -> Floats:
    if pa.types.is_timestamp(column.type):
        return numbers(pc.cast(column, pa.int64())) / 1e6
    return numbers(column)
