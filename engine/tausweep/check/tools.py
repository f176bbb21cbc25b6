"""This module checks that tools leave the base alone, and give the same result every time."""

import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from xxhash import xxh3_64_intdigest

from tausweep.catalog.domains import load_domain
from tausweep.catalog.user_code import own_frames
from tausweep.check.findings import Finding, Kind
from tausweep.errors import UsageError
from tausweep.world.database import Base, canonical_json, clone, overlay_hash
from tausweep.world.domain import Domain
from tausweep.world.read_only import SharedRecordError
from tausweep.world.task import Action
from tausweep.world.world import World


class Play(NamedTuple):
    """These are calls to make in a fresh world."""

    setup: Sequence[Action]
    actions: Sequence[Action]


class CallEffect(NamedTuple):
    """This is what one call did."""

    name: str
    digest: int
    """A hash of the call's result and the state after it."""
    failure: str | None = None
    write: bool = False
    crashed: bool = False
    shared: str | None = None
    """The table whose read-only record it tried to change."""


Trace = list[CallEffect]


def describe_crash(error: Exception) -> str:
    frames = own_frames(error)
    place = f" at {Path(frames[-1].filename).name}, line {frames[-1].lineno}" if frames else ""
    return f"{type(error).__name__}: {error}{place}"


class _Watched(dict[str, Any]):
    """A base table that notes which records it hands out, so that only those need comparing."""

    def __init__(self, records: Mapping[str, Any]) -> None:
        super().__init__(records)
        self.original = clone(dict(records))
        self.read: set[str] = set()

    def __getitem__(self, key: str) -> Any:
        record = super().__getitem__(key)
        self.read.add(key)
        return record

    def restore(self) -> bool:
        """Undo any change to the records that were read, and say whether there was one."""
        read, self.read = self.read, set()
        changed = [key for key in read if _differ(self.get(key), self.original[key])]
        self.update({key: clone(self.original[key]) for key in changed})
        return bool(changed)


def _differ(record: Any, original: Any) -> bool:
    # Objects of a class with no `__eq__` are never equal to their copies.
    return bool(record != original) and canonical_json(record) != canonical_json(original)


class GuardedDomain:
    """A domain whose base is compared with a copy after every call."""

    def __init__(self, domain: Domain) -> None:
        self.tables = {name: _Watched(t.readable) for name, t in domain.base.tables.items()}
        self.domain = replace(domain, data=self.tables)
        # The records are read-only where a run's are. Any others are watched, and never copied.
        self.domain.base = Base(self.tables, domain.canonical)
        self.culprits: dict[str, str] = {}

    def trace(self, play: Play) -> Trace:
        """Make the set-up's calls and then the actions, and stop at the first crash."""
        world, steps = self.domain.new_world(), []
        for position, action in enumerate([*play.setup, *play.actions]):
            steps.append(_step(world, action, is_setup=position < len(play.setup)))
            self.restore(action.name)
            if table := steps[-1].shared:
                self.culprits.setdefault(action.name, table)
            if steps[-1].crashed:
                break
        return steps

    def restore(self, suspect: str | None = None) -> None:
        """Undo what the last call did to the base, so that later checks start clean."""
        for name, table in self.tables.items():
            if table.restore() and (suspect or name not in self.culprits.values()):
                self.culprits.setdefault(suspect or "a tool or helper", name)

    def findings(self) -> list[Finding]:
        for table in self.tables.values():
            table.read = set(table.original)
        self.restore()
        return [
            Finding(Kind.CHANGES_BASE, None, f"{who} changes a shared record of the table {table}")
            for who, table in self.culprits.items()
        ]


def _step(world: World, action: Action, *, is_setup: bool) -> CallEffect:
    try:
        if is_setup:
            world.helper(action.name, action.arguments, action.by)
            return CallEffect(action.name, overlay_hash(world.db))
        result = world.call(action.name, action.arguments, action.by)
        digest = overlay_hash(world.db) ^ xxh3_64_intdigest(ascii(result.text).encode())
        return CallEffect(action.name, digest, result.text if result.failed else None, result.write)
    except Exception as error:
        shared = error.table if isinstance(error, SharedRecordError) else None
        return CallEffect(action.name, 0, describe_crash(error), crashed=True, shared=shared)


def unrepeatable(first: Trace, second: Trace) -> list[Finding]:
    """Only the first call that differs is to blame."""
    for one, other in zip(first, second, strict=False):
        if one.digest != other.digest:
            message = f"the same call to {one.name} does not always give the same result and state"
            return [Finding(Kind.NOT_DETERMINISTIC, None, message)]
    return []


def _fingerprints(domain: Domain) -> dict[str, int]:
    tasks = [
        (t.id, t.instruction, t.outputs, [dict(a.arguments) for a in t.actions])
        for t in domain.split()
    ]
    parts = {"policy": domain.policy, "list of tasks": tasks}
    return {"data": domain.base.hash} | {
        name: xxh3_64_intdigest(canonical_json(part)) for name, part in parts.items()
    }


@contextmanager
def second_process(
    source: str | None, domain: Domain, plays: list[Play]
) -> Iterator[Callable[[list[Trace]], list[Finding]]]:
    """Make the same calls in another process, as a resumed run would, while this one works.

    That shows what one process cannot: unseeded data, and the order of a set.
    """
    if source is None:
        yield lambda traces: []
        return
    ours = _fingerprints(domain)
    with tempfile.TemporaryDirectory() as folder:
        exchange = Path(folder) / "plays"
        exchange.write_bytes(pickle.dumps([Play(*map(_plain, play)) for play in plays]))
        hash_seed = "2" if os.environ.get("PYTHONHASHSEED") == "1" else "1"
        code = f"import sys, {__name__} as tools; tools.replay_elsewhere(*sys.argv[1:])"
        with subprocess.Popen(
            [sys.executable, "-P", "-c", code, source, exchange],
            env=os.environ | {"PYTHONHASHSEED": hash_seed, "PYTHONPATH": os.pathsep.join(sys.path)},
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
        ) as process:
            try:
                yield lambda traces: _compare(process, exchange, ours, traces)
            finally:
                process.kill()


def _plain(actions: Sequence[Action]) -> list[Action]:
    """Not every mapping can be pickled."""
    return [replace(action, arguments=dict(action.arguments)) for action in actions]


def _compare(
    process: "subprocess.Popen[bytes]", exchange: Path, ours: dict[str, int], traces: list[Trace]
) -> list[Finding]:
    errors = process.communicate()[1].decode(errors="replace").strip().splitlines()
    if process.returncode:
        cause = errors[-1] if errors else f"exit status {process.returncode}"
        raise UsageError(f"The domain failed in a second process ({cause}): fix that and retry.")
    theirs, their_traces = pickle.loads(exchange.read_bytes())
    if unlike := [part for part in ours if ours[part] != theirs[part]]:
        return [
            Finding(Kind.NOT_DETERMINISTIC, None, f"the {unlike[0]} differs each time it loads")
        ]
    pairs = zip(traces, their_traces, strict=True)
    return [found for pair in pairs for found in unrepeatable(*pair)]


def replay_elsewhere(source: str, exchange: str) -> None:
    """This is all that the second process does."""
    domain, file = load_domain(source), Path(exchange)
    fingerprints, guarded = _fingerprints(domain), GuardedDomain(domain)
    traces = [guarded.trace(play) for play in pickle.loads(file.read_bytes())]
    file.write_bytes(pickle.dumps((fingerprints, traces)))
