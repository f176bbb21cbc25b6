"""This module asks a model whether a conversation bears out a task's statements."""

from collections.abc import Sequence
from typing import Any

from tausweep.episode.conversation import Conversation
from tausweep.episode.reward import Check
from tausweep.episode.views import Ask
from tausweep.messages import Message
from tausweep.text import json_objects

_NOT_JSON = "it is not the JSON that was asked for"


async def judge(conversation: Conversation, ask: Ask) -> list[Check]:
    """Return one check per statement. A reply that leaves one out is asked for again."""
    domain, statements = conversation.domain, list(conversation.task.judged)
    transcript = "\n".join(f"{t.role}: {t.message.content}" for t in conversation.transcript)
    question = [
        Message.system(domain.prompt("judge.system")),
        Message.user(domain.prompt("judge.user", transcript=transcript, assertions=statements)),
    ]
    reply = await ask(question, check=lambda reply: read_verdicts(reply.text, statements))
    return read_verdicts(reply.text, statements)


def read_verdicts(text: str, statements: Sequence[str]) -> list[Check]:
    """Read the verdicts, and raise ValueError unless each statement has one of its own."""
    found, problem = [], ValueError(_NOT_JSON)
    for results in (each["results"] for each in json_objects(text) if "results" in each):
        try:
            found.append(_checks(results, statements))
        except ValueError as error:
            problem = error
    if not found:
        raise problem
    if len({tuple(check.passed for check in checks) for checks in found}) > 1:
        raise ValueError("it gives verdicts that disagree")
    return found[-1]


def _checks(results: Any, statements: Sequence[str]) -> list[Check]:
    try:
        named = [str(result["expectedOutcome"]).strip() for result in results]
        met = [result["metExpectation"] for result in results]
    except (KeyError, TypeError, RecursionError):
        raise ValueError(_NOT_JSON) from None
    wanted = [statement.strip() for statement in statements]
    if len(named) != len(wanted) or len(set(named)) < len(set(wanted)):
        raise ValueError(f"it has {len(set(named))} verdicts for {len(wanted)} statements")
    if not all(isinstance(each, bool) for each in met):
        raise ValueError("a verdict is neither true nor false")
    # Judges reorder and reword statements: pair by text where that is exact, else by position.
    exact = set(named) == set(wanted) and len(set(wanted)) == len(wanted)
    order = [named.index(each) for each in wanted] if exact else range(len(wanted))
    return [
        Check("judge", statement, met[at], True, str(results[at].get("reasoning", "")))
        for statement, at in zip(statements, order, strict=True)
    ]
