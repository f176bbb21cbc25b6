"""A run manifest as flat fields, and how two manifests differ."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from tausweep.messages import Json
from tausweep.store.differences import flat
from tausweep.store.record import Record, Setup


@dataclass(frozen=True)
class FieldChange:
    field: str
    baseline: list[Any]
    """These are the values that the baseline's runs have, with None where one lacks the field."""
    candidate: Any


def of_setup(setup: Setup) -> Json:
    stored = setup.model_dump(exclude={"id", "tasks_file", "prompts_file", "twin_of"})
    for figures in ("published", "leaderboard"):
        stored["provenance"].pop(figures, None)
    return dict(flat(stored.pop("measured") | stored))


def of_run(record: Record) -> Json:
    stored = record.model_dump(exclude={"setups"})
    stored["launches"] = dict(enumerate(stored["launches"], 1))
    return dict(flat(stored))


def changes(baselines: Sequence[Json], candidate: Json) -> list[FieldChange]:
    found = []
    for field in dict.fromkeys(name for record in (candidate, *baselines) for name in record):
        values = {as_text(record.get(field)): record.get(field) for record in baselines}
        if list(values) != [as_text(candidate.get(field))]:
            found.append(FieldChange(field, list(values.values()), candidate.get(field)))
    return found


def as_text(value: Any) -> str:
    if isinstance(value, list) and value and all(isinstance(item, str) for item in value):
        return ", ".join(value)
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
