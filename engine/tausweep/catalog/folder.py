"""This module makes a domain of a folder: `policy.md`, `tools.py`, `data/` and `tasks.yaml`."""

import dataclasses
from collections.abc import Mapping
from functools import cache, partial
from pathlib import Path
from types import ModuleType
from typing import Any

from tausweep.errors import UsageError
from tausweep.text import suggest
from tausweep.text_file import read_text
from tausweep.world.domain import Domain
from tausweep.world.tool import Tool

_FIELDS = "DOMAIN_FIELDS"
_TASK_FILES = ("tasks.yaml", "tasks.yml", "tasks.json", "tasks.jsonl")


def find_in(folder: Path, *names: str) -> Path | None:
    """Find the one entry that has any of these names, in any letter case."""
    try:
        found = sorted(each for each in folder.iterdir() if each.name.strip().lower() in names)
    except (OSError, ValueError):
        return None
    if len(found) > 1:
        raise UsageError(f"{folder} has both {found[0].name} and {found[1].name}: remove one.")
    return found[0] if found else None


def folder_domain(folder: Path, module: ModuleType, name: str) -> Domain:
    """`module` is the folder's `tools.py`, whose `DOMAIN_FIELDS` replace what the files give."""
    from tausweep.catalog.tables import read_tables

    fields = _declared(module)
    if "policy" not in fields:
        fields["policy"] = _policy(folder)
    if "tools" not in fields:
        fields["tools"] = _tools(module, fields.get("user_tools", ()))
    if "data" not in fields:
        if not (data := find_in(folder, "data")) or not data.is_dir():
            raise UsageError(f"{folder} has no folder data: make it, with a CSV file for a table.")
        fields["data"] = cache(partial(read_tables, data))
    # A folder with no tasks loads, so that some can be drafted for it.
    tasks = fields.get("tasks") or find_in(folder, *_TASK_FILES) or ()
    return Domain(**{"name": name, **fields, "tasks": _beside(folder, tasks)})


def _declared(module: ModuleType) -> dict[str, Any]:
    fields, where = getattr(module, _FIELDS, {}), f"{_FIELDS} in {module.__file__}"
    if not isinstance(fields, Mapping):
        raise UsageError(f"{where} is not a dict: write it as {{'rules': Rules(max_steps=60)}}.")
    known = [field.name for field in dataclasses.fields(Domain)]
    for name in fields:
        if name not in known:
            raise UsageError(f"{where} has the unknown key {name!r}: {suggest(str(name), known)}.")
    return dict(fields)


def _policy(folder: Path) -> str:
    if not (file := find_in(folder, "policy.md")):
        raise UsageError(f"{folder} has no policy.md: write the agent's rules in that file.")
    if not (policy := read_text(file, "policy").strip()):
        raise UsageError(f"The policy {file} is empty: write the agent's rules in it.")
    return policy


def _tools(module: ModuleType, customers: Any) -> list[Tool]:
    found = {id(each): each for each in vars(module).values() if isinstance(each, Tool)}
    if not (tools := [each for each in found.values() if each not in customers]):
        raise UsageError(f"{module.__file__} has no tools: put @tool on each function to offer.")
    return tools


def _beside(folder: Path, tasks: Any) -> Any:
    if isinstance(tasks, Mapping):
        return {name: _beside(folder, split) for name, split in tasks.items()}
    return folder / tasks if isinstance(tasks, str | Path) else tasks
