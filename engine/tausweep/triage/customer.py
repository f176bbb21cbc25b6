"""These rules guess whether the customer, and not the agent, caused a failure."""

import re

from tausweep.triage.alignment import leaves
from tausweep.triage.case import Case, Class, Fault, is_transfer, shown

_ASSENT = re.compile(
    r"\b(yes|yeah|yep|go ahead|please (do|proceed)|let['’]s (do|go|proceed)|do it|I confirm"
    r"|like to proceed)\b",
    re.IGNORECASE,
)
_ASKING = re.compile(r"\?|confirm|let me know", re.IGNORECASE)
_IDENTIFIER = re.compile(r"(?=.*[0-9])\S{5,}")


def suspect_customer(case: Case, fault: Fault) -> str | None:
    """Give the reason to think that the customer caused the failure, if there is one."""
    if _agreed_and_left(case, fault):
        return "The customer agreed and hung up in one message, before the agent could act."
    if case.stop == "max_steps" and not case.failed() and "repeated_message" in case.flags:
        return "The customer repeated itself and never hung up."
    if value := _invented(case, fault):
        return f"The customer gave {shown(value)}, which is not in its instruction."
    if "suspected_role_swap" in case.flags and fault.kind != Class.UNUSABLE_REPLY:
        return "The customer seems to have spoken as the agent."
    return None


def _agreed_and_left(case: Case, fault: Fault) -> bool:
    asked, answered = case.said_by("agent"), case.said_by("user")
    if case.stop != "user_stop" or not (fault.undone and asked and answered):
        return False
    question, parting = asked[-1][1], answered[-1][1]
    # Agreeing to a transfer cuts nothing short, unless the transfer is what was left to do.
    if ("transfer" in parting.lower()) != all(is_transfer(each.name) for each in fault.undone):
        return False
    return bool(_ASKING.search(question) and _ASSENT.search(parting))


def _invented(case: Case, fault: Fault) -> str | None:
    """Find a wrong value, such as an id, that the customer was the first to mention."""
    for mismatch in fault.mismatches:
        for value in filter(_IDENTIFIER.fullmatch, leaves(mismatch.given)):
            mentions = (m for m in case.messages[: fault.at] if value in (m["content"] or ""))
            first = next(mentions, None)
            known = value in case.task.instruction or value in leaves(mismatch.wanted)
            if first and first["role"] == "user" and not known:
                return value
    return None
