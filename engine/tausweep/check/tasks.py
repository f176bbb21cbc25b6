"""This module checks that a task passes for the right conversation, and for no lazy one."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from tausweep.check.findings import Finding, Kind
from tausweep.check.order import order_findings
from tausweep.check.refusals import facts_to_ask_for
from tausweep.check.tools import Trace, describe_crash
from tausweep.episode.strategies.scripted import score_script
from tausweep.text import typewritten
from tausweep.world.database import to_json
from tausweep.world.domain import Domain
from tausweep.world.task import Action, Task

SHORTEST_OUTPUT = 3
_STOCK_PHRASES = (
    "hello how can i help you today? yes of course. sorry i cannot do that. please confirm the "
    "details and i will proceed. that is done. is there anything else? thank you have a good day"
)


def task_findings(domain: Domain, task: Task, trace: Trace) -> list[Finding]:
    """`trace` is what the task's set-up and reference actions did."""
    found = list(_failing_actions(task, trace))
    if any(step.crashed for step in trace):
        return found
    try:
        found += _scores(domain, task)
        found += output_findings(domain, task)
        found += order_findings(domain, task)
    except Exception as error:
        message = f"it cannot be scored: {describe_crash(error)}"
        found.append(Finding(Kind.REFERENCE_FAILS, task.id, message))
    return found


def _failing_actions(task: Task, trace: Trace) -> Iterator[Finding]:
    places = [f"setup[{at}]" for at in range(len(task.setup))]
    places += (f"actions[{at}]" for at in range(len(task.actions)))
    for place, step in zip(places, trace, strict=False):
        if step.failure is not None:
            how = "crashes" if step.crashed else "(a write) fails" if step.write else "fails"
            yield Finding(Kind.ACTION_FAILS, task.id, f"{place} {step.name} {how}: {step.failure}")


def _scores(domain: Domain, task: Task) -> Iterator[Finding]:
    reference = score_script(domain, task, task.actions, task.outputs)
    if not reference.reward:
        unmet = [f"{c.kind} {c.name!r}" for c in reference.checks if c.counts and not c.passed]
        cause = f"it misses {', '.join(unmet)}" if unmet else "the conversation is cut short"
        yield Finding(Kind.REFERENCE_FAILS, task.id, f"the reference scores 0: {cause}")
    if task.needs_judge:
        return  # only a model could say whether a lazy agent passes
    if score_script(domain, task, (), ()).reward:
        yield Finding(
            Kind.NOOP_PASSES,
            task.id,
            f"declining, with no call, scores 1{_suggestion(domain, task)}",
        )
    for name, tool in domain.toolboxes["agent"].items():
        # In some editions a transfer is an ordinary call, after which the customer stops.
        if tool.ends or name.startswith("transfer_to_human"):
            required = tool.parameters.get("required", ())
            transfer = Action(name, dict.fromkeys(required, "The customer needs help."))
            if score_script(domain, task, [transfer], ()).reward:
                yield Finding(Kind.TRANSFER_PASSES, task.id, f"calling {name} at once scores 1")


def _suggestion(domain: Domain, task: Task) -> str:
    """Name an output that would make the task a sound test of a refusal."""
    if "outputs" in task.basis and not any(each.write for each in domain.goal(task).results):
        for fact, value in facts_to_ask_for(domain, task):
            if not any(_accidental_outputs(domain, replace(task, outputs=[value]))):
                return f'; the customer could ask for {fact}, with outputs: ["{value}"]'
    return ""


def output_findings(domain: Domain, task: Task) -> list[Finding]:
    return [*_accidental_outputs(domain, task), *_typography(task)]


def _accidental_outputs(domain: Domain, task: Task) -> Iterator[Finding]:
    """Outputs are matched as bare substrings, so one inside any likely text is as good as said."""
    if not task.outputs or "outputs" not in task.basis:
        return
    likely = {
        "the instruction": task.instruction,
        "the policy": domain.policy,
        "an agent's stock phrases": f"{domain.rules.greeting} {_STOCK_PHRASES}",
    }
    likely = {place: text.lower().replace(",", "") for place, text in likely.items()}
    values = [value.lower() for action in task.actions for value in _texts(action.arguments)]
    for output in task.outputs:
        wanted = output.lower()
        causes = [f"is in {place}" for place, text in likely.items() if wanted in text]
        causes += [f"is part of the argument {v!r}" for v in values if _hides_in(wanted, v)]
        if len(wanted) < SHORTEST_OUTPUT:
            causes = ["is so short that much else contains it"]
        if causes:
            yield Finding(Kind.ACCIDENTAL_OUTPUT, task.id, f"{output!r} {causes[0]}")


def _typography(task: Task) -> Iterator[Finding]:
    """A plain hyphen passes, since ids and dates hold one and models copy those."""
    for output in task.outputs if "outputs" in task.basis else ():
        if marks := [mark for mark in output if mark in "'\"" or typewritten(mark) != mark]:
            yield Finding(Kind.TYPOGRAPHY, task.id, f"{output!r} holds {marks[0]!r}")


def _texts(value: object) -> list[str]:
    if isinstance(value, Mapping | list | tuple):
        members = value.values() if isinstance(value, Mapping) else value
        return [text for member in members for text in _texts(member)]
    return [value if isinstance(value, str) else to_json(value)]


def _hides_in(output: str, value: str) -> bool:
    """Whether the output is part of an id or date that the agent will read out, as `250` may be."""
    return output in value and output != value and re.fullmatch(r"[\w#@.-]+", value) is not None


def duplicates(tasks: Sequence[Task]) -> Iterator[Finding]:
    first: dict[str, str] = {}
    for task in tasks:
        twin = first.setdefault(repr((task.instruction.split(), list(task.setup))), task.id)
        if twin != task.id:
            yield Finding(Kind.DUPLICATE, task.id, f"it has the instruction of task {twin}")
