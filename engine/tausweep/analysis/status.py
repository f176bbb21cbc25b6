"""Whether a run is finished, and if not, why."""

import math
import re
import shlex
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from tausweep.analysis.profile.unscored import unscored_costs
from tausweep.analysis.tables.groups import Group, by_run, load_groups
from tausweep.messages import Json
from tausweep.store.reader import Run

_TASKS_NAMED = 12
_CAUSES_SHOWN = 3
_CAUSE_LENGTH = 200
_REMEDY = re.compile(r": resume with (?:(?P<larger>a larger --budget)|--budget none)(?=\.$)")
"""A stored cause ends like this if the same settings would stop the run again at once."""
_HEADROOM = 1.5
"""The first episodes to end are the short ones, so the rest cost more."""
_Episode = tuple[str, str, str]
"""The episode's setup, task and trial."""


@dataclass(frozen=True)
class RunStatus:
    path: str
    created: str
    complete: bool
    planned: int
    episodes: int
    causes: list[str]
    notes: list[str]


def statuses(groups: Sequence[Group]) -> list[RunStatus]:
    return [_status(run, own) for run, own in by_run(groups).items()]


def how_to_finish(run: Run) -> str:
    """Say how to finish the run. `resume` takes only one that `tausweep run` made."""
    if run.record.origin == "import":
        return "An import cannot be resumed: finish it in its own harness, and import that file."
    if run.record.origin == "environment":
        return "An Environment's run is complete only if every task has as many finished rollouts."
    if run.record.origin == "rescore":
        return "To finish it: repeat its `tausweep rescore` command, once the source is complete."
    command = f"tausweep resume {shlex.quote(run.location)}"
    stopped = run.record.launches[-1].stopped if run.record.launches else []
    remedy = next(filter(None, map(_REMEDY.search, stopped)), None)
    if remedy is None:
        return f"To finish it: {command}"
    if not remedy["larger"]:
        return f"To finish it: {command} --budget none"
    groups, budget = load_groups(run), run.record.settings.get("budget") or 0.0
    if any(group.indices.size for group in groups):
        return f"To finish it: {command} --budget {_budget_to_finish(groups, budget)}"
    return f"To go on: {command} --budget {_rounded_up(2 * max(budget, _unfinished_cost(run)))}"


def without_remedy(cause: str) -> str:
    """Shorten a cause that is shown beside `how_to_finish`, which has the remedy."""
    return _REMEDY.sub("", cause)


def _budget_to_finish(groups: Sequence[Group], budget: float) -> str:
    """A budget counts all that the run has spent, so this is a total too."""
    costs = [np.nan_to_num(group.column("priced_cost")) for group in groups]
    highest = max(each.mean() for each in costs if each.size)
    rest = sum(
        (group.grid.size - each.size) * (each.mean() if each.size else highest)
        for group, each in zip(groups, costs, strict=True)
    )
    spent = sum(each.sum() for each in costs) + _unfinished_cost(groups[0].run)
    # The last episode starts only if there is room to spare.
    return _rounded_up(max(spent, budget) + _HEADROOM * (rest + highest))


def _unfinished_cost(run: Run) -> float:
    return sum(filter(None, unscored_costs(run)))


def _rounded_up(dollars: float) -> str:
    """Keep two significant digits, and no fraction of a cent."""
    dollars = max(dollars, 0.01)
    step = 10.0 ** max(-2, math.floor(math.log10(dollars)) - 1)
    return f"{math.ceil(dollars / step) * step:.2f}".removesuffix(".00")


def failed_attempts(run: Run) -> list[Json]:
    return [entry for entry in run.errors() if isinstance(entry, dict)]


def replayed_after_crash(run: Run, groups: Sequence[Group]) -> Counter[str]:
    """Count, for each setup, the scored episodes in which the agent had earlier raised."""
    entries = failed_attempts(run)
    crashed = {_episode(e) for e in entries if (e.get("kind"), e.get("by")) == ("ours", "agent")}
    scored = _scored(groups, crashed) if crashed else {}
    return Counter(setup for (setup, _, _), has_score in scored.items() if has_score)


def _status(run: Run, groups: list[Group]) -> RunStatus:
    complete = all(group.complete for group in groups)
    return RunStatus(
        path=run.location,
        created=run.record.created,
        complete=complete,
        planned=sum(group.grid.size for group in groups),
        episodes=sum(group.indices.size for group in groups),
        causes=[] if complete else _causes(run, groups),
        notes=run.record.notes,
    )


def _causes(run: Run, groups: list[Group]) -> list[str]:
    last = run.record.launches[-1] if run.record.launches else None
    causes = list(last.stopped) if last else []
    if last and last.ended is None:
        causes.append("It is still running, or was killed.")
    said = " ".join(causes)
    failed = _latest_errors(run, groups)
    errors = Counter(error for error, _ in failed if error not in said).most_common()
    for error, count in errors[:_CAUSES_SHOWN]:
        ids = list(dict.fromkeys(task for words, task in failed if words == error))
        named = ", ".join(ids[:_TASKS_NAMED]) + ", …" * (len(ids) > _TASKS_NAMED)
        causes.append(f"{count} not scored: {error} (task{'s' * (len(ids) > 1)} {named})")
    if others := sum(count for _, count in errors[_CAUSES_SHOWN:]):
        causes.append(f"{others} more not scored: see errors.jsonl.")
    return causes or ["No cause is recorded."]


def _latest_errors(run: Run, groups: list[Group]) -> list[tuple[str, str]]:
    """Give the last error of each episode that is still missing, with its task's id."""
    latest = {_episode(entry): entry for entry in failed_attempts(run)}
    return [
        (" ".join(str(latest[episode].get("error")).split())[:_CAUSE_LENGTH], episode[1])
        for episode, has_score in _scored(groups, latest).items()
        if not has_score
    ]


def _episode(entry: Json) -> _Episode:
    return str(entry.get("setup")), str(entry.get("task_id")), str(entry.get("trial"))


def _scored(groups: Sequence[Group], episodes: Iterable[_Episode]) -> dict[_Episode, bool]:
    """Say whether each episode is scored, and leave out those that are not planned."""
    tasks = {(g.setup.id, task.id): g.scored[at] for g in groups for at, task in enumerate(g.tasks)}
    found = {}
    for setup, task_id, trial in episodes:
        scored = tasks.get((setup, task_id), ())
        if trial.isdecimal() and int(trial) < len(scored):
            found[setup, task_id, trial] = bool(scored[int(trial)])
    return found
