"""Automatic concurrency against the best fixed one, on simulated GPUs and a real llama-server.

Each figure is a run's replies or output tokens a second, as the server counts them. An automatic
run is measured from its 40th second, and a fixed one once it has settled. The fixed concurrencies
lie round each server's peak. `--ladder` checks a ladder against fixed runs and a server's counters.
"""

import argparse
import json
import os
import re
import socket
import statistics
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from measuring import TAUSWEEP, Targets, serving

HERE = Path(__file__).resolve()
DESK = HERE.with_name("peak_domain.py")
Process = subprocess.Popen[bytes]
Counter = Callable[[], float]


class Case(NamedTuple):
    fixed: tuple[int, ...]
    settled: float
    """The second from which a fixed run is measured."""
    seconds: float
    rounds: int = 1
    """A real server's speed drifts with the machine's, so its runs take turns several times."""


GPUS = {
    "small": Case((10, 12, 14), 3, 28),
    "medium": Case((96, 128, 160), 6, 14),
    "large": Case((256, 320, 384), 16, 14),
}
SLOTS = {1: Case((1, 2, 4), 5, 30, 3), 8: Case((8, 16, 32), 12, 30, 3)}
FROM_SECOND = 40
_WRITTEN = re.compile(rb"(?<!prompt) eval time = +[\d.]+ ms / +(\d+) tokens")


def get(url: str) -> bytes:
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
        url, timeout=60
    ) as reply:
        return reply.read()


@contextmanager
def running(command: list[object], **env: str) -> Iterator[Process]:
    quiet = subprocess.DEVNULL
    words = list(map(str, command))
    with subprocess.Popen(words, env=os.environ | env, stdout=quiet, stderr=quiet) as process:
        try:
            yield process
        finally:
            process.kill()


@contextmanager
def sweeping(
    flags: list[object], concurrency: object, **env: str
) -> Iterator[tuple[Path, Process]]:
    with tempfile.TemporaryDirectory() as folder:
        run = Path(folder, "run")
        given = ["--concurrency", concurrency] if concurrency else []
        command = [*TAUSWEEP, "run", *flags, *given, "--deadline", 600, "--out", run]
        with running(command, **env) as process:
            yield run, process


def next_rise(count: Counter) -> tuple[float, float]:
    """The time at which the counter next rises, and its value. A batch's replies come together."""
    before, give_up = count(), time.monotonic() + 60
    while count() == before:
        if time.monotonic() > give_up:
            raise SystemExit("The server answered nothing for a minute.")
        time.sleep(0.05)
    time.sleep(0.05)
    return time.monotonic(), count()


def rate(count: Counter, start: float, seconds: float) -> float:
    """The counter's rate over about `seconds`, from `start` seconds after its first rise."""
    next_rise(count)
    time.sleep(start)
    began, first = next_rise(count)
    time.sleep(seconds)
    ended, last = next_rise(count)
    return (last - first) / (ended - began)


def on_gpu(provider: Path, name: str, concurrency: int | None) -> float:
    case = GPUS[name]
    flags: list[object] = ["--domain", "airline", "--trials", 200]
    flags += ["--model", "vllm/simulated", "--user-model", "vllm/simulated"]
    with serving([sys.executable, provider, name]) as server:
        window = (
            (case.settled, case.seconds) if concurrency else (FROM_SECOND, max(25, case.seconds))
        )
        with sweeping(flags, concurrency, VLLM_BASE_URL=server.url):
            return rate(lambda: server.stats().get("finished", 0), *window)


class Llama(NamedTuple):
    url: str
    log: Path

    def written(self) -> float:
        """Its output tokens so far, from its log, since polling /metrics would slow it."""
        return sum(map(int, _WRITTEN.findall(self.log.read_bytes())))


@contextmanager
def llama(given: argparse.Namespace, slots: int) -> Iterator[Llama]:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    flags = ["--host", "127.0.0.1", "--port", port, "--jinja", "--metrics", "--threads", 1]
    with tempfile.TemporaryDirectory() as folder:
        server = Llama(f"http://127.0.0.1:{port}", Path(folder, "log"))
        flags += ["-np", slots, "-c", 512 * slots, "--log-file", server.log]
        model = Path(folder, "model.gguf")  # At 8 bits it is several times faster on one core.
        quantize = [Path(given.llama).with_name("llama-quantize"), given.gguf, model, "Q8_0"]
        subprocess.run(quantize, capture_output=True, check=True)
        with running([given.llama, "-m", model, *flags]):
            for _ in range(600):
                time.sleep(0.1)
                with suppress(OSError):
                    get(f"{server.url}/health")
                    break
            yield server


def desk() -> list[object]:
    own = ["--domain", DESK, "--agent", f"{DESK}:agent", "--user", f"{DESK}:customer"]
    return [*own, "--model", "llamacpp/tiny", "--trials", 1]


def on_llama(given: argparse.Namespace, slots: int, concurrency: int | None) -> float:
    case = SLOTS[slots]
    window = (case.settled, case.seconds) if concurrency else (FROM_SECOND, case.seconds)
    with (
        llama(given, slots) as server,
        sweeping(desk(), concurrency, LLAMACPP_BASE_URL=f"{server.url}/v1"),
    ):
        return rate(server.written, *window)


def profiled(run: Path) -> Any:
    done = subprocess.run([*TAUSWEEP, "profile", run, "--json"], capture_output=True, check=True)
    return json.loads(done.stdout)


def ladder_on_gpu(provider: Path) -> None:
    """A ladder on the medium server, beside a fixed run at each of its steps."""
    steps, flags = (32, 128, 320), ["--domain", "airline", "--trials", 40]
    flags += ["--model", "vllm/simulated", "--user-model", "vllm/simulated"]
    with (
        serving([sys.executable, provider, "medium"]) as server,
        sweeping(flags, ",".join(map(str, steps)), VLLM_BASE_URL=server.url) as (run, process),
    ):
        process.wait()
        found = profiled(run)
    for step in found["ladder"]:
        fixed = on_gpu(provider, "medium", int(step["concurrency"]))
        print(
            f"{step['concurrency']} in flight: {step['replies_per_second']:.0f} replies a second "
            f"in the ladder, and {fixed:.0f} in a fixed run{' (peak)' if step['peak'] else ''}"
        )


def ladder_on_llama(given: argparse.Namespace, targets: Targets) -> None:
    """Each step's output tokens a second, against the server's own count over the same time."""
    samples, flags = [], [*desk(), "--num-tasks", 40]
    with (
        llama(given, 8) as server,
        sweeping(flags, "1,2", LLAMACPP_BASE_URL=f"{server.url}/v1") as (run, process),
    ):
        while process.poll() is None:
            samples.append((time.time(), server.written()))
            time.sleep(0.02)
        spans = json.loads((run / "run.json").read_text())["launches"][0]["ladder"]
        found = profiled(run)
        total = re.findall(
            rb"(?m)^llamacpp:tokens_predicted_total (.+)", get(f"{server.url}/metrics")
        )
    for step, span in zip(found["ladder"], spans, strict=True):
        times = (span["settled"] + 0.05, span["ended"] + 0.05)  # Its log lags a little.
        first, last = np.interp(times, *zip(*samples, strict=True))
        ratio = step["output_tokens_per_second"] * step["seconds"] / (last - first)
        targets.at_most(f"Step {step['concurrency']}, % off its log", 100 * abs(ratio - 1), 5)
    mean = np.mean(found["timeline"]["output_tokens_per_second"])
    ratio = mean * found["seconds"] / float(total[0])
    targets.at_most("The whole run, % off its /metrics", 100 * abs(ratio - 1), 5)


def row(name: str, measure: Callable[[int | None], float], case: Case) -> tuple[str, float]:
    runs = [{at: measure(at) for at in (*case.fixed, None)} for _ in range(case.rounds)]
    for run in runs:
        print(name, *(f"{r:,.1f} at {at or 'auto'}" for at, r in run.items()), file=sys.stderr)
    rates = {at: statistics.median(run[at] for run in runs) for at in runs[0]}
    at = max(case.fixed, key=rates.__getitem__)
    best, found = rates[at], rates[None]
    cells = f"{at} | {best:,.1f} | {found:,.1f} | {found / best:.0%} | {os.getloadavg()[0]:.1f}"
    return f"| {name} | {cells} |", 100 * found / best


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    shared = HERE.parents[2] / "shared" / "tools" / "gpu_provider.py"
    parser.add_argument("--gpus", type=Path, default=shared, help="the simulated servers' script")
    parser.add_argument("--llama", default="llama-server", help="the program")
    parser.add_argument(
        "--gguf", help="from checks/small_model.py; without it, no llama-server runs"
    )
    parser.add_argument("--only", nargs="+", choices=[*GPUS, *map(str, SLOTS)])
    parser.add_argument("--ladder", action="store_true", help="check the ladder instead")
    given, targets = parser.parse_args(), Targets()
    if given.ladder:
        ladder_on_gpu(given.gpus)
        if given.gguf:
            ladder_on_llama(given, targets)
        sys.exit(targets.missed)
    gpus = [
        (f"Simulated, {name} (replies)", partial(on_gpu, given.gpus, name), case)
        for name, case in GPUS.items()
        if name in (given.only or GPUS)
    ]
    llamas = [
        (f"llama-server -np {slots} (tokens)", partial(on_llama, given, slots), case)
        for slots, case in SLOTS.items()
        if given.gguf and str(slots) in (given.only or str(slots))
    ]
    print("| Server | Best fixed | A second | Automatic | Share | Load average |")
    print("|---|--:|--:|--:|--:|--:|")
    shares = []
    for each in (*gpus, *llamas):
        line, share = row(*each)
        print(line, flush=True)
        shares.append(share)
    targets.at_least("The lowest share, %", min(shares), 90)
    sys.exit(targets.missed)


if __name__ == "__main__":
    main()
