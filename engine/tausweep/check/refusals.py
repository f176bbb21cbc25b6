"""A refusal changes nothing, so its task needs an output. This module finds one to suggest."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress

from tausweep.check.names import tokens
from tausweep.world.domain import Domain
from tausweep.world.task import Task

_SAID_ONE_WAY = re.compile(r"\d+(\.\d*[1-9])?|[A-Za-z]+[-_]?\d\w*")
"""An amount or a code, unlike a date or a word, which an agent may put in other words."""


def facts_to_ask_for(domain: Domain, task: Task) -> Iterator[tuple[str, str]]:
    """Yield the name and value of each fact that a tool shows of a record in the instruction."""
    words = tokens(task.instruction)
    named = dict.fromkeys(key for word in words for key in (word, f"#{word}"))
    world = domain.new_world(task)
    tables = [world.db[name] for name in domain.base.tables]
    # The customer is usually named first, and the record at issue last.
    records = [(key, table[key]) for key in reversed(named) for table in tables if key in table]
    for key, record in records:
        fields = record.items() if isinstance(record, Mapping) else ()
        # A record may be shown only in its owner's list.
        own = (value for _, value in fields if isinstance(value, str))
        handles = dict.fromkeys([key, *own, *(word for word in words if "@" in word)])
        texts = (text for handle in handles for text in _look_ups(domain, task, handle))
        shown = set(tokens(" ".join(texts)))
        for name, value in sorted(fields, key=lambda field: isinstance(field[1], str)):
            if type(value) in (str, int, float) and str(value) in shown:
                text = str(value).removesuffix(".0")
                if _SAID_ONE_WAY.fullmatch(text):
                    yield f"the {name} of {key}", text


def _look_ups(domain: Domain, task: Task, key: str) -> Iterator[str]:
    for tool in domain.tools:
        required = tool.parameters.get("required", ())
        if len(required) == 1 and not (tool.writes or tool.ends):
            with suppress(Exception):  # A crash is a finding of its own.
                result = domain.new_world(task).call(tool.name, {required[0]: key})
                if not (result.failed or result.write):
                    yield result.text
