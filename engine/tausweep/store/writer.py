"""The one writer of a run folder."""

import errno
import json
import threading
import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Any

import pyarrow as pa
from filelock import FileLock, Timeout
from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from tausweep.errors import UsageError
from tausweep.messages import Json
from tausweep.store.journal import Journal
from tausweep.store.parts import Row, atomic_write, to_batch, write_table
from tausweep.store.record import Record, Setup
from tausweep.text import well_formed

PART_ROWS = 500
_BATCH_ROWS = 50
"""Turning rows into Arrow holds the interpreter; this many take a few milliseconds."""
_MOST_PENDING_PARTS = 4


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


def error_entry(episode_id: str, setup: Setup, task_id: str, trial: int, **cause: Any) -> Json:
    """Make a line of `errors.jsonl`. `cause` has at least its `kind` and the `error`."""
    return {
        "time": now(),
        "episode_id": episode_id,
        "setup": setup.id,
        "domain": setup.measured.domain,
        "agent": setup.measured.label,
        "task_id": task_id,
        "trial": trial,
        **cause,
    }


def cannot_write(path: Path, error: OSError) -> str:
    denied = error.errno in (errno.EACCES, errno.EPERM, errno.EROFS)
    remedy = "make it writable" if denied else "make room there"
    return f"{path} cannot be written ({error.strerror}): {remedy}"


def check_is_free(path: Path) -> None:
    """Refuse a folder that a new run would write over."""
    if (path / "run.json").exists():
        raise UsageError(
            f"{path} already holds a run: go on with `tausweep resume {path}`, or choose another "
            f"--out, such as {free_path(path)}."
        )
    # What a run leaves if it is killed before it has a record is no reason to refuse.
    ours = {"episodes", "journal", "tasks", "log.jsonl"}
    found = [p for p in path.iterdir() if p.name[0] != "."] if path.is_dir() else []
    if path.is_file() or any(p.name not in ours for p in found) or any(path.glob("episodes/*")):
        raise UsageError(
            f"{path} is not an empty folder: choose another --out, such as {free_path(path)}."
        )


def free_path(wanted: Path) -> Path:
    path, number = wanted, 1
    while path.exists():
        number += 1
        path = wanted.absolute().with_name(f"{wanted.absolute().name}-{number}")
    return path


class RunWriter:
    """The writer holds the folder's lock. It encodes Parquet and syncs on a thread of its own."""

    def __init__(self, path: Path, redact: Callable[[str], str] = str) -> None:
        self.path, self.redact = path, redact
        self.on_written: Callable[[str], None] = lambda name: None
        """This is told, on any thread, each file that has appeared, by its path in the folder."""
        self.on_closed: Callable[[], None] = lambda: None
        """This is called when everything is written, and the lock is still held."""
        try:
            for name in ("episodes", "journal", "tasks"):
                (path / name).mkdir(parents=True, exist_ok=True)
            self._lock = FileLock(path / ".lock", thread_local=False)
            self._lock.acquire(blocking=False)
            self.journal = Journal(path / "journal")
        except Timeout:
            raise UsageError(
                f"Another process is writing {path}: wait for it to end, or stop it first."
            ) from None
        except OSError as error:
            raise self.unwritable(error) from None
        self._disk = ThreadPoolExecutor(1, "tausweep-disk")
        self._rows: list[Row] = []
        self._batches: list[pa.RecordBatch] = []
        self._buffered = self._given = self._written = 0
        self._warm = False
        self._labels: Json = {}
        self._pending: list[Future[None]] = []
        self._opened = self._flushed = self._synced = time.monotonic()
        self._stamp, self._parts = f"{time.time_ns() // 1_000_000:x}", 0

    @cached_property
    def log(self) -> Any:
        """The log is made on first use, so that the first request does not wait for structlog."""
        import structlog

        return structlog.wrap_logger(
            _Lines(self, "log.jsonl"),
            processors=[
                structlog.processors.add_log_level,
                structlog.processors.TimeStamper(fmt="iso"),
                structlog.processors.JSONRenderer(),
            ],
            wrapper_class=structlog.make_filtering_bound_logger("info"),
        )

    def unwritable(self, error: OSError) -> UsageError:
        return UsageError(f"{cannot_write(self.path, error)}, or choose another folder.")

    @property
    def failure(self) -> OSError | None:
        return self.journal.failure

    @property
    def behind(self) -> bool:
        """Parts are being made faster than the disk takes them."""
        return len(self._pending) > _MOST_PENDING_PARTS

    @property
    def unstored(self) -> int:
        """After `drain`, the rows that a full disk kept out of Parquet."""
        return self._given - self._written

    def label(self, record: Record) -> None:
        """Give the rows that are stored from here on this run's id and tags."""
        self._labels = {"run_id": record.run_id, "tags": list(record.tags.items())}

    def write_record(self, record: Record, files: Mapping[str, BaseModel] | None = None) -> None:
        """The files that a record names go first, so that a reader never misses one."""
        self.label(record)
        for name, model in (*(files or {}).items(), ("run.json", record)):
            if name == "run.json" or not (self.path / name).exists():
                indent = 2 if model is record else None
                text = json.dumps(model.model_dump(), indent=indent, default=to_jsonable_python)
                with atomic_write(self.path, name) as draft:
                    draft.write_text(f"{text}\n", encoding="utf-8")
                self.on_written(name)

    def update_record(self, record: Record) -> None:
        """Rewrite `run.json` on the disk's thread. If that fails, the old one still serves."""
        self._submit(self.write_record, record.model_copy(deep=True))

    def record_error(self, entry: Json) -> None:
        self.append_line("errors.jsonl", json.dumps(well_formed(entry)))

    def append_line(self, name: str, line: str) -> None:
        try:
            with (self.path / name).open("a", encoding="utf-8") as file:
                file.write(f"{self.redact(line)}\n")
        except OSError as error:
            self.journal.fail(error)

    def store(self, row: Row) -> None:
        self._rows.append(row)
        if len(self._rows) >= _BATCH_ROWS:
            rows, self._rows = self._rows, []
            self.store_batch(to_batch(rows))

    def store_batch(self, batch: pa.RecordBatch) -> None:
        self._batches.append(batch)
        self._buffered += batch.num_rows
        if self._buffered + _BATCH_ROWS > PART_ROWS:
            self.flush()

    def tick(self) -> None:
        """Call often. Early parts come quickly; later ones are larger, so that they stay few."""
        clock = time.monotonic()
        if not self._warm:
            # Arrow's first conversion imports pandas, if it is there, which would stall the loop.
            self._warm = True
            self._submit(to_batch, [])
        for done in [future for future in self._pending if future.done()]:
            self._pending.remove(done)
            done.result()
        if clock - self._flushed > min(60.0, max(2.0, (clock - self._opened) / 10)):
            self.flush()
        elif clock - self._synced > 1 and not self._pending:
            self._synced = clock
            self._submit(self.journal.sync)

    def flush(self) -> None:
        self._flushed = time.monotonic()
        batches = self._batches + ([to_batch(self._rows)] if self._rows else [])
        self._rows, self._batches, self._buffered = [], [], 0
        if not batches:
            return
        try:
            self.journal.rotate()
        except OSError as error:
            self.journal.fail(error)
        self._parts += 1
        name = f"episodes/{self._stamp}-{self._parts:06d}.parquet"
        table = pa.Table.from_batches(batches)
        self._given += table.num_rows
        self._submit(self._write_part, name, table)

    def drain(self) -> None:
        """Store what is buffered, and wait until it is on disk."""
        self.flush()
        while self._pending:
            self._pending.pop(0).result()

    def close(self) -> None:
        try:
            self.drain()
        finally:
            self._disk.shutdown()
            self.journal.close()
            self.on_closed()
            self._lock.release()

    def _write_part(self, name: str, table: pa.Table) -> None:
        for column, value in self._labels.items():
            at = table.schema.get_field_index(column)
            field = table.schema.field(at)
            table = table.set_column(at, field, pa.array([value] * table.num_rows, field.type))
        write_table(self.path, name, table)
        self._written += table.num_rows
        self.on_written(name)
        self.journal.release(table["episode_id"].to_pylist())

    def _submit(self, work: Callable[..., None], *arguments: Any) -> None:
        def guarded() -> None:
            try:
                work(*arguments)
            except OSError as error:
                # Nothing is lost: the journal still holds these episodes' replies.
                self.journal.fail(error)

        if threading.main_thread().is_alive():
            self._pending.append(self._disk.submit(guarded))
        else:
            guarded()  # Python is exiting, and its thread pools take no more work.


class _Lines:
    """The end of structlog's chain."""

    def __init__(self, writer: RunWriter, name: str) -> None:
        self._writer, self._name = writer, name

    def info(self, line: str) -> None:
        self._writer.append_line(self._name, line)

    warning = error = info
