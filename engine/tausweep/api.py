"""Sweeps from Python."""

import asyncio
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tausweep.config.overrides import by_name
from tausweep.errors import UsageError
from tausweep.plan.sweep import Sweep
from tausweep.runner.launch import Launch
from tausweep.runner.process.signals import run_with_signals, tell
from tausweep.store.reader import Run, load_run

SweepFile = str | os.PathLike[str] | None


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
    run_with_signals(launch, launch.blocking.culprit)
    if launch.interruptions:
        raise KeyboardInterrupt
    return load_run(launch.sweep.path)


async def run_async(sweep: SweepFile = None, *, resume: bool = False, **options: Any) -> Run:
    """`run`, on the event loop that is running. If it is cancelled, the run can be resumed."""
    launch = Launch(_prepared(sweep, resume, options), tell)
    await launch.run()
    return load_run(launch.sweep.path)


def _prepared(sweep: SweepFile, resume: bool, options: Mapping[str, Any]) -> Sweep:
    named, objects = by_name(options)
    file = Path(sweep) if sweep else None
    if resume and not named.get("out"):
        raise UsageError("resume=True needs the run's folder: give `out`.")
    if resume and Path(named["out"], "run.json").exists():
        return Sweep.resumed(load_run(named.pop("out")), file, named, objects)
    return Sweep.new(file, named, objects)
