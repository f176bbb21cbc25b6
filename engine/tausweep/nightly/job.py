"""One night, from the history's lock to its verdict."""

import shutil
from collections.abc import Callable, Mapping
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

from tausweep.analysis.compare.gate import Gate
from tausweep.analysis.compare.nights import Baselines, Judged
from tausweep.analysis.tables.groups import load_groups
from tausweep.errors import UsageError
from tausweep.nightly.page import history_subject
from tausweep.nightly.tonight import tonight
from tausweep.nightly.upkeep import adopt
from tausweep.plan.sweep import Sweep
from tausweep.report.html.page import save_page
from tausweep.runner.process.signals import tell
from tausweep.runner.stopping import StopRule
from tausweep.store.history import PAGE, History, Night
from tausweep.store.reader import is_url, load_run
from tausweep.triage.kinds import failure_kinds


def run_night(
    history: History,
    file: Path | None,
    options: Mapping[str, Any],
    gate: Gate,
    reference: str | None,
    launch: Callable[[Sweep, StopRule | None], object],
) -> tuple[Night, Judged]:
    """Hold the history's lock. All that can be refused is checked before anything is spent."""
    pinned = reference and _pinned(history, reference)
    night, sweep = tonight(history, file, options, tell)
    setups = sweep.record.setups
    for model in (model for planned in sweep.plan for model in planned.models.values()):
        if gate.max_cost_rise is not None and not model.priced:
            raise UsageError(
                f"--max-cost-rise cannot be checked, as the price of {model.name} is unknown: give "
                f"it under [endpoints.{model.endpoint.name}.prices] in the sweep file."
            )
    if gate.detect and all(setup.trials == 1 for setup in setups):
        tell("--detect can stop nothing, as there is one trial: give more with --trials.")
    if not history.exists and (adopted := adopt(history, file, setups)):
        tell(adopted)
    if night not in history.nights:
        history.nights.append(night)
    night.gate, night.reference = asdict(gate), pinned
    baselines = Baselines(history, night)
    for setup in setups:
        baselines.rolling(setup)
    history.save()
    launch(sweep, partial(baselines.settled, of=len(setups)) if gate.detect else None)

    # From the history itself, so that a night whose upload is behind counts as unfinished.
    stored = history.run_of(night) if history.has_run(night) else sweep.path
    judged = baselines.judge(load_groups(load_run(stored)), failure_kinds)
    if stored != sweep.path and all(group.complete for group in judged.groups):
        night.outcome = "regressed" if judged.regressed else "passed"
        night.regressed = judged.regressed
        history.save()
        if not history.is_local:
            shutil.rmtree(sweep.path, ignore_errors=True)
    write_trend(history)
    return night, judged


def write_trend(history: History) -> None:
    """A page that cannot be written does not cost the night its verdict."""
    try:
        save_page(history_subject(history), history.workspace / PAGE)
        if not history.is_local:
            history.write(PAGE, (history.workspace / PAGE).read_bytes())
    except UsageError as error:
        tell(f"The trend's page was not written. {error}")


def _pinned(history: History, reference: str) -> str:
    """Where the reference is, given as a run or as the name of a night."""
    named = [history.run_of(night) for night in history.nights if night.name == reference]
    run = load_run(named[0] if named else reference)
    if not run.complete:
        raise UsageError(f"The reference {run.location} is incomplete: resume it, or pin another.")
    return run.location if is_url(run.location) else str(run.path.resolve())
