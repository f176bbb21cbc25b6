"""This module generates fresh tasks, and writes tasks to a file."""

import json
import os
import re
from collections.abc import Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any

import yaml

from tausweep.errors import UsageError
from tausweep.messages import Json
from tausweep.store.parts import saving
from tausweep.tasks.read import implied_basis
from tausweep.tasks.values import is_tidy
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


def refuse_existing(path: Path, remedy: str = "choose another --out") -> None:
    """Never overwrite a file, which may be a test set whose seed is lost."""
    if os.path.lexists(path):
        raise UsageError(f"Cannot write {path} (File exists): {remedy}.")


def write_new(path: Path, text: str) -> None:
    refuse_existing(path)
    with saving(path) as draft:
        draft.write_bytes(text.encode())


def dump_tasks(tasks: Sequence[Task], syntax: str) -> str:
    """Write the text of a file that `read_tasks` reads back. Defaults are left out."""
    entries = json.loads(to_json([task_entry(task) for task in tasks]))
    entries = [entry if is_tidy(entry) else entry | {"verbatim": True} for entry in entries]
    if syntax == "yaml":
        text = yaml.dump(entries, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=100)
    elif syntax == "jsonl":
        text = "".join(json.dumps(entry, ensure_ascii=False) + "\n" for entry in entries)
    else:
        text = json.dumps(entries, ensure_ascii=False, indent=2) + "\n"
    # Only an escaped no-break space is read as one.
    return text.replace("\xa0", "\\u00a0")


def task_entry(task: Task) -> Json:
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
        style = "|" if "\n" in value else style
        # The reader takes more for a number than YAML does, and only double quotes have escapes.
        if tag.endswith(":str") and re.search(r"[\xa0\x85\u2028\u2029]|^[-+.\deE]+$", value):
            style = '"'
        return super().represent_scalar(tag, value, style)
