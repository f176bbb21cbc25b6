"""`tausweep import` prints upstream's figure beside ours, and why they differ."""

from collections.abc import Iterator

from tausweep.analysis.names import titles
from tausweep.analysis.scores import score
from tausweep.analysis.tables.groups import load_groups
from tausweep.formats.importer.findings import Findings
from tausweep.messages import Json
from tausweep.report.blocks import Block, Heading, Note, TableBlock, decimal, ks_shown
from tausweep.report.headline import cost, size
from tausweep.store.reader import Run


def as_blocks(run: Run, findings: Findings) -> Iterator[Block]:
    [(group, title)] = titles(load_groups(run)).items()
    scores = score(group)
    rows = {"Upstream": findings.recorded_pass_hat(group.setup), "tausweep": scores.pass_hat}
    if scores.bounds:
        yield Note(f"INCOMPLETE: {scores.episodes:,} of {scores.planned:,} scored.", warning=True)
        rows["  if the unscored fail"] = {k: low for k, (low, _) in scores.bounds.items()}
        rows["  if they pass"] = {k: high for k, (_, high) in scores.bounds.items()}
    yield Heading(title)
    yield Note(f"{group.setup.measured.split} split, {size(scores)}; cost {cost(scores)}")
    ks = ks_shown(scores.trials)
    cells = [[name, *(decimal(row.get(k)) for k in ks)] for name, row in rows.items()]
    yield TableBlock(["pass^k, for k =", *map(str, ks)], cells)
    yield from map(Note, run.record.notes)


def as_data(run: Run, findings: Findings) -> Json:
    [group] = load_groups(run)
    measured, scores = group.setup.measured, score(group)
    return {
        "run": str(run.path),
        "domain": measured.domain,
        "split": measured.split,
        "model": measured.agent.model,
        "complete": scores.complete,
        "planned": scores.planned,
        "episodes": scores.episodes,
        "pass_hat": scores.pass_hat,
        "bounds": scores.bounds,
        "upstream_pass_hat": findings.recorded_pass_hat(group.setup),
        "disagreements": findings.disagreements,
        "exceptions": dict(findings.exceptions),
        "observations": findings.observations,
        "differing_observations": findings.differing.total(),
        "unjudged": findings.unjudged,
        "changed_instructions": findings.changed_instructions,
        "changed_criteria": findings.changed_criteria,
        "notes": run.record.notes,
    }
