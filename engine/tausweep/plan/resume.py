"""A resumed run may grow, but what it measures may not change."""

from collections.abc import Sequence

from tausweep.errors import UsageError
from tausweep.plan.planner import PlannedSetup
from tausweep.store.differences import differences, listed
from tausweep.store.reader import Run
from tausweep.store.record import Setup, TaskSet
from tausweep.world.database import canonical_json


def check_compatible(run: Run, stored: Sequence[Setup], plan: Sequence[PlannedSetup]) -> None:
    """Give each stored setup's id to its twin in the plan, or say why it has none."""
    unmatched = list(plan)
    for old in stored:
        # Whether its models are simulated is not known until they reply.
        was = old.model_copy(update={"simulated": False})
        found = [(differences(was, new.setup), new) for new in unmatched]
        if not found:
            raise _refusal(old, "it is left out")
        changes, twin = min(found, key=lambda pair: len(pair[0]))
        causes = [listed(changes)] if changes else []
        same_tasks = twin.setup.task_ids == old.task_ids
        only_code = all(each.field.startswith("code.domain.") for each in changes)
        if same_tasks and only_code and (task := _changed_goal(run.suite(old), twin)):
            causes.insert(0, f"its tools now lead task {task} to another goal")
        if causes or not same_tasks:
            raise _refusal(old, "; ".join(causes) or "its task_ids differ")
        if twin.setup.trials < old.trials:
            raise _refusal(old, f"trials was {old.trials}, and may only grow")
        unmatched.remove(twin)
        # A run of an earlier release records its source files from here on.
        grown = {"trials": twin.setup.trials, "code": twin.setup.code, "early_stop": None}
        twin.setup, twin.files = old.model_copy(update=grown, deep=True), {}


def _changed_goal(stored: TaskSet, planned: PlannedSetup) -> str | None:
    """A change in code that has no hash, such as a library's, may show in the goals."""
    goals, domain = {task.id: task.goal for task in stored.tasks}, planned.participants.domain
    for task in planned.tasks:
        if canonical_json(domain.goal(task).world.changes()) != canonical_json(goals.get(task.id)):
            return task.id
    return None


def _refusal(setup: Setup, change: str) -> UsageError:
    return UsageError(
        f"That would change what {setup.measured.label} on {setup.measured.domain} measures "
        f"({change}): put it back, or start a new run."
    )
