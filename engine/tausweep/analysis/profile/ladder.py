"""Each step of a ladder: its speed once it had settled, and the scores of its episodes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime

import numpy as np

from tausweep.analysis.names import titles
from tausweep.analysis.pass_k import Floats, Mask, curve, per_task, percentile
from tausweep.analysis.profile.speed import MEASURED, Speed, speed, turns
from tausweep.analysis.tables.calls import CallArrays
from tausweep.analysis.tables.groups import Group
from tausweep.store.record import LadderStep, LaunchRecord


@dataclass(frozen=True)
class StepScore:
    """One setup's episodes that started in a step."""

    setup: str
    name: str
    episodes: int
    pass_hat_1: float
    pass_hat_1_interval: tuple[float, float]
    cost_per_success: float | None
    """This uses the step's settled cost of a reply, so no step pays for the run's idle end."""


@dataclass(frozen=True)
class Step(Speed):
    concurrency: int
    seconds: float
    """How long it was measured for."""
    wait_p50: float | None
    wait_p95: float | None
    scores: list[StepScore]
    peak: bool = False
    within_latency: bool = False
    """It is the highest step whose `wait_p95` is within the latency that the user named."""


def ladder(
    groups: Sequence[Group], calls: CallArrays, ends: Floats, served: Mask, latency: float | None
) -> list[Step]:
    """`groups` are all those of one run. A step that was resumed has several spans."""
    launches = groups[0].run.record.launches
    spans: dict[tuple[int, int], list[LadderStep]] = {}
    for span in (span for launch in launches for span in launch.ladder):
        spans.setdefault((span.step, span.concurrency), []).append(span)
    if not spans:
        return []
    asked, answered = turns(calls, ends)
    step_of, names = _episode_steps(groups[0], calls, launches, list(spans)), titles(groups)
    steps = []
    for at, ((_, concurrency), own) in enumerate(spans.items()):
        measured = np.zeros(len(ends), np.bool_)
        waited, seconds = np.zeros(len(asked), np.bool_), 0.0
        for span in own:
            if span.settled is not None:
                measured |= (span.settled < ends) & (ends <= span.ended)
                waited |= (
                    (span.settled < answered) & (answered <= span.ended) & (asked >= span.started)
                )
                seconds += span.ended - span.settled
        waits = (answered - asked)[waited]
        scores = [_score(group, names[group], step_of == at, calls, measured) for group in groups]
        steps.append(
            Step(
                **vars(speed({name: calls[name][measured & served] for name in MEASURED}, seconds)),
                concurrency=concurrency,
                seconds=seconds,
                wait_p50=percentile(waits, 50),
                wait_p95=percentile(waits, 95),
                scores=[score for score in scores if score],
            )
        )
    return _marked(steps, latency)


def _marked(steps: list[Step], latency: float | None) -> list[Step]:
    measured = [step for step in steps if step.replies_per_second]
    peak = max(measured, key=lambda step: step.replies_per_second or 0, default=None)
    quick = [s for s in steps if latency and s.wait_p95 is not None and s.wait_p95 <= latency]
    highest = max(quick, key=lambda step: step.concurrency, default=None)
    return [replace(step, peak=step is peak, within_latency=step is highest) for step in steps]


def _episode_steps(
    group: Group, calls: CallArrays, launches: Sequence[LaunchRecord], keys: list[tuple[int, int]]
) -> Floats:
    """Give the step in which each of the run's rows made its first call, or -1."""
    changes = [(-np.inf, -1)]
    for launch in launches:
        changes += [(s.started, keys.index((s.step, s.concurrency))) for s in launch.ladder] or [
            (datetime.fromisoformat(launch.started).timestamp(), -1)
        ]
    times, steps = np.array(sorted(changes)).T
    first = np.full(group.rows.part_starts[-1], np.inf)
    np.fmin.at(first, calls.row, calls["started"])
    found: Floats = steps[np.searchsorted(times, first, side="right") - 1]
    return np.where(np.isfinite(first), found, -1)


def _score(
    group: Group, name: str, rows: Mask, calls: CallArrays, measured: Mask
) -> StepScore | None:
    own = group.where(rows[group.indices])
    if not own.any():
        return None
    successes = (group.passed & own).sum(axis=1)
    found = curve([per_task(successes, own.sum(axis=1))[:, :1]])
    costs, cost = calls["cost"][measured & calls.of(group)], None
    if (
        successes.any()
        and costs.size
        and np.isfinite(group.rows.numbers["cost"][group.grid[own]]).all()
    ):
        requests = group.rows.numbers["requests"][group.grid[own]].sum()
        cost = float(np.nanmean(costs) * requests / successes.sum())
    return StepScore(
        group.setup.id, name, int(own.sum()), found.values[0], found.intervals[0], cost
    )
