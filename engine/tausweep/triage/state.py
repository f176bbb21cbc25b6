"""This module explains a wrong final state by the first wrong call, or a call left out."""

from collections.abc import Iterable, Iterator

from tausweep.store.record import StoredAction
from tausweep.text import shortened
from tausweep.triage.alignment import RanCall, distance, leaves, mismatches, same_subject, same_tool
from tausweep.triage.case import Case, Class, Fault, is_transfer, named, shown

STATE_CHECKS = ("db", "assertions", "actions")
_MOST_NAMED = 3


def state_fault(case: Case) -> Fault:
    """A call that did harm comes before one left out, and that before a mere suspicion."""
    return (
        first_wrong_call(case)
        or _omission(case)
        or _earliest(_wrong_writes(case, harmful=False))
        or _earliest(_subtler_faults(case))
        or _unexplained(case)
    )


def first_wrong_call(case: Case) -> Fault | None:
    faults = [*_wrong_writes(case, harmful=True), *_failed_tries(case)]
    if _undone(case) and (step := case.needless_transfer):
        detail = f"Transferred the customer with {named(_undone(case)[0])} still to do."
        faults.append(Fault(Class.WRONG_DECISION, step.at, detail))
    return _earliest(faults)


def _earliest(faults: Iterable[Fault]) -> Fault | None:
    return min(faults, key=lambda fault: fault.at or 0, default=None)


def _undone(case: Case) -> list[StoredAction]:
    """List the writes that the state lacks, and any other call that the task requires."""
    missing = case.writes.missing if case.failed("db", "assertions") else []
    if case.failed("db"):
        # A record that is as it should be was put right in some other way.
        missing = [action for action in missing if _in_diff(case, action)] or missing
    paired = [action for action, _ in case.writes.pairs]
    return missing + [each for each in case.uncalled if each not in missing + paired]


def _wrong_writes(case: Case, *, harmful: bool) -> Iterator[Fault]:
    for action, step in case.writes.pairs:
        if _did_harm(case, step, action) == harmful and mismatches(action, step):
            yield _wrong_argument(action, step)
    for step in case.writes.extra:
        if _did_harm(case, step) == harmful:
            yield _unwanted(case, step)


def _did_harm(case: Case, step: RanCall, action: StoredAction | None = None) -> bool:
    if case.failed("db"):
        if any(each["key"] == step.record for each in case.diff) or _in_diff(case, step):
            return True
        return action is not None and _in_diff(case, action)
    if not case.failed("assertions"):
        return action in case.uncalled
    # With no goal state to match, a customer may try things on their device at no cost.
    return step.by == "agent" or action is not None


def _in_diff(case: Case, call: RanCall | StoredAction) -> bool:
    """Whether the call names a record that differs. One that names no record might touch any."""
    differing = {each["key"] for each in case.diff}
    given = set(leaves(call.arguments))
    if given & differing:
        return True
    calls: list[RanCall | StoredAction] = [*case.task.actions, *(s for s in case.steps if s.write)]
    nameable = {leaf for each in calls for leaf in leaves(each.arguments)}
    in_goal = {key for table in case.task.goal.values() for key in table}
    return bool(differing - nameable) and not given & in_goal


def _unwanted(case: Case, step: RanCall) -> Fault:
    for action, later in case.writes.pairs:
        redone = later.at > step.at and same_tool(action, step) and same_subject(action, step)
        if redone and mismatches(action, step):
            return _wrong_argument(action, step, " It was called again, too late.")
    left_out = "".join(f", and left out {named(action)}" for action in _undone(case)[:1])
    detail = f"Called {named(step)}, which the task does not call for{left_out}."
    return Fault(Class.WRONG_DECISION, step.at, detail)


def _failed_tries(case: Case) -> Iterator[Fault]:
    """Yield the calls of the right tool whose arguments kept them from counting."""
    # A try may belong to an action that it later became, or to one that the reference fails too.
    rivals = [action for action, _ in case.writes.pairs]
    rivals += (action for action in case.task.actions if action.error)
    for action in _undone(case):
        tries = [s for s in case.steps if same_tool(action, s) and (s.error or not s.write)]
        tries = [step for step in tries if not _nearer(rivals, action, step)]
        if tries and all(mismatches(action, step) for step in tries):
            step = min(tries, key=lambda step: (not same_subject(action, step), step.at))
            refusal = f" It was refused: {shortened(step.result)}" if step.error else ""
            yield _wrong_argument(action, step, refusal)


def _nearer(rivals: list[StoredAction], action: StoredAction, step: RanCall) -> bool:
    own = distance(action, step)
    return any(same_tool(rival, step) and distance(rival, step) <= own for rival in rivals)


def _wrong_argument(action: StoredAction, step: RanCall, more: str = "") -> Fault:
    found = mismatches(action, step) or mismatches(action, step, exact=True)
    parts = [f"{m.path} is {shown(m.given)}, not {shown(m.wanted)}" for m in found[:_MOST_NAMED]]
    if len(found) > _MOST_NAMED:
        parts.append(f"{len(found) - _MOST_NAMED} more differ")
    detail = f"In {named(step)}, {'; '.join(parts)}.{more}"
    return Fault(Class.WRONG_ARGUMENT, step.at, detail, found)


def _omission(case: Case) -> Fault | None:
    undone = _undone(case)
    if not undone:
        return None
    if all(is_transfer(action.name) for action in undone):
        detail = "Did not transfer the customer."
        return Fault(Class.WRONG_DECISION, case.last_turn, detail, undone=undone)
    names = ", ".join(map(named, undone[:_MOST_NAMED]))
    rest = f" and {len(undone) - _MOST_NAMED} more" if len(undone) > _MOST_NAMED else ""
    made, missing = len(case.writes.pairs), len(case.writes.missing)
    share = f" Made {made} of the task’s {made + missing} writes." if missing else ""
    detail = f"Left out {names}{rest}.{share}"
    return Fault(Class.PARTIAL_RESOLUTION, case.last_turn, detail, undone=undone)


def _subtler_faults(case: Case) -> Iterator[Fault]:
    """The right calls were made, and yet the state is wrong."""
    inexact = [pair for pair in case.writes.pairs if mismatches(*pair, exact=True)]
    harmful = [(action, step) for action, step in inexact if _did_harm(case, step, action)]
    if inexact:
        yield from (_wrong_argument(*pair) for pair in harmful or inexact)
        return
    made = [step for _, step in case.writes.pairs]
    for due, step in zip(made, sorted(made, key=case.steps.index), strict=True):
        if step is not due:
            detail = f"Made the right writes, but {named(step)} before {named(due)}."
            yield Fault(Class.WRONG_DECISION, step.at, detail)
            return
    for step in case.steps:
        if step.write and step.error:
            detail = f"{named(step)} was refused, but may have changed the state first."
            yield Fault(Class.WRONG_ARGUMENT, step.at, detail)


def _unexplained(case: Case) -> Fault:
    names = ", ".join(check["name"] for check in case.failed(*STATE_CHECKS))
    detail = f"Made every write that the task lists, and still failed: {shortened(names)}."
    return Fault(Class.PARTIAL_RESOLUTION, None, detail)
