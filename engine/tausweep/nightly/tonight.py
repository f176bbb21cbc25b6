"""Which run is tonight's: the last one, if it is unfinished, or else a new one."""

import shutil
from collections.abc import Callable, Mapping
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from tausweep.errors import UsageError
from tausweep.plan.sweep import Sweep
from tausweep.runner.budget import used_up
from tausweep.store.history import History, Night
from tausweep.store.mirror.download import MirroredRun
from tausweep.store.reader import Run, load_run

_PATIENCE = timedelta(hours=36)
"""A night that is older, and that a resume did not finish, must not hold up the next ones."""


def tonight(
    history: History, file: Path | None, options: Mapping[str, Any], notify: Callable[[str], None]
) -> tuple[Night, Sweep]:
    """The night is not yet among the history's, unless it is resumed."""
    night = Night(name=_free_name(history))
    # First, so that a fault in the settings is not taken for a change in them.
    sweep = Sweep.new(file, _placed(history, night, options))
    last = history.nights[-1] if history.nights else None
    if last is None or last.outcome != "incomplete" or not (run := _local_run(history, last)):
        return night, sweep
    try:
        _check_worth_resuming(last, run, sweep)
        sweep = Sweep.resumed(run, file, _placed(history, last, options), afresh=True)
    except UsageError as error:
        notify(f"{last.name} is left unfinished, and a new night starts. {error}")
        return night, sweep
    notify(f"Resuming the unfinished {last.name}.")
    return last, sweep


def _check_worth_resuming(night: Night, run: Run, tonight: Sweep) -> None:
    record = run.record
    if record.tags != tonight.record.tags:
        raise UsageError("Its tags differ, so it may have measured something else.")
    if run.complete:
        if night.gate.get("max_cost_rise") is not None and run.read(["cost"])["cost"].null_count:
            raise UsageError("Its cost is unknown, so --max-cost-rise cannot be checked.")
        return
    age = datetime.now(UTC) - datetime.fromisoformat(record.created)
    if age > _PATIENCE and len(record.launches) > 1:
        raise UsageError("It is too old, and has been resumed before.")
    budget = tonight.settings.budget
    stopped = record.launches[-1].stopped if record.launches else []
    if budget and any(cause.startswith(used_up(budget)) for cause in stopped):
        raise UsageError("Its budget is used up.")


def _free_name(history: History) -> str:
    stamp = name = f"night-{datetime.now(UTC):%Y%m%d-%H%M%S}"
    taken, number = {night.name for night in history.nights}, 1
    while name in taken or (history.workspace / name).exists():
        number += 1
        name = f"{stamp}-{number}"
    return name


def _placed(history: History, night: Night, options: Mapping[str, Any]) -> dict[str, Any]:
    mirror = "none" if history.is_local else history.run_of(night)
    return {**options, "out": str(history.workspace / night.name), "mirror": mirror}


def _local_run(history: History, night: Night) -> Run | None:
    """This machine's own folder holds the journal too, so it is used unless it is behind."""
    folder = history.workspace / night.name
    own = load_run(folder) if (folder / "run.json").exists() else None
    if history.is_local or not history.has_run(night):
        return own
    stored = {part.name for part in load_run(history.run_of(night)).parts}
    if own is None or stored - {part.name for part in own.parts}:
        shutil.rmtree(folder, ignore_errors=True)
        MirroredRun(history.run_of(night)).copy_to(folder)
    return load_run(folder)
