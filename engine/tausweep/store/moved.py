"""This module finds a run's own files again after its project has been moved or renamed."""

import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from tausweep.messages import Json
from tausweep.store.reader import Run

_PATHS = (
    "domains", "name", "tasks", "policies", "policy", "personas", "strategy", "examples", "ca_file",
    "sweep_file",
)  # fmt: skip


def relocated(stored: Json, run: Run, given: Iterable[Any] = ()) -> Json:
    """Stored settings, with each path that is gone replaced by the one that ends most like it.

    It is looked for beside the paths in `given`, above the run, and in the current folder. The
    setup's hashes then tell whether it is the same.
    """
    named = (each for value in given for each in (value if isinstance(value, list) else [value]))
    beside = [Path(each).absolute().parent for each in named if isinstance(each, str)]
    folders = [*beside, *run.path.resolve().parents, Path.cwd()]
    # Code is about to be run from it, so a stranger's file in a shared folder will not do.
    owners = {run.path.stat().st_uid, getattr(os, "getuid", int)()}

    def moved(value: Any, key: str) -> Any:
        if isinstance(value, dict):
            return {name: moved(item, name) for name, item in value.items()}
        if isinstance(value, list):
            return [moved(item, key) for item in value]
        if key not in _PATHS or not isinstance(value, str):
            return value
        path = value.rpartition(":")[0] if key == "strategy" else value
        if not Path(path).is_absolute() or os.access(path, os.F_OK):
            return value
        found = filter(os.path.exists, _candidates(Path(path), folders, key == "name"))
        new = next((each for each in found if each.stat().st_uid in owners), None)
        return str(new.resolve()) + value.removeprefix(path) if new else value

    return {name: moved(value, name) for name, value in stored.items()}


def _candidates(old: Path, folders: Sequence[Path], is_domain: bool) -> Iterator[Path]:
    for start in range(1, len(old.parts)):
        yield from (folder.joinpath(*old.parts[start:]) for folder in folders)
    if is_domain and not old.suffix:  # the folder that was renamed is the domain's own
        yield from (folder / "domain.py" for folder in folders)
