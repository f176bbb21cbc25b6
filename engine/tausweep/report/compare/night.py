"""What `tausweep nightly` prints."""

import shlex
from collections.abc import Iterator

from tausweep.analysis.compare.nights import Judged
from tausweep.analysis.names import titles
from tausweep.analysis.scores import score, total_cost
from tausweep.messages import Json
from tausweep.report import opening
from tausweep.report.blocks import Answer, Block, Heading, Note, TableBlock, decimal, dollars
from tausweep.report.compare.comparison import pair_details
from tausweep.report.headline import cautions, incomplete, simulated
from tausweep.store.history import PAGE, History, Night

_RESUME = "To finish it, give the same `tausweep nightly` command again."


def night_report(history: History, night: Night, judged: Judged) -> Iterator[Block]:
    if night.outcome == "incomplete":
        behind = Note(f"INCOMPLETE: {night.name} is not yet in the history. {_RESUME}", True)
        yield from list(incomplete(judged.groups, _RESUME)) or [behind]
        return
    yield night_answer(night, judged)
    yield Heading(night.name)
    yield Note(f"The run is in {history.run_of(night)}, and the trend in {history.place(PAGE)}.")
    if night.outcome == "regressed":
        command = f"tausweep nightly --history {shlex.quote(history.location)} --accept"
        yield Note(f"It stays out of the baseline, unless you give: {command} {night.name}")
    yield from cautions(judged.groups)
    yield from (Note(warning, warning=True) for warning in judged.warnings)
    names = titles(judged.groups)
    for group, reason in judged.new_lines.items():
        passed = decimal(score(group).pass_hat.get(1))
        yield Note(f"{names[group]} starts a new line at pass^1 {passed}, as {reason}.")
    for pair in judged.comparison.pairs if judged.comparison else ():
        yield from pair_details(pair, f"{opening.result(pair)}.")


def night_answer(night: Night, judged: Judged) -> Answer:
    found, names = judged.comparison, titles(judged.groups)
    rows = [opening.row(pair) for pair in opening.worst_first(found)] if found else []
    for group in judged.new_lines:
        scores = score(group)
        each = dollars(scores.cost_per_episode)
        rows.append([names[group], "new line", decimal(scores.pass_hat.get(1)), "", "", each])
    verdict = night.outcome if found else "nothing to compare with yet"
    new = ""
    if judged.new_lines:
        new = f"A new line starts, as {next(iter(judged.new_lines.values()))}."
    notes = [
        opening.cost(judged.groups),
        opening.findings(found) if found else "",
        new,
        opening.caveats(found, [simulated(judged.groups), *judged.warnings[:1]]),
    ]
    return opening.answer(f"Verdict: {verdict}", TableBlock(opening.COLUMNS, rows, labels=2), notes)


def night_data(history: History, night: Night, judged: Judged) -> Json:
    return {
        "night": night.name,
        "run": history.run_of(night),
        "run_id": judged.groups[0].run.record.run_id,
        "tags": judged.groups[0].run.record.tags,
        "outcome": night.outcome,
        "episodes": sum(group.indices.size for group in judged.groups),
        "cost": total_cost(judged.groups),
        "new_lines": {titles(judged.groups)[each]: why for each, why in judged.new_lines.items()},
        "warnings": judged.warnings,
        "comparison": judged.comparison,
    }
