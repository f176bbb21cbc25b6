"""This module gives a failed episode its class and its first wrong step."""

import re
from decimal import Decimal
from typing import NamedTuple

from tausweep.episode.outcomes import FINISHED
from tausweep.text import shortened, typewritten
from tausweep.triage.case import Case, Class, Fault, shown
from tausweep.triage.customer import suspect_customer
from tausweep.triage.state import STATE_CHECKS, first_wrong_call, state_fault

_LIMITS = {
    "max_steps": "Reached the limit on steps.",
    "too_many_errors": "Reached the limit on tool errors.",
    "context_overflow": "The conversation outgrew the agent’s context.",
}
_UNUSABLE = {
    "empty_reply": "The agent’s reply was empty.",
    "bad_arguments": "The agent’s call could not be parsed.",
    "gave_up": "The agent gave up.",
    "filtered": "The provider filtered the agent’s request or reply.",
    "bad_history": "The provider refused a history that holds the agent’s call to `respond`.",
}
_NUMBER = re.compile(r"(?<![\w.])[0-9]+(?:\.[0-9]+)?(?!\w|\.[0-9])")


class Classification(NamedTuple):
    kind: Class
    first_wrong_step: int | None
    detail: str
    cosmetic: bool
    customer_suspected: bool


def classify(case: Case) -> Classification:
    fault, cosmetic = _fault(case), _cosmetic(case)
    suspicion = suspect_customer(case, fault)
    detail = " ".join(filter(None, (fault.detail, cosmetic, suspicion)))
    return Classification(fault.kind, fault.at, detail, bool(cosmetic), bool(suspicion))


def _fault(case: Case) -> Fault:
    if case.stop in _LIMITS:
        return _out_of_steps(case)
    if case.stop == "aborted" and case.steps:
        step = case.steps[-1]
        detail = f"{step.name} ended the episode: {shortened(step.result)}"
        return Fault(Class.WRONG_DECISION, step.at, detail)
    if case.stop not in FINISHED:
        detail = _UNUSABLE.get(case.stop, f"The episode ended with {case.stop}.")
        cut = " A reply was cut off at the output cap." if "truncated" in case.flags else ""
        stored = case.last_turn == len(case.messages) - 1
        return Fault(Class.UNUSABLE_REPLY, case.last_turn if stored else None, detail + cut)
    if case.failed(*STATE_CHECKS) or not case.failed():
        return state_fault(case)
    return _unsaid(case)


def _out_of_steps(case: Case) -> Fault:
    detail = _LIMITS[case.stop]
    if case.failed(*STATE_CHECKS) and (wrong := first_wrong_call(case)):
        return Fault(Class.OUT_OF_STEPS, wrong.at, f"{detail} {wrong.detail}")
    if not case.failed():
        detail += " Every check had been met."
    if case.stop == "too_many_errors":
        return Fault(Class.OUT_OF_STEPS, next((s.at for s in case.steps if s.error), None), detail)
    if (at := _first_repeat(case)) is not None:
        detail += " The agent repeated itself."
    return Fault(Class.OUT_OF_STEPS, at, detail)


def _first_repeat(case: Case) -> int | None:
    """Find where the agent began to repeat its last message, if it did."""
    turns = [
        (at, (m["content"], [(call["name"], call["arguments"]) for call in m["tool_calls"] or ()]))
        for at, m in enumerate(case.messages)
        if m["role"] == "assistant"
    ]
    alike = [at for at, turn in turns if turn == turns[-1][1]]
    return alike[1] if len(alike) > 1 else None


def _unsaid(case: Case) -> Fault:
    """The state is right, so what failed is an output or a judged statement."""
    check = case.failed()[0]
    wanted = shown(check["name"])
    if check["kind"] == "outputs":
        if (at := _respelt(case, check["name"])) is not None:
            return Fault(Class.MISSING_INFORMATION, at, f"Wrote {wanted} in another way.")
        for at, message in enumerate(case.messages):
            text = (message["content"] or "").lower().replace(",", "")
            if message["role"] == "assistant" and check["name"].lower() in text:
                detail = f"Wrote {wanted} only beside a tool call, where it does not count."
                return Fault(Class.MISSING_INFORMATION, at, detail)
        detail = f"Never said {wanted}."
    else:
        detail = f"The judge did not confirm {wanted}. {shortened(check['detail'] or '')}".strip()
    if step := case.needless_transfer:
        return Fault(Class.WRONG_DECISION, step.at, f"Transferred the customer. {detail}")
    return Fault(Class.MISSING_INFORMATION, case.last_turn, detail)


def _respelt(case: Case, output: str) -> int | None:
    """Find a message that gives the output in another form, such as 625.6 for 625.60."""
    for at, text in case.said_by("agent"):
        said, wanted = text.lower().replace(",", ""), output.lower()
        if wanted not in said and typewritten(wanted) in typewritten(said):
            return at
    if _NUMBER.fullmatch(number := output.replace(",", "")):
        for at, text in case.said_by("agent"):
            if Decimal(number) in map(Decimal, _NUMBER.findall(text.replace(",", ""))):
                return at
    return None


def _cosmetic(case: Case) -> str | None:
    """Return a remark if only order or spelling keeps the episode from passing."""
    kinds = set()
    for check in case.failed():
        if check["kind"] == "db":
            kinds |= {each["kind"] for each in case.diff} or {"value"}
        elif check["kind"] == "outputs" and _respelt(case, check["name"]) is not None:
            kinds.add("spelling" if _NUMBER.fullmatch(check["name"].replace(",", "")) else "type")
        else:
            return None
    names = {"order": "a list’s order", "spelling": "a number’s spelling"}
    names["type"] = "the form of a quote, hyphen or space"
    if case.stop not in FINISHED or not kinds or kinds - names.keys():
        return None
    return f"It differs from the goal only in {' and '.join(names[k] for k in sorted(kinds))}."
