"""The differences between two runs that a person needs. `--json` has them all."""

from collections.abc import Sequence
from typing import Any

from tausweep.analysis.compare.manifest_diff import FieldChange, as_text
from tausweep.messages import ROLES
from tausweep.report.blocks import TableBlock
from tausweep.text import role_name, shortened

_LONGEST_VALUE = 160
_SHOWN_ELSEWHERE = (
    "out", "tags", "domains", "agents", "customers", "judge", "policies", "personas", "trials",
    "split", "task_ids", "num_tasks", "tasks", "seed", "disguise", "max_steps", "max_errors",
)  # fmt: skip
"""Headings and other rows show what these settings led to."""
_OF_A_RUN = ("version", "origin", "notes", "tags")
"""Besides the settings, only these are shown. The rest, such as ids and times, always differ."""

Row = list[str]


def of_setups(changes: Sequence[FieldChange]) -> list[Row]:
    fields = {change.field for change in changes}
    implied = {"label"}
    for role in ROLES:
        if f"{role}.model" in fields:
            implied |= {f"{role}.sent.model", f"reported_models.{role}"}
    return [_row(_name(each.field), each) for each in changes if each.field not in implied]


def of_runs(changes: Sequence[FieldChange]) -> list[Row]:
    rows = []
    for change in changes:
        kind, _, rest = change.field.partition(".")
        if kind == "settings":
            if rest.partition(".")[0] not in _SHOWN_ELSEWHERE:
                rows.append(_row(rest, change))
        elif kind in _OF_A_RUN:
            rows.append(_row(f"tag {rest}" if kind == "tags" else change.field, change))
    return rows


def table(rows: Sequence[Row]) -> TableBlock:
    return TableBlock(["Differs", "Baseline", "Candidate"], rows, labels=3)


def _name(field: str) -> str:
    kind, _, rest = field.partition(".")
    if kind in ROLES and rest:
        return f"{role_name(kind)}'s {rest.removeprefix('sent.')}"
    if kind == "reported_models":
        return f"{role_name(rest)}'s model, as its replies name it"
    return f"hash of the {rest}" if kind == "hashes" else field


def _row(name: str, change: FieldChange) -> Row:
    return [name, _clipped(" | ".join(map(_value, change.baseline))), _value(change.candidate)]


def _value(value: Any) -> str:
    return "–" if value is None else _clipped(as_text(value))


def _clipped(text: str) -> str:
    if len(text) <= _LONGEST_VALUE:
        return text
    return f"{shortened(text, _LONGEST_VALUE)} (see --json)"
