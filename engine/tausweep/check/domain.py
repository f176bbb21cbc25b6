"""This module finds a domain's bad tasks and tools, with no model calls."""

from collections.abc import Sequence
from contextlib import suppress

from tausweep.check.findings import Checked, Finding, Kind
from tausweep.check.names import unknown_names
from tausweep.check.sample_calls import crashes, sample_calls
from tausweep.check.shared_failures import agreed_failures
from tausweep.check.tasks import duplicates, task_findings
from tausweep.check.tools import GuardedDomain, Play, second_process, unrepeatable
from tausweep.store.reader import Run
from tausweep.world.domain import Domain
from tausweep.world.task import Task


def check(
    domain: Domain, tasks: Sequence[Task], *, source: str | None = None, run: Run | None = None
) -> Checked:
    """`source` is the domain's name or path, by which a second process loads it to compare."""
    findings: list[Finding] = []
    if run is not None:
        findings += agreed_failures(run, domain, tasks)
    guarded = GuardedDomain(domain)
    references = [Play(task.setup, task.actions) for task in tasks]
    plays = [*references, *sample_calls(domain, tasks)]
    with second_process(source, domain, plays) as compare:
        traces = [guarded.trace(play) for play in plays]
        for play, trace in zip(plays, traces, strict=True):
            findings += unrepeatable(trace, guarded.trace(play))
        for task, trace in zip(tasks, traces, strict=False):
            findings += task_findings(guarded.domain, task, trace)
            guarded.blame()
        findings += [*compare(traces), *crashes(plays, traces, len(references))]
    findings += [*guarded.findings(), *duplicates(tasks)]

    notes = []
    worked = {step.name for trace in traces for step in trace if step.failure is None}
    # A hidden tool is reached through another, under whose name its calls are traced.
    offered = [each.name for each in (*domain.tools, *domain.user_tools) if not each.hidden]
    if untried := [name for name in offered if name not in worked]:
        notes.append(
            f"No call to these tools succeeded, so they are untested: {', '.join(untried)}."
        )
    # A tool's bug is reported once, however many calls show it.
    once = {(f.kind, f.task_id, f.message): f for f in findings}
    ordered = sorted(once.values(), key=lambda finding: list(Kind).index(finding.kind))
    unused, unknown = _unused_tools(domain, tasks), _unknown_ids(guarded.domain, tasks)
    return Checked(domain.name, len(tasks), ordered, notes, unused, unknown)


def _unknown_ids(domain: Domain, tasks: Sequence[Task]) -> dict[str, list[str]]:
    found = {}
    for task in tasks:
        with suppress(Exception):  # A task whose actions crash has a finding of its own.
            if names := unknown_names(domain, task):
                found[task.id] = names
    return found


def _unused_tools(domain: Domain, tasks: Sequence[Task]) -> list[str]:
    actions = [action for task in tasks for action in task.actions]
    called = {(action.by, action.name) for action in actions}
    # A hidden tool is named in an argument of the tool that reaches it.
    named = {v for action in actions for v in action.arguments.values() if isinstance(v, str)}
    return [
        name
        for side, toolbox in domain.toolboxes.items()
        for name, tool in toolbox.items()
        if (side, name) not in called and not (tool.hidden and name in named)
    ]
