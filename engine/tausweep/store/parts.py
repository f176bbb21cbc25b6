"""Rows to Parquet, and files that appear whole or not at all."""

import os
import shutil
from collections import namedtuple
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from tausweep.errors import UsageError
from tausweep.store.schema import CALL, EPISODES, MESSAGE
from tausweep.text import well_formed

_ROW = pa.struct(EPISODES)


def _named_tuple(fields: pa.StructType) -> Any:
    """Arrow converts tuples fastest. A field that is not given is null."""
    return namedtuple("Fields", fields.names, defaults=[None] * fields.num_fields)


class Row(_named_tuple(_ROW)):  # type: ignore[misc]
    __slots__ = ()


class MessageRow(_named_tuple(MESSAGE)):  # type: ignore[misc]
    __slots__ = ()


class CallRow(_named_tuple(CALL)):  # type: ignore[misc]
    __slots__ = ()


def to_batch(rows: Sequence[Row]) -> pa.RecordBatch:
    try:
        array = pa.array(rows, _ROW)
    except UnicodeEncodeError:
        array = pa.array(well_formed(list(rows)), _ROW)
    return pa.RecordBatch.from_struct_array(array)


@contextmanager
def atomic_write(run: Path, name: str) -> Iterator[Path]:
    """Write to the path given, and it becomes `run/name` in one step, safe from a power cut."""
    target = run / name
    # Outside `episodes/`, where readers take every file for a whole one.
    draft = run / f".{target.name}.draft"
    try:
        yield draft
        with draft.open("rb+") as written:
            os.fsync(written.fileno())
        target.parent.mkdir(exist_ok=True)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
    if os.name == "posix":
        folder = os.open(target.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


@contextmanager
def saving(path: Path) -> Iterator[Path]:
    """`atomic_write`, for a file that the user named. A pipe or a device is written in place."""
    try:
        if path.exists() and not path.is_file():
            yield path
            return
        target = path.resolve()
        target.parent.mkdir(parents=True, exist_ok=True)
        with atomic_write(target.parent, target.name) as draft:
            yield draft
            if target.exists():
                shutil.copymode(target, draft)
    except OSError as error:
        raise UsageError(f"Cannot write {path} ({error.strerror}): choose another file.") from None


def write_table(run: Path, name: str, table: pa.Table) -> None:
    with atomic_write(run, name) as draft:
        pq.write_table(
            table,
            draft,
            compression="zstd",
            compression_level=1,
            use_dictionary=False,
            write_statistics=[
                c for c in ("episode_id", "setup", "task_id") if c in table.schema.names
            ],
            write_page_checksum=True,
        )
