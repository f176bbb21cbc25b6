"""This module reads a file of tasks, in JSON, JSON Lines or YAML."""

import re
import shlex
from collections import Counter
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import Any, get_args

from pydantic import PydanticUserError

from tausweep.errors import UsageError
from tausweep.messages import Json, Side
from tausweep.tasks.syntax import TaskFileError, inspect, json_documents, yaml_documents
from tausweep.tasks.values import UNREAD, pick, typed, verbatim
from tausweep.text_file import read_text
from tausweep.world.domain import Domain
from tausweep.world.task import Action, Assertion, Component, Task
from tausweep.world.tool import Tool

MAX_MEGABYTES = 64
MIN_BYTES_PER_VALUE = 10
"""The limit applies past a file's first 100,000 values, as each takes some 100 bytes."""
_PYTHON_LIST = re.compile(r"^(\w+)(?::[^=\n]*)? *= *\[\s*(?:\w*Task\(|\{)", re.MULTILINE)
_SYNTAXES = {
    ".json": "json",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".yaml": "yaml",
    ".yml": "yaml",
}

_TEXT = {"type": "string"}
_TEXTS = {"type": ["array", "null"], "items": _TEXT}


def _shape(required: list[str], **properties: Json) -> Json:
    return {"type": "object", "properties": properties, "required": required}


_SIDE = {"type": "string", "enum": get_args(Side)}
_ACTION = _shape(["name"], name=_TEXT, arguments=UNREAD, by=_SIDE, compare=_TEXTS)
_ASSERTION = _shape(["name"], name=_TEXT, arguments=UNREAD, expected={"type": "boolean"})
_TASK = _shape(
    ["id", "instruction"],
    id=_TEXT,
    instruction=_TEXT,
    actions=_TEXTS | {"items": _ACTION},
    outputs=_TEXTS,
    setup=_TEXTS | {"items": _ACTION},
    assertions=_TEXTS | {"items": _ASSERTION},
    judged=_TEXTS,
    basis=_TEXTS | {"items": {"type": "string", "enum": get_args(Component)}},
    written_by_model={"type": ["string", "null"]},
    verbatim={"type": "boolean"},
)


def read_tasks(path: Path, domain: Domain) -> Sequence[Task]:
    """Read the tasks in a file of our own format or, in JSON, of the domain's benchmark's."""
    is_yaml = path.suffix.lower() != ".py" and syntax_of(path) == "yaml"
    text = read_text(path.expanduser(), "task file", MAX_MEGABYTES * 1_000_000)
    # Text pasted from a web page brings no-break spaces.
    text = text.replace("\xa0", " ")
    try:
        entries = _entries(_documents(path, text, is_yaml))
        if not entries:
            raise TaskFileError("", "it holds no tasks: add one, with an id and an instruction")
        if _lists_ids(entries[0]) or (len(entries) > 1 and all(map(_is_id, entries))):
            raise TaskFileError(
                "", "it lists ids and no tasks: pick them with --split or --task-ids"
            )
        _each(inspect, entries)
        theirs = None if is_yaml else _benchmarks_own(text, domain)
        tasks = theirs or _each(lambda entry: _task(entry, domain), entries)
        for task_id, times in Counter(task.id for task in tasks).items():
            if times > 1:
                raise TaskFileError(
                    f"task {task_id!r}, id", f"{times} tasks have this id: rename one"
                )
    except TaskFileError as error:
        raise UsageError(f"{error.within(str(path))}.") from None
    return tuple(tasks)


def parse_task(text: str, domain: Domain) -> Task:
    """Read one task's JSON as a file's would be read, or raise `TaskFileError`."""
    (entry,) = json_documents(text)
    inspect(entry)
    return _task(entry, domain)


def _documents(path: Path, text: str, is_yaml: bool) -> list[Any]:
    if text.lstrip().startswith("```"):
        raise TaskFileError("", "it is inside a Markdown code block: remove the lines of ```")
    if text.count(",") + text.count("- ") > 100_000 + len(text) // MIN_BYTES_PER_VALUE:
        problem = f"it has a value in every {MIN_BYTES_PER_VALUE} bytes or less, which tasks do not"
        raise TaskFileError(
            "", f"{problem}: give a list of tasks, each with an id and an instruction"
        )
    try:
        if path.suffix.lower() == ".py":
            raise TaskFileError(
                "", "it is Python, which is never run: write the tasks as JSON or YAML"
            )
        return yaml_documents(text) if is_yaml else json_documents(text)
    except TaskFileError:
        if not (listed := _PYTHON_LIST.search(text[:100_000])):
            raise
    convert = (
        "python -c 'import json, runpy, sys; json.dump(runpy.run_path(sys.argv[1])"
        f"""["{listed[1]}"], sys.stdout, default=vars)' {shlex.quote(str(path))} > converted.json"""
    )
    raise TaskFileError(
        "", f"it is Python, which is never run: where its imports work, run `{convert}`"
    )


def _is_id(value: Any) -> bool:
    return isinstance(value, str)


def _lists_ids(entry: Any) -> bool:
    """Whether it lists ids under each split's name, as upstream's file of splits does."""
    if not isinstance(entry, dict) or not entry or entry.keys() & _TASK["properties"].keys():
        return False
    return all(isinstance(ids, list) and all(map(_is_id, ids)) for ids in entry.values())


def syntax_of(path: Path) -> str:
    if path.suffix.lower() not in _SYNTAXES:
        raise UsageError(f"{path} is not named as a task file: end it in .json, .jsonl or .yaml.")
    return _SYNTAXES[path.suffix.lower()]


def _each(read: Callable[[Any], Any], entries: list[Any]) -> list[Any]:
    found = []
    for position, entry in enumerate(entries, 1):
        try:
            found.append(read(entry))
        except TaskFileError as error:
            raise error.within(_label(position, entry)) from None
    return found


def _entries(documents: list[Any]) -> list[Any]:
    """A document is a task, a list of them, or such a list under the one key `tasks`."""
    entries = []
    for document in documents:
        if isinstance(document, dict) and [key.strip().lower() for key in document] == ["tasks"]:
            if getattr(document, "repeated", None):
                raise TaskFileError("tasks", "this key is given twice: join the two lists")
            (document,) = document.values()
        entries += document if isinstance(document, list) else [document]
    return [entry for entry in entries if entry is not None]


def _label(position: int, entry: Any) -> str:
    for key, value in entry.items() if isinstance(entry, dict) else ():
        if key.strip().lower() == "id" and isinstance(value, str) and value.strip():
            return f"task {value.strip()[:300]!r}"
    return f"task number {position}"


def _benchmarks_own(text: str, domain: Domain) -> Sequence[Task] | None:
    if domain.read_tasks is None:
        return None
    try:
        tasks = domain.read_tasks(_entries(json_documents(text, keep_spelling=False)))
    except UsageError as error:
        raise TaskFileError("", str(error).removesuffix(".")) from None
    for task in tasks or ():
        for position, action in enumerate(task.actions):
            if action.name not in (names := domain.toolboxes[action.by]):
                where = f"task {task.id!r}, actions[{position}].name"
                nearest = pick("tool", action.name, names, where)
                raise TaskFileError(where, f"unknown tool {action.name!r}: write it as {nearest!r}")
    return tasks


def _task(entry: Any, domain: Domain) -> Task:
    fields = typed(entry, _TASK)
    if fields.get("verbatim"):
        fields = typed(verbatim(entry), _TASK)
    fields = {k: value for k, value in fields.items() if value is not None and k != "verbatim"}
    for name in ("id", "instruction", "basis"):
        if not fields.get(name, True):
            raise TaskFileError(name, "this is empty: give it a value")
    for position, output in enumerate(fields.get("outputs", ())):
        if not output or "," in output:
            problem = "commas are removed from what the agent says: remove them here too"
            raise TaskFileError(
                f"outputs[{position}]", problem if output else "this is empty: remove it"
            )
    for name in ("actions", "setup", "assertions"):
        calls = enumerate(fields.get(name, ()))
        fields[name] = [_call(call, name, domain, f"{name}[{at}]") for at, call in calls]
    fields.setdefault("basis", implied_basis(fields))
    fields |= {name: tuple(value) for name, value in fields.items() if isinstance(value, list)}
    task = Task(**fields)
    try:
        domain.new_world(task)
    except Exception as error:
        raise TaskFileError(
            "setup", f"it fails ({type(error).__name__}: {error}): correct it"
        ) from None
    return task


def implied_basis(fields: Json) -> list[str]:
    """Criteria that a task gives count, unless its `basis` says otherwise."""
    given = {"assertions": fields.get("assertions"), "judge": fields.get("judged")}
    return ["db", "outputs", *(component for component in given if given[component])]


def _call(fields: Json, role: str, domain: Domain, where: str) -> Action | Assertion:
    tools = domain.toolboxes[fields.get("by", "agent")]
    helpers = {} if role == "actions" else domain.helpers
    name = pick("tool", fields["name"], [*helpers, *tools], f"{where}.name")
    schema = _helper_schema(helpers[name]) if name in helpers else tools[name].parameters
    arguments = typed(fields.get("arguments") or {}, schema, f"{where}.arguments")
    if fields.get("compare") is not None:
        known = schema.get("properties", arguments)
        compared = (pick("argument", key, known, f"{where}.compare") for key in fields["compare"])
        fields["compare"] = tuple(compared)
    fields |= {"name": name, "arguments": arguments}
    return Assertion(**fields) if role == "assertions" else Action(**fields)


@cache
def _helper_schema(helper: Any) -> Json:
    try:
        return Tool(helper).parameters
    except (AttributeError, NameError, TypeError, PydanticUserError):
        return {"type": "object"}  # unlike a tool, a helper need not have a signature that tells
