"""Simulates the judge of a task's statements, and the judge of who was at fault."""

import ast
import json
import re

from xxhash import xxh3_64_intdigest

from tausweep.episode.strategies.scripted import DECLINE
from tausweep.mock.library import MockTask
from tausweep.mock.request import malformed

VERDICT_MARKER = "metExpectation"
FAULT_MARKER = "----- start user instruction -----"

_LONGEST_LIST = 100_000
_SPEAKER = re.compile(r"^\s*(assistant|user|tool): ", re.MULTILINE)
_CHOICE = re.compile(r"^([A-Z])\. (.*)$", re.MULTILINE)


def verdicts(question: str, case: MockTask | None) -> str:
    """Gives every statement in the question the same verdict."""
    transcript, statements = _split(question)
    met = _served(transcript, case)
    reason = f"Simulated: the transcript {'shows' if met else 'lacks'} what the task needs."
    results = [{"expectedOutcome": s, "reasoning": reason, VERDICT_MARKER: met} for s in statements]
    return json.dumps({"results": results})


def _split(question: str) -> tuple[str, list[str]]:
    """The statements are the last line that is a Python list of strings."""
    starts = [found.end() for found in re.finditer(r"^[^\[\n]*(?=\[['\"])", question, re.M)]
    try:
        line = question[starts[-1] : starts[-1] + _LONGEST_LIST].partition("\n")[0]
        return question[: starts[-1]], [str(each) for each in ast.literal_eval(line)]
    except (IndexError, ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
        raise malformed("A judge's request must end with a list of statements.") from None


def _served(transcript: str, case: MockTask | None) -> bool:
    """Says whether each write gave the reference's result, and each output was said."""
    parts = _SPEAKER.split(transcript)[1:]
    said = " ".join(t for by, t in zip(parts[::2], parts[1::2], strict=True) if by == "assistant")
    if case is None:
        return DECLINE not in said
    task = case.task
    if DECLINE in said and (task.actions or task.outputs):
        return False
    writes = (r.text for r in case.domain.goal(task).results if r.write and not r.error)
    said = said.lower().replace(",", "")
    return all(text in transcript for text in writes) and all(
        output.lower().replace(",", "") in said for output in task.outputs
    )


def fault_report(question: str) -> str:
    """Blames the agent, as no other role slips. The kind of fault is arbitrary but repeatable."""
    if '{"classification"' not in question:
        return "Simulated: the agent departed from the reference actions."
    choices = _CHOICE.findall(question.rpartition("Choices:")[2])
    if not choices:
        raise malformed("A request to classify must end with lettered choices.")
    choices = [choice for choice in choices if choice[1] == "The agent"] or choices
    sampled = xxh3_64_intdigest(question.encode(errors="replace")) % len(choices)
    return json.dumps({"classification": choices[sampled][0]})
