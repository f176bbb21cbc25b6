"""The ten lines that open a report or a comparison, and fit a pull request or a chat message."""

from collections import Counter
from collections.abc import Iterator, Sequence

from tausweep.analysis.compare.comparison import Classify, Compared, Comparison
from tausweep.analysis.compare.significance import Outcome
from tausweep.analysis.compare.usage import Rise
from tausweep.analysis.names import titles
from tausweep.analysis.pivots import series
from tausweep.analysis.scores import total_cost
from tausweep.analysis.summary import Summary
from tausweep.analysis.tables.groups import Group
from tausweep.report.blocks import (
    Answer,
    TableBlock,
    count,
    decimal,
    dollars,
    signed,
    signed_span,
    some,
    span,
)
from tausweep.report.headline import simulated

_ROOM = 7
"""For rows and notes: the verdict and a table's head in Markdown take the other three lines."""
_MOST_NOTES = 4
COLUMNS = ["Agent", "Result", "pass^1", "Change", "95% interval", "Cost per episode"]
_RISES = {"pass^1": "regressed", "cost": "costs more", "latency": "slower"}


def answer(verdict: str, table: TableBlock, notes: Sequence[str]) -> Answer:
    """Rows and notes are in order of importance. What does not fit is in the details."""
    notes = [note for note in notes if note][:_MOST_NOTES]
    room = _ROOM - len(notes)
    if len(table.rows) > room:
        verdict += f" ({room} of {len(table.rows)} rows; the details have all)"
    return Answer(verdict, TableBlock(table.header, table.rows[:room], table.labels), notes)


def comparison_answer(found: Comparison, candidate: Sequence[Group], warnings: list[str]) -> Answer:
    table = TableBlock(COLUMNS, [row(pair) for pair in worst_first(found)], labels=2)
    notes = [cost(candidate, "The candidate's cost"), findings(found), caveats(found, warnings)]
    verdict = f"Verdict: {in_words(found.outcome)}"
    if gaps := [(pair, pair.memory_gap) for pair in worst_first(found) if pair.memory_gap]:
        pair, gap = max(gaps, key=lambda each: each[1].gap)
        which = (
            "The memory gap" if len(found.pairs) == 1 else f"The widest memory gap ({name(pair)})"
        )
        verdict = (
            f"{which} is {signed(gap.gap)}, 95% interval {signed_span(gap.interval)}. {verdict}"
        )
    return answer(verdict, table, notes)


def report_answer(summaries: Sequence[Summary], classify: Classify | None) -> Answer:
    lines = series(summaries)
    groups = [nights[-1].group for nights in lines]
    names, trend = titles(groups), any(len(nights) > 1 for nights in lines)
    rows = []
    for *before, now in sorted(lines, key=lambda nights: -nights[-1].scores.pass_hat.get(1, 0)):
        scores, was = now.scores, before[-1].scores.pass_hat.get(1) if before else None
        score = scores.pass_hat.get(1)
        change = "" if was is None or score is None else signed(score - was)
        rows.append(
            [
                names[now.group],
                decimal(score) + "*" * (not scores.complete),
                span(scores.pass_hat_interval.get(1)),
                *[change] * trend,
                f"{scores.tasks:,} × {scores.trials:,}",
                dollars(scores.cost_per_episode),
            ]
        )
    header = ["Agent", "pass^1", "95% interval", *["Change"] * trend, "Tasks × trials"]
    verdict = f"pass^1 is {rows[0][1]}"
    if len(rows) > 1:
        verdict = f"The best pass^1 is {rows[0][1]}, and the worst {rows[-1][1]}"
    if not all(group.complete for group in groups):
        verdict = "No final score yet: a pass^1 marked * counts only the episodes scored so far"
    notes = [cost(groups), _commonest(groups, classify(groups)) if classify else ""]
    return answer(
        verdict, TableBlock([*header, "Cost per episode"], rows), [*notes, simulated(groups)]
    )


def in_words(outcome: Outcome) -> str:
    return "no significant change" if outcome == "too close to tell" else outcome


def worst_first(found: Comparison) -> list[Compared]:
    def rank(pair: Compared) -> tuple[bool, float]:
        return not pair.failed, pair.pass_hat[1].difference if pair.pass_hat else 0.0

    return sorted(found.pairs, key=rank)


def name(pair: Compared) -> str:
    return f"{pair.domain} · {pair.candidate.agent}{' against the reference' * pair.pinned}"


def row(pair: Compared) -> list[str]:
    each = dollars(pair.candidate.cost_per_episode)
    each += f" ({rise(pair.cost)})" if pair.cost else ""
    if pair.verdict is None or not pair.complete:
        return [name(pair), "incomplete", "", "", "", each]
    score = pair.pass_hat[1]
    figures = decimal(score.candidate), signed(score.difference), signed_span(score.interval)
    return [name(pair), result(pair), *figures, each]


def result(pair: Compared) -> str:
    text = ", ".join(_RISES[gate] for gate in pair.failed)
    if "latency" in pair.failed and pair.latency:
        text += f" ({rise(pair.latency)})"
    return text or in_words(pair.verdict.outcome if pair.verdict else "incomplete")


def rise(found: Rise) -> str:
    return f"{found.change:+z,.0%}"


def cost(groups: Sequence[Group], title: str = "Cost") -> str:
    episodes = sum(group.indices.size for group in groups)
    noun = "episode" if all(group.complete for group in groups) else "scored episode"
    text = f"{title}: {dollars(total_cost(groups))} for {count(episodes, noun)}."
    spared = sum(len(g.tasks) * (g.setup.most_trials - g.setup.trials) for g in groups)
    return f"{text} Stopping early spared {spared:,} more." if spared else text


def findings(found: Comparison) -> str:
    """The main new kind of failure and the broken tasks, of the worst pair that has either."""
    for pair in worst_first(found):
        if pair.complete and (said := " ".join(_findings(pair))):
            return said if len(found.pairs) == 1 else f"{name(pair)}: {said}"
    return ""


def caveats(found: Comparison | None, others: Sequence[str]) -> str:
    """`others` come first, and are short."""
    own = [each for pair in found.pairs for each in pair.caveats] + found.left_out if found else []
    first, *rest = [*dict.fromkeys(own)] or [""]
    more = f"The details have {count(len(rest), 'more warning')}." if rest else ""
    return " ".join(filter(None, (*others, first, more)))


def _findings(pair: Compared) -> Iterator[str]:
    if new := pair.new_failure:
        yield (
            f"Main new failure: {_kind(new.kind)}, in {new.candidate:.0%} of all episodes, "
            f"up from {new.baseline:.0%}."
        )
    if pair.broke:
        ids = some([task.task_id for task in pair.broke], room=40)
        yield f"What broke: task{'s' * (len(pair.broke) > 1)} {ids}."


def _commonest(groups: Sequence[Group], kinds: Counter[str]) -> str:
    if not kinds:
        return ""
    [(kind, number)] = kinds.most_common(1)
    failures = sum(group.indices.size - int(group.passed.sum()) for group in groups)
    among = count(kinds.total(), "sampled failure" if kinds.total() < failures else "failure")
    return f"Main failure: {_kind(kind)}, in {number:,} of {among}. `tausweep triage` says more."


def _kind(kind: str) -> str:
    return kind.replace("_", " ")
