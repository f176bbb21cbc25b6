"""A group's scores and cost: the part of a report that `run` prints at its end."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from tausweep.analysis.pass_k import Floats, curve, pass_hat, per_task
from tausweep.analysis.tables.groups import Group

T = TypeVar("T")
Interval = tuple[float, float]


@dataclass(frozen=True)
class Scores:
    """Maps are keyed by k, and leave out a k that some task has too few scored trials for."""

    complete: bool
    tasks: int
    trials: int
    planned: int
    episodes: int
    successes: int
    pass_hat: dict[int, float]
    pass_at: dict[int, float]
    pass_hat_interval: dict[int, Interval]
    pass_at_interval: dict[int, Interval]
    bounds: dict[int, Interval] | None
    """An incomplete run's pass^k lies between these: if the rest all fail, and if they pass."""
    cost: float | None
    cost_per_episode: float | None
    cost_per_success: float | None
    priced_cost: float | None
    requests: int
    unpriced_requests: int


def by_k(values: Sequence[T]) -> dict[int, T]:
    return dict(enumerate(values, 1))


def score(group: Group) -> Scores:
    successes, trials = group.tally
    hat = curve([per_task(successes, trials)])
    at = curve([1 - per_task(trials - successes, trials)])
    episodes, passes = int(trials.sum()), int(successes.sum())
    cost = total_cost([group])
    priced = float(np.nansum(group.column("priced_cost")))
    return Scores(
        complete=group.complete,
        tasks=len(group.tasks),
        trials=group.setup.trials,
        planned=group.grid.size,
        episodes=episodes,
        successes=passes,
        pass_hat=by_k(hat.values),
        pass_at=by_k(at.values),
        pass_hat_interval=by_k(hat.intervals),
        pass_at_interval=by_k(at.intervals),
        bounds=None if group.complete else _bounds(group),
        cost=cost,
        cost_per_episode=None if cost is None else cost / episodes,
        cost_per_success=None if cost is None or not passes else cost / passes,
        priced_cost=cost if cost is not None else priced or None,
        requests=int(np.nansum(group.column("requests"))),
        unpriced_requests=int(np.nansum(group.column("unpriced_requests"))),
    )


def total_cost(groups: Sequence[Group]) -> float | None:
    return known_total(np.concatenate([group.column("cost") for group in groups]))


def known_total(costs: Floats) -> float | None:
    """The total is None unless every cost is known."""
    return float(costs.sum()) if costs.size and np.isfinite(costs).all() else None


def _bounds(group: Group) -> dict[int, Interval]:
    planned = np.full(len(group.tasks), group.setup.trials)
    worst = pass_hat(group.tally.successes, planned)
    best = pass_hat((group.passed | ~group.scored).sum(axis=1), planned)
    return by_k(list(zip(worst, best, strict=True)))
