"""These warnings about a plan are given before anything is spent."""

from collections.abc import Iterator

from tausweep.models.providers.families import cautions
from tausweep.plan.ladder import warn_of_short
from tausweep.plan.sweep import Sweep


def failing_references(sweep: Sweep) -> Iterator[str]:
    """Warn of users' tasks whose goal lacks a write. Some published tasks are known to lack one."""
    from_files = sweep.settings.tasks or any(entry.tasks for entry in sweep.settings.domains)
    for planned in sweep.plan:
        domain = planned.participants.domain
        if from_files or not domain.provenance:
            results = ((task.id, domain.goal(task).results) for task in planned.tasks)
            ids = [task for task, did in results if any(r.write and r.error for r in did)]
            if ids:
                yield (
                    f"Warning: a reference write fails in {len(ids)} of {domain.name}'s tasks "
                    f"(first in {ids[0]}), so their goals may be wrong: see `tausweep check`."
                )


def setting_warnings(sweep: Sweep) -> list[str]:
    """Give each warning about the models' settings and the ladder once."""
    found = (
        f"Warning: {model.name} {caution}"
        for planned in sweep.plan
        for model in planned.models.values()
        for caution in cautions(model.endpoint, model.request)
    )
    short = warn_of_short(sweep.settings.ladder, sweep.episodes, sweep.per_trial)
    unsafe = (
        f"Warning: task {task_id} of {planned.setup.measured.domain} is left out, since once it is "
        f"disguised, {reason}."
        for planned in sweep.plan
        if planned.setup.twin_of
        for task_id, reason in planned.setup.twin_of.left_out.items()
    )
    return [*dict.fromkeys((*found, *unsafe)), *short]
