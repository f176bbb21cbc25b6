"""What `tausweep view --task` prints: one episode."""

import json
from collections.abc import Iterator

from tausweep.analysis.annotations import explanations
from tausweep.analysis.names import agent_names
from tausweep.analysis.status import how_to_finish
from tausweep.analysis.tables.episodes import Cell, read_episodes
from tausweep.analysis.tables.groups import Group
from tausweep.errors import UsageError
from tausweep.messages import Json
from tausweep.report.blocks import Block, Heading, Note, Quote, TableBlock, count, dollars
from tausweep.report.recall import recalled
from tausweep.text import choose, role_name


def find_episode(groups: list[Group], task_id: str, trial: int) -> Cell:
    """`groups` are those that the user's options leave."""
    task_id = choose("task", task_id, dict.fromkeys(t.id for g in groups for t in g.tasks))
    group, *others = having = [group for group in groups if task_id in group.setup.task_ids]
    if others:
        options = (
            f"--domain {each.setup.measured.domain} --agent {name!r}"
            for each, name in agent_names(having).items()
        )
        raise UsageError(f"Several setups ran task {task_id}: add {', or '.join(options)}.")
    task = group.setup.task_ids.index(task_id)
    if not 0 <= trial < group.setup.trials:
        raise UsageError(f"There is no trial {trial}: choose from 0 to {group.setup.trials - 1}.")
    if not group.scored[task, trial]:
        raise UsageError(
            f"Trial {trial} of task {task_id} is not scored yet. {how_to_finish(group.run)}"
        )
    return Cell(group, task, trial)


def conversation(cell: Cell) -> Iterator[Block]:
    ((_, episode),) = read_episodes([cell])
    measured, task = cell.group.setup.measured, cell.group.tasks[cell.task]
    triage = explanations(cell.group.run).get(cell.key, {})
    outcome = "passed" if episode["passed"] else "failed"
    yield Heading(
        f"{measured.domain} · {measured.label} · task {task.id} · trial {cell.trial}: {outcome}", 1
    )
    flags = f"; flags {', '.join(episode['flags'])}" if episode["flags"] else ""
    yield Note(
        f"Ending: {episode['stop']}, after {count(len(episode['messages']), 'message')}; cost "
        f"{dollars(episode['cost'])}{flags}"
    )
    for each in recalled([cell]).get(cell, ()):
        yield Note(f"Sign of memory ({each.flag}). {each.sentence()}", warning=True)
    yield from (Heading("The customer's instruction"), Quote(task.instruction))
    for at, message in enumerate(episode["messages"]):
        wrong = "  ◀ first wrong step" if at == triage.get("first_wrong_step") else ""
        yield Heading(f"[{at}] {_speaker(message)}{wrong}")
        yield from map(Quote, _said(message))
    for text in episode["unsaid"]:
        yield from (Heading("A reply of the agent that became no message"), Quote(text))
    yield Heading("Reference actions")
    for action in task.actions:
        by = "customer: " if action.by == "user" else ""
        yield Quote(f"{by}{action.name} {json.dumps(action.arguments, ensure_ascii=False)}")
    yield from (Quote(f"must say: {output}") for output in task.outputs)
    if not task.actions and not task.outputs:
        yield Quote("none")
    yield from _grading(episode, triage)


def _speaker(message: Json) -> str:
    who = role_name(message.get("by") or "agent")
    if message.get("role") != "tool":
        return who
    return f"{message.get('name', 'tool')}, to the {who}{' (error)' if 'error' in message else ''}"


def _said(message: Json) -> Iterator[str]:
    if "reasoning" in message:
        yield f"(reasoning) {message['reasoning']}"
    if "content" in message:
        yield message["content"]
    if message.get("role") == "tool" and "source" in message:
        yield f"(as the model was shown it) {message['source']}"
    for field, mark in (("tool_calls", "→"), ("dropped_calls", "(not run)")):
        yield from (f"{mark} {call['name']} {call['arguments']}" for call in message.get(field, ()))
    yield from message.get("inner", ())


def _grading(episode: Json, triage: Json) -> Iterator[Block]:
    yield Heading("Checks")
    for check in episode["checks"]:
        counts = "" if check["counts"] else " (does not count)"
        detail = f": {check['detail']}" if check["detail"] else ""
        result = "pass" if check["passed"] else "FAIL"
        yield Quote(f"{result} {check['kind']}: {check['name']}{counts}{detail}")
    if diff := episode["diff"]:
        yield Heading("Difference from the goal")
        rows = [
            [
                f"{each['table']} {each['key']} {each['path']} ({each['kind']})",
                each["goal"] or "absent",
                each["actual"] or "absent",
            ]
            for each in diff
        ]
        yield TableBlock(["Field", "Goal", "Actual"], rows, labels=3)
        if all(each["kind"] in ("order", "spelling") for each in diff):
            yield Note("Only a list's order or a number's spelling differs.")
    if "class" in triage:
        yield from (Heading(f"Triage: {triage['class']}"), Quote(triage["detail"] or ""))
    if "author" in triage:
        yield Heading(f"At fault (model-labelled by {triage['judge']}): {triage['author']}")
        yield Quote(triage["fault_description"] or triage["author_description"] or "")
