"""What `tausweep triage` prints."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

import pyarrow as pa

from tausweep.analysis.names import titles
from tausweep.analysis.tables.groups import Group, commonest
from tausweep.messages import Json
from tausweep.report.blocks import Block, Heading, Note, Quote, TableBlock, count, dollars, percent
from tausweep.triage.labels import Labelled

_LABELS = ["author", "author_description", "fault_type", "fault_description"]
_EXAMPLES = 2


def triage_data(groups: Sequence[Group], classes: pa.TableBlock, labelled: Labelled | None) -> Json:
    rows = classes.to_pylist()
    if labelled:
        table = labelled.table
        ids = table["episode_id"].to_pylist()
        labels = dict(zip(ids, table.select(_LABELS).to_pylist(), strict=True))
        for row in rows:
            row["model_labelled"] = labels.get(row["episode_id"])
    by_setup = defaultdict(list)
    for row in rows:
        by_setup[row["setup"]].append(row)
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
        "groups": [_group(group, by_setup[group.setup.id], bool(judge)) for group in groups],
        "judge": judge,
        "failures": rows,
    }


def _group(group: Group, rows: list[Json], judged: bool) -> Json:
    labels = [row["model_labelled"] for row in rows if row.get("model_labelled")]
    tallies = {"authors": _tally(labels, "author"), "types": _tally(labels, "fault_type")}
    return {
        "setup": group.setup.id,
        "domain": group.setup.measured.domain,
        "agent": group.setup.measured.label,
        "episodes": group.indices.size,
        "failures": len(rows),
        "classes": _tally(rows, "class"),
        "cosmetic": sum(row["cosmetic"] for row in rows),
        "customer_suspected": sum(row["customer_suspected"] for row in rows),
        "model_labelled": tallies if judged else None,
    }


def _tally(rows: list[Json], column: str) -> dict[str, int]:
    return commonest(Counter(row[column] for row in rows if row[column]))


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
        if group["failures"]:
            yield from _breakdown(group)
        for name in group["classes"]:
            yield Heading(f"{name}, for example")
            yield from map(_example, examples[group["setup"], name].values())
    if judge := data["judge"]:
        yield Heading(f"Model-labelled by {judge['model']}")
        yield Note(
            f"It has labelled {count(judge['labelled'], 'failure')}, and answered "
            f"{count(judge['requests'], 'request')} this time. Its cost in all: "
            f"{dollars(judge['cost'])}."
        )


def _breakdown(group: Json) -> Iterator[Block]:
    labelled = group["model_labelled"] or {}
    for name, counts in (
        ("Why it failed", group["classes"]),
        ("At fault (model-labelled)", labelled.get("authors")),
        ("Fault type (model-labelled)", labelled.get("types")),
    ):
        if counts:
            whole = sum(counts.values())
            rows = [[key, f"{n:,}", percent(n / whole)] for key, n in counts.items()]
            yield TableBlock([name, "Episodes", "Share"], rows)
    yield Note(f"Only a list's order or a spelling differs: {group['cosmetic']:,}.")
    yield Note(f"The customer is the likely cause: {group['customer_suspected']:,}.")


def _example(row: Json) -> Quote:
    step = "" if row["first_wrong_step"] is None else f", message {row['first_wrong_step']}"
    return Quote(f"Task {row['task_id']}, trial {row['trial']}{step}: {row['detail']}")
