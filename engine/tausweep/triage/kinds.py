"""Triage for a summary or a page. Nothing is stored."""

from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np

from tausweep.analysis.tables.episodes import Cell, fetch_rows
from tausweep.analysis.tables.groups import Group
from tausweep.messages import Json
from tausweep.triage.classify import classify
from tausweep.triage.run import EVIDENCE, case_of

_MOST_FAILURES = 1000


def explain(cells: Sequence[Cell]) -> dict[Cell, Json]:
    """What `tausweep triage` would store about these failed episodes."""
    found = {}
    for cell, row in fetch_rows(cells, EVIDENCE):
        verdict = classify(case_of(row.to_pylist()[0], cell.group.tasks[cell.task]))
        found[cell] = verdict._asdict() | {"class": verdict.kind}
    return found


def failure_kinds(groups: Sequence[Group]) -> Counter[str]:
    """The classes of the failed episodes, or of an equal share of each group's first ones."""
    by_part = defaultdict(list)
    for group in groups:
        failed = np.argwhere(group.scored & ~group.passed)
        rows = group.grid[failed[:, 0], failed[:, 1]]
        for at in np.argsort(rows)[: max(1, _MOST_FAILURES // len(groups))].tolist():
            part, row = group.rows.locate(int(rows[at]))
            by_part[group.run, part].append((row, group.tasks[failed[at, 0]]))
    found: Counter[str] = Counter()
    for (run, part), wanted in by_part.items():
        table = run.read_part(run.parts[part], EVIDENCE)
        for row, task in wanted:
            found[classify(case_of(table.slice(row, 1).to_pylist()[0], task)).kind] += 1
    return found
