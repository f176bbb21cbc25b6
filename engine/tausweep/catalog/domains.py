"""This module finds a domain by its registered name or by its path."""

import os
import re
from collections.abc import Sequence
from functools import cache
from importlib.metadata import entry_points
from pathlib import Path
from types import ModuleType
from typing import Any

from tausweep.catalog.folder import find_in, folder_domain
from tausweep.catalog.user_code import import_file, own_frames, user_errors
from tausweep.errors import UsageError
from tausweep.text import choose
from tausweep.world.domain import Domain, TaskFile
from tausweep.world.task import Task

GROUP = "tausweep.domains"


def domain_names() -> list[str]:
    return sorted(entry_points(group=GROUP).names)


def domain_path(name: str) -> Path | None:
    """Find the file that defines the domain, if `name` is a path and not a registered name."""
    if name in domain_names():
        return None
    path = Path(name).expanduser()
    for file in (path, path / "domain.py", path / "__init__.py"):
        if file.suffix.lower() == ".py" and file.is_file():
            return file.resolve()
    if tools := find_in(path, "tools.py"):
        return tools.parent.resolve() / tools.name
    if path.suffix == ".py" or len(path.parts) > 1 or name[:1] == "." or find_in(path, "policy.md"):
        raise UsageError(
            f"There is no domain at {name}: give a Python file, or a folder with a tools.py or a "
            "domain.py, such as `tausweep new` writes."
        )
    return None


def load_domain(name: str | os.PathLike[str]) -> Domain:
    """A domain, by its name or by the path of its folder or file. Each loads once per process.

    A published domain downloads its data on first use.
    """
    file = domain_path(os.fspath(name))
    return _from_file(file) if file else _registered(_known_name(str(name)))


def _known_name(given: str) -> str:
    names, folded = domain_names(), given.strip().lower()
    if folded not in map(str.lower, names):
        # Upstream's names lack the edition, and may add a variant, as in NAME_knowledge.
        subject = re.split("[-_]", folded)[0]
        if alike := [name for name in names if name.endswith(f"-{subject}")]:
            raise UsageError(f"Unknown domain {given!r}: the nearest is {alike[0]!r}.")
    return choose("domain", given, names)


@cache
def _registered(name: str) -> Domain:
    with user_errors(f"The domain {name}"):
        found = entry_points(group=GROUP)[name].load()
        # A folder registers its tools.py, and its installed copy may be under another name.
        if isinstance(found, ModuleType) and found.__file__:
            found = folder_domain(Path(found.__file__).parent, found, name)
        return _build(found, name)


@cache
def _from_file(file: Path) -> Domain:
    with user_errors(f"The domain at {file}"):
        try:
            return _build(_defined_by(file), str(file))
        except UsageError as error:
            frames = [f for f in own_frames(error) if Path(f.filename).is_relative_to(file.parent)]
            if frames := [f for f in frames if "site-packages" not in f.filename]:
                error.args = (f"{frames[-1].filename}, line {frames[-1].lineno}: {error}",)
            raise


def _defined_by(file: Path) -> Any:
    module = import_file(file)
    if hasattr(module, "domain"):
        return module.domain
    tools = find_in(file.parent, "tools.py")
    if tools and file.name in (tools.name, "__init__.py"):
        return folder_domain(file.parent, import_file(tools), file.parent.name)
    return None


def _build(found: Any, where: str) -> Domain:
    domain = found() if callable(found) else found
    if not isinstance(domain, Domain):
        raise UsageError(
            f"{where} defines no domain: name a tausweep.Domain, or a function that returns one, "
            "`domain`."
        )
    return domain


def _read_task_file(domain: Domain, file: TaskFile) -> Sequence[Task]:
    """A relative path is tried beside the source file first, so a domain runs from anywhere."""
    from tausweep.tasks.read import read_tasks

    beside = Path(file.named_in).parent / file.path
    return read_tasks(beside if beside.is_file() else Path(file.path), domain)


Domain._read_file = _read_task_file
