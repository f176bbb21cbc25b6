"""Making fresh tasks, and writing tasks to a file."""

import json
from collections.abc import Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any

import yaml

from tausweep.catalog.task_files import implied_basis
from tausweep.errors import UsageError
from tausweep.messages import Json
from tausweep.world.database import to_json
from tausweep.world.domain import Domain
from tausweep.world.task import Action, Assertion, Task


def generate_tasks(domain: Domain, count: int, seed: int, writes: int | None) -> Sequence[Task]:
    if domain.generate is None:
        raise UsageError(
            f"{domain.name} cannot generate tasks: use hotel, or give the Domain a `generate`."
        )
    if count < 1:
        raise UsageError(f"--generate {count} would make no tasks: give 1 or more.")
    return domain.generate(count, seed, writes)


def write_new(path: Path, text: str) -> None:
    """Never over another file, which may be a test set whose seed is lost."""
    content = text.encode()
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("xb") as file:
            file.write(content)
    except OSError as error:
        raise UsageError(f"Cannot write {path} ({error.strerror}): choose another --out.") from None


def dump_tasks(tasks: Sequence[Task], syntax: str) -> str:
    """The text of a file that `read_tasks` reads back. Defaults are left out."""
    entries = json.loads(to_json([_entry(task) for task in tasks]))
    if syntax == "yaml":
        return yaml.dump(entries, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=100)
    if syntax == "jsonl":
        return "".join(json.dumps(entry, ensure_ascii=False) + "\n" for entry in entries)
    return json.dumps(entries, ensure_ascii=False, indent=2) + "\n"


def _entry(task: Task) -> Json:
    entry: Json = {f.name: getattr(task, f.name) for f in fields(task) if f.name != "source"}
    for name in ("actions", "setup", "assertions"):
        entry[name] = [_call_entry(call) for call in entry[name]]
    if list(task.basis) == implied_basis(entry):
        del entry["basis"]
    return {name: value for name, value in entry.items() if value}


def _call_entry(call: Action | Assertion) -> Json:
    defaults = {"by": "agent", "compare": None, "expected": True}
    unusual = {k: getattr(call, k) for k, v in defaults.items() if getattr(call, k, v) != v}
    return {"name": call.name, "arguments": dict(call.arguments), **unusual}


class _Dumper(yaml.SafeDumper):
    def represent_scalar(self, tag: str, value: Any, style: str | None = None) -> yaml.ScalarNode:
        return super().represent_scalar(tag, value, "|" if "\n" in value else style)
