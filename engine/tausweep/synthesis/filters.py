"""The filters that a draft must pass, in the order of their cost."""

import re
from collections.abc import Iterable
from enum import StrEnum
from functools import lru_cache, partial
from typing import NamedTuple

from tausweep.check.findings import Kind
from tausweep.check.tasks import task_findings
from tausweep.check.tools import GuardedDomain, Play, describe_crash, unrepeatable
from tausweep.episode.loop import Episode
from tausweep.episode.outcomes import FINISHED
from tausweep.episode.strategies.registry import Participants
from tausweep.episode.strategies.scripted import score_script
from tausweep.errors import (
    ContextTooSmall,
    ProviderError,
    RequestRefused,
    UnusableReply,
    UsageError,
)
from tausweep.runner.job.call_log import CallLog
from tausweep.runner.job.fetches import fetch
from tausweep.world.database import overlay_hash
from tausweep.world.domain import Domain
from tausweep.world.task import Task

CRASHED = "a tool crashed: "
_SHARE_OF_A_COPY = 0.6
"""Two instructions are alike if they have this share of their three-word phrases in common."""
_WORD = re.compile(r"[\u3040-\u9fff]|[^\W\u3040-\u9fff]+")
"""Chinese and Japanese have no spaces, so each of their characters counts as a word."""
_ASCII, _IN_A_VALUE = re.compile(r"[!-~]+"), re.compile(r"[\d@]")


class Filter(StrEnum):
    IMPOSSIBLE = "impossible"
    UNUSABLE = "unusable"
    FAILS_CHECK = "fails_check"
    NOOP_PASSES = "noop_passes"
    NEAR_COPY = "near_copy"
    UNSOLVED = "unsolved"


class Dropped(Exception):
    def __init__(self, by: Filter, reason: str, task: Task | None = None) -> None:
        super().__init__(reason)
        self.by, self.task = by, task


def check_draft(guarded: GuardedDomain, task: Task) -> None:
    """Raise `Dropped` if `check` would find fault with the task, or a lazy agent would pass it."""
    play = Play(task.setup, task.actions)
    trace = guarded.trace(play)
    findings = unrepeatable(trace, guarded.trace(play))
    findings += task_findings(guarded.domain, task, trace)
    refuse_changed_base(guarded)
    lazy = [each for each in findings if each.kind in (Kind.NOOP_PASSES, Kind.TRANSFER_PASSES)]
    if faults := [each for each in findings if each not in lazy]:
        raise Dropped(Filter.FAILS_CHECK, f"{faults[0].kind}: {faults[0].message}", task)
    if lazy:
        raise Dropped(Filter.NOOP_PASSES, lazy[0].message, task)
    domain = guarded.domain
    for at, did in enumerate(trace[len(task.setup) :]):
        if did.write and _passes_without(domain, task, at):
            raise Dropped(Filter.NOOP_PASSES, f"leaving out {did.name} scores 1", task)


def _passes_without(domain: Domain, task: Task, at: int) -> bool:
    rest = [*task.actions[:at], *task.actions[at + 1 :]]
    try:
        return bool(score_script(domain, task, rest, task.outputs).reward)
    except Exception:
        return False  # A later call may crash without this one.


def refuse_changed_base(guarded: GuardedDomain) -> None:
    """Such a tool would spoil every later draft, and every run."""
    guarded.blame()
    for who, table in guarded.culprits.items():
        raise UsageError(
            f"In {guarded.domain.name}, {who} changes a shared record of the table {table}: make "
            "it change only what `db.table.edit(key)` returns."
        )


class _Traits(NamedTuple):
    id: str
    start: int
    tools: tuple[str, ...]
    effect: object
    phrases: frozenset[int]


class DuplicateFilter:
    """It holds the domain's tasks and the kept drafts, none of which a draft may copy."""

    def __init__(self, domain: Domain, tasks: Iterable[Task]) -> None:
        self._domain = domain
        self._known: list[_Traits] = []
        for task in tasks:
            self.add(task)

    def add(self, task: Task) -> None:
        self._known.append(self._traits(task))

    def refuse_copy(self, task: Task) -> None:
        new = self._traits(task)
        for old in self._known:
            if (old.start, old.effect) == (new.start, new.effect):
                raise Dropped(Filter.NEAR_COPY, f"it has the outcome of task {old.id}", task)
            # One complaint may have many causes, each with its own set-up and its own cure.
            if old.start == new.start or old.tools == new.tools:
                common = len(old.phrases & new.phrases)
                if common >= _SHARE_OF_A_COPY * (len(old.phrases) + len(new.phrases) - common):
                    raise Dropped(Filter.NEAR_COPY, f"it has the wording of task {old.id}", task)

    def _traits(self, task: Task) -> _Traits:
        start, goal = overlay_hash(self._domain.new_world(task).db), self._domain.goal(task)
        played = zip(task.actions, goal.results, strict=True)
        tools = tuple(sorted(action.name for action, did in played if did.write))
        reads = sorted(task.outputs), [(each.name, dict(each.arguments)) for each in task.actions]
        effect = goal.hash if tools else reads
        return _Traits(task.id, start, tools, effect, _phrases(task.instruction))


@lru_cache(256)
def _phrases(instruction: str) -> frozenset[int]:
    """Ids, dates and addresses are masked, since a copy may be about another customer."""
    masked = _ASCII.sub(lambda run: "0" if _IN_A_VALUE.search(run[0]) else run[0], instruction)
    words = _WORD.findall(masked.lower())
    return frozenset(hash(tuple(words[at : at + 3])) for at in range(max(1, len(words) - 2)))


async def solve(participants: Participants, task: Task, calls: CallLog) -> None:
    """Play an episode as `run` would, and raise `Dropped` unless it scores 1."""
    episode = Episode(participants, task, calls.askers(), task.id, partial(fetch, calls))
    try:
        result = await episode.play()
    except ContextTooSmall:
        raise
    except (RequestRefused, UnusableReply) as error:
        raise Dropped(Filter.UNSOLVED, f"the episode could not go on: {error}", task) from None
    except ProviderError:
        raise  # A provider's failure says nothing about the draft.
    except Exception as error:
        raise Dropped(Filter.UNSOLVED, CRASHED + describe_crash(error), task) from None
    if result.reward:
        return
    if (stop := episode.conversation.stop) not in FINISHED:
        raise Dropped(Filter.UNSOLVED, f"the episode ended in {stop}", task)
    missed = next(check for check in result.checks if check.counts and not check.passed)
    reason = f"the solver missed {missed.name!r} of the {missed.kind}"
    if missed.kind == "db" and result.diff:
        first = result.diff[0]
        place = " ".join(filter(None, (first.table, first.key, first.path)))
        reason = f"at {place}, the solver left {first.actual}, and the goal has {first.goal}"
    raise Dropped(Filter.UNSOLVED, reason, task)
