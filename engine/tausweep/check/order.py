"""This module checks whether a goal depends on an order that the agent cannot know."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise, permutations
from typing import Any

from tausweep.check.findings import Finding, Kind
from tausweep.world.database import overlay_hash
from tausweep.world.diff import FieldDiff, differences
from tausweep.world.domain import Domain
from tausweep.world.task import Action, Task
from tausweep.world.world import World

_MOST_WRITES_MOVED = 12


def order_findings(domain: Domain, task: Task) -> Iterator[Finding]:
    if "db" not in task.basis:
        return
    results = domain.goal(task).results
    writes = [action for action, result in zip(task.actions, results, strict=True) if result.write]
    errors = sum(result.failed for result in results if result.write)
    start = domain.new_world(task)
    start.syncs = domain.rules.sync_goal
    # A call that writes nothing may still unlock a tool for those that do.
    for action, result in zip(task.actions, results, strict=True):
        if not result.write:
            start.call(action.name, action.arguments, action.by)
    for position, action in enumerate(writes):
        for path, arguments in _reordered(dict(action.arguments)):
            calls = [
                *writes[:position],
                replace(action, arguments=arguments),
                *writes[position + 1 :],
            ]
            diff = _missed_by(start, task, calls, errors)
            if diff and not any(each.kind == "order" and _is_route(each) for each in diff):
                message = f"another order of {path.lstrip('.')} in {action.name} misses the goal"
                yield Finding(Kind.LIST_ORDER, task.id, message)
    for order in _other_orders(len(writes)):
        if diff := _missed_by(start, task, [writes[at] for at in order], errors):
            place = " ".join(filter(None, (diff[0].table, diff[0].key, diff[0].path)))
            message = f"the same writes in another order miss the goal, at {place}"
            yield Finding(Kind.CALL_ORDER, task.id, message)
            break


def _missed_by(start: World, task: Task, calls: Sequence[Action], errors: int) -> list[FieldDiff]:
    """Say how these calls miss the goal, unless more of them fail, which an agent would see."""
    goal, world = start.domain.goal(task), start.fork()
    try:
        failed = sum(world.call(call.name, call.arguments, call.by).failed for call in calls)
    except Exception:
        return []  # a crash is one more failure
    if failed > errors or overlay_hash(world.db) == goal.hash:
        return []
    return differences(goal.world.db, world.db, start.domain.canonical)


def _reordered(value: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    """Yield copies of the value, each with one list reordered, and that list's path."""
    if isinstance(value, Mapping):
        for key, item in value.items():
            if _is_list(item) and len(item) > 1 and (paired := _paired(value, key))[0] == key:
                turned = {name: [*value[name][1:], value[name][0]] for name in paired}
                yield f"{path}.{' and '.join(paired)}", {**value, **turned}
            for inner, changed in _reordered(item, f"{path}.{key}"):
                yield inner, {**value, key: changed}
    elif _is_list(value):
        for at, item in enumerate(value):
            for inner, changed in _reordered(item, f"{path}[{at}]"):
                yield inner, [*value[:at], changed, *value[at + 1 :]]


def _paired(arguments: Mapping[str, Any], key: str) -> list[str]:
    """Flat lists of one length, such as old ids and new ids, go in pairs and so move together."""
    flat = [
        name
        for name, items in arguments.items()
        if _is_list(items)
        and len(items) == len(arguments[key])
        and not isinstance(items[0], Mapping)
    ]
    return flat if key in flat else [key]


def _is_list(value: Any) -> bool:
    return isinstance(value, list | tuple)


def _is_route(difference: FieldDiff) -> bool:
    """Items that each start where the last one ended, as a journey's legs do, have one order."""
    items = json.loads(difference.goal or "[]")
    if not all(isinstance(item, dict) for item in items):
        return False
    return any(
        all(isinstance(a.get(end), str) and a[end] == b.get(start) for a, b in pairwise(items))
        for end, start in permutations(items[0], 2)
    )


def _other_orders(count: int) -> list[tuple[int, ...]]:
    """List the reverse order and each that moves one call. All orders would take too long."""
    given = tuple(range(count))
    orders = dict.fromkeys([given, given[::-1]])
    for source, target in permutations(given[:_MOST_WRITES_MOVED], 2):
        rest = given[:source] + given[source + 1 :]
        orders[(*rest[:target], source, *rest[target:])] = None
    return list(orders)[1:]
