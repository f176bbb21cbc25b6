"""Asking a model whether a conversation bears out a task's statements."""

import json
from collections.abc import Sequence

from tausweep.episode.conversation import Conversation
from tausweep.episode.reward import Check
from tausweep.episode.views import Ask
from tausweep.messages import Message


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
    try:
        # From brace to brace, which passes over a Markdown fence.
        results = json.loads(text[text.index("{") : text.rindex("}") + 1])["results"]
        named = [str(result["expectedOutcome"]).strip() for result in results]
        met = [result["metExpectation"] for result in results]
    except (ValueError, KeyError, TypeError, RecursionError):
        raise ValueError("it is not the JSON that was asked for") from None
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
