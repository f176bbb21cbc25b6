"""What `tasks --draft` prints: how many tasks were kept, and how many fell at each filter."""

from collections import Counter
from collections.abc import Iterator

from tausweep.report.blocks import Block, Heading, Note, TableBlock, count, dollars, some
from tausweep.synthesis.drafting import Drafted
from tausweep.synthesis.filters import CRASHED, Filter

_FILTERS = {
    Filter.IMPOSSIBLE: "The writer finds its outline impossible",
    Filter.UNUSABLE: "The writer's reply is unusable",
    Filter.FAILS_CHECK: "It fails `check`",
    Filter.NOOP_PASSES: "Doing nothing, or leaving out a write, passes it",
    Filter.NEAR_COPY: "It is a near-copy of another task",
    Filter.UNSOLVED: "The solver does not reach its goal",
}


def drafting_report(drafted: Drafted) -> Iterator[Block]:
    order, tasks, left = drafted.order, drafted.tasks, len(drafted.outcomes)
    where = drafted.folder / "kept.jsonl" if drafted.causes else order.out
    verdict = f"Kept {len(tasks):,} of {count(order.count, 'task')}"
    verdict += " so far" if drafted.causes else ""
    yield Heading(f"{verdict}, in {where}" if tasks else f"{verdict}, and wrote no task file")
    yield Note(f"{count(left, 'draft')} decided; cost {dollars(drafted.cost)}")
    dropped, rows = Counter(outcome.dropped_by for outcome in drafted.outcomes), []
    for name, meaning in _FILTERS.items():
        left -= dropped[name]
        rows.append([meaning, f"{dropped[name]:,}", f"{left:,}"])
    if drafted.outcomes:
        yield TableBlock(["Filter", "Dropped", "Left"], rows)
    if drafted.simulated:
        yield Note("Simulated models: these counts say nothing about real ones.", warning=True)
    reasons = [each.reason or "" for each in drafted.outcomes if each.dropped_by == Filter.UNSOLVED]
    if crashes := [each.removeprefix(CRASHED) for each in reasons if each.startswith(CRASHED)]:
        yield Note(
            f"A tool crashed in {count(len(crashes), 'episode')} ({crashes[0]}), and may do so in "
            "a run: make it raise ToolError.",
            warning=True,
        )
    if tasks:
        yield from _spread(drafted)
    if drafted.outcomes:
        yield Note(f"Each draft, and why it was dropped, is in {drafted.folder / 'drafts.jsonl'}")
    if len(tasks) < order.count and not drafted.causes:
        move = "move the task file away and " if tasks else ""
        yield Note(
            f"Drafting stopped at its limit. To go on, {move}give the same command with "
            f"--max-drafts above {max(order.count, len(drafted.outcomes)):,}.",
            warning=True,
        )


def _spread(drafted: Drafted) -> Iterator[Block]:
    ids = {int(task.id.rpartition("-")[2]) for task in drafted.tasks}
    kept = [outcome for outcome in drafted.outcomes if outcome.number in ids]
    sizes = sorted(Counter(len(outcome.writes) for outcome in kept).items())
    combinations = {tuple(sorted(outcome.writes)) for outcome in kept if outcome.writes}
    yield Note(
        f"The tasks have {count(len(combinations), 'combination')} of tools: "
        + ", ".join(f"{tasks:,} with {count(size, 'write')}" for size, tasks in sizes)
        + "."
    )
    if unused := [name for name in drafted.tools if all(name not in c for c in combinations)]:
        yield Note(f"No task writes with {some(unused, 200)}.")
    solvers = ", ".join(dict.fromkeys(str(outcome.solver) for outcome in kept))
    yield Note(
        "They are marked as model-written: read them before you rely on them. The last filter "
        f"favours tasks that the solver, {solvers}, can do."
    )
