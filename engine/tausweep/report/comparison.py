"""What `tausweep compare` prints."""

from collections.abc import Iterator, Sequence
from typing import Any

from tausweep.analysis.compare.comparison import Compared, Comparison, Side, TaskChange
from tausweep.analysis.compare.manifest_diff import Change, spelled
from tausweep.analysis.compare.significance import GateVerdict
from tausweep.report.blocks import (
    Block,
    Heading,
    Note,
    TableBlock,
    count,
    decimal,
    dollars,
    seconds,
    signed,
    some,
)

_LONGEST_VALUE = 160
_WORDS = {"too close to tell": "no significant change"}
_USAGE = (
    ("Cost per episode", "cost_per_episode", dollars),
    ("Episode, median", "episode_seconds", seconds),
    ("Agent's latency, median", "latency_p50", seconds),
    ("Agent's latency, 95th percentile", "latency_p95", seconds),
)


def comparison_report(found: Comparison) -> Iterator[Block]:
    for pair in found.pairs:
        yield Heading(f"{pair.domain}: {_name(pair.baseline)} → {_name(pair.candidate)}")
        yield from (Note(caveat, warning=True) for caveat in pair.caveats)
        yield from _scores(pair)
        yield _usage(pair)
        yield from _changes(pair.differences, "Both sides ran with the same settings.")
    yield Heading("How the runs were launched")
    yield from _changes(found.differences, "They were launched in the same way.")
    yield from (Note(sentence, warning=True) for sentence in found.left_out)
    yield Heading(f"Verdict: {_WORDS.get(found.outcome, found.outcome)}")
    for pair in found.pairs:
        yield Note(f"{pair.domain} · {pair.candidate.agent}: {_verdict(pair, found.margin)}")
    if len(found.pairs) > 1:
        yield Note(f"The verdicts are corrected for making {len(found.pairs)} comparisons.")


def _name(side: Side) -> str:
    source = side.runs[0] if len(side.runs) == 1 else f"{len(side.runs)} runs"
    return f"{side.agent} ({source})"


def _scores(pair: Compared) -> Iterator[Block]:
    yield Note(
        f"{count(pair.tasks, 'task')}; {count(pair.baseline.episodes, 'episode')} in the baseline "
        f"and {pair.candidate.episodes:,} in the candidate"
    )
    if not pair.pass_hat:
        return
    rows = [
        [
            f"pass^{k}",
            decimal(each.baseline),
            decimal(each.candidate),
            signed(each.difference),
            _range(each.interval),
        ]
        for k, each in pair.pass_hat.items()
    ]
    yield TableBlock(["", "Baseline", "Candidate", "Change", "95% interval"], rows)
    if across := pair.pass_hat[1].interval_across_tasks:
        yield Note(
            "Those intervals hold for these tasks. On other tasks like them, the change in pass^1 "
            f"would lie between {signed(across[0])} and {signed(across[1])}."
        )
    yield from (_moved("Broke", pair.broke), _moved("Fixed", pair.fixed))


def _moved(name: str, tasks: Sequence[TaskChange]) -> Note:
    listed = [
        "{} ({}/{}→{}/{})".format(task.task_id, *task.baseline, *task.candidate) for task in tasks
    ]
    return Note(f"{name}: {some(listed, room=800) or 'none'}")


def _usage(pair: Compared) -> TableBlock:
    rows = []
    for name, field, shown in _USAGE:
        before, after = getattr(pair.baseline, field), getattr(pair.candidate, field)
        change = f"{after / before - 1:+z.0%}" if before and after is not None else "–"
        rows.append([name, shown(before), shown(after), change])
    return TableBlock(["", "Baseline", "Candidate", "Change"], rows)


def _changes(changes: Sequence[Change], otherwise: str) -> Iterator[Block]:
    rows = [
        [change.field, _clipped(" | ".join(map(_value, change.baseline))), _value(change.candidate)]
        for change in changes
    ]
    yield (
        TableBlock(["Differs", "Baseline", "Candidate"], rows, labels=3)
        if rows
        else Note(otherwise)
    )


def _value(value: Any) -> str:
    return "–" if value is None else _clipped(spelled(value))


def _clipped(text: str) -> str:
    return text if len(text) <= _LONGEST_VALUE else f"{text[:_LONGEST_VALUE]}… (see --json)"


def _verdict(pair: Compared, margin: float) -> str:
    verdict = pair.verdict
    if verdict is None or verdict.outcome == "incomplete":
        return "incomplete, so there is no verdict yet."
    beyond = f" of more than {margin:.3f}" if margin else ""
    change = signed(pair.pass_hat[1].difference)
    text = f"{_WORDS.get(verdict.outcome, verdict.outcome)}. pass^1 changed by {change}"
    if verdict.outcome == "regressed":
        return f"{text} (p {_p(verdict.p_regression)} for a drop{beyond})."
    text += f". {_reach(verdict)}"
    if verdict.outcome == "too close to tell":
        text += (
            f" To detect a gap of {verdict.gap:.3f}{' from the margin' if margin else ''}, each "
            f"side would need about {count(verdict.trials_needed, 'trial')}."
        )
    return text


def _reach(verdict: GateVerdict) -> str:
    if verdict.detectable > 1:
        return "These episodes are too few to detect any drop."
    return f"These trials would detect a drop of {verdict.detectable:.3f} with 80% power."


def _range(interval: tuple[float, float]) -> str:
    return f"{signed(interval[0])} to {signed(interval[1])}"


def _p(value: float) -> str:
    return "< 0.001" if value < 0.001 else f"= {value:.3f}"
