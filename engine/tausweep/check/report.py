"""This module lays out the findings of `tausweep check`, as blocks and as JSON."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import groupby

from tausweep.check.findings import Checked, Finding, Kind
from tausweep.messages import Json
from tausweep.report.blocks import Block, Heading, Note, Quote, count
from tausweep.report.terminal import one_line
from tausweep.text import shortened

_LONGEST_VALUE = 200
_HEADINGS = {
    Kind.CHANGES_BASE: (
        "Tools that change the base",
        "Every episode shares it. Change only what `db.table.edit(key)` returns.",
    ),
    Kind.NOT_DETERMINISTIC: (
        "Not deterministic",
        "Use no clock, unseeded random number, global counter or order of a set.",
    ),
    Kind.TOOL_CRASHES: (
        "Tools that crash",
        "A model may invent any value, and a crash leaves its episode unscored. Raise ToolError.",
    ),
    Kind.ACTION_FAILS: (
        "Reference actions that fail",
        "A failed write is left out of the goal. Correct the action or the data.",
    ),
    Kind.REFERENCE_FAILS: (
        "The reference does not pass",
        "Nor can any agent. Look for a comma in an output, a false assertion or too many steps.",
    ),
    Kind.NOOP_PASSES: (
        "Doing nothing passes",
        "Add a write. If the right outcome is a refusal, have the customer then ask for a fact "
        "that the agent must look up, and give it in `outputs`. Or give the look-up in `actions`, "
        "with `basis: [db, outputs, actions]`.",
    ),
    Kind.TRANSFER_PASSES: (
        "Transferring at once passes",
        "Add something that must be done or said first.",
    ),
    Kind.ACCIDENTAL_OUTPUT: (
        "Outputs matched by accident",
        "Require a longer value, which the agent must look up or work out.",
    ),
    Kind.TYPOGRAPHY: (
        "Outputs that depend on the form of a quote, hyphen or space",
        "Models write these in several forms, and only one matches. Require words without them.",
    ),
    Kind.LIST_ORDER: (
        "Goals that depend on the order of a list",
        "Sort the list in the tool, or give the order in the instruction.",
    ),
    Kind.CALL_ORDER: (
        "Goals that depend on the order of calls",
        "Store ids and histories in a way that ignores it, or give the order in the instruction.",
    ),
    Kind.DUPLICATE: ("Repeated tasks", "Remove one, or it counts twice."),
    Kind.AGREED_FAILURE: (
        "Tasks that every model fails in the same way",
        "Read the instruction again: the models may be right, and the goal wrong.",
    ),
}


def as_json(checked: Checked) -> Json:
    return checked._asdict() | {"findings": [found._asdict() for found in checked.findings]}


def as_blocks(checked: Checked) -> Iterator[Block]:
    for kind, group in groupby(checked.findings, lambda finding: finding.kind):
        (title, remedy), found = _HEADINGS[kind], list(group)
        yield Heading(f"{title} ({len(found)})")
        yield from (Quote(one_line(line)) for line in [*_entries(found), f"To fix: {remedy}"])
    if checked.unknown_ids:
        yield Heading("Ids and emails in an instruction that are in no table")
        for task_id, names in checked.unknown_ids.items():
            yield Quote(one_line(f"task {task_id}: {', '.join(names)}"))
        yield Quote("Correct them, unless the customer is meant to be wrong. They are no finding.")
    bad = {finding.task_id for finding in checked.findings} - {None}
    verdict = count(len(checked.findings), "finding") if checked.findings else "no findings"
    verdict += f", in {count(len(bad), 'task')}" if bad else ""
    yield from map(Note, checked.notes)
    if checked.unused_tools:
        yield Note(f"No task's actions use these tools: {', '.join(checked.unused_tools)}.")
    yield Heading(f"Checked {count(checked.tasks, 'task')} of {checked.domain}: {verdict}.")


def _entries(findings: list[Finding]) -> Iterator[str]:
    """Tasks with the same problem share a line."""
    tasks = defaultdict(list)
    for finding in findings:
        tasks[finding.message, *map(_difference, finding.diff)].append(finding.task_id)
    for (message, *diff), ids in tasks.items():
        named = [task_id for task_id in ids if task_id is not None]
        label = f"task{'s' * (len(named) > 1)} {', '.join(named)}: " if named else ""
        yield f"{label}{message}"
        yield from diff


def _difference(each: Json) -> str:
    place = " ".join(filter(None, (each["table"], each["key"], each["path"])))
    actual, goal = (
        shortened(each[side] or "nothing", _LONGEST_VALUE) for side in ("actual", "goal")
    )
    return f"  {place}: they leave {actual}; the goal has {goal}"
