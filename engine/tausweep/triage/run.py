"""This module works out why each failed episode of a run failed, from the store alone."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import pyarrow as pa
from filelock import FileLock

from tausweep.analysis.tables.groups import Group
from tausweep.errors import UsageError
from tausweep.messages import Json
from tausweep.replay.stored import episodes
from tausweep.report.recall import Recall
from tausweep.store.parts import write_table
from tausweep.store.reader import Run
from tausweep.store.record import StoredTask
from tausweep.store.schema import EPISODES
from tausweep.text import well_formed
from tausweep.triage.case import Case
from tausweep.triage.classify import classify

KEYS = ("episode_id", "setup", "task_id", "trial")
CLASSES = pa.schema(
    [
        *map(EPISODES.field, KEYS),
        ("class", pa.string()),
        ("first_wrong_step", pa.int64()),
        ("detail", pa.string()),
        ("cosmetic", pa.bool_()),
        ("customer_suspected", pa.bool_()),
    ]
)
RECALLED = pa.schema(
    [
        *map(EPISODES.field, KEYS[1:]),
        ("flag", pa.string()),
        ("message", pa.int64()),
        ("id", pa.string()),
    ]
)
CASE_COLUMNS = ("stop", "flags", "messages", "checks", "diff")


def failures(groups: Sequence[Group], columns: Sequence[str]) -> Iterator[tuple[Json, StoredTask]]:
    """Yield each failed episode of one run's groups, with its task."""
    tasks = {(group.setup.id, task.id): task for group in groups for task in group.tasks}
    for row in episodes(groups[0].run, [*KEYS, "reward", *columns], only_failed=True):
        yield row, tasks[row["setup"], row["task_id"]]


def case_of(row: Json, task: StoredTask) -> Case:
    return Case(task, row["stop"], *(row[name] or [] for name in CASE_COLUMNS[1:]))


def triage(groups: Sequence[Group]) -> pa.Table:
    """Classify one run's failures, and store the result as its `triage/classes.parquet`."""
    rows = []
    for row, task in failures(groups, CASE_COLUMNS):
        verdict = classify(case_of(row, task))
        detail = well_formed(verdict.detail)
        rows.append((*(row[key] for key in KEYS), *verdict._replace(detail=detail)))
    table = table_of(rows, CLASSES).sort_by([(key, "ascending") for key in KEYS[1:]])
    annotate(groups[0].run, "classes.parquet", table)
    return table


def store_recalls(run: Run, found: Iterable[Sequence[Recall]]) -> list[Json]:
    """Store the flags as `triage/recalled.parquet`, and return its rows."""
    table = table_of([tuple(each) for own in found for each in own], RECALLED)
    annotate(run, "recalled.parquet", table)
    rows: list[Json] = table.to_pylist()
    return rows


def table_of(rows: Sequence[object], schema: pa.Schema) -> pa.Table:
    return pa.Table.from_struct_array(pa.array(rows, pa.struct(schema)))


def annotate(run: Run, name: str, table: pa.Table) -> None:
    """Write a file under `triage/`. It has a lock of its own, so the run may still be going."""
    folder = run.path / "triage"
    try:
        folder.mkdir(exist_ok=True)
        with FileLock(folder / ".lock"):
            write_table(folder, name, table)
    except OSError as error:
        raise unwritable(folder, error) from None


def unwritable(folder: Path, error: OSError) -> UsageError:
    return UsageError(
        f"{folder} cannot be written ({error.strerror}): make room there, or triage a copy of "
        "the run."
    )
