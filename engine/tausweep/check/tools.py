"""This module checks that tools leave the base alone, and give the same result every time."""

import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from xxhash import xxh3_64_intdigest

from tausweep.catalog.domains import load_domain
from tausweep.catalog.user_code import own_frames
from tausweep.check.findings import Finding, Kind
from tausweep.errors import UsageError
from tausweep.world.database import Base, SharedRecordError, canonical_json, overlay_hash
from tausweep.world.domain import Domain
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
    shared: bool = False
    """It crashed by changing a record of the base."""


Trace = list[CallEffect]


def describe_crash(error: Exception) -> str:
    frames = own_frames(error)
    place = f" at {Path(frames[-1].filename).name}, line {frames[-1].lineno}" if frames else ""
    return f"{type(error).__name__}: {error}{place}"


class GuardedDomain:
    """A domain whose base is protected, even if it is built in, and who has changed it."""

    def __init__(self, domain: Domain) -> None:
        tables = {name: table.records for name, table in domain.base.tables.items()}
        self.domain = replace(domain, data=tables)
        self.domain.base = Base(tables, domain.canonical)
        for table in self.domain.base.tables.values():
            table.protect()
        self.culprits: dict[str, str] = {}

    def trace(self, play: Play) -> Trace:
        """Make the set-up's calls and then the actions, and stop at the first crash."""
        world, steps = self.domain.new_world(), []
        for position, action in enumerate([*play.setup, *play.actions]):
            steps.append(_step(world, action, is_setup=position < len(play.setup)))
            self.blame(action.name)
            if steps[-1].crashed:
                break
        return steps

    def blame(self, suspect: str | None = None) -> None:
        """Note who made any change to the base that has been refused since the last call."""
        for name, table in self.domain.base.tables.items():
            if table.spoiled and (suspect or name not in self.culprits.values()):
                self.culprits.setdefault(suspect or "a tool or helper", name)
            table.spoiled = False

    def findings(self) -> list[Finding]:
        # A tool may have reached a record by another way than `db`.
        for table in self.domain.base.tables.values():
            table.spoiled |= any(map(table.restore, table.records))
        self.blame()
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
        shared = isinstance(error, SharedRecordError)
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
