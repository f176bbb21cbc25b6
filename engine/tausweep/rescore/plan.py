"""This module plans the setups of a rescored run, from other tasks or another judge."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path

from pydantic import BaseModel

from tausweep.analysis.tables.groups import Group
from tausweep.config.settings import ModelSettings
from tausweep.episode.outcomes import FINISHED
from tausweep.episode.strategies.registry import agent_strategy
from tausweep.errors import UsageError
from tausweep.messages import Json
from tausweep.models.model import Model
from tausweep.plan import fingerprint, resolve
from tausweep.plan.fingerprint import task_hash
from tausweep.plan.manifest import Selection
from tausweep.plan.planner import role_config
from tausweep.plan.providers import Providers
from tausweep.replay import stored
from tausweep.rescore.verify import changed_data
from tausweep.store.record import Prompts
from tausweep.tasks.read import read_tasks
from tausweep.text import choose
from tausweep.world.prompts import DEFAULT_PROMPTS
from tausweep.world.task import Task

NO_JUDGE = "none"
_JUDGE_PROMPTS = ("judge.system", "judge.user")


@dataclass
class TaskChanges:
    """These are the ids of the run's tasks, by how the task file changes them."""

    criteria_changed: list[str] = field(default_factory=list)
    instruction_changed: list[str] = field(default_factory=list)
    initial_state_changed: list[str] = field(default_factory=list)
    not_in_file: list[str] = field(default_factory=list)

    @property
    def set_aside(self) -> int:
        return len({*self.instruction_changed, *self.initial_state_changed, *self.not_in_file})

    def kept(self, old: Task, new: Task | None) -> bool:
        """Whether the stored conversations still apply to the task."""
        if new is None:
            found = self.not_in_file
        elif new.instruction != old.instruction:
            found = self.instruction_changed
        elif task_hash(replace(old, setup=new.setup)) != task_hash(old):
            found = self.initial_state_changed
        elif task_hash(new) != task_hash(old):
            found = self.criteria_changed
        else:
            return True
        if old.id not in found:
            found.append(old.id)
        return found is self.criteria_changed


@dataclass(eq=False)
class SetupRescoring:
    """One stored setup, and how its episodes are to be graded."""

    source: Group
    selection: Selection
    asks_anew: bool
    """Another judge was named, so no stored verdict stands."""
    judged: bool
    """If this is false, the reward leaves out the judge, as with `run --judge none`."""
    model: Model | None = None
    """This is the judge, if any episode needs a new verdict."""

    def __post_init__(self) -> None:
        self.tasks = {task.id: task for task in self.selection.tasks}
        self.setup = self.source.setup
        self.files: dict[str, BaseModel] = {}

    def wants_verdicts(self, row: Json) -> bool:
        task = self.tasks[row["task_id"]]
        return self.judged and task.needs_judge and row["stop"] in FINISHED

    def needs_asking(self, row: Json) -> bool:
        if not self.wants_verdicts(row):
            return False
        known = {check.name for check in stored.stored_verdicts(row)}
        return self.asks_anew or not known.issuperset(self.tasks[row["task_id"]].judged)


Rescorings = dict[str, SetupRescoring]
"""The key is the stored setup's id."""


def make_plan(
    groups: Sequence[Group], file: Path | None, judge: str | None, providers: Providers
) -> tuple[Rescorings, TaskChanges]:
    run, changes = groups[0].run, TaskChanges()
    rescorings: Rescorings = {}
    read = cache(read_tasks)
    for group in groups:
        domain = stored.domain_of(run, group.setup)
        if "database" in changed_data(domain, group):
            raise UsageError(
                f"The database of {domain.name} has changed since {run.location} was played, so "
                "its conversations no longer apply: put the data back, or start a new run."
            )
        old = [stored.task_from(task) for task in group.tasks]
        selection = Selection(domain, group.setup.measured.split, old, old)
        if file:
            plain = stored.domain_of(run, group.setup, plain=True)
            new = Selection(plain, file.name, read(file, plain), read(file, plain))
            if (seed := group.setup.measured.disguise) is not None:
                new = resolve.disguised(new, seed)
            selection = _select(replace(new, domain=domain), old, changes)
        if selection.tasks:
            # A run that was told to do without a judge goes on without one.
            had_judge = group.setup.measured.judge is not None
            went_without = not had_judge and any(task.needs_judge for task in old)
            judged = judge != NO_JUDGE if judge else not went_without
            judged = judged and any(task.needs_judge for task in selection.tasks)
            rescorings[group.setup.id] = SetupRescoring(group, selection, bool(judge), judged)
    _check(rescorings, groups, file)
    _choose_judges(rescorings, judge, providers)
    for rescoring in rescorings.values():
        _describe(rescoring, from_file=file is not None)
    _check_distinct(rescorings)
    return rescorings, changes


def of_domain(groups: Sequence[Group], name: str | None, file: Path | None) -> list[Group]:
    names = list(dict.fromkeys(group.setup.measured.domain for group in groups))
    if name is None and file and len(names) > 1:
        raise UsageError(
            f"The run has the domains {', '.join(names)}: say with --domain which {file} is for."
        )
    wanted = names if name is None else [choose("domain of this run", name, names)]
    return [group for group in groups if group.setup.measured.domain in wanted]


def _select(new: Selection, old: Sequence[Task], changes: TaskChanges) -> Selection:
    by_id = {task.id: task for task in new.tasks}
    kept = {task.id for task in old if changes.kept(task, by_id.get(task.id))}
    return replace(new, tasks=[task for task in new.tasks if task.id in kept])


def _check(rescorings: Rescorings, groups: Sequence[Group], file: Path | None) -> None:
    if not rescorings:
        raise UsageError(
            f"No task in {file} has the id, instruction and initial state of one in "
            f"{groups[0].run.location}, so no conversation applies: check the file, or play it "
            "with `tausweep run --tasks`."
        )
    tasks = (task for each in rescorings.values() for task in each.selection.tasks)
    if not file and not any(task.needs_judge for task in tasks):
        raise UsageError(
            "No task of this run has statements for a judge, so --judge would change nothing. To "
            "ask a model who was at fault, use `tausweep triage --judge`."
        )


def _choose_judges(rescorings: Rescorings, judge: str | None, providers: Providers) -> None:
    """A key is needed only where some episode lacks a verdict that can stand."""
    waiting = {key: each for key, each in rescorings.items() if each.judged}
    if not waiting:
        return
    run = next(iter(waiting.values())).source.run
    needed = set(waiting) if judge else set()
    for row in () if judge else stored.episodes(run, ("setup", "task_id", "stop", "checks")):
        each = waiting.get(row["setup"])
        if each and row["task_id"] in each.tasks and each.needs_asking(row):
            needed.add(row["setup"])
    for each in map(waiting.__getitem__, needed):
        rules, before = each.selection.domain.rules, each.source.setup.measured.judge
        name = judge or (before and before.model)
        if not name:
            raise UsageError(
                "Some of these tasks need a judge, and the run had none: give --judge MODEL, or "
                "--judge none to leave their statements out."
            )
        # The run's parameters were chosen for its own judge, and may not suit another.
        given = run.record.settings.get("judge") if before and name == before.model else None
        settings = ModelSettings.model_validate({**(given or {}), "model": name})
        each.model = providers.model(settings, rules.judge_params, rules)
        providers.check_price(each.model)


def _describe(rescoring: SetupRescoring, *, from_file: bool) -> None:
    """Copy the old run manifest, and replace only what grading decides."""
    old, selection = rescoring.source.setup, rescoring.selection
    measured = old.measured.model_copy(deep=True)
    before = rescoring.source.run.prompts(old)
    prompts = _with_judge_prompts(before, rescoring)
    if prompts != before:
        # The few-shot examples are not stored, so the old hash stands for them.
        uses_examples = agent_strategy(measured.agent.strategy).uses_examples
        examples = [measured.hashes.get("prompts")] if uses_examples else []
        measured.hashes["prompts"] = fingerprint.prompts_hash(prompts, examples)
    if rescoring.model or not rescoring.judged:
        measured.judge = role_config("judge", rescoring.model) if rescoring.model else None
    if from_file:
        measured.split, measured.hashes["tasks"] = selection.split, selection.hashes["tasks"]
    task_ids = list(rescoring.tasks)
    reported = {by: list(names) for by, names in old.reported_models.items()}
    if rescoring.asks_anew:
        reported.pop("judge", None)
    changes = {
        "id": fingerprint.setup_id(measured),
        "measured": measured,
        "task_ids": task_ids,
        "tasks_file": fingerprint.tasks_file(measured, task_ids),
        "prompts_file": fingerprint.prompts_file(prompts),
        "reported_models": reported,
        "twin_of": selection.twin_of or old.twin_of,
    }
    rescoring.setup = setup = old.model_copy(update=changes)
    rescoring.files = {setup.tasks_file: selection.suite, setup.prompts_file: prompts}


def _with_judge_prompts(prompts: Prompts, rescoring: SetupRescoring) -> Prompts:
    if rescoring.judged and not rescoring.model:
        return prompts
    templates = {n: text for n, text in prompts.templates.items() if n not in _JUDGE_PROMPTS}
    if rescoring.model:
        today = {**DEFAULT_PROMPTS, **rescoring.selection.domain.prompts}
        templates |= {name: today[name] for name in _JUDGE_PROMPTS}
    return prompts.model_copy(update={"templates": templates})


def _check_distinct(rescorings: Rescorings) -> None:
    splits = defaultdict(list)
    for each in rescorings.values():
        splits[each.setup.id].append(each.source.setup.measured.split)
    if alike := [names for names in splits.values() if len(names) > 1]:
        raise UsageError(
            f"The file's tasks match the splits {' and '.join(alike[0])} of the run, which would "
            "be pooled: give a file for each."
        )
