"""This module opens a run, in its folder or its mirror. The run may still be growing."""

import json
import os
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import TypeVar

import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import BaseModel, ValidationError

from tausweep.errors import UsageError
from tausweep.messages import Json
from tausweep.store.record import FORMAT, Prompts, Record, Setup, TaskSet
from tausweep.store.schema import EPISODES

Stored = TypeVar("Stored", bound=BaseModel)
_CALL_KEYS = ["episode_id", "setup", "domain", "task_id", "trial", "agent"]
_FIRST_COLUMNS = frozenset(EPISODES.names[: EPISODES.get_field_index("calls") + 1])
"""Every release wrote these, so a part that lacks one is damaged."""


class Run:
    """A run as it stood when it was opened. `episodes` and `calls` are Arrow tables."""

    def __init__(self, path: Path, url: str | None = None) -> None:
        self.path = path
        """The run's folder. For a mirror, that is a copy in the cache."""
        self.location = url or str(path)
        """The folder or URL by which the user knows it."""
        self.parts = sorted((path / "episodes").glob("*.parquet"))
        # Read second: a live run records a new setup before it stores any of its episodes.
        self.record = self._read_record()
        self._suites: dict[str, TaskSet] = {}

    def __repr__(self) -> str:
        return f"Run({self.location!r})"

    @cached_property
    def episodes(self) -> pa.Table:
        """One row per scored episode."""
        return self.read()

    @cached_property
    def calls(self) -> pa.Table:
        """One row per reply received, with its episode's identifying columns."""
        import pyarrow.compute as pc

        table = self.read([*_CALL_KEYS, "calls"])
        owners = table.select(_CALL_KEYS).take(pc.list_parent_indices(table["calls"]))
        calls = pa.table({"call": pc.list_flatten(table["calls"])}).flatten()
        names = [name.removeprefix("call.") for name in calls.column_names]
        return pa.table([*owners.columns, *calls.columns], [*_CALL_KEYS, *names])

    @property
    def complete(self) -> bool:
        """Whether every planned episode is scored."""
        planned = sum(setup.planned for setup in self.record.setups)
        return bool(self.read(["episode_id"]).num_rows >= planned)

    def read(self, columns: list[str] | None = None) -> pa.Table:
        tables = [self.read_part(part, columns) for part in self.parts]
        empty = EPISODES.empty_table()
        return pa.concat_tables(tables) if tables else empty.select(columns or empty.column_names)

    def read_part(
        self, part: Path, columns: Sequence[str] | None = None, of_calls: Sequence[str] = ()
    ) -> pa.Table:
        """A part in today's schema. `of_calls` spares reading the other fields of `calls`."""
        fields = [EPISODES.field(name) for name in columns or EPISODES.names]
        paths = [field.name for field in fields]
        if of_calls:
            at, call = paths.index("calls"), fields[paths.index("calls")].type.value_type
            kept = [field for field in call if field.name in of_calls]
            fields[at] = pa.field("calls", pa.list_(pa.struct(kept)))
            # Every release has `by`, which gives the lists their lengths.
            paths[at : at + 1] = [f"calls.list.element.{name}" for name in {"by", *of_calls}]
        try:
            with pq.ParquetFile(part, page_checksum_verification=True) as file:
                needed = _FIRST_COLUMNS.intersection(field.name for field in fields)
                if missing := needed - set(file.schema_arrow.names):
                    raise self._damaged(part, f"it has no column {min(missing)!r}")
                return conformed(file.read(paths, use_threads=False), pa.schema(fields))
        except (pa.ArrowException, OSError) as error:
            raise self._damaged(part, str(error).splitlines()[0]) from None

    def suite(self, setup: Setup) -> TaskSet:
        if setup.tasks_file not in self._suites:
            self._suites[setup.tasks_file] = self._stored(setup.tasks_file, TaskSet)
        return self._suites[setup.tasks_file]

    def prompts(self, setup: Setup) -> Prompts:
        return self._stored(setup.prompts_file, Prompts)

    def errors(self) -> list[Json]:
        """The attempts that were not scored, oldest first. A later one may have succeeded."""
        file = self.path / "errors.jsonl"
        found = []
        for line in file.read_bytes().splitlines() if file.exists() else ():
            try:
                found.append(json.loads(line))
            except ValueError:
                continue  # cut short by a crash
        return found

    def _stored(self, name: str, model: type[Stored]) -> Stored:
        file = self.path / "tasks" / Path(name).name
        return self._validate(file, model, self._read_json(file))

    def _read_record(self) -> Record:
        file = self.path / "run.json"
        if not file.is_file():
            cause = "has no run.json" if self.path.is_dir() else "is not a folder"
            raise UsageError(
                f"{self.location} {cause}, so it is not a run: give the folder that `run` wrote."
            )
        stored = self._read_json(file)
        version = stored.get("format") if isinstance(stored, dict) else None
        if not isinstance(version, int) or version < 1:
            raise self._damaged(file, "it names no format")
        if version > FORMAT:
            raise UsageError(
                f"{self.location} is in format {version}, newer than the format {FORMAT} that "
                "this tausweep reads: upgrade tausweep."
            )
        return self._validate(file, Record, stored)

    def _read_json(self, file: Path) -> object:
        try:
            return json.loads(file.read_bytes())
        except (OSError, ValueError, RecursionError) as error:
            raise self._damaged(file, getattr(error, "strerror", None) or str(error)) from None

    def _validate(self, file: Path, model: type[Stored], stored: object) -> Stored:
        try:
            return model.model_validate(stored)
        except ValidationError as error:
            first = error.errors()[0]
            place = ".".join(map(str, first["loc"]))
            raise self._damaged(file, f"{place}: {first['msg']}") from None

    def _damaged(self, file: Path, cause: str) -> UsageError:
        remedy = "restore it from a copy"
        if file.suffix == ".parquet":
            remedy += (
                ", or remove it and, if `tausweep run` made it, let `tausweep resume` replace it"
            )
        shown = str(file)
        if is_url(self.location):
            shown = f"{file.relative_to(self.path).as_posix()} in {self.location}"
            file.unlink(missing_ok=True)  # so that a restored one is fetched
        return UsageError(f"{shown} is damaged ({cause}): {remedy}.")


def conformed(table: pa.Table, schema: pa.Schema) -> pa.Table:
    """The table in this schema, with nulls for the columns and nested fields that it lacks."""
    columns = []
    for field in schema:
        if field.name not in table.schema.names:
            columns.append(pa.nulls(table.num_rows, field.type))
        else:
            column = table[field.name]
            columns.append(column if column.type == field.type else column.cast(field.type))
    return pa.Table.from_arrays(columns, schema=schema)


def load_run(path: str | os.PathLike[str]) -> Run:
    """Open a run's folder, or the URL of its mirror."""
    if not is_url(os.fspath(path)):
        return Run(Path(path))
    from tausweep.store.mirror.download import MirroredRun

    mirrored = MirroredRun(os.fspath(path))
    return Run(mirrored.cached(), mirrored.url)


def is_url(location: str) -> bool:
    return "://" in location
