"""Tasks in τ-bench's JSON shape: `{user_id, instruction, actions: [{name, kwargs}], outputs}`."""

from typing import Any

from tausweep import Action, Task, UsageError


def read_tasks(parsed: Any) -> list[Task] | None:
    """The tasks, each with its position for an id, or None if this is some other format."""
    if not isinstance(parsed, list):
        return None
    objects = [entry for entry in parsed if isinstance(entry, dict)]
    if any("id" in entry for entry in objects) or not any(map(_looks_published, objects)):
        return None
    return [read_task(str(position), entry) for position, entry in enumerate(parsed)]


def read_task(task_id: str, entry: Any) -> Task:
    if fault := _fault(entry):
        raise UsageError(f"Task {task_id} of this τ-bench task list needs {fault}.")
    actions = tuple(Action(action["name"], action["kwargs"]) for action in entry["actions"])
    return Task(task_id, entry["instruction"], actions, tuple(entry["outputs"]), source=entry)


def _looks_published(entry: dict[str, Any]) -> bool:
    actions = entry.get("actions")
    with_kwargs = isinstance(actions, list) and any(map(_is_action, actions))
    return "user_id" in entry or with_kwargs


def _fault(entry: Any) -> str | None:
    if not isinstance(entry, dict):
        return "to be an object with `instruction`, `actions` and `outputs`"
    actions, outputs = entry.get("actions"), entry.get("outputs")
    if not isinstance(entry.get("instruction"), str):
        return "`instruction`, a string"
    if not (isinstance(actions, list) and all(map(_is_action, actions))):
        return "`actions`, a list of objects with a string `name` and an object `kwargs`"
    if not (isinstance(outputs, list) and all(isinstance(output, str) for output in outputs)):
        return "`outputs`, a list of strings, which may be empty"
    return None


def _is_action(action: Any) -> bool:
    return (
        isinstance(action, dict)
        and isinstance(action.get("name"), str)
        and isinstance(action.get("kwargs"), dict)
    )
