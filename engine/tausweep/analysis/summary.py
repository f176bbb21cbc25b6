"""Everything that a report says about each group."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tausweep.analysis import annotations
from tausweep.analysis.pass_k import pass_hat
from tausweep.analysis.published import Published, published
from tausweep.analysis.scores import Scores, by_k, score
from tausweep.analysis.standing import Standing, standing
from tausweep.analysis.status import replayed_after_crash
from tausweep.analysis.tables.calls import timeouts
from tausweep.analysis.tables.groups import Group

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
    found = []
    for run in dict.fromkeys(group.run for group in groups):
        own = [group for group in groups if group.run is run]
        late, classes, faults = timeouts(own), annotations.classes(run), annotations.faults(run)
        crashes = replayed_after_crash(run, own)
        for group in own:
            key, scores = group.setup.id, score(group)
            annotated = classes.get(key), faults.get(key)
            details = _details(group, scores, late[group], crashes[key], *annotated)
            found.append(Summary(group, scores, details))
    return found


def dropped_stops(group: Group) -> list[str]:
    return list(group.setup.measured.rules.get("dropped_stops") or ())


def _details(
    group: Group,
    scores: Scores,
    late: dict[str, int],
    crashes: int,
    classes: annotations.Classes | None,
    faults: annotations.Faults | None,
) -> Details:
    successes, trials = group.tally
    departed = group.where(group.column("departure") == 1)
    dropped = group.ended(dropped_stops(group))
    sent = group.setup.measured.agent.sent

    def ids(chosen: NDArray[np.bool_]) -> list[str]:
        return [group.tasks[at].id for at in np.flatnonzero(chosen & (trials > 0)).tolist()]

    return Details(
        noop=_noop(group),
        departures_failed=_recount(group, departed, group.scored),
        upstream_dropped=_recount(group, dropped, group.scored & ~dropped),
        stops=group.stops(),
        flags=group.flags(),
        output_cap=next((sent[name] for name in _CAPS if sent.get(name) is not None), None),
        timeouts=late,
        replayed_after_crash=crashes,
        always_pass=ids(successes == trials),
        always_fail=ids(successes == 0),
        flaky=ids((successes > 0) & (successes < trials)),
        by_writes=_by_writes(group),
        published=published(group),
        leaderboard=standing(group, scores),
        triage=classes,
        model_labelled_faults=faults,
    )


def _noop(group: Group) -> Noop:
    successes, trials = group.tally
    free = np.array([task.noop_passes for task in group.tasks])
    among = free[trials > 0] if trials.any() else free
    rest = pass_hat(successes[~free], trials[~free])
    return Noop(int(among.sum()), float(among.mean()), by_k(rest))


def _recount(group: Group, failed: NDArray[np.bool_], counted: NDArray[np.bool_]) -> Recount | None:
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
