"""This module finds tasks that every model in a run fails alike, whose goal may be wrong."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tausweep.check.findings import Finding, Kind
from tausweep.episode.outcomes import FINISHED
from tausweep.episode.strategies.registry import BASELINES
from tausweep.errors import UsageError
from tausweep.messages import Json
from tausweep.replay.stored import episodes, failed_checks
from tausweep.store.reader import Run
from tausweep.store.record import StoredTask
from tausweep.world.database import canonical_json
from tausweep.world.domain import Domain
from tausweep.world.task import Task

_COLUMNS = ["setup", "task_id", "agent", "reward", "stop", "checks", "diff"]


class _Ending(NamedTuple):
    diff: frozenset[tuple[tuple[str, str | None], ...]]
    unmet: tuple[str, ...]


def agreed_failures(run: Run, domain: Domain, tasks: Sequence[Task]) -> Iterator[Finding]:
    """Find each task that no episode passes, and where most of each agent's end alike."""
    shared = _shared_tasks(run, domain, tasks)
    endings: dict[str, dict[str, Counter[_Ending | None]]] = defaultdict(
        lambda: defaultdict(Counter)
    )
    passed = set()
    for row in episodes(run, _COLUMNS):
        if (row["setup"], row["task_id"]) in shared:
            endings[row["task_id"]][row["agent"]][_ending(row)] += 1
            if row["reward"]:
                passed.add(row["task_id"])
    for task in tasks:
        if task.id in endings and task.id not in passed:
            yield from _agreement(task.id, list(endings[task.id].values()))


def _shared_tasks(run: Run, domain: Domain, tasks: Sequence[Task]) -> set[tuple[str, str]]:
    """Find the setups and task ids in which the run tried a model on exactly these tasks."""
    ours = set(map(_identity, tasks))
    setups = [s for s in run.record.setups if s.measured.agent.strategy not in BASELINES]
    shared = {
        (setup.id, task.id)
        for setup in setups
        if setup.measured.domain == domain.name
        for task in run.suite(setup).tasks
        if _identity(task) in ours
    }
    if not shared:
        held = dict.fromkeys(f"{s.measured.domain} ({s.measured.split})" for s in setups)
        raise UsageError(
            f"{run.location} tried no model on these {domain.name} tasks; it has "
            f"{', '.join(held) or 'only scripted agents'}: give the domain and the --split or "
            "--tasks that it ran, or another run."
        )
    return shared


def _identity(task: Task | StoredTask) -> bytes:
    """A task that was corrected after the run is no longer the one that failed."""
    actions = [(action.name, dict(action.arguments)) for action in task.actions]
    return canonical_json([task.id, task.instruction, actions, task.outputs])


def _ending(row: Json) -> _Ending | None:
    """Return None for a conversation that was cut short, which shows nothing about the goal."""
    if row["stop"] not in FINISHED:
        return None
    unmet = failed_checks(row["checks"])
    diff = row["diff"] if any(c["kind"] == "db" for c in unmet) else ()
    others = tuple(f"{c['kind']} {c['name']!r}" for c in unmet if c["kind"] != "db")
    return _Ending(frozenset(tuple(each.items()) for each in diff or ()), others)


def _agreement(task_id: str, agents: list[Counter[_Ending | None]]) -> Iterator[Finding]:
    ending = agents[0].most_common(1)[0][0]
    alike, total = sum(each[ending] for each in agents), sum(each.total() for each in agents)
    if ending is None or alike < 2 or any(2 * each[ending] <= each.total() for each in agents):
        return
    who = "the one agent" if len(agents) == 1 else f"all {len(agents)} agents"
    message = f"none of {total} episodes passes, and {alike}, from {who}, end alike"
    if ending.unmet:
        message += f", missing {', '.join(ending.unmet)}"
    diff = [dict(each) for each in sorted(ending.diff, key=str)]
    yield Finding(Kind.AGREED_FAILURE, task_id, message, diff)
