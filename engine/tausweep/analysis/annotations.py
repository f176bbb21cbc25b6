"""What `tausweep triage` has stored about failed episodes, if it has been run."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from tausweep.analysis.tables.groups import commonest
from tausweep.errors import UsageError
from tausweep.messages import Json
from tausweep.store.reader import Run

_COUNTED = {
    "classes": ["class", "cosmetic", "customer_suspected"],
    "faults": ["judge", "author", "fault_type"],
}
_EXPLAINED = {
    "classes": ["class", "first_wrong_step", "detail", "cosmetic", "customer_suspected"],
    "faults": ["judge", "author", "author_description", "fault_type", "fault_description"],
}


@dataclass(frozen=True)
class Classes:
    episodes: int
    classes: dict[str, int]
    cosmetic: int
    customer_suspected: int


@dataclass(frozen=True)
class Faults:
    """A judge model's labels."""

    episodes: int
    judges: list[str]
    authors: dict[str, int]
    types: dict[str, int]


def classes(run: Run) -> dict[str, Classes]:
    """Count the classes of failure for each setup."""
    return {
        setup: Classes(
            episodes=counts["setup"][setup],
            classes=commonest(counts["class"]),
            cosmetic=counts["cosmetic"][True],
            customer_suspected=counts["customer_suspected"][True],
        )
        for setup, counts in _counted(run, "classes").items()
    }


def faults(run: Run) -> dict[str, Faults]:
    """Count the judge's labels for each setup."""
    return {
        setup: Faults(
            episodes=counts["setup"][setup],
            judges=list(commonest(counts["judge"])),
            authors=commonest(counts["author"]),
            types=commonest(counts["fault_type"]),
        )
        for setup, counts in _counted(run, "faults").items()
    }


def explanations(run: Run) -> dict[tuple[str, str, int], Json]:
    """Gather all that triage says of each episode, by setup, task and trial."""
    found: dict[tuple[str, str, int], Json] = defaultdict(dict)
    keys = ["setup", "task_id", "trial"]
    for name, columns in _EXPLAINED.items():
        for setup, task_id, trial, *values in _read(run, name, [*keys, *columns]):
            found[str(setup), str(task_id), trial] |= dict(zip(columns, values, strict=True))
    return dict(found)


def _counted(run: Run, name: str) -> dict[str, dict[str, Counter[Any]]]:
    """Count each setup's values in each column, and leave out nulls."""
    columns = ["setup", *_COUNTED[name]]
    found: dict[str, dict[str, Counter[Any]]] = defaultdict(lambda: defaultdict(Counter))
    for values, count in Counter(_read(run, name, columns)).items():
        for column, value in zip(columns, values, strict=True):
            if value is not None:
                found[values[0]][column][value] += count
    return found


def _read(run: Run, name: str, columns: list[str]) -> Iterable[tuple[Any, ...]]:
    file = run.path / "triage" / f"{name}.parquet"
    if not file.exists():
        return ()
    try:
        with pq.ParquetFile(file) as stored:
            table = stored.read(columns, use_threads=False)
        found = table.to_pydict()
        nulls = [None] * len(found["setup"])  # for a column that a later release added
        return zip(*(found.get(name, nulls) for name in columns), strict=True)
    except (pa.ArrowException, OSError, KeyError) as error:
        cause = str(error).splitlines()[0]
        raise UsageError(
            f"{file} is damaged ({cause}): remove it, and run `tausweep triage` again."
        ) from None
