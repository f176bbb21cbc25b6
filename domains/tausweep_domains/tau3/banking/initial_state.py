"""What a task brings of its own: records, and a choice of the customer's tools."""

from collections.abc import Collection
from functools import partial
from typing import Any

from tausweep import Database, Task, ToolError
from tausweep_domains.common.tools import Json
from tausweep_domains.tau3.tasks import MERGE_DATA, OFFER_TOOLS


def merge_data(db: Database, data: Any) -> None:
    for name, table in _object(data, "The data").items():
        try:
            records = db[name]
        except KeyError:
            raise ToolError(f"there is no table {name!r}") from None
        if _object(table, name).keys() - {"data", "notes"}:
            raise ToolError(f'the records of {name} belong under "data"')
        for key, record in _object(table.get("data", {}), f"{name}.data").items():
            records[key] = _merged(records.get(key), _object(record, f"{name}.data.{key}"))


def _object(value: Any, what: str) -> Json:
    if not isinstance(value, dict):
        raise ToolError(f"{what} must be an object")
    return value


def _merged(old: Any, new: Any) -> Any:
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return new
    return old | {name: _merged(old.get(name), value) for name, value in new.items()}


def offer_user_tools(known: Collection[str], db: Database, names: Any) -> None:
    """This step only checks the names. `offered` reads them from the task."""
    if not isinstance(names, list | tuple):
        raise ToolError("the names must be a list")
    for name in names:
        if name not in known:
            raise ToolError(f"the customer has no tool {name!r}. Choose from {', '.join(known)}")


def offered(task: Task) -> Collection[str] | None:
    return next((step.arguments["names"] for step in task.setup if step.name == OFFER_TOOLS), None)


def helpers(user_tools: Collection[str]) -> Json:
    return {MERGE_DATA: merge_data, OFFER_TOOLS: partial(offer_user_tools, user_tools)}
