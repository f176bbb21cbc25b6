"""A ladder runs a sweep's episodes once, at each of several concurrencies in turn."""

from collections.abc import Iterator, Sequence
from itertools import accumulate

from tausweep.errors import UsageError

_ENOUGH = 4
"""Episodes for each one in flight: one to fill the step, and the rest to settle and measure it."""


def step_ends(steps: Sequence[int], episodes: int, per_trial: int) -> list[int]:
    """Return how many episodes have been started by the end of each step.

    Each step gets what it needs to settle, and an equal part of the rest, which narrows the
    interval of its pass^1. Where it can, it gets whole trials, so that all run the same tasks.
    """
    needed = min(episodes, _ENOUGH * sum(steps))
    shares = [needed * step / sum(steps) + (episodes - needed) / len(steps) for step in steps]
    unit = per_trial if min(shares) >= per_trial else 1
    ends = [unit * int(end / unit + 0.5) for end in accumulate(shares)]
    return [*ends[:-1], episodes]


def refuse_short(steps: Sequence[int], episodes: int, per_trial: int) -> None:
    if episodes < sum(steps):
        raise UsageError(
            f"{episodes:,} episodes are too few to fill the ladder's steps: "
            f"{_remedy(steps, per_trial)}"
        )


def warn_of_short(steps: Sequence[int], episodes: int, per_trial: int) -> Iterator[str]:
    if episodes < _ENOUGH * sum(steps):
        yield (
            f"Warning: {episodes:,} episodes are too few for the ladder's steps to settle, so "
            f"their figures will be rough: {_remedy(steps, per_trial)}"
        )


def _remedy(steps: Sequence[int], per_trial: int) -> str:
    needed = _ENOUGH * sum(steps)
    return f"it needs {needed:,}, so give --trials {-(-needed // per_trial)}, or lower steps."
