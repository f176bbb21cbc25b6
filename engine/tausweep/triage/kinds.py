"""Triage for a summary or a page. Nothing is stored."""

from collections import Counter
from collections.abc import Sequence

from tausweep.analysis.tables.episodes import Cell, fetch_rows, first_stored
from tausweep.analysis.tables.groups import Group
from tausweep.messages import Json
from tausweep.triage.classify import classify
from tausweep.triage.run import CASE_COLUMNS, case_of

_MOST_FAILURES = 1000


def explain(cells: Sequence[Cell]) -> dict[Cell, Json]:
    """What `tausweep triage` would store about these failed episodes."""
    found = {}
    for cell, row in fetch_rows(cells, CASE_COLUMNS):
        verdict = classify(case_of(row.to_pylist()[0], cell.group.tasks[cell.task]))
        found[cell] = verdict._asdict() | {"class": verdict.kind}
    return found


def failure_kinds(groups: Sequence[Group]) -> Counter[str]:
    """The classes of the failed episodes, or of an equal share of each group's first ones."""
    cells = []
    for group in groups:
        share = max(1, _MOST_FAILURES // len(groups))
        cells += first_stored(group, group.scored & ~group.passed, share)
    return Counter(found["class"] for found in explain(cells).values())
