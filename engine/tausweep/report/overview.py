"""The tables that set groups side by side, and the whole report."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from tausweep.analysis.compare.comparison import Classify
from tausweep.analysis.compare.ranking import boards
from tausweep.analysis.names import agent_names, edition_name, run_name, titles
from tausweep.analysis.pivots import Line, latest, lines, series
from tausweep.analysis.summary import Summary
from tausweep.report.blocks import Block, Heading, Note, TableBlock, decimal, dollars, signed, span
from tausweep.report.details import details
from tausweep.report.headline import cautions, incomplete
from tausweep.report.opening import report_answer
from tausweep.report.ranking import order_note, rankings
from tausweep.store.differences import differences

INTERVAL = (
    "A score's 95% interval shows how far it could move with new trials on a new set of "
    "similar tasks."
)
_PARTIAL = "* This run is incomplete, so the figure comes from the episodes scored so far."


def full_report(summaries: Sequence[Summary], classify: Classify | None = None) -> Iterator[Block]:
    groups = [summary.group for summary in summaries]
    yield from incomplete(groups)
    yield report_answer(summaries, classify)
    yield from cautions(groups)
    yield from run_notes(summaries)
    yield Note(INTERVAL)
    current = latest(summaries)
    names = titles(groups)
    for summary in current:
        yield Heading(names[summary.group])
        yield from details(summary)
    yield from layouts(current)
    yield from trends(summaries)


def run_notes(summaries: Sequence[Summary]) -> Iterator[Block]:
    for run in dict.fromkeys(summary.group.run for summary in summaries):
        yield from (Note(f"Note on {run.location}: {note}") for note in run.record.notes)


def layouts(summaries: Sequence[Summary]) -> Iterator[Block]:
    """Lay the groups out as the paper does, with a table for each dimension that they span."""
    ranked = boards(summaries)
    yield from rankings(ranked)
    editions = defaultdict(list)
    for line in lines(summaries, "domain"):
        editions[line.traits["edition"], line.traits["split"]].append(line)
    for (edition, split), found in editions.items():
        if len(found) > 1 or len(found[0].cells) > 1:
            yield Heading(f"pass^1 by agent and domain ({edition_name(edition)}, split {split})")
            yield from _pivot(found, "agent", average=True)
    for across in ("method", "policy", "customer", "persona"):
        found = [line for line in lines(summaries, across) if len(line.cells) > 1]
        lead = "model" if across in ("method", "policy") else "agent"
        # Agents that call no model are baselines, so they have no place in a table of models.
        if found := [line for line in found if line.traits[lead] != "none"]:
            yield Heading(f"pass^1 by {_trait(across)}")
            yield from _pivot(found, lead, average=False)
            named = dict(zip(_names(found, lead), found, strict=True))
            if across != "method" and (note := order_note(ranked, named, across)):
                yield note


def trends(summaries: Sequence[Summary]) -> Iterator[Block]:
    found = [nights for nights in series(summaries) if len(nights) > 1]
    names = agent_names([nights[-1].group for nights in found])
    for nights in found:
        last = nights[-1].group
        yield Heading(f"Trend: {last.setup.measured.domain} · {names[last]}")
        pairs = list(zip([None, *nights], nights, strict=False))
        yield TableBlock(
            ["Run", "Date", "pass^1", "95% interval", "Change", "Cost per episode"],
            [_night(before, night) for before, night in pairs],
            labels=2,
        )
        if any(_altered(before, night) for before, night in pairs):
            yield Note("† Its settings differ from the run before: `tausweep compare` lists how.")
        if any(night.group.setup.early_stop for night in nights):
            yield Note("‡ It stopped early, so its score leans toward its verdict.")
        if not all(night.scores.complete for night in nights):
            yield Note(_PARTIAL)


def _altered(before: Summary | None, night: Summary) -> bool:
    return before is not None and bool(differences(before.group.setup, night.group.setup))


def _night(before: Summary | None, night: Summary) -> list[str]:
    run, scores = night.group.run, night.scores
    was, now = before.scores.pass_hat.get(1) if before else None, scores.pass_hat.get(1)
    return [
        run_name(run)
        + (" †" if _altered(before, night) else "")
        + " ‡" * bool(night.group.setup.early_stop),
        run.record.created[:10],
        _cell(night),
        span(scores.pass_hat_interval.get(1)),
        "" if was is None or now is None else signed(now - was),
        dollars(scores.cost_per_episode),
    ]


def _pivot(found: list[Line], lead: str, average: bool) -> Iterator[Block]:
    columns = list(dict.fromkeys(column for line in found for column in line.cells))
    averaged = average and len(columns) > 1
    rows = []
    for line, name in zip(found, _names(found, lead), strict=True):
        row = [name, *(_cell(line.cells.get(column)) for column in columns)]
        if averaged:
            row += _average(line) if len(line.cells) == len(columns) else ["–", "–"]
        rows += [row, *_published(line, columns, averaged)]
    extra = ["Average", "95% interval"] if averaged else []
    yield TableBlock([lead.capitalize(), *columns, *extra], rows)
    if averaged:
        yield Note("The average weighs each domain equally.")
    cells = [summary for line in found for summary in line.cells.values()]
    if any(figure.caveats for summary in cells for figure in summary.details.published):
        yield Note("† This figure was measured under other conditions: see the sections above.")
    if not all(line.complete for line in found):
        yield Note(_PARTIAL)


def _names(found: list[Line], lead: str) -> list[str]:
    """Name each line by its leading trait, and by every other trait that this does not imply."""
    shown = [lead]
    for trait in found[0].traits:
        keys = {(*(line.traits[name] for name in shown), line.traits[trait]) for line in found}
        varies = len({line.traits[trait] for line in found}) > 1
        if len(keys) > len({key[:-1] for key in keys}) or (
            varies and trait in ("customer", "domain")
        ):
            shown.append(trait)
    return [
        ", ".join(
            line.traits[name] if name in (lead, "domain") else f"{_trait(name)} {line.traits[name]}"
            for name in shown
        )
        for line in found
    ]


def _trait(key: str) -> str:
    return "strategy" if key == "method" else key


def _cell(summary: Summary | None) -> str:
    if summary is None:
        return "–"
    return decimal(summary.scores.pass_hat.get(1)) + ("" if summary.scores.complete else "*")


def _average(line: Line) -> list[str]:
    values, intervals = line.average()
    mean = decimal(values[0] if values else None) + ("" if line.complete else "*")
    return [mean, span(intervals[0] if intervals else None)]


def _published(line: Line, columns: list[str], averaged: bool) -> Iterator[list[str]]:
    """Each source gets a row of its own, so that no average mixes two."""
    sources: dict[str, dict[str, float]] = defaultdict(dict)
    unlike = set()
    for column, summary in line.cells.items():
        for figure in summary.details.published:
            if 1 in figure.pass_hat:
                sources[figure.source].setdefault(column, figure.pass_hat[1])
                if 1 in figure.with_policy and "policy" not in line.traits:
                    sources[figure.source]["published"] = figure.with_policy[1]
                unlike |= {figure.source} if figure.caveats else set()
    for source, values in sources.items():
        row = [f"↳ {source}{' †' if source in unlike else ''}"]
        row += [decimal(values[column]) if column in values else "–" for column in columns]
        if averaged:
            whole = len(values) == len(columns)
            row += [decimal(sum(values.values()) / len(values)) if whole else "–", ""]
        yield row
