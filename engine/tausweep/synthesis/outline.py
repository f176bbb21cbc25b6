"""A draft starts from an outline: the writes that it needs, chosen before any story."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import count
from random import Random
from typing import NamedTuple

from tausweep.check.sample_calls import sample_calls
from tausweep.check.tools import GuardedDomain, Play
from tausweep.messages import Side
from tausweep.world.task import Task

MOST_WRITES = 8
_MOST_IN_A_MIX = 4
_TRIES_FOR_A_NEW_COMBINATION = 20
_AVERSION_TO_REUSE = 3


class Step(NamedTuple):
    name: str
    by: Side


class Outline(NamedTuple):
    number: int
    writes: tuple[Step, ...]
    refused: str | None = None
    """With no writes, the customer asks for what this tool does, and must be refused."""


def write_tools(guarded: GuardedDomain, tasks: Sequence[Task]) -> list[Step]:
    """A tool need not be marked as a write, so those that are seen to edit a record count too."""
    domain = guarded.domain
    plays = [*(Play(task.setup, task.actions) for task in tasks), *sample_calls(domain, tasks)]
    seen = {
        Step(action.name, action.by)
        for play in plays
        for action, did in zip(play.actions, guarded.trace(play)[len(play.setup) :], strict=False)
        if did.write
    }
    return [
        Step(name, side)
        for side, toolbox in domain.toolboxes.items()
        for name, tool in toolbox.items()
        if (tool.writes or (name, side) in seen) and not (tool.hidden or tool.ends)
    ]


def outlines(tools: Sequence[Step], seed: int, writes: int | None) -> Iterator[Outline]:
    """Each number of writes comes in turn. Rarely used tools and new combinations come first."""
    random, uses = Random(f"{seed}/outlines"), Counter[Step]()
    combinations: set[tuple[Step, ...]] = set()
    sizes = [*range(1, min(len(tools), _MOST_IN_A_MIX) + 1), 0] if writes is None else [writes]
    refusable = [tool.name for tool in tools if tool.by == "agent"]
    random.shuffle(refusable)
    for number in count(1):
        turn, at = divmod(number - 1, len(sizes))
        if not sizes[at]:
            yield Outline(number, (), refusable[turn % len(refusable)] if refusable else None)
            continue
        for _ in range(_TRIES_FOR_A_NEW_COMBINATION):
            steps = _sample(tools, sizes[at], uses.copy(), random)
            if (combination := tuple(sorted(steps))) not in combinations:
                break
        combinations.add(combination)
        uses.update(steps)
        yield Outline(number, steps)


def _sample(
    tools: Sequence[Step], size: int, uses: Counter[Step], random: Random
) -> tuple[Step, ...]:
    steps: list[Step] = []
    for _ in range(size):
        least = min(uses[tool] for tool in tools)
        weights = [(1 + uses[tool] - least) ** -_AVERSION_TO_REUSE for tool in tools]
        steps += random.choices(tools, weights)
        uses[steps[-1]] += 1
    return tuple(steps)
