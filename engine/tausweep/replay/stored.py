"""This module turns a run's stored domains, tasks and conversations into the engine's objects."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from typing import Any, cast

import pyarrow.compute as pc

from tausweep.analysis.status import how_to_finish
from tausweep.analysis.tables.groups import SUCCESS, Group, load_groups
from tausweep.catalog.domains import domain_names, domain_path, load_domain
from tausweep.catalog.user_code import user_errors
from tausweep.episode.conversation import Conversation
from tausweep.episode.outcomes import FINISHED, Stop
from tausweep.episode.playback import Diverged, as_line, play
from tausweep.episode.reward import Check
from tausweep.errors import UsageError
from tausweep.messages import Json
from tausweep.plan.resolve import with_stored_schemas
from tausweep.store.moved import relocated
from tausweep.store.reader import Run
from tausweep.store.record import Setup, StoredAction, StoredTask
from tausweep.text import well_formed
from tausweep.world.domain import Domain
from tausweep.world.task import Action, Assertion, Component, Task

_ROWS_AT_ONCE = 32
_LIMITS = ("max_steps", "max_errors", "seed")
_ESCAPED_SURROGATES = re.compile(r"(\\ud[89ab]..\\ud[c-f]..)|\\ud[89a-f]..")


def scored_groups(run: Run) -> list[Group]:
    """Load the run's groups, and refuse a run that is damaged or has no scored episode."""
    groups = load_groups(run)
    if not any(group.indices.size for group in groups):
        raise UsageError(f"{run.location} has no scored episode yet. {how_to_finish(run)}")
    return groups


def episodes(
    run: Run, columns: Sequence[str] | None = None, *, only_failed: bool = False
) -> Iterator[Json]:
    """Yield the run's rows, with one part in memory at a time."""
    for part in run.parts:
        table = run.read_part(part, columns)
        if only_failed:
            table = table.filter(pc.less(table["reward"], SUCCESS))
        for batch in table.to_batches(_ROWS_AT_ONCE):
            yield from batch.to_pylist()


def failed_checks(checks: Sequence[Json]) -> list[Json]:
    """Pick the checks that cost an episode its reward."""
    return [check for check in checks if check["counts"] and not check["passed"]]


def find_domain(run: Run, name: str) -> Domain | None:
    """Find the domain by the path that the run was given, or else by its registered name."""
    entries = relocated(run.record.settings, run).get("domains", ())
    for given in (entry["name"] if isinstance(entry, dict) else entry for entry in entries):
        try:
            file = domain_path(given)
        except UsageError:
            continue  # A missing file matters only if no other entry is this domain.
        if file and (domain := load_domain(file)).name == name:
            return domain
    return load_domain(name) if name in domain_names() else None


def domain_of(run: Run, setup: Setup, *, plain: bool = False) -> Domain:
    """Load the setup's domain as it is today, under the limits and disguise that the run had."""
    measured = setup.measured
    domain = find_domain(run, measured.domain)
    if domain is None:
        raise UsageError(
            f"The domain {measured.domain} is neither installed nor at a path under settings."
            f"domains in the run.json of {run.location}: install it, or put its path there."
        )
    with user_errors(f"The domain {domain.name}"):
        domain = with_stored_schemas(domain, [setup])
    if measured.disguise is not None and not plain:
        from tausweep.tasks.disguise.twin import twin_of

        domain = twin_of(domain, measured.disguise).domain
    if chosen := measured.retrieval:
        domain = _varied(domain, chosen["name"], json.dumps(chosen["options"]))
    limits = ((name, measured.rules.get(name, getattr(domain.rules, name))) for name in _LIMITS)
    return _limited(domain, tuple(limits))


@cache
def _varied(domain: Domain, name: str, options: str) -> Domain:
    return domain.with_retrieval(name, **json.loads(options))


@cache
def _limited(domain: Domain, limits: tuple[tuple[str, Any], ...]) -> Domain:
    rules = replace(domain.rules, **dict(limits))
    return domain if rules == domain.rules else replace(domain, rules=rules)


def task_from(stored: StoredTask) -> Task:
    return Task(
        stored.id,
        stored.instruction,
        tuple(map(_action, stored.actions)),
        tuple(stored.outputs),
        setup=tuple(map(_action, stored.setup)),
        assertions=tuple(Assertion(**each) for each in stored.assertions),
        judged=tuple(stored.judged),
        basis=tuple(cast(list[Component], stored.basis)),
        source=stored.source,
        written_by_model=stored.written_by_model,
    )


def _action(stored: StoredAction) -> Action:
    return Action(stored.name, stored.arguments, by=stored.by, compare=stored.compare)


def replayed(domain: Domain, task: Task, row: Json) -> Conversation:
    """Play a row's messages with the real tools, until they run out or the rules end it."""
    conversation = Conversation(domain, task)
    messages, stop = row["messages"], Stop(row["stop"])
    unsaid = len(messages) > len(conversation.transcript) and _never_said(messages[-1], stop)
    try:
        play(conversation, [*map(as_line, messages[:-1] if unsaid else messages)])
    except Diverged:
        raise
    except Exception as error:
        place = f"after {len(conversation.transcript)} messages"
        raise Diverged(f"{place}, it raises {type(error).__name__}: {error}") from None
    if unsaid and conversation.stop is None:
        conversation.fail(stop, messages[-1]["content"])
    if conversation.stop is None and _shown_by_no_message(stop, messages):
        conversation.stop = stop
    return conversation


def _shown_by_no_message(stop: Stop, messages: Sequence[Json]) -> bool:
    """Some endings leave no message: a rejected request, or an imported transfer with no call."""
    if stop == Stop.TRANSFER:
        return bool(messages) and messages[-1]["role"] == "assistant"
    return stop not in FINISHED


def _never_said(message: Json, stop: Stop) -> bool:
    """Text that a strategy failed to parse is stored, but was never said to the customer."""
    said = message["role"] == "assistant" and message["content"] and not message["tool_calls"]
    return bool(said) and stop not in (*FINISHED, Stop.MAX_STEPS, Stop.TOO_MANY_ERRORS)


def changed_observations(conversation: Conversation, row: Json) -> list[int]:
    """List the indices of the stored tool results that differ from what the tools give today."""
    pairs = enumerate(zip(conversation.transcript, row["messages"], strict=False))
    return [
        at
        for at, (turn, stored) in pairs
        if stored["role"] == "tool" and not _same_text(turn.message.text, stored["content"] or "")
    ]


def _same_text(replayed: str, stored: str) -> bool:
    return replayed == stored or _as_stored(replayed) == _as_stored(stored)


def _as_stored(text: str) -> str:
    """Half a surrogate pair is stored as U+FFFD, so a tool that echoes one now echoes that."""
    return _ESCAPED_SURROGATES.sub(lambda found: found[1] or "\\ufffd", well_formed(text))


def stored_verdicts(row: Json) -> list[Check]:
    return [Check(**check) for check in row["checks"] if check["kind"] == "judge"]
