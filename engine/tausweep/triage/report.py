"""This module lays out what `tausweep triage` prints."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import pyarrow as pa

from tausweep.analysis import annotations
from tausweep.analysis.annotations import Classes, Faults
from tausweep.analysis.names import titles
from tausweep.analysis.tables.groups import Group
from tausweep.messages import Json
from tausweep.report.blocks import Block, Heading, Note, Quote, count, dollars
from tausweep.report.details import class_tables, fault_tables
from tausweep.triage.judge import FaultLabel
from tausweep.triage.labels import Labelled

_EXAMPLES = 2


def triage_data(groups: Sequence[Group], classes: pa.Table, labelled: Labelled | None) -> Json:
    rows = classes.to_pylist()
    if labelled:
        table = labelled.table
        ids = table["episode_id"].to_pylist()
        labels = dict(zip(ids, table.select(FaultLabel._fields).to_pylist(), strict=True))
        for row in rows:
            row["model_labelled"] = labels.get(row["episode_id"])
    run = groups[0].run
    tallies = annotations.classes(run)
    # A judge that labelled nothing has left an earlier judge's file in place.
    faults = annotations.faults(run) if labelled and labelled.table.num_rows else {}
    judge = labelled and {
        "model": labelled.judge,
        "labelled": labelled.table.num_rows,
        "unlabelled": labelled.unlabelled,
        "requests": labelled.requests,
        "cost": labelled.cost,
        "causes": labelled.causes,
    }
    return {
        "complete": all(group.complete for group in groups),
        "groups": [_group(group, tallies, faults if judge else None) for group in groups],
        "judge": judge,
        "failures": rows,
    }


def _group(group: Group, tallies: dict[str, Classes], faults: dict[str, Faults] | None) -> Json:
    found = tallies.get(group.setup.id, Classes(0, {}, 0, 0))
    labels = (faults or {}).get(group.setup.id, Faults(0, [], {}, {}))
    by_judge = {"authors": labels.authors, "types": labels.types}
    return {
        "setup": group.setup.id,
        "domain": group.setup.measured.domain,
        "agent": group.setup.measured.label,
        "episodes": group.indices.size,
        "failures": found.episodes,
        "classes": found.classes,
        "cosmetic": found.cosmetic,
        "customer_suspected": found.customer_suspected,
        "model_labelled": None if faults is None else by_judge,
    }


def triage_report(groups: Sequence[Group], data: Json) -> Iterator[Block]:
    if not data["complete"]:
        yield Note("The run is incomplete: this covers the episodes that are scored so far.", True)
    examples: dict[tuple[str, str], dict[str, Json]] = defaultdict(dict)
    for row in data["failures"]:
        if len(shown := examples[row["setup"], row["class"]]) < _EXAMPLES:
            shown.setdefault(row["task_id"], row)
    for title, group in zip(titles(groups).values(), data["groups"], strict=True):
        yield Heading(title, 1)
        yield Note(f"{group['failures']:,} of {count(group['episodes'], 'episode')} failed.")
        if failures := group["failures"]:
            counts = group["classes"], group["cosmetic"], group["customer_suspected"]
            yield from class_tables(Classes(failures, *counts))
        if labels := group["model_labelled"]:
            yield from fault_tables(labels["authors"], labels["types"])
        for name in group["classes"]:
            yield Heading(f"{name}, for example")
            yield from map(_example, examples[group["setup"], name].values())
    if judge := data["judge"]:
        yield Heading(f"Model-labelled by {judge['model']}")
        yield Note(
            f"It has labelled {count(judge['labelled'], 'failure')}, and answered "
            f"{count(judge['requests'], 'request')} this time. Its cost in all is "
            f"{dollars(judge['cost'])}."
        )


def _example(row: Json) -> Quote:
    step = "" if row["first_wrong_step"] is None else f", message {row['first_wrong_step']}"
    return Quote(f"Task {row['task_id']}, trial {row['trial']}{step}: {row['detail']}")
