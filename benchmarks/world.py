"""Starting a world and hashing it, against reloading the whole database and hashing that."""

import hashlib
import json
import sys
import timeit
from collections.abc import Callable

from measuring import Targets

import tausweep


def seconds(work: Callable[[], object], times: int) -> float:
    return min(timeit.repeat(work, number=times, repeat=5)) / times


def compare(name: str, targets: Targets) -> None:
    domain = tausweep.load_domain(name)
    text = json.dumps({table: dict(rows.records) for table, rows in domain.base.tables.items()})
    domain.new_world().hash()  # the base is hashed once per process
    edited = domain.new_world()
    for action in domain.task("0").actions:
        edited.call(action.name, action.arguments)

    def reload() -> str:
        return hashlib.sha256(domain.canonical(json.loads(text))).hexdigest()

    whole = seconds(reload, 1)
    fresh = seconds(lambda: domain.new_world().hash(), 2000)
    played = seconds(lambda: (domain.new_world(), edited.hash()), 2000)
    print(f"{name}, µs: {whole * 1e6:,.0f} whole, {fresh * 1e6:.1f} new, {played * 1e6:.1f} edited")
    targets.at_least(f"{name}, times faster when fresh", whole / fresh, 1000)
    targets.at_least(f"{name}, times faster with task 0's edits", whole / played, 1000)


if __name__ == "__main__":
    found = Targets()
    for each in ("airline", "retail"):
        compare(each, found)
    sys.exit(found.missed)
