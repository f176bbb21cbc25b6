"""This module starts Ray on this machine or joins a cluster, and puts workers on it."""

import logging
import os
import signal
import socket
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec
from itertools import cycle, islice
from typing import Any
from urllib.parse import urlsplit

from tausweep.errors import UsageError
from tausweep.plan.sweep import Sweep
from tausweep.runner.executor import Executor
from tausweep.runner.recorder import Recorder

_HTTP2_PREFACE, _HTTP2_SETTINGS = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n", b"\x04"
"""A head node speaks gRPC, so it answers the first with a frame of the second type."""
_NOWHERE = "http://127.0.0.1:9"
PRIVATE_RAY = {
    "RAY_USAGE_STATS_ENABLED": "0",
    # Despite its name, this keeps a local Ray's ports on loopback on every system.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    # Even with usage reporting off, Ray asks the cloud's metadata addresses where it is running.
    "http_proxy": _NOWHERE,
    "no_proxy": "127.0.0.1,localhost",
}
"""The environment in which a Ray of our own starts. Workers get the user's back."""


@contextmanager
def ray_executor(sweep: Sweep) -> Iterator[Callable[[Recorder], Executor]]:
    settings = sweep.settings
    if find_spec("ray") is None:
        raise UsageError("--workers and --ray need Ray: install tausweep with its [ray] extra.")
    if sweep.attended:
        raise UsageError("A human customer cannot be reached from workers: leave out --workers.")
    with ExitStack() as stack:
        with _environment({} if settings.ray else PRIVATE_RAY) as restored:
            import ray

            from tausweep.runner.cluster.serialise import pack

            packed = pack(sweep.plan)
            if not ray.is_initialized():
                _connect(settings.ray, settings.workers)
                stack.callback(ray.shutdown)
        from tausweep.runner.cluster.driver import Driver

        cores = _cores()
        count = settings.workers or len(cores)
        nodes = list(islice(cycle(cores), min([count, *(settings.concurrency or ())])))
        actors = _start_workers(nodes, packed, restored, stack)
        yield lambda recorder: Driver(sweep, recorder, actors)


def _connect(address: str | None, workers: int | None) -> None:
    import ray

    # Ray itself would go on trying for minutes, and take no signal meanwhile.
    if address and address != "auto" and not _answers(address):
        raise UsageError(
            f"No Ray cluster answers at {address}: give --ray its head node as HOST:PORT (not the "
            "dashboard's port), or `auto`, or `none` to do without."
        )
    options: dict[str, Any] = {"address": address}
    if not address:
        options = {"address": "local", "num_cpus": workers, "include_dashboard": False}
    on_main = threading.current_thread() is threading.main_thread()
    handler = signal.getsignal(signal.SIGTERM)
    try:
        ray.init(logging_level=logging.ERROR, log_to_driver=False, **options)
    except (OSError, RuntimeError, ValueError) as error:
        cause = str(error).strip().partition("\n")[0]
        raise UsageError(f"Ray could not be started or joined ({cause.rstrip('.')}).") from None
    finally:
        if on_main:
            signal.signal(signal.SIGTERM, handler)  # Ray puts in one that exits at once


def _answers(address: str) -> bool:
    try:
        parts = urlsplit(address if "//" in address else f"//{address}")
        with socket.create_connection((parts.hostname, parts.port or 6379), timeout=5) as head:
            if os.environ.get("RAY_USE_TLS", "0").lower() in ("1", "true"):
                return True
            head.sendall(_HTTP2_PREFACE)
            return head.recv(4, socket.MSG_WAITALL)[3:] == _HTTP2_SETTINGS
    except (OSError, ValueError):
        return False


def _cores() -> list[str]:
    """Return a node's id for each of the cluster's CPUs, taking the nodes in turn."""
    import ray

    cpus = {n["NodeID"]: int(n["Resources"].get("CPU", 0)) for n in ray.nodes() if n["Alive"]}
    turns = range(max(cpus.values()))
    return [node for turn in turns for node, count in cpus.items() if turn < count] or list(cpus)


def _start_workers(
    nodes: list[str],
    packed: tuple[bytes, bytes],
    environ: Mapping[str, str | None],
    stack: ExitStack,
) -> list[Any]:
    import ray
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    from tausweep.runner.cluster.worker import Worker

    # No CPU is claimed: a worker that waited for one would hold up the whole run.
    remote: Any = ray.remote(num_cpus=0)(Worker)
    # Ray puts such an actor on any node at random, unless its place is binding.
    places = [NodeAffinitySchedulingStrategy(node, soft=False) for node in nodes]
    actors = [remote.options(scheduling_strategy=place).remote() for place in places]
    for actor in actors:
        stack.callback(ray.kill, actor)
    public = ray.put(packed[0])
    try:
        ray.get([actor.start.remote(public, packed[1], environ) for actor in actors])
    except ray.exceptions.RayError as error:
        cause = str(error).strip().rpartition("\n")[2]
        raise UsageError(
            f"A worker could not start ({cause}): every machine needs this version of tausweep, "
            "and the packages that your own code imports."
        ) from None
    return actors


@contextmanager
def _environment(changes: Mapping[str, str]) -> Iterator[dict[str, str | None]]:
    before = {name: os.environ.get(name) for name in changes}
    os.environ.update(changes)
    try:
        yield before
    finally:
        restore(before)


def restore(environ: Mapping[str, str | None]) -> None:
    for name, value in environ.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value
