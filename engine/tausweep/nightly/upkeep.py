"""Changes to a history that run nothing: adopting earlier runs, and accepting a night."""

from collections.abc import Sequence
from pathlib import Path

from tausweep.errors import UsageError
from tausweep.store.history import History, Night
from tausweep.store.reader import Run, load_run
from tausweep.store.record import Setup
from tausweep.text import choose


def adopt(history: History, file: Path | None, tonight: Sequence[Setup]) -> str | None:
    """Start a new history with the runs that are in its folder, or else with copies of those in
    a script's `runs/baseline` that have one of tonight's agents. Says what it did."""
    agents = {(setup.measured.domain, setup.measured.label) for setup in tonight}
    beside = [file.parent / "baseline"] if file else []
    own = [history.workspace] if history.is_local else []
    # A script keeps the nights that failed beside its baseline.
    if own and (history.workspace / "baseline").is_dir():
        own = [history.workspace / "baseline"]
    for folder in (*own, *beside, Path("runs", "baseline")):
        runs = [load_run(record.parent) for record in folder.glob("[!.]*/run.json")]
        if folder != history.workspace:
            runs = [run for run in runs if agents & _agents(run)]
        if runs := [run for run in runs if run.complete]:
            for run in sorted(runs, key=lambda run: (run.record.created, run.path.name)):
                if folder != history.workspace:
                    _copy(run, history)
                history.nights.append(Night(name=run.path.name, outcome="passed"))
            return f"The history adopts the runs in {folder} as nights that passed ({len(runs)})."
    return None


def accept(history: History, name: str) -> str:
    """Let a night that regressed into the baseline, which then starts from it."""
    judged = {night.name: night for night in history.nights if night.outcome != "incomplete"}
    if not judged:
        raise UsageError(f"{history.location} has no finished night to accept: check --history.")
    chosen = choose("finished night", Path(name).name, ["last", *judged])
    night = judged.get(chosen) or [*judged.values()][-1]
    if night.outcome == "passed":
        raise UsageError(f"{night.name} passed, so there is nothing to accept.")
    night.outcome = "accepted"
    history.save()
    pinned = " A pinned reference stays until you change --reference." * bool(night.reference)
    return f"Accepted {night.name}. The baseline of each agent that fell starts from it.{pinned}"


def _agents(run: Run) -> set[tuple[str, str]]:
    return {(setup.measured.domain, setup.measured.label) for setup in run.record.setups}


def _copy(run: Run, history: History) -> None:
    for file in (*run.path.glob("tasks/*"), *run.parts, run.path / "run.json"):
        history.write(file.relative_to(run.path.parent).as_posix(), file.read_bytes())
