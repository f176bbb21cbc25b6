"""Everything that a report says about each group."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from tausweep.analysis import annotations
from tausweep.analysis.pass_k import Mask, pass_hat
from tausweep.analysis.published import Published, published
from tausweep.analysis.scores import Scores, by_k, score
from tausweep.analysis.standing import Standing, standing
from tausweep.analysis.status import replayed_after_crash
from tausweep.analysis.tables.calls import timeouts
from tausweep.analysis.tables.groups import Group, by_run
from tausweep.store.reader import Run

_CAPS = ("max_tokens", "max_completion_tokens", "max_output_tokens")


@dataclass(frozen=True)
class Noop:
    """Doing nothing gets `score` at every k. The rest are the tasks that it fails."""

    tasks: int
    score: float
    pass_hat_on_the_rest: dict[int, float]


@dataclass(frozen=True)
class Recount:
    """A recount is the score with some episodes counted another way."""

    episodes: int
    pass_hat: dict[int, float]


@dataclass(frozen=True)
class Writes:
    writes: int
    tasks: int
    pass_1: float


@dataclass(frozen=True)
class Details:
    noop: Noop
    departures_failed: Recount | None
    upstream_dropped: Recount | None
    stops: dict[str, int]
    flags: dict[str, int]
    output_cap: int | None
    timeouts: dict[str, int]
    always_pass: list[str]
    always_fail: list[str]
    flaky: list[str]
    by_writes: list[Writes]
    published: list[Published]
    leaderboard: Standing | None
    triage: annotations.Classes | None
    model_labelled_faults: annotations.Faults | None
    replayed_after_crash: int
    """These scored episodes had another try after the agent raised an exception."""


@dataclass(frozen=True, eq=False)
class Summary:
    group: Group
    scores: Scores
    details: Details


def summarise(groups: Sequence[Group]) -> list[Summary]:
    return [summary for run, own in by_run(groups).items() for summary in _summaries(run, own)]


def dropped_stops(group: Group) -> list[str]:
    return list(group.setup.measured.rules.get("dropped_stops") or ())


def _summaries(run: Run, groups: Sequence[Group]) -> Iterator[Summary]:
    late, classes, faults = timeouts(groups), annotations.classes(run), annotations.faults(run)
    crashes = replayed_after_crash(run, groups)
    for group in groups:
        successes, trials = group.tally
        scores, sent = score(group), group.setup.measured.agent.sent
        departed = group.where(group.column("departure") == 1)
        dropped = group.ended(dropped_stops(group))
        details = Details(
            noop=_noop(group),
            departures_failed=_recount(group, departed, group.scored),
            upstream_dropped=_recount(group, dropped, group.scored & ~dropped),
            stops=group.stops(),
            flags=group.flags(),
            output_cap=next((sent[name] for name in _CAPS if sent.get(name) is not None), None),
            timeouts=late[group],
            replayed_after_crash=crashes[group.setup.id],
            always_pass=_task_ids(group, successes == trials),
            always_fail=_task_ids(group, successes == 0),
            flaky=_task_ids(group, (successes > 0) & (successes < trials)),
            by_writes=_by_writes(group),
            published=published(group),
            leaderboard=standing(group, scores),
            triage=classes.get(group.setup.id),
            model_labelled_faults=faults.get(group.setup.id),
        )
        yield Summary(group, scores, details)


def _task_ids(group: Group, chosen: Mask) -> list[str]:
    """Name the chosen tasks that have a scored trial."""
    return [group.tasks[at].id for at in np.flatnonzero(chosen & (group.tally.trials > 0)).tolist()]


def _noop(group: Group) -> Noop:
    successes, trials = group.tally
    free = np.array([task.noop_passes for task in group.tasks])
    among = free[trials > 0] if trials.any() else free
    rest = pass_hat(successes[~free], trials[~free])
    return Noop(int(among.sum()), float(among.mean()), by_k(rest))


def _recount(group: Group, failed: Mask, counted: Mask) -> Recount | None:
    if not failed.any():
        return None
    values = pass_hat((group.passed & ~failed).sum(axis=1), counted.sum(axis=1))
    return Recount(int(failed.sum()), by_k(values))


def _by_writes(group: Group) -> list[Writes]:
    successes, trials = group.tally
    rates = successes[trials > 0] / trials[trials > 0]
    writes = np.array([task.writes for task in group.tasks])[trials > 0]
    return [
        Writes(number, int((writes == number).sum()), float(rates[writes == number].mean()))
        for number in sorted(set(writes.tolist()))
    ]
