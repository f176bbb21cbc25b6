"""Sweeps from Python."""

import asyncio
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from types import FrameType
from typing import Any, Protocol

from tausweep.errors import UsageError
from tausweep.plan.sweep import Sweep
from tausweep.runner.launch import Launch
from tausweep.runner.process.streams import expendable, expendable_output
from tausweep.store.reader import Run, load_run
from tausweep.text import printable
from tausweep.world.domain import Domain

SweepFile = str | os.PathLike[str] | None
Blocks = Callable[[FrameType | None], object]
"""Whether a stack is in a user's code, which may be holding up the event loop."""


def run(sweep: SweepFile = None, *, resume: bool = False, **options: Any) -> Run:
    """Run a sweep, and return its run, which may be incomplete: see `Run.complete`.

    `options` are the flags of `tausweep run`, with a list for one that repeats. `domain` may also
    be a `Domain`, `agent` and `user` async functions, and a model a table as in a sweep file. With
    `resume`, a run that is already at `out` goes on.
    """
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:
        raise UsageError(
            "An event loop is running, as in a notebook: use `await tausweep.run_async(...)`."
        )
    launch = Launch(_prepared(sweep, resume, options), tell)
    play(launch, launch.blocking.culprit)
    if launch.interruptions:
        raise KeyboardInterrupt
    return load_run(launch.sweep.path)


async def run_async(sweep: SweepFile = None, *, resume: bool = False, **options: Any) -> Run:
    """`run`, on the event loop that is running. If it is cancelled, the run can be resumed."""
    launch = Launch(_prepared(sweep, resume, options), tell)
    await launch.play()
    return load_run(launch.sweep.path)


def tell(message: str) -> None:
    print(printable(message), file=expendable(sys.stderr), flush=True)


class Stoppable(Protocol):
    only_waiting: bool
    """All is safe on disk, so a signal may end it at once."""

    async def play(self) -> None: ...

    def interrupt(self) -> None: ...


def play(launch: Stoppable, blocks: Blocks = lambda frame: None) -> None:
    """Play a launch on a loop of its own, taking Ctrl-C, SIGTERM and SIGHUP as requests to stop."""

    async def main() -> None:
        with _signals_to(launch, blocks), expendable_output():
            await launch.play()

    if sys.platform == "win32":
        asyncio.run(main())
    else:
        import uvloop

        uvloop.run(main())


@contextmanager
def _signals_to(launch: Stoppable, blocks: Blocks) -> Iterator[None]:
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    loop, main, asked = asyncio.get_running_loop(), asyncio.current_task(), False
    stops = [signal.SIGINT, signal.SIGTERM]
    hang_up = getattr(signal, "SIGHUP", None)
    if hang_up and signal.getsignal(hang_up) == signal.SIG_DFL:  # under nohup, it is ignored
        stops.append(hang_up)

    def handle(number: int, frame: FrameType | None) -> None:
        nonlocal asked
        # A closing terminal may send two, and neither says that paid replies are to be dropped.
        if number == hang_up and (asked or launch.only_waiting):
            return
        if launch.only_waiting:
            raise KeyboardInterrupt
        loop.call_soon_threadsafe(launch.interrupt)
        again, asked = asked, True
        if again and blocks(frame):
            # The loop would hear of it only after every ready episode had blocked in its turn.
            for task in asyncio.all_tasks(loop) - {main}:
                task.cancel()
            raise asyncio.CancelledError

    before = {number: signal.signal(number, handle) for number in stops}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def _prepared(sweep: SweepFile, resume: bool, options: Mapping[str, Any]) -> Sweep:
    named, objects = by_name(options)
    file = Path(sweep) if sweep else None
    if resume and not named.get("out"):
        raise UsageError("resume=True needs the run's folder: give `out`.")
    if resume and Path(named["out"], "run.json").exists():
        return Sweep.resumed(load_run(named.pop("out")), file, named, objects)
    return Sweep.new(file, named, objects)


def by_name(options: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Settings are plain data, so objects are set aside under names that stand for them."""
    objects: dict[str, Any] = {}

    def name(value: Any) -> Any:
        if isinstance(value, list | tuple | range):
            return [name(each) for each in value]
        if isinstance(value, os.PathLike):
            return os.fspath(value)
        if isinstance(value, Domain):
            key = value.name
        elif callable(value):
            key = f"{value.__module__}:{getattr(value, '__name__', type(value).__name__)}"
        else:
            return value
        if objects.setdefault(key, value) is not value:
            raise UsageError(f"Two different objects are both called {key}: rename one.")
        return key

    return {option: name(value) for option, value in options.items()}, objects
