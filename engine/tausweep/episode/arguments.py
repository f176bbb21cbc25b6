"""This module reads the tool calls that a model wrote."""

import json
from dataclasses import replace

from tausweep.messages import Json, ToolCall
from tausweep.text import too_deep


def parse_arguments(text: str) -> Json | None:
    """Parse the arguments as Python's `json` does, or return None unless they are an object."""
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        # Some servers spell "no arguments" as the empty string.
        return None if text.strip() else {}
    if type(value) is not dict or too_deep(value, text.count("{") + text.count("[")):
        return None
    return value


def with_distinct_ids(calls: tuple[ToolCall, ...], turn: int) -> tuple[ToolCall, ...]:
    """Return the calls, with a repeatable id wherever one is missing or occurs twice."""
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
