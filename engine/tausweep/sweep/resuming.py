"""Going on with a stored run: what may change, and what is already done."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

from tausweep.errors import UsageError
from tausweep.store.journal import Journal, cost_of, read_line
from tausweep.store.reader import Run
from tausweep.store.record import Setup, Suite
from tausweep.sweep.plan import Planned
from tausweep.sweep.progress import Progress
from tausweep.world.database import canonical_json

_NAMES = {
    "user.model": "the customer's model, user_model",
    "user.strategy": "the customer's strategy",
    "agent.code": "the agent's source file",
    "user.code": "the customer's source file",
}


def carry_over(run: Run, stored: Sequence[Setup], plan: Sequence[Planned]) -> None:
    """Give each stored setup's id to its twin in the plan, or say why it has none."""
    unmatched = list(plan)
    for old in stored:
        # Only what the run recorded is compared, so that a later release may record more.
        was = old.measured.model_dump(exclude_unset=True)
        found = [(list(_changes(was, new.setup.measured.model_dump())), new) for new in unmatched]
        if not found:
            raise _refusal(old, "it is left out")
        changes, twin = min(found, key=lambda pair: len(pair[0]))
        if changes:
            raise _refusal(old, "; ".join(changes[:3]))
        if twin.setup.task_ids != old.task_ids:
            raise _refusal(old, "its task_ids differ")
        if twin.setup.trials < old.trials:
            raise _refusal(old, f"trials was {old.trials}, and may only grow")
        if task := _changed_goal(run.suite(old), twin):
            raise _refusal(old, f"its tools now lead task {task} to another goal")
        unmatched.remove(twin)
        twin.setup, twin.files = old.model_copy(update={"trials": twin.setup.trials}, deep=True), {}


def _changed_goal(stored: Suite, planned: Planned) -> str | None:
    """Tools' code is not hashed, but a change that matters shows in the goals."""
    goals, domain = {task.id: task.goal for task in stored.tasks}, planned.cast.domain
    for task in planned.tasks:
        if canonical_json(domain.goal(task).world.changes()) != canonical_json(goals.get(task.id)):
            return task.id
    return None


def _changes(was: dict[str, Any], now: dict[str, Any], path: str = "") -> Iterator[str]:
    for name in was | now if "sent." in path else was:
        old, new, place = was.get(name), now.get(name), f"{path}{name}"
        if isinstance(old, dict) and isinstance(new, dict):
            yield from _changes(old, new, f"{place}.")
        elif old != new and place.startswith("hashes."):
            yield f"the {name} changed"
        elif old != new and not place.endswith("sent.model"):
            yield f"{_NAMES.get(place, place)} was {json.dumps(old)} and is now {json.dumps(new)}"


def _refusal(setup: Setup, change: str) -> UsageError:
    return UsageError(
        f"That would change what {setup.measured.label} on {setup.measured.domain} measures "
        f"({change}): put it back, or start a new run."
    )


def take_stock(run: Run, journal: Journal, plan: Sequence[Planned], progress: Progress) -> None:
    """Mark the episodes that are stored, and count all that has been paid."""
    by_id = {planned.setup.id: planned for planned in plan}
    columns = [
        "episode_id",
        "setup",
        "task_id",
        "trial",
        "reward",
        "priced_cost",
        "unpriced_requests",
    ]
    journalled = []
    for part in run.parts:
        table = run.read_part(part, columns)
        rows = zip(*(table[name].to_pylist() for name in columns), strict=True)
        for episode, setup, task, trial, reward, cost, unpriced in rows:
            planned = by_id.get(setup)
            if planned is None or planned.stored.get(task, 0) >> trial & 1:
                raise UsageError(f"{part} holds an episode twice, or of another run: remove it.")
            planned.stored[task] = planned.stored.get(task, 0) | 1 << trial
            progress.scored += 1
            progress.passed += reward == 1
            progress.spent += cost
            progress.unpriced += unpriced
            if journal.recalled.pop(episode, None):
                journalled.append(episode)
    journal.release(journalled)
    for lines in journal.recalled.values():
        progress.spent += cost_of(lines)
        progress.unpriced += sum(read_line(line)[0].cost is None for line in lines)
