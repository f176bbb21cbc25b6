"""This module replays a run with no model calls, to verify each observation and reward."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any, NamedTuple

from tausweep.analysis.tables.groups import Group
from tausweep.catalog.user_code import user_errors
from tausweep.episode.reward import score
from tausweep.messages import Json
from tausweep.plan.fingerprint import data_hashes, domain_code, task_hash
from tausweep.replay import stored
from tausweep.store.differences import differences
from tausweep.store.reader import Run
from tausweep.world.domain import Domain
from tausweep.world.task import Task

MOST_LISTED = 1000
_KEYS = ("episode_id", "setup", "domain", "agent", "task_id", "trial")
_COLUMNS = (*_KEYS, "reward", "stop", "checks", "messages")
_EXCERPT, _LEAD = 160, 40


class ReplayMismatch(NamedTuple):
    what: str
    """This is `observation`, `stop`, `reward`, or `conversation` if it cannot be replayed."""
    message: int | None
    stored: Any
    replayed: Any


@dataclass
class Verification:
    run: str
    complete: bool
    changed: dict[str, list[str]]
    """For each domain, this lists which of `database`, `tools`, `code` and `tasks` have changed."""
    episodes: int = 0
    observations: int = 0
    differing_episodes: int = 0
    differing_observations: int = 0
    differing_rewards: int = 0
    differences: list[Json] = field(default_factory=list)
    """Only the first `MOST_LISTED` are kept."""

    def count(self, row: Json, found: list[ReplayMismatch]) -> None:
        self.episodes += 1
        self.observations += sum(message["role"] == "tool" for message in row["messages"])
        self.differing_episodes += bool(found)
        self.differing_observations += sum(each.what == "observation" for each in found)
        self.differing_rewards += any(each.what == "reward" for each in found)
        for each in found[: MOST_LISTED - len(self.differences)]:
            self.differences.append({key: row[key] for key in _KEYS} | each._asdict())


def verify(run: Run) -> Verification:
    groups = stored.scored_groups(run)
    domains = {group.setup.id: stored.domain_of(run, group.setup) for group in groups}
    changed: dict[str, list[str]] = {}
    shared: dict[str, dict[str, Task]] = {}
    for group in groups:
        if (file := group.setup.tasks_file) not in shared:
            shared[file] = {task.id: stored.task_from(task) for task in group.tasks}
            domain = domains[group.setup.id]
            if parts := changed_data(domain, group) + _changed_tasks(domain, group):
                # Data and tasks are often written as code, and then they are the better answer.
                parts = [part for part in parts if part != "code"] or parts
                changed[domain.name] = sorted({*changed.get(domain.name, ()), *parts})
    tasks = {group.setup.id: shared[group.setup.tasks_file] for group in groups}
    result = Verification(run.location, all(group.complete for group in groups), changed)
    for row in stored.episodes(run, _COLUMNS):
        task = tasks[row["setup"]][row["task_id"]]
        result.count(row, list(_differences(domains[row["setup"]], task, row)))
    return result


def changed_data(domain: Domain, group: Group) -> list[str]:
    """List which of the domain's `database`, `tools` and `code` differ from the run's record."""
    then, (hashes, code) = group.setup, _today(domain)
    now = then.model_copy(deep=True)
    now.measured.hashes |= {name: hashes[name] for name in ("database", "tools")}
    now.code.get("domain", {}).update(code)
    fields = (each.field.split(".") for each in differences(then, now))
    return list(dict.fromkeys("code" if kind == "code" else name for kind, name, *_ in fields))


@cache
def _today(domain: Domain) -> tuple[dict[str, str], dict[str, str]]:
    with user_errors(f"The domain {domain.name}"):
        return data_hashes(domain, ()), domain_code(domain)


def _changed_tasks(domain: Domain, group: Group) -> list[str]:
    """Compare the run's tasks with the domain's, unless they came from a task file."""
    settings, split = group.run.record.settings, group.setup.measured.split
    entries = [settings, *(each for each in settings.get("domains", ()) if isinstance(each, dict))]
    if split not in domain.splits or any(entry.get("tasks") for entry in entries):
        return []
    with user_errors(f"The tasks of {domain.name}"):
        today = domain.split(split)
    if not settings:  # An import keeps the instruction that its customer had.
        had = {task.id: task.instruction for task in group.tasks}
        today = [replace(task, instruction=had[task.id]) for task in today if task.id in had]
    now = {task.id: task_hash(task) for task in today}
    return ["tasks"] if any(now.get(task.id) != task.hash for task in group.tasks) else []


def _differences(domain: Domain, task: Task, row: Json) -> Iterator[ReplayMismatch]:
    try:
        conversation = stored.replayed(domain, task, row)
        reward = score(conversation, stored.stored_verdicts(row)).reward
    except Exception as error:
        # The domain's own code has failed, or the task does not fit today's domain.
        cause = f"{type(error).__name__}: {error}"
        yield ReplayMismatch("conversation", None, None, cause.removeprefix("Diverged: "))
        return
    transcript, messages = conversation.transcript, row["messages"]
    for at in stored.changed_observations(conversation, row):
        texts = _excerpts(messages[at]["content"] or "", transcript[at].message.text)
        yield ReplayMismatch("observation", at, *texts)
    if conversation.stop != row["stop"]:
        yield ReplayMismatch("stop", None, row["stop"], conversation.stop)
    elif len(transcript) != len(messages):
        lengths = (f"{len(each)} messages" for each in (messages, transcript))
        yield ReplayMismatch("conversation", None, *lengths)
    if reward != row["reward"]:
        yield ReplayMismatch("reward", None, row["reward"], reward)


def _excerpts(*texts: str) -> Iterator[str]:
    """Yield an excerpt of each text, starting shortly before their first difference."""
    pairs = enumerate(zip(*texts, strict=False))
    parting = next((at for at, (a, b) in pairs if a != b), min(map(len, texts)))
    start = max(0, parting - _LEAD)
    for text in texts:
        end = start + _EXCERPT
        yield f"{'…' * bool(start)}{text[start:end]}{'…' * (end < len(text))}"
