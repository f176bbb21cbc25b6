"""A report for other programs: JSON, CSV and Markdown."""

import csv
import io
import json
import re
from collections.abc import Iterable, Sequence

from tausweep.analysis.pivots import latest, lines, series
from tausweep.analysis.scores import by_k, total_cost
from tausweep.analysis.status import statuses
from tausweep.analysis.summary import Summary
from tausweep.messages import Json
from tausweep.report.blocks import Answer, Block, Heading, Note, Quote
from tausweep.report.ranking import rankings_data
from tausweep.report.terminal import one_line

_MARKUP = re.compile(r"[\\`*\[\]<>|&~$#@!]|(?<![^\W_])_|_(?![^\W_])|(?<=\w):(?=//)|(?<=www)\.")
_LIST_MARK = re.compile(r"^(\d*)([-+=.)])")
_TOTALS = (
    "complete", "tasks", "trials", "episodes", "cost", "cost_per_episode", "cost_per_success",
    "unpriced_requests",
)  # fmt: skip


def as_json(value: object) -> str:
    return json.dumps(value, indent=2, default=vars) + "\n"


def report_data(summaries: Sequence[Summary]) -> Json:
    groups = [summary.group for summary in summaries]
    averages = []
    for line in lines(latest(summaries), "domain"):
        if len(line.cells) > 1:
            values, intervals = line.average()
            shared = _identity(next(iter(line.cells.values())))
            averages.append(
                {name: shared[name] for name in shared if name not in ("run", "setup", "domain")}
                | {"domains": list(line.cells), "complete": line.complete}
                | {"pass_hat": by_k(values), "pass_hat_interval": by_k(intervals)}
            )
    place = {summary: at for at, summary in enumerate(summaries)}
    return {
        "complete": all(group.complete for group in groups),
        "cost": total_cost(groups),
        "unpriced_requests": sum(summary.scores.unpriced_requests for summary in summaries),
        "runs": statuses(groups),
        "groups": [
            _identity(each)
            | {"run_id": each.group.run.record.run_id, "tags": each.group.run.record.tags}
            | {"reported_models": each.group.setup.reported_models}
            | vars(each.scores)
            | vars(each.details)
            for each in summaries
        ],
        "averages": averages,
        "rankings": rankings_data(summaries, latest(summaries)),
        "trends": [[place[n] for n in nights] for nights in series(summaries) if len(nights) > 1],
    }


def as_csv(summaries: Sequence[Summary]) -> str:
    """The CSV has a row for each group and k. An unknown value is left empty."""
    rows = []
    keys = sorted({key for summary in summaries for key in summary.group.run.record.tags})
    for summary in summaries:
        scores, record = summary.scores, summary.group.run.record
        tags = {f"tag.{one_line(key)}": _inert(record.tags.get(key)) for key in keys}
        shared = _identity(summary) | {name: getattr(scores, name) for name in _TOTALS}
        shared = {name: _inert(value) for name, value in shared.items()}
        for k in range(1, scores.trials + 1):
            row = shared | {"noop": summary.details.noop.score, "k": k}
            for name in ("pass_hat", "pass_at"):
                low, high = getattr(scores, f"{name}_interval").get(k, (None, None))
                row |= {
                    name: getattr(scores, name).get(k),
                    f"{name}_low": low,
                    f"{name}_high": high,
                }
            rows.append(row | {"run_id": _inert(record.run_id)} | tags)
    text = io.StringIO()
    writer = csv.DictWriter(text, rows[0], lineterminator="\n")
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


def as_markdown(blocks: Iterable[Block]) -> str:
    blocks = list(blocks)
    folded = ["</details>" for block in blocks if isinstance(block, Answer)]
    return "\n\n".join([*map(_markdown, blocks), *folded]) + "\n"


def _identity(summary: Summary) -> Json:
    setup, measured = summary.group.setup, summary.group.setup.measured
    return {
        "run": summary.group.run.location,
        "setup": setup.id,
        "domain": measured.domain,
        "edition": measured.edition,
        "split": measured.split,
        "agent": measured.label,
        "model": measured.agent.model,
        "strategy": measured.agent.strategy,
        "user_model": measured.user.model,
        "user_strategy": measured.user.strategy,
        "policy": measured.policy,
        "retrieval": measured.retrieval and measured.retrieval["label"],
        "simulated": setup.simulated,
        "disguise": measured.disguise,
    }


def _inert(value: object) -> object:
    """Quote text that a spreadsheet would run as a formula."""
    if not isinstance(value, str):
        return value
    text = one_line(value)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def _markdown(block: Block) -> str:
    if isinstance(block, Answer):
        notes = [f"- {_markdown(Note(note))}" for note in block.notes]
        lines = [_markdown(Heading(block.verdict)), _markdown(block.table), *notes]
        return "\n".join([*lines, "", "<details><summary>Details</summary>"])
    if isinstance(block, Heading):
        return f"{'#' * block.level} {_literal(block.text)}"
    if isinstance(block, Note):
        text = _LIST_MARK.sub(r"\1\\\2", _literal(block.text))
        return f"**{text}**" if block.warning else text
    if isinstance(block, Quote):
        return f"> {_literal(block.text)}"
    rule = ["---" if at < block.labels else "--:" for at in range(len(block.header))]
    header, *rows = ([_literal(cell) for cell in row] for row in (block.header, *block.rows))
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, rule, *rows))


def _literal(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", one_line(text).strip())
