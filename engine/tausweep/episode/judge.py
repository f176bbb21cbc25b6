"""Asking a model whether a conversation bears out a task's statements."""

import json
import re
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

from tausweep.episode.conversation import Conversation
from tausweep.episode.reward import Check
from tausweep.episode.views import Ask
from tausweep.messages import Message

_OBJECT = re.compile(r'\{\s*+"')
_MOST_OBJECTS = 1000
"""Each try may read the whole reply, and a model that loops can open objects without end."""
_NOT_JSON = "it is not the JSON that was asked for"


async def judge(conversation: Conversation, ask: Ask) -> list[Check]:
    """One check per statement. A verdict that leaves one out is asked for again."""
    domain, statements = conversation.domain, list(conversation.task.judged)
    transcript = "\n".join(f"{t.role}: {t.message.content}" for t in conversation.transcript)
    question = [
        Message.system(domain.prompt("judge.system")),
        Message.user(domain.prompt("judge.user", transcript=transcript, assertions=statements)),
    ]
    reply = await ask(question, check=lambda reply: read_verdicts(reply.text, statements))
    return read_verdicts(reply.text, statements)


def read_verdicts(text: str, statements: Sequence[str]) -> list[Check]:
    """Raises ValueError unless each statement has a verdict of its own."""
    found, fault = [], ValueError(_NOT_JSON)
    for results in _results_in(text):
        try:
            found.append(_checks(results, statements))
        except ValueError as error:
            fault = error
    if not found:
        raise fault
    if len({tuple(check.passed for check in checks) for checks in found}) > 1:
        raise ValueError("it gives verdicts that disagree")
    return found[-1]


def _results_in(text: str) -> Iterator[Any]:
    """The `results` of each JSON object in the text, whatever prose or fence is around it."""
    decoder = json.JSONDecoder()
    for start in islice(_OBJECT.finditer(text), _MOST_OBJECTS):
        try:
            yield decoder.raw_decode(text, start.start())[0]["results"]
        except (ValueError, KeyError, RecursionError):
            continue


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
