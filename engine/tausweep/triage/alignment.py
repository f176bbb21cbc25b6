"""This module aligns an episode's tool calls with its task's reference actions."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from tausweep.episode.arguments import parse_arguments
from tausweep.messages import Json
from tausweep.store.record import StoredAction

ABSENT: Any = object()


@dataclass(frozen=True, eq=False)
class RanCall:
    """A call that was run. `at` is the index of the message that made it."""

    at: int
    by: str
    name: str
    arguments: Json
    result: str
    write: bool
    error: bool

    @property
    def record(self) -> str | None:
        """This is the returned record's key, which is the only way to identify a new record."""
        return next(leaves(parse_arguments(self.result)), None)


class Mismatch(NamedTuple):
    path: str
    wanted: Any
    given: Any


@dataclass(frozen=True)
class Alignment:
    pairs: list[tuple[StoredAction, RanCall]]
    """The pairs are in the order of the reference actions."""
    missing: list[StoredAction]
    extra: list[RanCall]


def steps_of(messages: Sequence[Json]) -> list[RanCall]:
    """Calls and results pair by position, since servers repeat ids."""
    steps: list[RanCall] = []
    waiting: Iterator[Json] = iter(())
    asked = 0
    for at, message in enumerate(messages):
        if message["role"] != "tool":
            asked, waiting = at, iter(message["tool_calls"] or ())
        elif call := next(waiting, None):
            outcome = message["content"] or "", bool(message["write"]), bool(message["error"])
            arguments = parse_arguments(call["arguments"] or "") or {}
            steps.append(RanCall(asked, message["by"], call["name"], arguments, *outcome))
    return steps


def align(actions: Sequence[StoredAction], steps: Sequence[RanCall]) -> Alignment:
    """Pair each action with a call of the same tool, the most alike first."""
    candidates = sorted(
        (distance(action, step), left, right)
        for left, action in enumerate(actions)
        for right, step in enumerate(steps)
        if same_tool(action, step)
    )
    chosen: dict[int, int] = {}
    for _, left, right in candidates:
        if left not in chosen and right not in chosen.values():
            chosen[left] = right
    return Alignment(
        pairs=[(actions[left], steps[right]) for left, right in sorted(chosen.items())],
        missing=[action for left, action in enumerate(actions) if left not in chosen],
        extra=[step for right, step in enumerate(steps) if right not in chosen.values()],
    )


def same_tool(action: StoredAction, step: RanCall) -> bool:
    return (action.by, action.name) == (step.by, step.name)


def same_subject(action: StoredAction, step: RanCall) -> bool:
    """A tool's first argument nearly always names the record that it acts on."""
    first = next(iter(action.arguments), "")
    return action.arguments.get(first) == step.arguments.get(first)


def distance(action: StoredAction, step: RanCall) -> tuple[bool, int, int]:
    exact = mismatches(action, step, exact=True)
    return not same_subject(action, step), len(mismatches(action, step)), len(exact)


def mismatches(action: StoredAction, step: RanCall, *, exact: bool = False) -> list[Mismatch]:
    """Where the arguments differ.

    Unless `exact`, this overlooks what tools often do: a list's order, `2` against `2.0`, and
    fields that the reference does not give.
    """
    wanted, given = action.arguments, step.arguments
    if action.compare is not None and not action.write:
        wanted, given = ({n: v[n] for n in action.compare if n in v} for v in (wanted, given))
    return list(_compare(wanted, given, "", exact))


def _compare(wanted: Any, given: Any, path: str, exact: bool) -> Iterator[Mismatch]:
    if isinstance(wanted, dict) and isinstance(given, dict):
        for name in wanted | given if exact else wanted:
            place = f"{path}.{name}" if path else name
            yield from _compare(wanted.get(name, ABSENT), given.get(name, ABSENT), place, exact)
    elif isinstance(wanted, list) and isinstance(given, list) and len(wanted) == len(given):
        if exact or not _reordered(wanted, given):
            for at, (left, right) in enumerate(zip(wanted, given, strict=True)):
                yield from _compare(left, right, f"{path}[{at}]", exact)
    elif wanted != given and (inner := _held(wanted)) and (other := _held(given)):
        # A tool that calls another takes that one's arguments as JSON text.
        found = list(_compare(inner, other, path, exact=False))
        yield from found or [Mismatch(path, wanted, given)] * exact
    elif wanted != given or (exact and type(wanted) is not type(given)):
        yield Mismatch(path, wanted, given)


def _held(value: Any) -> Json | None:
    return parse_arguments(value) if isinstance(value, str) and value.startswith("{") else None


def _reordered(wanted: list[Any], given: list[Any]) -> bool:
    rest = list(given)
    for item in wanted:
        alike = (at for at, other in enumerate(rest) if not any(_compare(item, other, "", False)))
        if (at := next(alike, None)) is None:
            return False
        del rest[at]
    return True


def leaves(value: Any) -> Iterator[str]:
    """Yield the strings and numbers in a JSON value, as text."""
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from leaves(item)
    elif isinstance(value, str | int | float):
        yield str(value)
