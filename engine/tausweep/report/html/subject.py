"""What a page is about: some runs' scores, and perhaps a verdict on the last of them."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from tausweep.analysis.compare.comparison import Classify, Compared, compare_pairs
from tausweep.analysis.compare.gate import Gate
from tausweep.analysis.compare.pairing import Pair, pair_up
from tausweep.analysis.names import conditions, run_name
from tausweep.analysis.pivots import series
from tausweep.analysis.summary import Summary
from tausweep.analysis.tables.episodes import Cell
from tausweep.analysis.tables.groups import Group, by_run
from tausweep.errors import UsageError
from tausweep.messages import Json
from tausweep.report.blocks import Block, Note, count, some
from tausweep.report.compare.comparison import comparison_report

Explain = Callable[[Sequence[Cell]], Mapping[Cell, Json]]
"""It says what triage would of these failed episodes."""
_MOST_CHANGES = 50


@dataclass(frozen=True)
class Verdict:
    """`blocks` are what the command prints. Without an `Answer`, they say why there is none."""

    blocks: Sequence[Block]
    pairs: Sequence[tuple[Pair, Compared]] = ()


@dataclass(frozen=True)
class Subject:
    summaries: Sequence[Summary]
    verdict: Verdict | None = None
    explain: Explain | None = None


@dataclass(frozen=True)
class Change:
    """A task's successes and trials on each side, and a trial of each that shows the change."""

    kind: str
    counts: tuple[tuple[int, int], tuple[int, int]]
    before: Cell
    after: Cell


def last_against_earlier(groups: Sequence[Group], classify: Classify | None) -> Verdict | None:
    """Compare the last run's agents with the same agents in the complete runs before it."""
    last = groups[-1].run
    tonight = [group for group in groups if group.run is last]
    agents = [_agent(group) for group in tonight]
    earlier = by_run(
        group
        for group in groups
        if group.run is not last and group.complete and _agent(group) in agents
    )
    if not earlier:
        return None
    known = {_agent(group) for night in earlier.values() for group in night}
    candidate = [group for group in tonight if _agent(group) in known]
    if not all(group.complete for group in candidate):
        return Verdict([Note(f"There is no verdict yet, as {run_name(last)} is incomplete.")])
    try:
        pairs, _ = pair_up([*earlier.values()], candidate, shared=True)
    except UsageError as error:
        return Verdict([Note(f"There is no verdict. {error}")])
    found = compare_pairs(pairs, [*earlier.values(), candidate], Gate(), classify)
    blocks = list(comparison_report(found, candidate, candidate))
    return Verdict(blocks, list(zip(pairs, found.pairs, strict=True)))


def changes(pair: Pair, found: Compared) -> Iterator[Change]:
    places = {task.id: at for at, task in enumerate(pair.candidate.tasks)}
    kinds = {"broke": found.broke, "fell, perhaps by chance": found.fell, "fixed": found.fixed}
    for kind, tasks in kinds.items():
        for task in tasks[:_MOST_CHANGES]:
            at, fixed = places[task.task_id], kind == "fixed"
            before = _trial(pair.baselines[::-1], at, passed=not fixed)
            after = _trial([pair.candidate], at, passed=fixed)
            yield Change(kind, (task.baseline, task.candidate), before, after)


def gaps_in_trends(summaries: Sequence[Summary]) -> Iterator[Note]:
    """Say why a run of an agent has no point on that agent's longest line."""
    lines = defaultdict(list)
    for nights in series(summaries):
        lines[_agent(nights[0].group)].append(nights)
    for (domain, label), own in lines.items():
        longest = max(own, key=len)
        drawn = {night.group.run for night in longest}
        for night in (night for nights in own for night in nights):
            if night.group.run not in drawn:
                reason = _difference(longest[-1].group, night.group)
            elif night in longest and len(longest) > 1 and not night.scores.episodes:
                reason = "it scored no episode"
            else:
                continue
            name = run_name(night.group.run)
            yield Note(f"{name} is not in the trend of {domain} · {label}, as {reason}.")


def _difference(usual: Group, group: Group) -> str:
    theirs, ours = usual.setup.task_ids, group.setup.task_ids
    reasons = [
        f"it {verb} {count(len(ids), 'task')} ({some(sorted(ids), room=60)})"
        for verb, ids in (("lacks", {*theirs} - {*ours}), ("adds", {*ours} - {*theirs}))
        if ids
    ]
    was, now = (conditions(each.setup.measured) for each in (usual, group))
    reasons += [f"its {name} is {value}" for name, value in now.items() if was.get(name) != value]
    return " and ".join(reasons) or "its agent's strategy or provider differs"


def _trial(groups: Sequence[Group], task: int, passed: bool) -> Cell:
    return next(
        Cell(group, task, trial)
        for group in groups
        for trial in range(group.grid.shape[1])
        if group.scored[task, trial] and group.passed[task, trial] == passed
    )


def _agent(group: Group) -> tuple[str, str]:
    return group.setup.measured.domain, group.setup.measured.label
