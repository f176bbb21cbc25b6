"""This module computes the reward of a finished conversation, with the reason for a 0."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from tausweep.episode.conversation import Called, Conversation
from tausweep.episode.outcomes import FINISHED
from tausweep.messages import Json
from tausweep.world.database import overlay_hash, refuse_shared_changes, to_json
from tausweep.world.diff import FieldDiff, differences
from tausweep.world.domain import Domain
from tausweep.world.task import Action, Component

_QUOTE_MARGIN = 40


class Check(NamedTuple):
    """One thing that was tested. Only those that `count` bear on the reward."""

    kind: Component
    name: str
    passed: bool
    counts: bool
    detail: str | None = None


class Score(NamedTuple):
    reward: float
    checks: list[Check]
    diff: list[FieldDiff]


def needs_judge(conversation: Conversation) -> bool:
    return conversation.task.needs_judge and conversation.stop in FINISHED


def score(conversation: Conversation, verdicts: Sequence[Check] = ()) -> Score:
    """Every check is made, but only a conversation that ended properly can pass.

    `verdicts` are the judge's checks. Without them, that component is left out.
    """
    domain, task, world = conversation.domain, conversation.task, conversation.world
    goal = domain.goal(task)
    if domain.settle:
        world = world.fork()
        domain.settle(world.db)
        refuse_shared_changes(world.db, "settle")
    matches = overlay_hash(world.db) == goal.hash
    diff = [] if matches else differences(goal.world.db, world.db, domain.canonical)
    checks = [Check("db", "database", matches, "db" in task.basis)]

    said = [text.lower().replace(",", "") for text in conversation.said] if task.outputs else []
    for output in task.outputs:
        saying = next((at for at, text in enumerate(said) if output.lower() in text), None)
        quote = None if saying is None else _quote(output, conversation.said[saying])
        checks.append(Check("outputs", output, saying is not None, "outputs" in task.basis, quote))

    for assertion in task.assertions:
        holds = world.helper(assertion.name, assertion.arguments) == assertion.expected
        detail = to_json(assertion.arguments)
        checks.append(
            Check("assertions", assertion.name, holds, "assertions" in task.basis, detail)
        )

    for action, result in zip(task.actions, goal.results, strict=True):
        calls = (call for call in conversation.called if call.name == action.name)
        if domain.rules.lenient_actions:
            made = any(_agree(action.arguments, c.arguments, action, c.arguments) for c in calls)
        else:
            made = any(_performs(call, action, domain, refusable=result.error) for call in calls)
        checks.append(Check("actions", action.name, made, "actions" in task.basis))

    checks += verdicts
    passed = conversation.stop in FINISHED and all(c.passed for c in checks if c.counts)
    return Score(float(passed), checks, diff)


def _quote(output: str, text: str) -> str:
    """Quote the words that matched among their neighbours, since a 7 is also found in 4471."""
    found = re.search(",*+".join(map(re.escape, output)), text, re.IGNORECASE)
    start, end = found.span() if found else (0, 0)
    start, end = max(0, start - _QUOTE_MARGIN), end + _QUOTE_MARGIN
    words = " ".join(text[start:end].split())
    return f"{'…' if start else ''}{words}{'…' if end < len(text) else ''}"


def _performs(call: Called, action: Action, domain: Domain, *, refusable: bool) -> bool:
    """A refused call did nothing, so it counts only where the reference's own is refused."""
    if call.by != action.by or (call.refused and not refusable):
        return False
    tool = domain.toolboxes[call.by].get(call.name)
    defaults = tool.defaults if tool else {}
    wanted, given = {**defaults, **action.arguments}, defaults | call.arguments
    return _agree(wanted, given, action, wanted | given)


def _agree(wanted: Mapping[str, Any], given: Json, action: Action, usual: Iterable[str]) -> bool:
    names = usual if action.compare is None else action.compare
    return all((n in wanted, wanted.get(n)) == (n in given, given.get(n)) for n in names)
