"""Collects the values that belong to a task's customer, to make believable calls in any domain."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any

from tausweep.messages import Json
from tausweep.world.domain import Domain
from tausweep.world.task import Action, Task
from tausweep.world.tool import Tool

_WORD = re.compile(r"[\w#@.+-]*\w")


def is_transfer(domain: Domain, name: str) -> bool:
    """In some editions a transfer is a tool like any other, and only its name tells."""
    tool = domain.toolboxes["agent"].get(name)
    return tool is not None and (tool.ends or name.startswith("transfer_to_human"))


def parameters(tool: Tool) -> Json:
    """Returns the schema of each required parameter."""
    schema = tool.parameters
    return {name: schema["properties"][name] for name in schema.get("required", ())}


class Facts:
    def __init__(self, domain: Domain, task: Task) -> None:
        self._world = domain.new_world(task)
        self._tables = [table.records for table in domain.base.tables.values()]
        self._named: dict[str, Any] = {}
        self._records: dict[str, Any] = {}
        for action in task.actions:
            self._absorb(action.arguments)
        for word in _WORD.findall(task.instruction):
            self._follow(word)
            if "@" in word:
                self._named.setdefault("email", word)

    def fill(self, tool: Tool, fallback: Mapping[str, Any] | None = None) -> Action | None:
        """Returns a call whose required arguments are this customer's, or else `fallback`'s."""
        known = {**(fallback or {}), **self._named}
        names = parameters(tool)
        if not names or not names.keys() <= known.keys():
            return None
        return Action(tool.name, {name: known[name] for name in names})

    def attempt(self, step: Action, *, writes: bool) -> str | None:
        """Returns a call's result on the initial state, if it succeeds and writes only as asked."""
        try:
            result = self._world.fork().call(step.name, step.arguments)
        except Exception:
            # A domain's own tools need not expect made-up arguments.
            return None
        return result.text if result.write == writes and not result.error else None

    def learn(self, result: str) -> None:
        self._follow(result)
        with suppress(ValueError):
            if isinstance(parsed := json.loads(result), dict):
                self._absorb(parsed)

    def is_key(self, value: Any) -> bool:
        return isinstance(value, str) and any(value in table for table in self._tables)

    def like(self, value: str) -> list[str]:
        """Returns values of the same sort: the keys beside it, or its field in other entries."""
        groups: dict[object, list[str]] = defaultdict(list)
        for record in self._records.values():
            for group, member in _memberships(record, None):
                groups[group].append(member)
        alike = (member for group in groups.values() if value in group for member in group)
        return [member for member in dict.fromkeys(alike) if member != value]

    def _absorb(self, fields: Mapping[str, Any]) -> None:
        for name, value in fields.items():
            self._named.setdefault(name, value)
        for value in fields.values():
            self._follow(value)

    def _follow(self, key: Any) -> None:
        """Collects the record with this key, and the records that its fields refer to."""
        if not self.is_key(key) or key in self._records or len(self._records) > 20:
            return
        record = next(table[key] for table in self._tables if key in table)
        self._records[key] = record
        if isinstance(record, Mapping):
            self._absorb(record)
            for value in record.values():
                if isinstance(value, list) and value:
                    self._follow(value[0])


def _memberships(value: Any, field: str | None) -> Iterator[tuple[object, str]]:
    members: Iterable[tuple[str | None, Any]] = ()
    if isinstance(value, str):
        yield field, value
    elif isinstance(value, Mapping):
        yield from ((id(value), key) for key in value)
        members = value.items()
    elif isinstance(value, list):
        members = ((field, item) for item in value)
    for name, member in members:
        yield from _memberships(member, name)
