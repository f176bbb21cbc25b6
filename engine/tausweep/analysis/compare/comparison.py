"""A candidate against its baseline: scores, tasks, cost, latency and the gate's verdict."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from tausweep.analysis.compare import manifest_diff
from tausweep.analysis.compare.gate import Gate
from tausweep.analysis.compare.pairing import Pair, pair_up
from tausweep.analysis.compare.significance import (
    GateVerdict,
    Outcome,
    ScoreDelta,
    differences,
    verdicts,
)
from tausweep.analysis.compare.task_changes import significant_drops
from tausweep.analysis.compare.twins import MemoryGap, memory_gap
from tausweep.analysis.compare.usage import Rise, rise
from tausweep.analysis.names import agent_names
from tausweep.analysis.pass_k import Counts, Floats, Tally, percentile
from tausweep.analysis.profile.speed import (
    AGENT,
    FIELDS,
    MEASURED,
    Speed,
    arrivals,
    busy_seconds,
    speed,
)
from tausweep.analysis.scores import by_k, total_cost
from tausweep.analysis.tables.calls import CallArrays, load_calls
from tausweep.analysis.tables.groups import Group
from tausweep.errors import UsageError
from tausweep.store.reader import Run

Classify = Callable[[Sequence[Group]], Counter[str]]
"""It counts the classes of the groups' failures, or of a sample of them."""
_SWING = 0.5
_BEYOND_NOISE = 2.5
"""Standard errors, by which one of the six classes of failure rises by chance on 1 night in 25."""
_WORST_FIRST: tuple[Outcome, ...] = (
    "incomplete", "regressed", "too close to tell", "within the margin", "improved",
)  # fmt: skip


@dataclass(frozen=True)
class SideTotals:
    runs: list[str]
    agent: str
    model: str | None
    episodes: int
    cost_per_episode: float | None
    episode_seconds: float | None
    latency_p50: float | None
    latency_p95: float | None
    run_ids: list[str]
    tags: list[dict[str, str]]
    speed: Speed
    """That of the agent's replies, over the time in which the setup had a request in flight."""


@dataclass(frozen=True)
class TaskChange:
    task_id: str
    baseline: tuple[int, int]
    """Each side is a pair of successes and trials."""
    candidate: tuple[int, int]


@dataclass(frozen=True)
class NewFailure:
    """The class of failure that rose most, with its share of each side's episodes."""

    kind: str
    baseline: float
    candidate: float


@dataclass(frozen=True)
class Compared:
    domain: str
    complete: bool
    tasks: int
    baseline: SideTotals
    candidate: SideTotals
    pass_hat: dict[int, ScoreDelta]
    verdict: GateVerdict | None
    """The verdict is None while no task is scored on both sides."""
    broke: list[TaskChange]
    fixed: list[TaskChange]
    fell: list[TaskChange]
    """These tasks' rates fell by half or more, which their flakiness may explain."""
    caveats: list[str]
    differences: list[manifest_diff.FieldChange]
    pinned: bool
    cost: Rise | None
    latency: Rise | None
    failed: list[str]
    """The gates that it failed: pass^1, cost or latency."""
    new_failure: NewFailure | None = None
    memory_gap: MemoryGap | None = None


@dataclass(frozen=True)
class Comparison:
    complete: bool
    outcome: Outcome
    margin: float
    pairs: list[Compared]
    left_out: list[str]
    differences: list[manifest_diff.FieldChange]


def compare(
    baselines: Sequence[Sequence[Group]],
    candidate: Sequence[Group],
    *,
    gate: Gate | None = None,
    shared: bool = False,
    classify: Classify | None = None,
) -> Comparison:
    pairs, left_out = pair_up(baselines, candidate, shared)
    found = compare_pairs(pairs, [*baselines, candidate], gate or Gate(), classify)
    return replace(found, left_out=left_out)


def compare_pairs(
    pairs: Sequence[Pair],
    runs: Sequence[Sequence[Group]],
    gate: Gate,
    classify: Classify | None,
    retest: Callable[[Pair], Outcome] | None = None,
) -> Comparison:
    """`runs` hold the pairs' groups. `retest` gives outcomes in place of the fixed test."""
    used = {group.run: group for pair in pairs for group in (*pair.baselines, pair.candidate)}
    calls = {run: load_calls(group, FIELDS) for run, group in used.items()}
    names = {
        (group.run, group.setup.id): name
        for side in runs
        for group, name in agent_names(side).items()
    }
    found = [_compared(pair, calls, names, gate) for pair in pairs]
    judged = [at for at, each in enumerate(found) if each.pass_hat]
    trials = [_trials(pairs[at]) for at in judged]
    decided = verdicts([found[at].pass_hat[1] for at in judged], trials, gate.margin)
    for at, verdict in zip(judged, decided, strict=True):
        each, outcome = found[at], verdict.outcome
        if not each.complete:
            outcome = "incomplete"
        elif retest:
            outcome = retest(pairs[at])
        fell = each.complete and each.pass_hat[1].difference < 0
        found[at] = replace(
            each,
            verdict=replace(verdict, outcome=outcome),
            failed=["pass^1"] * (outcome == "regressed") + each.failed,
            new_failure=_new_failure(pairs[at], classify) if classify and fell else None,
        )
    outcomes = {each.verdict.outcome if each.verdict else "incomplete" for each in found}
    if any(each.failed for each in found):
        outcomes.add("regressed")
    pooled = dict.fromkeys(group.run for pair in pairs for group in pair.baselines)
    records = [manifest_diff.of_run(run.record) for run in pooled]
    candidate = manifest_diff.of_run(pairs[0].candidate.run.record)
    return Comparison(
        complete="incomplete" not in outcomes,
        outcome=next(outcome for outcome in _WORST_FIRST if outcome in outcomes),
        margin=gate.margin,
        pairs=found,
        left_out=[],
        differences=manifest_diff.changes(records, candidate),
    )


def pooled_tally(groups: Sequence[Group]) -> Tally:
    return Tally(*np.sum([group.tally for group in groups], axis=0))


def _compared(
    pair: Pair, calls: dict[Run, CallArrays], names: dict[tuple[Run, str], str], gate: Gate
) -> Compared:
    sides = pooled_tally(pair.baselines), pair.candidate.tally
    both = np.flatnonzero((sides[0].trials > 0) & (sides[1].trials > 0))
    before, after = (Tally(side.successes[both], side.trials[both]) for side in sides)
    falls = before.successes / before.trials - after.successes / after.trials
    broke, halved = significant_drops(before, after), np.flatnonzero(falls >= _SWING - 1e-9)

    def moved(chosen: Counts) -> list[TaskChange]:
        return [
            TaskChange(
                pair.candidate.tasks[both[at]].id,
                (int(before.successes[at]), int(before.trials[at])),
                (int(after.successes[at]), int(after.trials[at])),
            )
            for at in sorted(chosen.tolist(), key=lambda at: -abs(falls[at]))
        ]

    complete = all(group.complete for group in (*pair.baselines, pair.candidate))
    rises, unchecked = _rises(pair, calls, gate if complete else Gate())
    records = [manifest_diff.of_setup(group.setup) for group in pair.baselines]
    pass_hat = by_k(differences(before, after) if both.size else [])
    setups = pair.baselines[-1].setup, pair.candidate.setup
    return Compared(
        domain=pair.candidate.setup.measured.domain,
        complete=complete,
        tasks=int(both.size),
        baseline=_side(pair.baselines, calls, names),
        candidate=_side([pair.candidate], calls, names),
        pass_hat=pass_hat,
        verdict=None,
        broke=moved(broke),
        fixed=moved(significant_drops(after, before)),
        fell=moved(np.setdiff1d(halved, broke)),
        caveats=unchecked + pair.caveats,
        differences=manifest_diff.changes(records, manifest_diff.of_setup(pair.candidate.setup)),
        pinned=pair.pinned,
        cost=rises["cost"],
        latency=rises["latency"],
        failed=[name for name, each in rises.items() if each and each.regressed],
        memory_gap=memory_gap(*setups, pass_hat.get(1)) if complete else None,
    )


def _rises(
    pair: Pair, calls: dict[Run, CallArrays], gate: Gate
) -> tuple[dict[str, Rise | None], list[str]]:
    """Compare cost and latency, and give a warning for each gate that could not be checked."""

    def grid(group: Group, by_row: Floats) -> Floats:
        return np.where(group.scored, np.append(by_row, np.nan)[group.grid], np.nan)

    def cost(group: Group) -> Floats:
        return grid(group, group.rows.numbers["cost"])

    def latency(group: Group) -> Floats:
        made, rows = calls[group.run], group.rows.part_starts[-1]
        own = (made.by == AGENT) & np.isfinite(made["latency"])
        replies = np.bincount(made.row[own], minlength=rows)
        seconds = np.bincount(made.row[own], made["latency"][own], rows)
        return grid(group, seconds / np.where(replies, replies, np.nan))

    priced = [group for group in pair.baselines if total_cost([group]) is not None]
    if total_cost([pair.candidate]) is None:
        if gate.max_cost_rise is not None:
            raise UsageError(
                f"The cost of {pair.candidate.setup.measured.label} is unknown, so "
                "--max-cost-rise cannot be checked: leave it out, or give the models' prices."
            )
        priced = []
    found = {
        "cost": rise([*map(cost, priced)], cost(pair.candidate), gate.max_cost_rise),
        "latency": rise(
            [*map(latency, pair.baselines)], latency(pair.candidate), gate.max_latency_rise
        ),
    }
    limits = {"cost": gate.max_cost_rise, "latency": gate.max_latency_rise}
    return found, [
        f"--max-{name}-rise was not checked, as it needs a {name} above 0 for two tasks a side."
        for name, each in found.items()
        if limits[name] is not None and not (each and each.interval)
    ]


def _new_failure(pair: Pair, classify: Classify) -> NewFailure | None:
    shares, sizes = [], []
    for groups in (pair.baselines, [pair.candidate]):
        counts, kinds = pooled_tally(groups), classify(groups)
        failing = 1 - float(counts.successes.sum() / counts.trials.sum())
        shares.append({kind: failing * number / kinds.total() for kind, number in kinds.items()})
        sizes.append(kinds.total() / failing if failing else int(counts.trials.sum()))
    before, after = shares
    kind = max(after, key=lambda kind: after[kind] - before.get(kind, 0.0))
    was, now = before.get(kind, 0.0), after[kind]
    pooled = (was * sizes[0] + now * sizes[1]) / sum(sizes)
    error = math.sqrt(pooled * (1 - pooled) * (1 / sizes[0] + 1 / sizes[1]))
    return NewFailure(kind, was, now) if now - was > _BEYOND_NOISE * error else None


def _trials(pair: Pair) -> float:
    """Return the harmonic mean of the two sides' trials, on the tasks that both have scored."""
    before, after = pooled_tally(pair.baselines).trials, pair.candidate.tally.trials
    both = (before > 0) & (after > 0)
    return float(2 / (1 / before[both].mean() + 1 / after[both].mean()))


def _side(
    groups: Sequence[Group], calls: dict[Run, CallArrays], names: dict[tuple[Run, str], str]
) -> SideTotals:
    durations = np.concatenate([group.column("duration") for group in groups])
    agents, seconds = [], 0.0
    for group in groups:
        all_calls = calls[group.run]
        own = all_calls.of(group)
        seconds += busy_seconds(all_calls["started"][own], arrivals(all_calls)[own])
        agents.append((all_calls, own & (all_calls.by == AGENT)))
    replies = {name: np.concatenate([each[name][own] for each, own in agents]) for name in MEASURED}
    latencies = replies["latency"]
    cost, last = total_cost(groups), groups[-1]
    return SideTotals(
        runs=[group.run.location for group in groups],
        agent=names[last.run, last.setup.id],
        model=last.setup.measured.agent.model,
        episodes=len(durations),
        cost_per_episode=None if cost is None else cost / len(durations),
        episode_seconds=percentile(durations, 50),
        latency_p50=percentile(latencies, 50),
        latency_p95=percentile(latencies, 95),
        run_ids=[group.run.record.run_id for group in groups],
        tags=[group.run.record.tags for group in groups],
        speed=speed(replies, seconds),
    )
