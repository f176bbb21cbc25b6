"""What `tausweep compare` prints."""

from collections.abc import Iterator, Sequence
from operator import attrgetter

from tausweep.analysis.compare.comparison import Compared, Comparison, SideTotals, TaskChange
from tausweep.analysis.compare.significance import GateVerdict
from tausweep.analysis.compare.twins import MemoryGap
from tausweep.analysis.compare.usage import Rise
from tausweep.analysis.tables.groups import Group
from tausweep.report import opening
from tausweep.report.blocks import (
    Block,
    Heading,
    Note,
    TableBlock,
    count,
    decimal,
    dollars,
    milliseconds,
    rate,
    seconds,
    signed,
    signed_span,
    some,
)
from tausweep.report.compare import changes
from tausweep.report.headline import cautions, incomplete, simulated

_USAGE = (
    ("Cost per episode", "cost_per_episode", dollars),
    ("Episode's duration, median", "episode_seconds", seconds),
    ("Agent's latency, median", "latency_p50", seconds),
    ("Agent's latency, 95th percentile", "latency_p95", seconds),
    ("Agent's replies per second", "speed.replies_per_second", rate),
    ("Agent's input tokens per second", "speed.input_tokens_per_second", rate),
    ("Agent's output tokens per second", "speed.output_tokens_per_second", rate),
    ("Time to first token, median", "speed.first_token_p50", seconds),
    ("Time per output token, median", "speed.time_per_output_token_p50", milliseconds),
)


def comparison_report(
    found: Comparison,
    groups: Sequence[Group],
    candidate: Sequence[Group],
    notes: Sequence[Block] = (),
) -> Iterator[Block]:
    """`groups` are those of both sides."""
    yield from incomplete(groups)
    yield opening.comparison_answer(found, candidate, [simulated(groups)])
    yield from cautions(groups)
    yield from notes
    if len(found.pairs) > 1:
        yield Note(f"The verdicts are corrected for making {len(found.pairs)} comparisons.")
    for pair in found.pairs:
        yield from pair_details(pair, _verdict(pair, found.margin))
    if rows := changes.of_runs(found.differences):
        yield Heading("Differences in how the runs were launched")
        yield changes.table(rows)
    yield from (Note(sentence, warning=True) for sentence in found.left_out)


def pair_details(pair: Compared, result: str) -> Iterator[Block]:
    yield Heading(f"{pair.domain}: {_name(pair.baseline)} → {_name(pair.candidate)}")
    yield Note(f"Result: {result}")
    yield from (Note(caveat, warning=True) for caveat in pair.caveats)
    yield from _scores(pair)
    if pair.memory_gap:
        yield from _memory(pair.memory_gap)
    yield _usage(pair)
    if pair.baseline.speed.replies_per_second or pair.candidate.speed.replies_per_second:
        yield Note("A rate is for all episodes together, while any request was in flight.")
    for what, found in (("cost per episode", pair.cost), ("agent's mean latency", pair.latency)):
        if found and found.interval and found.limit is not None:
            yield _gated(what, found, found.interval, found.limit)
    rows = changes.of_setups(pair.differences)
    yield changes.table(rows) if rows else Note("Both sides ran with the same settings.")


def _gated(what: str, found: Rise, interval: tuple[float, float], limit: float) -> Note:
    return Note(
        f"The {what} changed by {opening.rise(found)} (95% interval {interval[0]:+z,.0%} to "
        f"{interval[1]:+z,.0%}), against a limit of {limit:+,.0%}.",
        warning=found.regressed,
    )


def _name(side: SideTotals) -> str:
    source = side.runs[0] if len(side.runs) == 1 else f"{len(side.runs)} runs"
    return f"{side.agent} ({source})"


def _scores(pair: Compared) -> Iterator[Block]:
    tasks = count(pair.tasks, "task")
    yield Note(
        f"{tasks}; {count(pair.baseline.episodes, 'episode')} in the baseline "
        f"and {pair.candidate.episodes:,} in the candidate"
        if pair.complete
        else f"The scores cover only what both sides have scored so far: {tasks}."
    )
    if not pair.pass_hat:
        return
    rows = [
        [
            f"pass^{k}",
            decimal(each.baseline),
            decimal(each.candidate),
            signed(each.difference),
            signed_span(each.interval),
        ]
        for k, each in pair.pass_hat.items()
    ]
    yield TableBlock(["", "Baseline", "Candidate", "Change", "95% interval"], rows)
    if across := pair.pass_hat[1].interval_across_tasks:
        yield Note(
            "The intervals above are for new trials of these same tasks. For a new set of similar "
            f"tasks, the 95% interval of the change in pass^1 is {signed_span(across)}."
        )
    if pair.broke:
        yield _moved("Tasks that broke (each drop is significant by itself)", pair.broke)
    if pair.fixed:
        yield _moved("Tasks that were fixed (each rise is significant by itself)", pair.fixed)
    if not (pair.broke and pair.fixed):
        which = "rise" if pair.broke else "drop" if pair.fixed else "drop or rise"
        yield Note(
            f"No single task's {which} is significant by itself. One task has few trials, so "
            "this does not show that none changed."
        )
    if pair.fell:
        yield _moved("Tasks whose pass rate fell by 0.5 or more, perhaps by chance", pair.fell)


def _memory(found: MemoryGap) -> Iterator[Block]:
    low, high = found.interval
    reading = (
        "The agent does better where the published names and ids hold."
        if low > 0
        else "The agent does better in disguise, which memory does not explain."
        if high < 0
        else "That is within chance."
    )
    yield Note(
        f"Memory gap: {signed(found.gap)} (95% interval {signed_span(found.interval)}), which is "
        f"pass^1 on the plain tasks minus pass^1 on their twins. {reading}"
    )
    yield Note(
        "A small gap does not show that the tasks are new to the model: it may remember a task's "
        "solution without its ids. A gap also counts whatever else the new names change."
    )


def _moved(name: str, tasks: Sequence[TaskChange]) -> Note:
    listed = [
        "task {} (passed {}/{} → {}/{})".format(task.task_id, *task.baseline, *task.candidate)
        for task in tasks
    ]
    return Note(f"{name}: {some(listed, room=800)}")


def _usage(pair: Compared) -> TableBlock:
    rows = []
    for name, field, shown in _USAGE:
        before, after = map(attrgetter(field), (pair.baseline, pair.candidate))
        if before is None and after is None and field.startswith("speed."):
            continue
        change = f"{after / before - 1:+z.0%}" if before and after is not None else "–"
        rows.append([name, shown(before), shown(after), change])
    return TableBlock(["", "Baseline", "Candidate", "Change"], rows)


def _verdict(pair: Compared, margin: float) -> str:
    verdict = pair.verdict
    if verdict is None or verdict.outcome == "incomplete":
        return "incomplete, so there is no verdict yet."
    beyond = f" of more than {margin:.3f}" if margin else ""
    change = signed(pair.pass_hat[1].difference)
    text = f"{opening.in_words(verdict.outcome)}. pass^1 changed by {change}"
    if verdict.outcome == "regressed":
        return f"{text} (p {_p(verdict.p_regression)} for a drop{beyond})."
    text += f". {_reach(verdict)}"
    if verdict.outcome == "too close to tell":
        text += (
            f" To detect a drop of {verdict.gap:.3f}{' beyond the margin' if margin else ''}, each "
            f"run would need about {count(verdict.trials_needed, 'trial')} per task."
        )
    return text


def _reach(verdict: GateVerdict) -> str:
    if verdict.detectable > 1:
        return "These episodes are too few to detect any drop."
    return f"These trials would detect a drop of {verdict.detectable:.3f} with 80% power."


def _p(value: float) -> str:
    return "< 0.001" if value < 0.001 else f"= {value:.3f}"
