"""When τ-bench calls two values equal.

It compares the `repr` of nested tuples, an object being its sorted (key, value) pairs. So `2` is
not `2.0` and key order is ignored, but also `{}` is `[]`, and `{"a": 1}` is `[["a", 1]]`.
"""

import math
from itertools import pairwise
from typing import Any

import orjson

_UNPRINTABLE = 10**4300
"""Python refuses to write an integer this large in decimal."""


def canonical(value: Any) -> bytes:
    """Bytes that are equal exactly when upstream's texts are, in a small part of the time."""
    try:
        text = orjson.dumps(value, option=orjson.OPT_SORT_KEYS)
        # Signs of a value with a second spelling, or of a NaN or infinity, written as null.
        if b"{}" not in text and b'[["' not in text and b"null" not in text:
            return text
    except orjson.JSONEncodeError:
        pass
    try:
        return orjson.dumps(_one_spelling(value), option=orjson.OPT_SORT_KEYS)
    except (orjson.JSONEncodeError, ValueError):
        return b"!" + upstream_text(value)


def upstream_text(value: Any) -> bytes:
    return repr(_as_tuples(value)).encode()


def _as_tuples(value: Any) -> Any:
    if isinstance(value, dict):
        return tuple([(key, _as_tuples(value[key])) for key in sorted(value)])
    if isinstance(value, list | tuple):
        return tuple([_as_tuples(item) for item in value])
    if type(value) is int and abs(value) >= _UNPRINTABLE:
        return hex(value).encode()
    return value


def _one_spelling(value: Any) -> Any:
    """`[]` for anything empty, and an object for a list that spells one."""
    if isinstance(value, dict):
        return {key: _one_spelling(item) for key, item in value.items()} or []
    if isinstance(value, list | tuple):
        items = [_one_spelling(item) for item in value]
        return dict(items) if items and _are_sorted_pairs(items) else items
    if isinstance(value, float) and not math.isfinite(value):
        raise ValueError("JSON cannot hold this number")
    return value


def _are_sorted_pairs(items: list[Any]) -> bool:
    pairs = all(type(item) is list and len(item) == 2 and type(item[0]) is str for item in items)
    return pairs and all(first[0] < second[0] for first, second in pairwise(items))
