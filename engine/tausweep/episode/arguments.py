"""Reading the tool calls that a model wrote."""

import json
from dataclasses import replace
from typing import Any

from tausweep.messages import Json, ToolCall

MAX_DEPTH = 100
"""Arguments nested deeper are bad arguments, well before any recursion could overflow."""


def parse_arguments(text: str) -> Json | None:
    """The arguments as Python's `json` reads them, or None unless they are an object."""
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        # Some servers spell "no arguments" as the empty string.
        return None if text.strip() else {}
    if type(value) is not dict or (len(text) > 2 * MAX_DEPTH and _too_deep(value)):
        return None
    return value


def _too_deep(value: Json) -> bool:
    level: list[Any] = [value]
    for _ in range(MAX_DEPTH):
        members = (each.values() if type(each) is dict else each for each in level)
        level = [item for group in members for item in group if type(item) in (dict, list)]
        if not level:
            return False
    return True


def with_distinct_ids(calls: tuple[ToolCall, ...], turn: int) -> tuple[ToolCall, ...]:
    """The same calls, with a repeatable id wherever one is missing or occurs twice."""
    if len(calls) == 1 and calls[0].id:
        return calls
    distinct: dict[str, ToolCall] = {}
    for position, call in enumerate(calls):
        if not call.id or call.id in distinct:
            # Nine letters and digits: the one form that every provider accepts.
            call = replace(call, id=f"c{turn:04d}{position:04d}")
        distinct[call.id] = call
    result = tuple(distinct.values())
    return calls if result == calls else result
