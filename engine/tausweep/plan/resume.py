"""Going on with a stored run: what may change, and what is already done."""

from collections.abc import Sequence

from tausweep.errors import UsageError
from tausweep.plan.planner import Planned
from tausweep.runner.progress import Progress
from tausweep.store.differences import differences, listed
from tausweep.store.journal import Journal, cost_of, read_line
from tausweep.store.reader import Run
from tausweep.store.record import Setup, Suite
from tausweep.world.database import canonical_json


def carry_over(run: Run, stored: Sequence[Setup], plan: Sequence[Planned]) -> None:
    """Give each stored setup's id to its twin in the plan, or say why it has none."""
    unmatched = list(plan)
    for old in stored:
        # Whether its models are simulated is not known until they reply.
        was = old.model_copy(update={"simulated": False})
        found = [(differences(was, new.setup), new) for new in unmatched]
        if not found:
            raise _refusal(old, "it is left out")
        changes, twin = min(found, key=lambda pair: len(pair[0]))
        if not all(each.field.startswith("code.domain.") for each in changes):
            raise _refusal(old, listed(changes))
        if twin.setup.task_ids != old.task_ids:
            raise _refusal(old, "its task_ids differ")
        if twin.setup.trials < old.trials:
            raise _refusal(old, f"trials was {old.trials}, and may only grow")
        if task := _changed_goal(run.suite(old), twin):
            goal = f"its tools now lead task {task} to another goal"
            raise _refusal(old, f"{goal}; {listed(changes)}" if changes else goal)
        if changes:
            raise _refusal(old, listed(changes))
        unmatched.remove(twin)
        # A run of an earlier release records its source files from here on.
        grown = {"trials": twin.setup.trials, "code": twin.setup.code}
        twin.setup, twin.files = old.model_copy(update=grown, deep=True), {}


def _changed_goal(stored: Suite, planned: Planned) -> str | None:
    """A change in code that has no hash, such as a library's, may show in the goals."""
    goals, domain = {task.id: task.goal for task in stored.tasks}, planned.cast.domain
    for task in planned.tasks:
        if canonical_json(domain.goal(task).world.changes()) != canonical_json(goals.get(task.id)):
            return task.id
    return None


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
        "cost",
    ]
    journalled = []
    for part in run.parts:
        table = run.read_part(part, columns)
        rows = zip(*(table[name].to_pylist() for name in columns), strict=True)
        for episode, setup, task, trial, reward, cost, whole_cost in rows:
            planned = by_id.get(setup)
            if planned is None or planned.stored.get(task, 0) >> trial & 1:
                raise UsageError(f"{part} holds an episode twice, or of another run: remove it.")
            planned.stored[task] = planned.stored.get(task, 0) | 1 << trial
            progress.scored += 1
            progress.passed += reward == 1
            progress.spent += cost
            progress.unpriced += whole_cost is None
            if journal.recalled.pop(episode, None):
                journalled.append(episode)
    journal.release(journalled)
    for lines in journal.recalled.values():
        progress.spent += cost_of(lines)
        progress.unpriced += sum(read_line(line)[0].cost is None for line in lines)
