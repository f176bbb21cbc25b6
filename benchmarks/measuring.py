"""What the benchmarks share: a provider on loopback, and a process measured from outside."""

import argparse
import json
import os
import shlex
import statistics
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

TAUSWEEP = [sys.executable, "-m", "tausweep"]
REPLAY = [*TAUSWEEP, "mock", "--replay"]
AIRLINE = ["--domain", "airline", "--model", "openai/gpt-4o"]
TASKS = 50
LONGEST_SECONDS = 3600


def options(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument(
        "--provider",
        type=shlex.split,
        default=REPLAY,
        help="another command that replays the conversations, with the mock's flags and /stats",
    )
    return parser


@dataclass
class Provider:
    url: str

    @property
    def env(self) -> dict[str, str]:
        names = ("OPENAI_BASE_URL", "OPENAI_API_BASE", "MOCK_BASE_URL")
        return {"OPENAI_API_KEY": "none", **dict.fromkeys(names, self.url)}

    def stats(self) -> dict[str, float]:
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(self.url.removesuffix("/v1") + "/stats", timeout=60) as reply:
            return dict.fromkeys(("requests", "served", "limited"), 0) | json.load(reply)


@contextmanager
def serving(command: Sequence[object], *flags: object) -> Iterator[Provider]:
    words = map(str, [*command, "--port", 0, "--lifetime", LONGEST_SECONDS, *flags])
    with subprocess.Popen(list(words), stdout=subprocess.PIPE, text=True) as process:
        try:
            yield Provider(process.stdout.readline().strip())
        finally:
            process.kill()


class Cost(NamedTuple):
    cpu: float
    wall: float
    megabytes: float
    output: str


def measure(
    command: Sequence[object],
    env: Mapping[str, str],
    watch: Callable[[float], None] | None = None,
    every: float = 0.05,
) -> Cost:
    """Run a command in an empty folder. `watch` is called often with the seconds gone."""
    # An installed package has its bytecode, so compiling a checkout is no part of any figure.
    env = {**os.environ, **env, "PYTHONDONTWRITEBYTECODE": ""}
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile("w+") as output:
        began = time.monotonic()
        process = subprocess.Popen(
            list(map(str, command)), env=env, cwd=folder, stdout=output, stderr=output
        )
        try:
            while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
                if time.monotonic() - began > LONGEST_SECONDS:
                    raise SystemExit(f"{command} did not end")
                if watch:
                    watch(time.monotonic() - began)
                time.sleep(every if watch else 0.005)
            process.returncode = os.waitstatus_to_exitcode(ended[1])
        finally:
            process.kill()
        wall, usage = time.monotonic() - began, ended[2]
        output.seek(0)
        text = output.read()
    if process.returncode:
        raise SystemExit(f"{command} failed:\n{text[-2000:]}")
    megabytes = usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e6 / 1024)
    return Cost(usage.ru_utime + usage.ru_stime, wall, megabytes, text)


def sweep(episodes: int, *flags: object) -> list[object]:
    return [*TAUSWEEP, "run", *AIRLINE, "--trials", episodes // TASKS, "--out", "run", *flags]


def rate_between(samples: Sequence[tuple[float, float, float]], low: float, high: float) -> float:
    """From (seconds, served, amount): the amount a second between two shares of all served."""
    total = samples[-1][1]
    first, last = (next(s for s in samples if s[1] >= share * total) for share in (low, high))
    return (last[2] - first[2]) / (last[0] - first[0])


def spread(values: Sequence[float], digits: int = 2) -> str:
    """The median, then the least and the greatest."""
    middle, low, high = statistics.median(values), min(values), max(values)
    return f"{middle:,.{digits}f} ({low:,.{digits}f}–{high:,.{digits}f})"


class Targets:
    """Prints each figure beside its target, and remembers a miss for the exit status."""

    def __init__(self) -> None:
        self.missed = False

    def at_most(self, what: str, value: float, target: float) -> None:
        self._show(what, value, f"at most {target:,g}", value <= target)

    def at_least(self, what: str, value: float, target: float) -> None:
        self._show(what, value, f"at least {target:,g}", value >= target)

    def _show(self, what: str, value: float, target: str, met: bool) -> None:
        self.missed |= not met
        print(f"{what}: {value:,.2f} ({target}{'' if met else ': MISSED'})", flush=True)
