"""Finds the task of a request, by the episode's label or by the customer's prompt."""

import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, lru_cache
from importlib.metadata import entry_points
from pathlib import Path

from tausweep.catalog import data
from tausweep.catalog.domains import GROUP, domain_names, load_domain
from tausweep.errors import UsageError
from tausweep.mock.request import ApiError, EpisodeLabel, needs_label
from tausweep.tasks.read import read_tasks
from tausweep.text import choose, printable
from tausweep.world.domain import Domain
from tausweep.world.task import Task

_FROM_FILE = "file"
_TWIN = re.compile(r"(.+)~([0-9]{1,19})")


@dataclass(frozen=True, eq=False)
class MockTask:
    """This holds a task with its domain and split. Unlike a task, it can be a cache's key."""

    domain: Domain
    split: str
    task: Task

    @property
    def effect(self) -> tuple[object, ...]:
        task = self.task
        return self.domain, task.setup, task.actions, task.outputs, task.assertions


def not_known(what: str) -> ApiError:
    remedy = "Start it with the run's --domain, and its --split or --tasks."
    return ApiError(404, "unknown_task", f"The mock does not know {what}. {remedy}")


class Library:
    """Without `domains`, the library loads on demand the registered ones whose data is on disk."""

    def __init__(
        self, domains: Sequence[Domain] = (), split: str | None = None, file: Path | None = None
    ) -> None:
        if file and len(domains) != 1:
            raise UsageError("--tasks needs exactly one --domain, which says whose tasks they are.")
        if file and split:
            raise UsageError("A task file has no splits: give --split or --tasks, not both.")
        if split and not domains:
            raise UsageError("--split needs a --domain, which says whose split it is.")
        self._loaded: dict[str, Domain | None] = {domain.name: domain for domain in domains}
        self._names = list(self._loaded) or domain_names()
        self._only = {d: choose(f"{d.name} split", split, d.splits) for d in domains if split}
        self._splits: dict[tuple[Domain, str], dict[str, MockTask]] = {}
        self._drafts: dict[tuple[str, str, str], MockTask] = {}
        if file:
            self._only[domains[0]] = _FROM_FILE
            self._add_split(domains[0], _FROM_FILE, read_tasks(file, domains[0]))
        self.episode = lru_cache(1 << 16)(self._episode)
        self.labelled = lru_cache(1 << 16)(self._labelled)
        self.prompted = lru_cache(1 << 12)(self._prompted)

    def remember(self, draft: MockTask) -> None:
        """The mock knows a task that it wrote, so that it can play the solver too."""
        self._drafts.setdefault((draft.domain.name, draft.split, draft.task.id), draft)

    def _episode(self, text: str) -> tuple[MockTask, int]:
        label = EpisodeLabel.parse(text)
        return self.labelled(label.domain, label.split, label.task), label.trial

    def _labelled(self, name: str, split: str, task_id: str) -> MockTask:
        if draft := self._drafts.get((name, split, task_id)):
            return draft
        if domain := self.domain(name):
            splits = self._split_names(domain)
            for each in [split] if split in splits else splits:
                if case := self._cases(domain, each).get(task_id):
                    return case
        elif twin := _TWIN.fullmatch(name):
            return _disguised(self.labelled(twin[1], split, task_id), int(twin[2]))
        raise not_known(f"the task {str(EpisodeLabel(name, split, task_id, 0))[:-2]:.200}")

    def _prompted(self, prompt: str) -> MockTask | None:
        """Returns the task with the longest instruction in `prompt`, as one may contain another."""
        found = [case for case in self._everything() if case.task.instruction in prompt]
        longest = max((len(case.task.instruction) for case in found), default=0)
        found = [case for case in found if len(case.task.instruction) == longest]
        if any(case.effect != found[0].effect for case in found):
            raise needs_label("Several tasks have this instruction, and differ in what they need.")
        return found[0] if found else None

    def _everything(self) -> Iterator[MockTask]:
        for domain in filter(None, map(self.domain, self._names)):
            for split in self._split_names(domain):
                yield from self._cases(domain, split).values()

    def domain(self, name: str) -> Domain | None:
        # The name must be known from the start, so that no request can make the mock run a file.
        if name in self._names and name not in self._loaded and not _awaits_download(name):
            try:
                self._loaded[name] = load_domain(name)
            except UsageError as error:
                print(printable(f"The mock leaves out the domain {name}: {error}"), file=sys.stderr)
                self._loaded[name] = None
        return self._loaded.get(name)

    def _split_names(self, domain: Domain) -> list[str]:
        return [self._only[domain]] if domain in self._only else domain.splits

    def _cases(self, domain: Domain, split: str) -> dict[str, MockTask]:
        if (domain, split) not in self._splits:
            self._add_split(domain, split, domain.split(split))
        return self._splits[domain, split]

    def _add_split(self, domain: Domain, split: str, tasks: Sequence[Task]) -> None:
        self._splits[domain, split] = {task.id: MockTask(domain, split, task) for task in tasks}


def _disguised(case: MockTask, seed: int) -> MockTask:
    from tausweep.tasks.disguise.twin import twin_of

    with suppress(UsageError):
        twin = twin_of(case.domain, seed)
        for task in twin.disguised([case.task]).tasks:
            return MockTask(twin.domain, case.split, task)
    raise not_known(f"a twin of the task {case.task.id:.200}")


def _awaits_download(name: str) -> bool:
    return not all(map(data.is_present, _sources(name)))


@cache
def _sources(name: str) -> list[data.DataSource]:
    """A domain is taken to need the data sources that are registered from its package."""
    module = entry_points(group=GROUP)[name].module
    return [
        source.load()
        for source in entry_points(group=data.GROUP)
        if f"{module}.".startswith(f"{source.module.rpartition('.')[0] or source.module}.")
    ]
