"""This module finds how a final state differs from the goal, field by field."""

import json
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

from tausweep.world.database import Canonical, Database, canonical_json, to_json, touched

Kind = Literal["value", "missing", "extra", "order", "spelling"]
_ABSENT: Any = object()


class FieldDiff(NamedTuple):
    """`goal` and `actual` are JSON text, or None where that side has nothing at `path`."""

    table: str
    key: str
    path: str
    kind: Kind
    goal: str | None
    actual: str | None


def differences(goal: Database, actual: Database, canonical: Canonical) -> list[FieldDiff]:
    found = []
    for table, key in dict.fromkeys(touched(goal) + touched(actual)):
        wanted, got = goal[table].get(key, _ABSENT), actual[table].get(key, _ABSENT)
        if wanted is got:
            continue
        try:
            for path, kind, *pair in _compare(_plain(wanted), _plain(got), "", canonical):
                texts = (None if value is _ABSENT else to_json(value) for value in pair)
                found.append(FieldDiff(table, str(key), path.lstrip("."), kind, *texts))
        except ValueError:
            # A model's arithmetic can store a number too long for Python to print.
            found.append(FieldDiff(table, str(key), "", "value", None, None))
    return found


def _plain(record: Any) -> Any:
    return record if record is _ABSENT or type(record) is dict else json.loads(to_json(record))


def _compare(
    goal: Any, actual: Any, path: str, canonical: Canonical
) -> Iterator[tuple[str, Kind, Any, Any]]:
    if goal is _ABSENT or actual is _ABSENT:
        yield path, "extra" if goal is _ABSENT else "missing", goal, actual
    elif isinstance(goal, dict) and isinstance(actual, dict):
        for name in goal | actual:
            left, right = goal.get(name, _ABSENT), actual.get(name, _ABSENT)
            if left is not right and (left != right or repr(left) != repr(right)):
                yield from _compare(left, right, f"{path}.{name}", canonical)
    elif goal == actual or not (goal or actual):
        yield from _compare_alike(goal, actual, path, canonical)
    elif isinstance(goal, list) and isinstance(actual, list):
        if _unordered(goal) == _unordered(actual) and canonical(goal) != canonical(actual):
            yield path, "order", goal, actual
            return
        for at in range(max(len(goal), len(actual))):
            left, right = (side[at] if at < len(side) else _ABSENT for side in (goal, actual))
            yield from _compare(left, right, f"{path}[{at}]", canonical)
    elif canonical(goal) != canonical(actual):
        yield path, "spelling" if _same_number(goal, actual) else "value", goal, actual


def _compare_alike(
    goal: Any, actual: Any, path: str, canonical: Canonical
) -> Iterator[tuple[str, Kind, Any, Any]]:
    """Values that Python calls equal, or that are both empty, may still differ to the benchmark."""
    if repr(goal) == repr(actual) or canonical(goal) == canonical(actual):
        return
    if isinstance(goal, list) and isinstance(actual, list):
        for at, pair in enumerate(zip(goal, actual, strict=True)):
            yield from _compare(*pair, f"{path}[{at}]", canonical)
    else:
        yield path, "spelling" if _same_number(goal, actual) else "value", goal, actual


def _unordered(items: list[Any]) -> list[bytes]:
    return sorted(map(canonical_json, items))


def _same_number(goal: Any, actual: Any) -> bool:
    if isinstance(goal, str) and isinstance(actual, str):
        return False
    try:
        return float(goal) == float(actual)
    except (TypeError, ValueError, OverflowError):
        return False
