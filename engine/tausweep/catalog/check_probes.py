"""Calls with guessed arguments, to try the tools that no task's reference actions call."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

from tausweep.catalog.check_tools import Play
from tausweep.messages import Json
from tausweep.world.database import Base
from tausweep.world.domain import Domain
from tausweep.world.task import Action, Task

_CALLS_PER_TOOL = 24
_BY_TYPE: dict[str, Any] = {"integer": 1, "number": 1, "boolean": True, "array": [], "object": {}}


def probes(domain: Domain, tasks: Sequence[Task]) -> Iterator[Play]:
    """An argument is taken from a reference action or a record that has a value of that name."""
    samples = [dict(action.arguments) for task in tasks for action in task.actions]
    records = _sample_records(domain.base)
    holders = defaultdict(list)
    for sample in [*samples, *records]:
        for name in sample:
            holders[name].append(sample)
    keys = [key for table in domain.base.tables.values() for key in islice(table.records, 3)]
    setups = [task.setup for task in tasks] or [()]
    for side, toolbox in domain.toolboxes.items():
        for name, tool in toolbox.items():
            schema = tool.schema["function"].get("parameters", {})
            for turn in range(_CALLS_PER_TOOL):
                arguments = _arguments(schema, holders, keys or ["1"], turn)
                yield Play(_nth(setups, turn), [Action(name, arguments, by=side)])


def _sample_records(base: Base) -> list[Json]:
    """Some records of each table, with the fields of their nested objects brought to the top."""
    found = []
    for table in base.tables.values():
        for record in islice(table.records.values(), _CALLS_PER_TOOL):
            fields = record if isinstance(record, dict) else getattr(record, "__dict__", {})
            nested = [value for value in fields.values() if isinstance(value, dict)]
            found.append({k: v for each in [*nested, fields] for k, v in each.items()})
    return found


def _arguments(schema: Json, holders: dict[str, list[Json]], keys: list[str], turn: int) -> Json:
    """As many as possible come from one sample, so that they belong together."""
    arguments: Json = {}
    sample: Json = {}
    for name in schema.get("required", ()):
        if name not in sample and holders.get(name):
            sample = _nth(holders[name], turn) | sample
        spec = schema.get("properties", {}).get(name, {})
        if name in sample:
            arguments[name] = sample[name]
        elif "enum" in spec:
            arguments[name] = _nth(spec["enum"], turn)
        else:
            arguments[name] = _BY_TYPE.get(str(spec.get("type")), _nth(keys, turn))
    return arguments


def _nth(options: Sequence[Any], turn: int) -> Any:
    """The turns are spread over all the options."""
    return options[turn * max(1, len(options) // _CALLS_PER_TOOL) % len(options)]
