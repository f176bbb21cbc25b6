"""This module makes calls with guessed arguments, to try tools as no reference action does."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

from tausweep.check.findings import Finding, Kind
from tausweep.check.tools import Play, Trace
from tausweep.messages import Json
from tausweep.world.database import Base, to_json
from tausweep.world.domain import Domain
from tausweep.world.task import Action, Task

_CALLS_PER_TOOL = 24
_UNKNOWN_EVERY = 6
_UNKNOWN_TEXT, _UNKNOWN_NUMBER = "no-such-id", 987_654
_NAMES_A_RECORD = re.compile(r"(^|_)(id|number|index)s?$")
_BY_TYPE: dict[str, Any] = {"integer": 1, "number": 1, "boolean": True, "array": [], "object": {}}


def sample_calls(domain: Domain, tasks: Sequence[Task]) -> Iterator[Play]:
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
            schema = tool.parameters
            for turn in range(_CALLS_PER_TOOL):
                arguments = _arguments(schema, holders, keys or ["1"], turn)
                yield Play(_nth(setups, turn), [Action(name, arguments, by=side)])
                if turn % _UNKNOWN_EVERY == 0:
                    for invented in _with_an_unknown(_optional(schema) | arguments, arguments):
                        yield Play(_nth(setups, turn), [Action(name, invented, by=side)])


def crashes(plays: Sequence[Play], traces: Sequence[Trace], references: int) -> list[Finding]:
    """Give a finding for each line at which a sample call crashes. The tasks' calls come first."""
    found: dict[tuple[str, str], Finding | None] = {}
    for position, (play, trace) in enumerate(zip(plays, traces, strict=True)):
        if trace and (step := trace[-1]).crashed and not step.shared:
            place = step.name, str(step.failure).rpartition(" at ")[2]
            if position < references or len(trace) <= len(play.setup):
                found[place] = None  # It is reported as a problem with the task.
            else:
                call = f"{step.name} {to_json(play.actions[0].arguments):.200}"
                message = f"{call} raises {step.failure}"
                found.setdefault(place, Finding(Kind.TOOL_CRASHES, None, message))
    return [finding for finding in found.values() if finding]


def _optional(schema: Json) -> Json:
    """Give every argument a value, of the right type where that is plain."""
    specs = schema.get("properties", {}).items()
    return {name: _BY_TYPE.get(str(spec.get("type")), "") for name, spec in specs}


def _with_an_unknown(values: Json, kept: Json) -> Iterator[Json]:
    """Yield `kept` with one value at a time that no record has, so that each lookup is reached."""
    for name, value in values.items():
        yield from (kept | {name: unknown} for unknown in _unknowns(name, value))


def _unknowns(name: str, value: Any) -> Iterator[Any]:
    if isinstance(value, str):
        yield _UNKNOWN_TEXT
    elif isinstance(value, dict):
        yield from _with_an_unknown(value, value)
    elif isinstance(value, list | tuple):
        yield from ([each, *value[1:]] for each in _unknowns(name, value[0] if value else ""))
    elif type(value) is int and _NAMES_A_RECORD.search(name):
        yield _UNKNOWN_NUMBER


def _sample_records(base: Base) -> list[Json]:
    """Take some records of each table, with their nested objects' fields moved to the top."""
    found = []
    for table in base.tables.values():
        for record in islice(table.records.values(), _CALLS_PER_TOOL):
            fields = record if isinstance(record, dict) else getattr(record, "__dict__", {})
            nested = [value for value in fields.values() if isinstance(value, dict)]
            found.append({k: v for each in [*nested, fields] for k, v in each.items()})
    # A spreadsheet's `Order ID` or `E-mail` is a tool's `order_id` or `email`.
    return [
        {str(k).lower().replace(" ", "_").replace("-", ""): v for k, v in each.items()} | each
        for each in found
    ]


def _arguments(schema: Json, holders: dict[str, list[Json]], keys: list[str], turn: int) -> Json:
    """Take as many arguments as possible from one sample, so that they belong together."""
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
