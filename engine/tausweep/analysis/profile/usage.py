"""Where a run's money and time went."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime

import numpy as np

from tausweep.analysis.names import agent_names
from tausweep.analysis.pass_k import Floats
from tausweep.analysis.profile.bill import Bill, Saving
from tausweep.analysis.profile.bottleneck import Bottleneck, Load, Time, bottleneck
from tausweep.analysis.profile.ladder import Step, ladder
from tausweep.analysis.profile.model_usage import ModelUsage, usage_of
from tausweep.analysis.profile.savings import merged, savings
from tausweep.analysis.profile.speed import arrivals, at_agents_endpoint, slowdown
from tausweep.analysis.profile.unscored import unscored_costs
from tausweep.analysis.scores import known_total, total_cost
from tausweep.analysis.tables.calls import CallArrays, load_calls, model_of, owners, timeouts
from tausweep.analysis.tables.columns import STORED_ROLES, UNMETERED
from tausweep.analysis.tables.groups import Group
from tausweep.analysis.tables.rows import Rows
from tausweep.store.record import LaunchRecord

_FIELDS = (
    "started", "queue_wait", "retry_wait", "latency", "attempts", "rate_limited", "input_tokens",
    "cached_tokens", "cache_write_tokens", "output_tokens", "reasoning_tokens", "cost", "spent",
    "first_token",
)  # fmt: skip
_TASKS_LISTED = 10
_BINS, _PER_BIN = 60, 20
_PAUSE = 60.0
"""After this many seconds with no request in flight, the run is taken to have been stopped."""
_BRIEF = 5.0
"""A launch of fewer seconds than this spends most of its CPU on starting up."""


@dataclass(frozen=True)
class TaskCost:
    domain: str
    task_id: str
    episodes: int
    cost: float


@dataclass(frozen=True)
class Timeline:
    """Replies are binned by arrival, `step` seconds a bin, without pauses between launches."""

    step: float
    requests_per_second: list[float]
    tokens_per_second: list[float]
    input_tokens_per_second: list[float]
    output_tokens_per_second: list[float]


@dataclass(frozen=True)
class Profile:
    run: str
    complete: bool
    simulated: bool
    episodes: int
    requests: int
    unpriced_requests: int
    cost: float | None
    priced_cost: float | None
    unusable_requests: int
    unusable_cost: float | None
    unscored_requests: int
    unscored_cost: float | None
    """What the replies in episodes that are not scored cost. `cost` leaves it out."""
    usage: list[ModelUsage]
    dearest_tasks: list[TaskCost]
    timeouts: dict[str, int]
    seconds: float | None
    time: Time | None
    timeline: Timeline | None
    bottleneck: Bottleneck | None
    ladder: list[Step]
    savings: list[Saving]


def profile(groups: Sequence[Group], latency: float | None = None) -> Profile:
    """`groups` are all those of one run. `latency` is the wait that a ladder's step may have."""
    run, calls = groups[0].run, load_calls(groups[0], _FIELDS)
    usage, saved = [], []
    for bill in _bills(groups, calls):
        usage += _by_agent(bill, groups)
        saved += savings(bill)
    ends, served = arrivals(calls), at_agents_endpoint(groups, calls)
    timeline, steps = _timeline(calls, ends), ladder(groups, calls, ends, served, latency)
    seconds = timeline.step * len(timeline.requests_per_second) if timeline else None
    time = _time(groups[0].rows, calls) if timeline else None
    late = sum(map(Counter, timeouts(groups).values()), Counter[str]())
    episodes = sum(group.indices.size for group in groups)
    unusable = calls["cost"][calls["spent"] == 1]
    unscored = np.array(unscored_costs(run), np.float64)
    found = None
    if seconds and time:
        launches = run.record.launches
        load = Load(
            seconds=seconds,
            episodes=episodes,
            cpu=_cpu(launches),
            rate_limited=sum(each.rate_limited for each in usage),
            retries=sum(each.retries for each in usage),
            timeouts=late.total(),
            usage=usage,
            slowdown=slowdown(calls, ends, served),
            ladder=steps,
        )
        found = bottleneck(time, load, launches[-1] if launches else None)
    return Profile(
        run=run.location,
        complete=all(group.complete for group in groups),
        simulated=any(group.setup.simulated for group in groups),
        episodes=episodes,
        requests=len(calls.row),
        unpriced_requests=sum(each.unpriced_requests for each in usage),
        cost=total_cost(groups),
        priced_cost=float(np.nansum(groups[0].rows.numbers["priced_cost"])) or None,
        unusable_requests=len(unusable),
        unusable_cost=known_total(unusable),
        unscored_requests=len(unscored),
        unscored_cost=known_total(unscored),
        usage=usage,
        dearest_tasks=_most_expensive(groups),
        timeouts=dict(late),
        seconds=seconds,
        time=time,
        timeline=timeline,
        bottleneck=found,
        ladder=steps,
        savings=merged(saved),
    )


def _bills(groups: Sequence[Group], calls: CallArrays) -> Iterator[Bill]:
    roles: dict[tuple[str, str], int] = {}
    role_of = np.zeros((len(groups), len(STORED_ROLES)), np.int32)
    for side, by in enumerate(STORED_ROLES):
        for at, group in enumerate(groups):
            role = by, model_of(group.setup.measured, by)
            role_of[at, side] = roles.setdefault(role, len(roles))
    whose = role_of[owners(groups)[calls.row], calls.by]
    chosen = ((role, np.flatnonzero(whose == at)) for role, at in roles.items())
    return (Bill(*role, groups[0].run.record, calls, own) for role, own in chosen if own.size)


def _by_agent(bill: Bill, groups: Sequence[Group]) -> list[ModelUsage]:
    """Split the bill of a model that several agents use."""
    places = defaultdict(list)
    names = agent_names(groups)
    for at, group in enumerate(groups):
        if bill.by == "agent" and model_of(group.setup.measured, "agent") == bill.model:
            places[names[group]].append(at)
    if len({groups[own[0]].setup.measured.label for own in places.values()}) < 2:
        return [usage_of(bill)]
    whose = owners(groups)[bill.calls.row[bill.own]]
    parts = ((name, bill.own[np.isin(whose, own)]) for name, own in places.items())
    return [
        replace(usage_of(replace(bill, own=own)), agent=name) for name, own in parts if own.size
    ]


def _most_expensive(groups: Sequence[Group]) -> list[TaskCost]:
    """Rank tasks by the mean cost of their priced episodes, over every agent."""
    costs: dict[tuple[str, str], list[Floats]] = defaultdict(list)
    for group in groups:
        for task, rows in zip(group.tasks, group.grid, strict=True):
            own = group.rows.numbers["cost"][rows[rows >= 0]]
            costs[group.setup.measured.domain, task.id].append(own[np.isfinite(own)])
    joined = {key: np.concatenate(values) for key, values in costs.items()}
    found = [TaskCost(*key, len(own), float(own.sum())) for key, own in joined.items() if own.any()]
    return sorted(found, key=lambda task: -task.cost / task.episodes)[:_TASKS_LISTED]


def _time(rows: Rows, calls: CallArrays) -> Time:
    durations, waits = rows.numbers["duration"], ("queue_wait", "retry_wait", "latency")
    limiter, retries, provider = (float(np.nansum(calls[field])) for field in waits)
    unmetered = 0.0
    if flagged := [rows.flags[flag] for flag in UNMETERED if flag in rows.flags]:
        own = np.any(flagged, axis=0)[: len(durations)]
        in_calls = sum(np.nansum(calls[field][own[calls.row]]) for field in waits)
        unmetered = max(0.0, float(np.nansum(durations[own]) - in_calls))
    engine = max(0.0, float(np.nansum(durations)) - limiter - retries - provider - unmetered)
    return Time(limiter, provider, retries, engine, unmetered)


def _timeline(calls: CallArrays, ends: Floats) -> Timeline | None:
    order = np.argsort(calls["started"])
    order = order[np.isfinite(ends)[order]]
    if not order.size:
        return None
    ends = ends[order]
    ends -= _time_stopped(calls["started"][order], ends)
    if ends.max() <= 0:
        return None
    bins = int(np.clip(len(ends) // _PER_BIN, 1, _BINS))
    step = float(ends.max()) / bins
    where = np.clip(ends // step, 0, bins - 1).astype(np.int64)
    tokens = (np.nan_to_num(calls[field])[order] for field in ("input_tokens", "output_tokens"))
    requests, read, written = (np.bincount(where, each, bins) / step for each in (None, *tokens))
    return Timeline(step, *(rate.tolist() for rate in (requests, read + written, read, written)))


def _time_stopped(starts: Floats, ends: Floats) -> Floats:
    """For each request, in order of start, give how long the run had been stopped before it."""
    idle = starts.copy()
    idle[1:] -= np.maximum.accumulate(ends)[:-1]
    idle[1:][idle[1:] <= _PAUSE] = 0
    return idle.cumsum(out=idle)


def _cpu(launches: Sequence[LaunchRecord]) -> float | None:
    """Give the share of its processes' time that the engine spent computing."""
    used = available = 0.0
    for launch in launches:
        try:
            lasted = datetime.fromisoformat(launch.ended or "") - datetime.fromisoformat(
                launch.started
            )
        except (ValueError, TypeError):
            continue  # killed, or still going
        if lasted.total_seconds() < _BRIEF:
            continue
        used += launch.cpu_seconds
        available += lasted.total_seconds() * launch.workers
    return used / available if available > 0 else None
