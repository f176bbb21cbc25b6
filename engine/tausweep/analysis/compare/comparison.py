"""A candidate against its baseline: scores, tasks, cost, latency and the gate's verdict."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from tausweep.analysis.compare import manifest_diff
from tausweep.analysis.compare.pairing import Pair, pair_up
from tausweep.analysis.compare.significance import (
    GateVerdict,
    Outcome,
    ScoreDelta,
    Tally,
    differences,
    verdicts,
)
from tausweep.analysis.names import agent_names
from tausweep.analysis.pass_k import Floats, percentile
from tausweep.analysis.scores import by_k, total_cost
from tausweep.analysis.tables.calls import CallArrays, load_calls
from tausweep.analysis.tables.columns import PARTIES
from tausweep.analysis.tables.groups import Group
from tausweep.store.reader import Run

_SWING = 0.5
"""A task broke, or was fixed, when its rate of success moved by at least this much."""
_WORST_FIRST: tuple[Outcome, ...] = (
    "incomplete", "regressed", "too close to tell", "within the margin", "improved",
)  # fmt: skip


@dataclass(frozen=True)
class Side:
    runs: list[str]
    agent: str
    model: str | None
    episodes: int
    cost_per_episode: float | None
    episode_seconds: float | None
    latency_p50: float | None
    latency_p95: float | None


@dataclass(frozen=True)
class TaskChange:
    task_id: str
    baseline: tuple[int, int]
    """Each side is a pair of successes and trials."""
    candidate: tuple[int, int]


@dataclass(frozen=True)
class Compared:
    domain: str
    complete: bool
    tasks: int
    baseline: Side
    candidate: Side
    pass_hat: dict[int, ScoreDelta]
    verdict: GateVerdict | None
    """The verdict is None while no task is scored on both sides."""
    broke: list[TaskChange]
    fixed: list[TaskChange]
    caveats: list[str]
    differences: list[manifest_diff.Change]


@dataclass(frozen=True)
class Comparison:
    complete: bool
    outcome: Outcome
    margin: float
    pairs: list[Compared]
    left_out: list[str]
    differences: list[manifest_diff.Change]


def compare(
    baselines: Sequence[Sequence[Group]],
    candidate: Sequence[Group],
    *,
    margin: float = 0.0,
    shared: bool = False,
) -> Comparison:
    pairs, left_out = pair_up(baselines, candidate, shared)
    calls = {side[0].run: load_calls(side[0], ["latency"]) for side in (*baselines, candidate)}
    names = {
        (group.run, group.setup.id): name
        for side in (*baselines, candidate)
        for group, name in agent_names(side).items()
    }
    found = [_compared(pair, calls, names) for pair in pairs]
    judged = [at for at, each in enumerate(found) if each.pass_hat]
    trials = [_trials(found[at]) for at in judged]
    decided = verdicts([found[at].pass_hat[1] for at in judged], trials, margin)
    for at, verdict in zip(judged, decided, strict=True):
        outcome = verdict.outcome if found[at].complete else "incomplete"
        found[at] = replace(found[at], verdict=replace(verdict, outcome=outcome))
    outcomes = {each.verdict.outcome if each.verdict else "incomplete" for each in found}
    pooled = dict.fromkeys(group.run for pair in pairs for group in pair.baselines)
    records = [manifest_diff.of_run(run.record) for run in pooled]
    return Comparison(
        complete="incomplete" not in outcomes,
        outcome=next(outcome for outcome in _WORST_FIRST if outcome in outcomes),
        margin=margin,
        pairs=found,
        left_out=left_out,
        differences=manifest_diff.changes(records, manifest_diff.of_run(candidate[0].run.record)),
    )


def _compared(
    pair: Pair, calls: dict[Run, CallArrays], names: dict[tuple[Run, str], str]
) -> Compared:
    before, after = _tally(pair.baselines), _tally([pair.candidate])
    both = np.flatnonzero((before.trials > 0) & (after.trials > 0))
    found = []
    if both.size:
        found = differences(*(Tally(s.successes[both], s.trials[both]) for s in (before, after)))
    swings = after.successes[both] / after.trials[both]
    swings -= before.successes[both] / before.trials[both]

    def moved(by: Floats) -> list[TaskChange]:
        chosen = both[np.argsort(-by, kind="stable")[: np.sum(by >= _SWING - 1e-9)]]
        return [
            TaskChange(
                pair.candidate.tasks[at].id,
                (int(before.successes[at]), int(before.trials[at])),
                (int(after.successes[at]), int(after.trials[at])),
            )
            for at in chosen
        ]

    records = [manifest_diff.of_setup(group.setup) for group in pair.baselines]
    return Compared(
        domain=pair.candidate.setup.measured.domain,
        complete=all(group.complete for group in (*pair.baselines, pair.candidate)),
        tasks=int(both.size),
        baseline=_side(pair.baselines, calls, names),
        candidate=_side([pair.candidate], calls, names),
        pass_hat=by_k(found),
        verdict=None,
        broke=moved(-swings),
        fixed=moved(swings),
        caveats=pair.caveats,
        differences=manifest_diff.changes(records, manifest_diff.of_setup(pair.candidate.setup)),
    )


def _tally(groups: Sequence[Group]) -> Tally:
    return Tally(
        np.sum([group.passed.sum(axis=1) for group in groups], axis=0),
        np.sum([group.scored.sum(axis=1) for group in groups], axis=0),
    )


def _trials(pair: Compared) -> float:
    return 2 / (pair.tasks / pair.baseline.episodes + pair.tasks / pair.candidate.episodes)


def _side(
    groups: Sequence[Group], calls: dict[Run, CallArrays], names: dict[tuple[Run, str], str]
) -> Side:
    durations = np.concatenate([group.column("duration") for group in groups])
    latencies = np.concatenate([_agent_latency(calls[group.run], group) for group in groups])
    cost, last = total_cost(groups), groups[-1]
    return Side(
        runs=[group.run.location for group in groups],
        agent=names[last.run, last.setup.id],
        model=last.setup.measured.agent.model,
        episodes=len(durations),
        cost_per_episode=None if cost is None else cost / len(durations),
        episode_seconds=percentile(durations, 50),
        latency_p50=percentile(latencies, 50),
        latency_p95=percentile(latencies, 95),
    )


def _agent_latency(calls: CallArrays, group: Group) -> Floats:
    return calls["latency"].compress(calls.of(group) & (calls.by == PARTIES.index("agent")))
