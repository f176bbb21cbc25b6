"""A domain: data, tools, a policy and tasks."""

import os
import sys
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from string import Template
from typing import Any, ClassVar, NamedTuple

from tausweep.errors import UsageError
from tausweep.messages import Side, ToolSchemas
from tausweep.text import choose, suggest
from tausweep.world.database import (
    Base,
    Canonical,
    Database,
    Tables,
    canonical_json,
    overlay_hash,
    refuse_shared_changes,
)
from tausweep.world.disguise import Applied, Disguise
from tausweep.world.prompts import DEFAULT_PROMPTS
from tausweep.world.retrieval import Retrieval
from tausweep.world.rules import Rules
from tausweep.world.task import Task
from tausweep.world.tool import Tool, refuse_async
from tausweep.world.world import Result, World


@dataclass(frozen=True)
class TaskFile:
    """A split that was given as a path, and the source file that gave it."""

    path: str
    named_in: str


Split = Sequence[Task] | Callable[[], Sequence[Task]] | str | os.PathLike[str] | TaskFile


class Goal(NamedTuple):
    """Where a task's reference actions lead, and what each of them gave."""

    world: World
    hash: int
    results: tuple[Result, ...]


@dataclass(kw_only=True, eq=False)
class Domain:
    """Everything an episode needs besides its models."""

    name: str
    policy: str
    tools: Sequence[Tool]
    data: Tables | Callable[[], Tables]
    """`{table: {key: record}}`, or a function that is called once to give it."""
    tasks: Split | Mapping[str, Split]
    """The tasks or a task file's path, or named splits, of which the first is the default."""
    rules: Rules = field(default_factory=Rules)
    user_tools: Sequence[Tool] = ()
    """The customer's own tools."""
    sync: Callable[[Database], None] | None = None
    """It runs after each successful call, to keep the two sides' tables in step."""
    prepare: Callable[[Database, Task], None] | None = None
    """It runs before a task's `setup`, for what follows from the task itself."""
    settle: Callable[[Database], None] | None = None
    """It turns a copy of an episode's final state into the one that is compared with the goal."""
    offers: Callable[[Task], Collection[str] | None] | None = None
    """The names of the customer's tools that a task offers, or None for all. Any runs if called.
    A customer who is offered none gets the prompt `user.system_without_tools`, if there is one."""
    helpers: Mapping[str, Callable[..., Any]] = field(default_factory=dict)
    """Functions of the database for tasks' `setup` and `assertions`. No model can call them."""
    canonical: Canonical = canonical_json
    """It gives a value's bytes, which match exactly when the benchmark calls two values equal."""
    prompts: Mapping[str, str] = field(default_factory=dict)
    """Templates that replace the defaults of the same name."""
    policies: Mapping[str, str] = field(default_factory=dict)
    """Other policies, which `--policy` may name."""
    examples: Callable[[], Sequence[str]] | None = None
    """It gives whole conversations, for the few-shot agent."""
    generate: Callable[[int, int, int | None], Sequence[Task]] | None = None
    """It makes fresh tasks from a count, a seed and a number of writes (None for a mix)."""
    read_tasks: Callable[[Any], Sequence[Task] | None] | None = None
    """It reads a parsed task file in the benchmark's own format, or gives None for any other."""
    provenance: Mapping[str, Any] = field(default_factory=dict)
    """This says where the data came from, for the run manifest."""
    retrieval: Retrieval | None = None
    """How the agent reaches the domain's documents, where that can be chosen."""
    disguise: Disguise | None = None
    """What `--disguise` may rename. Without it, the domain has no twin."""

    _read_file: ClassVar[Callable[["Domain", TaskFile], Sequence[Task]]]
    """`catalog.domains` sets this, since this layer reads no files."""

    def __post_init__(self) -> None:
        self._check_fields()
        # Data and tasks load later, when the line that gave them is in no traceback.
        caller = sys._getframe(2)  # past the generated `__init__`
        copied = caller.f_globals.get("__name__") == "dataclasses"
        self._place = "" if copied else f"{caller.f_code.co_filename}, line {caller.f_lineno}: "
        self.tasks = _with_task_files(self.tasks, caller.f_code.co_filename)
        self._splits: dict[str, Sequence[Task]] = {}
        self._goals: dict[int, tuple[Task, Goal]] = {}
        self._offered: dict[frozenset[str], ToolSchemas] = {}
        self.toolboxes: dict[Side, dict[str, Tool]] = {}
        sides: dict[Side, Sequence[Tool]] = {"agent": self.tools, "user": self.user_tools}
        for side, tools in sides.items():
            if stray := [each for each in tools if not isinstance(each, Tool)]:
                name = getattr(stray[0], "__name__", stray[0])
                raise UsageError(f"{name} in domain {self.name} is not a tool: put @tool on it.")
            self.toolboxes[side] = {each.name: each for each in tools}

    def _check_fields(self) -> None:
        if not all(isinstance(text, str) for text in (self.policy, *self.policies.values())):
            raise UsageError(f"A policy of {self.name} is not text: give its file's read_text().")
        splits = self.tasks.values() if isinstance(self.tasks, Mapping) else ()
        for value in (*vars(self).values(), *self.helpers.values(), *splits):
            refuse_async(value)

    @cached_property
    def fetches(self) -> bool:
        return any(tool.fetches for tool in (*self.tools, *self.user_tools))

    def with_retrieval(self, name: str, /, **options: Any) -> "Domain":
        """This domain under another of its retrieval configurations."""
        if self.retrieval is None:
            raise UsageError(f"The domain {self.name} has no retrieval configurations.")
        chosen = choose("retrieval configuration", name, self.retrieval.names)
        return self.retrieval.vary(self, chosen, options)

    @cached_property
    def base(self) -> Base:
        tables = self.data() if callable(self.data) else self.data
        if not isinstance(tables, Mapping):
            raise UsageError(
                f"{self._place}The data of {self.name} is a {type(tables).__name__}: give a "
                "dict of tables, or a function that returns one."
            )
        renamed = self.disguise.renamed if isinstance(self.disguise, Applied) else None
        base = Base(tables, self.canonical, renamed)
        # The tests of the built-in domains show that they leave it alone, which spares them a copy.
        if not self._is_built_in():
            for table in base.tables.values():
                table.protect()
        return base

    def _is_built_in(self) -> bool:
        tools = (tool.function for tool in (*self.tools, *self.user_tools))
        code = (*tools, *self.helpers.values(), self.sync, self.prepare, self.settle)
        modules = (getattr(getattr(f, "func", f), "__module__", "") for f in code if f)
        return all(str(module).startswith("tausweep_domains.") for module in modules)

    @cached_property
    def schemas(self) -> dict[Side, ToolSchemas]:
        boxes = self.toolboxes.items()
        return {
            side: ToolSchemas([t.schema for t in box.values() if not t.hidden])
            for side, box in boxes
        }

    def user_schemas(self, task: Task) -> ToolSchemas:
        """The tools that this task's customer is offered."""
        if (names := self.offers(task) if self.offers else None) is None:
            return self.schemas["user"]
        if (key := frozenset(names)) not in self._offered:
            chosen = [each for each in self.schemas["user"] if each["function"]["name"] in key]
            self._offered[key] = ToolSchemas(chosen)
        return self._offered[key]

    @property
    def splits(self) -> list[str]:
        return list(self.tasks) if isinstance(self.tasks, Mapping) else ["test"]

    def split(self, name: str | None = None) -> Sequence[Task]:
        """The tasks of a split; by default, of the first."""
        name = choose(f"{self.name} split", name, self.splits) if name else self.splits[0]
        if name not in self._splits:
            source = self.tasks[name] if isinstance(self.tasks, Mapping) else self.tasks
            tasks = self._load(source)
            if twice := [key for key, n in Counter(t.id for t in tasks).items() if n > 1]:
                raise UsageError(f"Two tasks of {self.name} have the id {twice[0]!r}: rename one.")
            self._splits[name] = tasks
        return self._splits[name]

    def _load(self, source: Any) -> Sequence[Task]:
        found = source() if callable(source) else source
        if isinstance(found, TaskFile):
            return self._read_file(found)
        tasks = tuple(found) if isinstance(found, Iterable) else (found,)
        if stray := [each for each in tasks if not isinstance(each, Task)]:
            raise UsageError(
                f"{self._place}The tasks of {self.name} hold {stray[0]!r:.60}, which is not a "
                "Task: give a list of tausweep.Task, or the path of a task file."
            )
        return tasks

    def task(self, task_id: str) -> Task:
        """The task with this id in the first split that has one."""
        for name in self.splits:
            for task in self.split(name):
                if task.id == task_id:
                    return task
        nearest = suggest(task_id, (task.id for task in self.split()))
        raise UsageError(f"Unknown {self.name} task id {task_id!r}: {nearest}.")

    def new_world(self, task: Task | str | int | None = None) -> World:
        """A fresh world: the base data, then the set-up actions of the task, if one is given."""
        world = World(self, Database(self.base))
        if task is not None:
            task = task if isinstance(task, Task) else self.task(str(task))
            if self.prepare:
                self.prepare(world.db, task)
                refuse_shared_changes(world.db, "prepare")
            for action in task.setup:
                world.helper(action.name, action.arguments, action.by)
        return world

    def goal(self, task: Task) -> Goal:
        """The goal is computed once per process. Reference actions that fail are skipped."""
        if id(task) not in self._goals:
            world = self.new_world(task)
            world.syncs = self.rules.sync_goal
            results = tuple(world.call(a.name, a.arguments, a.by) for a in task.actions)
            # Holding the task keeps its id from being given to another.
            self._goals[id(task)] = task, Goal(world, overlay_hash(world.db), results)
        return self._goals[id(task)][1]

    def prompt(self, name: str, /, **values: object) -> str:
        """Fill the `${placeholders}` of the template with this name."""
        template = self.prompts[name] if name in self.prompts else DEFAULT_PROMPTS[name]
        return Template(template).safe_substitute(values)


def _with_task_files(tasks: Any, named_in: str) -> Any:
    if isinstance(tasks, Mapping):
        return {name: _with_task_files(split, named_in) for name, split in tasks.items()}
    return TaskFile(os.fspath(tasks), named_in) if isinstance(tasks, str | os.PathLike) else tasks
